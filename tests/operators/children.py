"""What each operator makes for a job that is not suspended. `ready` counts the running pods that have some labels."""

import msgspec

from bayplan.jobs.appwrapper import APP_WRAPPER
from bayplan.jobs.base import OWN_LABELS
from bayplan.jobs.custom import pod_sets_of
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.kinds import JOB_KINDS, Index
from bayplan.jobs.kubeflow import JAX_JOB, MPI_JOB, MPI_JOB_V1, PADDLE_JOB, PYTORCH_JOB, TF_JOB, XGBOOST_JOB
from bayplan.jobs.made import COMPLETION_INDEX
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.jobs.rayservice import RAY_SERVICE
from bayplan.jobs.spark import SPARK_APPLICATION
from bayplan.jobs.trainjob import CLUSTER_TRAINING_RUNTIME, TRAIN_JOB
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at, reference_to
from bayplan.objects.merging import merged
from tests.support.jobs import pod_spec


def _labels(job):
    """By pod set, the labels of each pod, as the scheduler knows them but for those that a Job adds itself."""
    read = JOB_KINDS[Index(JOB_KINDS).get(job["apiVersion"], job["kind"])].read(msgspec.json.encode(job))
    pod_sets = pod_sets_of(read.roles())
    return {
        pod_set.name: [
            {
                key: value
                for key, value in read.pod_labels(pod_set, rank, {}).items()
                if key not in (*OWN_LABELS, COMPLETION_INDEX)
            }
            for rank in range(expected.most)
        ]
        for pod_set, expected in zip(pod_sets, read.expected(pod_sets, {}), strict=True)
    }


def _child(kind, name, spec, labels=None):
    return kind, {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec,
    }


def _pod(name, template, labels):
    kind, pod = _child(kinds.POD, name, template["spec"])
    return kind, pod | {"metadata": merged(template.get("metadata"), {"name": name, "labels": labels})}


def _job(name, spec, labels):
    return _child(kinds.JOB, name, merged(spec, {"template": {"metadata": {"labels": labels}}}), labels)


def job_set(job, ready, get):
    name, labels = job["metadata"]["name"], _labels(job)

    def is_ready(replicated):
        marks = {"jobset.sigs.k8s.io/jobset-name": name, "jobset.sigs.k8s.io/replicatedjob-name": replicated}
        return ready(marks) == len(labels[replicated])

    for each in job["spec"]["replicatedJobs"]:
        spec = each["template"]["spec"]
        if all(is_ready(on["name"]) for on in each.get("dependsOn", ())):
            for index, own in enumerate(labels[each["name"]][:: spec["parallelism"]]):
                yield _job(f"{name}-{each['name']}-{index}", spec, own)


def train_job(job, ready, get):
    spec = get(CLUSTER_TRAINING_RUNTIME, job["spec"]["runtimeRef"]["name"])["spec"]["template"]["spec"]
    (node,), nodes = spec["replicatedJobs"], job["spec"]["trainer"]["numNodes"]
    for patch in job["spec"].get("runtimePatches", ()):
        for each in patch["trainingRuntimeSpec"]["template"]["spec"].get("replicatedJobs", ()):
            node = merged(node, each)
    node = merged(node, {"template": {"spec": {"parallelism": nodes, "completions": nodes}}})
    yield _child(JOB_SET, job["metadata"]["name"], {"replicatedJobs": [node]})


def training_job(job, ready, get):
    name, labels = job["metadata"]["name"], _labels(job)
    (replicas,) = (value for key, value in job["spec"].items() if key.endswith("ReplicaSpecs"))
    for role, each in replicas.items():
        for index, own in enumerate(labels[role.lower()]):
            yield _pod(f"{name}-{role.lower()}-{index}", each["template"], own)


