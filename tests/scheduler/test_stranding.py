"""Packing by what would be stranded, for whole GPUs and for the cards of plugins."""

import random

import pytest

from bayplan.model.cards import WHOLE, CardDemand
from bayplan.model.devices import DeviceClaim
from bayplan.model.dra import Capacity, ClaimSpec, Device, DeviceClass, Option, Reach, Slice
from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.settings import Strategy
from bayplan.placement.cluster import Cluster
from bayplan.placement.typical_pods import MOST_SHAPES, PLUGIN_CARDS, TypicalPods
from bayplan.plugins.dra.objects.catalog import CLAIM
from bayplan.plugins.registry import Plugins
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.transaction import Transaction
from tests.support import claims, hami
from tests.support.claims import DRIVER, allocated, claiming, device_class, share_template, shared_cards
from tests.support.scenes import GPU, Scene, node, owner, pod
from tests.support.seeds import SEEDS

SIZES = (4, 10, 12, 16, 20, 24, 28, 40)
TEMPLATES = [device_class(), *(share_template(f"{size}Gi") for size in SIZES)]


def share(name, gibibytes, **fields):
    """Of a card of 40Gi, unless a test says otherwise."""
    return pod(name, 0, resourceClaims=claiming(f"{gibibytes}gi"), **fields)


def with_cards(name, count, memory="40Gi", **fields):
    return [node(name, 0, **fields), shared_cards(name, count, memory)]


def cards_given(scene):
    return {owner(each): allocated([each]) for each in scene.all(CLAIM) if allocated([each])}


@pytest.mark.parametrize(("typical", "expected"), [(16, "a"), (10, "b")])
def test_a_share_leaves_what_typical_pods_can_use(typical, expected):
    """4Gi leaves 8Gi of a's 12Gi, which is no use to either kind of pod, or 12Gi of b's 16Gi."""
    others = [share(f"other-{n}", typical, on="c", cpus=1) for n in range(16)]
    there = [share("on-a", 28, on="a"), share("on-b", 24, on="b")]
    nodes = [*with_cards("a", 1), *with_cards("b", 1), *with_cards("c", 8, cpus=16)]
    assert Scene([*TEMPLATES, *nodes, *others, *there, share("new", 4, at=1)]).at(1).nodes()["new"] == [expected]


@pytest.mark.parametrize(("typical", "expected"), [(40, "a"), (25, "b")])
def test_so_does_a_share_through_hami(typical, expected):
    def part(name, percent, **fields):
        return hami.sharing(pod(name, **fields), percent=percent)

    others = [part(f"other-{n}", typical, on="c", cpus=1) for n in range(16)]
    nodes = [hami.registered(node("a"), 1), hami.registered(node("b"), 1), hami.registered(node("c", cpus=16), 8)]
    scene = Scene([*nodes, *others, part("on-a", 70, on="a"), part("on-b", 60, on="b"), part("new", 10, at=1)])
    assert scene.at(1).nodes()["new"] == [expected]


@pytest.mark.parametrize(("typical", "expected"), [(2, "b"), (3, "a")])
def test_a_whole_gpu_leaves_what_typical_pods_can_use(typical, expected):
    others = [pod(f"other-{n}", typical, on=f"full-{n}") for n in range(4)]
    nodes = [node("a"), node("b"), *(node(f"full-{n}", typical) for n in range(4))]
    there = [pod("on-a", 6, on="a"), pod("on-b", 5, on="b")]
    assert Scene([*nodes, *others, *there, pod("new", 1, at=1)]).at(1).nodes()["new"] == [expected]


def test_a_share_takes_the_fullest_card_that_has_room():
    pods = [share("first", 20), share("second", 28, at=1), share("third", 10, at=2), share("fourth", 20, at=3)]
    found = cards_given(Scene([*TEMPLATES, *with_cards("a", 2), *pods]).at(3))
    assert found == {"first": ["a/gpu-0"], "second": ["a/gpu-1"], "third": ["a/gpu-1"], "fourth": ["a/gpu-0"]}


