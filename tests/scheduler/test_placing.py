"""Real pods take an admitted gang's allocations, whenever they come and whatever they turn out to be."""

import random

import pytest
from msgspec.structs import replace

from bayplan.model.node import Effect, Taint
from bayplan.model.pod import PodTerm
from bayplan.model.pod_admission import AssumedToleration
from bayplan.model.racks import Exclusive, TopologyConstraint
from bayplan.model.selectors import Operator, Requirement
from bayplan.scheduler.events import Arrival
from bayplan.scheduler.fit.planning import Want, allocs_of
from tests.support.scenes import GPU, HOST
from tests.support.seating import Floor, machine, made, pods, selector, spread, term
from tests.support.seeds import SEEDS


def floor_of(names, **more):
    return Floor(*(machine(name, pool=name[0], **more) for name in names.split()))


def test_a_pod_takes_any_held_allocation_that_it_fits():
    floor = floor_of("a b c")
    floor.admit(pods(made(8), 3))
    assert (floor.arrive(made(8, on={HOST: "c"})), floor.held()) == (["c"], ["a", "b"])


def test_a_pod_that_goes_anywhere_leaves_a_picky_one_its_allocation():
    floor = floor_of("a b")
    floor.admit(pods(made(8), 2))
    assert floor.arrive(made(8), made(8, on={HOST: "a"})) == ["b", "a"]


def test_pods_that_come_one_by_one_sit_by_rank():
    floor, pod = floor_of("a1 a2 a3 a4"), made(8, topology_constraint=TopologyConstraint("pool", required=True))
    floor.admit(pods(pod, 4))
    assert [floor.arrive(made(8), rank=rank)[0] for rank in (2, 0, 3, 1)] == ["a3", "a1", "a4", "a2"]


def test_a_pod_with_its_own_selector_does_not_pin_its_siblings():
    floor = floor_of("a b c")
    floor.admit(pods(made(8), 2))
    assert floor.arrive(made(8, on={HOST: "c"})) == ["c"]
    assert floor.arrive(made(8)) in (["a"], ["b"])


def test_another_set_moves_aside_for_a_pod_that_needs_its_node():
    floor = floor_of("a b")
    (_,), (taken,) = floor.admit(pods(made(8), 1), pods(made(7), 1))
    assert floor.arrive(made(8, on={HOST: taken})) == [taken]
    assert floor.held(1) == sorted({"a", "b"} - {taken})


def test_a_smaller_pod_does_not_shrink_its_siblings_room():
    floor = floor_of("a b")
    floor.admit(pods(made(8), 2))
    assert (floor.arrive(made(0, cpus=2)), floor.free()) == (["a"], {"a": 8, "b": 0})


def test_the_first_larger_pod_corrects_its_whole_set():
    floor = floor_of("a b")
    assert floor.admit(pods(made(2), 3)) == [("a", "a", "a")]
    assert (floor.arrive(made(4)), floor.free()) == (["a"], {"a": 0, "b": 4})


def test_a_larger_pod_that_would_fit_is_not_bound_if_its_siblings_would_not():
    floor = floor_of("a")
    floor.admit(pods(made(2), 3))
    assert (floor.arrive(made(4)), floor.gang.shortfall()) == ([None], [1])


def test_one_larger_pod_among_ordinary_ones_corrects_nothing():
    floor = floor_of("a")
    floor.admit(pods(made(2), 3))
    assert floor.arrive(made(2)) + floor.arrive(made(4)) + floor.arrive(made(2)) == ["a"] * 3


def test_a_toleration_that_was_assumed_in_vain_moves_the_set():
    floor = Floor(machine("a", 4, taints=(Taint(GPU, "", Effect.NO_SCHEDULE),)), machine("b"))
    assert floor.admit(pods(made(2, tolerations=(AssumedToleration(GPU),)), 2)) == [("a", "a")]
    assert (floor.arrive(made(2)), floor.held()) == (["b"], ["b"])


def test_a_label_that_no_template_showed_spreads_the_allocations_from_the_first_pod():
    floor, pod = floor_of("a b c"), made(anti_affinity=term(HOST, role="worker"))
    floor.admit(pods(pod, 3))
    assert sorted(floor.arrive(replace(pod, labels={"role": "worker"})) + floor.held()) == ["a", "b", "c"]


