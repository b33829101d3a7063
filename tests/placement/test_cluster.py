import pytest

from bayplan.model.node import Effect, Node, Taint, Toleration
from bayplan.model.pod import HostPort, NodeTerm, Pod, PodTerm, Shape, Spread
from bayplan.model.quantity import LARGEST, amounts
from bayplan.model.refusals import Code, Refusal
from bayplan.model.selectors import NOTHING, Operator, Requirement
from bayplan.model.settings import Strategy
from bayplan.placement.cluster import Cluster
from tests.placement.reference import ranked

GPU = "nvidia.com/gpu"
WEB = (Requirement("app", Operator.IN, ("web",)),)
WEB_IN_ZONE = PodTerm(WEB, "zone", ("default",), NOTHING)
SPOT = Taint("spot", "", Effect.NO_SCHEDULE)
RATHER_NOT = Taint("spot", "", Effect.PREFER_NO_SCHEDULE)


def node(name, cpu=32, memory=64, gpus=0, zone=None, pods=110, **fields):
    size = {"cpu": cpu, "memory": memory, "pods": pods} | ({GPU: gpus} if gpus else {})
    return Node(name, amounts(size), {"zone": zone} if zone else {}, **fields)


def pod(cpu=1, memory=1, gpus=0, app="web", namespace="default", **rules):
    return Pod(Shape(amounts({"cpu": cpu, "memory": memory, GPU: gpus}), **rules), namespace, {"app": app})


def cluster_of(nodes, placed=(), strategy=Strategy.PACK):
    cluster = Cluster(strategy)
    for each in nodes:
        cluster.set_node(each)
    for name, each in placed:
        cluster.add(each, name)
    return cluster


ZONES = [node("a", zone="east"), node("b", zone="west")]
GPU_NODES = [node("a", gpus=8), node("b", gpus=8)]
WEST = NodeTerm((Requirement("zone", Operator.IN, ("west",)),))
A_IS_FULLER = [("a", pod(cpu=16, app="db"))]

CHOICES = {
    "equal nodes go by name": ([node("b"), node("a")], [], pod(), "a"),
    "the fuller node": (ZONES, [("a", pod()), ("b", pod(cpu=8))], pod(), "b"),
    "a used node before an empty smaller one": ([node("a", 2, 2), node("b")], [("b", pod())], pod(), "b"),
    "the smaller of two empty nodes": ([node("a"), node("b", 4, 8)], [], pod(), "b"),
    "no GPU node for a pod that needs none": ([node("a", gpus=8), node("b")], [("a", pod(gpus=1))], pod(), "b"),
    "a GPU node when nothing else has room": ([node("a", gpus=8), node("b", cpu=1)], [], pod(cpu=2), "a"),
    "whole GPU nodes stay whole": (GPU_NODES, [("b", pod(4, 8, 1))], pod(4, 8, 1), "b"),
    "a small GPU node is opened first": ([node("a", gpus=8), node("b", gpus=2)], [], pod(gpus=1), "b"),
    "even before a large one's last GPUs": (
        [node("a", gpus=8), node("b", 24, 48, gpus=2)],
        [("a", pod(24, 48, 6))],
        pod(4, 8, 1),
        "b",
    ),
    "the plainer of two is opened first": ([node("a", 64, 128, 8), node("b", gpus=8)], [], pod(8, 8, 1), "b"),
    "GPUs are not stranded behind CPU": (GPU_NODES, [("a", pod(24, gpus=2)), ("b", pod(gpus=2))], pod(8, gpus=1), "b"),
    "nor behind memory": (GPU_NODES, [("a", pod(1, 48, 2)), ("b", pod(gpus=2))], pod(1, 16, 1), "b"),
    "PreferNoSchedule outranks packing": ([node("a", taints=(RATHER_NOT,)), node("b")], A_IS_FULLER, pod(), "b"),
    "unless it is tolerated": (
        [node("a", taints=(RATHER_NOT,)), node("b")],
        A_IS_FULLER,
        pod(tolerations=(Toleration("spot"),)),
        "a",
    ),
    "a preferred node": (ZONES, A_IS_FULLER, pod(preferred_node_terms=((1, WEST),)), "b"),
    "a preferred node that is full": (ZONES, [("b", pod(cpu=32))], pod(preferred_node_terms=((1, WEST),)), "a"),
    "near a preferred pod": (ZONES, [*A_IS_FULLER, ("b", pod())], pod(preferred_pod_terms=((1, WEB_IN_ZONE),)), "b"),
    "away from a disliked pod": (ZONES, [("a", pod())], pod(preferred_pod_terms=((-1, WEB_IN_ZONE),)), "b"),
    "away from a pod that dislikes it": (
        ZONES,
        [("a", pod(app="db", preferred_pod_terms=((-1, WEB_IN_ZONE),)))],
        pod(),
        "b",
    ),
    "ScheduleAnyway evens zones": (ZONES, [("a", pod())], pod(spread=(Spread(WEB, "zone", 1, required=False),)), "b"),
    "ScheduleAnyway shuns nodes in no zone": (
        [node("a"), node("b", zone="west")],
        [*A_IS_FULLER, ("b", pod())],
        pod(spread=(Spread(WEB, "zone", 1, required=False),)),
        "b",
    ),
    "nothing fits": (ZONES, [], pod(cpu=33), None),
    "no nodes": ([], [], pod(spread=(Spread(WEB, "zone", 1),)), None),
}


