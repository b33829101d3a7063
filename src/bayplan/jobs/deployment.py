"""The apps/v1 Deployment: each of its pods is queued by itself."""

from bayplan.jobs.hold import HOLD
from bayplan.jobs.replicas import Parent
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Meta, Object, decode


def read_deployment(data: Encoded) -> Parent:
    meta = decode(data, Object).metadata
    hold = {HOLD: meta.annotations[HOLD]} if HOLD in meta.annotations else {}
    return Parent(kinds.DEPLOYMENT, Meta(meta.name, meta.namespace, meta.uid, labels=meta.labels, annotations=hold))


def deployment_of(pod: Meta) -> str:
    """The name of the pod's Deployment, if any. A ReplicaSet is named after it and the template's hash."""
    owner, suffix = pod.controller, f"-{pod.labels.get('pod-template-hash')}"
    named_after = owner and owner.kind == "ReplicaSet" and owner.name.endswith(suffix)
    return owner.name.removesuffix(suffix) if owner and named_after else ""
