"""Under reservations, a class that waits behind a smaller one costs an event nothing, and starts when it would have."""

import random

import pytest

from bayplan.model.refusals import Code
from bayplan.scheduler.fit.offers import Miss, Search
from bayplan.scheduler.queue import leaders
from bayplan.scheduler.queue.manager import PendingQueue
from bayplan.scheduler.reservations.screen import Screen
from tests.scheduler.test_stalls import calls_of
from tests.support.scenes import Scene, flavor, job, node, priorities, queue


def cluster(nodes, **spec):
    teams = [each for name in "ab" for each in queue(name, 4 * nodes, cohortName="all", **spec)]
    return [flavor(), *priorities(9), *teams, *(node(f"n{index}") for index in range(nodes))]


def backlog(size):
    """Half a node comes free every 100 s, while jobs wait of which no two ask for the same."""
    rng = random.Random(1)
    running = [job(f"r{index}", 4, queue="a", runs=100 * (index + 1), limit=1000) for index in range(8)]
    cpus = [f"{each}m" for each in rng.sample(range(1000, 9000), size)]
    waiting = [job(f"w{index:03}", 4, queue="a", at=2, limit=5000, cpus=cpus[index]) for index in range(size)]
    return Scene([*cluster(4), *running, job("big", 8, 4, queue="a", at=1), *waiting], validating=False, hold_after=0)


def test_an_event_retries_few_classes_of_a_backlog_and_each_keeps_a_true_reason(monkeypatch):
    scene = backlog(150).at(150)
    screened = calls_of(monkeypatch, Screen, "refuses")
    scene.at(250)
    assert 0 < len(screened) < 20
    view = scene.simulation.controller.engine.view
    (big,) = (each for each in view.pending() if each.time_limit is None)
    reasons = [view.why_waiting(each.key).refusals[0] for each in view.pending() if each is not big]
    assert len(reasons) == 150
    assert {(each.code, each.subject, each.needed) for each in reasons} == {(Code.HELD, big.name, 5_000_000)}


def mixed(seed, **spec):
    rng, objects = random.Random(seed), cluster(3, **spec)
    for index in range(50):
        limit = rng.choice([100, 200, 400])
        times = {"at": rng.randrange(200), "runs": rng.randrange(20, limit), "limit": limit}
        size = rng.choice([(1, 1), (2, 1), (4, 1), (8, 1), (8, 2)])
        more = {"queue": rng.choice("ab"), "cpus": rng.choice([2, 20, 40]), "priority": rng.random() < 0.1 and 9}
        objects.append(job(f"j{index}", *size, **times, **more))
    return Scene(objects, validating=False, hold_after=0)


@pytest.mark.parametrize("seed", range(2))
def test_following_changes_no_start(seed, monkeypatch):
    def starts(fewest):
        monkeypatch.setattr(leaders, "FEWEST_PARKED", fewest)
        return mixed(seed).at().starts

    followed = calls_of(monkeypatch, PendingQueue, "follow")
    assert starts(2) == starts(1000)
    assert followed


@pytest.mark.parametrize("seed", range(2))
def test_no_follower_could_start_by_preemption(seed, monkeypatch):
    monkeypatch.setattr(leaders, "FEWEST_PARKED", 2)
    scene = mixed(seed, preemption={"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"})
    state, checked = scene.simulation.controller.engine._state, 0
    for seconds in range(50, 1000, 25):
        scene.at(seconds)
        for follower in {each for each in state.queues.eq_classes.values() if each.leader}:
            found = Search(state.cache, follower.first, follower.queue.leaf).run()
            assert isinstance(found, Miss) or isinstance(state.reservations.respect(follower, found)[0], Miss)
            checked += 1
    assert checked
