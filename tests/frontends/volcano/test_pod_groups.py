import pytest

import bayplan
from bayplan.frontends.volcano import keys
from tests.support import scenes
from tests.support.scenes import node
from tests.support.volcano import Scene, deployment, job, member, pod_group, queue


def spark(name, at=0, **spec):
    """A driver of one GPU, whose group asks for four."""
    return [pod_group(name, 1, 4, **spec), member(name, name, at=at, runs=100)]


def test_pods_wait_for_their_minimum_and_each_tasks():
    group = pod_group("g", 3, minTaskMember={"ps": 1})
    workers = [member(f"w{n}", "g", runs=10) for n in range(3)]
    scene = Scene([node("n"), group, *workers, member("ps", "g", at=5, runs=10, annotations={keys.TASK: "ps"})]).at(1)
    assert (scene.running(), scene.phase("g")) == ({}, "Inqueue")
    assert scenes.true(scene.group("g"), "Unschedulable")["reason"] == "NotEnoughTasks"
    assert len(scene.at(5).running()) == 4 and scene.phase("g") == "Running"
    assert (scene.at(15).phase("g"), scene.group("g")["status"]["succeeded"]) == ("Completed", 4)


def test_min_resources_are_enqueued_by_sums_and_hold_no_node():
    groups = [pod_group("a", 2, 6), pod_group("b", 2, 6), pod_group("huge", 2, 9), pod_group("over", 1, 2, queue="q")]
    scene = Scene([node("n"), queue("q", capability=1), *groups, scenes.pod("other", 8, at=2)]).at(1)
    assert [scene.phase(name) for name in ("a", "b", "huge", "over")] == ["Inqueue", "Pending", "Pending", "Pending"]
    assert "ask for 6 GPUs; all nodes together have 2 free" in scene.why("b")
    assert "all nodes together have 8" in scene.why("huge") and "the maximum of queue q is 1" in scene.why("over")
    assert scene.at(2).running() == {"other": 1}


def test_queues_are_enqueued_by_their_shares():
    groups = [pod_group(f"{name}{n}", 1, 1, queue=name) for name in "ab" for n in range(8)]
    scene = Scene([node("n"), queue("a", weight=1), queue("b", weight=3), *groups]).at(1)
    enqueued = [each["metadata"]["name"] for each in scene.all(keys.POD_GROUP) if "status" in each]
    assert enqueued == ["a0", "a1", "b0", "b1", "b2", "b3", "b4", "b5"]


def test_drivers_leave_room_for_their_executors():
    executors = [member(f"e{n}", "a", at=5, runs=95) for n in range(3)]
    scene = Scene(
        [node("n", 64), queue("q", capability=8), *(each for n in "abc" for each in spark(n, queue="q")), *executors]
    )
    assert set(scene.at(1).running()) == {"a", "b"}
    scene.simulation.restart()
    assert set(scene.at(99).running()) == {"a", "b", "e0", "e1", "e2"}
    assert set(scene.at(100).running()) == {"c"}


@pytest.mark.parametrize("at", [0, 5])
def test_executors_that_exist_and_have_no_node_yet_still_count(at):
    executors = [member(f"e{n}", "a", at=at, runs=100 - at) for n in range(3)]
    scene = Scene([node("n"), queue("q", capability=5), *spark("a", queue="q"), *executors, *spark("b", queue="q")])
    assert set(scene.at(9).running()) == {"a", "e0", "e1", "e2"}


def test_a_report_says_that_a_group_lacks_pods():
    (waits,) = bayplan.simulate([node("n"), pod_group("g", 2), member("p", "g")]).jobs
    assert (waits.state, waits.reasons[0].code) == ("waiting", "GangIncomplete")


def test_the_first_group_of_a_queue_is_enqueued_once_a_reservation_is_due():
    scene = Scene([node("n"), scenes.pod("long", 4, nodeName="n"), pod_group("a", 2, 8), pod_group("b", 2, 8)])
    assert scene.at(599).phase("a") == "Pending"
    assert (scene.at(600).phase("a"), scene.phase("b")) == ("Inqueue", "Pending")


def test_a_group_that_may_reclaim_is_enqueued_on_a_full_cluster():
    queues = [queue("a", deserved=4), queue("b", deserved=4)]
    full = [pod_group("full", 1, queue="a"), member("full", "full", 8)]
    scene = Scene([node("n"), *queues, *full]).at(1)
    for name, gpus in (("owed", 4), ("greedy", 5)):
        body = pod_group(name, 2, gpus, queue="b")
        scene.store.create(keys.POD_GROUP, body | {"metadata": {"name": name, "namespace": "default"}})
    assert (scene.at(2).phase("owed"), scene.phase("greedy")) == ("Inqueue", "Pending")
    assert scene.running() == {"full": 1}


def test_other_pods_get_their_queue_and_minimum_from_annotations():
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    namespace["metadata"]["annotations"] = {keys.QUEUE_NAME: "usual"}
    objects = [
        deployment("web", 3, {}, {keys.QUEUE_NAME: "small"}),
        deployment("gang", 3, {keys.MIN_MEMBER: "3"}, {}),
        member("bare", None),
    ]
    scene = Scene([node("n"), namespace, queue("small", capability=2), queue("usual", capability=2), *objects]).at(1)
    assert {name.partition("-")[0]: pods for name, pods in scene.running().items()} == {"web": 2, "bare": 1}


def test_a_pod_whose_group_is_missing_waits_and_says_so():
    scene = Scene([node("n"), member("p", "gone")]).at(1)
    assert scene.reason("p").startswith("MissingReference: PodGroup gone does not exist")


def test_a_pod_group_is_looked_for_in_the_api_that_is_named_or_else_in_all():
    objects = [node("n"), pod_group("g", 1), member("p", "g", runs=10)]
    for word in ("podgroup", "pg", "podgroups.scheduling.volcano.sh", "pg.v1beta1.scheduling.volcano.sh"):
        assert [item.verdict for item in bayplan.explain(objects, name=f"{word}/g", at="1s").items] == ["running"]
        report = bayplan.simulate(objects, compare_without=f"{word}/g")
        assert [[job.state for job in each.jobs] for each in (report, report.alternative)] == [["finished"], ["never"]]
    for word in ("podgroups.scheduling.x-k8s.io", "pg.scheduling.k8s.io"):
        with pytest.raises(bayplan.InputError, match="there is no PodGroup g"):
            bayplan.explain(objects, name=f"{word}/g", at="1s")
        with pytest.raises(bayplan.InputError, match="the input has no such object"):
            bayplan.simulate(objects, compare_without=f"{word}/g")


@pytest.mark.parametrize(("word", "left"), [("jobs.batch", "volcano"), ("jobs", "volcano"), ("vcjob", "batch-0")])
def test_a_comparison_leaves_out_one_kind_of_job(word, left):
    objects = [node("n"), scenes.job("batch", queue=None), job("volcano")]
    assert [each.name for each in bayplan.simulate(objects, compare_without=word).alternative.jobs] == [left]
