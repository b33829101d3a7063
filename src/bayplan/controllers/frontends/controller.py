"""The part of a front end that has state: its queues, the pods that it has claimed, and their gangs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from bayplan.controllers.containment import set_aside
from bayplan.controllers.context import Context
from bayplan.controllers.explain.reasons import Explained
from bayplan.controllers.explain.row_types import QueueRow, State
from bayplan.controllers.frontends.charges import grant_for
from bayplan.controllers.outbox import Subject
from bayplan.controllers.pod.state import OwningGang, TrackedPod
from bayplan.model import faults
from bayplan.model.bounds import ANY_FLAVOR, QueueBounds
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import Amount, Charge
from bayplan.model.queues import Cohort, Queue
from bayplan.model.refusals import Refusal
from bayplan.model.workload import Admission, PodSetAssignment, Workload
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.pod_facts import PodFacts


class Stage(Enum):
    NEW = "has yet to look at its pods, which may be running already"
    WAITING = "waits until all its pods fit"
    PLACED = "has allocations, held or taken"
    LEAVING = "is evicted, and waits again once its pods have gone"
    OVER = "its pods have ended, or go one by one"


class PodGang(ABC):
    """Pods that are admitted together as one workload, with no Workload object."""

    def __init__(self, context: Context, key: str, name: str) -> None:
        self._context = context
        self._engine = context.engine
        self.key = key  # its workload's
        self.name = name
        self.pods: dict[TrackedPod, None] = {}
        self.stage = Stage.NEW
        self.began: Millis | None = None  # when it was admitted, or its timeout began
        self.broken = False  # it lacks allocations or quota, so any freed room is of interest
        self.workload: Workload | None = None

    @abstractmethod
    def admitted(self) -> None: ...

    @abstractmethod
    def evict(self, why: str, preemptor: str = "") -> None: ...

    @abstractmethod
    def unmade(self) -> list[int]:
        """By pod set, the pods that it waits or holds room for, and that do not exist yet."""

    @abstractmethod
    def sync_gang(self) -> None:
        """Keep an allocation held for each pod to come, and give them to those that are here."""

    @abstractmethod
    def probe(self) -> bool:
        """For a waiting gang that asked for it: a search of its own. Returns whether it wants another."""

    def _affords(self, more: dict[str, Amount]) -> bool:
        usage = {(ANY_FLAVOR, resource): amount for resource, amount in more.items() if amount > 0}
        return not usage or self._engine.view.quota_allows(self.key, usage)

    def _run_limit(self, pods: Sequence[PodFacts]) -> Millis | None:
        """From its start until the last of these pods must have ended. None unless each has a time limit."""
        if not all(each.time_limit for each in pods):
            return None
        late = (max(0, each.started - (self.began or 0)) if each.node or each.admitted else 0 for each in pods)
        return max(((each.time_limit or 0) + delay for each, delay in zip(pods, late, strict=True)), default=None)

    def _resume(self, workload: Workload, charges: Sequence[list[Charge]]) -> None:
        """Tell the engine that it is admitted. `charges` has, by pod set, one for each pod or open allocation."""
        queue, self.workload = workload.local_queue, workload
        grants = tuple(grant_for(each, len(each)) if queue else PodSetAssignment(len(each)) for each in charges)
        admission = Admission(queue, grants, self.began or 0)
        self._engine.resume(workload, admission, tuple(map(len, charges)), leaving=self.stage is Stage.LEAVING)


class PodOwner(Explained):
    """A front end's group of pods. It is synced after its pods, as a job is."""

    def podless(self) -> "PodlessGang | None":
        return None

    def listed(self) -> "Listed | None":
        """Its row among the jobs, if it has one."""
        return None


class PodlessGang(NamedTuple):
    """A gang that waits before it has any pod, and so must stand for itself in explanations and listings."""

    owner: PodOwner
    kind: Kind
    meta: Meta
    workload: Workload  # with no pod sets, unless it is in a queue
    obstacle: Refusal | None


class Listed(NamedTuple):
    kind: str
    name: str  # namespace/name
    state: State
    workload: Workload  # gives its queue, priority, user and the start of its wait
    admitted: Millis | None
    waiting: TrackedPod | PodlessGang | None  # whose explanation stands for it
    stalled: Sequence[TrackedPod] = ()  # its pods, if they all wait for an obstacle of the group's own


