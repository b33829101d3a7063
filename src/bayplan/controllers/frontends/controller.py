"""The part of a front end that has state: its queues, the pods that it has claimed, and their gangs."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from enum import Enum
from typing import Any

from bayplan.controllers.explain.reasons import Explained
from bayplan.controllers.explain.row_types import QueueRow
from bayplan.controllers.outbox import Subject
from bayplan.controllers.pod.state import OwningGang, TrackedPod
from bayplan.model.queues import Cohort, Queue
from bayplan.model.workload import Workload
from bayplan.objects.meta import Kind
from bayplan.objects.pod_facts import PodFacts


class Stage(Enum):
    NEW = "has yet to look at its pods, which may be running already"
    WAITING = "waits until all its pods fit"
    PLACED = "has allocations, held or taken"
    LEAVING = "is evicted, and waits again once its pods have gone"
    OVER = "its pods have ended, or go one by one"


class PodGang(ABC):
    """Pods that are admitted together as one workload, with no Workload object."""

    key: str  # its workload's
    name: str
    stage: Stage
    broken: bool  # it lacks allocations or quota, so any freed room is of interest
    workload: Workload | None
    pods: dict[TrackedPod, None]

    @abstractmethod
    def admitted(self) -> None: ...

    @abstractmethod
    def evict(self, why: str, preemptor: str = "") -> None: ...

    @abstractmethod
    def unmade(self) -> list[int]:
        """By pod set, the pods that it waits or holds room for, and that do not exist yet."""


class PodOwner(Explained):
    """A front end's group of pods. It is synced after its pods, as a job is."""


class FrontEndController(Subject, ABC):
    expecting: dict[str, PodGang]  # by key, the gangs that wait or hold room for pods

    @abstractmethod
    def observe(self, kind: Kind, key: str, value: Any) -> None:
        """A Namespace, or an object of a kind that some front end watches. None: it is gone."""

    @abstractmethod
    def put_pod(self, uid: str, facts: PodFacts | None) -> None:
        """Any pod, finished ones too."""

    @abstractmethod
    def load(self) -> None:
        """Apply what has been observed, before pods are synced."""

    def classes_changed(self) -> None:
        """A PriorityClass or the like has changed."""

    @abstractmethod
    def owning_gang_of(self, pod: TrackedPod, otherwise: OwningGang | bool) -> OwningGang | bool:
        """Claim the pod or let it go, and give its gang. A pod that is not claimed gets `otherwise`."""

    @abstractmethod
    def queues_changed(self) -> bool:
        """Since `queues` was last called."""

    @abstractmethod
    def queues(self) -> dict[str, Cohort | Queue]:
        """Its part of the scheduler's queue tree."""

    @abstractmethod
    def owner(self, key: str) -> PodOwner | None: ...

    @abstractmethod
    def gang(self, key: str) -> PodGang | None: ...

    @abstractmethod
    def gangs(self) -> Iterable[PodGang]: ...

    @abstractmethod
    def recheck(self, key: str) -> None:
        """The workload's allocations were disturbed. If it is one of these gangs, it must be synced."""

    @abstractmethod
    def sync_gangs(self) -> bool:
        """Repair the gangs and bind their pods. Returns whether there was anything to do."""

    def queue_rows(self, named: str | None) -> Iterator[QueueRow | None]:
        """Its queues, parents first. None marks a point at which the caller may pause."""
        return iter(())

    def visible_queues(self, namespaces: Container[str]) -> Iterable[str]:
        """The queues that a caller who may see these namespaces may see."""
        return ()
