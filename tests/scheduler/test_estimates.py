"""Reserving behind jobs with no time limit, by estimates of their run times."""

import json
import random

import pytest

from bayplan.frontends.users import USER_INFO
from bayplan.model.clock import HOUR, SECOND
from bayplan.model.run_times import MOST_NAMES, PERIOD, PERIOD_RUNS, Basis, Estimate, RunTimes
from bayplan.model.settings import Settings
from bayplan.objects.errors import InputError
from bayplan.objects.run_times import NAME, RUN_TIMES, run_times_manifest
from tests.support.scenes import Scene, explained, flavor, job, node, queue
from tests.support.seeds import SEEDS

BASE = [flavor(), *queue(), node("a"), node("b")]


def by(user, body):
    body["metadata"]["annotations"][USER_INFO] = json.dumps({"user": user})
    return body


def learned(**seconds):
    """The stored run times of users whose jobs in `team` took so long."""
    run_times = RunTimes()
    for user, lengths in seconds.items():
        for length in lengths:
            run_times.learn(user, "team", length * SECOND, 0)
    return run_times_manifest(run_times, "bayplan-system")


def starts(*objects, **settings):
    scene = Scene([*BASE, *objects], hold_after=0, **settings).at()
    assert not scene.evictions
    return {name: times[0] for name, times in scene.starts.items()}


KNOWN = learned(slow=[1000], quick=[100], uneven=[10, 10, 880])
BLOCKED = [KNOWN, by("slow", job("first", 8, runs=1000)), job("big", 8, 2, at=10, runs=50)]


def test_an_estimate_goes_by_the_user_then_the_queue_then_anyone():
    known = RunTimes()
    assert known.estimate("ann", "a") is None
    for user, name, hours in ("ann", "a", 1), ("ann", "a", 3), ("bob", "a", 8), ("cat", "b", 20):
        known.learn(user, name, hours * HOUR, 0)
    assert known.estimate("ann", "a") == (2 * HOUR, 3 * HOUR, 8 * HOUR)
    assert known.estimate("new", "a") == (4 * HOUR, 8 * HOUR, 8 * HOUR)
    assert known.estimate("new", "new") == (8 * HOUR, 20 * HOUR, 20 * HOUR)


def test_an_estimate_that_is_outlived_is_revised_and_at_last_given_up():
    estimate, ages = Estimate(10, 30, 100), (0, 10, 20, 30, 80, 100, 160, 200)
    assert [estimate.length(Basis.TYPICAL, age) for age in ages] == [10, 20, 30, 40, 100, 160, 200, None]
    assert [estimate.length(Basis.LONGEST, age) for age in ages] == [30, 30, 30, 100, 100, 200, 200, None]


def test_the_longest_run_outlasts_a_burst_of_short_ones_but_not_two_periods():
    known = RunTimes()
    known.learn("ann", "a", 50 * HOUR, 0)
    for period, longest in (0, 50 * HOUR), (1, 50 * HOUR), (2, HOUR):
        for _ in range(100 * PERIOD_RUNS):
            known.learn("ann", "a", HOUR, period * PERIOD)
        assert known.longest_in("a") == pytest.approx(longest, rel=0.01)


def test_what_is_stored_stays_small():
    known = RunTimes()
    for number in range(MOST_NAMES + 50):
        known.learn(f"user-{number}", f"queue-{number}", HOUR, 1_800_000_000_000)
    assert (len(known.users), len(known.queues), "user-0" in known.users) == (MOST_NAMES, MOST_NAMES, False)
    assert len(json.dumps(run_times_manifest(known, "x"))) < 200_000


NEWCOMERS = {
    "one whose user's jobs end in time is backfilled": (by("quick", job("x", at=100, runs=100)), 100),
    "one whose user's jobs do not waits": (by("slow", job("x", at=100, runs=100)), 1050),
    "a limit counts in place of an estimate": (by("slow", job("x", at=100, limit=100)), 100),
    "at first room is lent by the user's mean": (by("uneven", job("x", at=500, runs=10)), 500),
}


@pytest.mark.parametrize("case", NEWCOMERS)
def test_who_may_use_room_that_is_reserved_by_estimates(case):
    newcomer, start = NEWCOMERS[case]
    assert starts(*BLOCKED, newcomer) == {"first": 0, "big": 1000, "x": start}


def test_after_the_longest_recent_run_room_is_lent_only_by_the_users_longest():
    jobs = [by("slow", job("first", 8, runs=1900)), job("big", 8, 2, at=10, runs=50)]
    late = [by(user, job(user, at=1200, runs=10)) for user in ("uneven", "quick")]
    assert starts(KNOWN, *jobs, *late) == {"first": 0, "quick": 1200, "big": 1900, "uneven": 1950}


