"""What the Spark operator writes for the `batchScheduler` of an application that has no queue label."""

from collections.abc import Sequence

import msgspec

from bayplan.frontends.podgroups import coscheduling
from bayplan.frontends.volcano import keys as volcano
from bayplan.frontends.yunikorn import keys as yunikorn
from bayplan.jobs.custom import Role
from bayplan.jobs.spark_pods import SparkSpec
from bayplan.jobs.spark_resources import DRIVER
from bayplan.model.quantity import CPU, amount, spell
from bayplan.model.settings import YUNIKORN
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json, Kind, Meta
from bayplan.objects.pod_group_names import COSCHEDULING_LABEL

_PLACING = ("nodeSelector", "tolerations", "affinity")


def pod_marks(app: Meta, spec: SparkSpec, roles: Sequence[Role], role: str) -> Json:
    """The labels and annotations that it adds to one role's pods."""
    if group := pod_group(app, spec, roles):
        name = group[1]["metadata"]["name"]
        if group[0] is volcano.POD_GROUP:
            return {"annotations": {volcano.GROUP_NAME: name}}
        return {"labels": {COSCHEDULING_LABEL: name}}
    if spec.batch_scheduler != YUNIKORN:
        return {}
    annotations = {yunikorn.TASK_GROUP_NAME: f"spark-{role}"}
    if role == DRIVER:
        annotations[yunikorn.TASK_GROUPS] = msgspec.json.encode([_task_group(r) for r in roles if r.pods]).decode()
    queue = spec.batch_scheduler_options.queue
    return {"labels": {yunikorn.OLD_QUEUE: queue} if queue else {}, "annotations": annotations}


def pod_group(app: Meta, spec: SparkSpec, roles: Sequence[Role]) -> tuple[Kind, Json] | None:
    """Its minimum is the driver alone. Any other name than Volcano's and YuniKorn's is taken for a kube-scheduler's.

    The operator reads `512m` of memory as half a byte and cannot read `2g`, so only CPU counts in `minResources`.
    """
    if spec.batch_scheduler in (None, "", YUNIKORN):
        return None
    options, cpu = spec.batch_scheduler_options, sum(r.pods * amount(CPU, _requests(r)[CPU]) for r in roles)
    fields: Json = {"minMember": 1, "minResources": {CPU: spell(CPU, cpu)}}
    kind, name = coscheduling.POD_GROUP, f"{app.name}-pg"
    if spec.batch_scheduler == volcano.VOLCANO:
        given = {"queue": options.queue, "priorityClassName": options.priority_class_name}
        fields |= {key: value for key, value in (given | {"minResources": options.resources}).items() if value}
        kind, name = volcano.POD_GROUP, f"spark-{name}"
    return kind, manifest(kind, name, app.namespace, spec=fields)


def _task_group(role: Role) -> Json:
    placing = {key: value for key, value in role.template["spec"].items() if key in _PLACING}
    return {"name": f"spark-{role.name}", "minMember": role.pods, "minResource": _requests(role)} | placing


def _requests(role: Role) -> Json:
    """The operator counts Spark's own container, and no sidecar."""
    requests: Json = role.template["spec"]["containers"][0]["resources"]["requests"]
    return requests
