"""The PodGroup that KubeRay makes when its batch scheduler is Volcano or scheduler-plugins."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.frontends.podgroups import coscheduling
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.base import template_requests
from bayplan.jobs.made_groups import MadeGroup, coscheduling_group, scheduler_named, volcano_group
from bayplan.jobs.ray_task_groups import GANG, spell_thousandths
from bayplan.objects.meta import Json, Meta

_SCHEDULER, _PRIORITY_CLASS = "ray.io/scheduler-name", "ray.io/priority-class-name"


def gang_scheduler(job: Meta, templates: Iterable[Json]) -> str:
    """The operator's flags cannot be seen, so a job that names a scheduler, or Volcano's queue, is taken for it."""
    if volcano.JOB_QUEUE in job.labels or job.labels.get(_SCHEDULER) == volcano.VOLCANO:
        return volcano.VOLCANO
    named = scheduler_named(templates)
    return "" if named == coscheduling.SCHEDULER_NAME and GANG not in job.labels else named


def pod_group(job: Meta, scheduler: str, pod_sets: Sequence[PodSetSpec], sizes: Mapping[str, int]) -> MadeGroup:
    """`sizes` are the cluster's pod sets. A submitter comes later, so it counts only in `minResources`."""
    minimum = sum(sizes.values())
    if scheduler != volcano.VOLCANO:
        return coscheduling_group(job, job.name, {"minMember": minimum})
    total: Counter[str] = Counter()
    for each in pod_sets:
        count = sizes.get(each.name, each.count)
        total.update({name: count * size for name, size in template_requests(bytes(each.template)).items()})
    mode = job.labels.get(volcano.NETWORK_MODE)
    spec = {
        "minMember": minimum,
        "minResources": spell_thousandths(+total),
        "queue": job.labels.get(volcano.JOB_QUEUE),
        "priorityClassName": job.labels.get(_PRIORITY_CLASS),
        "networkTopology": mode and {"mode": mode},
    }
    return volcano_group(job, f"ray-{job.name}-pg", spec, scheduler=scheduler, inherits=True)
