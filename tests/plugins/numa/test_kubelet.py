"""Each story's outcomes are checked twice: against the replay, and against a real kubelet."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayplan.plugins.numa.bitsets import members, spell_list
from bayplan.plugins.numa.kubelet import Admitted, Kubelet, release
from bayplan.plugins.numa.node import RunningNode
from bayplan.plugins.numa.objects.config import setup_of
from tests.support import real_kubelet
from tests.support.numa import GPU, STATIC_MEMORY, TWO_SOCKETS, config, container, machine, pod, shape, shape_of

EIGHT_ZONES = {"numaPerSocket": 4, "coresPerNUMA": 4}
TOPOLOGY, SMT, UNEXPECTED = "TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"

# A machine, a configuration, and pods in order: each with its main container's CPUs, or the reason for its rejection.
STORIES = {
    "pods fill the lowest zone that fits, and one fits only on paper": (
        {},
        config(),
        [(pod(8), "1-4,17-20"), (pod(8), "8-11,24-27"), (pod(12), TOPOLOGY), (pod(3), "5-6,21"), (pod("1500m"), "")],
    ),
    "devices draw CPUs to their zone": (
        {},
        config(),
        [(pod(2, 2), "1,17"), (pod(2, 1), "8,24"), (pod("500m", 2), TOPOLOGY), (pod("500m", 1), "")],
    ),
    "a finished init container keeps its CPUs, and a small one ties the pod to its zone": (
        {},
        config(),
        [(pod(2, init=[container(12)]), "1,17"), (pod(8, init=[container(2)]), TOPOLOGY), (pod(4), "8-9,24-25")],
    ),
    "the pod scope looks at all containers, and a sidecar keeps its CPUs": (
        {},
        config(topologyManagerScope="pod"),
        [(pod(2, init=[container(12)]), "1,17"), (pod(8, init=[container(2, sidecar=True)]), "9-12,25-28")],
    ),
    "restricted wants every resource equally wide, even a request for no GPU": (
        {},
        config("restricted"),
        [(pod(20, 1), TOPOLOGY), (pod(20, 0), TOPOLOGY), (pod(20, 4), "1-2,8-15,17-18,24-31")],
    ),
    "whole cores only": (
        {},
        config("none", "full-pcpus-only"),
        [(pod(3), SMT), (pod(28), "1-6,8-15,17-22,24-31"), (pod(4), SMT), (pod("2500m"), "OutOfcpu")],
    ),
    "one thread of each core": (
        {},
        config("none", "distribute-cpus-across-cores"),
        [(pod(4), "1-4"), (pod(2, 5), UNEXPECTED)],
    ),
    "inside one cache": (
        {"coresPerL3": 4},
        config("none", "prefer-align-cpus-by-uncorecache"),
        [(pod(4), "1-2,17-18"), (pod(4), "4-5,20-21"), (pod(8), "8-11,24-27")],
    ),
    "inside one socket": (
        {"numaPerSocket": 2, "coresPerNUMA": 4},
        config("restricted", "align-by-socket"),
        [(pod(4), "1-2,17-18"), (pod(6), "3-5,19-21")],
    ),
    "equal shares from four of eight zones": (
        EIGHT_ZONES,
        config("none", "distribute-cpus-across-numa"),
        [(pod(28), "4-15,28-31,36-38,40-42,44-46,60-62")],
    ),
    "a zone whose memory is in use alone joins no group": (
        {},
        config("restricted", **STATIC_MEMORY),
        [(pod(2, memory="20Gi"), "1,17"), (pod("500m", memory="40Gi"), UNEXPECTED), (pod(2, memory="20Gi"), "8,24")],
    ),
    "an init container's memory comes back": (
        {"hugepagesPerNUMA": {"1Gi": 2}},
        config(**STATIC_MEMORY),
        [
            (pod(2, init=[container(2, memory="28Gi")]), "1,17"),
            (pod(2, memory="20Gi", **{"hugepages-1Gi": "2Gi"}), "2,18"),
            (pod(2, **{"hugepages-1Gi": "1Gi"}), "8,24"),
        ],
    ),
}


@pytest.mark.parametrize(("changes", "configuration", "steps"), STORIES.values(), ids=STORIES)
@pytest.mark.slow
def test_the_replay(changes, configuration, steps):
    hardware = machine(**changes)
    setup = setup_of(configuration, hardware)
    node = RunningNode(Kubelet(hardware, setup.policies), setup.allocatable)
    outcomes = [node.start(number, shape_of(manifest)) for number, (manifest, _) in enumerate(steps)]
    got = [spell_list(o.grants[-1].cpus) if isinstance(o, Admitted) else o.error.reason for o in outcomes]
    assert got == [expected for _, expected in steps]


def test_a_real_kubelet_agrees_with_every_story():
    def play(number, story):
        changes, configuration, steps = story
        name, devices = f"story-{number}", {GPU: [0, 0, 1, 1]}
        with real_kubelet.Kubelet(plane, TWO_SOCKETS | changes, configuration, devices, name, name) as node:
            verdicts = [node.create(pod | {"metadata": {"name": f"p{n}"}}) for n, (pod, _) in enumerate(steps)]
        return [verdict["reason"] or verdict["cpusets"].get("main", "") for verdict in verdicts]

    with real_kubelet.isolated_plane() as plane, ThreadPoolExecutor(6) as pool:  # a kubelet mostly waits
        got = dict(zip(STORIES, pool.map(play, range(len(STORIES)), STORIES.values()), strict=True))
    assert got == {title: [expected for _, expected in steps] for title, (_, _, steps) in STORIES.items()}


@pytest.mark.parametrize(
    ("gpus", "policy", "wanted", "certain"),
    [
        pytest.param((0, 0, 1, 1), "single-numa-node", shape(2, 1), True, id="one zone"),
        pytest.param((0, 0, 1, 1), "none", shape(2, 1), False, id="either zone"),
        pytest.param((0, 0, 1, 1), "restricted", shape("1500m", 3), False, id="three of four"),
        pytest.param((0, 0, 1, 1), "none", shape(2, 4), True, id="all of them"),
        pytest.param((None, None), "single-numa-node", shape(2, 1), True, id="devices with no affinity"),
    ],
)
def test_whether_the_zones_of_devices_can_be_foreseen(gpus, policy, wanted, certain):
    kubelet = Kubelet(machine(gpus), setup_of(config(policy), machine(gpus)).policies)
    assert kubelet.admit(kubelet.idle, wanted.containers, wanted.pinnable).certain == certain


OPTIONS = [(), ("full-pcpus-only",), ("distribute-cpus-across-numa",), ("distribute-cpus-across-cores",)]
OPTIONS += [("prefer-align-cpus-by-uncorecache",), ("distribute-cpus-across-numa", "full-pcpus-only")]
requests = st.tuples(st.integers(1, 14), st.sampled_from([None, 1, 2]), st.sampled_from(["1Gi", "20Gi", "40Gi"]))


@given(
    st.sampled_from([{}, {"numbering": "interleaved", "coresPerL3": 2}, {"numaPerSocket": 2, "coresPerNUMA": 4}]),
    st.sampled_from(["none", "best-effort", "restricted", "single-numa-node"]),
    st.sampled_from(OPTIONS),
    st.sampled_from(["container", "pod"]),
    st.lists(st.tuples(requests, st.lists(requests, max_size=2)), min_size=1, max_size=8),
    st.randoms(use_true_random=False),
)
def test_nothing_is_given_twice_and_freeing_undoes_allocating(changes, policy, options, scope, pods, random):
    hardware = machine(**changes)
    policies = setup_of(config(policy, *options, topologyManagerScope=scope, **STATIC_MEMORY), hardware).policies
    kubelet = Kubelet(hardware, policies)
    usage, holdings = kubelet.idle, []
    for main, init in pods:
        wanted = shape(*main, init=[container(*one) for one in init])
        if isinstance(outcome := kubelet.admit(usage, wanted.containers, True), Admitted):
            assert [grant.cpus.bit_count() for grant in outcome.grants] == [one[0] for one in (*init, main)]
            usage = outcome.usage
            holdings.append(outcome.holding)
    given_out = [cpu for holding in holdings for cpu in members(holding.cpus)] + members(policies.reserved_cpus)
    assert len(given_out) == len(set(given_out))
    assert all(used <= pool.count for used, pool in zip(usage.devices, hardware.devices, strict=True))
    random.shuffle(holdings)
    for holding in holdings:
        usage = release(usage, holding)
    assert usage == kubelet.idle