@pytest.mark.parametrize(("nodes", "placed", "incoming", "expected"), CHOICES.values(), ids=CHOICES)
def test_best(nodes, placed, incoming, expected):
    assert cluster_of(nodes, placed).best(incoming) == expected


def test_spreading_takes_the_least_allocated():
    nodes, placed = [*ZONES, node("c")], [("a", pod(cpu=8)), ("c", pod())]
    assert ranked(cluster_of(nodes, placed, Strategy.SPREAD), pod()) == ["b", "c", "a"]
    assert ranked(cluster_of(nodes, placed, Strategy.PACK), pod()) == ["a", "c", "b"]


REFUSALS = {
    "no nodes": ([], [], pod(), [Refusal(Code.NO_NODES)]),
    "each node under the first filter that it fails": (
        [node("a", 1, cordoned=True, taints=(SPOT,)), node("b", 1, taints=(SPOT,)), node("c", 1), node("d", 1)],
        [],
        pod(cpu=2, node_terms=(WEST,)),
        [
            Refusal(Code.NODE_SELECTOR, "zone=west", count=2),
            Refusal(Code.TAINT, "spot:NoSchedule", count=1),
            Refusal(Code.CORDONED, count=1),
        ],
    ),
    "busy nodes apart from small ones": (
        [*GPU_NODES, node("c", gpus=2)],
        [("a", pod(gpus=6)), ("b", pod(gpus=4))],
        pod(gpus=8),
        [Refusal(Code.RESOURCES, GPU, 8, 4, 2, "b", preemptible=True), Refusal(Code.NODE_SIZE, GPU, 8, 2, 1, "c")],
    ),
    "freeing CPU cannot help a node without GPUs": (
        [node("a")],
        [("a", pod(cpu=32))],
        pod(gpus=1),
        [Refusal(Code.RESOURCES, "cpu", 1, 0, 1, "a"), Refusal(Code.NODE_SIZE, GPU, 1, 0, 1, "a")],
    ),
    "a port in use": (
        [node("a")],
        [("a", pod(ports=(HostPort(80),)))],
        pod(ports=(HostPort(80, address="10.0.0.1"),)),
        [Refusal(Code.HOST_PORT, "80/TCP", count=1, preemptible=True)],
    ),
    "nobody to be near": (
        ZONES,
        [],
        pod(app="db", affinity=(WEB_IN_ZONE,)),
        [Refusal(Code.POD_AFFINITY, "zone", count=2)],
    ),
    "kept away by another pod": (
        ZONES,
        [("a", pod(app="db", anti_affinity=(WEB_IN_ZONE,)))],
        pod(),
        [Refusal(Code.POD_ANTI_AFFINITY, "zone", count=1, preemptible=True)],
    ),
    "a crowded zone": (
        ZONES,
        [("a", pod())],
        pod(spread=(Spread(WEB, "zone", 1),)),
        [Refusal(Code.SPREAD, "zone", 1, count=1, preemptible=True)],
    ),
}


