"""What is refused: invalid queue objects, invalid labels on jobs, and edits that would get a job past its quota."""

import re
from collections.abc import Callable
from typing import Any

from bayplan.formats import kinds
from bayplan.formats.bodies import found_at
from bayplan.formats.errors import FieldError
from bayplan.formats.install.webhook_rules import GUARDED_LABELS
from bayplan.formats.jobs import pod_marks
from bayplan.formats.jobs.base import MULTIKUEUE
from bayplan.formats.jobs.batch import COMPLETIONS_FOLLOW, MIN_PARALLELISM
from bayplan.formats.jobs.kinds import JOB_KINDS
from bayplan.formats.kueue import labels, queues
from bayplan.formats.meta import Encoded, Json, Kind
from bayplan.formats.racks.topologies import read_topology
from bayplan.formats.strict import SUBDOMAIN
from bayplan.formats.yunikorn.keys import USER_INFO
from bayplan.formats.yunikorn.pods import read_user, spell_user, user_of
from bayplan.webhooks.lookups import Lookups, asks_to_queue, prebuilt_name
from bayplan.webhooks.review import Review

_READERS: dict[Kind, Callable[[Encoded], queues.Parsed[Any]]] = {
    kinds.RESOURCE_FLAVOR: queues.read_flavor,
    kinds.TOPOLOGY: read_topology,
    kinds.COHORT: queues.read_cohort,
    kinds.CLUSTER_QUEUE: queues.read_cluster_queue,
    kinds.LOCAL_QUEUE: queues.read_local_queue,
}
_ELASTIC_KINDS = ("Job", "RayCluster", "RayJob")
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")
_LABELS, _ANNOTATIONS = "metadata.labels", "metadata.annotations"


async def validate(review: Review, lookups: Lookups) -> None:
    if review.kind in _READERS:
        review.warnings += _READERS[review.kind](review.data).warnings
    elif review.old and review.kind in lookups.queued_kinds and await lookups.manages(review.namespace):
        _check_user(review, lookups)
        if review.kind in pod_marks.PARENT_KINDS or await lookups.queued_ancestor(review.namespace, review.meta):
            return
        await _check_edit(review, lookups)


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
    _check_labels(review)
    if meta.annotations.get(labels.ELASTIC) == "true" and review.kind.name not in _ELASTIC_KINDS:
        raise FieldError(f"{_ANNOTATIONS}[{labels.ELASTIC}]", f"is only for these kinds: {', '.join(_ELASTIC_KINDS)}")
    if review.kind == kinds.JOB:
        _check_batch_job(review)
    elif review.kind == kinds.POD and pod_marks.PARENT not in meta.annotations:
        total = labels.positive_integer(meta.annotations, pod_marks.TOTAL, _ANNOTATIONS)
        if not total and (pod_marks.GROUP in meta.labels or pod_marks.GROUP in meta.annotations):
            raise FieldError(f"{_ANNOTATIONS}[{pod_marks.TOTAL}]", "is required in a pod group")


def _check_labels(review: Review) -> None:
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


def _check_user(review: Review, lookups: Lookups) -> None:
    """Only queued work has its user recorded, so what enters a queue later must name whoever puts it there."""
    field = f"{_ANNOTATIONS}[{USER_INFO}]"
    before, after = (meta.annotations.get(USER_INFO) for meta in (review.old_meta, review.meta))
    left, entered = (meta.labels.get(labels.QUEUE) for meta in (review.old_meta, review.meta))
    if not entered or entered == left or (left and before):
        if before != after:
            raise FieldError(field, "cannot be changed")
    elif (after or lookups.limits_users(review.namespace, entered)) and not _is_caller(review):
        raise FieldError(field, f"must be {spell_user(review.user)} as the work enters the queue {entered}")


def _is_caller(review: Review) -> bool:
    return user_of(review.meta) == read_user(spell_user(review.user))


async def _check_edit(review: Review, lookups: Lookups) -> None:
    if review.kind == kinds.POD:
        was_waiting = waiting = not found_at(review.body, ("spec", "nodeName"))
    else:
        was_waiting, waiting = (
            bool(found_at(body, JOB_KINDS[review.kind].suspend)) for body in (review.old, review.body)
        )
    before, after = review.old_meta.labels, review.meta.labels
    changed = [key for key in GUARDED_LABELS if before.get(key) != after.get(key)]
    if changed:
        _check_labels(review)
        if not waiting:
            raise FieldError(f"{_LABELS}[{changed[0]}]", "can be changed only while the work waits")
    if labels.QUEUE in changed and labels.QUEUE not in after and lookups.has_default_queue(review.namespace):
        raise FieldError(f"{_LABELS}[{labels.QUEUE}]", "cannot be removed in a namespace with a default queue")
    if was_waiting and not waiting and (asks_to_queue(review.meta) or lookups.settings.manage_unlabelled):
        await _check_resuming(review, lookups)


async def _check_resuming(review: Review, lookups: Lookups) -> None:
    """Pods that only this scheduler can bind are harmless: they wait, and their job is suspended again."""
    entry, meta, specs = JOB_KINDS[review.kind], review.meta, pod_specs(review)
    if entry.managed_by and found_at(review.body, entry.managed_by) == MULTIKUEUE:
        return
    names = lookups.settings.scheduler_names
    if specs and all(spec.get("schedulerName") in names and not spec.get("nodeName") for spec in specs):
        return
    name = prebuilt_name(meta) or entry.read(review.data).workload_name
    if not await lookups.is_admitted(review.namespace, name, meta.uid):
        raise FieldError(".".join(entry.suspend), "a queued job is resumed by bayplan, once its Workload is admitted")
