"""A `queues.yaml` among the input files, bare or as a `queues.yaml: |` fragment, stands for its ConfigMap."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from bayplan.frontends.yunikorn import keys

_STARTS_AS_AN_OBJECT = re.compile(rb'\{\s*"(?:apiVersion|kind)"')


def is_bare(value: Raw) -> bool:
    if _STARTS_AS_AN_OBJECT.match(memoryview(value)):
        return False
    try:
        fields = msgspec.json.decode(value, type=dict[str, Raw])
    except (msgspec.ValidationError, RecursionError):
        return False
    return fields.keys().isdisjoint(("apiVersion", "kind")) and ("partitions" in fields or keys.QUEUES_YAML in fields)


def config_map_of(value: Raw, text: bytes) -> Raw:
    """`text` is the document as it was written, because YuniKorn does not read scalars as kubectl does."""
    fields = msgspec.json.decode(value, type=dict[str, Raw])
    data: Any = fields if keys.QUEUES_YAML in fields else {keys.QUEUES_YAML: text.decode()}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": keys.CONFIGS_MAP}, "data": data}
    return Raw(msgspec.json.encode(body))
