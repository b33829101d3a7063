"""The declared queues: what the engine is told of them, and whether each can admit."""

from typing import Any, Generic, TypeVar

from bayplan.engine.world import Layout
from bayplan.formats import kinds
from bayplan.formats.errors import FieldError
from bayplan.formats.kueue.queues import Parsed
from bayplan.formats.kueue.statuses import Health
from bayplan.formats.kueue.workloads import WithStatus
from bayplan.formats.meta import Kind
from bayplan.model.queues import Cohort, Flavor, Inlet, Queue, Stop
from bayplan.quota.tree import flaw, lineage

T = TypeVar("T")


class Declared(Generic[T]):
    def __init__(self, stored: WithStatus, parsed: Parsed[T] | FieldError) -> None:
        self.stored = stored
        self.value = None if isinstance(parsed, FieldError) else parsed.value
        self.problem = str(parsed) if isinstance(parsed, FieldError) else ""
        self.warnings = () if isinstance(parsed, FieldError) else parsed.warnings

    @property
    def meaning(self) -> object:
        return self.value, self.problem, self.warnings, self.stored.metadata.generation


class Queues:
    def __init__(self) -> None:
        self.flavors: dict[str, Declared[Flavor]] = {}
        self.cohorts: dict[str, Declared[Cohort]] = {}
        self.queues: dict[str, Declared[Queue]] = {}
        self.inlets: dict[str, Declared[Inlet]] = {}
        self.by_kind: dict[Kind, dict[str, Declared[Any]]] = {
            kinds.RESOURCE_FLAVOR: self.flavors,
            kinds.COHORT: self.cohorts,
            kinds.CLUSTER_QUEUE: self.queues,
            kinds.LOCAL_QUEUE: self.inlets,
        }
        self.changed = False
        self._faults: dict[str, tuple[str, str] | None] = {}

    def put(self, kind: Kind, key: str, new: Declared[Any] | None) -> bool:
        """Whether it means something new, rather than only having a new status."""
        old = self.by_kind[kind].pop(key, None)
        if new:
            self.by_kind[kind][key] = new
        changed = (old and old.meaning) != (new and new.meaning)
        self.changed |= changed
        return changed

    def layout(self) -> Layout:
        """An invalid queue is there but closed, with no quota. The same holds for all under an invalid cohort."""
        self.changed = False
        cohorts = {name: each.value for name, each in self.cohorts.items() if each.value}
        self._faults = {name: self._fault(each, cohorts) for name, each in self.queues.items()}
        inlets = {}
        for key, each in self.inlets.items():
            meta = each.stored.metadata
            inlets[key] = each.value or Inlet(meta.namespace, meta.name, "", Stop.HOLD)
        return Layout(
            {name: each.value for name, each in self.flavors.items() if each.value},
            cohorts,
            {name: each.value or Queue(name) for name, each in self.queues.items()},
            inlets,
            {name: fault[1] for name, fault in self._faults.items() if fault},
        )

    def queue_health(self, name: str) -> Health:
        if fault := self._faults.get(name):
            return Health(False, fault[0], f"Can't admit new workloads: {fault[1]}")
        declared = self.queues[name]
        notes = list(declared.warnings)
        for flavor in _flavors_of(declared.value):
            notes += [f"ResourceFlavor {flavor}: {warning}" for warning in self.flavors[flavor].warnings]
        return Health(True, "Ready", "; ".join(["Can admit new workloads", *notes]))

    def inlet_health(self, key: str) -> Health:
        declared = self.inlets[key]
        if not (inlet := declared.value):
            return Health(False, "Invalid", declared.problem)
        if inlet.stop is not Stop.NONE:
            return Health(False, "Stopped", "LocalQueue is stopped")
        if inlet.queue not in self.queues:
            return Health(False, "ClusterQueueDoesNotExist", f"ClusterQueue {inlet.queue} does not exist")
        if fault := self._faults.get(inlet.queue):
            return Health(False, "ClusterQueueIsInactive", f"ClusterQueue {inlet.queue} is inactive: {fault[1]}")
        return Health(True, "Ready", "; ".join(["Can submit new workloads to localQueue", *declared.warnings]))

    def _fault(self, declared: Declared[Queue], cohorts: dict[str, Cohort]) -> tuple[str, str] | None:
        """A reason for its `Active` condition, and the words for it."""
        if not (queue := declared.value):
            return "Invalid", declared.problem
        if declared.stored.metadata.deletion_timestamp:
            return "Terminating", "it is being deleted"
        if queue.stop is not Stop.NONE:
            return "Stopped", "it is stopped"
        if missing := [name for name in _flavors_of(queue) if name not in self.flavors]:
            return "FlavorNotFound", f"ResourceFlavor {', '.join(missing)} does not exist"
        for kind, known, names in (
            ("ResourceFlavor", self.flavors, _flavors_of(queue)),
            ("Cohort", self.cohorts, lineage(queue.parent, cohorts)),
        ):
            if name := next((name for name in names if name in known and known[name].problem), None):
                return f"Invalid{kind}", f"{kind} {name} is invalid: {known[name].problem}"
        if problem := flaw(queue.parent, cohorts):
            return "InvalidCohort", problem
        if queue.checks:
            return "AdmissionCheckInactive", f"bayplan does not run admission checks ({', '.join(queue.checks)})"
        return None


def _flavors_of(queue: Queue | None) -> list[str]:
    return [name for group in queue.groups for name in group.flavors] if queue else []
