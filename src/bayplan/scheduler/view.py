"""The scheduler's read-only view, for controllers, explanations, metrics and the dashboard.

Answers are plain values, or live objects typed by the protocols below, whose fields the type checker keeps read-only.
No question changes a decision.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from bayplan.model.booking import Booking
from bayplan.model.cards import Card, DriverDevices
from bayplan.model.clock import Millis
from bayplan.model.endings import Ending
from bayplan.model.keys import NEW_PLACE
from bayplan.model.node import Node
from bayplan.model.numa import Report
from bayplan.model.pod import Pod
from bayplan.model.quantity import Amount, Charge
from bayplan.model.queues import FlavorResource, Quota
from bayplan.model.refusals import Code, Refusal
from bayplan.model.run_times import Basis, RunTimes
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, Cause, Usage, Workload
from bayplan.plugins.shares import requests_with_shares
from bayplan.quota.accounts import Account, QueueAccount, Share
from bayplan.quota.shares import share
from bayplan.scheduler.bookings import access_at, access_of, in_the_way, outstays
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.events import Layout
from bayplan.scheduler.explain.admitted import NoRoom, why_no_room
from bayplan.scheduler.explain.verdicts import Verdict, judge
from bayplan.scheduler.explain.waits import ahead, why_waiting
from bayplan.scheduler.fit.offers import Offer, Search
from bayplan.scheduler.fit.racks import in_rack_order
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.moves.defragment import find_moves
from bayplan.scheduler.moves.movers import Movers
from bayplan.scheduler.queue.order import Turn, turn_in
from bayplan.scheduler.reservations.forecast import Forecast, Forecaster
from bayplan.scheduler.state import State
from bayplan.scheduler.transaction import Transaction

__all__ = ["Forecast", "Forecaster", "NoRoom", "Turn", "Verdict", "View"]
__all__ += ["AllocationView", "GangView", "PartView", "PendingClass", "QuotaNode", "ReservationView", "RunView"]


class RunView(Protocol):
    """An admitted workload. The fields are those of `Run`."""

    @property
    def workload(self) -> Workload: ...
    @property
    def admission(self) -> Admission: ...
    @property
    def phase(self) -> Phase: ...
    @property
    def since(self) -> Millis: ...
    @property
    def deadline(self) -> Millis | None: ...
    @property
    def pods(self) -> tuple[Pod, ...]: ...
    @property
    def counts(self) -> tuple[int, ...]: ...
    @property
    def sizes(self) -> tuple[int, ...]: ...
    @property
    def usage(self) -> Mapping[FlavorResource, Amount]: ...


class AllocationView(Protocol):
    """One pod's share of a node. The fields are those of `Allocation`."""

    @property
    def pod(self) -> Pod: ...
    @property
    def node(self) -> str: ...
    @property
    def owner(self) -> str: ...
    @property
    def pod_set(self) -> int: ...
    @property
    def uid(self) -> str | None: ...
    @property
    def bound(self) -> bool: ...
    @property
    def id(self) -> Hashable: ...


class ReservationView(Protocol):
    """The capacity that a pending workload will get from `start`, with its `pods` by node."""

    @property
    def workload(self) -> Workload: ...
    @property
    def start(self) -> Millis: ...
    @property
    def estimated(self) -> bool: ...
    @property
    def pods(self) -> Mapping[str, Sequence[Pod]]: ...
    @property
    def placeholders(self) -> Sequence[RunView]: ...


class PartView(RunView, Protocol):
    """The pods that an elastic victim gives up. The fields are those of `Part`."""

    @property
    def kept(self) -> tuple[int, ...]: ...
    @property
    def chosen(self) -> tuple[Workload, Cause] | None: ...


class PendingClass(Protocol):
    """Pending workloads that get the same verdict. The fields are those of `EquivalenceClass`."""

    @property
    def workloads(self) -> Mapping[str, Workload]: ...
    @property
    def first(self) -> Workload: ...


class GangView(Protocol):
    """An admitted workload's allocations. The methods are those of `Gang`."""

    def held(self, pod_set: int | None = None) -> Sequence[AllocationView]: ...
    def placed(self) -> Sequence[AllocationView]: ...
    def has_stranded_pods(self) -> bool: ...
    def plan(self) -> Sequence[tuple[str, ...]]: ...
    def shortfall(self) -> Sequence[int]: ...


