"""SparkApplication: a driver, which starts first and then makes the executors itself."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs import made, spark_gangs
from bayplan.jobs.base import Expected, JobKind, Marks, Outcome, Path, Related, Steering, template_changes
from bayplan.jobs.custom import CustomJob, Role, Tally, pod_sets_of, templates_at
from bayplan.jobs.made_groups import MadeGroup
from bayplan.jobs.spark_pods import SparkSpec, whole_template, workload_template
from bayplan.jobs.spark_resources import DRIVER, EXECUTOR
from bayplan.model.clock import Millis
from bayplan.model.refusals import Refusal
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import difference, merged
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Wire, decode

SPARK_APPLICATION = Kind("SparkApplication", "sparkoperator.k8s.io/v1beta2", "sparkapplications", namespaced=True)
SCHEDULED_SPARK_APPLICATION = Kind(
    "ScheduledSparkApplication", SPARK_APPLICATION.api_version, "scheduledsparkapplications", namespaced=True
)
"""The operator copies its labels to each application that it makes, so only the simulator reads it."""

_ROLE, _EXECUTOR_ID, _APP_NAME = "spark-role", "spark-exec-id", "sparkoperator.k8s.io/app-name"
_OUTCOMES = {"COMPLETED": "Succeeded", "FAILED": "Failed"}  # after SUBMISSION_FAILED the operator may try again
_WITH_DRIVER = ("SUBMITTED", "RUNNING", "UNKNOWN", "SUCCEEDING", "FAILING")
_BETWEEN_RUNS = ("SUCCEEDING", "FAILING", "SUBMISSION_FAILED")  # it waits out its retry interval


class _AppState(Wire, frozen=True):
    state: str = ""
    error_message: str = ""


class _Status(Wire, frozen=True):
    application_state: _AppState = _AppState()
    executor_state: dict[str, str] = {}


class _Application(Wire, frozen=True):
    spec: SparkSpec
    status: _Status = _Status()


class SparkApplication(CustomJob):
    grows_gradually = runs_again = True

    def __init__(self, data: Encoded) -> None:
        super().__init__(SPARK_APPLICATION, data)
        found = decode(data, _Application)
        self.spec, self._properties = found.spec, found.spec.properties()
        self._state, self._executors = found.status.application_state.state, list(found.status.executor_state.values())
        self.active = self._state in _WITH_DRIVER
        if outcome := _OUTCOMES.get(self._state):
            self.outcome = Outcome(outcome, found.status.application_state.error_message)

    def _template(self, role: str) -> Json:
        return workload_template(self.spec, self._properties, role)

    def roles(self) -> Sequence[Role]:
        """Raises FieldError."""
        sizes = {DRIVER: 1, EXECUTOR: self._properties.first_executors}
        return [Role(name, pods, ("spec", name), self._template(name)) for name, pods in sizes.items()]

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        if self.spec.mode not in ("", "cluster"):
            raise FieldError("spec.mode", f"must be cluster, since in {self.spec.mode} mode the driver has no pod")
        return pod_sets_of(self.roles())

    def resized(self, asked: Sequence[PodSetSpec], granted: Sequence[int], related: Related) -> bool:
        """Kueue counts `instances` alone. Executors above that ask for quota of their own."""
        as_kueue_counts = [each.count for each in asked] == [1, self.spec.executor.instances or 0]
        return not as_kueue_counts and super().resized(asked, granted, related)

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """The driver's own program decides when executors are made, so only those that it has asked for are due."""
        executors = sum(state in ("PENDING", "RUNNING") for state in self._executors) * (self._state == "RUNNING")
        due = {DRIVER: int(self._state not in _BETWEEN_RUNS), EXECUTOR: executors}
        return [Expected(each.count, min(each.count, due.get(each.name, 0))) for each in asked]

    @property
    def healthy(self) -> bool:
        with suppress(FieldError):
            ran = sum(state in ("RUNNING", "COMPLETED") for state in self._executors)
            return self._state == "RUNNING" and not self.suspended and ran >= self._properties.least_executors
        return False

    def pod_set_name(self, pod: Meta) -> str | None:
        return pod.labels.get(_ROLE) or super().pod_set_name(pod)

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        """An executor that replaces another has a new number, and so no rank."""
        number = pod.labels.get(_EXECUTOR_ID, "") if pod_set.name == EXECUTOR else "1"
        rank = int(number) - 1 if number.isascii() and number.isdecimal() else -1
        return rank if 0 <= rank < pod_set.count else None

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        """Spark's id for the application is random, so no rule can name it, and a stand-in will do."""
        meta = self.metadata
        passed_on = {key: value for key, value in meta.labels.items() if not key.startswith("kueue.x-k8s.io/")}
        role = self.spec.role(pod_set.name)
        return {key: value for key, value in passed_on.items() if key not in role.labels} | {
            _ROLE: pod_set.name,
            "spark-app-name": meta.name[:63],
            "spark-app-selector": f"spark-{made.digest(meta.key)[:32]}",
            _APP_NAME: meta.name,
            "sparkoperator.k8s.io/launched-by-spark-operator": "true",
            **({_EXECUTOR_ID: str(rank + 1)} if pod_set.name == EXECUTOR else {}),
        }

    def as_made(self, pod_set: PodSetSpec, related: Related) -> bytes:
        """The rules of its pod template must be there before labels are compared with them."""
        whole = msgspec.json.encode(self.completed(pod_set, decode(pod_set.template, Json), related))
        return msgspec.json.encode(made.labelled(whole, pod_set.count, lambda n: self.pod_labels(pod_set, n, related)))

    def completed(self, pod_set: PodSetSpec, template: Json, related: Related) -> Json:
        if pod_set.name not in (DRIVER, EXECUTOR):  # of a Workload that was made for it beforehand
            return template
        whole = whole_template(self.spec, self._properties, pod_set.name, template)
        if self.spec.batch_scheduler and not self.queue:
            marks = spark_gangs.task_group_marks(self.spec, self.roles(), pod_set.name)
            whole = merged(whole, {"metadata": marks})
        return whole

    def pod_group(self, pod_sets: Sequence[PodSetSpec], related: Related) -> MadeGroup | None:
        return spark_gangs.pod_group(self.metadata, self.spec, self.roles())

    def _steered(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering | None]) -> Json:
        """The operator takes these from fields of each role, and refuses a role's selector beside the application's."""
        spec = self._spec
        for each, steering in zip(asked, steerings, strict=True):
            if each.name in (DRIVER, EXECUTOR):
                spec = merged(spec, {each.name: self._role_changes(each, steering)})
        if self.spec.node_selector and any(spec[name].get("nodeSelector") for name in (DRIVER, EXECUTOR)):
            moved = {name: {"nodeSelector": self.spec.node_selector} for name in (DRIVER, EXECUTOR)}
            spec = merged(merged(moved, spec), {"nodeSelector": None})
        return difference({"spec": self._spec}, {"spec": spec})

    def _role_changes(self, asked: PodSetSpec, steering: Steering | None) -> Json:
        role = self.spec.role(asked.name)
        marks = role.template.metadata or Marks()
        inherited = {"labels": marks.labels, "annotations": marks.annotations, "nodeSelector": self.spec.node_selector}
        own = {"labels": role.labels, "annotations": role.annotations, "nodeSelector": role.node_selector}
        present = {key: inherited[key] | own[key] for key in own}
        template = {"metadata": present, "spec": present | {"tolerations": role.tolerations}}
        patch = template_changes(msgspec.json.encode(template), asked.template, steering)
        changes: Json = patch.get("metadata", {}) | patch.get("spec", {})
        for key in own.keys() & changes.keys():
            # What the role has from elsewhere is not written into it.
            wanted = merged(present[key], changes[key])
            wanted = {k: v for k, v in wanted.items() if k in own[key] or inherited[key].get(k) != v}
            changes[key] = dict.fromkeys(own[key]) | wanted if wanted else None
        return changes

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        driving = bool(sets) and sets[DRIVER].ready
        state = "RUNNING" if driving else "SUBMITTED" if sets else "SUSPENDED"
        count = self._properties.first_executors if driving else 0
        started = driving and sets[EXECUTOR].ready and sets[EXECUTOR].pods >= count
        executors = {f"{self.metadata.name}-exec-{n + 1}": "RUNNING" if started else "PENDING" for n in range(count)}
        return {"applicationState": {"state": state}, "executorState": executors or None}

    def final_status(self, old: Json, failure: str | None, now: Millis) -> Json:
        state = {"state": "FAILED" if failure else "COMPLETED", "errorMessage": failure}
        return {"applicationState": state, "executorState": None}


def templates(manifest: Json) -> Iterator[Path]:
    return templates_at(manifest, "spec.driver.template", "spec.executor.template")


def _advice(gang: Refusal) -> str:
    executors = gang.count if gang.where == EXECUTOR else max(0, gang.count - 1)
    return f"start with at most {executors:,} executors, and let dynamicAllocation ask for more"


KINDS = [
    JobKind(
        SPARK_APPLICATION,
        SparkApplication,
        templates,
        short_name="sparkapp",
        role_specs=(("spec", DRIVER), ("spec", EXECUTOR)),
        batch_scheduler=("spec", "batchScheduler"),
        name_label=_APP_NAME,
        advice=_advice,
    )
]
