"""How to run a gang's pods some at a time, in the terms of its own kind of job."""

from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.base import run_fewer
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import GROUP, PARENT, PARENT_KINDS
from bayplan.model.refusals import OF_POD_GROUP, Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Meta

_ADVICE = {kind.name: each.advice for kind, each in JOB_KINDS.items()}


def sort_of(kind: Kind, meta: Meta) -> str:
    """The kind of job that the user submitted. For pods: their parent's kind, "PodGroup" or "Application"."""
    if kind is not kinds.POD:
        return kind.name
    parent = next((each.name for each, name in PARENT_KINDS.items() if name == meta.annotations.get(PARENT)), None)
    return parent or ("PodGroup" if GROUP in meta.labels or GROUP in meta.annotations else "Application")


def some_at_a_time(gang: Refusal, kind: str) -> str:
    """Advice for a gang that never fits, but would with `gang.count` pods in the pod set `gang.where`.

    If `gang.where` is empty, the count applies to every pod set.
    """
    most, name = f"{gang.count:,}", gang.where
    if gang.cause == OF_POD_GROUP:
        minimum = "minAvailable" if kind == volcano.JOB.name else "PodGroup's minimum"
        return f"lower its {minimum} to {most} {f'{name} pods' if name else 'pods of each sort'} or fewer"
    match kind:
        case "StatefulSet":
            return f"set its replicas to {most} or less, or make it a Deployment, whose pods are queued one by one"
        case "LeaderWorkerSet":
            return f"lower leaderWorkerTemplate.size until a group has at most {most} {name or 'such'} pods"
        case "PodGroup":
            return f"submit its pods without {GROUP}, so that each is queued alone"
        case "Workload":
            return f"set minCount of {f'pod set {name}' if name else 'each pod set'} to {most} or less"
        case "Application":
            return f"set minMember of {f'task group {name}' if name else 'each task group'} to {most} or less"
        case _:
            return _ADVICE.get(kind, run_fewer)(gang)
