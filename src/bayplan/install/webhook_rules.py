"""Which requests the API server sends to the webhooks, and which of them it refuses while bayplan is down.

Only queued work fails closed, and never in kube-system or bayplan's own namespace. No rule covers a deletion, a status,
or an object that is being deleted, so finalizers can always be removed.
"""

import json
from collections.abc import Iterable
from urllib.parse import urlsplit

from bayplan.controllers.frontends.registry import enabled_front_ends
from bayplan.controllers.routing.lookups import queued_kinds
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.queues import LIMITS
from bayplan.frontends.users import USER_INFO
from bayplan.install.parts import NAME
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import GROUP, PARENT_KINDS
from bayplan.model.selectors import Operator, Requirement, Selector
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json
from bayplan.objects.webhook_entries import NOT_DELETING, changed, hook, outside_system

MUTATE, VALIDATE, CONVERT = "/mutate", "/validate", "/convert"

QUEUE_KINDS = (kinds.TOPOLOGY, kinds.RESOURCE_FLAVOR, kinds.COHORT, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)
GUARDED_LABELS = (labels.QUEUE, labels.TIME_LIMIT, labels.PREBUILT)  # these cannot change while a job runs

_LABELLED: Selector = (Requirement(labels.QUEUE, Operator.EXISTS),)
_UNLABELLED: Selector = (Requirement(labels.QUEUE, Operator.DOES_NOT_EXIST),)
_SPEC_CHANGED = "object.?spec != oldObject.?spec"


def client_config(settings: Settings, url: str | None, path: str) -> Json:
    """Raises InputError."""
    if url is None:
        return {"service": {"namespace": settings.namespace, "name": settings.certificates.service, "path": path}}
    try:
        parts = urlsplit(url)
        sound = parts.scheme == "https" and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        sound = False
    if not sound or parts.path.strip("/") or parts.query or parts.fragment:
        raise InputError(f"--webhook-url must look like https://HOST:PORT, not {url!r}")
    return {"url": f"https://{parts.netloc}{path}"}


def webhook_configurations(settings: Settings, url: str | None, account: str) -> list[Json]:
    """`account` is the user name that bayplan has in the cluster."""

    def served(path: str, entries: Iterable[Json]) -> list[Json]:
        return [each | {"clientConfig": client_config(settings, url, path)} for each in entries if each["rules"]]

    mutating = served(MUTATE, _mutating(settings))
    for front_end in enabled_front_ends(settings):
        mutating += served(f"/{front_end.name}", front_end.webhook_rules(settings))
    return [
        manifest(kinds.MUTATING, NAME, webhooks=mutating),
        manifest(kinds.VALIDATING, NAME, webhooks=served(VALIDATE, _validating(settings, account))),
    ]


def _mutating(settings: Settings) -> list[Json]:
    queued, managed, anywhere = queued_kinds(settings), settings.managed_namespaces, outside_system(settings)
    work, parents = queued - {kinds.POD}, queued & PARENT_KINDS.keys()
    opted_in = any(each.operator in (Operator.IN, Operator.EXISTS) for each in managed)
    pods_held = opted_in and settings.manage_unlabelled and kinds.POD in queued
    other_pods = _UNLABELLED if kinds.POD in queued else ()
    # A Job's pods that name this scheduler need nothing, and they are most of what a busy cluster creates.
    routed = f"object.spec.?schedulerName.orValue('') in {json.dumps(settings.scheduler_names)}"
    of_job = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Job')"
    unrouted = f"object.spec.?nodeName.orValue('') == '' && !({routed} && {of_job})"
    edited = f"{NOT_DELETING} && ({_SPEC_CHANGED} || {changed('labels', [labels.QUEUE, labels.PRIORITY_CLASS])})"
    return [
        hook("queued", queued, "CREATE", anywhere, _LABELLED, closed=True),
        hook("queued-parents", parents, "UPDATE", anywhere, _LABELLED, edited, closed=True),
        hook("other-jobs", work, "CREATE", managed, _UNLABELLED, closed=opted_in or settings.manage_unlabelled),
        hook("other-pods", [kinds.POD], "CREATE", managed, other_pods, unrouted, closed=pods_held),
    ]


def _validating(settings: Settings, account: str) -> list[Json]:
    queued, anywhere = queued_kinds(settings), outside_system(settings)
    jobs = queued & JOB_KINDS.keys()
    switches = sorted({"".join(f".?{step}" for step in how.suspend) for how in JOB_KINDS.values()})
    resumed = [f"oldObject{path}.orValue(false) && !object{path}.orValue(false)" for path in switches]
    by_user = f"{NOT_DELETING} && request.userInfo.username != {json.dumps(account)}"
    user = f".metadata.?annotations[?'{USER_INFO}']"
    renamed = f"object{user} != oldObject{user}"
    marks = [
        renamed,
        changed("labels", [*GUARDED_LABELS, labels.PRIORITY_CLASS, GROUP]),
        changed("annotations", [labels.PREBUILT, labels.ELASTIC, labels.GATED_BY, GROUP]),
    ]
    job_edit = f"{by_user} && ({' || '.join([*resumed, *marks])})"
    pod_edit = f"{by_user} && ({' || '.join(marks)})"
    parent_edit = f"{by_user} && ({renamed} || {changed('labels', [labels.QUEUE])})"
    limits = f".metadata.?annotations[?'{LIMITS}']"
    queue_edit = f"{NOT_DELETING} && (oldObject == null || {_SPEC_CHANGED} || object{limits} != oldObject{limits})"
    unlabelled = jobs if settings.manage_unlabelled else ()
    return [
        hook("queued-jobs", jobs, "UPDATE", anywhere, _LABELLED, job_edit, closed=True),
        hook("other-jobs", unlabelled, "UPDATE", settings.managed_namespaces, _UNLABELLED, job_edit, closed=True),
        hook("queued-pods", queued & {kinds.POD}, "UPDATE", anywhere, _LABELLED, pod_edit, closed=True),
        hook("queued-parents", queued & PARENT_KINDS.keys(), "UPDATE", anywhere, _LABELLED, parent_edit, closed=True),
        hook("queues", QUEUE_KINDS, "CREATE UPDATE", (), (), queue_edit, closed=False),
    ]
