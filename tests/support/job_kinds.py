"""A small job of each kind with a CRD, as users write them. Every pod takes one GPU."""

from bayplan.jobs.appwrapper import APP_WRAPPER
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.kubeflow import JAX_JOB, LAYOUTS, MPI_JOB, PADDLE_JOB, PYTORCH_JOB, TF_JOB, XGBOOST_JOB
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.jobs.rayservice import RAY_SERVICE
from bayplan.jobs.spark import SPARK_APPLICATION
from bayplan.jobs.trainjob import CLUSTER_TRAINING_RUNTIME, TRAIN_JOB
from bayplan.objects import kinds
from tests.support import jobs as basics
from tests.support.jobs import pod_spec

STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def queue(**given):
    """With CPU and memory to spare, since Spark always requests them."""
    cluster_queue, local_queue = basics.queue(**given)
    (group,) = cluster_queue["spec"]["resourceGroups"]
    group["coveredResources"] += ["cpu", "memory"]
    group["flavors"][0]["resources"] += [{"name": name, "nominalQuota": "1Ti"} for name in ("cpu", "memory")]
    return [cluster_queue, local_queue]


def template(**spec):
    return {"spec": pod_spec(1, **spec)}


def manifest(kind, name, spec, queue="team", **annotations):
    meta = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue} if queue else {}}
    if annotations:
        meta["annotations"] = {f"bayplan.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": meta, "spec": spec}


def replicated(name, pods=1, step=None, **fields):
    job = {"spec": {"parallelism": pods, "completions": pods, "template": template()}}
    return {"name": name, "template": job | ({"metadata": {"labels": {STEP: step}}} if step else {}), **fields}


def after(**stages):
    return {"dependsOn": [{"name": name, "status": status} for name, status in stages.items()]}


def leader_worker_set(name="j", replicas=1, **group):
    group = {"workerTemplate": template()} | {key: value for key, value in group.items() if value}
    return manifest(kinds.LEADER_WORKER_SET, name, {"replicas": replicas, "leaderWorkerTemplate": group})


def job_set(name="j", **given):
    workers = replicated("workers", replicas=2, dependsOn=[{"name": "driver", "status": "Ready"}])
    return manifest(JOB_SET, name, {"suspend": True, "replicatedJobs": [replicated("driver"), workers]}, **given)


def kubeflow(kind, name="j", **given):
    first, last = LAYOUTS[kind].types[0], "Worker"
    replicas = {last: {"replicas": 2, "template": template()}}
    replicas |= {first: {"template": template()}} if first != last else {}
    spec = {"runPolicy": {"suspend": True}, LAYOUTS[kind].field: replicas}
    spec |= {"launcherCreationPolicy": "WaitForWorkersReady"} if kind is MPI_JOB else {}
    return manifest(kind, name, spec, **given)


def runtime(name="torch", kind=CLUSTER_TRAINING_RUNTIME, jobs=None, **policy):
    node = replicated("node", step="trainer")
    node["template"]["spec"]["template"]["spec"]["containers"][0]["name"] = "node"
    spec = {"mlPolicy": {"numNodes": 1, **policy}, "template": {"spec": {"replicatedJobs": jobs or [node]}}}
    return manifest(kind, name, spec, queue=None)


def train_job(name="j", **given):
    spec = {"suspend": True, "runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 3}}
    return manifest(TRAIN_JOB, name, spec, **given)


def ray_group(**fields):
    return {"groupName": "gpus", "minReplicas": 0, "maxReplicas": 9, "template": template(), **fields}


def _ray(workers):
    group = ray_group(replicas=workers)
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]}


def ray_cluster(name="j", **given):
    return manifest(RAY_CLUSTER, name, {"suspend": True, **_ray(2)}, **given)


def ray_job(name="j", **given):
    spec = {"suspend": True, "shutdownAfterJobFinishes": True, "rayClusterSpec": _ray(1)}
    return manifest(RAY_JOB, name, spec | {"submitterPodTemplate": template()}, **given)


def ray_service(name="j", **given):
    return manifest(RAY_SERVICE, name, {"rayClusterConfig": {"suspend": True, **_ray(2)}}, **given)


def spark(name="j", **given):
    role = {"memory": "512m", "gpu": {"name": "nvidia.com/gpu", "quantity": 1}, "schedulerName": "bayplan"}
    spec = {"suspend": True, "type": "Scala", "sparkVersion": "4.0.0", "mainApplicationFile": "local:///pi.jar"}
    return manifest(SPARK_APPLICATION, name, spec | {"driver": role, "executor": role | {"instances": 2}}, **given)


def wrapper(name, *objects, **given):
    return manifest(
        APP_WRAPPER, name, {"suspend": True, "components": [{"template": each} for each in objects]}, **given
    )


def app_wrapper(name="j", **given):
    """What it wraps names a queue too, and must not be charged again."""
    inner = kubeflow(PYTORCH_JOB, f"{name}-inner")
    del inner["spec"]["runPolicy"]
    return wrapper(name, inner, **given)


def job_of(kind, name="j", **given):
    makers = {
        JOB_SET: job_set,
        TRAIN_JOB: train_job,
        RAY_JOB: ray_job,
        RAY_CLUSTER: ray_cluster,
        RAY_SERVICE: ray_service,
        SPARK_APPLICATION: spark,
        APP_WRAPPER: app_wrapper,
    }
    return makers[kind](name, **given) if kind in makers else kubeflow(kind, name, **given)


POD_SETS = {
    JOB_SET: {"driver": 1, "workers": 2},
    MPI_JOB: {"launcher": 1, "worker": 2},
    PYTORCH_JOB: {"master": 1, "worker": 2},
    TF_JOB: {"chief": 1, "worker": 2},
    XGBOOST_JOB: {"master": 1, "worker": 2},
    PADDLE_JOB: {"master": 1, "worker": 2},
    JAX_JOB: {"worker": 2},
    TRAIN_JOB: {"node": 3},
    RAY_JOB: {"head": 1, "gpus": 1, "submitter": 1},
    RAY_CLUSTER: {"head": 1, "gpus": 2},
    RAY_SERVICE: {"head": 1, "gpus": 2},
    SPARK_APPLICATION: {"driver": 1, "executor": 2},
    APP_WRAPPER: {"j-0": 1, "j-1": 2},
}
