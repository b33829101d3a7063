"""AppWrapper: any objects, which its controller creates once it is admitted and deletes when it is evicted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import msgspec

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs import jobset, kubeflow, made, raycluster, rayjob
from bayplan.jobs.appwrapper_components import Component, pod_sets_in, workload_template
from bayplan.jobs.base import MANAGED_BY, Expected, Job, JobKind, Outcome, Path, Related, Steering
from bayplan.jobs.custom import CustomJob, Role, Tally, all_ready, pod_sets_of
from bayplan.model.clock import Millis
from bayplan.model.racks import Exclusive
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import holding
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.merging import merged
from bayplan.objects.meta import Condition, Encoded, Json, Kind, Meta, Wire, decode

APP_WRAPPER = Kind("AppWrapper", "workload.codeflare.dev/v1beta2", "appwrappers", namespaced=True)
_LABEL = "workload.codeflare.dev/appwrapper"
_READERS = {
    (each.kind.api_version, each.kind.name): each.read
    for module in (jobset, kubeflow, raycluster, rayjob)
    for each in module.KINDS
}
_CLAIMS = {
    "PersistentVolumeClaim": ("volumes", ("persistentVolumeClaim", "claimName")),
    "ResourceClaim": ("resourceClaims", ("resourceClaimName",)),
    "ResourceClaimTemplate": ("resourceClaims", ("resourceClaimTemplateName",)),
}
"""By kind, the list in a pod's spec that can name one, and where in each item."""


class _Spec(Wire, frozen=True):
    components: tuple[Component, ...]
    managed_by: str = ""


