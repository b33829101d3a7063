"""A group of pods whose size and shape are those that a parent declares, since its pods come one after another."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.jobs.base import Expected, Related, covers, reference, template_requests
from bayplan.jobs.pod import Member, PodsJob
from bayplan.jobs.pod_group import IS_GROUP
from bayplan.model.volumes import PerPodVolumes
from bayplan.objects.meta import Json, Kind, Meta, decode


class Parent(NamedTuple):
    """A Deployment, StatefulSet or LeaderWorkerSet."""

    kind: Kind
    metadata: Meta
    groups: int = 0
    pod_sets: tuple[PodSetSpec, ...] = ()  # of one group of its pods
    per_pod: PerPodVolumes | None = None  # the claims that its templates will make
    in_order: bool = False  # a pod is made only once the one before it, or its leader, is ready
    available: int | None = None  # how many pods have been ready for `minReadySeconds`, if that is set
    subgroup_size: int = 0
    leader_in_subgroup: bool = True


def ordinal_labels(stateful_set: str, ordinal: int) -> dict[str, str]:
    name = f"{stateful_set}-{ordinal}"
    return {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}


def declared_set(name: str, count: int, template: Raw) -> PodSetSpec:
    """Raises FieldError."""
    template_requests(bytes(template))
    return PodSetSpec(name, count, template.copy())


class Replicas(PodsJob):
    elastic, outcome = True, None

    def __init__(self, parent: Parent, name: str, members: Sequence[Member], scheduler: str, index: int = 0) -> None:
        """`scheduler` is that of its pods, which a webhook may have set on them alone."""
        super().__init__(parent.metadata, members)
        self.kind, self._parent, self._name, self._scheduler = parent.kind, parent, name, scheduler
        self.index = index  # among its parent's groups

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        return [Expected(each.count, min(each.count, self._due(each))) for each in asked]

    def _due(self, pod_set: PodSetSpec) -> int:
        """How many of the set's pods exist or could be made now."""
        parent, present = self._parent, [member for member in self.members if member.live]
        if not parent.in_order:
            return pod_set.count
        ready = all(member.facts.ready and member.live for member in self.members if not member.facts.finished)
        return len(present) + (ready and (parent.available is None or parent.available >= len(present)))

    @property
    def healthy(self) -> bool:
        ready = sum(member.facts.ready for member in self._running)
        return ready > 0 and ready >= sum(each.now for each in self.expected(self._parent.pod_sets, {}))

    @property
    def per_pod_volumes(self) -> Mapping[str, PerPodVolumes]:
        parent = self._parent
        return {parent.pod_sets[0].name: parent.per_pod} if parent.per_pod else super().per_pod_volumes

    @cached_property
    def _pod_sets(self) -> tuple[PodSetSpec, ...]:
        return tuple(replace(each, template=self._template(each)) for each in self._parent.pod_sets)

    def _template(self, declared: PodSetSpec) -> Raw:
        """A real pod shows what webhooks and claims add, but it may be of an older and smaller revision."""
        sample = next((each for each in self.members if each.live and self.role_of(each) == declared.name), None)
        if sample and covers(sample.template, declared.template):
            return sample.template
        template = decode(declared.template, Json)
        if self._scheduler:
            template["spec"] = (template.get("spec") or {}) | {"schedulerName": self._scheduler}
        return Raw(msgspec.json.encode(template))

    def reshaped(self, asked: Sequence[PodSetSpec], related: Related) -> bool:
        """A rolling update to larger pods counts, or they would run on the quota of the smaller ones."""
        declared = self._parent.pod_sets
        if [each.name for each in declared] != [each.name for each in asked]:
            return True
        return not all(covers(then.template, now.template) for now, then in zip(declared, asked, strict=True))

    @property
    def workload_name(self) -> str:
        return self._name

    @property
    def workload_metadata(self) -> Json:
        kind, meta = self.kind, self.metadata
        annotations = {
            IS_GROUP: "true",
            "kueue.x-k8s.io/job-owner-gvk": f"{kind.api_version}, Kind={kind.name}",
            "kueue.x-k8s.io/job-owner-name": meta.name,
        }
        owners = [reference(kind, meta)]
        return {"labels": {labels.JOB_UID: meta.uid}, "annotations": annotations, "ownerReferences": owners}
