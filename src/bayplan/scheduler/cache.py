"""The scheduler's cache: the queues' quota, the nodes, and the admitted workloads. Pending ones are in `queue/`."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Mapping
from copy import copy
from typing import cast

from msgspec.structs import replace

from bayplan.model.booking import Booking
from bayplan.model.bounds import ANY_FLAVOR
from bayplan.model.clock import Millis
from bayplan.model.keys import GROWTH, job_key
from bayplan.model.pod import Pod
from bayplan.model.queues import Flavor, StopPolicy
from bayplan.model.refusals import Code, Refusal
from bayplan.model.run_times import RunTimes
from bayplan.model.selectors import matches
from bayplan.model.settings import Settings
from bayplan.model.workload import Admission, DisruptionBudget, Workload
from bayplan.quota.accounts import AdmittedWorkload, QueueAccount
from bayplan.quota.bounded import BoundedAccount, BoundedQueueAccount, bounded
from bayplan.quota.by_guarantee import GuaranteePreemptor
from bayplan.quota.by_priority import ClassicalPreemptor
from bayplan.quota.by_share import FairSharingPreemptor
from bayplan.quota.eviction import QuotaPreemptor
from bayplan.quota.flavors import flavored
from bayplan.quota.history import History
from bayplan.quota.tree import Tree
from bayplan.scheduler.decisions import Phase
from bayplan.scheduler.events import Layout
from bayplan.scheduler.fit.namespace_quotas import NamespaceQuotas
from bayplan.scheduler.node_cache import NodeCache
from bayplan.scheduler.preemption.unqueued import Unqueued, goes_by_pod_priority, is_placeholder
from bayplan.scheduler.runs import Part, Run

_ANY = {ANY_FLAVOR: Flavor(ANY_FLAVOR)}


class Cache:
    def __init__(self, settings: Settings, node_cache: NodeCache) -> None:
        self.settings = settings
        self.node_cache = node_cache
        self.now: Millis = 0
        self.version = 0  # rises with every change, so that what was worked out from the rest can be cached
        self.layout = Layout()
        self.bookings: tuple[Booking, ...] = ()  # that have not ended
        self.tree = Tree({}, ())
        self.bounded: dict[str, BoundedAccount] = {}
        self._capacity: Counter[str] | None = None
        self.namespaces: dict[str, dict[str, str]] = {}
        self.namespace_quotas = NamespaceQuotas()
        self.pdbs: dict[str, DisruptionBudget] = {}
        self.histories: dict[str, History] = {}  # by LocalQueue
        self.runs: dict[str, Run] = {}
        self.endings: list[tuple[Millis, str]] = []  # the deadlines and keys of the runs that have one, in order
        self.run_times = RunTimes()
        self.learned = 0  # rises with every change to `run_times`
        self._estimable = 0  # how many runs are
        self.runs_added: dict[str, Run] = {}  # these two: since the availability profile last looked
        self.runs_removed: set[str] = set()
        self.leaving: dict[str, Run] = {}
        self.movable: dict[str, Run] = {}  # the runs that agree to be moved
        self.pod_priorities: Counter[int] = Counter()  # of the runs that a lone pod might evict
        self.unqueued = Unqueued()
        self.floors: dict[str, tuple[int, ...]] = {}  # of each elastic job, by pod set: the fewest pods it runs with
        self.parts: dict[str, Part] = {}  # by the key of the job that is giving them up
        self.starting: dict[str, str] = {}  # names of jobs that block admission until they are ready, by key
        self.recent_evictions: set[frozenset[str]] = set()  # preemptor and victim, since the last new input
        self.aside: dict[str, Refusal] = {}  # workloads that bayplan failed on: neither tried nor evicted
        self.retry_at: Millis | None = None  # when time alone may change a refusal

    def set_layout(self, layout: Layout) -> None:
        self.layout = layout
        self.tree = Tree(layout.cohorts, layout.queues.values())
        self.bounded = bounded(layout.bounded)
        for run in self.runs.values():
            self._charge(run)
        self.version += 1

    def destination(self, workload: Workload) -> QueueAccount | Refusal | None:
        """The queue that the workload would be charged to, or why it cannot wait there. None for a lone pod."""
        if self.aside and (refusal := self.aside.get(job_key(workload.key))):
            return refusal
        if workload.local_queue is None:
            return None
        if workload.application:
            return self._leaf(workload, workload.local_queue) or Refusal(Code.MISSING, f"queue {workload.local_queue}")
        if not (local_queue := self.layout.local_queues.get(workload.local_queue)):
            return Refusal(Code.MISSING, f"LocalQueue {workload.local_queue}")
        if local_queue.stop is not StopPolicy.NONE:
            return Refusal(Code.QUEUE_INACTIVE, "it is stopped", where=f"LocalQueue {workload.local_queue}")
        if not (leaf := self.tree.leaves.get(local_queue.queue)):
            return Refusal(Code.MISSING, f"ClusterQueue {local_queue.queue}")
        if why := self.layout.closed.get(local_queue.queue):
            return Refusal(Code.QUEUE_INACTIVE, why, where=f"ClusterQueue {local_queue.queue}")
        if not matches(leaf.queue.namespaces, self.namespace_labels(local_queue.namespace)):
            return Refusal(Code.NAMESPACE, local_queue.namespace, where=local_queue.queue)
        return leaf

    def queue_name(self, workload: Workload) -> str:
        """The queue that it is charged to, or else waits for. Empty if there is none."""
        if run := self.runs.get(workload.key):
            return run.admission.queue or ""
        return leaf.name if isinstance(leaf := self.destination(workload), QueueAccount) else ""

    @property
    def capacity(self) -> Mapping[str, int]:
        if self._capacity is None:
            self._capacity = Counter()
            for node in self.node_cache.cluster.nodes.values():
                self._capacity.update(dict(node.allocatable))
        return self._capacity

    @property
    def anything_ends(self) -> bool:
        """Whether a run or a booking is expected to end, so that a later start can be planned."""
        return bool(self.endings or self.bookings or self.estimating)

    @property
    def has_estimates(self) -> bool:
        return self.settings.hold_by_estimates and self.run_times.everyone is not None

    @property
    def estimating(self) -> bool:
        """Whether some run's end may be estimated."""
        return self._estimable > 0 and self.has_estimates

    def nodes_changed(self) -> None:
        self._capacity = None

    def namespace_labels(self, name: str) -> dict[str, str]:
        return {**self.namespaces.get(name, {}), "kubernetes.io/metadata.name": name}

    def flavors_for(self, workload: Workload) -> Mapping[str, Flavor]:
        if workload.application:
            return _ANY
        known = self.layout.flavors
        return known if workload.flavors is None else {name: known[name] for name in workload.flavors & known.keys()}

    def pods_of(self, workload: Workload, admission: Admission) -> tuple[Pod, ...]:
        known = self.layout.flavors
        return tuple(
            flavored(pod_set.pod, tuple(known[name] for name in dict.fromkeys(grant.flavors.values()) if name in known))
            if grant.flavors
            else pod_set.pod
            for pod_set, grant in zip(workload.pod_sets, admission.grants, strict=True)
        )

    def add(self, run: Run) -> None:
        """Charge the run's quota. Its allocations are kept in the node cache, since pods can outlive an admission."""
        key = run.workload.key
        self.runs[key] = run
        self.namespace_quotas.add(run)
        self.runs_added[key] = run
        if run.workload.movable:
            self.movable[key] = run
        if (end := run.deadline) is not None:
            insort(self.endings, (end, key))
        else:
            self._estimable += run.estimable
        if run.phase is Phase.LEAVING:
            self.leaving[key] = run
            if isinstance(run, Part):
                self.parts[run.whole] = run
        self._charge(run)
        self._count(run, 1)

    def remove(self, run: Run) -> None:
        key = run.workload.key
        del self.runs[key]
        if self.movable:
            self.movable.pop(key, None)
        self.namespace_quotas.remove(run)
        if not self.runs_added.pop(key, None):
            self.runs_removed.add(key)
        if (end := run.deadline) is not None:
            del self.endings[bisect_left(self.endings, (end, key))]
        else:
            self._estimable -= run.estimable
        if self.leaving.pop(key, None) and isinstance(run, Part):
            del self.parts[run.whole]
        if run.leaf:
            run.leaf.charge_workload(run.workload, run.usage, -1)
            del run.leaf.workloads[key]
        self._count(run, -1)

    def forget_changes(self) -> None:
        self.runs_added, self.runs_removed, self.node_cache.changed_nodes = {}, set(), set()

    def history(self, local_queue: str | None) -> History | None:
        if local_queue is None or not self.settings.past_usage or local_queue in self.bounded:
            return None
        if local_queue not in self.histories:
            self.histories[local_queue] = History(self.settings.past_usage, at=self.now)
        return self.histories[local_queue]

    def past_usage(self, leaf: QueueAccount | None, workload: Workload) -> float:
        """What orders workloads ahead of priority, in a queue that goes by past usage."""
        if not leaf or not leaf.queue.by_past_usage or not (history := self.history(workload.local_queue)):
            return 0
        local_queue = self.layout.local_queues.get(workload.local_queue or "")
        return history.score(self.now, local_queue.weight if local_queue else 1)

    def quota_preemptor(self, workload: Workload, leaf: QueueAccount) -> QuotaPreemptor:
        """The quota rules by which the workload chooses victims."""

        def exposed(admitted: AdmittedWorkload) -> bool:
            self.node_cache.steps.candidates += 1
            return self.evictable(cast(Run, admitted), workload)

        def expendability(admitted: AdmittedWorkload) -> float:
            return self.past_usage(leaf, admitted.workload)

        def waited(length: Millis) -> bool:
            if (retry_at := workload.queued_at + length) > self.now:
                self.retry_later(retry_at)
            return retry_at <= self.now

        if isinstance(leaf, BoundedQueueAccount):
            return GuaranteePreemptor(workload, leaf, exposed, waited)
        if self.settings.share_rules:
            return FairSharingPreemptor(workload, leaf, exposed, expendability, self.settings.share_rules)
        return ClassicalPreemptor(workload, leaf, exposed, expendability)

    def evictable(self, run: Run, to: Workload) -> bool:
        """Whether `to` may evict the run, as far as everything but the queues' policies goes."""
        if run.absent or run.phase is not Phase.RUNNING:
            return False
        key = run.workload.key
        resizing = key.endswith(GROWTH) or key + GROWTH in self.runs or key in self.parts
        if (resizing and not run.workload.application) or key in self.aside:
            return False
        if run.leaf and run.leaf.name in self.layout.closed and not run.workload.application:
            return False
        # Shares can favour each of two workloads once the other runs. One eviction per pair ends every such loop.
        if self.recent_evictions and frozenset((key, job_key(to.key))) in self.recent_evictions:
            return False
        # Pod priority and the queues' rules can form a ring, which a pod that is made again would go round for ever.
        if self.recent_evictions and to.local_queue is not None and frozenset((key,)) in self.recent_evictions:
            return False
        if not is_placeholder(run.workload):
            retry_at = self.settings.min_run_time and run.since + self.settings.min_run_time
        elif run.workload.foreign:
            retry_at = max((self.unqueued.spared_until(alloc.node) for alloc in self.node_cache.of(key)), default=0)
        else:
            return True
        if retry_at > self.now:
            self.retry_later(retry_at)
        return retry_at <= self.now

    def retry_later(self, moment: Millis) -> None:
        self.retry_at = min(moment, self.retry_at or moment)

    def copy(self) -> "Cache":
        """For a forecast, in which pods are ready at once."""
        twin = Cache(replace(self.settings, pods_ready=None), self.node_cache.copy())
        twin.now, twin.aside = self.now, dict(self.aside)
        twin.namespaces, twin.pdbs, twin.recent_evictions = (
            dict(self.namespaces),
            dict(self.pdbs),
            set(self.recent_evictions),
        )
        twin.namespace_quotas = self.namespace_quotas.for_forecast()
        twin.unqueued, twin.floors = self.unqueued.for_forecast(), dict(self.floors)
        twin.bookings = self.bookings
        twin.run_times = self.run_times.copy()
        twin.set_layout(self.layout)
        for run in self.runs.values():
            twin.add(copy(run))
        twin.histories = {local_queue: history.copy() for local_queue, history in self.histories.items()}
        return twin

    def _leaf(self, workload: Workload, name: str) -> QueueAccount | None:
        found = self.bounded.get(name) if workload.application else self.tree.leaves.get(name)
        return found if isinstance(found, QueueAccount) else None

    def _charge(self, run: Run) -> None:
        run.leaf = self._leaf(run.workload, run.admission.queue or "")
        if run.leaf:
            run.leaf.charge_workload(run.workload, run.usage)
            run.leaf.workloads[run.workload.key] = run

    def _count(self, run: Run, sign: int) -> None:
        workload = run.workload
        if goes_by_pod_priority(workload, self.settings):
            if workload.local_queue is None:
                self.unqueued.count(run, sign)
            self.pod_priorities[workload.pod_priority] += sign
            if not self.pod_priorities[workload.pod_priority]:
                del self.pod_priorities[workload.pod_priority]
        if run.phase is not Phase.PREEMPTING and (history := self.history(workload.local_queue)):
            history.change(run.usage, sign, self.now)
        self.version += 1
