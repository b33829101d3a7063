"""Quota decisions where nodes are ample."""

import pytest

from bayplan.model.settings import PastUsage, ShareRule
from bayplan.objects import kinds
from tests.support.queues import manifest
from tests.support.scenes import GPU, Scene, flavor, groups, job, node, priorities, queue

AMPLE = [flavor(), flavor("spot", pool="spot"), flavor("owned", pool="owned"), *priorities(1, 5, 9)]
AMPLE += [node(name, 1000, 1000, pool=name) for name in ("spot", "owned")]
OWN_QUEUE = {"preemption": {"withinClusterQueue": "LowerPriority"}}
RECLAIM = {"preemption": {"reclaimWithinCohort": "Any"}}


def shared(name, gpus, limits=None, cohort="all", **spec):
    return queue(name, gpus, limits, cohortName=cohort, **spec)


def singles(prefix, count, **more):
    return [job(f"{prefix}{index}", at=index, **more) for index in range(count)]


def by_letter(scene):
    names = [name[0] for name in scene.running()]
    return {letter: names.count(letter) for letter in names}


CASES = {
    "a small job passes a blocked one": ([*queue(gpus=4), job("a", 3), job("b", 3), job("c", 1)], {"a": 1, "c": 1}),
    "but not under StrictFIFO": (
        [*queue(gpus=4, queueingStrategy="StrictFIFO"), job("a", 3), job("b", 3), job("c", 1)],
        {"a": 1},
    ),
    "priority goes before age": (
        [*queue(gpus=4), job("a", 4, ends=10), job("b", 4, at=1), job("c", 4, at=2, priority=5)],
        {"c": 1},
    ),
    "a job shrinks to what is free": ([*queue(gpus=5), job("a", 1, 8, least=2)], {"a": 5}),
    "but not below its minimum": ([*queue(gpus=5), job("a", 1, 8, least=6)], {}),
    "idle quota is borrowed": ([*shared("team", 2), *shared("other", 6), job("a", 1, 8)], {"a": 8}),
    "up to the borrowing limit": (
        [*shared("team", 2, {"borrowingLimit": 3}), *shared("other", 6), job("a", 1, 8, least=1)],
        {"a": 5},
    ),
    "and the lender's limit": (
        [*shared("team", 2), *shared("other", 6, {"lendingLimit": 1}), job("a", 1, 8, least=1)],
        {"a": 3},
    ),
    "a cohort's own quota is lent through the tree": (
        [
            manifest("Cohort", name="top", resourceGroups=groups(4)),
            manifest("Cohort", name="all", parentName="top"),
            *shared("team", 1),
            job("a", 1, 8, least=1),
        ],
        {"a": 5},
    ),
    "a queue that stays within its quota goes before a borrower": (
        [*shared("team", 0), *shared("other", 4), job("a", 4, priority=9), job("b", 4, queue="other")],
        {"b": 1},
    ),
    "a held queue admits nothing": ([*queue(stopPolicy="Hold"), job("a")], {}),
    "a namespace that is not selected gets nothing": (
        [*queue(namespaceSelector={"matchLabels": {"team": "ml"}}), job("a")],
        {},
    ),
    "the latest of the lowest priority is evicted": (
        [
            *queue(gpus=3, **OWN_QUEUE),
            job("a", priority=1),
            job("b", at=1, priority=1),
            job("c", at=2, priority=5),
            job("d", at=3, priority=9),
        ],
        {"a": 1, "c": 1, "d": 1},
    ),
    "a victim that a later one makes needless is spared": (
        [*queue(gpus=5, **OWN_QUEUE), job("a", 4, priority=5), job("b", priority=1), job("c", 4, at=1, priority=9)],
        {"b": 1, "c": 1},
    ),
    "a lender takes back its quota, whatever the priority": (
        [*shared("team", 4, **RECLAIM), *shared("other", 0), job("a", 4, queue="other", priority=9), job("b", at=1)],
        {"b": 1},
    ),
    "but not in order to borrow": (
        [*shared("team", 2, **RECLAIM), *shared("other", 2), job("a", 3, queue="other"), job("b", 3, at=1, priority=9)],
        {"a": 1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_who_runs(case):
    objects, running = CASES[case]
    assert Scene([*AMPLE, *objects]).at(20).running() == running


@pytest.mark.parametrize(("threshold", "running"), [(5, {"b": 1}), (1, {"a": 1})])
def test_a_queue_may_evict_to_borrow_only_up_to_its_threshold(threshold, running):
    borrowing = {"policy": "LowerPriority", "maxPriorityThreshold": threshold}
    rights = {"reclaimWithinCohort": "Any", "borrowWithinCohort": borrowing}
    queues = [*shared("team", 2, preemption=rights), *shared("other", 2)]
    jobs = [job("a", 3, queue="other", priority=5), job("b", 3, at=1, priority=9)]
    assert Scene([*AMPLE, *queues, *jobs]).at(5).running() == running


@pytest.mark.parametrize(
    ("fungibility", "chosen"),
    [({}, "spot"), ({"whenCanBorrow": "TryNextFlavor"}, "owned")],
)
def test_borrowing_or_the_next_flavor(fungibility, chosen):
    queues = [*shared("team", {"spot": 1, "owned": 4}, flavorFungibility=fungibility), *shared("other", {"spot": 4})]
    assert Scene([*AMPLE, *queues, job("a", 2)]).at(1).flavor("a") == chosen


@pytest.mark.parametrize(("when", "chosen"), [("TryNextFlavor", "owned"), ("MayStopSearch", "spot")])
def test_preempting_or_the_next_flavor(when, chosen):
    queues = queue("team", {"spot": 2, "owned": 2}, flavorFungibility={"whenCanPreempt": when}, **OWN_QUEUE)
    assert Scene([*AMPLE, *queues, job("a", 2), job("b", 2, at=1, priority=5)]).at(2).flavor("b") == chosen


def test_quota_comes_back_as_a_jobs_pods_finish():
    waves = job("a", 1, 4)
    waves["spec"]["completions"] = 5
    waves["spec"]["template"]["metadata"]["annotations"] = {"bayplan.dev/run-for": "10s"}
    scene = Scene([*AMPLE, *queue(gpus=4), waves, job("b", 3, at=1)])
    assert scene.at(5).running() == {"a": 4}
    assert scene.at(15).running() == {"a": 1, "b": 1}


def test_statuses_count_what_waits_runs_and_is_borrowed():
    scene = Scene([*AMPLE, *shared("team", 2), *shared("other", 2), job("a", 3), job("b", 3)]).at(1)
    for kind in (kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE):
        status = scene.status(kind, "team")
        assert [status[f"{state}Workloads"] for state in ("pending", "reserving", "admitted")] == [1, 1, 1]
    usage = scene.status(kinds.CLUSTER_QUEUE, "team")["flavorsUsage"][0]["resources"]
    assert {"name": GPU, "total": "3", "borrowed": "1"} in usage


@pytest.mark.parametrize(("weight", "jobs"), [(1, {"a": 6, "b": 6}), (3, {"a": 3, "b": 9})])
def test_fair_sharing_splits_borrowed_quota_by_weight(weight, jobs):
    queues = [
        *shared("idle", 12),
        *shared("a", 0, **RECLAIM),
        *shared("b", 0, fairSharing={"weight": weight}, **RECLAIM),
    ]
    late = [job(f"b{index}", queue="b", at=20 + index) for index in range(12)]
    scene = Scene([*AMPLE, *queues, *singles("a", 12, queue="a"), *late], share_rules=tuple(ShareRule)).at(60)
    assert by_letter(scene) == jobs
    assert scene.status(kinds.CLUSTER_QUEUE, "a")["fairSharing"] == {"weightedShare": jobs["a"] * 1000 // 12}


@pytest.mark.parametrize("restart", [False, True])
def test_the_local_queue_that_has_used_less_goes_first(restart):
    objects = [
        *AMPLE,
        *queue(gpus=1, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"}),
        manifest("LocalQueue", name="light", clusterQueue="team"),
        manifest("LocalQueue", name="third", clusterQueue="team"),
        job("heavy-before", runs=300),
        job("filler", queue="third", at=1, runs=100),
        job("heavy", at=310),
        job("light", queue="light", at=320),
    ]
    scene = Scene(objects, past_usage=PastUsage(half_life=600_000, sampling_interval=60_000)).at(350)
    if restart:
        scene.dump()
        scene.simulation.restart()
    assert scene.at(410).running() == {"light": 1}
