"""What each operator makes for a job that is not suspended. `ready` counts the running pods that have some labels."""

from bayplan.formats import kinds
from bayplan.formats.merging import merged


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
    name, sizes = job["metadata"]["name"], {}

    def marks(replicated):
        return {"jobset.sigs.k8s.io/jobset-name": name, "jobset.sigs.k8s.io/replicatedjob-name": replicated}

    for each in job["spec"]["replicatedJobs"]:
        replicas, spec = each.get("replicas", 1), each["template"]["spec"]
        sizes[each["name"]] = replicas * spec["parallelism"]
        if all(ready(marks(on["name"])) == sizes[on["name"]] for on in each.get("dependsOn", ())):
            for index in range(replicas):
                own = marks(each["name"]) | {"jobset.sigs.k8s.io/job-index": str(index)}
                yield _job(f"{name}-{each['name']}-{index}", spec, own)


def train_job(job, ready, get):
    spec = get(kinds.CLUSTER_TRAINING_RUNTIME, job["spec"]["runtimeRef"]["name"])["spec"]["template"]["spec"]
    (node,), nodes = spec["replicatedJobs"], job["spec"]["trainer"]["numNodes"]
    for patch in job["spec"].get("runtimePatches", ()):
        for each in patch["trainingRuntimeSpec"]["template"]["spec"].get("replicatedJobs", ()):
            node = merged(node, each)
    node = merged(node, {"template": {"spec": {"parallelism": nodes, "completions": nodes}}})
    yield _child(kinds.JOB_SET, job["metadata"]["name"], {"replicatedJobs": [node]})


def training_job(job, ready, get):
    name = job["metadata"]["name"]
    (replicas,) = (value for key, value in job["spec"].items() if key.endswith("ReplicaSpecs"))
    for role, each in replicas.items():
        for index in range(each.get("replicas", 1)):
            marks = {"job-name": name, "replica-type": role.lower(), "replica-index": str(index)}
            labels = {f"training.kubeflow.org/{key}": value for key, value in marks.items()}
            yield _pod(f"{name}-{role.lower()}-{index}", each["template"], labels)


def mpi_job(job, ready, get):
    name, replicas = job["metadata"]["name"], job["spec"]["mpiReplicaSpecs"]

    def marks(role):
        return {"training.kubeflow.org/job-name": name, "training.kubeflow.org/job-role": role}

    for index in range(workers := replicas["Worker"]["replicas"]):
        own = marks("worker") | {"training.kubeflow.org/replica-index": str(index)}
        yield _pod(f"{name}-worker-{index}", replicas["Worker"]["template"], own)
    if job["spec"].get("launcherCreationPolicy") != "WaitForWorkersReady" or ready(marks("worker")) == workers:
        yield _job(f"{name}-launcher", {"template": replicas["Launcher"]["template"]}, marks("launcher"))


def ray_cluster(job, ready, get):
    name, spec = job["metadata"]["name"], job["spec"]

    def marks(node_type, group):
        return {"ray.io/cluster": name, "ray.io/node-type": node_type, "ray.io/group": group}

    yield _pod(f"{name}-head", spec["headGroupSpec"]["template"], marks("head", "headgroup"))
    for group in spec["workerGroupSpecs"]:
        for index in range(group["replicas"]):
            yield _pod(f"{name}-{group['groupName']}-{index}", group["template"], marks("worker", group["groupName"]))


def ray_job(job, ready, get):
    name, spec = job["metadata"]["name"], job["spec"]
    cluster = spec["rayClusterSpec"]
    yield _child(kinds.RAY_CLUSTER, f"{name}-cluster", cluster, job["metadata"]["labels"])
    if ready({"ray.io/cluster": f"{name}-cluster"}) > sum(group["replicas"] for group in cluster["workerGroupSpecs"]):
        yield _job(name, {"template": spec["submitterPodTemplate"]}, {"ray.io/originated-from-cr-name": name})


CHILDREN = {
    kinds.TRAIN_JOB: train_job,
    kinds.JOB_SET: job_set,
    kinds.RAY_JOB: ray_job,
    kinds.RAY_CLUSTER: ray_cluster,
    kinds.MPI_JOB: mpi_job,
    **dict.fromkeys(
        (kinds.PYTORCH_JOB, kinds.TF_JOB, kinds.XGBOOST_JOB, kinds.PADDLE_JOB, kinds.JAX_JOB), training_job
    ),
}
