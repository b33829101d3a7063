"""Kueue's Topology."""

from bayplan.frontends.kueue.check_types import TopologySpec
from bayplan.frontends.kueue.field_rules import check_label_key, note_once
from bayplan.frontends.kueue.queue_types import Manifest
from bayplan.frontends.kueue.queues import Parsed
from bayplan.model.racks import HOSTNAME
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded
from bayplan.objects.strict import decode_strictly


class _Topology(Manifest, frozen=True, kw_only=True):
    spec: TopologySpec


def read_topology(data: Encoded) -> Parsed[tuple[str, ...]]:
    """Its levels, from the widest down. Raises FieldError."""
    levels = tuple(level.node_label for level in decode_strictly(data, _Topology).spec.levels)
    seen: set[str] = set()
    for index, level in enumerate(levels):
        field = f"spec.levels[{index}].nodeLabel"
        check_label_key(level, field)
        note_once(level, seen, field)
        if level == HOSTNAME and level != levels[-1]:
            raise FieldError(field, f"{HOSTNAME} can only be the last level")
    return Parsed(levels)
