"""The validating webhook: it refuses invalid queue objects, invalid labels on jobs, and edits that dodge quota."""

from bayplan.controllers.catalog import READERS
from bayplan.controllers.routing.lookups import asks_to_queue
from bayplan.controllers.routing.review import Review
from bayplan.controllers.routing.validation import check_labels, pod_specs, validate_on_update
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.labels import prebuilt_name
from bayplan.frontends.users import USER_INFO, read_user, spell_user, user_of
from bayplan.install.webhook_rules import GUARDED_LABELS, QUEUE_KINDS
from bayplan.jobs import pod_marks
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.webhooks.lookups import ClusterLookups

_LABELS, _ANNOTATIONS = "metadata.labels", "metadata.annotations"


async def validate(review: Review, lookups: ClusterLookups) -> None:
    if review.kind in QUEUE_KINDS:
        review.warnings += READERS[review.kind](review.data).warnings
    elif review.old and review.kind in lookups.queued_kinds and await lookups.manages(review.namespace):
        _check_user(review, lookups)
        if review.kind in pod_marks.PARENT_KINDS or await lookups.queued_ancestor(review.namespace, review.meta):
            return
        await _check_edit(review, lookups)


def _check_user(review: Review, lookups: ClusterLookups) -> None:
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


async def _check_edit(review: Review, lookups: ClusterLookups) -> None:
    if review.kind == kinds.POD:
        was_waiting = waiting = not found_at(review.body, ("spec", "nodeName"))
    else:
        suspend = JOB_KINDS[review.kind].suspend
        was_waiting, waiting = bool(found_at(review.old, suspend)), bool(found_at(review.body, suspend))
    before, after = review.old_meta.labels, review.meta.labels
    changed = [key for key in GUARDED_LABELS if before.get(key) != after.get(key)]
    if changed:
        check_labels(review)
        if not waiting:
            raise FieldError(f"{_LABELS}[{changed[0]}]", "can be changed only while the work waits")
    if labels.TIME_LIMIT in changed and not was_waiting:
        raise FieldError(f"{_LABELS}[{labels.TIME_LIMIT}]", "can be changed only while the work waits")
    if asks_to_queue(review.old_meta) or lookups.settings.manage_unlabelled:
        validate_on_update(review, waiting=waiting)
    if labels.QUEUE in changed and labels.QUEUE not in after and lookups.has_default_queue(review.namespace):
        raise FieldError(f"{_LABELS}[{labels.QUEUE}]", "cannot be removed in a namespace with a default queue")
    if was_waiting and not waiting and (asks_to_queue(review.meta) or lookups.settings.manage_unlabelled):
        await _check_resuming(review, lookups)


async def _check_resuming(review: Review, lookups: ClusterLookups) -> None:
    """Pods that only this scheduler can bind are harmless: they wait, and their job is suspended again."""
    entry, meta, specs = JOB_KINDS[review.kind], review.meta, pod_specs(review)
    if entry.managed_by and found_at(review.body, entry.managed_by) == MULTIKUEUE:
        return
    names = lookups.settings.scheduler_names
    routed = all(spec.get("schedulerName") in names and not spec.get("nodeName") for spec in specs)
    if specs and routed and entry.batch_scheduler_of(review.body) in (None, *names):
        return
    name = prebuilt_name(meta) or entry.read(review.data).workload_name
    if not await lookups.is_admitted(review.namespace, name, meta.uid):
        raise FieldError(".".join(entry.suspend), "a queued job is resumed by bayplan, once its Workload is admitted")
