"""Validation of a job's or pod's labels, annotations and templates. Each check raises FieldError."""

import re
from contextlib import nullcontext

import msgspec

from bayplan.controllers.routing.review import Review
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.field_rules import note_once
from bayplan.frontends.kueue.racks.requests import request_in
from bayplan.jobs import pod_marks
from bayplan.jobs.batch import COMPLETIONS_FOLLOW, MIN_PARALLELISM
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_group import group_name
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.meta import Json, Meta, decode
from bayplan.objects.pod_admission.validation import check_whole_devices_in
from bayplan.objects.pods import PodObject
from bayplan.objects.strict import SUBDOMAIN

_ELASTIC_KINDS = sorted(kind.name for kind, each in JOB_KINDS.items() if each.elastic)
_GATE = re.compile(rf"{SUBDOMAIN}/[-A-Za-z0-9/._~%!$&'()*+;=:]+")
_LONGEST_GATE = 63
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")
_LABELS, _ANNOTATIONS = "metadata.labels", "metadata.annotations"


def pod_specs(review: Review) -> list[Json]:
    """The maps in which a job names its pods' scheduler, which the caller may edit in place."""
    return JOB_KINDS[review.kind].pod_specs(review.body)


def _templates(review: Review) -> list[tuple[str | int, ...]]:
    try:
        return list(JOB_KINDS[review.kind].templates(review.body))
    except (AttributeError, LookupError, TypeError):
        raise FieldError("spec", "its pod templates cannot be read") from None


def validate_on_create(review: Review) -> None:
    meta = review.meta
    check_labels(review)
    _check_gates(meta)
    _check_topology(review)
    check_devices(review)
    if labels.is_elastic(meta) and review.kind.name not in _ELASTIC_KINDS:
        raise FieldError(f"{_ANNOTATIONS}[{labels.ELASTIC}]", f"is only for these kinds: {', '.join(_ELASTIC_KINDS)}")
    if review.kind == kinds.JOB:
        _check_batch_job(review)
    elif review.kind == kinds.POD and pod_marks.PARENT not in meta.annotations:
        total = labels.positive_integer(meta.annotations, pod_marks.TOTAL, _ANNOTATIONS)
        if not total and (pod_marks.GROUP in meta.labels or pod_marks.GROUP in meta.annotations):
            raise FieldError(f"{_ANNOTATIONS}[{pod_marks.TOTAL}]", "is required in a pod group")


def check_labels(review: Review) -> None:
    given = review.meta.labels
    for key in (labels.QUEUE, labels.PREBUILT):
        if key in given and not re.fullmatch(SUBDOMAIN, given[key]):
            problem = f"must be a name of lower-case letters, digits, '-' and '.', not {given[key]!r}"
            raise FieldError(f"{_LABELS}[{key}]", problem)
    labels.positive_integer(given, labels.TIME_LIMIT, _LABELS)


def validate_on_update(review: Review, *, waiting: bool) -> None:
    """Refuse the edits that a Workload cannot follow once it exists, or once it is admitted."""
    before, after = review.old_meta, review.meta
    if labels.is_elastic(before) != labels.is_elastic(after):
        raise FieldError(f"{_ANNOTATIONS}[{labels.ELASTIC}]", "cannot be changed")
    if not set(_gates(after)) <= set(_gates(before)):
        raise FieldError(f"{_ANNOTATIONS}[{labels.GATED_BY}]", "gates can only be removed after creation")
    if review.kind == kinds.POD and group_name(before) and group_name(before) != group_name(after):
        raise FieldError(f"{_LABELS}[{pod_marks.GROUP}]", "cannot be changed")
    if waiting:
        return
    if bool(before.labels.get(labels.PRIORITY_CLASS)) != bool(after.labels.get(labels.PRIORITY_CLASS)):
        raise FieldError(f"{_LABELS}[{labels.PRIORITY_CLASS}]", "can be added or removed only while the work waits")
    if labels.prebuilt_name(before) != labels.prebuilt_name(after):
        raise FieldError(f"{_ANNOTATIONS}[{labels.PREBUILT}]", "can be changed only while the work waits")


def _gates(meta: Meta) -> list[str]:
    listed = meta.annotations.get(labels.GATED_BY)
    return [gate.strip() for gate in listed.split(",")] if listed else []


def _check_gates(meta: Meta) -> None:
    field = f"{_ANNOTATIONS}[{labels.GATED_BY}]"
    seen: set[str] = set()
    for gate in _gates(meta):
        if len(gate) > _LONGEST_GATE or not _GATE.fullmatch(gate):
            raise FieldError(field, f"{gate!r} must be like example.com/name, in at most {_LONGEST_GATE} characters")
        note_once(gate, seen, field)


def check_devices(review: Review) -> None:
    """Refuses part of a device. The API server would not say how to ask for a share, and for a CRD it says nothing."""
    if review.kind in JOB_KINDS:
        templates = [(".".join(map(str, path)), found_at(review.body, path)) for path in _templates(review)]
    elif review.kind == kinds.POD:
        templates = [("", review.body)]
    else:
        templates = [("template", each) for each in pod_marks.parent_templates(review.body)]
    for path, template in templates:
        try:
            spec = decode(msgspec.json.encode(template), PodObject).spec
        except FieldError:
            continue  # its reader says what is wrong
        with inside(path) if path else nullcontext():
            check_whole_devices_in(spec)


def _check_topology(review: Review) -> None:
    if review.kind == kinds.POD:
        request_in(review.meta.annotations)
    for path in _templates(review) if review.kind in JOB_KINDS else ():
        if isinstance(given := found_at(review.body, (*path, "metadata", "annotations")), dict):
            with inside(".".join(map(str, path))):
                request_in({key: str(value) for key, value in given.items()})


def _check_batch_job(review: Review) -> None:
    annotations, spec = review.meta.annotations, review.body.get("spec") or {}
    parallelism = spec.get("parallelism", 1)
    if least := labels.positive_integer(annotations, MIN_PARALLELISM, _ANNOTATIONS):
        if least > parallelism:
            raise FieldError(f"{_ANNOTATIONS}[{MIN_PARALLELISM}]", f"is above the parallelism, {parallelism}")
        if labels.is_elastic(review.meta):
            raise FieldError(f"{_ANNOTATIONS}[{MIN_PARALLELISM}]", f"cannot go with {labels.ELASTIC}")
    follow, field = annotations.get(COMPLETIONS_FOLLOW, "false").lower(), f"{_ANNOTATIONS}[{COMPLETIONS_FOLLOW}]"
    if follow not in (*_TRUE, *_FALSE):
        raise FieldError(field, 'must be "true" or "false"')
    if follow in _TRUE and (spec.get("completionMode") != "Indexed" or spec.get("completions", 1) != parallelism):
        raise FieldError(field, "needs an Indexed Job whose completions equal its parallelism")
