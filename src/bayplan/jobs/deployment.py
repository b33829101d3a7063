"""The apps/v1 Deployment: each of its pods is queued by itself."""

from bayplan.jobs.replicas import Parent
from bayplan.objects import kinds
from bayplan.objects.meta import Encoded, Meta, Object, decode


def read_deployment(data: Encoded) -> Parent:
    meta = decode(data, Object).metadata
    return Parent(kinds.DEPLOYMENT, Meta(meta.name, meta.namespace, meta.uid, labels=meta.labels))


def deployment_of(pod: Meta) -> str:
    """Its name, or nothing. A Deployment names each ReplicaSet after itself and the hash of the template."""
    owner, suffix = pod.controller, f"-{pod.labels.get('pod-template-hash')}"
    return (
        owner.name.removesuffix(suffix) if owner and owner.kind == "ReplicaSet" and owner.name.endswith(suffix) else ""
    )
