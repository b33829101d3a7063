"""The apps/v1 StatefulSet: all of its pods are one group."""

from msgspec import Raw
from msgspec.structs import replace

from bayplan.frontends.kueue.workloads import MOST_PODS, Count
from bayplan.jobs.pod import MAIN
from bayplan.jobs.replicas import Parent, declared_set
from bayplan.model.volumes import PerPodVolumes, Volume
from bayplan.objects import kinds
from bayplan.objects.fields import each
from bayplan.objects.meta import Encoded, Object, Wire, decode
from bayplan.objects.volume_claims import ClaimObject, terms_of


class _Ordinals(Wire, frozen=True):
    start: Count = 0


class _Spec(Wire, frozen=True):
    template: Raw
    replicas: Count = 1
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[ClaimObject, ...] = ()
    pod_management_policy: str = ""
    min_ready_seconds: int = 0


class _Status(Wire, frozen=True):
    available_replicas: int = 0


class _StatefulSet(Object, frozen=True, kw_only=True):
    spec: _Spec
    status: _Status = _Status()


def read_stateful_set(data: Encoded) -> Parent:
    found = decode(data, _StatefulSet)
    pods = declared_set(MAIN, found.spec.replicas, found.spec.template)
    in_order = found.spec.pod_management_policy != "Parallel"
    available = found.status.available_replicas if in_order and found.spec.min_ready_seconds else None
    volumes = _per_pod_volumes(found)
    return Parent(kinds.STATEFUL_SET, found.metadata, min(1, pods.count), (pods,), volumes, in_order, available)


def claim_name(template: str, pod: str) -> str:
    return f"{template}-{pod}"


def _per_pod_volumes(found: _StatefulSet) -> PerPodVolumes | None:
    spec = found.spec
    if not (templates := spec.volume_claim_templates):
        return None
    terms = each("spec.volumeClaimTemplates", terms_of, templates)
    spare = tuple(Volume(template.metadata.name, terms=own) for template, own in zip(templates, terms, strict=True))
    listed = min(spec.replicas, MOST_PODS // len(spare))  # any more are planned with claims that have yet to be made
    pods = (f"{found.metadata.name}-{spec.ordinals.start + n}" for n in range(listed))
    entries = tuple(tuple(replace(use, claim=claim_name(use.name, pod)) for use in spare) for pod in pods)
    return PerPodVolumes(entries, spare)