def test_one_pod_that_fits_nowhere_keeps_nobody_else_waiting():
    floor, real = floor_of("a b c"), [made(8), made(8, on={"pool": "none"}), made(8)]
    floor.admit(pods(made(8), 3))
    assert floor.gang.place_all([Arrival(str(n), 0, pod) for n, pod in enumerate(real)]) is None
    assert (floor.arrive(*real), floor.held()) == (["a", None, "b"], ["c"])


@pytest.mark.parametrize(("names", "nodes"), [("a1 a2 a3 b1 b2", [None, None]), ("a1 a2 b1 b2 b3", ["b1", "b2"])])
def test_pods_that_all_gained_a_selector_begin_only_where_the_whole_set_fits(names, nodes):
    floor = floor_of(names)
    floor.admit(pods(made(8), 3))
    assert floor.arrive(*[made(8, on={"pool": "b"})] * 2) == nodes


def test_a_pod_without_its_flavors_selector_spreads_over_the_flavors_nodes():
    floor = Floor(machine("a", zone="0", pool="p"), machine("b", zone="1", pool="p"), machine("c", zone="2"))
    real = made(labels={"app": "x"}, spread=spread("zone", app="x"))
    floor.admit(pods(replace(real, shape=replace(real.shape, node_selector=(("pool", "p"),))), 4))
    assert sorted(floor.arrive(*[real] * 4)) == ["a", "a", "b", "b"]


def test_a_plan_keeps_an_affinity_that_a_later_set_would_break():
    floor = Floor(machine("a", zone="0"), machine("b", zone="1"), machine("c", zone="1"))
    near, plain = made(8, labels={"app": "x"}, affinity=term("zone", app="x")), made(7, labels={"app": "x"})
    assert sorted(floor.plan(pods(near, 1), pods(plain, 1))) == [("b",), ("c",)]


# Stages that never overlap


def test_stages_hold_only_the_larger_ones_room_until_each_has_run():
    floor = floor_of("a b c")
    assert floor.admit(pods(made(2), 1), pods(made(6), 2, apart=[0])) == [("a",), ("a", "b")]
    kept = {"a": 2, "b": 2, "c": 8}
    assert (floor.free(), floor.arrive(made(2)), floor.free()) == (kept, ["a"], kept)
    assert (floor.restart(), floor.free()) == (True, kept)
    floor.end(0)
    assert (floor.expect(0, 2), floor.free()) == (True, kept)
    assert sorted(floor.arrive(made(6), made(6), pod_set=1)) == ["a", "b"]


def test_the_room_that_only_an_ended_stage_needed_comes_free():
    floor = floor_of("a b")
    floor.admit(pods(made(8), 2), pods(made(4), 1, apart=[0]))
    floor.arrive(made(8), made(8))
    floor.end(0)
    assert (floor.expect(0, 1), floor.free()) == (True, {"a": 4, "b": 8})


def test_a_set_that_outlasts_both_stages_needs_room_beside_each():
    stages = pods(made(6), 1), pods(made(5), 1, apart=[0])
    assert floor_of("a").plan(*stages, pods(made(2), 1)) == [("a",)] * 3
    assert floor_of("a").plan(*stages, pods(made(3), 1)) is None


def test_stages_neither_repel_each_other_nor_clash_on_repair():
    pod = made(8, labels={"app": "x"}, anti_affinity=term(HOST, app="x"))
    floor = floor_of("a b")
    assert floor.admit(pods(pod, 1), pods(pod, 1, apart=[0])) == [("a",), ("a",)]
    floor.engine.remove_node("a")
    assert (floor.gang.repair(), floor.held(), floor.arrive(pod)) == (True, ["b", "b"], ["b"])


def test_a_hold_for_stages_takes_the_larger_of_each_resource():
    wants = [Want(made(8, cpus=2), 1), Want(made(4, cpus=10), 1, apart=frozenset([0]))]
    taken = [dict(pod.shape.requests) for pod, _ in allocs_of(wants, [("a",), ("a",)])]
    assert taken == [{"cpu": 2, GPU: 8}, {"cpu": 8, GPU: 0}]


