"""The PodGroups that operators create when they are told to use a gang scheduler. Only the simulator makes them."""

from collections.abc import Iterable
from typing import NamedTuple

from bayplan.frontends.podgroups import coscheduling
from bayplan.frontends.volcano import keys as volcano
from bayplan.objects.bodies import found_at, manifest
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.pod_group_names import COSCHEDULING_LABEL


class MadeGroup(NamedTuple):
    kind: Kind
    body: Json
    marks: Json  # a merge patch for the template of each of its pods


def scheduler_named(templates: Iterable[Json]) -> str:
    """The gang scheduler that one of them names, if any does."""
    named = (found_at(template, ("spec", "schedulerName")) for template in templates)
    return next((name for name in named if name in (volcano.VOLCANO, coscheduling.SCHEDULER_NAME)), "")


def volcano_group(job: Meta, name: str, spec: Json, *, scheduler: str = "", inherits: bool = False) -> MadeGroup:
    """Empty fields of `spec` are left out. The operator may send the pods to a `scheduler`, and copy annotations."""
    marks: Json = {"metadata": {"annotations": {volcano.GROUP_NAME: name}}}
    if scheduler:
        marks["spec"] = {"schedulerName": scheduler}
    body = manifest(volcano.POD_GROUP, name, job.namespace, spec=_given(spec))
    if inherits and (own := {key: value for key, value in job.annotations.items() if key.startswith(volcano.DOMAIN)}):
        body["metadata"]["annotations"] = own
    return MadeGroup(volcano.POD_GROUP, body, marks)


def coscheduling_group(job: Meta, name: str, spec: Json) -> MadeGroup:
    body = manifest(coscheduling.POD_GROUP, name, job.namespace, spec=_given(spec))
    return MadeGroup(coscheduling.POD_GROUP, body, {"metadata": {"labels": {COSCHEDULING_LABEL: name}}})


def _given(spec: Json) -> Json:
    return {field: value for field, value in spec.items() if value}