class FrontEndController(Subject, ABC):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self.expecting: dict[str, PodGang] = {}  # by key, the gangs that wait or hold room for pods
        self._unsynced: dict[PodGang, None] = {}
        self._broken: dict[PodGang, int] = {}  # the cache version at which each last failed to be repaired
        self._probing: dict[PodGang, None] = {}
        self._probed, self._probe_at = -1, 0  # the cache version last probed for those, and the next time

    @abstractmethod
    def observe(self, kind: Kind, key: str, value: Any) -> None:
        """A Namespace, or an object of a kind that some front end watches. None: it is gone."""

    def observe_invalid(self, kind: Kind, meta: Meta, error: FieldError) -> None:
        """An object that its reader refused. By default, what was last understood of it stays in force."""

    @abstractmethod
    def put_pod(self, uid: str, facts: PodFacts | None) -> None:
        """Any pod, finished ones too."""

    def load(self) -> None:
        """Apply what has been observed, before pods are synced."""

    def classes_changed(self) -> None:
        """A PriorityClass or the like has changed."""

    @abstractmethod
    def owning_gang_of(self, pod: TrackedPod, otherwise: OwningGang | bool) -> OwningGang | bool:
        """Claim the pod or let it go, and give its gang. A pod that is not claimed gets `otherwise`."""

    def queues_changed(self) -> bool:
        """Since `queues` was last called."""
        return False

    def queues(self) -> dict[str, Cohort | Queue]:
        """Its part of the scheduler's queue tree."""
        return {}

    @abstractmethod
    def owner(self, key: str) -> PodOwner | None: ...

    @abstractmethod
    def gang(self, key: str) -> PodGang | None: ...

    @abstractmethod
    def gangs(self) -> Iterable[PodGang]: ...

    def podless_gangs(self) -> Iterator[PodlessGang]:
        return filter(None, (owner.podless() for owner in self._owners()))

    def listed(self) -> Iterator[Listed]:
        return filter(None, (owner.listed() for owner in self._owners()))

    def _owners(self) -> Iterator[PodOwner]:
        return filter(None, [self.owner(gang.key) for gang in self.gangs()])

    def recheck(self, key: str) -> None:
        """The workload's allocations were disturbed. If it is one of these gangs, it must be synced."""
        if gang := self.gang(key):
            self._unsynced[gang] = None

    def review(self) -> bool:
        """Work out who may join the queues. No allocation moves. Returns whether anything is to be synced."""
        return False

    def sync_gangs(self) -> bool:
        """Repair the gangs and bind their pods. Returns whether there was anything to do."""
        if not (self._unsynced or self._broken or self._probing):
            return False
        view = self._context.view
        self._unsynced.update((gang, None) for gang, seen in self._broken.items() if seen != view.version)
        unsynced, self._unsynced = self._unsynced, {}
        for gang in sorted(unsynced, key=lambda gang: (gang.began or 0, gang.key)):
            self._broken.pop(gang, None)
            if gang is self.gang(gang.key) and (owner := self.owner(gang.key)):
                try:
                    gang.sync_gang()
                except Exception as error:
                    set_aside(self._context, owner, faults.Stage.DECIDING, error)
                    continue
                if gang.broken:
                    self._broken[gang] = view.version
        return self._run_probes() or bool(unsynced)

    def sync(self) -> None:
        self._context.reached(self, self._probe_at)

    def _probe(self, gang: PodGang, *, wanted: bool) -> None:
        if wanted:
            self._probing[gang], self._probed = None, -1
        else:
            self._probing.pop(gang, None)

    def _run_probes(self) -> bool:
        """Once the engine has had its turn, and at most once a second, as each gang costs a search."""
        context, engine = self._context, self._context.engine
        if not self._probing or engine.busy or self._probed == engine.view.version:
            return False
        if context.now < self._probe_at:
            if self.alarm is None:
                context.touch(self)
                return True
            return False
        self._probed, self._probe_at = engine.view.version, context.now + SECOND
        for gang in list(self._probing):
            with engine.faults.guard("a waiting gang", faults.Stage.DECIDING):
                if not gang.probe():
                    del self._probing[gang]
        return True

    def queue_rows(self, named: str | None) -> Iterator[QueueRow | None]:
        """Its queues, parents first. None marks a point at which the caller may pause."""
        return iter(())

    def shares(self, busy: Collection[str]) -> Mapping[str, QueueBounds]:
        """Where its queues' bounds depend on which have work: what they are while these all do."""
        return {}

    def visible_queues(self, namespaces: Container[str]) -> Iterable[str]:
        """The queues that a caller who may see these namespaces may see."""
        return ()