def test_estimates_can_be_switched_off():
    assert starts(*BLOCKED, by("slow", job("x", at=100, runs=5000)), hold_by_estimates=False)["big"] == 5100


def test_a_firm_reservation_lends_only_to_jobs_with_limits():
    jobs = [job("first", 8, limit=1000), job("big", 8, 2, at=10, runs=50), by("quick", job("x", at=100, runs=10))]
    assert starts(KNOWN, *jobs, node("c", 1), by("quick", job("other", on="c", runs=5000)))["x"] == 1050


def test_a_job_that_never_ends_holds_others_back_for_twice_the_longest_run_at_most():
    jobs = [by("slow", job("endless", 8)), job("big", 8, 2, at=10), by("slow", job("x", at=1500, runs=10))]
    assert starts(KNOWN, *jobs) == {"endless": 0, "x": 2000}


def test_a_reservation_by_estimates_leaves_its_queue_a_firm_one():
    stuck = [node("c"), by("slow", job("endless", 8, on="c")), job("head", 8, on="c", at=5)]
    jobs = [job("first", 8, limit=300), job("big", 8, 2, at=10, limit=50), job("x", at=20, limit=900)]
    assert starts(KNOWN, *stuck, *jobs) == {"endless": 0, "first": 0, "big": 300, "x": 350}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_gang_starts_within_twice_the_longest_run_and_nobody_is_stopped(seed):
    """Across restarts, in a stream that would never leave all nodes free."""
    rng, longest = random.Random(seed), {"ann": 100, "bob": 300, "cat": 600}
    known = learned(**{user: [most // 10, most // 10, most] for user, most in longest.items()})
    users = [rng.choice(list(longest)) for _ in range(45)]
    stream = [
        by(user, job(f"s{i}", rng.choice((1, 2, 4)), at=40 * i, runs=rng.randint(longest[user] // 2, longest[user])))
        for i, user in enumerate(users)
    ]
    scene = Scene([*BASE, known, *stream, job("big", 8, 2, at=300, runs=10)], hold_after=0)
    for moment in range(250, 2000, 250):
        scene.at(moment).simulation.restart()
    assert scene.starts["big"][0] <= 300 + 2 * 600
    assert not scene.evictions


def test_a_forecast_is_estimated_with_a_range_live_and_from_a_dump():
    past = [by("ann", job(f"past{i}", runs=length)) for i, length in enumerate((400, 1200))]
    jobs = [by("ann", job("first", 8, at=2000, runs=5000)), job("big", 8, 2, at=2010), job("x", at=2020)]
    scene = Scene([*BASE, *past, *jobs], hold_after=0).at(2100)
    between = "(between now and 2026-01-01T00:53:20Z), behind default/first"
    assert f"Its start is estimated at about 2026-01-01T00:46:40Z {between}" in scene.reason("big")
    assert "default/big, which is estimated to start in" in scene.reason("x")
    start = explained(scene.dump(), Settings(hold_after=0))["big"].start
    assert (start.when, start.in_seconds) == ("estimated", 700)
    assert (start.range.earliest_in_seconds, start.range.latest_in_seconds) == (pytest.approx(0, abs=1), 1100)
    forgotten = [each for each in scene.dump() if each["metadata"]["name"] != NAME]
    assert explained(forgotten)["big"].start.when == "unknown"


def test_a_forecast_that_rests_on_limits_has_no_range():
    jobs = [node("c", 1), job("other", on="c"), job("first", 8, limit=1000), job("big", 8, 2, at=10)]
    start = explained(Scene([*BASE, KNOWN, *jobs]).at(100).dump())["big"].start
    assert (start.when, start.in_seconds, start.range) == ("at", 900, None)


def test_run_times_count_only_in_bayplans_namespace_and_go_with_their_config_map():
    forged = KNOWN | {"metadata": {"name": NAME, "namespace": "tenant"}}
    assert Scene([*BASE, forged]).at(1).simulation.controller.engine.view.run_times == RunTimes()
    scene = Scene([*BASE, KNOWN]).at(1)
    assert scene.simulation.controller.engine.view.run_times.users
    scene.store.delete(RUN_TIMES, f"bayplan-system/{NAME}")
    assert scene.simulation.controller.engine.view.run_times == RunTimes()


@pytest.mark.parametrize("data", [{"version": "2"}, {"runTimes": "{"}, {"runTimes": '{"everyone":[0,0,0,0]}'}])
def test_run_times_that_cannot_be_read_are_named(data):
    with pytest.raises(InputError, match=f"data.{next(iter(data))}"):
        Scene([*BASE, KNOWN | {"data": KNOWN["data"] | data}])