@pytest.mark.parametrize(("nodes", "placed", "incoming", "expected"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(nodes, placed, incoming, expected):
    assert cluster_of(nodes, placed).refusals(incoming) == expected


def test_a_taint_for_each_node_gives_few_refusals():
    nodes = [node(f"n{number}", taints=(Taint("owner", str(number), Effect.NO_SCHEDULE),)) for number in range(50)]
    assert len(cluster_of(nodes).refusals(pod())) == 4


ROOM = {
    "the scarcest resource of each node": ([node("a", cpu=9), node("b", memory=2)], pod(cpu=2), 6),
    "the limit on pods": ([node("a", pods=3)], pod(cpu=0, memory=0), 3),
    "one to a node with a host port": (ZONES, pod(ports=(HostPort(80),)), 2),
    "only suitable nodes": (ZONES, pod(cpu=16, node_terms=(WEST,)), 2),
}


@pytest.mark.parametrize(("nodes", "incoming", "expected"), ROOM.values(), ids=ROOM)
def test_room_for(nodes, incoming, expected):
    assert cluster_of(nodes).room_for(incoming) == expected


def test_the_largest_amounts_are_exact():
    huge = pod(memory=LARGEST)
    cluster = cluster_of([node("a", memory=LARGEST)], [("a", huge)] * 3)
    assert cluster.best(pod()) is None
    assert cluster.free("a")["memory"] == -2 * LARGEST
    for _ in range(3):
        cluster.remove(huge, "a")
    assert cluster.best(huge) == "a"
    cluster.add(pod(), "a")
    assert cluster.best(huge) is None


def test_setting_a_node_says_whether_it_changed():
    cluster = Cluster()
    assert [cluster.set_node(each) for each in (node("a"), node("a"), node("a", cordoned=True))] == [True, False, True]


def test_the_emptied_cluster_follows_nodes_and_namespaces_but_not_pods():
    cluster = cluster_of([node("a", zone="east")], [("a", pod(cpu=32))])
    empty = cluster.emptied()
    assert (cluster.best(pod()), empty.best(pod())) == (None, "a")
    cluster.add(pod(), "a")
    assert cluster.emptied() is empty

    cluster.set_namespace("shop", {"env": "prod"})
    in_production = PodTerm(WEB, "zone", (), (Requirement("env", Operator.IN, ("prod",)),))
    assert cluster.emptied().feasible(pod(namespace="shop", affinity=(in_production,))) == ["a"]
    cluster.set_node(node("b"))
    assert cluster.emptied().feasible(pod()) == ["a", "b"]


def test_a_negative_namespace_selector_reaches_everywhere_only_on_the_incoming_pod():
    outside_production = PodTerm(WEB, "zone", (), (Requirement("env", Operator.NOT_IN, ("prod",)),))
    shy, shop = pod(app="db", anti_affinity=(outside_production,)), pod(namespace="shop")
    cluster = cluster_of(ZONES, [("a", shop), ("b", shy)])
    cluster.set_namespace("shop", {"env": "prod"})
    assert (cluster.feasible(shy), cluster.feasible(shop)) == (["b"], ["a", "b"])


def test_a_cluster_with_no_nodes_answers_everything():
    cluster = Cluster()
    demanding = pod(ports=(HostPort(80),), affinity=(WEB_IN_ZONE,), spread=(Spread(WEB, "zone", 1),))
    cluster.add(demanding, "gone")
    assert cluster.feasible(demanding) == ranked(cluster, demanding) == cluster.suitable(demanding.shape) == []
    assert (cluster.room_for(demanding), cluster.fits(demanding, "gone"), cluster.free("gone")) == (0, False, {})
