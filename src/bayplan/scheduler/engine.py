"""The scheduler's one door: events go in through `Engine`'s methods, and decisions come out of `schedule`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from bayplan.model.booking import Booking
from bayplan.model.clock import Millis
from bayplan.model.endings import Ending
from bayplan.model.keys import job_key
from bayplan.model.node import NOWHERE, Node, relabelled
from bayplan.model.numa import Report
from bayplan.model.pod import Pod, Shape
from bayplan.model.pod_admission import Footprint, ResourceQuota
from bayplan.model.refusals import Refusal
from bayplan.model.run_times import RunTimes, submitter
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, DisruptionBudget, Workload
from bayplan.placement.cluster import Cluster
from bayplan.plugins.registry import Plugins
from bayplan.scheduler.bookings import access_of, cut_short
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Decision, Phase
from bayplan.scheduler.events import Arrival, Layout
from bayplan.scheduler.fit.offers import Lack
from bayplan.scheduler.fit.planning import Plan
from bayplan.scheduler.gangs.gang import Gang
from bayplan.scheduler.gangs.repair import repair
from bayplan.scheduler.loop import schedule
from bayplan.scheduler.moves.places import hold_place
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.preemption.shrinking import part_of, split_off
from bayplan.scheduler.preemption.unqueued import is_placeholder
from bayplan.scheduler.queue.manager import ANYTHING
from bayplan.scheduler.queue.node_labels import LabelsInUse
from bayplan.scheduler.runs import Run, is_estimated
from bayplan.scheduler.state import State
from bayplan.scheduler.view import PendingClass, View

T = TypeVar("T")


class Engine:
    def __init__(self, state: State) -> None:
        self._state, self._cache, self._queues = state, state.cache, state.queues
        self._labels = LabelsInUse(state.cache, state.queues)
        self._rejecting: set[str] = set()  # nodes whose kubelet has refused a pod: any edit lifts that
        self.view = View(state)
        self.faults = state.faults
        self.plugins = state.cache.node_cache.plugins  # for their preparers, which feed them

    @classmethod
    def empty(cls, settings: Settings, *, boundless: bool = False, validating: bool = False) -> "Engine":
        node_cache = NodeCache(Cluster(settings.strategy), Plugins(), boundless=boundless)
        return cls(State(Cache(settings, node_cache), validating=validating))

    # The cluster

    def set_node(self, node: Node) -> None:
        nodes = self._cache.node_cache.cluster.nodes
        old = nodes.get(node.name)
        if not self._cache.node_cache.set_node(node.name, node):
            return
        keys = relabelled(old, nodes[node.name]) if old else None
        if keys is None or self._labels.any_of(keys) or node.name in self._rejecting:
            self._node_changed(node.name)
        else:  # only workloads that hold quota already may care
            self._cache.version += 1
            self._state.freed = True
            self._recheck_gangs_on(node.name)

    def remove_node(self, name: str) -> None:
        self._cache.node_cache.set_node(name, None)
        self._cache.unqueued.forget(name)
        self._node_changed(name)

    def set_report(self, node: str, report: Report | None) -> None:
        news = self.plugins.numa.is_news(node, report)
        self._cache.node_cache.set_report(node, report)
        if news:
            self._node_changed(node)
        else:
            self._state.capacity_freed()
            self.recheck_node(node)

    def set_namespace(self, name: str, labels: dict[str, str] | None) -> None:
        cache = self._cache
        if cache.namespaces.get(name) == labels:
            return
        if labels is None:
            del cache.namespaces[name]
        else:
            cache.namespaces[name] = labels
        cache.node_cache.cluster.set_namespace(name, labels)
        cache.version += 1
        for workload in [each for each in self._queues if each.namespace == name]:
            self._queues.remove(workload.key)
            self._queues.add(workload)
        self._queues.wake(Lack.NODES)

    def set_disruption_budget(self, key: str, budget: DisruptionBudget | None) -> None:
        self._state.moves_sought_at = None
        if budget:
            self._cache.pdbs[key] = budget
        else:
            self._cache.pdbs.pop(key, None)

    def recall_usage(self, local_queue: str, average: dict[str, float], at: Millis) -> None:
        """The past usage that a LocalQueue's status had stored before the scheduler started."""
        if history := self._cache.history(local_queue):
            history.recall(average, at)

    def set_run_times(self, run_times: RunTimes) -> None:
        """Replace what has been learned of run times, as with what was stored before a restart."""
        self._cache.run_times = run_times
        self._cache.learned += 1
        self._cache.version += 1
        self._queues.wake(Lack.RESERVATION)

    def set_layout(self, layout: Layout) -> None:
        if layout != self._cache.layout:
            for key in list(self._state.preemptors):
                self._state.requeue(self._cache.runs[key].workload)
                self._state.entitled.add(key)
            self._cache.set_layout(layout)
            self._cache.recent_evictions.clear()
            self._queues.rebuild()

    def set_bookings(self, bookings: tuple[Booking, ...]) -> None:
        """Those that have not ended. Call it again whenever one reaches its lead time, its start or its end."""
        if bookings != self._cache.bookings:
            self._cache.bookings = bookings
        self._state.capacity_freed()
        self._queues.wake(ANYTHING)

    # ResourceQuotas. Pods are reported only for the namespaces in `View.quota_namespaces`.

    def set_resource_quota(self, key: str, quota: ResourceQuota | None) -> None:
        if self._cache.namespace_quotas.set_quota(key, quota, self._cache.runs.values()):
            self.plugins_changed()
        elif quota:
            self._usage_changed(key.partition("/")[0])

    def set_pod_footprint(self, namespace: str, uid: str, footprint: Footprint | None) -> None:
        if self._cache.namespace_quotas.namespaces[namespace].set_pod(uid, footprint):
            self._usage_changed(namespace)

    def set_pods_made(self, namespace: str, key: str, pods: Mapping[Footprint, int]) -> None:
        """The pods that a job has already, and that are therefore no longer to come."""
        if self._cache.namespace_quotas.namespaces[namespace].set_made(key, pods):
            self._usage_changed(namespace)

    # Workloads

    def submit(self, workload: Workload, *, requeued: bool = False) -> None:
        """Put a workload in its queue, or change it while it is pending."""
        self._state.submit(workload, requeued=requeued)

    def entitle(self, key: str) -> None:
        """Victims were evicted for this pending workload before the scheduler started, so it goes first."""
        self._state.entitled.add(key)

    def resume(self, workload: Workload, admission: Admission, counts: tuple[int, ...], *, leaving: bool) -> None:
        """The cluster says that the workload is admitted and needs `counts` pods. Its allocations stay as they are."""
        cache, key = self._cache, workload.key
        if part := cache.parts.get(key):
            if leaving or all(grant.count <= kept for grant, kept in zip(admission.grants, part.kept, strict=True)):
                self.cancel_shrinking(key)
            else:
                counts = tuple(map(min, counts, part.kept))
        run = Run(workload, admission, (), Phase.LEAVING if leaving else Phase.RUNNING)
        run.counts, run.usage = counts, admission.usage(counts)
        if old := cache.runs.get(key):
            run.pods = cache.pods_of(workload, admission) if workload.group else old.pods  # a group's sets change
            run.phase = Phase.LEAVING if old.phase is Phase.LEAVING else run.phase
            if (old.workload, old.usage, old.counts, old.since, old.phase) == (
                (workload, run.usage, counts, run.since, run.phase)
            ):
                return
            cache.remove(old)
            self._state.preemptors.pop(key, None)
            if (old.usage, old.counts, old.workload.priority) != (run.usage, counts, workload.priority):
                self._state.quota_freed(old)
            if old.deadline != run.deadline:  # reservations move, and may let others pass
                self._queues.wake(Lack.RESERVATION)
            if old.workload.priority != workload.priority:  # new input, so who evicted whom no longer counts
                cache.recent_evictions.clear()
        else:
            run.pods = cache.pods_of(workload, admission)
            self._queues.remove(key)
            if workload.foreign and is_placeholder(workload):
                self._note_retaking(key)
        cache.add(run)
        self._queues.started(workload)
        if leaving and self._state.repairs:
            self._state.end_repair(key)

    def extend(self, key: str, run_limit: Millis | None) -> None:
        """The workload may run for longer than was planned."""
        self._cache.remove(run := self._cache.runs[key])
        run.workload = replace(run.workload, run_limit=run_limit)
        self._cache.add(run)
        self._queues.wake(Lack.RESERVATION)

    def set_floors(self, key: str, floors: tuple[int, ...] | None) -> None:
        """By pod set, the fewest pods that an elastic job runs on with. None: it is evicted whole."""
        if floors is None:
            self._cache.floors.pop(key, None)
        else:
            self._cache.floors[key] = floors

    def resume_shrinking(self, key: str, kept: tuple[int, ...], uids: Collection[str]) -> None:
        """Before a restart, the job was told to give up these pods, and the quota for all beyond `kept`."""
        run = self._cache.runs[key]
        granted = tuple(grant.count for grant in run.admission.grants)
        if (kept := tuple(map(min, kept, run.counts))) != granted:
            run.counts = granted  # its Workload's spec is reduced first
            allocs = [alloc for alloc in self._cache.node_cache.of(key) if alloc.uid in uids]
            split_off(self._cache, part_of(self._cache, run, kept, allocs))

    def cancel_shrinking(self, key: str) -> None:
        """An elastic victim keeps whatever pods it has not given up yet."""
        self._state.cancel_shrinking(key)

    def resume_move(self, workload: Workload, place: Admission) -> None:
        """Before a restart, the job was evicted in order to move to this place."""
        if workload.key not in self._state.moving:
            hold_place(self._state, workload, place)

    def end_move(self, key: str) -> None:
        """The job will not start again soon, so any new place that is held for it is given up."""
        self._state.end_move(key)

    def set_starting(self, workload: Workload, *, starting: bool) -> None:
        """Whether a job's pods have yet to be ready. With `blockAdmission`, no job is admitted meanwhile."""
        self._state.set_starting(workload, starting=starting)

    def forget(self, key: str, ending: Ending | None = None) -> None:
        """The workload has ended or was deleted. Its real pods keep their allocations until they go too."""
        cache = self._cache
        if (run := cache.runs.get(key)) and run.phase is Phase.RUNNING and cache.settings.hold_by_estimates:
            self._learn_from(run)
        self._state.forget(key, ending)

    def release(self, key: str, ending: Ending | None = None) -> None:
        """As `forget`, for a victim that has gone: that is the scheduler's own doing, not new input."""
        self._state.drop(key, ending)

    def set_aside(self, key: str, refusal: Refusal) -> None:
        """After a fault. A pending workload or a preemptor is no longer tried; an admitted one keeps what it has."""
        self._state.set_aside(key, refusal)

    def take_back(self, key: str) -> None:
        """Undo `set_aside`."""
        self._state.set_aside(key, None)

    def cut_short(self, key: str) -> bool:
        """Evict a running workload for a booking. False if it is leaving already."""
        if not (run := self._cache.runs.get(key)) or run.phase is not Phase.RUNNING:
            return False
        self._state.cancel_shrinking(key)
        self._state.end_repair(key)
        cut_short(self._cache, run)
        return True

    def reprieve(self, key: str) -> None:
        """A victim that was never told of its eviction runs on."""
        self._state.end_move(key)
        if key in self._cache.parts:
            self.cancel_shrinking(key)
        elif run := self._cache.leaving.get(key):
            self._cache.remove(run)
            run.phase = Phase.RUNNING
            self._cache.add(run)
            self._state.capacity_freed()

    # Pods

    def add_pod(self, uid: str, pod: Pod, node: str, owner: str, pod_set: int = 0, *, started: bool = False) -> None:
        """The cluster says that a pod is on a node."""
        node_cache = self._cache.node_cache
        old = node_cache.by_uid.get(uid)
        if old and (part := self._cache.parts.get(owner)) and old.owner == part.workload.key:
            owner = old.owner
        if old and old.bound and (old.node, old.owner, old.pod_set) == (node, owner, pod_set) and old.pod == pod:
            old.started = started
            return
        new = Allocation(pod, node, owner, pod_set, uid)
        new.bound, new.started = True, started
        if old:
            node_cache.replace(old, new)
            self._state.capacity_freed()
        else:
            held = (
                alloc
                for alloc in node_cache.on(node)
                if (alloc.owner, alloc.pod_set, alloc.uid) == (owner, pod_set, None)
            )
            if owner != uid and (alloc := next(held, None)):
                node_cache.remove(alloc)
            node_cache.add(new)
        self._cache.version += 1
        self._queues.wake(Lack.PEERS)
        if not (old and old.node == node and old.pod == pod and node_cache.plain(pod)):  # or it only confirms a binding
            self.recheck_node(node)

    def remove_pod(self, uid: str, *, ran: bool = True) -> None:
        """The pod has ended or gone. A gang keeps the allocation, until `repair` finds that it is not needed."""
        self._state.remove_pod(uid, ran=ran)

    def mark_bound(self, uid: str) -> None:
        """The pod's binding is being written, so its kubelet may hear of it at any moment."""
        self._cache.node_cache.by_uid[uid].bound = True

    def rejected(self, node: str, shape: Shape, reason: str) -> None:
        """The kubelet refused a pod. No pod of that size goes there again until the node changes."""
        self.plugins.numa.rejected(node, shape, reason)
        self._rejecting.add(node)
        self._cache.version += 1
        self.recheck_node(node)

    def recheck_node(self, node: str) -> None:
        """The allocations that are held on the node may no longer fit."""
        self._state.stale_gangs.update(
            (alloc.owner, None) for alloc in self._cache.node_cache.on(node) if not alloc.uid
        )

    # An admitted gang's allocations

    def place_pods(self, key: str, arrivals: Sequence[Arrival]) -> list[str | None]:
        """Hand its held allocations to these real pods. Returns each pod's node, or None if it has none."""
        gang = self._gang(key)
        nodes = gang.place_each(arrivals)
        if gang.moved:
            self._state.capacity_freed()
        return nodes

    def place_all_pods(self, key: str, arrivals: Sequence[Arrival]) -> list[str] | None:
        """As `place_pods`, but all or none."""
        boundless = self._cache.node_cache.boundless
        if nodes := [NOWHERE] * len(arrivals) if boundless else self._gang(key).place_all(arrivals):
            self._state.capacity_freed()
        return nodes

    def repair(self, key: str, *, recheck: bool, from_queues: bool, due: Sequence[int] | None) -> bool:
        """Give up spare allocations and find the missing ones. Returns whether every pod has one.

        With `recheck`, those that it holds may no longer fit. The other arguments are those of `gangs.repair`.
        """
        gang = self._gang(key)
        moved, whole = gang.trim(), not any(gang.shortfall())
        if recheck or not whole or key in self._state.repairs:
            before = gang.plan()
            whole = repair(self._state, key, from_queues=from_queues, due=due)
            moved |= gang.plan() != before
        if moved:
            self._state.capacity_freed()
        return whole

    def hold_only(self, key: str, counts: Sequence[int]) -> bool:
        """Hold so many allocations for each pod set's pods to come, and no more. Returns whether it has them all."""
        gang, whole = self._gang(key), True
        before = gang.held()
        if any(counts) and not self._cache.node_cache.boundless:
            repair(self._state, key)
            whole = all(len(gang.held(index)) >= count for index, count in enumerate(counts))
        for index, count in enumerate(counts):
            gang.release(gang.held(index)[count:])
        if gang.held() != before:
            self._state.capacity_freed()
        return whole

    def restore_plan(self, key: str, nodes: Plan) -> None:
        """Hold the nodes that its Workload has stored. They may be stale or forged, so `repair` must follow."""
        self._gang(key, [node for each in nodes for node in each]).resume(nodes)
        self._state.capacity_freed()

    # Plugins

    def plugins_changed(self, nodes: Iterable[str] = ()) -> None:
        """Volumes, devices or ResourceQuotas have changed, so any pending workload may have become viable.

        The allocations that are held on `nodes` are checked again.
        """
        self._cache.version += 1
        self._state.nodes_changed = self._state.freed = True
        for name in nodes:
            self._cache.node_cache.refresh_node(name)
            self._node_changed(name)

    def capacity_freed(self) -> None:
        """A plugin has freed something on a node, so pending workloads are worth another try."""
        self._state.capacity_freed()

    def invalidate(self) -> None:
        """Something has changed that helps no pending workload, but may alter its reason for waiting."""
        self._cache.version += 1

    # Deciding

    def advance(self, now: Millis) -> Millis:
        """Returns the scheduler's time, which never goes back."""
        self._cache.now = max(self._cache.now, now)
        return self._cache.now

    @property
    def busy(self) -> bool:
        """Whether `schedule` has anything to look at."""
        return self._state.busy

    def schedule(self, now: Millis, cycles: int = 64) -> list[Decision]:
        """Run up to so many cycles, and stop early after an eviction so that the driver can start on it."""
        self._cache.now = now
        return schedule(self._state, cycles)

    def take_stale_gangs(self) -> list[str]:
        """The gangs whose held allocations may have stopped fitting since the last call."""
        return _take(self._state.stale_gangs)

    def take_changed_nodes(self) -> set[str]:
        """Those that have changed, or whose allocations have, since the last call."""
        node_cache = self._cache.node_cache
        changed, node_cache.unreported_nodes = node_cache.unreported_nodes, set()
        return changed

    def take_tried(self) -> Sequence[PendingClass]:
        """The classes of pending workloads whose reason for waiting may be new since the last call."""
        return _take(self._state.tried)

    def take_failed(self) -> list[tuple[str, Exception]]:
        """The workloads that `schedule` has set aside since the last call, the latest first."""
        return [self._state.failed.popitem() for _ in range(len(self._state.failed))]

    def _gang(self, key: str, kept: Collection[str] = ()) -> Gang:
        """The gang, with its pods to come kept off the nodes that are closed to it now, other than `kept`."""
        run = self._cache.runs[key]
        if self._cache.bookings or any(pod.shape.closed_nodes or pod.shape.own_nodes for pod in run.pods):
            run.pods = tuple(map(access_of(self._cache, run, kept).given, run.pods))
        return Gang(self._cache.node_cache, run)

    def _learn_from(self, run: Run) -> None:
        cache, workload = self._cache, run.workload
        if is_estimated(workload) and job_key(workload.key) == workload.key:
            cache.run_times.learn(submitter(workload), run.admission.queue or "", cache.now - run.since, cache.now)
            cache.learned += 1

    def _usage_changed(self, namespace: str) -> None:
        counted = self._cache.namespace_quotas.namespaces[namespace]
        if counted.refused:
            counted.refused = False
            self._state.capacity_freed()

    def _note_retaking(self, key: str) -> None:
        node_cache = self._cache.node_cache
        for node in {alloc.node for alloc in node_cache.of(key)}:
            if any(not alloc.started and alloc.owner != key for alloc in node_cache.on(node)):
                self._cache.unqueued.retaken(node, self._cache.now)

    def _node_changed(self, name: str) -> None:
        self._cache.version += 1
        self._cache.nodes_changed()
        self.plugins.numa.forget_rejections(name)
        self._rejecting.discard(name)
        self._cache.recent_evictions.clear()
        self._state.nodes_changed = self._state.freed = True
        self._recheck_gangs_on(name)

    def _recheck_gangs_on(self, name: str) -> None:
        self._state.stale_gangs.update(
            (alloc.owner, None) for alloc in self._cache.node_cache.on(name) if alloc.owner != alloc.uid
        )


def _take(pending: dict[T, None]) -> list[T]:
    taken = list(pending)
    pending.clear()
    return taken
