"""From a stored pod to what placement needs of it."""

from collections import OrderedDict
from functools import lru_cache, partial
from itertools import product
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from bayplan.model.node import Toleration
from bayplan.model.pod import Container, HostPort, Pod, Role, Shape
from bayplan.model.pod_admission import Footprint
from bayplan.model.quantity import CPU, MEMORY
from bayplan.model.selectors import labels_of
from bayplan.objects.affinity import node_terms_of, pod_terms_of, spread_of
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, each, one_of
from bayplan.objects.hami.allocations import recorded_on
from bayplan.objects.hami.requests import split_off_shares
from bayplan.objects.nodes import toleration_of
from bayplan.objects.pod_admission.footprints import footprint_of
from bayplan.objects.pod_claims import devices_of
from bayplan.objects.pod_volumes import volumes_of
from bayplan.objects.pods import Affinity, PodObject, Port
from bayplan.objects.requests import containers_of, pod_requests, resize_is_infeasible, thousandths, whole
from bayplan.objects.shaping_annotations import shaping

T = TypeVar("T")

_REMEMBERED = 4096
_by_spelling: OrderedDict[bytes, tuple[Shape, Footprint]] = OrderedDict()


def pod_of(pod: PodObject) -> Pod:
    """Applies no defaults. Raises FieldError."""
    meta = pod.metadata
    namespace = meta.namespace or "default"
    spelling = _spelling(pod, namespace)
    known = _by_spelling.get(spelling)
    if known is None:
        written = _shape_of(pod, namespace)
        requests, vgpus = split_off_shares(written.requests, written.containers)
        shape = _interned(written if requests is written.requests else replace(written, requests=requests, vgpus=vgpus))
        known = _by_spelling[spelling] = shape, _interned(footprint_of(pod.spec, written.requests))
        if len(_by_spelling) > _REMEMBERED:
            _by_spelling.popitem(last=False)
    volumes = volumes_of(pod) if pod.spec.volumes else ()
    devices = devices_of(pod) if pod.spec.resource_claims or pod.status.extended_resource_claim_status else ()
    terminating = meta.deletion_timestamp is not None
    cards = recorded_on(pod.spec.node_name, meta.annotations) if meta.annotations and pod.spec.node_name else ""
    return Pod(known[0], namespace, meta.labels, terminating, volumes, devices, footprint=known[1], hami_cards=cards)


def _spelling(pod: PodObject, namespace: str) -> bytes:
    """All that `_shape_of` and `footprint_of` read. Encoding it costs a small part of what converting it does."""
    spec, status = pod.spec, pod.status
    parts: list[object] = [
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        spec.node_selector,
        spec.affinity and (spec.affinity, namespace),
        spec.tolerations,
        spec.priority_class_name,
        spec.active_deadline_seconds is None,
        pod.metadata.annotations and shaping(pod.metadata.annotations),
        [
            (spread, [pod.metadata.labels.get(key) for key in spread.match_label_keys])
            for spread in spec.topology_spread_constraints
        ],
    ]
    if spec.node_name and (status.container_statuses or status.init_container_statuses):
        parts += status.container_statuses, status.init_container_statuses, resize_is_infeasible(status)
    return msgspec.json.encode(parts)


@lru_cache(maxsize=_REMEMBERED)
def _interned(value: T) -> T:
    return value


def _shape_of(pod: PodObject, namespace: str) -> Shape:
    spec = pod.spec
    affinity = spec.affinity or Affinity()
    pod_terms = partial(pod_terms_of, namespace)
    node_terms, preferred_node_terms = at("spec.affinity.nodeAffinity", node_terms_of, affinity.node_affinity)
    near, rather_near = at("spec.affinity.podAffinity", pod_terms, affinity.pod_affinity)
    apart, rather_apart = at("spec.affinity.podAntiAffinity", pod_terms, affinity.pod_anti_affinity)
    spread = partial(spread_of, pod.metadata.labels)

    containers = []
    ports: list[HostPort | None] = []
    pinnable = not (spec.resources and (spec.resources.requests or spec.resources.limits))
    for container, role, field in containers_of(spec):
        requests = thousandths(container.resources.requests, f"{field}.resources.requests")
        limits = thousandths(container.resources.limits, f"{field}.resources.limits")
        containers.append(Container(container.name, role, whole(requests)))
        pinnable &= all(0 < limits.get(resource, 0) == requests.get(resource) for resource in (CPU, MEMORY))
        if role is not Role.INIT:
            ports += each(f"{field}.ports", _host_port, container.ports)

    return Shape(
        requests=pod_requests(spec, pod.status if spec.node_name else None),
        node_selector=labels_of(spec.node_selector),
        node_terms=node_terms,
        preferred_node_terms=preferred_node_terms,
        tolerations=_fewest(each("spec.tolerations", toleration_of, spec.tolerations)),
        ports=tuple(dict.fromkeys(filter(None, ports))),
        affinity=near,
        anti_affinity=apart,
        preferred_pod_terms=(*rather_near, *((-weight, term) for weight, term in rather_apart)),
        spread=each("spec.topologySpreadConstraints", spread, spec.topology_spread_constraints),
        containers=tuple(containers),
        pinnable=pinnable and bool(containers),
        annotations=labels_of(shaping(pod.metadata.annotations)),
    )


def _host_port(port: Port) -> HostPort | None:
    if not 0 <= port.host_port <= 65535:
        raise FieldError("hostPort", f"must be from 1 to 65535, not {port.host_port}")
    protocol = one_of("protocol", port.protocol or "TCP", ("TCP", "UDP", "SCTP"))
    return HostPort(port.host_port, protocol, port.host_ip or "0.0.0.0") if port.host_port else None


def _fewest(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """Sorted, and without those that another covers: admission reorders and drops them, and the shape must stay."""
    given = set(tolerations)

    def covered(one: Toleration) -> bool:
        wider = product((one.key, ""), (one.value, None), (one.effect, None))
        return len(given.intersection(Toleration(*each) for each in wider)) > 1

    kept = (one for one in given if not covered(one))
    return tuple(sorted(kept, key=lambda one: (one.key, one.value is None, one.value or "", one.effect or "")))
