"""How to run a gang's pods some at a time, in the terms of its own kind of job."""

from bayplan.formats import kinds
from bayplan.formats.jobs.pod_marks import GROUP, PARENT, PARENT_KINDS
from bayplan.formats.meta import Kind, Meta
from bayplan.model.refusals import Refusal


def sort_of(kind: Kind, meta: Meta) -> str:
    """What its user made. A gang of pods is that of their parent, a plain pod group, or a YuniKorn application."""
    if kind is not kinds.POD:
        return kind.name
    parent = next((each.name for each, name in PARENT_KINDS.items() if name == meta.annotations.get(PARENT)), None)
    return parent or ("PodGroup" if GROUP in meta.labels or GROUP in meta.annotations else "Application")


def some_at_a_time(gang: Refusal, kind: str) -> str:
    """For a gang that the nodes can never hold at once, though they would with `count` pods in the set `where`."""
    most, name = f"{gang.count:,}", gang.where
    match kind:
        case "Job":
            shrink = f'annotate it with kueue.x-k8s.io/job-min-parallelism: "{gang.count}"'
            return f"run {most} at a time: {shrink}, or set its parallelism to {most} and keep its completions"
        case "JobSet":
            limit = f"so that at most {most} of its pods run at a time over all replicas"
            return f"lower the parallelism of its replicated Job{name and f' {name}'} {limit}, and keep the completions"
        case "RayCluster" | "RayJob":
            return (
                f"lower replicas and minReplicas of its worker group{name and f' {name}'} to make {most} pods at most"
            )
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
            return f"set minCount of its pod set{name and f' {name}'} to {most} or less"
        case "Application":
            return (
                f"set minMember of its task group{name and f' {name}'} to {most} or less; further pods then take turns"
            )
        case _:
            return f"run at most {most} pods{name and f' of {name}'} at a time"