class _Status(Wire, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class _Wrapper(Wire, frozen=True):
    spec: _Spec
    status: _Status = _Status()


class _Part(NamedTuple):
    """One pod set."""

    role: Role  # its template is the whole one
    component: int
    info: Json  # what an admission has added


class AppWrapper(CustomJob):
    has_side_pods = True

    def __init__(self, data: Encoded) -> None:
        super().__init__(APP_WRAPPER, data)
        found = decode(data, _Wrapper)
        self.components, self.managed_by = found.spec.components, found.spec.managed_by
        self._phase, self._conditions = found.status.phase, found.status.conditions
        self.active = bool(holding(self._conditions, "QuotaReserved"))
        if self._phase == "Succeeded":
            self.outcome = Outcome("Succeeded", "AppWrapper finished successfully")
        elif self._phase == "Failed" and not holding(self._conditions, "ResourcesDeployed"):
            self.outcome = Outcome("Failed", "AppWrapper failed")
        self._parts: dict[str, _Part] = {}
        self._problem: FieldError | None = None
        try:
            self._parts = {part.role.name: part for part in self._read_parts()}
        except FieldError as error:  # its Workload can say so
            self._problem = error

    def _read_parts(self) -> Iterator[_Part]:
        number = 0
        for index, component in enumerate(self.components):
            with inside(f"spec.components[{index}]"):
                wrapped = list(pod_sets_in(component))
            for own, (path, pods) in enumerate(wrapped):
                name, whole_path = f"{self.metadata.name}-{number}", ("spec", "components", index, "template", *path)
                role = Role(name, pods, whole_path, found_at(component.template, path))
                yield _Part(role, index, found_at(component.pod_set_infos, (own,)) or {})
                number += 1

    def roles(self) -> Sequence[Role]:
        return [part.role for part in self._parts.values()]

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        if self._problem:
            raise self._problem.with_traceback(None)
        for index, each in enumerate(() if self.queue or self.prebuilt else self.components):
            if found_at(each.template, ("metadata", "labels", labels.QUEUE)):
                raise FieldError(f"spec.components[{index}]", "names a queue, and the AppWrapper has none")
        if not self._parts:
            raise FieldError("spec.components", "has no pod templates; declare them under podSets")
        return pod_sets_of([part.role._replace(template=_injected(part)) for part in self._parts.values()])

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """Between two tries it has no pods, and keeps its quota."""
        paused = self._phase in ("Resetting", "Failed")
        return [Expected(each.count, 0 if paused else each.count) for each in asked]

    @property
    def healthy(self) -> bool:
        return not self.suspended and bool(holding(self._conditions, "PodsReady"))

    def leaves_out(self, owner: Job, pod: Meta) -> bool:
        return owner.kind is rayjob.RAY_JOB and labels.POD_SET not in pod.labels

    @cached_property
    def _inner(self) -> dict[str, tuple[Job, PodSetSpec]]:
        """By pod set, the wrapped job and its own pod set, for the kinds whose operators' habits are known."""
        found: dict[str, tuple[Job, PodSetSpec]] = {}
        for name, (role, index, _) in self._parts.items():
            body = merged(self.components[index].template, {"metadata": {"namespace": self.metadata.namespace}})
            if read := _READERS.get((str(body.get("apiVersion")), str(body.get("kind")))):
                with suppress(FieldError):  # the API server will say what is wrong with it
                    job = read(msgspec.json.encode(body))
                    assert isinstance(job, CustomJob)
                    for own in (each for each in job.roles() if each.path == role.path[4:]):
                        found[name] = job, pod_sets_of([own])[0]
        return found

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        own = {_LABEL: self.metadata.name}
        if inner := self._inner.get(pod_set.name):
            return own | inner[0].pod_labels(inner[1], rank, related)
        body = self.components[part.component].template if (part := self._parts.get(pod_set.name)) else {}
        if (body.get("apiVersion"), body.get("kind")) == (kinds.JOB.api_version, kinds.JOB.name):
            return own | made.job_labels(self.metadata.namespace, str(found_at(body, ("metadata", "name"))))
        return own

    def priority_labels(self, pod_set: PodSetSpec, related: Related, priority: int) -> dict[str, str]:
        inner = self._inner.get(pod_set.name)
        return inner[0].priority_labels(inner[1], related, priority) if inner else {}

    def exclusive(self, pod_set: PodSetSpec, related: Related, priority: int = 0) -> Exclusive | None:
        inner = self._inner.get(pod_set.name)
        return inner[0].exclusive(inner[1], related, priority) if inner else None

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        inner = self._inner.get(pod_set.name)
        return inner[0].rank_of(pod, inner[1]) if inner else super().rank_of(pod, pod_set)

    def completed(self, pod_set: PodSetSpec, template: Json, related: Related) -> Json:
        """With the ports, volumes, claims and sidecars that a Workload leaves out."""
        if not (part := self._parts.get(pod_set.name)):
            return template
        given = found_at(part.role.template, ("spec",))
        spec = merged(given, {}) | (template.get("spec") or {})
        spec |= {key: given[key] for key in ("containers", "initContainers") if found_at(given, (key,))}
        for component in self.components:
            # A claim that is created with the pods cannot be planned for. It is checked as each pod is bound.
            if where := _CLAIMS.get(str(component.template.get("kind"))):
                (key, path), name = where, found_at(component.template, ("metadata", "name"))
                spec[key] = [each for each in made.listed(spec, (key,)) if found_at(each, path) != name]
        return template | {"spec": spec}

    def _steered(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering | None]) -> Json:
        """Its controller refuses a change to a component's template, and applies `podSetInfos` to it instead."""
        by_name = {each.name: steering for each, steering in zip(asked, steerings, strict=True) if steering}
        infos: dict[int, list[Json]] = {}
        for name, part in self._parts.items() if by_name else ():
            infos.setdefault(part.component, []).append(_info(by_name.get(name, Steering(0))))
        old = self._spec["components"]
        new = [merged(each, {"podSetInfos": infos.get(index)}) for index, each in enumerate(old)]
        return {} if new == old else {"spec": {"components": new}}

    def running_status(self, old: Json, sets: Mapping[str, Tally]) -> Json:
        ready = bool(sets) and all_ready(sets)
        return _status("Running" if sets else "Suspended", QuotaReserved=sets, ResourcesDeployed=sets, PodsReady=ready)

    def final_status(self, old: Json, failure: str | None, now: Millis) -> Json:
        return _status("Failed" if failure else "Succeeded", QuotaReserved=False, ResourcesDeployed=not failure)


def _status(phase: str, **conditions: object) -> Json:
    return {"phase": phase, "conditions": [{"type": key, "status": str(bool(on))} for key, on in conditions.items()]}


def _info(steering: Steering) -> Json:
    info = {
        "labels": steering.labels,
        "annotations": steering.annotations,
        "nodeSelector": steering.node_selector,
        "tolerations": msgspec.to_builtins(list(steering.tolerations)),
    }
    return {key: value for key, value in info.items() if value}


def _injected(part: _Part) -> Json:
    template, info = workload_template(part.role.template), part.info
    for each in made.listed(info, ("tolerations",)):
        template = made.appended(template, ("spec", "tolerations"), each)
    marks = {key: info[key] for key in ("labels", "annotations") if info.get(key)}
    selector = {"nodeSelector": info["nodeSelector"]} if info.get("nodeSelector") else {}
    injected: Json = merged(template, {"metadata": marks, "spec": selector})
    return injected


def templates(manifest: Json) -> Iterator[Path]:
    for index, each in enumerate(made.listed(manifest, ("spec", "components"))):
        with suppress(FieldError):  # reading the job reports it
            for path, _ in pod_sets_in(decode(msgspec.json.encode(each), Component)):
                yield "spec", "components", index, "template", *path


KINDS = [
    JobKind(
        APP_WRAPPER,
        AppWrapper,
        templates,
        managed_by=MANAGED_BY,
        controller="workload.codeflare.dev/appwrapper-controller",
        short_name="aw",
        name_label=_LABEL,
    )
]
