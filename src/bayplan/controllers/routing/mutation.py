"""The mutating webhook: new jobs are suspended until they have quota, and their pods are sent to this scheduler."""

from contextlib import suppress

import msgspec

from bayplan.controllers.hami.webhook import mutate_as_hami
from bayplan.controllers.routing.lookups import DEFAULT_CLASS, DEFAULT_QUEUE, Lookups, asks_to_queue
from bayplan.controllers.routing.review import Review, put
from bayplan.controllers.routing.validation import check_devices, pod_specs, validate_on_create
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.own_check import ROUTED
from bayplan.frontends.users import USER_INFO, spell_user, user_of
from bayplan.jobs import pod_marks
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_group import group_name
from bayplan.model.settings import DEFAULT_SCHEDULER
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json

_NAMES_ITS_NODE = "a queued pod cannot name its node, where it would run without quota"

# A `managedBy` that names the kind's own controller means the same as none.
_DEFAULT_MANAGERS = (None, *(each.controller for each in JOB_KINDS.values() if each.controller))


async def mutate(review: Review, lookups: Lookups) -> None:
    if lookups.settings.beside_kueue:
        _checked_pod(review, lookups)
        return
    known = review.kind == kinds.POD or review.kind in lookups.queued_kinds
    if not (known and await lookups.manages(review.namespace)):
        return
    if review.kind in pod_marks.PARENT_KINDS:
        await _parent(review, lookups)
    elif not review.old:
        await (_pod if review.kind == kinds.POD else _job)(review, lookups)


def _checked_pod(review: Review, lookups: Lookups) -> None:
    """Beside Kueue. A pod that is queued by itself exists before its check is answered, so its queue decides."""
    if review.kind != kinds.POD or review.old or found_at(review.body, ("spec", "nodeName")):
        return
    own = review.meta.labels
    queued_alone = labels.POD_SET not in own and lookups.is_checked(review.namespace, own.get(labels.QUEUE, ""))
    if ROUTED in own or queued_alone:
        _route(review.body.setdefault("spec", {}), review, lookups)


async def _job(review: Review, lookups: Lookups) -> None:
    entry = JOB_KINDS[review.kind]
    with suppress(FieldError):  # the API server's own validation comes after this
        if entry.read(msgspec.json.encode(review.body)).exempt:
            return
    if not await lookups.queued_ancestor(review.namespace, review.meta):
        queue = _queue(review, lookups)
        if not (queue or asks_to_queue(review.meta) or lookups.settings.manage_unlabelled):
            return
        validate_on_create(review)
        put(review.body, entry.suspend, True)
        if entry.managed_by:
            manager = found_at(review.body, entry.managed_by)
            if manager in _DEFAULT_MANAGERS and lookups.dispatches(review.namespace, queue):
                put(review.body, entry.managed_by, manager := MULTIKUEUE)
            if manager == MULTIKUEUE:
                return  # the worker may have no scheduler of this name
    for spec in pod_specs(review):
        _route(spec, review, lookups)
    if (other := entry.batch_scheduler_of(review.body)) not in (None, *(names := lookups.settings.scheduler_names)):
        del found_at(review.body, entry.batch_scheduler[:-1])[entry.batch_scheduler[-1]]
        review.warnings.append(f"{entry.batch_scheduler[-1]}: queued pods are placed by {names[0]}, not {other!r}")


async def _parent(review: Review, lookups: Lookups) -> None:
    """A Deployment or the like. Changing its templates would restart its pods, so each pod is routed as it comes."""
    try:
        templates = pod_marks.parent_templates(review.body)
        marked = any(found_at(each, ("metadata", "annotations", pod_marks.PARENT)) for each in templates)
        if not review.old and not (marked and review.meta.controller):
            if await lookups.queued_ancestor(review.namespace, review.meta):
                return
            _queue(review, lookups)
        validate_on_create(review)
        if review.meta.labels.get(labels.QUEUE) and any(found_at(each, ("spec", "nodeName")) for each in templates):
            raise FieldError("spec", f"its pod template sets nodeName, and {_NAMES_ITS_NODE}")
        review.body = pod_marks.mark_parent(review.body)
    except (AttributeError, TypeError):
        raise FieldError("spec", "its pod templates cannot be read") from None


