"""Short ways to describe machines, kubelets, pods and reports."""

import json
import tempfile
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from bayplan.agent.sysfs import read_machine
from bayplan.model.numa import Report
from bayplan.objects.defaulting import Defaults
from bayplan.objects.meta import decode
from bayplan.objects.pods import PodObject
from bayplan.objects.shapes import pod_of
from bayplan.plugins.numa.devices import pools_of
from bayplan.plugins.numa.kubelet import idle
from bayplan.plugins.numa.objects.config import setup_of
from bayplan.plugins.numa.objects.reports import read_report
from tests.support.machines import write_sysfs

GPU = "nvidia.com/gpu"
SHARED = Path(__file__).parents[3] / "shared"
# NUMA node 0 has CPUs 0-7,16-23 and node 1 has 8-15,24-31; n and n+16 share a core.
TWO_SOCKETS = {"sockets": 2, "numaPerSocket": 1, "coresPerNUMA": 8, "threadsPerCore": 2, "memoryGiPerNUMA": 32}
STATIC_MEMORY = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}]}


def config(policy="single-numa-node", *options, **more):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0,16",
        "topologyManagerPolicy": policy,
        "cpuManagerPolicyOptions": dict.fromkeys(options, "true"),
        "featureGates": {"CPUManagerPolicyAlphaOptions": True},
        **more,
    }


@cache
def _machine(description):
    with tempfile.TemporaryDirectory() as folder:
        write_sysfs(json.loads(description), Path(folder))
        return read_machine(Path(folder))


def machine(gpus=(0, 0, 1, 1), **changes):
    pools = pools_of((GPU, 0 if zone is None else 1 << zone) for zone in gpus)
    return replace(_machine(json.dumps(TWO_SOCKETS | changes)), devices=pools)


def container(cpu, gpus=None, memory="1Gi", *, sidecar=False, **more):
    limits = {"cpu": str(cpu), "memory": memory, **({} if gpus is None else {GPU: str(gpus)}), **more}
    return {"image": "job:1", "resources": {"limits": limits}} | ({"restartPolicy": "Always"} if sidecar else {})


def pod(cpu, gpus=None, memory="1Gi", *, name="pod", init=(), **more):
    spec = {
        "initContainers": [{"name": f"init{index}", **one} for index, one in enumerate(init)],
        "containers": [{"name": "main", **container(cpu, gpus, memory, **more)}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def shape_of(manifest):
    manifest = dict(manifest)
    Defaults().apply(manifest)
    return pod_of(decode(json.dumps(manifest).encode(), PodObject)).shape


def shape(*arguments, **more):
    return shape_of(pod(*arguments, **more))


def empty_report(configuration=None, node="n", **changes):
    """As bayplan's agent would report a node with no pods."""
    hardware = machine(**changes)
    policies = setup_of(configuration or config(), hardware).policies
    return Report(node, hardware, policies, idle(hardware, policies), ())


def foreign_topology(free_gpus=(4, 4), free_cpus=(32, 32), policy="single-numa-node"):
    """As another exporter reports a node: amounts only."""

    def resource(name, size, free):
        return {"name": name, "capacity": str(size), "allocatable": str(size), "available": str(free)}

    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": "n"},
        "attributes": [{"name": "topologyManagerPolicy", "value": policy}],
        "zones": [
            {"name": f"node-{n}", "type": "Node", "resources": [resource("cpu", 32, cpus), resource(GPU, 4, gpus)]}
            for n, (cpus, gpus) in enumerate(zip(free_cpus, free_gpus, strict=True))
        ],
    }


def report_from(topology):
    return read_report(json.dumps(topology).encode())
