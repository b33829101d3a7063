"""A Workload behind a closed preemption gate evicts nothing, and says when it could."""

import pytest

from tests.support import jobs
from tests.support.scenes import Scene, flavor, job, node, queue, true

BLOCKED = "BlockedOnPreemptionGates"
TEAM = [flavor(), node("a"), *queue(gpus=8, preemption={"withinClusterQueue": "LowerPriority"})]


def gated(position=None, priority=5):
    made = jobs.workload("gated", gpus=8)
    made["metadata"]["annotations"] = {"bayplan.dev/submit-at": "10s"}
    made["spec"] |= {"priority": priority, "preemptionGates": [{"name": "example.com/gate"}]}
    states = [{"name": "example.com/gate", "position": position, "lastTransitionTime": "2026-01-01T00:00:00Z"}]
    return made | ({"status": {"preemptionGates": states}} if position else {})


def stored(scene):
    return next(each for each in scene.dump() if (each["kind"], each["metadata"]["name"]) == ("Workload", "gated"))


@pytest.mark.parametrize("position", [None, "Closed"])
def test_it_waits_for_its_victim_to_end(position):
    scene = Scene([*TEAM, job("low", 8, runs=100), gated(position)]).at(50)
    assert scene.running() == {"low": 1}
    assert true(stored(scene), BLOCKED)
    reserved = next(each for each in stored(scene)["status"]["conditions"] if each["type"] == "QuotaReserved")
    assert reserved["message"].startswith("PreemptionGated: it could start by preempting 1 job")
    assert true(stored(scene.at(101)), "Admitted")
    assert not true(stored(scene), BLOCKED)


def test_it_preempts_once_the_gate_is_open():
    scene = Scene([*TEAM, job("low", 8), gated("Open")]).at(50)
    assert scene.running() == {}
    assert true(stored(scene), "Admitted")


def test_it_does_not_ask_for_the_gate_when_it_has_no_victims():
    scene = Scene([*TEAM, job("low", 8), gated(priority=0)]).at(50)
    assert not true(stored(scene), BLOCKED)


def test_an_eviction_closes_the_gate():
    higher = jobs.workload("higher", gpus=8)
    higher["metadata"]["annotations"], higher["spec"]["priority"] = {"bayplan.dev/submit-at": "20s"}, 9
    scene = Scene([*TEAM, gated("Open"), higher]).at(30)
    assert [each["position"] for each in stored(scene)["status"]["preemptionGates"]] == ["Closed"]
