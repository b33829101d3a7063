"""What starting a job changed in it, noted on the job itself, since its Workload may be deleted while bayplan is down.

{"v":1,"podSets":{"main":{"count":4,"granted":2,"nodeSelector":{"pool":"a100"}}}}
"""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from bayplan.frontends.kueue.workloads import Count, PodSetSpec
from bayplan.jobs.base import Steering, template_changes
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Wire, decode, decode_at
from bayplan.objects.nodes import WireToleration

STARTED_WITH = "bayplan.dev/started-with"


class _Added(Wire, frozen=True, omit_defaults=True):
    count: Count = 0  # these two only where it was admitted in part
    granted: Count = 0
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Record(Wire, frozen=True):
    v: Literal[1]
    pod_sets: dict[str, _Added]


def spell_additions(asked: Sequence[PodSetSpec], steerings: Sequence[Steering]) -> str:
    """The annotation's value. Empty where the job is started as it was submitted."""
    added = {each.name: _added(each, steering) for each, steering in zip(asked, steerings, strict=True)}
    added = {name: each for name, each in added.items() if each != _Added()}
    return msgspec.json.encode(_Record(1, added)).decode() if added else ""


def _added(asked: PodSetSpec, steering: Steering) -> _Added:
    shrunk = asked.min_count is not None and steering.count < asked.count
    added = _Added(asked.count, steering.count) if shrunk else _Added()
    if not template_changes(asked.template, asked.template, steering):
        return added
    template = decode(asked.template, Json)

    def new(given: dict[str, str], *path: str) -> dict[str, str]:
        return {key: value for key, value in given.items() if found_at(template, (*path, key)) is None}

    had = _tolerations(template)
    return replace(
        added,
        node_selector=new(steering.node_selector, "spec", "nodeSelector"),
        tolerations=tuple(each for each in steering.tolerations if each not in had),
        labels=new(steering.labels, "metadata", "labels"),
        annotations=new(steering.annotations, "metadata", "annotations"),
    )


def as_submitted(present: Sequence[PodSetSpec], record: str) -> tuple[list[PodSetSpec], list[int]]:
    """The pod sets without what was added, and the counts that they ran with. Raises FieldError."""
    added = decode(record.encode(), _Record).pod_sets
    pairs = [(each, added.get(each.name, _Added())) for each in present]
    return [_without(*pair) for pair in pairs], [more.granted or each.count for each, more in pairs]


def _without(present: PodSetSpec, added: _Added) -> PodSetSpec:
    template = decode(present.template, Json)

    def removed(given: dict[str, str], *path: str) -> Json:
        return {key: None for key, value in given.items() if found_at(template, (*path, key)) == value}

    marks = {
        "labels": removed(added.labels, "metadata", "labels"),
        "annotations": removed(added.annotations, "metadata", "annotations"),
    }
    aim = {
        "nodeSelector": removed(added.node_selector, "spec", "nodeSelector"),
        "tolerations": [each for each in _tolerations(template) if each not in added.tolerations],
    }
    original = Raw(msgspec.json.encode(merged(template, {"metadata": marks, "spec": aim})))
    return replace(present, template=original, count=added.count or present.count)


def _tolerations(template: Json) -> tuple[WireToleration, ...]:
    return decode_at(msgspec.json.encode(template.get("spec") or {}), "tolerations", tuple[WireToleration, ...], ())
