import json
import random
from collections import Counter
from itertools import product

import pytest

from bayplan.jobs.jobset import JOB_SET
from bayplan.objects import kinds
from bayplan.objects.errors import InputError
from tests.support import claims
from tests.support.claims import HOST, close, racked_flavor, topology
from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue, together
from tests.support.seeds import SEEDS

EVICTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}


def cluster(*blocks, gpus=8, **spec):
    """Each block is the sizes of its racks. Node b0r1n2 is the third of the second rack of the first block."""
    nodes = [
        node(f"b{b}r{r}n{n}", gpus, pool="a", block=f"b{b}", rack=f"r{r}")
        for b, racks in enumerate(blocks)
        for r, size in enumerate(racks)
        for n in range(size)
    ]
    return [topology("block", "rack", HOST), racked_flavor(), *queue(**spec), *priorities(1, 5, 9), *nodes]


def racks(scene, name="gang"):
    return dict(Counter(each[:4] for each in scene.nodes().get(name, ())))


def by_rank(scene, name="gang"):
    pods = [each for each in scene.live_pods() if each["metadata"]["name"].startswith(name)]
    pods.sort(key=lambda each: int(each["metadata"]["name"].rpartition("-")[2]))
    return [each["spec"]["nodeName"] for each in pods]


@pytest.mark.parametrize(
    ("blocks", "pods", "asks", "expected"),
    [
        pytest.param([(4, 2, 3)], 2, {"required_topology": "rack"}, {"b0r1": 2}, id="the tightest rack"),
        pytest.param([(2, 4), (2,)], 2, {"required_topology": "rack"}, {"b1r0": 2}, id="a large block stays whole"),
        pytest.param([(2,), (2,)], 4, {"required_topology": "rack"}, {}, id="racks of one name in two blocks are two"),
        pytest.param([(1, 3, 2, 4)], 6, {"required_topology": "block"}, {"b0r3": 4, "b0r2": 2}, id="the fewest racks"),
        pytest.param([(2, 2), (3,)], 4, {"preferred_topology": "rack"}, {"b0r0": 2, "b0r1": 2}, id="one level up"),
        pytest.param([(2,), (3,)], 4, {"preferred_topology": "rack"}, {"b0r0": 1, "b1r0": 3}, id="anywhere at last"),
        pytest.param([(1,), (1,)], 2, {"unconstrained_topology": "true"}, {"b0r0": 1, "b1r0": 1}, id="unconstrained"),
        pytest.param(
            [(3, 3)], 6, {"slice_required_topology": "rack", "slice_size": 2}, {}, id="odd nodes hold no slice"
        ),
        pytest.param(
            [(3, 3), (5,)],
            4,
            {"required_topology": "block", "slice_required_topology": "rack", "slice_size": 2},
            {"b0r0": 2, "b0r1": 2},
            id="slices in one block",
        ),
    ],
)
def test_a_gang_goes_to(blocks, pods, asks, expected):
    assert racks(Scene([*cluster(*blocks), close(job("gang", 8, pods), **asks)]).at()) == expected


def test_neighbouring_ranks_are_neighbours_in_every_layer_of_slices():
    layers = json.dumps([{"topology": "rack", "size": 4}, {"topology": HOST, "size": 2}])
    gang = close(job("gang", 2, 12), slice_required_topology_constraints=layers)
    nodes = by_rank(Scene([*cluster((2, 3), (1, 2), gpus=6), gang]).at())
    assert len(nodes) == 12
    assert nodes == sorted(nodes)
    assert nodes[::2] == nodes[1::2]
    assert [each[:4] for each in nodes[::4]] == [each[:4] for each in nodes[3::4]]


def led(level, workers, **sliced):
    """A JobSet whose leader and workers are one group."""

    def pod_set(name, count, **more):
        asks = {"required-topology": level, "group-name": "one", **more}
        marks = {f"kueue.x-k8s.io/podset-{key.replace('_', '-')}": value for key, value in asks.items()}
        template = {"metadata": {"annotations": marks}, "spec": job("x", 8)["spec"]["template"]["spec"]}
        return {"name": name, "replicas": 1, "template": {"spec": {"parallelism": count, "template": template}}}

    meta = {"name": "gang", "labels": {"kueue.x-k8s.io/queue-name": "team"}}
    spec = {"replicatedJobs": [pod_set("leader", 1), pod_set("workers", workers, **sliced)]}
    return {"apiVersion": JOB_SET.api_version, "kind": "JobSet", "metadata": meta, "spec": spec}


