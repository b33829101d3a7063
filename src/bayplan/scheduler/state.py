"""All that the scheduler remembers, and the changes to it that both events and the cycle make."""

from collections import deque
from typing import NamedTuple

from bayplan.model.clock import Millis
from bayplan.model.endings import End, Ending
from bayplan.model.faults import Faults
from bayplan.model.keys import GROWTH, NEW_PLACE, REPAIR
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Workload
from bayplan.scheduler.cache import Cache
from bayplan.scheduler.decisions import Decision, Phase
from bayplan.scheduler.fit.offers import Lack, Offer
from bayplan.scheduler.fit.planning import Plan
from bayplan.scheduler.node_cache import Allocation
from bayplan.scheduler.preemption.shrinking import hand_over
from bayplan.scheduler.queue.known_misses import KnownMisses
from bayplan.scheduler.queue.long_searches import LongSearches
from bayplan.scheduler.queue.manager import ANYTHING, EquivalenceClass, QueueManager
from bayplan.scheduler.reservations.reservations import Reservations
from bayplan.scheduler.runs import Run

MOST_ENDED = 5000
_ENDED, _STOPPED = Ending(End.ENDED), Ending(End.STOPPED)


class Repair(NamedTuple):
    """The nodes that an admitted gang gets once its victims have gone."""

    plan: Plan
    awaited: list[str]  # the victims' keys