async def _pod(review: Review, lookups: Lookups) -> None:
    meta, spec = review.meta, review.body.get("spec") or {}
    # The annotation marks a pod of a queued job, unless it only repeats what the pod says of itself.
    if meta.annotations.get(labels.WORKLOAD) in (None, group_name(meta), labels.prebuilt_name(meta)):
        ancestor = await lookups.queued_ancestor(review.namespace, meta)
        if ancestor and ancestor.kind is None:
            return
        if ancestor and ancestor.kind and ancestor.kind in pod_marks.PARENT_KINDS:
            if spec.get("nodeName"):
                raise FieldError("spec.nodeName", _NAMES_ITS_NODE)
            parent = {"kind": ancestor.kind.name, "metadata": {"labels": ancestor.metadata.labels}}
            # While a Deployment moves to another queue, its old pods' template is what counts.
            review.body = pod_marks.mark_pod(review.body, None if labels.QUEUE in meta.labels else parent)
            if USER_INFO in meta.annotations or USER_INFO in ancestor.metadata.annotations:  # a template can say anyone
                put(review.body, ("metadata", "annotations", USER_INFO), spell_user(user_of(ancestor.metadata)))
        elif not ancestor and not _queue_pod(review, lookups) and not _is_overprovisioning(review):
            if spec.get("schedulerName") in lookups.settings.scheduler_names:
                check_devices(review)
            return
    if not spec.get("nodeName"):
        _route(review.body.setdefault("spec", {}), review, lookups)


def _is_overprovisioning(review: Review) -> bool:
    """A placeholder of negative priority that is made again when evicted. kube-scheduler would put it straight back."""
    priority = found_at(review.body, ("spec", "priority"))
    by_default = found_at(review.body, ("spec", "schedulerName")) in (None, "", DEFAULT_SCHEDULER)
    return by_default and isinstance(priority, int) and priority < 0 and bool(review.meta.controller)


def _queue_pod(review: Review, lookups: Lookups) -> bool:
    """Queue a pod that belongs to no job, if it asks for that. Returns whether it is queued."""
    if kinds.POD not in lookups.queued_kinds:
        return False
    if found_at(review.body, ("spec", "nodeName")):
        if review.meta.labels.get(labels.QUEUE):
            raise FieldError("spec.nodeName", _NAMES_ITS_NODE)
        return False
    if _queue(review, lookups):
        validate_on_create(review)
        review.body = pod_marks.mark_pod(review.body)
        return True
    if lookups.settings.manage_unlabelled:
        put(review.body, ("metadata", "labels", pod_marks.MANAGED), "true")
    return lookups.settings.manage_unlabelled


def _queue(review: Review, lookups: Lookups) -> str:
    """The queue that it names or is given. Queued work gets the default priority class, and its user recorded."""
    queue = review.meta.labels.get(labels.QUEUE, "")
    if not queue and lookups.has_default_queue(review.namespace):
        put(review.body, ("metadata", "labels", labels.QUEUE), queue := DEFAULT_QUEUE)
    if queue and not review.meta.labels.get(labels.PRIORITY_CLASS) and lookups.has_default_class():
        put(review.body, ("metadata", "labels", labels.PRIORITY_CLASS), DEFAULT_CLASS)
    if queue and (USER_INFO in review.meta.annotations or lookups.limits_users(review.namespace, queue)):
        put(review.body, ("metadata", "annotations", USER_INFO), spell_user(review.user))
    return queue


def _route(spec: Json, review: Review, lookups: Lookups) -> None:
    mutate_as_hami(spec)
    names, given = lookups.settings.scheduler_names, spec.get("schedulerName")
    if given not in names:
        spec["schedulerName"] = names[0]
        if given not in (None, "", DEFAULT_SCHEDULER):
            review.warnings.append(f"schedulerName: queued pods are placed by {names[0]}, not {given!r}")