# Exclusive topology


def exclusive(size, *values, gpus=8, **more):
    return made(gpus, exclusive=Exclusive("pool", size, "key", values, everywhere=True, **more), labels={"key": "k0"})


def leader(value, gpus=8):
    """With the terms that JobSet's webhook gives it."""
    others = Requirement("key", Operator.EXISTS), Requirement("key", Operator.NOT_IN, (value,))
    near, apart = (PodTerm(each, "pool", (), ()) for each in (selector(key=value), others))
    return made(gpus, labels={"key": value}, affinity=(near,), anti_affinity=(apart,))


def test_each_run_needs_a_domain_of_its_own():
    assert floor_of("a1 b1 b2 c1").plan(pods(exclusive(2, "k0", "k1"), 4)) is None
    assert floor_of("a1 a2").plan(pods(exclusive(1, "k0", "k1", gpus=1), 2)) is None


@pytest.mark.parametrize("values", [("k0", "k1"), ("k1", "k0"), ("unforeseen", "too")])
def test_leaders_and_then_followers_find_their_runs_allocations(values):
    floor = floor_of("a1 a2 b1 b2 c1")
    floor.admit(pods(exclusive(2, "k0", "k1"), 4))
    homes = {}
    for value in values:
        homes[value] = floor.arrive(leader(value))[0][0]
        assert floor.restart()
    for value, pool in homes.items():
        assert floor.arrive(made(8, labels={"key": value}, on={"pool": pool})) == [f"{pool}2"]
    assert sorted(homes.values()) == ["a", "b"]


def test_runs_move_to_the_domains_that_their_pods_name():
    floor = floor_of("a1 a2 b1 b2 c1 c2")
    floor.admit(pods(exclusive(2, "k0", "k1"), 4))
    real = [made(8, labels={"key": key}, on={"pool": pool}) for key, pool in [("k0", "c")] * 2 + [("k1", "a")] * 2]
    assert floor.arrive(*real) == ["c1", "c2", "a1", "a2"]


def test_a_held_domain_keeps_out_only_pods_with_the_label():
    floor = floor_of("a1 a2")
    floor.admit(pods(exclusive(1, "k0", gpus=1), 1))
    assert (floor.plan(pods(exclusive(1, "rival", gpus=1), 1)), floor.node_cache.best(leader("rival", 1))) == (
        None,
        None,
    )
    assert floor.node_cache.best(made())


def test_runs_of_another_priority_may_share_a_domain():
    floor = floor_of("a1")
    floor.admit(pods(exclusive(1, "k0", gpus=1, peers=(("priority", "0"),)), 1))
    rivals = (exclusive(1, "rival", gpus=1, peers=(("priority", priority),)) for priority in "01")
    assert [floor.plan(pods(rival, 1)) for rival in rivals] == [None, [("a1",)]]


def test_a_leader_shares_its_run_with_the_first_workers():
    floor = floor_of("a1 b1 b2 c1 c2")
    (first,), workers = floor.admit(pods(exclusive(1, "k0"), 1), pods(exclusive(1, "k0", "k1", "k1"), 3))
    assert [node[0] for node in (first, *workers)] == ["b", "b", "c", "c"]
    assert floor.restart()
    assert floor.arrive(leader("k0")) == [first]


def test_a_run_is_repaired_in_its_own_domain():
    floor = floor_of("a1 a2 a3 b1 b2 b3 c1")
    floor.admit(pods(exclusive(2, "k0", "k1"), 4))
    assert floor.arrive(leader("k0"), leader("k1")) == ["a1", "b1"]
    floor.engine.remove_node("b2")
    assert (floor.gang.repair(), floor.held()) == (True, ["a2", "b3"])


def test_a_groups_leader_is_first_in_its_rack():
    pod = made(8, topology_constraint=TopologyConstraint("pool", required=True, group="g"))
    assert floor_of("a1 a2 a3 a4").plan(pods(pod, 1), pods(pod, 3)) == [("a1",), ("a2", "a3", "a4")]