class State:
    def __init__(self, cache: Cache, *, validating: bool = False) -> None:
        self.cache = cache
        self.queues = QueueManager(cache)
        self.known_misses = KnownMisses(cache)
        self.long_searches = LongSearches(cache)
        self.reservations = Reservations(cache, self.queues, validating=validating)
        self.preemptors: dict[str, tuple[Offer, list[Run]]] = {}  # what each was offered, and the victims it waits for
        self.repairs: dict[str, Repair] = {}
        self.moving: set[str] = set()  # the jobs for which a new place is held
        self.moves_sought_at: object = None  # the `revision` of the last search for moves
        self.ended: deque[tuple[Run, Millis, Ending]] = deque(maxlen=MOST_ENDED)  # no decision reads it
        self.validating = validating
        self.faults = Faults(strict=validating)
        # What the next cycle must look at
        self.entitled: set[str] = set()  # pending workloads that go first, since victims were evicted for them
        self.nodes_changed = self.freed = self.newcomers = False
        # What has yet to go out through the door
        self.decisions: list[Decision] = []
        self.stale_gangs: dict[str, None] = {}  # their held allocations may no longer fit
        self.tried: dict[EquivalenceClass, None] = {}  # their reason for waiting may be new
        self.failed: dict[str, Exception] = {}  # the workloads that a cycle has set aside

    def copy(self) -> "State":
        """For a forecast to run forward."""
        twin = State(self.cache.copy())
        twin.queues.take_over(self.queues)
        runs, leaving = twin.cache.runs, self.cache.leaving
        for key, (offer, awaited) in self.preemptors.items():
            twin.preemptors[key] = (offer, [runs[run.workload.key] for run in awaited if run.workload.key in leaving])
        twin.repairs, twin.faults = dict(self.repairs), self.faults
        twin.moving = set(self.moving)
        twin.entitled, twin.freed = set(self.entitled), True
        return twin

    @property
    def busy(self) -> bool:
        if self.queues.restless or self.nodes_changed or self.decisions or (self.freed and self.preemptors):
            return True
        return bool(self.cache.movable) and self.moves_due

    @property
    def revision(self) -> tuple[int, int]:
        return self.cache.version, self.queues.version

    @property
    def moves_due(self) -> bool:
        """Whether anything has changed since moves were last looked for."""
        return bool(self.cache.movable and self.queues.eq_classes) and self.moves_sought_at != self.revision

    def submit(self, workload: Workload, *, requeued: bool) -> None:
        key = workload.key
        run = self.cache.runs.get(key)
        if (run.workload if run and run.phase is Phase.PREEMPTING else self.queues.get(key)) == workload:
            return
        self.drop(key)
        if not requeued:
            self.newcomers = True
            self.cache.recent_evictions.clear()
        self.queues.add(workload)
        self.queues.wake(Lack.RESERVATION)

    def forget(self, key: str, ending: Ending | None = None) -> None:
        if self.drop(key, ending or (None if key in self.cache.leaving else _ENDED)):
            self.entitled.discard(key)
            self.cache.recent_evictions.clear()

    def drop(self, key: str, ending: Ending | None = None) -> bool:
        """Take a workload out, with its quota and held allocations. Returns whether it was known.

        A run that has no `ending` and is not leaving never began, as when its admission could not be stored.
        """
        cache = self.cache
        if run := cache.runs.get(key):
            self.cancel_shrinking(key)
            self.end_repair(key)
            cache.floors.pop(key, None)
            held = [alloc for alloc in cache.node_cache.of(key) if not alloc.uid]
            for alloc in held:
                cache.node_cache.remove(alloc)
            for alloc in held:
                cache.node_cache.plugins.numa.moved_on(alloc.node)
            cache.remove(run)
            self.preemptors.pop(key, None)
            began = run.phase is Phase.LEAVING or (ending and run.phase is Phase.RUNNING)
            if began and not run.workload.foreign:
                self.ended.append((run, cache.now, ending or _STOPPED))
            self.set_starting(run.workload, starting=False)
            self.quota_freed(run)
        elif self.queues.get(key):
            self.queues.remove(key)
            self.queues.wake(Lack.RESERVATION)
        else:
            return False
        return True

    def requeue(self, workload: Workload) -> None:
        self.drop(workload.key)
        self.queues.add(workload)

    def remove_pod(self, uid: str, *, ran: bool) -> None:
        node_cache = self.cache.node_cache
        if not (alloc := node_cache.by_uid.get(uid)):
            return
        node_cache.remove(alloc)
        if ran and alloc.bound:
            node_cache.plugins.numa.forget_rejections(alloc.node)
        run = self.cache.runs.get(alloc.owner)
        if run and not run.workload.is_pod and run.phase is Phase.RUNNING:
            self.stale_gangs[alloc.owner] = None
            node_cache.add(Allocation(run.pods[alloc.pod_set], alloc.node, alloc.owner, alloc.pod_set))
        self.capacity_freed()

    def cancel_shrinking(self, key: str) -> None:
        cache = self.cache
        if part := cache.parts.get(key):
            run = cache.runs[key]
            cache.remove(part)
            cache.remove(run)
            run.counts = tuple(map(sum, zip(run.counts, part.counts, strict=True)))
            run.usage = run.admission.usage(run.counts)
            cache.add(run)
            hand_over(cache, part.allocs(cache.node_cache), key)
            self.quota_freed(part)
            for _, awaited in self.preemptors.values():  # if all of the job goes instead, they wait for that
                if any(each.workload.key == part.workload.key for each in awaited):
                    awaited.append(run)

    def end_repair(self, key: str) -> None:
        if self.repairs.pop(key, None):
            for alloc in self.cache.node_cache.of(key + REPAIR):
                self.cache.node_cache.remove(alloc)
            self.capacity_freed()

    def end_move(self, key: str) -> None:
        """Give up the new place that is held for a job, if there is one."""
        if key in self.moving:
            self.moving.remove(key)
            self.drop(key + NEW_PLACE)

    def set_starting(self, workload: Workload, *, starting: bool) -> None:
        rules = self.cache.settings.pods_ready
        if starting and rules and rules.block_admission:
            self.cache.starting[workload.key] = workload.name
        elif self.cache.starting.pop(workload.key, None):
            self.queues.wake(Lack.RESERVATION)

    def set_aside(self, key: str, refusal: Refusal | None) -> None:
        """Keep a job out of every cycle for this reason, or with None let it back in."""
        if refusal:
            self.cache.aside[key] = refusal
        elif not self.cache.aside.pop(key, None):
            return
        for each in (key, key + GROWTH):
            if workload := self.cache.runs[each].workload if each in self.preemptors else self.queues.get(each):
                self.requeue(workload)
        self.cache.version += 1
        self.queues.wake(ANYTHING)

    def quota_freed(self, run: Run) -> None:
        if run.leaf:
            self.queues.wake(Lack.QUOTA, run.leaf.root)
        self.capacity_freed()

    def capacity_freed(self) -> None:
        self.cache.version += 1
        self.freed = True
        self.queues.wake(Lack.NODES)
