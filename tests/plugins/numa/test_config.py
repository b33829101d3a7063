import re

import pytest

from bayplan.objects.errors import FieldError
from bayplan.plugins.numa.bitsets import spell_list
from bayplan.plugins.numa.objects.config import setup_of
from tests.support.numa import GPU, STATIC_MEMORY, config, machine

NUMA, CORES, CACHE = "distribute-cpus-across-numa", "distribute-cpus-across-cores", "prefer-align-cpus-by-uncorecache"


def reserving(zone=0, **limits):
    return config(memoryManagerPolicy="Static", reservedMemory=[{"numaNode": zone, "limits": limits}])


REFUSED = {
    "an unknown policy": (config("strict"), "topologyManagerPolicy: must be one of none, best-effort"),
    "an unknown scope": (config(topologyManagerScope="node"), "topologyManagerScope: must be one of container, pod"),
    "a capital letter": (config(cpuManagerPolicy="Static"), "cpuManagerPolicy: must be one of none, static"),
    "a small letter": (config(memoryManagerPolicy="static"), "memoryManagerPolicy: must be one of None, Static"),
    "an unknown CPU option": (config("none", "full-cpus"), "not 'full-cpus'"),
    "an unknown topology option": (config(topologyManagerPolicyOptions={"near": "true"}), "not 'near'"),
    "yes for true": (config(cpuManagerPolicyOptions={NUMA: "yes"}), "must be true or false, not 'yes'"),
    "an option with no policy": (config("none", NUMA, cpuManagerPolicy="none"), "needs cpuManagerPolicy: static"),
    "an alpha option": (config("none", CORES, featureGates={}), "needs the feature gate CPUManagerPolicyAlphaOptions"),
    "a beta option": (config("none", NUMA, featureGates={"AllBeta": False}), "CPUManagerPolicyBetaOptions"),
    "sockets and one zone": (config("single-numa-node", "align-by-socket"), "with the policy single-numa-node"),
    "threads and whole cores": (config("none", CORES, "full-pcpus-only"), f"{CORES} cannot be used with full-pcpus"),
    "cores and zones": (config("none", CORES, NUMA), f"{CORES} cannot be used with {NUMA}"),
    "cores and caches": (config("none", CORES, CACHE), f"{CORES} cannot be used with {CACHE}"),
    "caches and zones": (config("none", CACHE, NUMA), f"{CACHE} cannot be used with {NUMA}"),
    "nothing reserved": (config(reservedSystemCPUs=""), "static needs CPUs in reservedSystemCPUs"),
    "too much reserved": (config(reservedSystemCPUs="", kubeReserved={"cpu": "33"}), "takes 33 of 32 CPUs"),
    "a CPU that is not there": (config(reservedSystemCPUs="0,64"), "has no online CPU 64"),
    "a list and a cgroup": (config(kubeReservedCgroup="/kube"), "cannot be used with kubeReservedCgroup"),
    "a low limit": (config(topologyManagerPolicyOptions={"max-allowable-numa-nodes": "4"}), "a number from 8 up"),
    "no memory reserved": (config(memoryManagerPolicy="Static"), "must reserve some memory"),
    "sums that differ": (reserving(memory="1Gi"), "reserves 1Gi of memory, but must equal"),
    "a zone that is not there": (reserving(2, memory="100Mi"), "has no NUMA node 2"),
    "CPUs as memory": (reserving(memory="100Mi", cpu="1"), "limits[cpu]: must be memory or hugepages"),
}


@pytest.mark.parametrize(("body", "message"), REFUSED.values(), ids=REFUSED)
def test_what_a_kubelet_would_not_start_with(body, message):
    with pytest.raises(FieldError, match=re.escape(message)):
        setup_of(body, machine())


def test_many_numa_nodes_must_be_allowed():
    twelve, eighteen = (machine(numaPerSocket=count, coresPerNUMA=1) for count in (6, 9))
    allowing = config(topologyManagerPolicyOptions={"max-allowable-numa-nodes": "32"})
    assert setup_of(allowing, twelve).policies.static_cpus
    with pytest.raises(FieldError, match="is 8, but the machine has 12 NUMA nodes"):
        setup_of(config(), twelve)
    with pytest.raises(FieldError, match="past bayplan's limit of 16"):
        setup_of(allowing, eighteen)


def test_reservations_by_amount():
    body = config(reservedSystemCPUs="", kubeReserved={"cpu": "1500m", "memory": "1Gi"}, systemReserved={"cpu": "1"})
    setup = setup_of(body | {"evictionHard": {"memory.available": "25%"}}, machine(hugepagesPerNUMA={"1Gi": 2}))
    assert spell_list(setup.policies.reserved_cpus) == "0-1,16"
    assert dict(setup.allocatable) == {"cpu": 29500, "memory": 43 << 30, "hugepages-1Gi": 4 << 30, GPU: 4, "pods": 110}


def test_pinnable_memory_leaves_out_reservations_and_hugepages():
    policies = setup_of(config(**STATIC_MEMORY), machine(hugepagesPerNUMA={"1Gi": 2})).policies
    assert [dict(zone)["memory"] >> 20 for zone in policies.pinnable_memory] == [30 * 1024 - 100, 30 * 1024]
