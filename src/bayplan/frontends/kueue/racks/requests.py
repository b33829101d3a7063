"""What a pod set asks of a topology: as annotations on its template, or as its Workload's `topologyRequest`."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated

import msgspec

from bayplan.frontends.kueue.labels import positive_integer
from bayplan.model.racks import Slice, TopologyConstraint
from bayplan.objects import go
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Wire

PREFIX = "kueue.x-k8s.io/podset-"
GATE = "kueue.x-k8s.io/topology"
SPREADING = f"{PREFIX}topology-spreading"

_REQUIRED = f"{PREFIX}required-topology"
_PREFERRED = f"{PREFIX}preferred-topology"
_UNCONSTRAINED = f"{PREFIX}unconstrained-topology"
_SLICE_LEVEL = f"{PREFIX}slice-required-topology"
_SLICE_SIZE = f"{PREFIX}slice-size"
_LAYERS = f"{PREFIX}slice-required-topology-constraints"
_GROUP = f"{PREFIX}group-name"

_FIELD = "metadata.annotations"

_Level = Annotated[str, msgspec.Meta(min_length=1)]
_Size = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class _Layer(Wire, frozen=True):
    topology: _Level
    size: _Size


_Layers = Annotated[tuple[_Layer, ...], msgspec.Meta(max_length=3)]


class TopologyRequest(Wire, frozen=True, omit_defaults=True):
    required: str = ""
    preferred: str = ""
    unconstrained: bool | None = None
    pod_index_label: str = ""
    sub_group_index_label: str = ""
    sub_group_count: int | None = None
    pod_set_group_name: str = ""
    pod_set_slice_required_topology: str = ""
    pod_set_slice_size: _Size | None = None
    podset_slice_required_topology_constraints: _Layers = ()


def request_in(annotations: Mapping[str, str]) -> TopologyRequest | None:
    """Raises FieldError where Kueue would refuse."""
    given = {key: value for key, value in annotations.items() if key.startswith(PREFIX)}
    if not given:
        return None
    for one, other in (
        (_PREFERRED, _REQUIRED),
        (_UNCONSTRAINED, _REQUIRED),
        (_UNCONSTRAINED, _PREFERRED),
        (_LAYERS, _SLICE_LEVEL),
    ):
        if one in given and other in given:
            raise _error(one, f"cannot go with {other}")
    for key in (_REQUIRED, _PREFERRED, _SLICE_LEVEL, _GROUP):
        if given.get(key) == "":
            raise _error(key, "must not be empty")
    size = positive_integer(given, _SLICE_SIZE, _FIELD)
    if bool(size) != (_SLICE_LEVEL in given):
        raise _error(_SLICE_SIZE, f"{'needs' if size else 'is required with'} {_SLICE_LEVEL}")
    if _GROUP in given and _REQUIRED not in given and _PREFERRED not in given:
        raise _error(_GROUP, f"needs {_REQUIRED} or {_PREFERRED}")
    if go.boolean(given.get(_UNCONSTRAINED, "true")) is None:
        raise _error(_UNCONSTRAINED, f'must be "true" or "false", not {given[_UNCONSTRAINED]!r}')
    request = TopologyRequest(
        given.get(_REQUIRED, ""),
        given.get(_PREFERRED, ""),
        go.boolean(given.get(_UNCONSTRAINED, "")),
        pod_set_group_name=given.get(_GROUP, ""),
        pod_set_slice_required_topology=given.get(_SLICE_LEVEL, ""),
        pod_set_slice_size=size,
        podset_slice_required_topology_constraints=_layers(given[_LAYERS]) if _LAYERS in given else (),
    )
    return request if closeness_of(request) else None


def _layers(text: str) -> tuple[_Layer, ...]:
    try:
        layers: tuple[_Layer, ...] = msgspec.json.decode(text, type=_Layers)
    except (msgspec.DecodeError, RecursionError):
        layers = ()
    if not layers:
        raise _error(_LAYERS, 'must be a JSON list of 1 to 3 entries such as {"topology": "rack", "size": 16}')
    return layers


def _error(key: str, problem: str) -> FieldError:
    return FieldError(f"{_FIELD}[{key}]", problem)


def closeness_of(request: TopologyRequest | None) -> TopologyConstraint | None:
    """None if it only says how ranks are found. Raises FieldError."""
    if not request:
        return None
    slices = tuple(Slice(each.topology, each.size) for each in request.podset_slice_required_topology_constraints)
    if not slices and request.pod_set_slice_required_topology:
        slices = (Slice(request.pod_set_slice_required_topology, request.pod_set_slice_size or 1),)
    for outer, inner in pairwise(slices):
        if outer.size % inner.size or outer.level == inner.level:
            raise _error(_LAYERS, "each entry needs a narrower level than the last, and a size that divides its size")
    level = request.required or request.preferred
    if not (level or slices or request.unconstrained is not None):
        return None
    return TopologyConstraint(level, bool(request.required), slices, request.pod_set_group_name if level else "")
