"""The `task-groups` annotation: the pods that an application needs all at once."""

from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.kueue.racks.requests import closeness_of, request_in
from bayplan.model.pod import Pod
from bayplan.model.quantity import LARGEST, PODS
from bayplan.objects import go
from bayplan.objects.defaulting import with_device_tolerations
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each
from bayplan.objects.meta import Meta, Wire
from bayplan.objects.nodes import WireToleration
from bayplan.objects.pod_admission.validation import check_whole_devices
from bayplan.objects.pods import Affinity, PodObject, PodSpec, Resources, WireContainer, WireSpread
from bayplan.objects.resources import ResourceList, amounts_of
from bayplan.objects.shapes import pod_of
from bayplan.objects.strict import decode_strictly

MOST_MEMBERS = 100_000


class TaskGroup(Struct, frozen=True):
    name: str
    min_member: int
    pod: Pod  # what room is held for, once for each member


class _WireGroup(Wire, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    min_member: Annotated[int, msgspec.Meta(ge=0)]
    min_resource: ResourceList
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[WireSpread, ...] = ()


@lru_cache(maxsize=256)
def task_groups_of(text: str, namespace: str) -> tuple[TaskGroup, ...]:
    """Raises FieldError."""
    groups = each("", partial(_group, namespace), go.json(text, list[Any]))
    if len({group.name for group in groups}) < len(groups):
        raise FieldError("", "two task groups have the same name")
    if sum(group.min_member for group in groups) > MOST_MEMBERS:
        raise FieldError("", f"asks for more than the limit of {MOST_MEMBERS:,} members")
    return tuple(group for group in groups if group.min_member)  # KubeRay lists a group that scales from zero


def _group(namespace: str, value: object) -> TaskGroup:
    respelt = go.with_keys(value, _WireGroup.__struct_encode_fields__)
    given = decode_strictly(msgspec.json.encode(respelt), _WireGroup)
    check_whole_devices(given.min_resource, "minResource")
    for resource, size in amounts_of(given.min_resource, "minResource").items():
        if resource == PODS:
            raise FieldError("minResource[pods]", "must not be set: minMember is the number of pods")
        if size * given.min_member >= LARGEST:
            raise FieldError(f"minResource[{resource}]", "is too large")
    requests = {resource: size for resource, size in given.min_resource.items() if resource}
    spec = PodSpec(
        containers=(WireContainer(given.name, Resources(requests, requests)),),
        node_selector=given.node_selector,
        tolerations=given.tolerations,
        affinity=given.affinity,
        topology_spread_constraints=given.topology_spread_constraints,
    )
    topology_constraint = closeness_of(request_in(given.annotations))
    try:
        pod = pod_of(PodObject(Meta(namespace=namespace, labels=given.labels), spec))
    except FieldError as error:
        raise FieldError(error.field.removeprefix("spec."), error.problem) from None
    pod = replace(with_device_tolerations(pod, spec), topology_constraint=topology_constraint)
    return TaskGroup(given.name, given.min_member, pod)
