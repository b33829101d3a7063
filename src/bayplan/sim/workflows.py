"""Argo Workflows, which only the simulator reads: on a cluster the scheduler sees their pods."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from bayplan.frontends.kueue.workloads import Count
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside, parsing
from bayplan.objects.limits import DEEPEST
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Object, Wire, decode
from bayplan.objects.times import Timing, parse_go_duration, timing_of
from bayplan.sim.workflow_pods import NotSimulated, pod_of

WORKFLOW = Kind("Workflow", "argoproj.io/v1alpha1", "workflows", namespaced=True)
MOST_TASKS = 10_000
"""The most steps and tasks that one Workflow may come to."""

_VARIABLE = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")
_SUCCESS = re.compile(r"\s*([\w-]+)(?:\.Succeeded)?\s*")
_AT_RUN_TIME = "depends on what happens as it runs"
_NOT_FOLLOWED = {
    "workflowTemplateRef": "names a template that is kept elsewhere",
    "templateRef": "names a template that is kept elsewhere",
    "when": _AT_RUN_TIME,
    "withParam": _AT_RUN_TIME,
    "continueOn": _AT_RUN_TIME,
    "hooks": _AT_RUN_TIME,
    "onExit": _AT_RUN_TIME,
    "memoize": _AT_RUN_TIME,
    "target": "leaves out some of its tasks",
    "synchronization": "waits for a lock",
    "daemon": "runs for as long as other steps do",
    "resource": "manages another object",
    "data": "is run by Argo itself",
    "http": "is run by Argo's agent",
    "plugin": "is run by Argo's agent",
    "timeout": "limits the wait as well as the run",
    "pendingTimeout": "limits its wait",
}


class _Parameter(Wire, frozen=True):
    name: str
    value: Any = None
    default: Any = None


class _Arguments(Wire, frozen=True):
    parameters: tuple[_Parameter, ...] = ()

    def values(self, prefix: str) -> dict[str, str]:
        given = {each.name: each.default if each.value is None else each.value for each in self.parameters}
        return {f"{prefix}.{name}": _text(value) for name, value in given.items() if value is not None}


class _Sequence(Wire, frozen=True):
    count: int | str | None = None
    start: int | str = 0
    end: int | str | None = None


class _Step(Wire, frozen=True):
    """A step, or a task of a DAG."""

    name: str
    template: str = ""
    inline: Json | None = None
    arguments: _Arguments = _Arguments()
    with_items: tuple[Any, ...] | None = None
    with_sequence: _Sequence | None = None
    dependencies: tuple[str, ...] = ()
    depends: str = ""


class _Dag(Wire, frozen=True):
    tasks: tuple[Json, ...]


class _Retry(Wire, frozen=True):
    limit: int | str | None = None
    retry_policy: str = ""
    expression: str = ""


class _Suspend(Wire, frozen=True):
    duration: str = ""


class _Template(Wire, frozen=True):
    inputs: _Arguments = _Arguments()
    steps: tuple[tuple[Json, ...], ...] | None = None
    dag: _Dag | None = None
    suspend: _Suspend | None = None
    parallelism: Count = 0
    retry_strategy: _Retry | None = None


class _Spec(Wire, frozen=True):
    entrypoint: str = ""
    templates: tuple[Json, ...] = ()
    template_defaults: Json = {}
    arguments: _Arguments = _Arguments()
    parallelism: Count = 0
    retry_strategy: _Retry | None = None
    volume_claim_templates: tuple[Json, ...] = ()
    active_deadline_seconds: Count = 0
    suspend: bool = False


class _WorkflowObject(Object, frozen=True, kw_only=True):
    spec: _Spec


class Limit(NamedTuple):
    """A `parallelism`. At most so many of the branches under one template may be under way."""

    scope: int
    most: int
    branch: int


class Task(Struct, frozen=True):
    """A pod, or with none a point that other tasks wait for."""

    after: tuple[int, ...]  # by their places in the Workflow's tasks, which are all before this one's
    pod: Json | None = None
    pause: Millis = 0
    limits: tuple[Limit, ...] = ()
    retries: int = 0
    retried_on: tuple[str, ...] = ()  # "Error": its pod was deleted; "Failure": its pod failed


class Workflow(Struct, frozen=True):
    body: Json
    tasks: tuple[Task, ...]
    claims: tuple[Json, ...]
    parallelism: int  # of its pods; 0 for any number
    deadline: Millis  # 0 for none
    timing: Timing


def is_workflow(body: Json) -> bool:
    return (body["apiVersion"], body["kind"]) == (WORKFLOW.api_version, WORKFLOW.name)


def read_workflow(body: Json) -> Workflow:
    """Raises FieldError, which is NotSimulated for a sound Workflow whose course cannot be told from the file."""
    found = decode(msgspec.json.encode(body), _WorkflowObject)
    meta, spec = found.metadata, found.spec
    if meta.uid or body.get("status"):
        raise NotSimulated("status", "it has begun, so only those of its pods that are in the input count")
    if spec.suspend:
        raise NotSimulated("spec.suspend", "waits for a user")
    _check_followed(body["spec"], "spec")
    tasks, claims = _Expansion(body, spec).tasks, []
    for each in spec.volume_claim_templates:
        own = decode(msgspec.json.encode(each), Object).metadata.name
        claims.append(merged(each, {"metadata": {"name": f"{meta.name}-{own}", "namespace": meta.namespace}}))
    deadline = spec.active_deadline_seconds * SECOND
    return Workflow(body, tuple(tasks), tuple(claims), spec.parallelism, deadline, timing_of(meta.annotations))


class _Expansion:
    """Unrolls steps, DAGs and loops into tasks. Each method returns the task that ends what it unrolled."""

    def __init__(self, body: Json, spec: _Spec) -> None:
        self.tasks: list[Task] = []
        self._body, self._spec = body, spec
        self._places = {
            each.get("name"): n for n, each in enumerate(spec.templates) if isinstance(each.get("name"), str)
        }
        self._inside: list[str] = []
        self._scopes = 0
        self._globals = spec.arguments.values("workflow.parameters")
        self._globals |= {f"workflow.{key}": body["metadata"][key] for key in ("name", "namespace")}
        entry = _Step("", spec.entrypoint, arguments=spec.arguments)
        self._call(entry, "spec.entrypoint", (), ())

    def _add(self, task: Task) -> int:
        if len(self.tasks) >= MOST_TASKS:
            raise FieldError("spec", f"comes to more than the limit of {MOST_TASKS:,} steps and tasks")
        self.tasks.append(task)
        return len(self.tasks) - 1

    def _call(self, step: _Step, field: str, after: tuple[int, ...], limits: tuple[Limit, ...]) -> int:
        if step.inline is not None:
            given, field = step.inline, f"{field}.inline"
        elif (place := self._places.get(step.template)) is not None:
            given, field = self._spec.templates[place], f"spec.templates[{place}]"
        else:
            raise FieldError(field, f"there is no template named {step.template!r}")
        if field in self._inside or len(self._inside) >= DEEPEST:
            raise NotSimulated(field, "calls itself, or is nested too deeply")
        self._inside.append(field)
        given = merged(self._spec.template_defaults, given)
        _check_followed(given, field)
        with inside(field):
            inputs = decode(msgspec.json.encode(given.get("inputs", {})), _Arguments).values("inputs.parameters")
            values = self._globals | _filled(inputs, self._globals) | step.arguments.values("inputs.parameters")
            given = _filled(given, values)
            template = decode(msgspec.json.encode(given), _Template)
        end = self._unroll(template, given, values, field, after, limits)
        self._inside.pop()
        return end

    def _unroll(
        self,
        template: _Template,
        given: Json,
        values: Mapping[str, str],
        field: str,
        after: tuple[int, ...],
        limits: tuple[Limit, ...],
    ) -> int:
        if template.suspend:
            if not (text := template.suspend.duration):
                raise NotSimulated(f"{field}.suspend", "waits for a user")
            with parsing(f"{field}.suspend.duration"):
                return self._add(Task(after, pause=parse_go_duration(f"{text}s" if text.isdecimal() else text)))
        if template.steps is None and not template.dag:
            pod = pod_of(self._body, given, field, len(self.tasks), lambda value: _filled(value, values))
            retries, retried_on = _retries(template.retry_strategy or self._spec.retry_strategy, field)
            return self._add(Task(after, pod, 0, limits, retries, retried_on))
        if template.retry_strategy:
            raise NotSimulated(f"{field}.retryStrategy", "runs several steps again")
        self._scopes += 1
        own = Limit(self._scopes, template.parallelism, 0)
        if template.dag:
            _check_followed(given["dag"], f"{field}.dag")
            return self._dag(template.dag.tasks, f"{field}.dag.tasks", after, limits, own)
        for row, group in enumerate(template.steps or ()):
            steps = ((each, f"{field}.steps[{row}][{n}]") for n, each in enumerate(group))
            after = tuple(self._loop(*step, after, limits, own) for step in steps) or after
        return self._add(Task(after))

    def _dag(
        self, tasks: Sequence[Json], field: str, after: tuple[int, ...], limits: tuple[Limit, ...], own: Limit
    ) -> int:
        needs = {n: _needs(_step(each, f"{field}[{n}]"), f"{field}[{n}]") for n, each in enumerate(tasks)}
        ends: dict[str, int] = {}
        while needs:
            if not (ready := [n for n, names in needs.items() if all(name in ends for name in names)]):
                raise FieldError(f"{field}[{min(needs)}]", "depends on itself, or on a task that is not there")
            for n in ready:
                before = tuple(ends[name] for name in needs.pop(n)) or after
                ends[tasks[n]["name"]] = self._loop(tasks[n], f"{field}[{n}]", before, limits, own)
        return self._add(Task(tuple(ends.values()) or after))

    def _loop(self, given: Json, field: str, after: tuple[int, ...], limits: tuple[Limit, ...], own: Limit) -> int:
        step, ends = _step(given, field), []
        once = {key: value for key, value in given.items() if key not in ("withItems", "withSequence")}
        for values in _items(step, field):
            self._scopes += 1
            branch = (own._replace(branch=self._scopes),) if own.most else ()
            ends.append(self._call(_step(_filled(once, values), field), field, after, limits + branch))
        return ends[0] if len(ends) == 1 else self._add(Task(tuple(ends) or after))


def _check_followed(given: Json, field: str) -> None:
    if key := next((key for key in _NOT_FOLLOWED if given.get(key)), None):
        raise NotSimulated(f"{field}.{key}", _NOT_FOLLOWED[key])


def _step(given: Json, field: str) -> _Step:
    _check_followed(given, field)
    with inside(field):
        return decode(msgspec.json.encode(given), _Step)


def _needs(task: _Step, field: str) -> list[str]:
    terms = [_SUCCESS.fullmatch(term) for term in task.depends.split("&&")] if task.depends else []
    if not all(terms):
        raise NotSimulated(f"{field}.depends", _AT_RUN_TIME)
    return [*task.dependencies, *(term[1] for term in terms if term)]


def _items(step: _Step, field: str) -> Iterator[dict[str, str]]:
    """The variables of each turn of a step's loop."""
    if sequence := step.with_sequence:
        field = f"{field}.withSequence"
        first = _number(sequence.start, field)
        last = _number(sequence.end, field) if sequence.count is None else first + _number(sequence.count, field) - 1
        down = sequence.count is None and last < first
        yield from ({"item": str(n)} for n in (range(first, last - 1, -1) if down else range(first, last + 1)))
    elif step.with_items is None:
        yield {}
    for item in step.with_items or ():
        parts = item.items() if isinstance(item, dict) else ()
        yield {"item": _text(item)} | {f"item.{key}": _text(value) for key, value in parts}


def _retries(strategy: _Retry | None, field: str) -> tuple[int, tuple[str, ...]]:
    if not strategy:
        return 0, ()
    if strategy.expression:
        raise NotSimulated(f"{field}.retryStrategy.expression", _AT_RUN_TIME)
    limit = MOST_TASKS if strategy.limit is None else _number(strategy.limit, f"{field}.retryStrategy.limit")
    policy = strategy.retry_policy or "OnFailure"
    return min(limit, MOST_TASKS), ("Error", "Failure") if policy == "Always" else (policy.removeprefix("On"),)


def _number(value: int | str | None, field: str) -> int:
    if "{{" in (text := str(value)):
        raise NotSimulated(field, _AT_RUN_TIME)
    if not re.fullmatch("-?[0-9]{1,10}", text):
        raise FieldError(field, f"must be a whole number, not {value!r}")
    return int(text)


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    """With each `{{variable}}` that is known. What it would make longer than any field of a pod stays as it is."""
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    if not isinstance(value, str) or sum(len(values.get(name, "")) for name in _VARIABLE.findall(value)) > 2**16:
        return value
    return _VARIABLE.sub(lambda found: values.get(found[1], found[0]), value)
