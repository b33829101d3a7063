"""Holding room for a job that has waited long, and backfilling it."""

import random
from collections import Counter

import pytest

from bayplan.scheduler.fit.offers import Miss, Search
from bayplan.scheduler.promises import BrokenPromise
from bayplan.scheduler.reservations.needs import Needs
from bayplan.scheduler.reservations.profile import AvailabilityProfile
from bayplan.scheduler.reservations.screen import Screen
from tests.support.scenes import GPU, Scene, explained, flavor, job, node, pod, priorities, queue, true
from tests.support.seeds import SEEDS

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


def planned(scene):
    """By job: its reservation's start and end, and its nodes."""
    epoch = scene.simulation.epoch
    return {
        each.workload.name.partition("/")[2]: ((each.start - epoch) / 1000, (each.end - epoch) / 1000, set(each.pods))
        for each in scene.simulation.controller.engine.view.reservations()
    }


@pytest.fixture(params=["sums", "search"])
def either_way(request, monkeypatch):
    if request.param == "search":
        monkeypatch.setattr(Needs, "decided_by_sums", lambda *_: False)


TWO_QUEUES = [*BASE, node("c"), *queue(gpus=99), *queue("other", 99)]


def test_a_reservation_ends_and_another_queues_is_planned_behind_it(either_way):
    jobs = [job("first", 8, 2, limit=3600), job("brief", 8, 2, at=10, limit=60)]
    jobs += [job("wide", 8, 3, queue="other", at=20, limit=600), job("long", queue="other", at=30, limit=9000)]
    scene = Scene([*TWO_QUEUES, *jobs], hold_after=0).at(40)
    before = planned(scene)
    assert {name: times[:2] for name, times in before.items()} == {"brief": (3600, 3660), "wide": (3660, 4260)}
    scene.simulation.restart()
    assert planned(scene.at(41)) == before
    assert scene.at().starts == {"first": [0], "brief": [3600], "wide": [3660], "long": [4260]}


@pytest.mark.parametrize(("limit", "start"), [(2600, 1000), (2601, 4200)])
def test_a_reservation_takes_a_gap_before_a_higher_one_only_if_it_ends_in_time(either_way, limit, start):
    jobs = [job("first", 8, 2, limit=3600), job("second", 8, limit=1000), job("big", 8, 3, at=10, limit=600)]
    scene = Scene([*TWO_QUEUES, *jobs, job("x", 8, queue="other", at=20, limit=limit)], hold_after=0).at(30)
    assert planned(scene)["x"][0] == start
    assert scene.at().starts["x"] == [start]


def test_quota_that_a_reservation_gives_back_is_planned_for_the_next(either_way):
    queues = [*queue(gpus=8, cohortName="all"), *queue("other", 0, cohortName="all")]
    jobs = [job("first", 8, limit=100), job("next", 8, at=1, limit=50), job("x", 8, queue="other", at=2, limit=10)]
    scene = Scene([*BASE, *queues, *jobs], hold_after=0).at(3)
    assert {name: times[:2] for name, times in planned(scene).items()} == {"next": (100, 150), "x": (150, 160)}


def test_a_queue_reserves_for_its_first_job_that_can_be_given_a_time():
    jobs = [job("endless", 8), job("first", 8, limit=3600), job("stuck", 8, 3, at=1, limit=60)]
    jobs += [job("big", 8, 2, at=2, limit=60), job("third", 8, 2, at=3, limit=60), job("x", at=4, limit=9000)]
    scene = Scene([*TWO_QUEUES, *jobs], hold_after=0).at(10)
    assert list(planned(scene)) == ["big"]
    assert scene.reason("x").startswith("RoomHeld")


@pytest.mark.parametrize(("priority", "chosen"), [(None, "quick"), (5, "slow")])
def test_the_shortest_is_backfilled_first_among_equals_in_priority(priority, chosen):
    jobs = [job("first", 8, limit=9000), job("second", 8, limit=1000), job("big", 8, 2, at=1, limit=60, priority=5)]
    jobs += [job("slow", 8, at=2, limit=4000, priority=priority), job("quick", 8, at=3, limit=600)]
    assert Scene([*BASE, *queue(), *jobs]).at(1001).running() == {"first": 1, chosen: 1}


def test_the_validating_mode_finds_a_profile_that_was_not_repaired(monkeypatch):
    jobs = [job("first", 8, limit=3600, runs=50), job("second", 8, limit=1000), job("big", 8, 2, at=1, limit=60)]
    scene = Scene([*BASE, *queue(), *jobs], hold_after=0).at(10)
    assert planned(scene)["big"][0] == 3600
    monkeypatch.setattr(AvailabilityProfile, "repair", lambda _: None)
    with pytest.raises(BrokenPromise, match="a restart would find"):
        planned(scene.at(60))


def busy_cohort(seed):
    """Three queues with lending limits on four nodes, and jobs that end before their limits."""
    rng = random.Random(seed)
    objects = [flavor(), *(node(f"n{index}") for index in range(4))]
    for name in "pqr":
        objects += queue(name, 10, rng.choice(({}, {"lendingLimit": 6})), cohortName="all")
    for index in range(24):
        size, limit = rng.choice(((1, 1), (2, 3), (4, 1), (8, 1), (8, 2))), rng.choice((100, 300, 900))
        times = {"at": rng.randrange(600), "limit": limit, "runs": rng.randint(limit // 3, limit - 1)}
        objects.append(job(f"j{index}", *size, queue=rng.choice("pqr"), **times))
    return Scene(objects, hold_after=0)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_runs_and_reservations_together_never_exceed_a_node_or_the_quota(seed):
    scene, seen = busy_cohort(seed), 0
    for moment in range(100, 1200, 100):
        view = scene.at(moment).simulation.controller.engine.view
        reservations = view.reservations()
        seen = max(seen, len(reservations))
        for start in (each.start for each in reservations):
            runs = (key for key, run in view.runs.items() if run.deadline > start)
            pods = [(alloc.pod, alloc.node) for key in runs for alloc in view.allocations_of(key)]
            pods += (pair for each in reservations if each.start <= start < each.end for pair in each.offer.allocs())
            gpus = Counter()
            for each, name in pods:
                gpus[name] += dict(each.shape.requests)[GPU]
            assert max(gpus.values()) <= 8
            assert gpus.total() <= 30
    assert seen > 1


@pytest.mark.parametrize("seed", range(SEEDS))
def test_what_sums_refuse_a_search_would_refuse_too(seed, monkeypatch):
    refuses, refused = Screen.refuses, []

    def checked(screen, eq_class):
        if lack := refuses(screen, eq_class):
            found = Search(screen._cache, eq_class.first, eq_class.queue.leaf).run()
            refused.append(
                isinstance(found, Miss) or isinstance(screen._reservations.respect(eq_class, found)[0], Miss)
            )
        return lack

    monkeypatch.setattr(Screen, "refuses", checked)
    busy_cohort(seed).at(900)
    assert refused
    assert all(refused)
