"""What KubeRay writes on a cluster's pods when its batch scheduler is YuniKorn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from bayplan.frontends.yunikorn import keys
from bayplan.model.settings import YUNIKORN
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Meta, decode
from bayplan.objects.pods import PodObject
from bayplan.objects.requests import thousandths

GANG = "ray.io/gang-scheduling-enabled"  # whatever its value
_PASSED_ON = {keys.APP_ID: keys.OLD_APP_ID, keys.QUEUE: keys.OLD_QUEUE}


class TaskGroup(NamedTuple):
    name: str
    members: int
    template: Json


def for_batch_scheduler(job: Meta, template: Json, group: str, groups: Sequence[TaskGroup]) -> Json:
    """The operator's flags cannot be seen, so a job that names YuniKorn is taken to be for it. Raises FieldError."""
    labels = {new: job.labels[old] for old, new in _PASSED_ON.items() if job.labels.get(old)}
    if not labels and found_at(template, ("spec", "schedulerName")) != YUNIKORN:
        return template
    annotations = {}
    if GANG in job.labels:
        text = job.annotations.get(keys.TASK_GROUPS) or msgspec.json.encode([_spelt(each) for each in groups]).decode()
        annotations = {keys.TASK_GROUPS: text, keys.TASK_GROUP_NAME: group}
    changes = {"metadata": {"labels": labels, "annotations": annotations}, "spec": {"schedulerName": YUNIKORN}}
    marked: Json = merged(template, changes)
    return marked


def spell_thousandths(total: Mapping[str, int]) -> dict[str, str]:
    return {name: f"{size}m" if size % 1000 else str(size // 1000) for name, size in total.items()}


def _spelt(group: TaskGroup) -> Json:
    total: Counter[str] = Counter()
    for each in decode(msgspec.json.encode(group.template), PodObject).spec.containers:
        total.update(thousandths(each.resources.limits | each.resources.requests, "resources"))
    given = {key: found_at(group.template, ("spec", key)) for key in ("nodeSelector", "tolerations", "affinity")}
    spelt = {"name": group.name, "minMember": group.members, "minResource": spell_thousandths(total)}
    return spelt | {key: value for key, value in given.items() if value}
