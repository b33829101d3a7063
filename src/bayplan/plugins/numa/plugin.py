"""The NUMA plugin: whether a node's kubelet would admit a pod, by its report or by an earlier rejection."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Self, cast

from msgspec.structs import replace

from bayplan.model.numa import Report
from bayplan.model.pod import Pod, Shape
from bayplan.model.refusals import Code, Refusal
from bayplan.objects import kinds
from bayplan.plugins.base import PlacedPod, Plugin, Wording
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.ledger import Removal
from bayplan.plugins.numa.objects.reports import read_report
from bayplan.plugins.numa.states import BEST_SCORE, Fit, Verdict
from bayplan.plugins.numa.wording import remedy, sentence

MOST_COMPARED = 16
"""Nodes where a pod would be aligned, among which one is sought that also leaves its unused NUMA nodes whole."""

_MOST_REFUSALS = 4
_UNREPORTED = Fit(spares_zones=False)


@lru_cache(maxsize=4096)
def _demand(shape: Shape) -> Hashable:
    """All that a kubelet weighs. Names are left out, so that the next job of the same size is known too."""
    return shape.requests, shape.pinnable, tuple((each.role, each.requests) for each in shape.containers)


class NumaPlugin(Plugin):
    """Pods are tracked only on nodes that have a report, so other clusters pay nothing for it."""

    readers = {kinds.NODE_TOPOLOGY: read_report}
    wording = dict.fromkeys((Code.NUMA, Code.KUBELET), Wording(sentence, remedy))
    scores = True

    def __init__(self) -> None:
        self.cache = NumaCache()
        self.reports: dict[str, Report] = {}
        self._rejections: dict[str, dict[Hashable, Refusal]] = {}  # by node, until that node changes
        self._yielded: dict[str, set[Hashable]] = {}  # of those, the ones that end with the next binding there
        self._emptied: Self | None = None

    def is_news(self, node: str, report: Report | None) -> bool:
        """Whether the report tells of more than pods coming and going."""
        old = self.reports.get(node)
        return (old and (old.machine, old.policies)) != (report and (report.machine, report.policies))

    def set_report(self, node: str, report: Report | None, present: Iterable[PlacedPod]) -> None:
        """`present` has the node's allocations, in order of arrival."""
        if news := self.is_news(node, report):
            self._emptied = None
        if news or (report and report.holders is None and report != self.reports[node]):
            self.forget_rejections(node)
        if report:
            self.reports[node] = report
            self.cache.set_report(report, ((a.id, a.pod.shape, a.uid if a.bound else None, a.started) for a in present))
        elif self.reports.pop(node, None):
            self.cache.remove_report(node)

    def rejected(self, node: str, shape: Shape, reason: str) -> None:
        self._refuse(node, shape, f"it did so before ({reason}), and the node has not changed since")

    def _refuse(self, node: str, shape: Shape, why: str) -> None:
        self._rejections.setdefault(node, {})[_demand(shape)] = Refusal(Code.KUBELET, why, count=1, preemptible=True)

    def forget_rejections(self, node: str) -> None:
        self._rejections.pop(node, None)
        self._yielded.pop(node, None)

    def give_way(self, node: str, shape: Shape) -> None:
        """No pod of this size goes there before the pods that an older gang has allocations for."""
        if _demand(shape) not in self._rejections.get(node, ()):
            self._refuse(node, shape, "it would take the NUMA node that is allocated to an older job's pod")
            self._yielded.setdefault(node, set()).add(_demand(shape))

    def moved_on(self, node: str) -> bool:
        """An allocation on the node was taken or given up. Returns whether any pod was giving way there."""
        if not (demands := self._yielded.pop(node, None)):
            return False
        self._rejections[node] = {key: why for key, why in self._rejections[node].items() if key not in demands}
        if not self._rejections[node]:
            del self._rejections[node]
        return True

    def concerns(self, pod: Pod) -> bool:
        return bool(self._rejections or (self.reports and self.cache.concerns(pod.shape)))

    def filter(self, pod: Pod, nodes: Iterable[str]) -> Iterator[str]:
        return (node for node in nodes if type(self._judge(pod.shape, node)) is Fit)

    def state_of(self, pods: Sequence[Pod], node: str) -> Hashable:
        return self.cache.likeness(node)

    def zones_for(self, pod: Pod, node: str) -> Collection[int]:
        return self.cache.zones_for(node, pod.shape) if node in self.reports else ()

    def reserve(self, alloc: PlacedPod, token: object) -> None:
        if alloc.node not in self.reports:
            return
        if token:
            self.cache.restore(alloc.node, alloc.id, cast(Removal, token))
        else:
            uid = alloc.uid if alloc.bound else None
            self.cache.add(alloc.node, alloc.id, alloc.pod.shape, uid, started=alloc.started)

    def unreserve(self, alloc: PlacedPod) -> object:
        return self.cache.remove(alloc.node, alloc.id) if alloc.node in self.reports else None

    def update(self, old: PlacedPod, new: PlacedPod) -> None:
        """The kubelet does not admit a pod twice, so nothing changes."""

    def best(self, pod: Pod, nodes: Iterable[str]) -> str | None:
        judge, shape = self._judge, pod.shape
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

    def refusals(self, pod: Pod, nodes: Iterable[str]) -> list[Refusal]:
        """One for each cause, with the node that comes nearest."""
        found: dict[tuple[Code, str], Refusal] = {}
        for node in nodes:
            if isinstance(refusal := self._judge(pod.shape, node), Refusal):
                cause = (refusal.code, refusal.subject.partition(":")[0])
                old = found.get(cause)
                nearest = old if old and old.available >= refusal.available else replace(refusal, where=node)
                found[cause] = replace(nearest, count=old.count + 1 if old else 1)
        return sorted(found.values(), key=lambda refusal: -refusal.count)[:_MOST_REFUSALS]

    def emptied(self) -> Self:
        if not self._emptied:
            self._emptied = type(self)()
            self._emptied.cache, self._emptied.reports = self.cache.emptied(), dict(self.reports)
        return self._emptied

    def copy(self) -> Self:
        twin = type(self)()
        twin.cache, twin.reports = self.cache.copy(), dict(self.reports)
        twin._rejections = {node: dict(known) for node, known in self._rejections.items()}
        twin._yielded = {node: set(demands) for node, demands in self._yielded.items()}
        return twin

    def _judge(self, shape: Shape, node: str) -> Verdict:
        if node in self._rejections and (refusal := self._rejections[node].get(_demand(shape))):
            return refusal
        return self.cache.judge(node, shape) if node in self.reports else _UNREPORTED
