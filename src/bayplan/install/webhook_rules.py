"""Which requests the API server sends to the webhooks, and which of them it refuses while bayplan is down.

Only queued work fails closed, and never in kube-system or bayplan's own namespace. No rule covers a deletion, a status,
or an object that is being deleted, so finalizers can always be removed.
"""

import json
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from bayplan.controllers.routing.lookups import queued_kinds
from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.queues import LIMITS
from bayplan.frontends.users import USER_INFO
from bayplan.frontends.yunikorn.config_maps import NAMES
from bayplan.frontends.yunikorn.keys import FIXED
from bayplan.install.parts import NAME
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import GROUP, PARENT_KINDS
from bayplan.model.selectors import Operator, Requirement, Selector
from bayplan.model.settings import NAMESPACE_NAME, YUNIKORN, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_owners import TEMPLATES

MUTATE, VALIDATE, CONVERT, AS_YUNIKORN = "/mutate", "/validate", "/convert", "/yunikorn"


QUEUE_KINDS = (kinds.TOPOLOGY, kinds.RESOURCE_FLAVOR, kinds.COHORT, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE)
GUARDED_LABELS = (labels.QUEUE, labels.TIME_LIMIT, labels.PREBUILT)  # these cannot change while a job runs

_LABELLED: Selector = (Requirement(labels.QUEUE, Operator.EXISTS),)
_UNLABELLED: Selector = (Requirement(labels.QUEUE, Operator.DOES_NOT_EXIST),)
_STAYING = "!has(object.metadata.deletionTimestamp)"
_SPEC_CHANGED = "object.?spec != oldObject.?spec"
_CLOSED_SECONDS, _OPEN_SECONDS = 10, 3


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
    made = []
    for kind, path, hooks in (
        (kinds.MUTATING, MUTATE, _mutating(settings)),
        (kinds.VALIDATING, VALIDATE, _validating(settings, account)),
    ):
        reached = [hook | {"clientConfig": client_config(settings, url, path)} for hook in hooks if hook["rules"]]
        if kind is kinds.MUTATING and settings.as_yunikorn:
            reached += (
                hook | {"clientConfig": client_config(settings, url, AS_YUNIKORN)} for hook in _yunikorn(settings)
            )
        made.append(manifest(kind, NAME, webhooks=reached))
    return made


def _mutating(settings: Settings) -> list[Json]:
    queued, managed, anywhere = queued_kinds(settings), settings.managed_namespaces, _outside_system(settings)
    work, parents = queued - {kinds.POD}, queued & PARENT_KINDS.keys()
    opted_in = any(each.operator in (Operator.IN, Operator.EXISTS) for each in managed)
    pods_held = opted_in and settings.manage_unlabelled and kinds.POD in queued
    # A Job's pods that name this scheduler need nothing, and they are most of what a busy cluster creates.
    routed = f"object.spec.?schedulerName.orValue('') in {json.dumps(settings.scheduler_names)}"
    of_job = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Job')"
    unrouted = f"object.spec.?nodeName.orValue('') == '' && !({routed} && {of_job})"
    edited = f"{_STAYING} && ({_SPEC_CHANGED} || {_labels_changed([labels.QUEUE, labels.PRIORITY_CLASS])})"
    return [
        _hook("queued", queued, "CREATE", anywhere, _LABELLED, closed=True),
        _hook("queued-parents", parents, "UPDATE", anywhere, _LABELLED, edited, closed=True),
        _hook("other-jobs", work, "CREATE", managed, _UNLABELLED, closed=opted_in or settings.manage_unlabelled),
        _hook(
            "other-pods",
            [kinds.POD],
            "CREATE",
            managed,
            () if kinds.POD not in queued else _UNLABELLED,
            unrouted,
            closed=pods_held,
        ),
    ]


def _yunikorn(settings: Settings) -> Iterator[Json]:
    """Only what names the scheduler fails closed. An edit matters if it touches the user or what is FIXED."""
    by_path: dict[tuple[str, ...], list[Kind]] = {}
    for kind, path in TEMPLATES.items():
        by_path.setdefault(path, []).append(kind)
    outside = (*_outside_system(settings), Requirement(NAMESPACE_NAME, Operator.NOT_IN, (settings.yunikorn_namespace,)))
    for name, (path, covered) in zip(("pods", "templates", "schedules"), by_path.items(), strict=True):
        template = "".join(f".?{step}" for step in path)
        user = f"{template}.?metadata.?annotations[?'{USER_INFO}']"
        created_or_renamed = f"oldObject == null || object{user} != oldObject{user}"
        matters = f"{_STAYING} && ({created_or_renamed})"
        moved = " || ".join(_changed(where, keys) for where, keys in FIXED.items())
        guarded = (
            matters if path else f"{_STAYING} && ({created_or_renamed} || has(oldObject.spec.nodeName) && ({moved}))"
        )
        named = f"object{template}.?spec.?schedulerName.orValue('') == '{YUNIKORN}'"
        yield _hook(f"yunikorn-{name}", covered, "CREATE UPDATE", outside, (), f"{guarded} && {named}", closed=True)
        others = f"{matters} && !({named})"
        yield _hook(f"yunikorn-other-{name}", covered, "CREATE UPDATE", outside, (), others, closed=False)
    home = (Requirement(NAMESPACE_NAME, Operator.IN, (settings.yunikorn_namespace,)),)
    queues = f"{_STAYING} && request.name in {json.dumps(NAMES)}"
    yield _hook("yunikorn-queues", [kinds.CONFIG_MAP], "CREATE UPDATE", home, (), queues, closed=False)


