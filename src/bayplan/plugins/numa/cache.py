"""The NUMA state of all nodes that have a report."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import TypeAlias

from msgspec.structs import replace

from bayplan.model.numa import Report
from bayplan.model.pod import Shape
from bayplan.plugins.numa.bitsets import members
from bayplan.plugins.numa.kubelet import Admitted, Kubelet
from bayplan.plugins.numa.ledger import NOTHING, Allocation, Ledger, Removal
from bayplan.plugins.numa.states import UNCONCERNED, Verdict

Entry: TypeAlias = tuple[Hashable, Shape, str | None, bool]
"""An allocation, with the shape, uid and `started` that `NumaCache.add` takes."""

_SHAPES_KEPT = 4096


class NumaCache:
    """Allocations are kept only on nodes that have a report."""

    def __init__(self) -> None:
        self._ledgers: dict[str, Ledger] = {}
        self._kubelets: Counter[Kubelet] = Counter()  # how many nodes have each
        self._concerns: dict[Shape, bool] = {}
        self._clock = 0  # counts arrivals and departures

    def __contains__(self, node: str) -> bool:
        """Whether the node has a report."""
        return node in self._ledgers

    def set_report(self, report: Report, present: Iterable[Entry] = ()) -> None:
        """A node's first report comes with the allocations that were taken before it, in order of arrival."""
        if ledger := self._ledgers.get(report.node):
            before = ledger.kubelet
            ledger.rebase(report)
            self._count(ledger.kubelet, 1)
            self._count(before, -1)
        else:
            allocs = {}
            for key, shape, uid, started in present:
                self._clock += 1
                allocs[key] = Allocation(shape, uid, self._clock, started)
            ledger = self._ledgers[report.node] = Ledger(report, allocs)
            self._count(ledger.kubelet, 1)

    def remove_report(self, node: str) -> None:
        if ledger := self._ledgers.pop(node, None):
            self._count(ledger.kubelet, -1)

    def concerns(self, shape: Shape) -> bool:
        """Whether any node's kubelet would give this pod CPUs, memory or devices of its own."""
        if not self._ledgers:
            return False
        if (answer := self._concerns.get(shape)) is None:
            if len(self._concerns) >= _SHAPES_KEPT:
                self._concerns.clear()
            answer = self._concerns[shape] = any(kubelet.serves(shape) for kubelet in self._kubelets)
        return answer

    def judge(self, node: str, shape: Shape) -> Verdict:
        """A node with no report fits everything. Nodes share refusals, so `where` is left for the caller to fill."""
        if (ledger := self._ledgers.get(node)) is None:
            return UNCONCERNED
        return ledger.state.verdicts.get(shape) or ledger.state.judge(shape)

    def zones_for(self, node: str, shape: Shape) -> list[int]:
        """The ids of the NUMA nodes where the kubelet would give the pod CPUs, memory or devices, were it next."""
        ledger = self._ledgers[node]
        if not ledger.kubelet.serves(shape) or not isinstance(outcome := ledger.state.admit(shape), Admitted):
            return []
        return [ledger.kubelet.machine.zones[index].id for index in members(ledger.kubelet.zones_of(outcome.holding))]

    def likeness(self, node: str) -> Hashable:
        """Equal for nodes whose kubelets would now decide alike."""
        ledger = self._ledgers.get(node)
        return ledger and ledger.state

    def add(self, node: str, alloc: Hashable, shape: Shape, uid: str | None, *, started: bool = False) -> None:
        """Count a new allocation. One that does not fit holds nothing, and is among the `misfits`.

        `started` is for a pod that the kubelet had admitted when it was first seen. A report that names no pods is
        then taken to count it already.
        """
        self._clock += 1
        self._ledgers[node].add(alloc, Allocation(shape, uid, self._clock, started))

    def remove(self, node: str, alloc: Hashable) -> Removal | None:
        """For a real pod, call it once the pod is gone or in a final phase: the kubelet lets go no sooner."""
        self._clock += 1
        ledger = self._ledgers[node]
        return ledger.remove(alloc, self._clock) if alloc in ledger.allocs else None

    def restore(self, node: str, alloc: Hashable, token: Removal) -> None:
        self._ledgers[node].restore(alloc, token)

    def misfits(self, node: str) -> list[Hashable]:
        """The allocations that the kubelet would reject, as it may after a new report."""
        ledger = self._ledgers.get(node)
        return [key for key, alloc in ledger.allocs.items() if alloc.holding is None] if ledger else []

    def ready_for(self, node: str) -> bool:
        """Whether the next aligned pod may be bound now: none is being bound, and none has an outcome in doubt."""
        ledger = self._ledgers.get(node)
        return ledger is None or ledger.ready()

    def displaces(self, node: str, alloc: Hashable, others: Collection[Hashable] | None = None) -> bool:
        """Whether binding this pod now would leave the node's held allocations, or `others`, no order that fits.

        The kubelet gives each pod the first NUMA node that will do, whatever its allocation was meant to hold.
        """
        return self._ledgers[node].displaces(alloc, others)

    def hinges_on(self, node: str, alloc: Hashable, leaving: Collection[Hashable]) -> bool:
        """Whether the kubelet would reject this pod, had it already let go of some of these terminating pods.

        It lets go before anyone else hears of it, and more room can do harm: an init container takes the first NUMA
        node that it fits, and ties the rest of the pod to it.
        """
        ledger = self._ledgers[node]
        if not leaving or len(ledger.allocs[alloc].shape.containers) == 1:
            return False
        outcomes = ledger.outcomes(alloc, leaving)
        return outcomes is None or (
            isinstance(outcomes[0], Admitted) and not all(isinstance(each, Admitted) for each in outcomes)
        )

    def begin_binding(self, node: str, alloc: Hashable, uid: str, leaving: Collection[Hashable] = ()) -> Verdict:
        """Turn a held allocation into the next pod that the kubelet hears of. On a refusal nothing changes.

        The kubelet knows nothing of held allocations, so the pod is judged without them, and they make way for it.
        """
        self._clock += 1
        ledger = self._ledgers[node]
        doubtful = ledger.report.holders is not None and any(ledger.allocs[key].holding != NOTHING for key in leaving)
        return ledger.begin_binding(alloc, uid, self._clock, doubtful=doubtful)

    def end_binding(self, node: str, alloc: Hashable) -> None:
        """The API server has stored the binding, so any later one reaches the kubelet after it."""
        if ledger := self._ledgers.get(node):
            ledger.binding.discard(alloc)

    def stop_waiting(self, node: str) -> None:
        """Trust the replay of the pods bound so far, for when the node's report is overdue."""
        self._clock += 1
        if ledger := self._ledgers.get(node):
            ledger.stop_waiting(self._clock)

    def predicted_report(self, node: str) -> Report:
        """What an agent would report once the kubelet has admitted every allocation that has a uid."""
        return self._ledgers[node].predicted_report()

    def copy(self) -> "NumaCache":
        twin = NumaCache()
        twin._ledgers = {node: ledger.copy() for node, ledger in self._ledgers.items()}
        twin._kubelets, twin._clock = self._kubelets.copy(), self._clock
        return twin

    def emptied(self) -> "NumaCache":
        """The same machines with no pods."""
        twin = NumaCache()
        for ledger in self._ledgers.values():
            twin.set_report(replace(ledger.report, usage=ledger.kubelet.idle, holders=()))
        return twin

    def _count(self, kubelet: Kubelet, change: int) -> None:
        known = kubelet in self._kubelets
        self._kubelets[kubelet] += change
        if not self._kubelets[kubelet]:
            del self._kubelets[kubelet]
        if known != (kubelet in self._kubelets):
            self._concerns.clear()
