"""A running job gets more time: who is evicted, who may pass, and what those who wait are told."""

import pytest

from bayplan.controllers.explain.reasons import FRONT
from bayplan.objects import kinds
from tests.support.scenes import Scene, flavor, job, node, owner, priorities, queue

HOUR = 3600


def timed(name, seconds, gpus=8, **fields):
    made = job(name, gpus, runs=100 * HOUR, **fields)
    made["spec"]["activeDeadlineSeconds"] = seconds
    return made


def set_deadline(scene, name, seconds):
    """The job controller's stand-in keeps the first deadline, so that is taken off its agenda."""
    scene.store.patch(kinds.JOB, f"default/{name}", {"spec": {"activeDeadlineSeconds": seconds}})
    scene.simulation.store.agenda.cancel(("deadline", kinds.JOB, f"default/{name}"))


def stored_reasons(scene):
    """After one refresh as `bayplan run` makes it."""
    controller = scene.simulation.controller
    controller.refresh(controller.engine.view.forecaster(controller.reasons.fronts()).run())
    while controller.has_chores:
        if errand := controller.next_chore():
            scene.simulation._carry_out(errand)
    return {
        owner(each): condition["message"]
        for each in scene.all(kinds.WORKLOAD)
        for condition in each["status"]["conditions"]
        if condition["type"] == "QuotaReserved"
    }


def lending(nodes, gpus, *short):
    """`big` holds two nodes' worth from the start, and gets them when `long` ends."""
    objects = [*(node(f"n{i}") for i in range(nodes)), flavor(), *queue(gpus=gpus)]
    return Scene([*objects, job("long", 8, limit=2 * HOUR), job("big", 8, 2, at=1), *short], hold_after=0).at(10)


@pytest.mark.parametrize(
    ("nodes", "gpus", "deadline", "evicted"),
    [
        pytest.param(2, 99, None, ["short"], id="on a held node"),
        pytest.param(9, 16, None, ["short"], id="in held quota"),
        pytest.param(2, 99, 3 * HOUR, ["short"], id="past the holder's start"),
        pytest.param(2, 99, HOUR + 1800, [], id="gone before the holder's start"),
    ],
)
def test_a_job_in_lent_room_is_evicted_only_if_its_added_time_delays_the_holder(nodes, gpus, deadline, evicted):
    scene = lending(nodes, gpus, timed("short", HOUR, at=2))
    set_deadline(scene, "short", deadline)
    assert scene.at(HOUR + 60).evictions == []
    assert scene.at(HOUR + 600).evictions == evicted


def test_added_time_that_was_granted_is_no_licence_for_more():
    scene = lending(2, 99, timed("short", HOUR, at=2))
    set_deadline(scene, "short", HOUR + 1800)
    set_deadline(scene.at(HOUR + 600), "short", None)
    assert scene.at(HOUR + 1800).evictions == []
    assert scene.at(2 * HOUR + 10).starts["big"] == [2 * HOUR]


def test_a_job_on_another_flavor_is_not_evicted_for_a_hold():
    cluster = [node("a1", pool="a"), node("a2", pool="a"), node("b1", pool="b")]
    cluster += [flavor("a", pool="a"), flavor("b", pool="b"), *queue(gpus={"a": 16, "b": 8})]
    short = timed("short", HOUR, at=2, nodeSelector={"pool": "b"})
    scene = Scene([*cluster, job("long", 8, limit=2 * HOUR), job("big", 8, 2, at=1), short], hold_after=0).at(10)
    set_deadline(scene, "short", None)
    assert scene.at(3 * HOUR).evictions == []
    assert (scene.starts["big"], scene.starts["short"]) == ([2 * HOUR], [2])


def test_of_two_jobs_only_as_many_go_as_the_holder_needs():
    scene = lending(9, 20, timed("older", HOUR, 4, at=2), timed("newer", HOUR, 4, at=2))
    set_deadline(scene, "older", None)
    set_deadline(scene, "newer", None)
    assert scene.at(HOUR + 600).evictions == ["newer"]


def one_node(*jobs):
    return Scene([node("n1"), flavor(), *queue(), *priorities(1), *jobs], hold_after=0).at(10)


def test_a_forecast_follows_a_raised_deadline_at_once():
    scene = one_node(timed("first", HOUR), job("next", 8, at=5))
    assert "start at about 2026-01-01T01:00:00Z" in stored_reasons(scene)["next"]
    set_deadline(scene, "first", 5 * HOUR)
    assert "start at about 2026-01-01T05:00:00Z" in stored_reasons(scene.at(20))["next"]


def test_nobody_is_told_that_it_can_start_now_behind_a_job_whose_clock_was_restarted():
    scene = one_node(timed("first", HOUR), job("next", 8, at=5))
    set_deadline(scene, "first", HOUR)
    assert "It should start any moment" in stored_reasons(scene.at(HOUR + 60))["next"]
    assert "Its start is unknown" in stored_reasons(scene.at(HOUR + 600))["next"]
    assert scene.evictions == []


def test_room_is_no_longer_held_behind_a_job_that_drops_its_limit():
    scene = one_node(timed("first", HOUR, 4), job("big", 8, at=2), job("small", 4, at=5))
    assert "small" not in scene.starts
    set_deadline(scene, "first", None)
    assert scene.at(20).starts["small"] == [10]


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_that_is_pushed_from_the_front_loses_its_forecast(restart):
    urgent = [job(f"urgent-{i}", 8, at=20, limit=HOUR, priority=1) for i in range(FRONT)]
    scene = one_node(timed("first", HOUR), job("next", 8, at=5), *urgent)
    assert "It should start" in stored_reasons(scene)["next"]
    if restart:
        scene.simulation.restart()
    stored_reasons(scene.at(30))
    assert "start" not in stored_reasons(scene)["next"]


def test_a_reason_names_the_queue_that_is_missing_now():
    scene = one_node(job("lost", queue="one"))
    assert "default/one" in stored_reasons(scene)["lost"]
    scene.store.patch(kinds.JOB, "default/lost", {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "two"}}})
    assert "default/two" in stored_reasons(scene.at(20))["lost"]
