"""A preemptor that would borrow does not get ahead of a workload within its own quota, as in Kueue."""

from bayplan.model.settings import ShareRule
from tests.support.scenes import Scene, flavor, job, node, pod, priorities, queue

PREEMPTING = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "LowerPriority"}


def test_nobody_is_evicted_for_quota_that_its_owner_is_about_to_use():
    queues = [
        *queue("a", 8, cohortName="all", preemption=PREEMPTING, fairSharing={"weight": "500m"}),
        *queue("b", 8, cohortName="all", preemption=PREEMPTING),
        *queue("c", 6, cohortName="all", preemption=PREEMPTING),
    ]
    running = [job("kept-a", 3, queue="a", priority=9), job("big", 8, queue="a", priority=5)]
    running += [job("kept-b", 6, queue="b", priority=9), job("kept-c", 2, queue="c", priority=9)]
    running += [job("victim", 2, queue="c", priority=1)]
    waiting = [job("next", 2, queue="a", priority=5, at=1), job("wide", 6, queue="a", priority=3, at=1)]
    waiting += [job("last", 2, queue="a", priority=1, at=1), job("displaced", 4, queue="b", priority=2, at=1)]
    objects = [flavor(), node("n", 64), *priorities(1, 2, 3, 5, 9), *queues, *running, *waiting]
    scene = Scene([*objects, job("urgent", 6, queue="c", priority=9, at=2)], share_rules=tuple(ShareRule)).at(3)
    assert sorted(scene.running()) == ["kept-a", "kept-b", "kept-c", "next", "urgent", "victim"]
    assert scene.evictions == ["big"]


def test_nobody_is_evicted_for_a_borrower_that_a_waiting_pod_would_then_evict():
    queues = [*queue("team", 8, cohortName="all"), *queue("none", 0, cohortName="all", queueingStrategy="StrictFIFO")]
    running = [job("first", 4, runs=100), pod("filler", 4, priority=-1)]
    waiting = [pod("urgent", 8, priority=5, at=10), job("borrower", 8, queue="none", at=20)]
    scene = Scene([flavor(), node("n", 8), *priorities(-1, 5), *queues, *running, *waiting]).at(101)
    assert (scene.running(), scene.evictions) == ({"urgent": 1}, ["filler"])
