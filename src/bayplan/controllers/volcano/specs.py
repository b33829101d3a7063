"""What a PodGroup, or the Job that it was made for, asks of the gang."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.podgroups.spec import GroupSpec, Role
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.jobs import VolcanoJob
from bayplan.frontends.volcano.pod_groups import PodGroup, task_of
from bayplan.frontends.volcano.unhonoured import Unhonoured, in_pod, in_requests
from bayplan.model.refusals import Code, Refusal
from bayplan.model.settings import DEFAULT_SCHEDULER
from bayplan.objects.defaulting import MissingReference
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside
from bayplan.objects.pod_facts import PodFacts


def has_failed(pod: PodFacts) -> bool:
    """Volcano's controller makes no pod in place of such a one."""
    return pod.phase == "Failed" and not pod.deleted


def group_spec(context: Context, group: PodGroup, pods: Iterable[PodFacts]) -> GroupSpec:
    spec = GroupSpec(
        keys.POD_GROUP,
        group.metadata,
        group.min_member,
        tuple(Role(*each) for each in sorted(group.min_task_member.items())),
        queue=group.queue,
        priority=_priority(context, group.priority_class),
    )
    return _reported(spec, group.problem, [*group.unhonoured, *(each for pod in pods for each in in_pod(pod))])


def job_spec(context: Context, job: VolcanoJob, pods: Iterable[PodFacts]) -> GroupSpec:
    """With a template for each task, so that it is admitted before it has pods. Not so for another scheduler's."""
    priority = _priority(context, job.spec.priority_class_name)
    spec = GroupSpec(keys.JOB, job.metadata, 0, queue=job.spec.queue, priority=priority)
    if job.problem or job.is_ending:
        return _reported(spec, job.problem, ())
    templates, namespace = {}, job.metadata.namespace
    try:
        for index, task in enumerate(job.spec.tasks):
            with inside(f"spec.tasks[{index}].template"):
                templates[task.name] = context.templates.read(msgspec.json.encode(job.pod_template(task)), namespace)
    except FieldError as error:
        return _reported(spec, str(error), ())
    except MissingReference as missing:
        return replace(spec, obstacle=Refusal(Code.MISSING, missing.what))
    failed = Counter(task_of(pod.metadata) for pod in pods if has_failed(pod))
    counts = job.gang({name: each.priority or 0 for name, (_, each) in templates.items()}, failed)
    roles, unhonoured = [], list(job.unhonoured)
    for index, task in enumerate(job.spec.tasks):
        pod, given = templates[task.name]
        unhonoured += in_requests(name for name, _ in pod.shape.requests)
        if (scheduler := given.scheduler_name or DEFAULT_SCHEDULER) not in context.settings.scheduler_names:
            unhonoured.append(Unhonoured(f"spec.tasks[{index}]", f"the queue of pods that {scheduler} places"))
        elif counts[task.name]:
            roles.append(Role(task.name, counts[task.name], pod, patient=bool(task.depends_on.name)))
    may_preempt = all(given.preemption_policy != "Never" for _, given in templates.values())
    spec = replace(spec, minimum=sum(role.minimum for role in roles), roles=tuple(roles), may_preempt=may_preempt)
    return _reported(spec, "", unhonoured)


def _priority(context: Context, name: str) -> int:
    """A class that does not exist counts as none."""
    try:
        return context.defaults.priority(name)
    except MissingReference:
        return context.defaults.priority("")


def _reported(spec: GroupSpec, problem: str, unhonoured: Sequence[Unhonoured]) -> GroupSpec:
    why = problem or next((str(each) for each in unhonoured if each.required), "")
    obstacle = Refusal(Code.INVALID, why) if why else None
    return replace(spec, obstacle=obstacle, ignored=tuple(dict.fromkeys(map(str, unhonoured))))