def test_a_size_is_a_share_of_each_node_s_own_cards():
    """20Gi fills what is left of either node's card, and is half of it or a quarter."""
    nodes = [*with_cards("a", 2), *with_cards("b", 2, "80Gi")]
    there = [share("on-a", 24, on="a"), share("on-b", 40, on="b"), share("more", 20, on="b")]
    assert cards_given(Scene([*TEMPLATES, *nodes, *there, share("new", 20, at=1)]).at(1))["new"] == ["b/gpu-0"]


def through_hami(name, cards):
    return [hami.registered(node(name), cards)]


def beside_a_device_plugin(name, cards):
    return [node(name, cards), shared_cards(name, cards)]


@pytest.mark.parametrize("published", [with_cards, through_hami, beside_a_device_plugin])
def test_a_count_of_gpus_is_not_stranded_behind_cpu_whoever_serves_it(published):
    there = [pod("greedy", on="a", cpus=40), pod("modest", on="b")]
    objects = [device_class(extendedResourceName=GPU), *published("a", 4), *published("b", 4), *there]
    assert Scene([*objects, pod("new", cpus=20, at=1)]).at(1).nodes()["new"] == ["b"]


def test_a_pod_with_no_claim_keeps_off_nodes_with_cards():
    objects = [*TEMPLATES, *with_cards("a", 2), node("b", 0), share("user", 10), pod("plain", 0, at=1)]
    assert Scene(objects).at(1).nodes()["plain"] == ["b"]


def test_cards_are_not_stranded_behind_cpu():
    there = [share("greedy", 40, on="a", cpus=40), share("modest", 40, on="b")]
    objects = [*TEMPLATES, *with_cards("a", 4), *with_cards("b", 4), *there, share("new", 40, cpus=20, at=1)]
    assert Scene(objects).at(1).nodes()["new"] == ["b"]


@pytest.mark.parametrize(("strategy", "expected"), [(Strategy.PACK, "a"), (Strategy.SPREAD, "b")])
def test_spread_takes_the_node_with_most_of_its_cards_free(strategy, expected):
    there = [share("large", 28, on="a"), share("small", 4, on="b")]
    objects = [*TEMPLATES, *with_cards("a", 1), *with_cards("b", 1), *there, share("new", 12, at=1)]
    assert Scene(objects, strategy=strategy).at(1).nodes()["new"] == [expected]


def test_cards_that_only_seem_full_are_still_tried():
    """One pod has most of the card's memory, and the next wants most of its cores."""
    card = claims.shared_card("gpu-0")
    card["capacity"]["cores"] = {"value": "100"}
    sizes = {"wide": {"memory": "36Gi", "cores": "10"}, "busy": {"memory": "4Gi", "cores": "90"}}
    templates = [claims.claim_template(name, claims.asking(capacity={"requests": n})) for name, n in sizes.items()]
    pods = [pod(name, 0, resourceClaims=claiming(name), at=at) for at, name in enumerate(sizes)]
    scene = Scene([device_class(), node("a", 0), claims.devices("a", [card]), *templates, *pods]).at(1)
    assert scene.running() == {"wide": 1, "busy": 1}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_restart_changes_no_placement(seed):
    rng = random.Random(seed)
    nodes = [each for n in range(6) for each in with_cards(f"dra-{n}", 2 + n % 3, rng.choice(["40Gi", "80Gi"]))]
    nodes += [node(f"whole-{n}", rng.choice([4, 8])) for n in range(4)]
    sizes = [(rng.random() < 0.7, rng.choice(SIZES), rng.randint(0, 3), rng.randint(1, 12)) for _ in range(50)]

    def pods(numbers, first):
        for at, n in enumerate(numbers, first):
            shared, size, gpus, cpus = sizes[n]
            timing = {"at": at, "cpus": cpus, "runs": 8 if n < 20 and n % 3 == 0 else None}
            yield share(f"p{n}", size, **timing) if shared else pod(f"p{n}", gpus, **timing)

    before = [*TEMPLATES, *nodes, *pods(range(30), 0)]
    steady = Scene([*before, *pods(range(30, 50), 31)]).at(60)
    stored = Scene(before).at(30).dump()
    rng.shuffle(stored)
    restarted = Scene([*stored, *pods(range(30, 50), 1)]).at(30)
    assert len(steady.nodes()) > 35
    assert (restarted.nodes(), cards_given(restarted)) == (steady.nodes(), cards_given(steady))


