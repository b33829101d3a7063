"""Volcano's Job: what its webhooks default and refuse, the pods that its controller makes, and which must fit first."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.kueue.workloads import MOST_PODS
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.unhonoured import NetworkTopology, Unhonoured, in_annotations, in_network_topology
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import parsing
from bayplan.objects.merging import merged
from bayplan.objects.meta import Encoded, Json, Meta, Object, Wire, decode, decode_at
from bayplan.objects.times import parse_go_duration

MOST_TASKS = 1000

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Policy(Wire, frozen=True):
    action: str = ""
    event: str = ""
    events: tuple[str, ...] = ()
    exit_code: int | None = None
    timeout: str = ""

    @property
    def all_events(self) -> set[str]:
        return {*self.events, self.event} - {""}


class DependsOn(Wire, frozen=True):
    name: tuple[str, ...] = ()
    iteration: str = ""

    def is_met(self, is_ready: Callable[[str], bool]) -> bool:
        return not self.name or (any if self.iteration == "any" else all)(map(is_ready, self.name))


class _Partitions(Wire, frozen=True):
    partition_size: Count = 0
    min_partitions: Count = 0
    network_topology: NetworkTopology | None = None


class _PodSpec(Wire, frozen=True):
    scheduler_name: str = ""
    priority_class_name: str = ""
    volumes: tuple[Json, ...] = ()


class _Template(Object, frozen=True):
    spec: _PodSpec = _PodSpec()


class Task(Wire, frozen=True):
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    template: Json = {}
    policies: tuple[Policy, ...] = ()
    topology_policy: str = ""
    depends_on: DependsOn = DependsOn()
    partition_policy: _Partitions | None = None

    @property
    def minimum(self) -> int:
        if self.min_available is not None:
            return self.min_available
        parts = self.partition_policy
        return parts.min_partitions * parts.partition_size if parts and parts.min_partitions else self.replicas


class Volume(Wire, frozen=True):
    volume_claim_name: str = ""
    volume_claim: Json | None = None


class JobSpec(Wire, frozen=True):
    scheduler_name: str = ""
    queue: str = ""
    min_available: Count = 0
    min_success: Count | None = None
    max_retry: Count = 0
    priority_class_name: str = ""
    tasks: tuple[Task, ...] = ()
    policies: tuple[Policy, ...] = ()
    volumes: tuple[Volume, ...] = ()
    network_topology: NetworkTopology | None = None


class VolcanoJob(Struct, frozen=True):
    metadata: Meta
    spec: JobSpec = JobSpec()
    phase: str = ""
    unhonoured: tuple[Unhonoured, ...] = ()
    problem: str = ""

    @property
    def group_name(self) -> str:
        return f"{self.metadata.name}-{self.metadata.uid}"

    @property
    def is_ending(self) -> bool:
        return self.phase in ("Completing", "Terminating", "Aborting") or bool(self.metadata.deletion_timestamp)

    def pod_template(self, task: Task) -> Json:
        """The task's template, with what the controller adds to every pod of it."""
        meta, spec = self.metadata, self.spec
        own = decode(msgspec.json.encode(task.template), _Template).spec
        marks = {keys.TASK: task.name, f"{keys.DOMAIN}job-name": meta.name, f"{keys.DOMAIN}queue-name": spec.queue}
        labels = marks | {f"{keys.DOMAIN}job-namespace": meta.namespace} | _preemptable(meta.labels)
        annotations = marks | {keys.GROUP_NAME: self.group_name} | _preemptable(meta.annotations)
        claims = dict.fromkeys(filter(None, (volume.volume_claim_name for volume in spec.volumes)))
        volumes = [{"name": f"job-{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]
        changes = {
            "schedulerName": own.scheduler_name or spec.scheduler_name or None,
            "priorityClassName": own.priority_class_name or spec.priority_class_name or None,
            "volumes": [*own.volumes, *volumes] or None,
        }
        made: Json = merged(
            task.template, {"metadata": {"labels": labels, "annotations": annotations}, "spec": changes}
        )
        return made

    def gang(self, priorities: Mapping[str, int], failed: Counter[str]) -> dict[str, int]:
        """By task, the pods that make up `minAvailable`. The arguments are by task too.

        The tasks' own minimums count only if `minAvailable` covers them all. The rest goes first to the tasks that
        wait for no other, and then by priority. Left out are failed pods, and the tasks that those keep from starting.
        """
        tasks, left = self.spec.tasks, self.spec.min_available
        counts = {task.name: task.minimum for task in tasks}
        if left < sum(counts.values()):
            counts = dict.fromkeys(counts, 0)
        left -= sum(counts.values())
        depths = _depths(tasks)
        for task in sorted(tasks, key=lambda task: (depths[task.name], -priorities[task.name])):
            more = min(left, task.replicas - counts[task.name])
            counts[task.name] += more
            left -= more
        viable: dict[str, bool] = {}  # whether the task can still have its minimum
        for task in sorted(tasks, key=lambda task: depths[task.name]):
            possible = task.replicas - failed[task.name] if task.depends_on.is_met(viable.__getitem__) else 0
            counts[task.name], viable[task.name] = max(0, min(counts[task.name], possible)), possible >= task.minimum
        return counts


def read_job(data: Encoded) -> VolcanoJob:
    """With the webhook's defaults, but for `schedulerName`. One that the webhook would refuse has a `problem`."""
    meta, phase = decode(data, Object).metadata, decode_at(data, "status.state.phase", str, "")
    try:
        spec = _defaulted(decode_at(data, "spec", JobSpec))
        _check(spec)
        return VolcanoJob(meta, spec, phase, (*in_annotations(meta.annotations), *_unhonoured(spec)))
    except FieldError as error:
        return VolcanoJob(meta, phase=phase, problem=str(error))


def _preemptable(marks: Mapping[str, str]) -> dict[str, str]:
    return {keys.PREEMPTABLE: marks[keys.PREEMPTABLE]} if keys.PREEMPTABLE in marks else {}


def _defaulted(spec: JobSpec) -> JobSpec:
    return replace(
        spec,
        queue=spec.queue or keys.DEFAULT_QUEUE,
        max_retry=spec.max_retry or 3,
        min_available=spec.min_available or sum(task.minimum for task in spec.tasks),
        tasks=tuple(replace(task, name=task.name or f"default{index}") for index, task in enumerate(spec.tasks)),
    )


def _check(spec: JobSpec) -> None:
    if not 0 < len(spec.tasks) <= MOST_TASKS:
        raise FieldError("spec.tasks", f"must have from 1 to {MOST_TASKS:,} tasks")
    names, pods = [task.name for task in spec.tasks], sum(task.replicas for task in spec.tasks)
    if pods > MOST_PODS:
        raise FieldError("spec.tasks", f"make more than the limit of {MOST_PODS:,} pods")
    for index, task in enumerate(spec.tasks):
        field = f"spec.tasks[{index}]"
        if names.index(task.name) < index:
            raise FieldError(f"{field}.name", f"an earlier task is named {task.name} too")
        if task.minimum > task.replicas:
            raise FieldError(f"{field}.minAvailable", f"is {task.minimum}, above the task's {task.replicas} replicas")
        if unknown := set(task.depends_on.name).difference(names):
            raise FieldError(f"{field}.dependsOn.name", f"no task is named {min(unknown)}")
        _check_timeouts(task.policies, f"{field}.policies")
    if spec.min_available > pods:
        raise FieldError("spec.minAvailable", f"is {spec.min_available}, above the {pods} replicas of all tasks")
    _check_timeouts(spec.policies, "spec.policies")
    try:
        _depths(spec.tasks)
    except CycleError as error:
        raise FieldError("spec.tasks", f"dependsOn forms a cycle: {' -> '.join(error.args[1])}") from None


def _check_timeouts(policies: tuple[Policy, ...], field: str) -> None:
    for index, policy in enumerate(policies):
        with parsing(f"{field}[{index}].timeout"):
            parse_go_duration(policy.timeout or "0")


def _depths(tasks: tuple[Task, ...]) -> dict[str, int]:
    """By task, the length of the longest chain of tasks that it waits for."""
    graph, depths = {task.name: task.depends_on.name for task in tasks}, dict[str, int]()
    for name in TopologicalSorter(graph).static_order():
        depths[name] = 1 + max((depths[other] for other in graph[name]), default=-1)
    return depths


def _unhonoured(spec: JobSpec) -> Iterator[Unhonoured]:
    yield from in_network_topology(spec.network_topology, "spec")
    for index, task in enumerate(spec.tasks):
        field = f"spec.tasks[{index}]"
        try:
            template = decode(msgspec.json.encode(task.template), _Template)
        except FieldError as error:
            raise error.under(f"{field}.template") from None
        yield from in_annotations(template.metadata.annotations, f"{field}.template.metadata")
        if task.topology_policy not in ("", "none"):
            yield Unhonoured(f"{field}.topologyPolicy", "a NUMA policy")
        if parts := task.partition_policy:
            if task.minimum < task.replicas:
                yield Unhonoured(f"{field}.partitionPolicy", "starting each further partition whole")
            yield from in_network_topology(parts.network_topology, f"{field}.partitionPolicy")
