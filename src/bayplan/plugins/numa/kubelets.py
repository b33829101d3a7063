"""What the kubelets would say to a pod: foreseen from their reports, or learnt from a rejection."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from bayplan.model.numa import Report
from bayplan.model.pod import Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.numa.fleet import BEST_SCORE, Entry, Fit, Fleet, Verdict

MOST_COMPARED = 16
"""Nodes where a pod would be aligned, among which one is sought that also leaves its unused NUMA nodes whole."""

_MOST_REFUSALS = 4
_UNREPORTED = Fit(spares_zones=False)


@lru_cache(maxsize=4096)
def _demand(shape: Shape) -> Hashable:
    """All that a kubelet weighs. Names are left out, so that the next job of the same size is known too."""
    return shape.requests, shape.pinnable, tuple((each.role, each.requests) for each in shape.containers)


class Kubelets:
    def __init__(self) -> None:
        self.fleet = Fleet()
        self.reports: dict[str, Report] = {}
        self._rejections: dict[str, dict[Hashable, Refusal]] = {}  # by node, until that node changes
        self._yielded: dict[str, set[Hashable]] = {}  # of those, the ones that end with the next binding there
        self._emptied: Kubelets | None = None

    def is_news(self, node: str, report: Report | None) -> bool:
        """Whether the report tells of more than pods coming and going."""
        old = self.reports.get(node)
        return (old and (old.machine, old.policies)) != (report and (report.machine, report.policies))

    def set_report(self, node: str, report: Report | None, present: Iterable[Entry]) -> None:
        if news := self.is_news(node, report):
            self._emptied = None
        if news or (report and report.holders is None and report != self.reports[node]):
            self.pardon(node)
        if report:
            self.reports[node] = report
            self.fleet.set_report(report, present)
        elif self.reports.pop(node, None):
            self.fleet.remove_report(node)

    def rejected(self, node: str, shape: Shape, reason: str) -> None:
        why = f"it did so before ({reason}), and the node has not changed since"
        self._rejections.setdefault(node, {})[_demand(shape)] = Refusal(Code.KUBELET, why, count=1, preemptible=True)

    def pardon(self, node: str) -> None:
        self._rejections.pop(node, None)
        self._yielded.pop(node, None)

    def give_way(self, node: str, shape: Shape) -> None:
        """No pod of this size goes there before the pods that an older gang has allocations for."""
        if _demand(shape) not in self._rejections.get(node, ()):
            why = "it would take the NUMA node that is held for an older job's pod"
            self._rejections.setdefault(node, {})[_demand(shape)] = Refusal(
                Code.KUBELET, why, count=1, preemptible=True
            )
            self._yielded.setdefault(node, set()).add(_demand(shape))

    def moved_on(self, node: str) -> bool:
        """An allocation there was taken or given up. Whether any pod was giving way."""
        if not (demands := self._yielded.pop(node, None)):
            return False
        self._rejections[node] = {key: why for key, why in self._rejections[node].items() if key not in demands}
        if not self._rejections[node]:
            del self._rejections[node]
        return True

    def concerned(self, shape: Shape) -> bool:
        return bool(self._rejections) or self.fleet.concerns(shape)

    def accepts(self, shape: Shape, node: str) -> bool:
        return not self.concerned(shape) or isinstance(self._judge(shape, node), Fit)

    def best(self, shape: Shape, nodes: Iterable[str]) -> str | None:
        """Of nodes that are given best first."""
        judge = self._judge
        chosen, top, compared = None, -1, 0
        for node in nodes:
            if type(fit := judge(shape, node)) is not Fit:
                continue
            if fit.score > top:
                chosen, top = node, fit.score
            compared += fit.aligned
            if top == BEST_SCORE or compared == MOST_COMPARED:
                break
        return chosen

    def refusals(self, shape: Shape, nodes: Iterable[str]) -> list[Refusal]:
        """One for each cause, with the node that comes nearest."""
        found: dict[tuple[Code, str], Refusal] = {}
        for node in nodes:
            if isinstance(refusal := self._judge(shape, node), Refusal):
                cause = (refusal.code, refusal.subject.partition(":")[0])
                old = found.get(cause)
                nearest = old if old and old.available >= refusal.available else replace(refusal, where=node)
                found[cause] = replace(nearest, count=old.count + 1 if old else 1)
        return sorted(found.values(), key=lambda refusal: -refusal.count)[:_MOST_REFUSALS]

    def emptied(self) -> "Kubelets":
        if not self._emptied:
            self._emptied = Kubelets()
            self._emptied.fleet, self._emptied.reports = self.fleet.emptied(), dict(self.reports)
        return self._emptied

    def copy(self) -> "Kubelets":
        twin = Kubelets()
        twin.fleet, twin.reports = self.fleet.copy(), dict(self.reports)
        twin._rejections = {node: dict(known) for node, known in self._rejections.items()}
        twin._yielded = {node: set(demands) for node, demands in self._yielded.items()}
        return twin

    def _judge(self, shape: Shape, node: str) -> Verdict:
        if node in self._rejections and (refusal := self._rejections[node].get(_demand(shape))):
            return refusal
        return self.fleet.judge(node, shape) if node in self.reports else _UNREPORTED
