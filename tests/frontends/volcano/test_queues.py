import pytest

from bayplan.frontends.volcano import keys
from bayplan.objects.bodies import at
from bayplan.objects.errors import InputError
from tests.support.scenes import GPU, node, owner, priorities
from tests.support.volcano import Scene, conf, job, queue


def elastic(name, **more):
    """Up to eight pods of one GPU, in the queue of the same name."""
    return job(name, 8, minAvailable=1, queue=name, **more)


def test_weights_share_the_cluster_among_the_queues_in_use():
    queues = [queue("a", weight=1), queue("b", weight=3), queue("idle", weight=100)]
    assert Scene([node("n"), *queues, elastic("a"), elastic("b")]).at(1).running() == {"a": 2, "b": 6}


def test_what_a_capability_cuts_off_goes_to_the_others():
    queues = [queue("a", weight=6, capability=2), queue("b", weight=1), queue("c", weight=2)]
    scene = Scene([node("n"), *queues, *map(elastic, "abc")]).at(1)
    assert scene.running() == {"a": 2, "b": 2, "c": 4}


def test_a_parents_capability_holds_for_all_under_it():
    queues = [queue("lab", capability=4), queue("a", parent="lab"), queue("b", parent="lab")]
    scene = Scene([node("n"), *queues, elastic("a"), elastic("b"), job("big", 5, queue="a"), job("up", queue="lab")])
    assert scene.at(1).running() == {"a": 2, "b": 2}
    assert "needs 5 GPUs; the maximum of queue lab is 4" in scene.why("big")
    assert "Queue lab is a parent" in scene.why("up")
    assert scene.status(keys.QUEUE, "lab")["allocated"] == {GPU: "4", "cpu": "8", "memory": "4Gi", "pods": "4"}


def test_a_guarantee_is_kept_free_and_the_status_follows_usage():
    scene = Scene(
        [node("n"), queue("a"), queue("b", guarantee=3), elastic("a", runs=20), job("late", 3, queue="b", at=9)]
    )
    assert scene.at(1).running() == {"a": 5} and scene.status(keys.QUEUE, "a")["allocated"][GPU] == "5"
    assert scene.at(9).running() == {"a": 5, "late": 3}
    assert scene.at(20).status(keys.QUEUE, "a")["allocated"] == {}


def test_a_queues_priority_comes_before_its_share_and_its_jobs_priorities():
    queues = [queue("lab"), queue("a", parent="lab", priority=1), queue("b", weight=9)]
    scene = Scene([node("n"), *priorities(9), *queues, elastic("b", priorityClassName="p9"), job("a", 8, queue="a")])
    assert scene.at(1).running() == {"a": 8}


def test_within_a_queue_priority_comes_before_age():
    jobs = [job("first", 8, runs=10), job("old", 8, at=1), job("urgent", 8, at=2, priorityClassName="p9")]
    scene = Scene([node("n"), *priorities(9), *jobs])
    assert scene.at(5).running() == {"first": 8} and scene.at(10).running() == {"urgent": 8}


WEIGHTS, DESERVED = [queue("a"), queue("b")], [queue("a", deserved=4), queue("b", deserved=4)]
WHOLE = job("a", 8, queue="a")
SPARED = {"volcano.sh/preemptable": "false"}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([*WEIGHTS, elastic("a")], {"a": 8}, id="the default evicts nothing"),
        pytest.param([*DESERVED, elastic("a"), conf("backfill", "capacity")], {"a": 8}, id="no action"),
        pytest.param([*WEIGHTS, elastic("a"), conf("reclaim", "gang")], {"a": 4, "b": 4}, id="by weight"),
        pytest.param([*DESERVED, elastic("a")], {"a": 4, "b": 4}, id="deserved, with no ConfigMap"),
        pytest.param([*DESERVED, elastic("a", priorityClassName="p9")], {"a": 4, "b": 4}, id="any priority"),
        pytest.param([*DESERVED, WHOLE, conf("reclaim", "gang", "capacity")], {"a": 8}, id="gangs are spared"),
        pytest.param([*DESERVED, WHOLE, conf("gangreclaim", "gang", "capacity")], {"b": 4}, id="whole gangs"),
        pytest.param([queue("a", deserved=4, guarantee=1), DESERVED[1], WHOLE], {"a": 8}, id="not its guarantee"),
        pytest.param([queue("a", reclaimable=False), DESERVED[1], elastic("a")], {"a": 8}, id="not reclaimable"),
        pytest.param([*DESERVED, elastic("a", annotations=SPARED)], {"a": 8}, id="not preemptable"),
        pytest.param([DESERVED[0], queue("b", deserved=3), elastic("a")], {"a": 8}, id="more than it deserves"),
    ],
)
def test_reclaim(objects, expected):
    scene = Scene([node("n"), *priorities(9), *objects, job("b", 4, queue="b", at=10)])
    assert scene.at(9).running() == {"a": 8}
    assert scene.at(3600).running() == expected


