"""Counting what NUMA nodes hold proves that a victim is needed, and picks the same victims as planning would."""

import random

import pytest

from bayplan.scheduler.preemption.plugin_room import FEWEST_PODS, PluginRoom
from tests.scheduler.test_kubelets import TEAM, reported
from tests.support.scenes import Scene, job


@pytest.fixture
def answers(monkeypatch):
    """What `suffices_beside` has said, in order."""
    said, real = [], PluginRoom.suffices_beside
    monkeypatch.setattr(PluginRoom, "suffices_beside", lambda *args: said.append(real(*args)) or said[-1])
    return said


def preempt(sizes, pods):
    """Jobs with so many GPUs run on five nodes, and then a gang comes whose pods need a NUMA node each."""
    nodes = [each for index in range(5) for each in reported(f"n{index}")]
    running = [job(f"j{index}", gpus, at=index) for index, gpus in enumerate(sizes)]
    scene = Scene([*TEAM, *nodes, *running, job("gang", 3, pods, at=50, priority=9)]).at(51)
    assert scene.running()["gang"] == pods
    return sorted(scene.evictions), scene.nodes()


def test_each_needed_victim_is_proved_so_by_counting(answers):
    victims, _ = preempt([3] * 10, FEWEST_PODS)
    assert len(victims) == FEWEST_PODS
    assert answers and not any(answers)


def test_a_small_gang_is_planned_again_and_not_counted(answers):
    victims, _ = preempt([3] * 10, FEWEST_PODS - 1)
    assert len(victims) == FEWEST_PODS - 1
    assert answers and all(answers)


@pytest.mark.parametrize("seed", range(3))
def test_counting_changes_no_victim(seed, answers, monkeypatch):
    sizes = random.Random(seed).choices([1, 1, 2, 3], k=20)
    counted = preempt(sizes, FEWEST_PODS)
    assert not all(answers)
    monkeypatch.setattr(PluginRoom, "suffices_beside", lambda *_: True)
    assert preempt(sizes, FEWEST_PODS) == counted