def test_a_leader_shares_its_workers_rack():
    scene = Scene([*cluster((1, 2, 3)), led("rack", 2)]).at()
    assert Counter(each["spec"]["nodeName"][:4] for each in scene.live_pods()) == {"b0r2": 3}


def test_a_leader_shares_the_block_of_its_sliced_workers():
    gang = led("block", 4, slice_required_topology="rack", slice_size="2")
    scene = Scene([*cluster((1, 1, 3), (2, 2), (2, 1, 2)), gang]).at()
    assert Counter(each["spec"]["nodeName"][:4] for each in scene.live_pods()) == {"b2r0": 2, "b2r1": 1, "b2r2": 2}


def test_what_resources_do_not_show_is_counted_too():
    apart = close(job("gang", 1, 3, affinity=together("gang", HOST, "podAntiAffinity")), required_topology="rack")
    assert racks(Scene([*cluster((1, 2, 3)), apart]).at()) == {"b0r2": 3}
    gpus = [claims.devices(name, count) for name, count in (("b0r0n0", 2), ("b0r1n0", 1), ("b0r1n1", 2))]
    gang = close(job("gang", 0, 3, resourceClaims=claims.claiming()), required_topology="rack")
    scene = Scene([*cluster((1, 2)), claims.device_class(), claims.claim_template(), *gpus, gang]).at()
    assert scene.nodes()["gang"] == ["b0r1n0", "b0r1n1", "b0r1n1"]


def test_a_preferred_node_affinity_chooses_among_the_racks_that_fit():
    rule = {"key": "rack", "operator": "In", "values": ["r1"]}
    wish = [{"weight": 1, "preference": {"matchExpressions": [rule]}}]
    gang = job("gang", 8, 2, affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wish}})
    assert racks(Scene([*cluster((2, 4)), close(gang, required_topology="rack")]).at()) == {"b0r1": 2}


def test_the_assignment_is_spelt_as_kueue_spells_it():
    def assignment(objects):
        scene = Scene([*objects, close(job("gang", 4, 5), required_topology="block")]).at()
        assert scene.workload("gang")["spec"]["podSets"][0]["topologyRequest"] == {"required": "block"}
        return scene.workload("gang")["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"]

    hosts = {"individual": {"prefix": "b0r", "roots": ["0n0", "0n1", "1n0"]}}
    assert assignment(cluster((2, 1))) == {
        "levels": [HOST],
        "slices": [{"domainCount": 3, "valuesPerLevel": [hosts], "podCounts": {"individual": [2, 2, 1]}}],
    }
    values = [{"universal": "b0"}, {"individual": {"prefix": "r", "roots": ["0", "1"]}}]
    assert assignment([*cluster((2, 1))[1:], topology("block", "rack")]) == {
        "levels": ["block", "rack"],
        "slices": [{"domainCount": 2, "valuesPerLevel": values, "podCounts": {"individual": [4, 1]}}],
    }


@pytest.mark.parametrize(
    ("asks", "lost", "expected"),
    [
        ({"required_topology": "rack"}, "b0r1n0", {"b0r1": 4}),
        ({"slice_required_topology": "rack", "slice_size": 4}, "b0r1n2", {"b0r1": 4}),
    ],
)
def test_a_lost_node_is_replaced_in_its_rack(asks, lost, expected):
    scene = Scene([*cluster((1, 5)), close(job("gang", 8, 4), **asks)]).at(10)
    lose(scene, lost)
    assert (racks(scene.at(20)), scene.evictions) == (expected, [])
    assert lost[-1] not in json.dumps(hosts_of(scene)["roots"])


def hosts_of(scene):
    (given,) = scene.workload("gang")["status"]["admission"]["podSetAssignments"]
    return given["topologyAssignment"]["slices"][0]["valuesPerLevel"][0]["individual"]


def lose(scene, name):
    scene.store.delete(kinds.NODE, name)
    for each in scene.live_pods():
        if each["spec"]["nodeName"] == name:
            scene.store.delete(kinds.POD, f"default/{each['metadata']['name']}")


