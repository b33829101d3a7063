"""Holding room for a job that has waited long, and backfilling it."""

import pytest

from tests.support.scenes import Scene, explained, flavor, job, node, pod, priorities, queue, true

BASE = [flavor(), *priorities(5), node("a"), node("b")]
FIRST_AND_BIG = [job("first", 8, limit=3600), job("big", 8, 2, at=10, limit=600)]


def starts(*objects, queues=None, **settings):
    return {
        name: times[0] for name, times in Scene([*BASE, *(queues or queue()), *objects], **settings).at().starts.items()
    }


NEWCOMERS = {
    "one that ends in time is backfilled": (job("x", at=1000, limit=2600), 1000),
    "one that would end a second late waits": (job("x", at=1000, limit=2601), 4200),
    "one with no limit waits": (job("x", at=1000, runs=10), 4200),
    "a lone pod waits too": (pod("x", at=1000, runs=10), 4200),
    "unless its deadline is in time": (pod("x", at=1000, activeDeadlineSeconds=10), 1000),
    "one that outranks the holder is let through": (job("x", at=1000, runs=10, priority=5), 1000),
    "nothing is held in the first ten minutes": (job("x", at=600, runs=100), 600),
}


@pytest.mark.parametrize("case", NEWCOMERS)
@pytest.mark.slow
def test_who_may_use_held_room(case):
    newcomer, start = NEWCOMERS[case]
    assert starts(*FIRST_AND_BIG, newcomer) == {"first": 0, "big": 3600, "x": start}


def test_room_that_the_holder_does_not_need_is_free_to_all():
    assert starts(*FIRST_AND_BIG, node("c", 4), job("x", at=1000, runs=9000))["x"] == 1000


def test_quota_is_held_as_well_as_nodes():
    jobs = [*FIRST_AND_BIG, node("c"), job("x", at=1000, runs=9000)]
    assert starts(*jobs, queues=queue(gpus=16)) == {"first": 0, "big": 3600, "x": 4200}


def test_a_holder_that_borrows_keeps_nothing_from_the_lender():
    queues = [*queue(gpus=8, cohortName="all"), *queue("lender", 8, cohortName="all")]
    assert starts(*FIRST_AND_BIG, job("x", queue="lender", at=1000, runs=9000), queues=queues)["x"] == 1000


def test_nothing_is_held_behind_a_job_with_no_time_limit():
    scene = Scene([*BASE, *queue(), job("endless", 8), job("big", 8, 2, at=10), job("x", at=1000)]).at(1001)
    assert scene.running() == {"endless": 1, "x": 1}
    start = explained(scene.dump())["big"].start
    assert (start.when, start.behind) == ("unknown", ("default/endless", "default/x"))


@pytest.mark.parametrize("setting", [{"hold_after": None}, {"hold_after": 2_000_000}, {"hold_cap": 0.5}])
def test_holding_can_be_switched_off_put_off_or_capped(setting):
    assert starts(*FIRST_AND_BIG, job("x", at=1000, runs=9000), **setting)["x"] == 1000


def test_a_queue_can_switch_holding_off():
    queues = queue()
    queues[0]["metadata"]["annotations"] = {"bayplan.dev/holding": "off"}
    assert starts(*FIRST_AND_BIG, job("x", at=1000, runs=9000), queues=queues)["x"] == 1000


def test_a_job_that_can_never_fit_does_not_keep_the_next_from_holding():
    assert starts(job("never", 8, 3), *FIRST_AND_BIG, job("x", at=1000, runs=9000))["big"] == 3600


@pytest.mark.slow
def test_a_stream_of_small_jobs_does_not_starve_a_big_one():
    stream = [job(f"s{index}", at=index * 40, limit=600) for index in range(100)]
    assert starts(job("big", 8, 2, at=700, limit=60), *stream)["big"] <= 700 + 600 + 600


def test_a_strict_queue_does_not_take_the_room_as_the_last_blocker_ends():
    queues = [*queue(), *queue("strict", queueingStrategy="StrictFIFO")]
    assert starts(*FIRST_AND_BIG, job("x", queue="strict", at=1000, runs=9000), queues=queues)["big"] == 3600


def test_a_job_that_outruns_its_time_limit_is_deactivated():
    scene = Scene([*BASE, *queue(), job("slow", 8, 2, limit=100, runs=500), job("next", at=1)]).at(200)
    assert scene.starts == {"slow": [0], "next": [100]}
    assert scene.workload("slow")["spec"]["active"] is False
    assert true(scene.workload("slow"), "Evicted")["reason"] == "DeactivatedDueToMaximumExecutionTimeExceeded"


def test_the_forecast_gives_the_time_and_who_is_in_the_way():
    start = explained(Scene([*BASE, *queue(), *FIRST_AND_BIG]).at(600).dump())["big"].start
    assert (start.when, start.in_seconds, start.behind) == ("at", 3000, ("default/first",))
