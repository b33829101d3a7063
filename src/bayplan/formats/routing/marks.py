"""The labels, annotations and templates of new work, which are refused if they cannot be used."""

import re

from bayplan.formats import kinds
from bayplan.formats.bodies import found_at
from bayplan.formats.errors import FieldError
from bayplan.formats.jobs import pod_marks
from bayplan.formats.jobs.batch import COMPLETIONS_FOLLOW, MIN_PARALLELISM
from bayplan.formats.jobs.kinds import JOB_KINDS
from bayplan.formats.kueue import labels
from bayplan.formats.meta import Json
from bayplan.formats.routing.review import Review
from bayplan.formats.strict import SUBDOMAIN

_ELASTIC_KINDS = ("Job", "RayCluster", "RayJob")
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")
_LABELS, _ANNOTATIONS = "metadata.labels", "metadata.annotations"


def pod_specs(review: Review) -> list[Json]:
    """Those of a job's templates, not copied."""
    try:
        paths = list(JOB_KINDS[review.kind].templates(review.body))
    except (AttributeError, LookupError, TypeError):
        raise FieldError("spec", "its pod templates cannot be read") from None
    return [spec for path in paths if isinstance(spec := found_at(review.body, (*path, "spec")), dict)]


def check_marks(review: Review) -> None:
    """The labels and annotations of new work."""
    meta = review.meta
    check_labels(review)
    if meta.annotations.get(labels.ELASTIC) == "true" and review.kind.name not in _ELASTIC_KINDS:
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


def _check_batch_job(review: Review) -> None:
    annotations, spec = review.meta.annotations, review.body.get("spec") or {}
    parallelism = spec.get("parallelism", 1)
    if least := labels.positive_integer(annotations, MIN_PARALLELISM, _ANNOTATIONS):
        if least > parallelism:
            raise FieldError(f"{_ANNOTATIONS}[{MIN_PARALLELISM}]", f"is above the parallelism, {parallelism}")
        if annotations.get(labels.ELASTIC) == "true":
            raise FieldError(f"{_ANNOTATIONS}[{MIN_PARALLELISM}]", f"cannot go with {labels.ELASTIC}")
    follow, field = annotations.get(COMPLETIONS_FOLLOW, "false").lower(), f"{_ANNOTATIONS}[{COMPLETIONS_FOLLOW}]"
    if follow not in (*_TRUE, *_FALSE):
        raise FieldError(field, 'must be "true" or "false"')
    if follow in _TRUE and (spec.get("completionMode") != "Indexed" or spec.get("completions", 1) != parallelism):
        raise FieldError(field, "needs an Indexed Job whose completions equal its parallelism")
