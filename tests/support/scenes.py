"""Short ways to write a cluster and its jobs, play them in virtual time, and look at the result."""

import json

from bayplan.controllers.frontends.registry import wrap_bare
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.documents import parse_documents
from bayplan.sim.explanation import Explainer
from bayplan.sim.scenario import Scenario
from bayplan.sim.simulation import Simulation
from tests.support.queues import V1BETA2, manifest

GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"


def node(name, gpus=8, cpus=64, taints=(), **labels):
    size = {"cpu": str(cpus), "memory": "512Gi", "pods": "110", GPU: str(gpus)}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, **labels}},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": size},
    }


def flavor(name="any", **labels):
    return manifest("ResourceFlavor", name=name, nodeLabels=labels)


def groups(gpus, **limits):
    """`gpus` is a number, or one for each flavor. CPU and memory are never short."""
    ample = [{"name": "cpu", "nominalQuota": "100000"}, {"name": "memory", "nominalQuota": "1000Ti"}]
    flavors = [
        {"name": name, "resources": [*ample, {"name": GPU, "nominalQuota": nominal, **limits}]}
        for name, nominal in (gpus if isinstance(gpus, dict) else {"any": gpus}).items()
    ]
    return [{"coveredResources": ["cpu", "memory", GPU], "flavors": flavors}]


def queue(name="team", gpus=1000, limits=None, **spec):
    """A ClusterQueue and a LocalQueue of one name."""
    spec = {"namespaceSelector": {}, "resourceGroups": groups(gpus, **limits or {}), **spec}
    return [manifest("ClusterQueue", name=name, **spec), manifest("LocalQueue", name=name, clusterQueue=name)]


def priorities(*values):
    return [
        {"apiVersion": version, "kind": kind, "metadata": {"name": f"p{value}"}, "value": value}
        for value in values
        for version, kind in ((V1BETA2, "WorkloadPriorityClass"), ("scheduling.k8s.io/v1", "PriorityClass"))
    ]


def _timing(at, runs, ends):
    times = {"submit-at": at, "run-for": runs, "end-at": ends}
    return {f"bayplan.dev/{key}": f"{value}s" for key, value in times.items() if value is not None}


def _spec(gpus, cpus, on, more):
    main = {"name": "main", "image": "job", "resources": {"limits": {"cpu": str(cpus), "memory": "1Gi", GPU: gpus}}}
    return {"restartPolicy": "Never", "containers": [main], **({"nodeSelector": {HOST: on}} if on else {}), **more}


def job(
    name, gpus=1, pods=1, *, queue="team", at=None, runs=None, ends=None, limit=None, priority=None, least=None,
    cpus=2, on=None, **spec,
):  # fmt: skip
    labels = {"queue-name": queue, "priority-class": priority and f"p{priority}", "max-exec-time-seconds": limit}
    annotations = _timing(at, runs, ends) | ({"kueue.x-k8s.io/job-min-parallelism": str(least)} if least else {})
    template = {"metadata": {"labels": {"app": name}}, "spec": _spec(gpus, cpus, on, spec)}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": {f"kueue.x-k8s.io/{key}": str(value) for key, value in labels.items() if value},
            "annotations": annotations,
        },
        "spec": {"parallelism": pods, "completions": pods, "template": template},
    }


def pod(name, gpus=1, *, at=None, runs=None, ends=None, priority=None, cpus=2, on=None, labels=None, **spec):
    spec |= {"priorityClassName": f"p{priority}"} if priority else {}
    meta = {"name": name, "labels": labels or {"app": name}, "annotations": _timing(at, runs, ends)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": _spec(gpus, cpus, on, spec)}


def together(app, key, kind="podAffinity"):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def scenario(objects, settings=None, trace=()):
    data = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)}).encode()
    return Scenario(parse_documents(data, "scene.json", wrap_bare), settings=settings, trace=trace)


def explained(objects, settings=None):
    return {item.name: item for item in Explainer(scenario(objects, settings), settings or Settings()).everything()}


def true(body, kind):
    conditions = body.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind and each["status"] == "True"), None)


def owner(body):
    return next((each["name"] for each in body["metadata"].get("ownerReferences", ())), body["metadata"]["name"])


class Scene:
    """A simulation in the engine's validating mode."""

    def __init__(self, objects, settings=None, *, validating=True, **fields):
        settings = settings or Settings(**fields)
        self.simulation = Simulation(scenario(objects, settings), settings, validating=validating)
        self.store = self.simulation.store
        self.starts, self.evictions = {}, []
        self.store.listen(self._note)

    def _note(self, kind, old, new):
        seconds = self.simulation.elapsed / 1000
        if kind is kinds.WORKLOAD and old and new:
            if true(new, "Admitted") and not true(old, "Admitted"):
                self.starts.setdefault(owner(new), []).append(seconds)
            if true(new, "Evicted") and not true(old, "Evicted"):
                self.evictions.append(owner(new))
        elif kind is kinds.POD and old and "ownerReferences" not in old["metadata"]:
            if not new:
                self.evictions.append(owner(old))
            elif new["spec"].get("nodeName") and not old["spec"].get("nodeName"):
                self.starts.setdefault(owner(new), []).append(seconds)

    def at(self, seconds=None):
        self.simulation.run(None if seconds is None else round(seconds * 1000))
        return self

    def all(self, kind):
        return list(self.store.objects[kind].values())

    def dump(self):
        return list(self.simulation.objects())

    def live_pods(self):
        return [each for each in self.all(kinds.POD) if each["status"]["phase"] == "Running"]

    def nodes(self):
        """Of each job's, or lone pod's, running pods."""
        found = {}
        for each in self.live_pods():
            found.setdefault(owner(each), []).append(each["spec"].get("nodeName"))
        return {name: sorted(nodes) for name, nodes in found.items()}

    def running(self):
        return {name: len(nodes) for name, nodes in self.nodes().items()}

    def workload(self, name):
        return next(each for each in self.all(kinds.WORKLOAD) if owner(each) == name)

    def flavor(self, name):
        return self.workload(name)["status"]["admission"]["podSetAssignments"][0]["flavors"][GPU]

    def reason(self, name):
        """What a waiting job's, or lone pod's, condition says."""
        self.dump()
        lone = self.store.objects[kinds.POD].get(f"default/{name}")
        conditions = (lone or self.workload(name))["status"]["conditions"]
        return next(each["message"] for each in conditions if each["type"] in ("QuotaReserved", "PodScheduled"))

    def status(self, kind, name):
        self.dump()
        return self.store.objects[kind][f"default/{name}" if kind.namespaced else name]["status"]
