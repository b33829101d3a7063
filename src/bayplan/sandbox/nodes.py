"""Make-believe nodes: more of the bundled example's, in racks, each with two sockets and a NUMA report."""

from collections import Counter
from collections.abc import Iterable, Iterator

from bayplan.model.numa import DevicePool, Machine, Policies, Report, TopologyPolicy, Zone
from bayplan.model.quantity import CPU, MEMORY
from bayplan.objects.meta import Json
from bayplan.objects.resources import amounts_of
from bayplan.plugins.numa.kubelet import idle
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sandbox.binaries import KUBERNETES_VERSION

GPU = "nvidia.com/gpu"
MODEL = "gpu"  # the example's label, whose values are also the names of its flavors
LEVELS = ("cloud.provider.com/topology-block", "cloud.provider.com/topology-rack", "kubernetes.io/hostname")
"""Named as in Kueue's examples."""

NO_GPU = "no-gpu"
CPU_NODE: Json = {
    "metadata": {"labels": {MODEL: NO_GPU}},
    "status": {"allocatable": {CPU: 48, MEMORY: "192Gi", "pods": 110}},
}
"""The pattern of the nodes that take other pods when those with GPUs are tainted."""

_GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}  # as GKE sets it
_NODES_IN_A_RACK = _RACKS_IN_A_BLOCK = 4
_RESERVED_CORES = 2  # on each socket
_POLICIES = {"a100": TopologyPolicy.BEST_EFFORT, "l4": TopologyPolicy.RESTRICTED}


def model_of(node: Json) -> str:
    return str(node["metadata"]["labels"][MODEL])


def nodes_like(patterns: Iterable[Json], *, taint_gpus: bool) -> Iterator[Json]:
    """One Node for each pattern. A rack holds nodes of one model."""
    made: Counter[str] = Counter()
    racks: dict[tuple[str, int], int] = {}
    for pattern in patterns:
        model = model_of(pattern)
        rack = racks.setdefault((model, made[model] // _NODES_IN_A_RACK), len(racks))
        made[model] += 1
        name = f"{model}-{made[model]}"
        place = (f"block-{rack // _RACKS_IN_A_BLOCK + 1}", f"rack-{rack + 1}", name)
        labels = {MODEL: model, "kubernetes.io/os": "linux", **dict(zip(LEVELS, place, strict=True))}
        size = {resource: str(amount) for resource, amount in pattern["status"]["allocatable"].items()}
        node = ready_node(name, labels, size | {CPU: str(int(size[CPU]) + 4 * _RESERVED_CORES)}, size)
        yield node | {"spec": {"taints": [_GPU_TAINT]}} if taint_gpus and GPU in size else node


def ready_node(name: str, labels: Json, capacity: Json, allocatable: Json) -> Json:
    status = {
        "capacity": capacity,
        "allocatable": allocatable,
        "conditions": [{"type": "Ready", "status": "True", "reason": "MakeBelieve"}],
        "nodeInfo": {"kubeletVersion": f"v{KUBERNETES_VERSION}"},
    }
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def report_of(node: Json) -> Json:
    """The NodeResourceTopology of an idle node. Each socket is a NUMA node, and each core has two threads."""
    size = amounts_of(node["status"]["capacity"], "status.capacity")
    half = size[CPU] // 1000 // 2
    sockets = tuple((1 << half) - 1 << side * half for side in (0, 1))
    memory, distances = ((MEMORY, size[MEMORY] // 2),), ((10, 21), (21, 10))
    machine = Machine(
        zones=tuple(Zone(side, sockets[side], memory, distances[side]) for side in (0, 1)),
        sockets=sockets,
        cores=tuple(0b11 << 2 * core for core in range(half)),
        devices=tuple(DevicePool(GPU, 1 << side, size[GPU] // 2) for side in (0, 1)),
    )
    reserved = sum((1 << 2 * _RESERVED_CORES) - 1 << side * half for side in (0, 1))
    policies = Policies(_POLICIES[model_of(node)], static_cpus=True, reserved_cpus=reserved)
    return write_report(Report(node["metadata"]["name"], machine, policies, idle(machine, policies), ()))