class QuotaNode(NamedTuple):
    """A cohort or ClusterQueue, and its place in the quota tree."""

    name: str
    is_cohort: bool
    parent: str | None
    root: str
    depth: int
    queues: tuple[str, ...]  # the ClusterQueues at or below it
    quotas: Mapping[FlavorResource, Quota]  # its own, as declared
    pool: Usage  # its own nominal quota, and what its children lend to it
    nominal: Usage  # of its whole subtree, lent or not
    share: Share


class View:
    def __init__(self, state: State) -> None:
        self._state, self._cache, self._queues = state, state.cache, state.queues

    @property
    def now(self) -> Millis:
        return self._cache.now

    @property
    def settings(self) -> Settings:
        return self._cache.settings

    @property
    def revision(self) -> tuple[int, int]:
        """Changes whenever the cluster or the pending workloads do."""
        return self._cache.version, self._queues.version

    @property
    def version(self) -> int:
        """Changes whenever the cluster or the admitted workloads do."""
        return self._cache.version

    @property
    def retry_at(self) -> Millis | None:
        """When time alone may let a pending workload start."""
        return self._cache.retry_at

    @property
    def namespaces(self) -> Collection[str]:
        return self._cache.namespaces.keys()

    def namespace_labels(self, name: str) -> dict[str, str]:
        return self._cache.namespace_labels(name)

    @property
    def quota_namespaces(self) -> Collection[str]:
        """The namespaces that have a ResourceQuota."""
        return self._cache.namespace_quotas.namespaces.keys()

    @property
    def set_aside(self) -> Mapping[str, Refusal]:
        """By key, the workloads that are skipped after a fault in bayplan."""
        return self._cache.aside

    @property
    def run_times(self) -> RunTimes:
        return self._cache.run_times

    @property
    def learned(self) -> int:
        """Changes whenever `run_times` does."""
        return self._cache.learned

    # Queues and their usage

    @property
    def layout(self) -> Layout:
        return self._cache.layout

    @property
    def cohorts(self) -> Collection[str]:
        """The declared cohorts, and those that are only named as a parent."""
        return self._cache.tree.cohorts.keys()

    def quota_tree(self) -> Iterator[QuotaNode]:
        """Depth first, with siblings in order of name."""
        tree = self._cache.tree
        return _walk((each for each in (*tree.cohorts.values(), *tree.leaves.values()) if not each.parent), 0)

    def queues_named(self, name: str) -> set[str]:
        """The ClusterQueue of that name, and those under the cohort of that name."""
        accounts = self._cache.tree.leaves.get(name), self._cache.tree.cohorts.get(name)
        return {leaf.name for account in accounts if account for leaf in account.leaves()}

    def cohorts_above(self, queue: str) -> list[str]:
        leaf = self._cache.tree.leaves.get(queue)
        return [cohort.name for cohort in leaf.ancestors()] if leaf else []

    def share(self, name: str, *, cohort: bool) -> Share | None:
        """The weighted share of a cohort or ClusterQueue, if that exists."""
        account = self._cache.tree.cohorts.get(name) if cohort else self._cache.tree.leaves.get(name)
        return share(account) if account else None

    @property
    def with_past_usage(self) -> Collection[str]:
        """The LocalQueues whose past usage is tracked."""
        return self._cache.histories.keys()

    def past_usage(self, local_queue: str) -> dict[str, float] | None:
        """Its decayed average usage by resource. None unless admission fair sharing is on."""
        history = self._cache.history(local_queue)
        return history.average(self.now) if history else None

    def past_usage_score(self, local_queue: str, weight: float) -> float | None:
        history = self._cache.histories.get(local_queue)
        return history.score(self.now, weight) if history else None

    def bounded_usage(self, name: str) -> dict[str, Amount]:
        """By resource, what a bounded queue and those under it hold."""
        account = self._cache.bounded.get(name)
        return {resource: amount for (_, resource), amount in account.used.items() if amount} if account else {}

    def queue_name(self, workload: Workload) -> str:
        """The queue that the workload is charged to, or else waits in. Empty if there is none."""
        return self._cache.queue_name(workload)

    # Pending workloads

    def pending(self) -> Iterator[Workload]:
        """In no particular order, and without the preemptors."""
        return iter(self._queues)

    @property
    def queued(self) -> Collection[str]:
        """The keys of the pending workloads whose queue exists and is active."""
        return self._queues.eq_classes.keys()

    @property
    def preemptors(self) -> Collection[str]:
        """The keys of the workloads that wait for their victims to stop."""
        return self._state.preemptors.keys()

    def pending_workload(self, key: str) -> Workload | None:
        return self._queues.get(key)

    def any_pending(self, test: Callable[[Workload], bool]) -> bool:
        """Whether a queued workload passes a test. Only the first of each equivalence class is asked."""
        return any(test(each.first) for queue in self._queues.by_leaf.values() for each in queue.eq_classes.values())

    def waits(self, key: str) -> bool:
        return key in self._state.preemptors or self._queues.get(key) is not None

    def barred(self, key: str) -> bool:
        """Whether a pending workload is in no queue, as when its queue is missing or inactive."""
        return key in self._queues.barred

    def inadmissible(self, key: str) -> bool:
        """Whether a pending workload is not to be tried again until something changes."""
        eq_class = self._queues.eq_classes.get(key)
        return eq_class in eq_class.queue.parked if eq_class else key not in self._cache.runs

    def equivalence_class(self, key: str) -> Hashable:
        """Equal for pending workloads that get the same verdict."""
        return self._queues.eq_classes.get(key) or key

    def sharing_reason(self, key: str) -> list[str]:
        """The keys of a queued workload's equivalence class, or of its whole queue while the head blocks that."""
        if not (eq_class := self._queues.eq_classes.get(key)):  # its queue has gone since it was tried
            return [key]
        classes = (eq_class,) if eq_class.queue.stalled is None else eq_class.queue.eq_classes.values()
        return [member for each in classes for member in each.workloads]

    def order_in(self, queue: str) -> Callable[[Workload], tuple[bool, Turn]]:
        """A sort key that gives the order in which a ClusterQueue tries its workloads. Preemptors come first."""
        turn = turn_in(self._cache.tree.leaves.get(queue), self._cache)
        return lambda workload: (workload.key not in self._state.preemptors, turn(workload))

    def in_order(self, keys: Iterable[str]) -> Iterator[list[Workload]]:
        """Those of `keys` that are queued: one list for each queue, in the order that it tries them."""
        by_leaf: dict[QueueAccount | None, list[Workload]] = {}
        for key in keys:
            if eq_class := self._queues.eq_classes.get(key):
                by_leaf.setdefault(eq_class.queue.leaf, []).append(eq_class.workloads[key])
        return (sorted(workloads, key=turn_in(leaf, self._cache)) for leaf, workloads in by_leaf.items())

    def fronts(self, size: int) -> list[str]:
        """The keys of the preemptors, and of the first `size` workloads of each queue."""
        fronts = (queue.front(size, self._cache) for queue in self._queues.by_leaf.values())
        return [*self._state.preemptors, *(each.key for front in fronts for each in front)]

    def waiting_since(self) -> Iterator[tuple[str, Millis]]:
        """Each ClusterQueue that has pending workloads, with the time at which the oldest was queued."""
        for leaf, queue in list(self._queues.by_leaf.items()):
            if leaf and not leaf.queue.bounds and queue.eq_classes:
                yield leaf.name, min(eq_class.first.queued_at for eq_class in queue.eq_classes.values())

    # Admitted workloads

    @property
    def runs(self) -> Mapping[str, RunView]:
        """By key, every workload that holds quota or nodes, including preemptors and victims."""
        return self._cache.runs

    @property
    def ended(self) -> Sequence[tuple[RunView, Millis, Ending]]:
        """The latest runs that ended, each with the time and manner of its end."""
        return self._state.ended

    def estimated_end(self, key: str, basis: Basis) -> Millis | None:
        """When the plan expects a run with no time limit to end. None if it has a limit, or may never end."""
        run = self._cache.runs[key]
        return run.estimated_end(self._cache.run_times, basis, self.now) if self._cache.has_estimates else None

    def gang(self, key: str) -> GangView:
        return Gang(self._cache.node_cache, self._cache.runs[key])

    def shrinking(self, key: str) -> PartView | None:
        """What an elastic job is giving up to a preemptor, if anything."""
        return self._cache.parts.get(key)

    def repairing(self, key: str) -> bool:
        """Whether the gang waits for victims to stop, so as to be whole again."""
        return key in self._state.repairs

    def new_place(self, key: str) -> Admission | None:
        """The quota and nodes that are held for a job that is being moved."""
        held = self._cache.runs.get(key + NEW_PLACE)
        return held.admission if held else None

    # What-ifs

    def unmarked_in_the_way(self, workload: Workload) -> list[str]:
        """The names of the jobs that would be moved for a pending workload, if only they were marked movable."""
        cache = self._cache
        leaf = cache.destination(workload)
        if isinstance(leaf, Refusal) or workload.key not in self._queues.eq_classes:
            return []
        moves = find_moves(self._state, workload, leaf, Movers(cache, consent=False))
        movers = (cache.runs[key].workload for key in (moves.places if moves else ()))
        return sorted(each.name for each in movers if not each.movable)

    def quota_allows(self, key: str, more: Usage) -> bool:
        """Whether an admitted workload's queue has this much more quota for it."""
        run = self._cache.runs[key]
        return bool(run.leaf and run.leaf.admits(run.workload, more))

    def within_quota(self, asks: Iterable[tuple[Workload, Usage]]) -> list[str]:
        """The keys of the pending workloads that would get this quota, if each took it in turn."""
        found = []
        with Transaction(self._cache.node_cache) as txn:
            for workload, usage in asks:
                if isinstance(leaf := self._cache.destination(workload), QueueAccount) and leaf.admits(workload, usage):
                    txn.charge_workload(leaf, workload, usage)
                    found.append(workload.key)
        return found

    def could_start(self, workload: Workload) -> bool:
        """Whether it would get quota and nodes now, without preemption."""
        leaf = self._cache.destination(workload)
        return not isinstance(leaf, Refusal) and isinstance(
            Search(self._cache, workload, leaf, preempt=False).run(), Offer
        )

    def delayed_by(self, key: str, end: Millis | None) -> ReservationView | None:
        """A reservation that the run was backfilled into, and would delay by running until `end` (None: for ever)."""
        run = self._cache.runs[key]
        delayed = self._state.reservations.delayed_by(run, end)
        return next((each for each in delayed if each.lent_to(run, self.settings.hold_after or 0)), None)

    # Nodes

    @property
    def boundless(self) -> bool:
        """Whether no nodes are known, so that workloads are judged on quota alone."""
        return self._cache.node_cache.boundless

    def allocation(self, uid: str) -> AllocationView | None:
        return self._cache.node_cache.by_uid.get(uid)

    def suits(self, pod: Pod, node: str) -> bool:
        """Whether the node's labels and taints allow the pod, whatever else is on it."""
        return self._cache.node_cache.cluster.suits(pod.shape, node)

    def in_rack_order(self, pod: Pod, nodes: Iterable[str]) -> tuple[str, ...]:
        return in_rack_order(self._cache.node_cache, pod, nodes)

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._cache.node_cache.cluster.nodes

    @property
    def capacity(self) -> Mapping[str, int]:
        """The allocatable resources of all nodes together."""
        return self._cache.capacity

    def total_free(self, resource: str) -> int:
        """What is free of a resource on all nodes together."""
        _, _, free = self._cache.node_cache.cluster.columns((), [resource])
        return int(free.clip(0).sum())

    def allocations_on(self, node: str) -> Sequence[AllocationView]:
        return self._cache.node_cache.on(node)

    def cards(self, node: str, *, holders: bool = True) -> Sequence[Card]:
        """The node's GPUs that a plugin hands out one by one. Those that a device plugin only counts are not here."""
        return self._cache.node_cache.cards(node, holders=holders)

    def other_devices(self, node: str) -> Sequence[DriverDevices]:
        return [each for plugin in self._cache.node_cache.plugins.all for each in plugin.other_devices(node)]

    def requests_with_shares(self, pod: Pod) -> Charge:
        """The pod's requests, with its claimed GPUs and shares of cards as fractions of a GPU."""
        return requests_with_shares(pod, self._cache.node_cache.plugins, self.settings)

    def allocations_of(self, key: str) -> Sequence[AllocationView]:
        return self._cache.node_cache.of(key)

    def feasible_nodes(self, pod: Pod) -> tuple[str, ...]:
        return tuple(self._cache.node_cache.feasible(pod))

    def numa_report(self, node: str) -> Report | None:
        """What the node's agent would report once all its allocations have started."""
        numa = self._cache.node_cache.plugins.numa.cache
        return numa.predicted_report(node) if node in numa else None

    def reservations(self) -> Sequence[ReservationView]:
        return self._state.reservations.current()

    # Bookings

    @property
    def bookings(self) -> Sequence[Booking]:
        """Those that have not ended, oldest first."""
        return self._cache.bookings

    def in_the_way(self, booking: Booking) -> Sequence[RunView]:
        """The runs that are cut short at the booking's start, unless they end sooner than they may."""
        return in_the_way(self._cache, booking)

    def pods_cut_short(self, booking: Booking, node: str) -> int:
        """How many pods, on any node, belong to runs that would be cut short if the booking had this node."""
        runs = {self._cache.runs.get(alloc.owner) for alloc in self._cache.node_cache.on(node)}
        return sum(sum(run.sizes) for run in runs if run and outstays(booking, run, self.now))

    def with_access(self, pod: Pod, workload: Workload) -> Pod:
        """A pod of this workload, with the nodes that bookings close to it now."""
        cache, run = self._cache, self._cache.runs.get(workload.key)
        if not cache.bookings:
            return pod
        access = access_of(cache, run) if run else access_at(cache, workload, cache.queue_name(workload), cache.now)
        return access.given(pod)

    # Explanations

    def verdict(self, workload: Workload) -> Verdict:
        """Why the workload could not start now, judged alone and without preemption."""
        return judge(self._cache, workload)

    def pod_verdict(self, workload: Workload, pod: Pod, gang: str | None) -> tuple[Verdict, tuple[str, ...]]:
        """The verdict on one pod, and its feasible nodes. It may use what is allocated to the gang of that key."""
        node_cache = self._cache.node_cache
        with Transaction(node_cache) as txn:
            for alloc in node_cache.of(gang) if gang else ():
                if not alloc.uid:
                    txn.lift(alloc)
            owner = run.workload if gang and (run := self._cache.runs.get(gang)) else workload
            verdict, nodes = self.verdict(workload), self.feasible_nodes(self.with_access(pod, owner))
            return Verdict(tuple(node_cache.refusals(pod)), nodes=nodes) if nodes else verdict, nodes

    def why_no_room(self, key: str) -> NoRoom:
        """Why an admitted gang that has not begun lacks nodes, on the flavors that it was given."""
        return why_no_room(self._cache, self._cache.runs[key])

    def why_waiting(self, key: str) -> Verdict | None:
        """As `verdict`, but counting other pending workloads too. None if it is not pending, or is due a try."""
        return why_waiting(self._state, key)

    def blocked_by(self, key: str) -> Refusal | None:
        """The workload ahead, the reservation or the victims that a pending workload waits for."""
        return ahead(self._state, key)

    def rival_queues(self, refusal: Refusal) -> dict[str, str]:
        """By name, the queues of the other workloads that a refusal names."""
        names, cache = refusal.subject.split(", "), self._cache
        if refusal.code is Code.BEHIND:
            return dict.fromkeys(names, refusal.where)
        if refusal.code is Code.HELD:
            rivals = self._state.reservations.holders()
        else:
            keys = cache.starting if refusal.code is Code.STARTING else cache.leaving
            rivals = [run.workload for key in keys if (run := cache.runs.get(key))]
        return {each.name: cache.queue_name(each) for each in rivals if each.name in names}

    def forecaster(self, keys: Iterable[str]) -> Forecaster:
        """Start times for these workloads, worked out step by step on a copy of the present state."""
        return Forecaster(self._state, keys)

    def forecasts(self, keys: Sequence[str]) -> dict[str, Forecast]:
        return self.forecaster(keys).run() if keys else {}


def _walk(accounts: Iterable[Account], depth: int) -> Iterator[QuotaNode]:
    for account in sorted(accounts, key=lambda account: account.name):
        place = account.parent.name if account.parent else None, account.root.name, depth
        queues = tuple(leaf.name for leaf in account.leaves())
        amounts = account.quotas, dict(account.pool), _nominal(account)
        yield QuotaNode(account.name, not isinstance(account, QueueAccount), *place, queues, *amounts, share(account))
        yield from _walk(account.children, depth + 1)


def _nominal(account: Account) -> Usage:
    total = {fr: quota.nominal for fr, quota in account.quotas.items()}
    for child in account.children:
        for fr, amount in _nominal(child).items():
            total[fr] = total.get(fr, 0) + amount
    return total
