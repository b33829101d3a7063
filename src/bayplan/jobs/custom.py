"""What the kinds with a CRD share: several pod templates, steered in place while the job is suspended."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import ClassVar, NamedTuple

import msgspec
from msgspec import Raw

from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs import made
from bayplan.jobs.base import SUSPEND, Job, Outcome, Path, Related, Steering, Step, template_changes
from bayplan.jobs.made_groups import MadeGroup
from bayplan.model.clock import Millis
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import PAST_DEADLINE, holding, moment, set_condition
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import difference, merged, nested
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Object, decode

_MOST_POD_SETS = 18  # Kueue's CRD refuses a Workload with more


class Role(NamedTuple):
    """Pods that are made from one template."""

    name: str
    pods: int
    path: Path  # of the template, from the top of the object
    template: Json


class Tally(NamedTuple):
    """How one pod set of a simulated job stands."""

    pods: int
    ready: bool  # it has all the pods that are due, and they run
    jobs: int = 1  # how many Jobs they belong to
    succeeded: int = 0  # Jobs


def all_ready(sets: Mapping[str, Tally]) -> bool:
    """A submitter, and a launcher that waits, are made once the rest are ready, so they do not count."""
    return all(each.ready for name, each in sets.items() if name not in ("submitter", "launcher"))


class _Whole(Object, frozen=True, kw_only=True):
    spec: Json


class CustomJob(Job):
    """A kind reads what differs from these defaults out of its spec and status, in `__init__`."""

    request: object = None
    outcome: Outcome | None = None
    run_limit: Millis | None = None
    active = suspended = has_ended_pods = exempt = elastic = False
    managed_by = priority_class = ""
    suspend_path: ClassVar[tuple[str, ...]] = SUSPEND
    success: ClassVar[str] = "Succeeded"  # the type of the condition that says that it has succeeded
    ends: ClassVar[bool] = True  # False: it runs until it is deleted

    def __init__(self, kind: Kind, data: Encoded) -> None:
        whole = decode(data, _Whole)
        moment(whole.metadata.creation_timestamp, "metadata.creationTimestamp")
        self.kind, self.metadata = kind, whole.metadata
        self.request = self._spec = whole.spec
        self.suspended = bool(found_at({"spec": whole.spec}, self.suspend_path))

    def roles(self) -> Sequence[Role]:
        """The roles whose templates it holds itself, in the order of its pod sets."""
        return ()

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        return pod_sets_of(self.roles())

    def as_made(self, pod_set: PodSetSpec, related: Related) -> bytes:
        template = made.labelled(pod_set.template, pod_set.count, lambda rank: self.pod_labels(pod_set, rank, related))
        return msgspec.json.encode(self.completed(pod_set, template, related))

    def completed(self, pod_set: PodSetSpec, template: Json, related: Related) -> Json:
        """The template with whatever else its operator adds that bears on where the pod can go."""
        return template

    def start(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering]) -> Step | None:
        """In one write, so that no pod is made from a template that is not yet steered."""
        if not self.suspended:
            return None
        changes = merged(self._steered(asked, steerings), nested(self.suspend_path, False))
        return Step(self.kind, self.metadata, changes)

    def stop(self, asked: Sequence[PodSetSpec] = (), granted: Sequence[int] = ()) -> Step | None:
        if not self.suspended:
            return Step(self.kind, self.metadata, nested(self.suspend_path, True), guarded=False)
        changes = self._steered(asked, [None] * len(asked)) if asked else None
        return Step(self.kind, self.metadata, changes) if changes else None

    @property
    def gang_scheduler(self) -> str:
        """For the simulator: the scheduler that its fields ask for, where only its operator's flags could tell."""
        return ""

    def pod_group(self, pod_sets: Sequence[PodSetSpec], related: Related) -> MadeGroup | None:
        """For the simulator: the PodGroup that its operator creates if it has no queue label. Raises FieldError."""
        return None

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        """For the simulator: the merge patch by which its operator reports these pods. No `sets`: it has stopped."""
        return {}

    def final_status(self, old: Json, failure: str | None, now: Millis) -> Json:
        """For the simulator: the merge patch by which its operator reports its end."""
        status = self.running_status(old, {}) | {"conditions": old.get("conditions")}
        outcome = "Failed" if failure else self.success
        set_condition(status, outcome, True, failure or outcome, failure or "", now, 0)
        return status

    def _steered(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering | None]) -> Json:
        wanted = {each.name: (each.template, steering) for each, steering in zip(asked, steerings, strict=True)}
        old = {"spec": self._spec}
        new = deepcopy(old)
        for role in self.roles():
            if role.name not in wanted:
                continue
            if changes := template_changes(msgspec.json.encode(role.template), *wanted[role.name]):
                found_at(new, role.path[:-1])[role.path[-1]] = merged(role.template, changes)
        return difference(old, new)


def pod_sets_of(roles: Sequence[Role]) -> tuple[PodSetSpec, ...]:
    """Raises FieldError."""
    if not 0 < len(roles) <= _MOST_POD_SETS:
        raise FieldError("spec", f"must have from 1 to {_MOST_POD_SETS} pod templates, not {len(roles)}")
    name, uses = Counter(role.name for role in roles).most_common(1)[0]
    if uses > 1:
        raise FieldError("spec", f"has {uses} groups of pods named {name!r}")
    return tuple(PodSetSpec(role.name, role.pods, Raw(msgspec.json.encode(role.template))) for role in roles)


def templates_at(manifest: Json, *patterns: str) -> Iterator[Path]:
    """The paths that exist and match a pattern, in which `*` stands for every item or value."""

    def walk(path: Path, steps: list[str]) -> Iterator[Path]:
        value = found_at(manifest, path)
        if not steps:
            if isinstance(value, dict):
                yield path
        elif steps[0] != "*":
            yield from walk((*path, steps[0]), steps[1:])
        elif isinstance(value, list | dict):
            for key in range(len(value)) if isinstance(value, list) else value:
                yield from walk((*path, key), steps[1:])

    for pattern in patterns:
        yield from walk((), pattern.split("."))


def outcome_of(conditions: Iterable[Condition], success: str) -> Outcome | None:
    for kind, reason in ((success, "Succeeded"), ("Failed", "Failed")):
        if condition := holding(conditions, kind):
            return Outcome(reason, condition.message, condition.reason == PAST_DEADLINE)
    return None
