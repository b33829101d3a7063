"""What the Spark operator writes for the `batchScheduler` of an application that has no queue label."""

from collections.abc import Sequence

import msgspec

from bayplan.frontends.volcano import keys as volcano
from bayplan.frontends.yunikorn import keys as yunikorn
from bayplan.jobs.custom import Role
from bayplan.jobs.made_groups import MadeGroup, coscheduling_group, volcano_group
from bayplan.jobs.spark_pods import SparkSpec
from bayplan.jobs.spark_resources import DRIVER
from bayplan.model.quantity import CPU, amount, spell
from bayplan.model.settings import YUNIKORN
from bayplan.objects.meta import Json, Meta

_PLACING = ("nodeSelector", "tolerations", "affinity")


def task_group_marks(spec: SparkSpec, roles: Sequence[Role], role: str) -> Json:
    """The labels and annotations that it adds to one role's pods for YuniKorn."""
    if spec.batch_scheduler != YUNIKORN:
        return {}
    annotations = {yunikorn.TASK_GROUP_NAME: f"spark-{role}"}
    if role == DRIVER:
        annotations[yunikorn.TASK_GROUPS] = msgspec.json.encode([_task_group(r) for r in roles if r.pods]).decode()
    queue = spec.batch_scheduler_options.queue
    return {"labels": {yunikorn.OLD_QUEUE: queue} if queue else {}, "annotations": annotations}


def pod_group(app: Meta, spec: SparkSpec, roles: Sequence[Role]) -> MadeGroup | None:
    """Its minimum is the driver alone. Any other name than Volcano's and YuniKorn's is taken for a kube-scheduler's.

    The operator reads `512m` of memory as half a byte and cannot read `2g`, so only CPU counts in `minResources`.
    """
    if spec.batch_scheduler in (None, "", YUNIKORN):
        return None
    options, cpu = spec.batch_scheduler_options, sum(r.pods * amount(CPU, _requests(r)[CPU]) for r in roles)
    fields: Json = {"minMember": 1, "minResources": {CPU: spell(CPU, cpu)}}
    if spec.batch_scheduler != volcano.VOLCANO:
        return coscheduling_group(app, f"{app.name}-pg", fields)
    fields |= {"queue": options.queue, "priorityClassName": options.priority_class_name}
    fields["minResources"] = options.resources or fields["minResources"]
    return volcano_group(app, f"spark-{app.name}-pg", fields)


def _task_group(role: Role) -> Json:
    placing = {key: value for key, value in role.template["spec"].items() if key in _PLACING}
    return {"name": f"spark-{role.name}", "minMember": role.pods, "minResource": _requests(role)} | placing


def _requests(role: Role) -> Json:
    """The operator counts Spark's own container, and no sidecar."""
    requests: Json = role.template["spec"]["containers"][0]["resources"]["requests"]
    return requests
