"""The declared queues: what the engine is told of them, and whether each can admit."""

from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from bayplan.frontends.kueue.checks import PROVISIONING, Check
from bayplan.frontends.kueue.queues import Parsed
from bayplan.frontends.kueue.statuses import Health
from bayplan.frontends.kueue.workloads import WithStatus
from bayplan.jobs.base import MULTIKUEUE
from bayplan.model.queues import Cohort, Flavor, Growth, LocalQueue, Queue, StopPolicy
from bayplan.objects import kinds
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind
from bayplan.quota.tree import flaw, lineage
from bayplan.scheduler.events import Layout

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
    def __init__(self, checks: Mapping[str, Check], *, lenient: bool) -> None:
        self._checks = checks
        self._lenient = lenient
        self.flavors: dict[str, Declared[Flavor]] = {}
        self.topologies: dict[str, Declared[tuple[str, ...]]] = {}
        self.cohorts: dict[str, Declared[Cohort]] = {}
        self.queues: dict[str, Declared[Queue]] = {}
        self.local_queues: dict[str, Declared[LocalQueue]] = {}
        self.by_kind: dict[Kind, dict[str, Declared[Any]]] = {
            kinds.RESOURCE_FLAVOR: self.flavors,
            kinds.TOPOLOGY: self.topologies,
            kinds.COHORT: self.cohorts,
            kinds.CLUSTER_QUEUE: self.queues,
            kinds.LOCAL_QUEUE: self.local_queues,
        }
        self.growths: dict[str, Growth] = {}  # by flavor, for those that an autoscaler may grow
        self.changed = False
        self._faults: dict[str, tuple[str, str] | None] = {}

    def put(self, kind: Kind, key: str, new: Declared[Any] | None) -> bool:
        """Returns whether the object's meaning has changed, and not only its status."""
        old = self.by_kind[kind].pop(key, None)
        if new:
            self.by_kind[kind][key] = new
        changed = (old and old.meaning) != (new and new.meaning)
        self.changed |= changed
        return changed

    def set_growths(self, growths: dict[str, Growth]) -> None:
        self.changed |= growths != self.growths
        self.growths = growths

    def layout(self) -> Layout:
        """An invalid queue is there but closed, with no quota. The same holds for all under an invalid cohort."""
        self.changed = False
        cohorts = {name: each.value for name, each in self.cohorts.items() if each.value}
        self._faults = {name: self._fault(each, cohorts) for name, each in self.queues.items()}
        local_queues = {}
        for key, each in self.local_queues.items():
            meta = each.stored.metadata
            local_queues[key] = each.value or LocalQueue(meta.namespace, meta.name, "", StopPolicy.HOLD)
        return Layout(
            {name: self._levelled(each.value) for name, each in self.flavors.items() if each.value},
            cohorts,
            {name: replace(each.value or Queue(name), lenient=self._lenient) for name, each in self.queues.items()},
            local_queues,
            {name: fault[1] for name, fault in self._faults.items() if fault},
            frozenset((name, flavor) for name, each in self.queues.items() for flavor in self._deferred(each.value)),
        )

    def _levelled(self, flavor: Flavor) -> Flavor:
        topology = self.topologies.get(flavor.topology)
        flavor = replace(flavor, growth=self.growths.get(flavor.name))
        return replace(flavor, levels=topology.value) if topology and topology.value else flavor

    def _deferred(self, queue: Queue | None) -> Iterator[str]:
        """The flavors whose nodes an admission check has made, or finds in another cluster."""
        for name in _flavors_of(queue):
            checks = [check for check, only in queue.checks.items() if not only or name in only] if queue else []
            controllers = {self._checks[check].controller for check in checks if check in self._checks}
            if controllers & {PROVISIONING, MULTIKUEUE}:
                yield name

    def queue_health(self, name: str) -> Health:
        if fault := self._faults.get(name):
            return Health(False, fault[0], f"Can't admit new workloads: {fault[1]}")
        declared = self.queues[name]
        notes = list(declared.warnings)
        for flavor in _flavors_of(declared.value):
            notes += [f"ResourceFlavor {flavor}: {warning}" for warning in self.flavors[flavor].warnings]
        return Health(True, "Ready", "; ".join(["Can admit new workloads", *notes]))

    def local_queue_health(self, key: str) -> Health:
        declared = self.local_queues[key]
        if not (local_queue := declared.value):
            return Health(False, "Invalid", declared.problem)
        if local_queue.stop is not StopPolicy.NONE:
            return Health(False, "Stopped", "LocalQueue is stopped")
        if local_queue.queue not in self.queues:
            return Health(False, "ClusterQueueDoesNotExist", f"ClusterQueue {local_queue.queue} does not exist")
        if fault := self._faults.get(local_queue.queue):
            return Health(False, "ClusterQueueIsInactive", f"ClusterQueue {local_queue.queue} is inactive: {fault[1]}")
        return Health(True, "Ready", "; ".join(["Can submit new workloads to localQueue", *declared.warnings]))

    def _fault(self, declared: Declared[Queue], cohorts: dict[str, Cohort]) -> tuple[str, str] | None:
        """A reason for its `Active` condition, and the words for it."""
        if not (queue := declared.value):
            return "Invalid", declared.problem
        if declared.stored.metadata.deletion_timestamp:
            return "Terminating", "it is being deleted"
        if queue.stop is not StopPolicy.NONE:
            return "Stopped", "it is stopped"
        if missing := [name for name in _flavors_of(queue) if name not in self.flavors]:
            return "FlavorNotFound", f"ResourceFlavor {', '.join(missing)} does not exist"
        flavors = (self.flavors[name].value for name in _flavors_of(queue))
        topologies = [flavor.topology for flavor in flavors if flavor and flavor.topology]
        if missing := [name for name in topologies if name not in self.topologies]:
            return "TopologyNotFound", f"Topology {missing[0]} does not exist"
        for kind, known, names in (
            ("Topology", self.topologies, topologies),
            ("ResourceFlavor", self.flavors, _flavors_of(queue)),
            ("Cohort", self.cohorts, lineage(queue.parent, cohorts)),
        ):
            if name := next((name for name in names if name in known and known[name].problem), None):
                return f"Invalid{kind}", f"{kind} {name} is invalid: {known[name].problem}"
        if problem := flaw(queue.parent, cohorts):
            return "InvalidCohort", problem
        return self._check_fault(queue)

    def _check_fault(self, queue: Queue) -> tuple[str, str] | None:
        checks = self._checks
        if missing := [name for name in queue.checks if name not in checks]:
            return "AdmissionCheckNotFound", f"AdmissionCheck {', '.join(missing)} does not exist"
        by_controller: dict[str, list[str]] = {}
        for name in sorted(queue.checks):
            by_controller.setdefault(checks[name].controller, []).append(name)
        if inactive := [name for name in queue.checks if not checks[name].active]:
            return "AdmissionCheckInactive", f"AdmissionCheck {', '.join(inactive)} is not active"
        for controller, names in by_controller.items():
            if len(names) > 1 and (controller == MULTIKUEUE or any(checks[name].single_instance for name in names)):
                kind = "MultiKueue" if controller == MULTIKUEUE else "SingleInstanceController"
                problem = f"{controller} allows a queue one check, not {' and '.join(names)}"
                return f"Multiple{kind}AdmissionChecks", problem
        for name in by_controller.get(MULTIKUEUE, ()):
            check = f"the MultiKueue check {name}"
            if queue.checks[name]:
                return "MultiKueueAdmissionCheckAppliedPerFlavor", f"{check} must apply to every flavor"
            if others := by_controller.get(PROVISIONING):
                return "MultiKueueWithProvisioningRequest", f"{check} cannot go with the provisioning check {others[0]}"
        return None


def _flavors_of(queue: Queue | None) -> list[str]:
    return [name for group in queue.groups for name in group.flavors] if queue else []
