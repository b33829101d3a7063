"""Kueue's Topology."""

from bayplan.formats.errors import FieldError
from bayplan.formats.kueue.check_types import TopologySpec
from bayplan.formats.kueue.field_rules import check_label_key, note_once
from bayplan.formats.kueue.queue_types import Manifest
from bayplan.formats.kueue.queues import Parsed
from bayplan.formats.meta import Encoded
from bayplan.formats.strict import decode_strictly
from bayplan.model.racks import HOSTNAME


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
