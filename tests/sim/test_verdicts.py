"""`never` only with a proof, and advice that would help."""

import random

import pytest

from bayplan.controllers.explain.explanations import reasons_of
from bayplan.model.settings import PodsReady, Settings
from bayplan.objects import kinds
from bayplan.placement import patterns
from bayplan.plugins.dra import fit
from bayplan.quota import choices
from tests.support import claims, serving
from tests.support.scenes import GPU, HOST, Scene, explained, flavor, job, node, pod, priorities, queue, together
from tests.support.seeds import SEEDS

TEAM = [flavor(), *queue()]


def job_set(name, *sets, **options):
    """Each set is its GPUs, pods and CPUs."""
    made = [job(name, gpus, pods, cpus=cpus, **options) for gpus, pods, cpus in sets]
    parts = [{"name": f"s{n}", "template": {"spec": each["spec"]}} for n, each in enumerate(made)]
    head = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": made[0]["metadata"]}
    return head | {"spec": {"replicatedJobs": parts}}


def pools(*gpus, quota=1000, **spec):
    """One node in each flavor."""
    names = [f"f{n}" for n in range(len(gpus))]
    nodes = [node(name, size, pool=name) for name, size in zip(names, gpus, strict=True)]
    return [*nodes, *(flavor(name, pool=name) for name in names), *queue(gpus=dict.fromkeys(names, quota), **spec)]


