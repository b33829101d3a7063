"""Victims where nodes, and not only quota, are short."""

import pytest

from bayplan.objects import kinds
from tests.support.scenes import HOST, Scene, explained, flavor, job, node, pod, priorities, queue, together, true

BASE = [flavor(), *priorities(1, 5, 9)]
TEAM = [*BASE, *queue(preemption={"withinClusterQueue": "LowerPriority"})]


def test_nobody_is_evicted_for_a_job_that_still_would_not_fit():
    kept = [job("kept", 6, priority=9), job("low", 2, priority=1)]
    scene = Scene([*TEAM, node("a"), *kept, job("big", 4, at=1, priority=5)]).at(2)
    assert (scene.running(), scene.evictions) == ({"kept": 1, "low": 1}, [])


def test_victims_come_from_the_node_where_they_matter_least():
    workloads = [job("a1", 4, on="a", priority=1), job("a5", 4, on="a", priority=5)]
    workloads += [job(f"b{index}", 2, on="b", priority=1) for index in range(4)]
    scene = Scene([*TEAM, node("a"), node("b"), *workloads, job("big", 8, at=1, priority=9)]).at(2)
    assert sorted(scene.evictions) == ["b0", "b1", "b2", "b3"]


def test_a_gang_is_evicted_whole_and_told_why():
    scene = Scene([*TEAM, node("a"), node("b"), job("gang", 8, 2), job("urgent", 1, at=1, priority=9)]).at(2)
    assert scene.running() == {"urgent": 1}
    condition = true(scene.workload("gang"), "Preempted")
    assert condition["reason"] == "InClusterQueue"
    assert condition["message"].startswith("Preempted for job default/urgent")


def test_a_shrunk_victim_comes_back_at_its_full_size():
    scene = Scene(
        [*TEAM, node("a"), pod("p", 4, ends=5), job("j", 1, 8, least=2, at=1), job("u", 4, at=2, priority=9, runs=10)]
    )
    assert [scene.at(moment).running().get("j") for moment in (1, 3)] == [4, None]
    assert scene.at(6).running() == {"u": 1, "j": 4}
    assert scene.workload("j")["spec"]["podSets"][0]["count"] == 8


@pytest.mark.parametrize(("their_quota", "evictions"), [(8, []), (4, ["theirs"])])
def test_another_queue_loses_nodes_only_while_it_borrows(their_quota, evictions):
    queues = [*queue("team", 100, cohortName="all", preemption={"reclaimWithinCohort": "Any"})]
    queues += queue("other", their_quota, cohortName="all")
    scene = Scene([*BASE, *queues, node("a"), job("theirs", 8, queue="other"), job("ours", at=1, priority=9)]).at(2)
    assert scene.evictions == evictions


def test_a_queued_job_never_evicts_a_lone_pod():
    assert Scene([*TEAM, node("a"), pod("p", 8), job("j", at=1, priority=9)]).at(2).running() == {"p": 1}


def test_nothing_is_evicted_before_its_minimum_run_time():
    scene = Scene([*TEAM, node("a"), job("low", 8), job("high", at=1, priority=9)], min_run_time=60_000).at()
    assert scene.starts == {"low": [0], "high": [60]}


LONE = {
    "the lowest priority goes": ([pod("x", 4, priority=1), pod("y", 4, priority=5)], {}, ["x"]),
    "an equal priority stays": ([pod("x", 8, priority=9)], {}, []),
    "a pod that may not preempt waits": ([pod("x", 8)], {"preemptionPolicy": "Never"}, []),
    "a gang goes whole": ([job("x", 2, 4)], {}, ["x"]),
    "a gang is judged by its pods' priority": ([job("x", 8, priority=1, priorityClassName="p9")], {}, []),
    "anti-affinity makes a victim too": (
        [pod("x", priority=5), pod("y", priority=1)],
        {"affinity": together("x", HOST, "podAntiAffinity")},
        ["x"],
    ),
}


@pytest.mark.parametrize("case", LONE)
def test_a_lone_pod_preempts_by_priority(case):
    workloads, spec, evictions = LONE[case]
    objects = [*TEAM, node("a"), *workloads, pod("urgent", 4, at=1, priority=9, **spec)]
    scene = Scene(objects, trusted_namespaces=frozenset({"default"})).at(2)
    assert scene.evictions == evictions
    assert ("urgent" in scene.running()) == bool(evictions)


@pytest.mark.parametrize(("nodes", "victim"), [("ab", "free"), ("a", "guarded")])
def test_a_disruption_budget_is_broken_only_as_a_last_resort(nodes, victim):
    budget = {
        "apiVersion": kinds.DISRUPTION_BUDGET.api_version,
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget"},
        "spec": {"selector": {"matchLabels": {"app": "guarded"}}},
        "status": {"disruptionsAllowed": 0},
    }
    workloads = [pod("guarded", 8, on="a", priority=1), pod("free", 8, on="b", priority=5)]
    scene = Scene([*BASE, *map(node, nodes), budget, *workloads, pod("urgent", 8, at=1, priority=9)]).at(2)
    assert scene.evictions == [victim]


def test_a_forecast_names_whom_a_job_would_evict():
    running = Scene([*TEAM, node("a"), job("low", 8)]).at(1).dump()
    start = explained([*running, job("high", priority=9)])["high"].start
    assert (start.when, start.evicts) == ("now", ("default/low",))