def test_a_gang_whose_rack_has_no_spare_node_moves_whole():
    scene = Scene([*cluster((2, 3)), close(job("gang", 8, 2), required_topology="rack")]).at(10)
    lose(scene, "b0r0n0")
    assert racks(scene.at(60)) == {"b0r0": 1}
    assert (racks(scene.at(600)), scene.evictions) == ({"b0r1": 2}, ["gang"])


@pytest.mark.parametrize("asks", [{"required_topology": "rack"}, {"slice_required_topology": "rack", "slice_size": 2}])
def test_preemption_frees_the_one_rack_that_costs_least(asks):
    # The two cheapest victims are in different racks, and the first rack has a job that may not be evicted.
    workloads = {"b0r0n0": 1, "b0r0n1": 9, "b0r1n0": 5, "b0r1n1": 5, "b0r2n0": 1, "b0r2n1": 5}
    running = [job(name, 8, on=name, priority=priority) for name, priority in workloads.items()]
    scene = Scene([*cluster((2, 2, 2), **EVICTING), *running, close(job("gang", 8, 2, priority=9, at=10), **asks)]).at()
    assert (racks(scene), sorted(scene.evictions)) == ({"b0r2": 2}, ["b0r2n0", "b0r2n1"])


def test_nobody_is_evicted_where_no_rack_could_be_freed():
    running = [
        job(name, 8, on=name, priority=9 if name.endswith("0") else 1)
        for name in ("b0r0n0", "b0r0n1", "b0r1n0", "b0r1n1")
    ]
    gang = close(job("gang", 8, 2, priority=5, at=10), required_topology="rack")
    scene = Scene([*cluster((2, 2), **EVICTING), *running, gang]).at()
    assert (racks(scene), scene.evictions) == ({}, [])


def test_one_rack_is_held_and_the_others_stay_in_use():
    running = [job(name, 8, on=name, limit=limit) for name, limit in (("b0r0n0", 3000), ("b0r1n0", 2000))]
    gang = close(job("gang", 8, 2, at=10), required_topology="rack")
    scene = Scene([*cluster((2, 2)), *running, gang, job("late", 8, at=1000), job("later", 8, at=1001)]).at(2500)
    assert (scene.nodes()["late"], scene.starts["gang"], racks(scene)) == (["b0r0n1"], [2000], {"b0r1": 2})
    assert "later" not in scene.starts


@pytest.mark.parametrize(
    ("gang", "verdict", "message"),
    [
        (close(job("gang", 8, 2), required_topology="rack"), "not now", "needs 16 GPUs in one rack; b0/r1 has 12 free"),
        (
            close(job("gang", 8, 3), required_topology="rack"),
            "never",
            "needs 24 GPUs in one rack; b0/r0 has 16 at most",
        ),
        (
            close(job("gang", 3, 5), required_topology="rack"),
            "never",
            "needs capacity for 5 pods in one rack; b0/r0 has capacity for 4",
        ),
        (
            close(job("gang", 8, 2), slice_required_topology="rack", slice_size=2),
            "not now",
            "needs 1 slice of 2 pods, each in one rack; there is capacity for 0",
        ),
        (close(job("gang"), required_topology="row"), "never", "Topology racks has no level row"),
        (
            close(job("gang"), required_topology="rack", slice_required_topology="block", slice_size=1),
            "never",
            "its slices' level block is wider than rack, which they must be within",
        ),
    ],
)
def test_the_nearest_miss_is_named(gang, verdict, message):
    taken = [pod("x", 8, nodeName="b0r0n0"), pod("y", 4, nodeName="b0r1n0")]
    answer = explained([*cluster((2, 2)), *taken, gang])["gang"]
    assert (answer.verdict, answer.reasons[0].message) == (verdict, f"flavor any: {message}")


def test_a_flavor_with_a_topology_is_for_jobs_that_ask_unless_the_queue_has_no_other():
    nodes = cluster((2,))[:2] + cluster((2,))[4:]
    objects = [*nodes, flavor("plain"), *queue(gpus={"any": 8, "plain": 8})]
    scene = Scene([*objects, job("modest"), close(job("gang"), preferred_topology="rack")]).at()
    assert (scene.flavor("modest"), scene.flavor("gang")) == ("plain", "any")
    only_plain = [*nodes, flavor("plain"), *queue(gpus={"plain": 8}), close(job("gang"), preferred_topology="rack")]
    assert "the flavor has no topologyName" in Scene(only_plain).at().reason("gang")