def test_nothing_is_enqueued_only_to_be_reclaimed_at_once():
    scene, phases = (
        Scene([node("n"), queue("a", deserved=4, priority=1), DESERVED[1], WHOLE, job("b", 4, queue="b")]),
        [],
    )
    scene.store.listen(lambda _, old, new: phases.append((owner(new), at(new, "status", "phase"))), keys.POD_GROUP)
    assert scene.at(1).running() == {"b": 4}
    assert ("b", "Inqueue") in phases and ("a", "Inqueue") not in phases


@pytest.mark.parametrize(
    ("gang", "minimum", "expected"),
    [
        ("gang", 2, {"low": 4, "high": 4}),
        ("gang", 8, {"low": 8}),
        ({"name": "gang", "enablePreemptable": False}, 8, {"high": 4}),
    ],
)
@pytest.mark.parametrize("capability", [None, 8])
def test_preempt_acts_within_a_queue(gang, minimum, expected, capability):
    jobs = [job("low", 8, minAvailable=minimum, queue="q"), job("high", 4, queue="q", at=5, priorityClassName="p9")]
    cluster = [node("n", 16 if capability else 8), queue("q", capability=capability), *priorities(9)]
    assert Scene([*cluster, conf("preempt", gang), *jobs]).at(60).running() == expected


def test_an_unusable_queue_says_why_and_stops_no_other():
    queues = [
        queue("closed", state="Closed"),
        queue("child", parent="closed"),
        queue("orphan", parent="gone"),
        queue("ring", parent="ring"),
        queue("pinned", affinity={"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["g"]}}),
        queue("fifo", dequeueStrategy="fifo"),
    ]
    jobs = [job(name, queue=name) for name in ("child", "orphan", "ring", "pinned", "fifo")]
    scene = Scene([node("n"), *queues, *jobs, conf("shuffle", "tdm")]).at(1)
    assert scene.running() == {"fifo": 1}
    assert "it is under Queue closed: its state is Closed" in scene.why("child")
    assert "Queue gone, does not exist" in scene.why("orphan") and "cycle" in scene.why("ring")
    assert "spec.affinity.nodeGroupAffinity" in scene.why("pinned")
    assert all(word in "".join(scene.warnings) for word in ("strict FIFO", "action shuffle", "plugin tdm"))
    scene.store.patch(keys.QUEUE, "closed", {"status": {"state": "Open"}})
    assert scene.at(2).running() == {"fifo": 1, "child": 1}


def test_queues_nest_only_so_deep():
    chain = [queue(f"q{n}", parent=f"q{n - 1}" if n else "root") for n in range(66)]
    assert "nested more than 64 deep" in Scene([node("n"), *chain, job("a", queue="q65")]).at(1).why("a")


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (queue("q", capability=-1), "spec.capability.* must not be negative"),
        (queue("q", reclaimble=False), "did you mean reclaimable"),
        (queue("q", weight="heavy"), "spec.weight: expected int"),
        (conf("") | {"data": {"volcano-scheduler.conf": "tiers: ["}}, "volcano-scheduler.conf.*line"),
    ],
)
def test_bad_input_is_an_error(bad, problem):
    with pytest.raises(InputError, match=problem):
        Scene([bad])
