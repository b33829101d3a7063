"""How to run a gang's pods some at a time, in the terms of its own kind of job."""

from bayplan.jobs.pod_marks import GROUP, PARENT, PARENT_KINDS
from bayplan.model.refusals import Refusal
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.words import pods


def sort_of(kind: Kind, meta: Meta) -> str:
    """What its user made. A gang of pods is that of their parent, a plain pod group, or a YuniKorn application."""
    if kind is not kinds.POD:
        return kind.name
    parent = next((each.name for each, name in PARENT_KINDS.items() if name == meta.annotations.get(PARENT)), None)
    return parent or ("PodGroup" if GROUP in meta.labels or GROUP in meta.annotations else "Application")


def some_at_a_time(gang: Refusal, kind: str) -> str:
    """For a gang that the nodes can never hold at once, though they would with `count` pods in the set `where`.

    Where that names no set, it goes for each.
    """
    most, name = f"{gang.count:,}", gang.where
    match kind:
        case "Job":
            shrink = f'annotate it with kueue.x-k8s.io/job-min-parallelism: "{gang.count}"'
            return f"run {most} at a time: {shrink}, or set its parallelism to {most} and keep its completions"
        case "JobSet":
            which = f"replicated Job {name}" if name else "each replicated Job"
            return f"keep the completions of {which}, and lower its parallelism times replicas to {most} or less"
        case "RayCluster" | "RayJob":
            which = f"worker group {name}" if name else "each worker group"
            return f"lower replicas and minReplicas of {which}, to make at most {pods(gang.count)}"
        case "TrainJob":
            return f"set trainer.numNodes to {most} or less, as its pods must all run together"
        case "MPIJob" | "PyTorchJob" | "TFJob" | "XGBoostJob" | "PaddleJob" | "JAXJob":
            return f"set its {name or 'worker'} replicas to {most} or less, as its pods must all run together"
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
            return f"run at most {most} pods{name and f' of {name}'} at a time"