def mpi_job(job, ready, get):
    name, replicas, labels = job["metadata"]["name"], job["spec"]["mpiReplicaSpecs"], _labels(job)
    for index, own in enumerate(labels["worker"]):
        yield _pod(f"{name}-worker-{index}", replicas["Worker"]["template"], own)
    if job["spec"].get("launcherCreationPolicy") != "WaitForWorkersReady" or all(map(ready, labels["worker"])):
        yield _job(f"{name}-launcher", {"template": replicas["Launcher"]["template"]}, labels["launcher"][0])


def ray_cluster(job, ready, get):
    name, spec, labels = job["metadata"]["name"], job["spec"], _labels(job)
    yield _pod(f"{name}-head", spec["headGroupSpec"]["template"], labels["head"][0])
    for group in spec["workerGroupSpecs"]:
        for index, own in enumerate(labels[group["groupName"]]):
            yield _pod(f"{name}-{group['groupName']}-{index}", group["template"], own)


def ray_job(job, ready, get):
    name, spec = job["metadata"]["name"], job["spec"]
    cluster = spec["rayClusterSpec"]
    yield _child(RAY_CLUSTER, f"{name}-cluster", cluster, job["metadata"]["labels"])
    if ready({"ray.io/cluster": f"{name}-cluster"}) > sum(group["replicas"] for group in cluster["workerGroupSpecs"]):
        yield _job(name, {"template": spec["submitterPodTemplate"]}, {"ray.io/originated-from-cr-name": name})


def ray_service(job, ready, get):
    """A new Ray version gets a new cluster, beside the old one."""
    spec = job["spec"]["rayClusterConfig"]
    yield _child(
        RAY_CLUSTER, f"{job['metadata']['name']}-{spec.get('rayVersion', '0')}", spec, job["metadata"]["labels"]
    )


def spark(job, ready, get):
    """The driver, and once that runs the executors, which it controls. Each has its overhead of 384Mi."""
    name = job["metadata"]["name"]

    def pod(role, suffix=""):
        given = job["spec"][role]
        spec = pod_spec(1) | {
            key: given[key] for key in ("nodeSelector", "tolerations", "schedulerName") if key in given
        }
        spec["containers"][0]["resources"]["requests"] = {"cpu": "1", "memory": "896Mi"}
        marks = {key: given.get(key, {}) for key in ("labels", "annotations")}
        return _pod(
            f"{name}-{role}{suffix}", {"metadata": marks, "spec": spec}, {"spark-role": role, "spark-app-name": name}
        )

    yield pod("driver")
    if ready({"spark-role": "driver", "spark-app-name": name}):
        driver = reference_to(get(kinds.POD, f"{name}-driver"))
        for number in range(job["spec"]["executor"]["instances"]):
            kind, executor = pod("executor", f"-{number + 1}")
            executor["metadata"]["ownerReferences"] = [reference_to(job) | {"controller": False}, driver]
            yield kind, executor


def app_wrapper(job, ready, get):
    for component in job["spec"]["components"]:
        body = component["template"]
        kind = Index([*JOB_KINDS, kinds.DEPLOYMENT]).get(body["apiVersion"], body["kind"])
        paths = JOB_KINDS[kind].templates(body) if kind in JOB_KINDS else [("spec", "template")]
        for path, info in zip(paths, component["podSetInfos"], strict=True):
            template = found_at(body, path)
            marks = {key: info.pop(key, {}) for key in ("labels", "annotations")}
            template["metadata"] = merged(template.get("metadata"), marks)
            template["spec"] |= info
        yield kind, body


CHILDREN = {
    RAY_SERVICE: ray_service,
    SPARK_APPLICATION: spark,
    APP_WRAPPER: app_wrapper,
    TRAIN_JOB: train_job,
    JOB_SET: job_set,
    RAY_JOB: ray_job,
    RAY_CLUSTER: ray_cluster,
    MPI_JOB: mpi_job,
    MPI_JOB_V1: training_job,
    **dict.fromkeys((PYTORCH_JOB, TF_JOB, XGBOOST_JOB, PADDLE_JOB, JAX_JOB), training_job),
}
