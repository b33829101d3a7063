"""The packing search, and the proofs behind `never`, against brute force."""

import random
from collections import Counter

import pytest

from bayplan.model.node import Node
from bayplan.model.pod import HostPort, Pod, PodTerm, Shape
from bayplan.model.racks import HOSTNAME, TopologyConstraint
from bayplan.model.selectors import NOTHING, Operator, Requirement
from bayplan.model.settings import Settings
from bayplan.placement import patterns
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.explain.proofs import ruled_out
from bayplan.scheduler.fit.packing import pack
from bayplan.scheduler.fit.planning import Want, hardest_first
from bayplan.scheduler.transaction import Transaction
from tests.support.seeds import SEEDS

GPU = "nvidia.com/gpu"


def room_of(sizes, **labels):
    """Each size is CPUs and GPUs, and each label has a value for every node."""
    node_cache = Engine.empty(Settings())._cache.node_cache
    for n, (cpus, gpus) in enumerate(sizes):
        own = {HOSTNAME: f"n{n}", **{key: values[n] for key, values in labels.items() if values[n]}}
        node_cache.set_node(f"n{n}", Node(f"n{n}", (("cpu", cpus), (GPU, gpus), ("pods", 110)), own))
    return node_cache


def want(count, cpus, gpus=0, app="", topology_constraint=None, **shape):
    return Want(
        Pod(Shape((("cpu", cpus), (GPU, gpus)), **shape), labels={"app": app}, topology_constraint=topology_constraint),
        count,
    )


def term(app, key):
    return (PodTerm((Requirement("app", Operator.IN, (app,)),), key, ("default",), NOTHING),)


def packed(room, wants):
    return pack(room, wants, hardest_first(wants))


def in_one_rack(room, each, nodes):
    racks = {room.cluster.nodes[node].labels.get("rack") for node in nodes}
    return not each.pod.topology_constraint or (len(racks) == 1 and None not in racks)


def holds(room, wants, nodes):
    with Transaction(room) as txn:
        for each, own in zip(wants, nodes, strict=True):
            if len(own) != each.pods or not in_one_rack(room, each, own):
                return False
            for node in own:
                if not room.fits(each.pod, node):
                    return False
                txn.place(each.pod, node)
    return True


def brute_force(room, wants, chosen=()):
    if not wants:
        return True
    if len(chosen) == wants[0].pods:
        return brute_force(room, wants[1:])
    for node in room.cluster.nodes:
        if node >= max(chosen, default="") and room.fits(wants[0].pod, node):
            with Transaction(room) as txn:
                txn.place(wants[0].pod, node)
                if in_one_rack(room, wants[0], (*chosen, node)) and brute_force(room, wants, (*chosen, node)):
                    return True
    return False


def random_gang(rng, *, plain):
    """Nearly as large as its cluster. A plain one has only rules about single nodes."""
    sizes = [(rng.choice((10, 10, 12, 17)), rng.choice((4, 8))) for _ in range(rng.randint(2, 4))]
    room = room_of(sizes, rack=rng.choices(("a", "a", "b", "b", None), k=len(sizes)))
    rules = [{}] * 6 + [{"ports": (HostPort(80),)}, {"node_selector": (("rack", "a"),)}]
    rules += [{"anti_affinity": term(app, key)} for app in "xy" for key in (HOSTNAME, "rack")[: 2 - plain]]
    rules += [] if plain else [{"topology_constraint": TopologyConstraint("rack", required=True)}] * 3
    wants = [want(1, rng.randint(2, 7), rng.choice((0, 1, 2, 3)), app, **rng.choice(rules)) for app in "xyz"]
    full = rng.uniform(0.6, 0.95) * sum(cpus for cpus, _ in sizes)
    while sum(each.pods * each.pod.shape.requests[0][1] for each in wants) < full:
        index = rng.randrange(3)
        wants[index] = wants[index]._replace(pods=wants[index].pods + 1)
    return room, wants


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_plain_gang_is_packed_if_it_can_be_and_ruled_out_if_not(seed):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(40):
        room, wants = random_gang(rng, plain=True)
        exists, nodes = brute_force(room, wants), packed(room, wants)
        assert (bool(nodes), ruled_out(room, wants)) == (exists, not exists)
        assert not nodes or holds(room, wants, nodes)
        outcomes[exists] += 1
    assert len(outcomes) == 2


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_is_ruled_out_has_no_packing_under_rules_about_racks(seed):
    rng = random.Random(seed)
    for _ in range(40):
        room, wants = random_gang(rng, plain=False)
        assert not (ruled_out(room, wants) and brute_force(room, wants))
        assert not (nodes := packed(room, wants)) or holds(room, wants, nodes)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_large_gang_that_was_cut_from_its_nodes_is_packed(seed):
    rng = random.Random(seed)
    shapes = [(rng.randint(5, 40), rng.choice((0, 1, 2))) for _ in range(4)]
    sizes, counts = rng.choices([(95, 8), (63, 4), (48, 8)], k=300), Counter()
    for cpus, gpus in sizes:
        while fitting := [n for n, shape in enumerate(shapes) if shape[0] <= cpus and shape[1] <= gpus]:
            counts[n := rng.choice(fitting)] += 1
            cpus, gpus = cpus - shapes[n][0], gpus - shapes[n][1]
    room, wants = room_of(sizes), [want(count, *shapes[n]) for n, count in counts.items()]
    assert holds(room, wants, packed(room, wants))


def test_thousands_of_nodes_are_filled_to_the_last_cpu():
    room, wants = room_of([(10, 0)] * 2000), [want(2000, 4), want(4000, 3)]
    assert holds(room, wants, packed(room, wants))
    assert ruled_out(room, [want(3000, 4), want(2001, 3)])


@pytest.mark.parametrize(
    "rule",
    [{"topology_constraint": TopologyConstraint("rack", required=True, group="all")}, {"affinity": term("x", "rack")}],
)
def test_a_gang_that_must_stay_together_is_packed_in_the_rack_that_holds_it(rule):
    room = room_of([(10, 0), (9, 0), (10, 0), (10, 0)], rack="aabb")
    nodes = packed(room, [want(2, 4, app="x", **rule), want(4, 3, app="x", **rule)])
    assert [sorted(each) for each in nodes] == [["n2", "n3"], ["n2", "n2", "n3", "n3"]]


def test_stages_that_never_overlap_share_their_room():
    first, second = want(4, 3)._replace(apart=frozenset({2})), want(2, 6)._replace(apart=frozenset({1}))
    room, wants = room_of([(10, 0)] * 2), [want(2, 4), first, second]
    assert [sorted(each) for each in packed(room, wants)] == [["n0", "n1"], ["n0", "n0", "n1", "n1"], ["n0", "n1"]]


def test_a_search_that_gives_up_proves_nothing(monkeypatch):
    room, wants = room_of([(10, 0)] * 3), [want(2, 6), want(3, 5)]
    assert ruled_out(room, wants)
    patterns.solve.cache_clear()
    monkeypatch.setattr(patterns, "MOST_STEPS", 1)
    assert not ruled_out(room, wants)
    patterns.solve.cache_clear()