def _validating(settings: Settings, account: str) -> list[Json]:
    queued, anywhere = queued_kinds(settings), _outside_system(settings)
    jobs = queued & JOB_KINDS.keys()
    switches = sorted({"".join(f".?{step}" for step in JOB_KINDS[kind].suspend) for kind in jobs})
    resumed = [f"oldObject{path}.orValue(false) && !object{path}.orValue(false)" for path in switches]
    by_user = f"{_STAYING} && request.userInfo.username != {json.dumps(account)}"
    user = f".metadata.?annotations[?'{USER_INFO}']"
    renamed = f"object{user} != oldObject{user}"
    marks = [
        renamed,
        _labels_changed([*GUARDED_LABELS, labels.PRIORITY_CLASS, GROUP]),
        _changed("annotations", [labels.PREBUILT, labels.ELASTIC, labels.GATED_BY, GROUP]),
    ]
    job_edit = f"{by_user} && ({' || '.join([*resumed, *marks])})"
    pod_edit = f"{by_user} && ({' || '.join(marks)})"
    parent_edit = f"{by_user} && ({renamed} || {_labels_changed([labels.QUEUE])})"
    limits = f".metadata.?annotations[?'{LIMITS}']"
    queue_edit = f"{_STAYING} && (oldObject == null || {_SPEC_CHANGED} || object{limits} != oldObject{limits})"
    unlabelled = jobs if settings.manage_unlabelled else ()
    return [
        _hook("queued-jobs", jobs, "UPDATE", anywhere, _LABELLED, job_edit, closed=True),
        _hook("other-jobs", unlabelled, "UPDATE", settings.managed_namespaces, _UNLABELLED, job_edit, closed=True),
        _hook("queued-pods", queued & {kinds.POD}, "UPDATE", anywhere, _LABELLED, pod_edit, closed=True),
        _hook(
            "queued-parents",
            queued & PARENT_KINDS.keys(),
            "UPDATE",
            anywhere,
            _LABELLED,
            parent_edit,
            closed=True,
        ),
        _hook("queues", QUEUE_KINDS, "CREATE UPDATE", (), (), queue_edit, closed=False),
    ]


def _outside_system(settings: Settings) -> Selector:
    return (Requirement(NAMESPACE_NAME, Operator.NOT_IN, tuple(sorted({"kube-system", settings.namespace}))),)


def _labels_changed(keys: Iterable[str]) -> str:
    return _changed("labels", keys)


def _changed(where: str, keys: Iterable[str]) -> str:
    return " || ".join(f"object.metadata.?{where}[?'{key}'] != oldObject.metadata.?{where}[?'{key}']" for key in keys)


def _hook(
    name: str,
    covered: Iterable[Kind],
    operations: str,
    namespaces: Selector,
    objects: Selector,
    condition: str = "",
    *,
    closed: bool,
) -> Json:
    plurals: dict[tuple[str, str], list[str]] = {}
    for kind in sorted(covered, key=lambda kind: (kind.api_version, kind.plural)):
        plurals.setdefault((kind.group, kind.api_version.rpartition("/")[2]), []).append(kind.plural)
    return {
        "name": f"{name}.bayplan.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail" if closed else "Ignore",
        "timeoutSeconds": _CLOSED_SECONDS if closed else _OPEN_SECONDS,
        "rules": [
            {"apiGroups": [group], "apiVersions": [version], "resources": names, "operations": operations.split()}
            for (group, version), names in plurals.items()
        ],
        "namespaceSelector": _spelt(namespaces),
        "objectSelector": _spelt(objects),
    } | ({"matchConditions": [{"name": "matters", "expression": condition}]} if condition else {})


def _spelt(selector: Selector) -> Json:
    expressions = [
        {"key": each.key, "operator": each.operator.value} | ({"values": list(each.values)} if each.values else {})
        for each in selector
    ]
    return {"matchExpressions": expressions} if expressions else {}
