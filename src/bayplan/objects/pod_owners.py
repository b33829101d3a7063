"""Pods, and the built-in kinds that make pods, each with the path to its pod template."""

from bayplan.objects import kinds
from bayplan.objects.meta import Kind

_TEMPLATE = ("spec", "template")

TEMPLATES: dict[Kind, tuple[str, ...]] = {
    kinds.POD: (),
    kinds.DEPLOYMENT: _TEMPLATE,
    kinds.STATEFUL_SET: _TEMPLATE,
    kinds.JOB: _TEMPLATE,
    kinds.DAEMON_SET: _TEMPLATE,
    Kind("ReplicaSet", "apps/v1", "replicasets", namespaced=True): _TEMPLATE,
    Kind("ReplicationController", "v1", "replicationcontrollers", namespaced=True): _TEMPLATE,
    Kind("CronJob", "batch/v1", "cronjobs", namespaced=True): ("spec", "jobTemplate", *_TEMPLATE),
}