def random_set(rng, index, apart):
    app, level = rng.choice("xy"), rng.choice(["zone", "pool", HOST])
    rules = rng.choice(
        [
            {},
            {"affinity": term(level, app=rng.choice([app, "x"]))},
            {"anti_affinity": term(level, app=rng.choice("xy"))},
            {"spread": spread(level, app=rng.choice([app, "x"]))},
            {"exclusive": Exclusive("pool", 2, "key", (f"{index}-0", f"{index}-1"))},
        ]
    )
    return pods(made(rng.randint(0, 5), labels={"app": app}, **rules), rng.randint(1, 4), apart)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_pods_of_any_plan_are_bound_in_any_order_and_in_waves(seed):
    admitted = 0
    for turn in range(25):
        rng = random.Random(f"{seed}/{turn}")
        nodes = [machine(f"n{n}", rng.choice([4, 8]), zone=f"z{n % 2}", pool=f"p{n % 4}") for n in range(7)]
        floor = Floor(*nodes)
        for n in range(rng.randint(0, 3)):
            floor.engine.add_pod(f"other-{n}", made(labels={"app": rng.choice("xyz")}), rng.choice(nodes).name, "other")
        later = rng.random() < 0.4  # the last set starts once the first has ended
        sets = [random_set(rng, 0, ()), random_set(rng, 1, ()), random_set(rng, 2, [0] * later)]
        if later:  # no order helps a pod whose company has ended, or whose spread has lost its balance
            sets[1] = pods(made(rng.randint(0, 3)), 2)
        if not (planned := floor.admit(*sets)):
            continue
        admitted += 1
        assert floor.gang.repair(), turn
        assert floor.gang.plan() == planned or later or any(each.pod.exclusive for each in sets), turn
        for stage in ([0, 1], [2]) if later else ([0, 1, 2],):
            waiting = [(index, rank) for index in stage for rank in range(sets[index].count)]
            rng.shuffle(waiting)
            while waiting:
                wave = [waiting.pop() for _ in range(rng.randint(1, min(3, len(waiting))))]
                gang = floor.gang
                found = gang.place_each(
                    [Arrival(f"{n}/{rank}", n, real_pod(sets[n].pod, rank), rank) for n, rank in wave]
                )
                assert None not in found, turn
                assert floor.restart() if rng.random() < 0.3 else floor.gang.repair(), turn
                assert min(floor.free().values()) >= 0, turn
            assert not broken_rules(floor), turn
            if later:
                floor.end(0)
                assert floor.expect(0, sets[1].count, sets[2].count), turn
    assert admitted > 5


def real_pod(template, rank):
    labels = {"key": rule.values[rank // rule.size]} if (rule := template.exclusive) else {}
    return replace(template, exclusive=None, labels=template.labels | labels | {"rank": str(rank)})


def broken_rules(floor):
    """The gang's bound pods that are not where their rules allow, by plain counting."""
    nodes = floor.node_cache.cluster.nodes
    allocs = list(floor.node_cache.by_uid.values())

    def near(alloc, level, wanted):
        home = nodes[alloc.node].labels[level]
        return [
            each for each in allocs if each is not alloc and nodes[each.node].labels[level] == home and wanted(each)
        ]

    def selected(rule):
        return lambda alloc: alloc.pod.labels.get("app") == rule.selector[0].values[0]

    def breaks(alloc):
        shape, key = alloc.pod.shape, alloc.pod.labels.get("key")
        for rule in shape.affinity:
            alone = [each for each in allocs if selected(rule)(each)] == [alloc]
            yield not (alone or near(alloc, rule.topology_key, selected(rule)))
        for rule in shape.anti_affinity:
            yield near(alloc, rule.topology_key, selected(rule))
        for rule in shape.spread:
            counts = dict.fromkeys((node.labels[rule.topology_key] for node in nodes.values()), 0)
            for each in filter(selected(rule), allocs):
                counts[nodes[each.node].labels[rule.topology_key]] += 1
            yield counts[nodes[alloc.node].labels[rule.topology_key]] - min(counts.values()) > 1
        if key:
            mates = [each for each in allocs if each is not alloc and each.pod.labels.get("key") == key]
            yield near(alloc, "pool", lambda each: "key" in each.pod.labels) != mates

    return [alloc.uid for alloc in allocs if alloc.owner == "job" and any(breaks(alloc))]