def test_a_queue_whose_topology_is_missing_is_inactive():
    scene = Scene([*cluster((1,))[1:], job("gang")]).at()
    assert scene.status(kinds.CLUSTER_QUEUE, "team")["conditions"][0]["reason"] == "TopologyNotFound"


def test_a_node_without_every_level_is_not_used():
    scene = Scene([*cluster((1,)), node("bare", pool="a", block="b0"), job("gang", 8, 2)]).at()
    assert scene.nodes() == {}


@pytest.mark.parametrize(
    ("asks", "problem"),
    [
        ({"required_topology": "rack", "preferred_topology": "block"}, "preferred-topology]: cannot go with"),
        ({"slice_required_topology": "rack"}, "slice-size]: is required with"),
        ({"slice_required_topology": "rack", "slice_size": "0"}, "must be a whole number above 0"),
        ({"unconstrained_topology": "yes"}, 'must be "true" or "false"'),
        ({"slice_required_topology_constraints": "[{}]"}, "must be a JSON list"),
        ({"group_name": "one"}, "group-name]: needs"),
    ],
)
def test_annotations_that_kueue_refuses_are_refused(asks, problem):
    with pytest.raises(InputError) as refused:
        Scene([*cluster((1,)), close(job("gang"), **asks)])
    assert problem in str(refused.value)


def some_placement_exists(room, pods, rules):
    """`room` gives the pods that each node, named by its path, can take. Each rule is a depth and a size."""

    def keeps(counts):
        for depth, size in rules:
            totals = Counter()
            for path, count in zip(room, counts, strict=True):
                totals[path[:depth]] += count
            if any(total % size for total in totals.values()):
                return False
        return True

    return any(sum(counts) == pods and keeps(counts) for counts in product(*(range(n + 1) for n in room.values())))


@pytest.mark.parametrize("seed", range(10 * SEEDS))
def test_a_gang_is_placed_whenever_exhaustive_search_finds_a_place(seed):
    rng = random.Random(seed)
    levels, objects, room = ["block", "rack", HOST], [], {}
    by_claim = rng.random() < 0.4  # then only the device search knows how many pods a node takes
    for number in range(rng.randint(2, 7)):
        path, takes = (f"b{rng.randrange(2)}", f"r{rng.randrange(2)}", f"n{number}"), rng.randrange(4)
        room[path] = takes
        objects += [node(path[2], 2 * takes + rng.randrange(2), pool="a", block=path[0], rack=path[1])]
        objects += [claims.devices(path[2], takes)]
    depths = sorted(rng.sample(range(1, 4), rng.randint(0, 2)))
    sizes = [rng.choice((1, 2))]
    sizes = [sizes[0] * rng.choice((1, 2)), *sizes][2 - len(depths) :]
    pods = (sizes[0] if sizes else 1) * rng.randint(1, 4 if sizes else 7)
    rules, asks = list(zip(depths, sizes, strict=True)), {}
    if rules:
        layers = [{"topology": levels[depth - 1], "size": size} for depth, size in rules]
        asks["slice_required_topology_constraints"] = json.dumps(layers)
    depth, required = rng.randint(1, depths[0] if depths else 3), rng.random() < 0.7
    asks["required_topology" if required else "preferred_topology"] = levels[depth - 1]
    gang = job("gang", 0, pods, resourceClaims=claims.claiming()) if by_claim else job("gang", 2, pods)
    setup = [topology(*levels), racked_flavor(), *queue(), claims.device_class(), claims.claim_template()]

    scene = Scene([*setup, *objects, close(gang, **asks)]).at()

    assert scene.running().get("gang", 0) == pods * some_placement_exists(
        room, pods, rules + [(depth, pods)] * required
    )
    if not required and some_placement_exists(room, pods, [*rules, (depth, pods)]):
        assert len({path[:depth] for path in room if path[2] in scene.nodes()["gang"]}) == 1