def test_the_mix_is_bounded_and_seldom_changes():
    rng, typical, seen = random.Random(0), TypicalPods(), []
    for _ in range(5000):
        typical.count([(PLUGIN_CARDS, CardDemand(rng.randint(2, 41), WHOLE))], 1)
        seen.append(typical.mixes())
    assert len(seen[-1][PLUGIN_CARDS].several) == MOST_SHAPES
    assert len(set(map(id, seen[2500:]))) < 50


def node_cache_of(strategy, nodes, allocs):
    cache = NodeCache(Cluster(strategy), Plugins())
    inventory = cache.plugins.devices.inventory
    inventory.set_class("gpu", DeviceClass())
    for count in (1, 2):
        for size in SIZES:
            option = Option("gpu", "gpu", count, capacity=(("memory", size),))
            inventory.set_template(f"default/{count}x{size}", ClaimSpec(((option,),)))
    for name, (cpu, cards, memory) in nodes.items():
        reach, capacity = Reach(name), {f"{DRIVER}/memory": Capacity("memory", memory)}
        own = tuple(Device((DRIVER, name, f"gpu-{n}"), reach, capacity=capacity, shareable=True) for n in range(cards))
        if memory:
            inventory.set_slice(name, Slice((DRIVER, name), 1, 1, frozenset([reach]), own))
        cache.set_node(name, Node(name, amounts({"cpu": cpu, "memory": 64, "pods": 30, GPU: 0 if memory else cards})))
    for alloc, token in allocs:
        cache.add(alloc)
        cache.leave(alloc)
        cache.enter(alloc, token)  # the very cards that it had
    return cache


@pytest.mark.parametrize("seed", range(SEEDS))
def test_repaired_costs_equal_new_ones(seed):
    rng, strategy = random.Random(seed), Strategy.SPREAD if seed % 3 == 2 else Strategy.PACK
    nodes = {f"n{n}": (rng.choice([32, 64]), rng.choice([0, 2, 4, 8]), rng.choice([0, 40, 40, 80])) for n in range(16)}

    def any_pod():
        size = {"cpu": rng.randint(1, 9), "memory": rng.randint(1, 9)}
        if rng.random() < 0.4:
            return Pod(Shape(amounts(size | {GPU: rng.choice([0, 1, 2, 3])})))
        return Pod(
            Shape(amounts(size)), devices=(DeviceClaim("gpu", template=f"{rng.choice('112')}x{rng.choice(SIZES)}"),)
        )

    pods, placed, cache = [any_pod() for _ in range(10)], [], node_cache_of(strategy, nodes, ())
    for step in range(120):
        asked = rng.choice(pods)
        ranked = list(cache.ranked(asked))
        with Transaction(cache) as txn:  # a what-if leaves no trace
            for alloc in rng.sample(placed, min(len(placed), 3)):
                txn.lift(alloc)
            if found := cache.best(other := rng.choice(pods)):
                txn.place(other, found)
                cache.best(asked)
        assert list(cache.ranked(asked)) == ranked
        assert cache.best(asked) == next(iter(ranked), None)
        if step % 10 == 0:
            held = [(alloc, cache.leave(alloc)) for alloc in placed]
            for alloc, token in held:
                cache.enter(alloc, token)
            rng.shuffle(held)
            fresh = node_cache_of(strategy, dict(rng.sample(list(nodes.items()), len(nodes))), held)
            assert [list(fresh.ranked(each)) for each in pods] == [list(cache.ranked(each)) for each in pods]
        if step % 50 == 49:
            cache = cache.copy()
        if ranked and rng.random() < 0.7:
            placed.append(Allocation(asked, rng.choice(ranked[:2])))
            cache.add(placed[-1])
        elif placed:
            cache.remove(placed.pop(rng.randrange(len(placed))))
