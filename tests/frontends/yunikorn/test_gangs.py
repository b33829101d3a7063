"""Applications, their states and their task groups."""

import pytest

from bayplan.objects import kinds
from tests.scheduler.test_kubelets import reported
from tests.support.scenes import Scene, explained, node
from tests.support.yunikorn import batch, config, gang_marks, leaf, marked, running, task

SETUP = [config(leaf("a"), leaf("sure", 4)), node("n", cpus=4)]


def spark(executors, minimum, *, at=0, **policy):
    """The driver makes its executors ten seconds after it was made itself."""
    marks = gang_marks(driver=1, executor=minimum, **policy)
    workers = (task(f"exec-{n}", app="spark", at=at + 10, task_group_name="executor") for n in range(executors))
    return [task("driver", app="spark", at=at, task_group_name="driver", **marks), *workers]


def states(scene, name):
    applications = scene.simulation.controller.registry.front_ends["yunikorn"]
    (found,) = (each for each in (*applications.by_key.values(), *applications.ended) if each.id == name)
    return [state for _, state in found.log]


def test_room_is_held_for_executors_with_no_placeholder_pods():
    scene = Scene([*SETUP, *spark(3, 2), batch("other", 4, "a", at=5)])
    assert (running(scene.at(6)), len(scene.all(kinds.POD))) == ({"spark": 1, "other": 1}, 5)
    assert running(scene.at()) == {"spark": 3, "other": 1}


def test_a_gang_starts_whole_or_not_at_all():
    scene = Scene([*SETUP, task("wall", cpus=2, runs=30), *spark(2, 2, at=1)])
    assert running(scene.at(20)) == {"wall": 1}
    assert "needs nodes for" in scene.reason("driver")
    assert (running(scene.at()), scene.starts["driver"]) == ({"spark": 3}, [30])


def test_a_soft_gang_that_times_out_goes_one_by_one():
    scene = Scene([*SETUP, task("wall", cpus=2), *spark(2, 2, at=1)])
    assert running(scene.at(60)) == {"wall": 1}
    assert running(scene.at()) == {"wall": 1, "spark": 2}
    assert states(scene, "spark") == ["New", "Accepted", "Resuming", "Accepted", "Running"]


def test_a_hard_gang_that_times_out_fails_once():
    job = batch("hard", 3, "a", at=1, task_group_name="all", **gang_marks("Hard", all=3))
    scene = Scene([*SETUP, task("wall", cpus=2, runs=5000), job]).at(1000)
    failed = [each["status"] for each in scene.all(kinds.POD) if each["status"]["phase"] == "Failed"]
    assert [each["reason"] for each in failed] == ["ResourceReservationTimeout"] * 3
    assert "its Hard gang did not fit within 1m" in failed[0]["message"]
    assert (running(scene), states(scene, "hard")[-2:]) == ({"wall": 1}, ["Failing", "Failed"])
    scene.simulation.restart()
    assert sum(each["status"]["phase"] == "Failed" for each in scene.at().all(kinds.POD)) == 3


def test_allocations_that_no_pod_takes_are_given_up():
    scene = Scene([*SETUP, *spark(0, 3), task("next", at=5)]).at()
    assert scene.starts["next"] == [60]


@pytest.mark.parametrize(
    ("tree", "reason"),
    [(config(leaf("a")), "GangDoesNotFit"), (config(leaf("a", most=3)), "the maximum of queue root.a is 3")],
)
def test_an_application_that_can_never_fit_blocks_nobody(tree, reason):
    scene = Scene([tree, node("n", cpus=4), *spark(0, 8, timeout=86400), batch("small", 3, "a", at=3000)]).at(3001)
    assert running(scene) == {"small": 3}
    assert reason in scene.reason("driver")


def test_malformed_task_groups_affect_only_their_application():
    scene = Scene([*SETUP, task("bad", task_groups='[{"name": "x"}]'), task("good")]).at()
    assert (running(scene), states(scene, "bad")) == ({"good": 1}, ["New", "Rejected"])
    assert "task-groups]: [0].minMember: is required" in scene.reason("bad")


@pytest.mark.parametrize(("cpus", "left"), [(1, {"spark": 3, "vip": 1}), (2, {"vip": 1})])
def test_extra_executors_are_evicted_singly_and_the_gang_only_whole(cpus, left):
    scene = Scene([*SETUP, *spark(3, 2), task("vip", "sure", cpus=cpus, at=20)]).at()
    expected = left if cpus == 1 else left | {"spark": 1}  # the extra one can then be spared
    assert running(scene) == expected


def test_after_a_restart_the_held_allocations_are_kept_and_one_pod_frees_only_its_share():
    scene = Scene([*SETUP, *spark(3, 3), batch("other", 4, "a", at=5)]).at(6)
    scene.simulation.restart()
    assert running(scene.at(20)) == {"spark": 4}
    scene.simulation.restart()
    scene.at(30).store.delete(kinds.POD, "default/exec-1")
    assert running(scene.at()) == {"spark": 3, "other": 1}


def test_an_application_completes_a_little_after_its_last_pod():
    assert states(Scene([*SETUP, task("x", runs=5)]).at(), "x") == [
        "New",
        "Accepted",
        "Running",
        "Completing",
        "Completed",
    ]


def test_a_task_group_can_ask_for_one_rack():
    nodes = [node(name, cpus=1, rack=name[0]) for name in ("a1", "b1", "b2")]
    marks = gang_marks(annotations={"kueue.x-k8s.io/podset-required-topology": "rack"}, all=2)
    assert Scene([SETUP[0], *nodes, batch("x", 2, "a", task_group_name="all", **marks)]).at().nodes() == {
        "x": ["b1", "b2"]
    }


def test_an_applications_pod_waits_for_a_numa_node():
    pods = [task("a", cpus=8, runs=10), task("b", cpus=8), task("c", cpus=12, at=1)]
    scene = Scene([SETUP[0], *reported("n"), *pods])
    assert "needs 12 CPUs in one NUMA node" in scene.at(2).reason("c")
    assert scene.at(11).starts["c"] == [10]


def test_room_is_held_for_a_big_gang_and_short_pods_are_backfilled():
    def limited(pod, seconds):
        pod["spec"]["activeDeadlineSeconds"] = seconds
        return pod

    big = batch("big", 4, "a", at=1, task_group_name="all", **gang_marks(timeout=86400, all=4))
    small = [limited(task("first", cpus=2), 3000), task("long", at=1000), limited(task("short", at=1001), 100)]
    scene = Scene([*SETUP, big, *small]).at(3001)
    assert (running(scene), scene.starts["short"]) == ({"big": 4}, [1001])


def test_explain_judges_a_pod_with_its_gang():
    wall = task("wall", cpus=2)
    wall["spec"]["nodeName"] = "n"
    answer = explained([*SETUP, wall, *spark(0, 2)])["driver"]
    assert (answer.verdict, answer.reasons[0].code) == ("not now", "GangDoesNotFit")


@pytest.mark.parametrize(
    "where",
    [
        ("labels", "yunikorn.apache.org/app-id"),
        ("annotations", "yunikorn.apache.org/app-id"),
        ("labels", "spark-app-selector"),
    ],
)
def test_each_spelling_names_the_application(where):
    other = task("other")
    marked(other["metadata"], "", "a")
    other["metadata"][where[0]][where[1]] = "one"
    scene = Scene([config(leaf("a", maxapplications=1)), node("n"), task("one"), other]).at()
    assert len(scene.live_pods()) == 2