def numa(name, *cpus):
    rules = {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": "container"}
    sizes = [dict.fromkeys(("capacity", "allocatable", "available"), str(each)) for each in cpus]
    report = {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "attributes": [{"name": key, "value": value} for key, value in rules.items()],
        "zones": [
            {"name": f"node-{n}", "type": "Node", "resources": [{"name": "cpu", **size}]}
            for n, size in enumerate(sizes)
        ],
    }
    return [node(name, cpus=sum(cpus)), report]


def cordoned(body):
    return body | {"spec": body["spec"] | {"unschedulable": True}}


def taint(key):
    return [{"key": key, "effect": "NoSchedule"}]


def remedies(item):
    return "; ".join(reason.remedy for reason in item.reasons if reason.remedy)


@pytest.fixture
def no_budget(monkeypatch):
    patterns.solve.cache_clear()
    monkeypatch.setattr(patterns, "MOST_STEPS", 1)
    yield
    patterns.solve.cache_clear()


FITTING = {
    "two sizes": ([*TEAM, node("a", 0, 10), node("b", 0, 10)], [(0, 2, 4), (0, 4, 3)]),
    "two shapes": ([*TEAM, node("a", cpus=95), node("b", cpus=95)], [(1, 8, 16), (2, 4, 4)]),
    "NUMA nodes": ([*TEAM, *(x for name in "abcd" for x in numa(name, 10, 4))], [(0, 8, 4), (0, 6, 3)]),
    "the first set fits only the last flavor": (pools(1, 1, 1, 1, 1, 1, 1, 8), [(8, 1, 1), *[(0, 1, 1)] * 4]),
    "the last set needs the first flavor whole": (pools(8, 1, 1, 1, 1, 1, 1, 1), [*[(1, 1, 1)] * 6, (8, 1, 1)]),
    "a flavor for each set": (pools(*[8] * 8), [(8, 1, n + 1) for n in range(8)]),
}


@pytest.mark.parametrize(("cluster", "sets"), FITTING.values(), ids=FITTING)
@pytest.mark.slow
def test_a_gang_that_can_be_packed_runs(cluster, sets):
    objects = [*cluster, job_set("gang", *sets)]
    assert explained(objects)["gang"].verdict == "fits"
    assert len(Scene(objects).at(5).live_pods()) == sum(pods for _, pods, _ in sets)


def test_flavors_are_narrowed_by_the_room_that_is_free_and_by_what_may_be_evicted():
    cluster = [*pools(*[8] * 8, preemption={"withinClusterQueue": "LowerPriority"}), *priorities(5)]
    sets = [(8, 1, 1), *[(0, 1, 1)] * 4]
    busy = [job(f"old{n}", 8) for n in range(7)]
    scene = Scene([*cluster, *busy, job_set("gang", *sets, at=1, priority=5)]).at(5)
    assert (len(scene.live_pods()), scene.evictions) == (12, [])
    cluster = [*pools(*[4] * 7, 8, preemption={"withinClusterQueue": "LowerPriority"}), *priorities(5)]
    scene = Scene([*cluster, job("old", 8), job_set("gang", *sets, at=1, priority=5)]).at(60)
    assert (len(scene.live_pods()), scene.evictions) == (5, ["old"])


def assignable(sets, room):
    return not sets or any(
        assignable(sets[1:], [*room[:n], free - sets[0], *room[n + 1 :]])
        for n, free in enumerate(room)
        if free >= sets[0]
    )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_job_with_many_sets_fits_just_when_some_choice_of_flavors_works(seed):
    rng = random.Random(seed)
    gpus, quota, sets = rng.choices((1, 2, 4, 8), k=6), rng.choice((6, 8)), rng.choices((1, 2, 3, 4, 5), k=6)
    item = explained([*pools(*gpus, quota=quota), job_set("gang", *((each, 1, 1) for each in sets))])["gang"]
    assert item.verdict == ("fits" if assignable(sets, [min(each, quota) for each in gpus]) else "never")
    assert item.verdict == "fits" or item.reasons[0].lasting


def test_waiting_for_pods_to_come_or_to_be_ready_is_not_never():
    objects = [*TEAM, node("a"), job("first", schedulingGates=[{"name": "slow"}]), job("it", at=1)]
    engine = Scene(objects, pods_ready=PodsReady(block_admission=True)).at(5).simulation.controller.engine
    (reason,) = reasons_of(engine.view.blocked_by(key) for key in engine._queues.eq_classes)
    assert (reason.code, reason.lasting) == ("WaitingForPodsReady", False)
    (item,) = explained([*TEAM, node("a"), serving.member("one", 2)]).values()
    assert (item.verdict, item.reasons[0].code) == ("not now", "GangIncomplete")


def exclusive(body):
    body["metadata"]["annotations"]["alpha.jobset.sigs.k8s.io/exclusive-topology"] = "rack"
    return body


RACKS = [*TEAM, *(node(name, rack=name[0]) for name in ("a1", "a2", "b1"))]
DEVICES = [*TEAM, node("a", 0), node("b", 0), claims.device_class(), claims.devices("a", 2), claims.devices("b", 4)]
DISKS = [*TEAM, node("a"), node("b"), claims.storage_class()]
SHARED_DISK = [claims.storage_class("fast", "disk.example.com"), claims.volume_claim("data", storage_class="fast")]
ANYWHERE = [claims.volume(name, "a") for name in "xyz"]
for each in ANYWHERE:
    del each["spec"]["nodeAffinity"]

HOPELESS = {
    "too few racks": (RACKS, exclusive(job_set("gang", *[(1, 2, 1)] * 3))),
    "devices": ([*DEVICES, claims.claim_template()], job("gang", 0, 7, resourceClaims=claims.claiming())),
    "local volumes": ([*DISKS, claims.volume("x", "a")], job("gang", 1, 2, volumes=claims.scratch())),
    "volumes that all nodes reach": ([*DISKS, *ANYWHERE], job("gang", 1, 4, volumes=claims.scratch())),
    "one volume for all": ([*DISKS, *SHARED_DISK], job("gang", 8, 2, volumes=claims.mounting("data"))),
    "no packing": ([*TEAM, *(node(name, cpus=10) for name in "abc")], job_set("gang", (0, 2, 6), (0, 3, 5))),
    "one set more than flavors": (pools(*[8] * 8), job_set("gang", *[(8, 1, 1)] * 9)),
    "unlike sets, one too many": (pools(*[8] * 8), job_set("gang", *[(8, 1, n + 1) for n in range(9)])),
    "one set fits no flavor": (pools(*[8] * 8), job_set("gang", *[(1, 1, 1)] * 5, (9, 1, 1))),
    "too little quota in all": (pools(*[64] * 8, quota=4), job_set("gang", *[(3, 1, n + 1) for n in range(11)])),
    "NUMA nodes": ([*TEAM, *numa("a", 10, 10)], job("gang", 0, 3, cpus=6)),
    "too few zones": (
        [*TEAM, *(node(name, zone=name[0]) for name in ("a1", "a2", "b1"))],
        job_set("gang", (1, 2, 1), (1, 1, 2), affinity=together("gang", "zone", "podAntiAffinity")),
    ),
}


@pytest.mark.parametrize(("cluster", "gang"), HOPELESS.values(), ids=HOPELESS)
@pytest.mark.slow
def test_never_is_proved(cluster, gang):
    item = explained([*cluster, gang])["gang"]
    assert (item.verdict, item.start.when) == ("never", "never")
    assert item.reasons[0].lasting


def test_past_its_budget_the_search_is_unsure_and_nothing_is_held(no_budget):
    cluster, gang = [*TEAM, node("a", 0, 10), node("b", 0, 10)], job_set("gang", (0, 2, 4), (0, 4, 3))
    item = explained([*cluster, gang])["gang"]
    assert (item.verdict, item.start.when) == ("not now", "unknown")
    assert [(each.code, each.lasting) for each in item.reasons] == [("SearchLimit", False)]
    others = [job("old", 0, cpus=5, limit=100), job("next", 0, 2, cpus=10, at=1), job("last", 0, cpus=5, at=2)]
    scene = Scene([*cluster, others[0], gang, *others[1:]], Settings(hold_after=0)).at(10)
    assert scene.reason("gang").startswith(f"SearchLimit: {item.reasons[0].message}")
    assert scene.reason("last").startswith("RoomHeld: capacity is reserved for default/next")


def test_a_search_for_devices_that_gives_up_proves_nothing(monkeypatch):
    monkeypatch.setattr(fit, "MOST_STEPS", 1)
    monkeypatch.setattr(fit, "_FEW_STEPS", 1)
    cluster = [*DEVICES, claims.claim_template("gpus", claims.asking(2))]
    item = explained([*cluster, job("gang", 0, 2, resourceClaims=claims.claiming())])["gang"]
    assert (item.verdict, [each.code for each in item.reasons]) == ("not now", ["SearchLimit", "DeviceClaim"])


def test_pods_that_share_a_volume_go_to_the_node_that_holds_them_all():
    cluster = [*TEAM, node("a", 4), node("b"), *SHARED_DISK]
    assert Scene([*cluster, job("it", 4, 2, volumes=claims.mounting("data"))]).at(5).nodes() == {"it": ["b", "b"]}


def test_past_its_budget_the_choice_of_flavors_is_unsure(monkeypatch):
    monkeypatch.setattr(choices, "MOST_NARROWED_STEPS", 3)
    cluster, sets = FITTING["the first set fits only the last flavor"]
    item = explained([*cluster, job_set("gang", *sets)])["gang"]
    assert (item.verdict, item.reasons[0].code) == ("not now", "SearchLimit")


GPU_POOL = [flavor(pool="gpu"), *queue()]
ADVICE = {
    "an empty pool": ([*GPU_POOL, node("a", pool="system"), job("it")], "autoscaled", "loosen"),
    "its own selector": ([*GPU_POOL, node("a", pool="gpu"), job("it", on="b")], "loosen", "autoscaled"),
    "the flavor's selector": ([*GPU_POOL, node("a", 1, pool="gpu"), node("b"), job("it", 2)], "add a node", "loosen"),
    "a cordon in another pool": (
        [*GPU_POOL, cordoned(node("a")), node("b", taints=taint("repair"), pool="gpu"), job("it")], "repair", "cordon",
    ),
    "a cordon on its own node": ([*TEAM, cordoned(node("a")), job("it")], "uncordon", "add"),
    "a cordon on a node with a taint": ([*TEAM, cordoned(node("a", taints=taint("x"))), job("it")], "uncordon", "add"),
    "a taint on a small node": ([*TEAM, node("a", 1, taints=taint("x")), job("it", 2)], "add a node", "tolerate"),
    "a taint on too few nodes": (
        [*TEAM, node("a"), node("b", taints=taint("x")), job("it", 8, 3)], "parallelism", "tolerate",
    ),
    "a node in trouble": (
        [node("a", taints=taint("node.kubernetes.io/disk-pressure")), pod("it")], "repair the node", "tolerate",
    ),
    "its own anti-affinity": (
        [*TEAM, node("a"), job("it", 1, 2, affinity=together("it", HOST, "podAntiAffinity"))], "preferred", "end a pod",
    ),
    "quota of a flavor with small nodes": (
        [*pools(4, 8, quota=8), job("a", 4), job("b", 8), job("it", 8, at=1)], "in flavor f1", "in flavor f0",
    ),
    "a pod larger than a NUMA node": ([*numa("a", 10, 10), pod("it", 0, cpus=12)], "add a node", "free"),
    "its own affinity": ([*RACKS, job("it", 8, 3, affinity=together("it", "rack"))], "a wider level", "free"),
    "exclusive racks": ([*RACKS, exclusive(job_set("it", *[(1, 2, 1)] * 3))], "add a rack", "add nodes"),
    "a taint on every node of its racks": (
        [claims.topology("rack"), claims.racked_flavor(), *queue(), node("a", taints=taint("x"), rack="r", pool="a"),
         claims.close(job("it", 1, 2), required_topology="rack")], "tolerate x", "wider",
    ),
    "a resource that no node has": (
        [*TEAM, node("a", 0), node("b", 0, taints=taint("x")), job("it")], f"that has {GPU}", "tolerate",
    ),
    "a wide Job": ([*TEAM, node("a"), job("it", 1, 20)], 'job-min-parallelism: "8"', "replicated"),
    "a wide JobSet": (
        [*TEAM, node("a"), job_set("it", (1, 20, 1), (2, 1, 1))], "parallelism times replicas to 6", "job-min",
    ),
    "a JobSet with two wide sets": (
        [*TEAM, node("a"), job_set("it", (1, 20, 1), (1, 20, 2))], "each replicated Job, and lower its", "s0",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("objects", "said", "unsaid"), ADVICE.values(), ids=ADVICE)
@pytest.mark.slow
def test_advice_names_what_would_help(objects, said, unsaid):
    advice = remedies(explained(Scene(objects).at(5).dump())["it"])
    assert said in advice
    assert unsaid not in advice


WIDE = {
    "annotate it with kueue.x-k8s.io/job-min-parallelism": [job("it", 4, 3)],
    "set its replicas to 2": [serving.stateful_set("it", 3)],
    "without kueue.x-k8s.io/pod-group-name": [serving.member(name, 3) for name in "abc"],
}


@pytest.mark.parametrize(("said", "objects"), WIDE.items(), ids=WIDE)
def test_a_wide_gang_is_told_in_its_workload_how_to_run(said, objects):
    dump = Scene([*TEAM, node("a"), *objects]).at(5).dump()
    (workload,) = (body for body in dump if body["kind"] == "Workload")
    assert any(said in condition["message"] for condition in workload["status"]["conditions"])
    assert all(said in remedies(item) for item in explained(dump).values())


def test_a_wide_job_that_takes_the_advice_runs_to_its_end():
    scene = Scene([*TEAM, node("a"), job("it", 1, 20, least=8, runs=10)])
    assert scene.at(5).running() == {"it": 8}
    assert scene.at(100).status(kinds.JOB, "it")["succeeded"] == 20


def test_an_init_container_that_ties_a_pod_to_a_full_numa_node_is_named():
    def with_init(name, cpus, **more):
        init = {"name": "prep", "image": "x", "resources": {"limits": {"cpu": str(cpus), "memory": "1Gi", GPU: 0}}}
        return pod(name, 0, cpus=26, initContainers=[init], **more)

    first = [*numa("a", 32, 32), with_init("first", 1)]
    assert "init container prep" in Scene([*first, with_init("it", 1, at=1)]).at(5).reason("it")
    assert Scene([*first, with_init("it", 26, at=1)]).at(5).running() == {"first": 1, "it": 1}
