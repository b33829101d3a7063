"""Pools that may grow, in virtual time. The test plays the autoscaler."""

import pytest

from bayplan.controllers.autoscaling.autoscalers import ANSWER
from bayplan.controllers.autoscaling.marks import KEEPERS, KEPT, NOT_GROWN
from bayplan.controllers.autoscaling.placeholder_pods import LABEL
from bayplan.jobs.jobset import JOB_SET
from bayplan.objects import kinds
from bayplan.objects.words import gang_digest
from tests.support import autoscalers, job_kinds, yunikorn
from tests.support.autoscalers import node_pool, status
from tests.support.scenes import GPU, Scene, explained, flavor, job, node, pod, priorities, queue, true

SYSTEM = node("system", 0, cpus=8, pool="cpu")
EVICTING = {"withinClusterQueue": "LowerPriority"}


def pool(autoscaled=None, name="any", label="gpu"):
    made = flavor(name, pool=label)
    made["metadata"]["annotations"] = {"bayplan.dev/autoscaled": autoscaled} if autoscaled else {}
    return made


def gpus(name):
    return node(name, pool="gpu")


def asking(scene):
    scene.dump()  # which writes the reasons
    return autoscalers.unschedulable(scene.all(kinds.POD))


def placeholders(scene):
    return [each for each in asking(scene) if LABEL in each["metadata"].get("labels", ())]


def answer(scene, *how):
    for each in asking(scene):
        scene.store.create(ANSWER, autoscalers.answer(each, *how))


def add(scene, *nodes):
    for each in nodes:
        scene.store.create(kinds.NODE, each)


def lose(scene, name):
    scene.store.delete(kinds.NODE, name)
    for each in scene.live_pods():
        if each["spec"]["nodeName"] == name:
            scene.store.delete(kinds.POD, f"default/{each['metadata']['name']}")


def marks(scene, name, kind=kinds.NODE):
    return scene.store.objects[kind][name]["metadata"].get("annotations", {})


def has_quota(scene, name):
    return "admission" in scene.workload(name).get("status", {})


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


RECOGNISED = {
    "no autoscaler": ([pool()], False),
    "Cluster Autoscaler": ([pool(), status()], True),
    "but the flavor says no": ([pool("false"), status()], False),
    "only the flavor says yes": ([pool("true")], True),
    "a NodePool with the label": ([pool(), node_pool(labels={"pool": "gpu"})], True),
    "a NodePool that allows it": ([pool(), node_pool(requirements=[rule("pool", "In", "cpu", "gpu")])], True),
    "a NodePool with another value": ([pool(), node_pool(labels={"pool": "cpu"})], False),
    "a NodePool without the label": ([pool(), node_pool()], False),
    "a static NodePool": ([pool(), node_pool(labels={"pool": "gpu"}, replicas=2)], False),
    "a label that Karpenter sets itself": ([flavor(**{"karpenter.sh/capacity-type": "spot"}), node_pool()], True),
    "a bound on such a label": (
        [
            flavor(**{"karpenter.k8s.aws/instance-gpu-count": "4"}),
            node_pool(requirements=[rule("karpenter.k8s.aws/instance-gpu-count", "Gte", "8")]),
        ],
        False,
    ),
}


@pytest.mark.parametrize(("objects", "grows"), RECOGNISED.values(), ids=RECOGNISED)
def test_a_pool_at_zero_is_asked_for_nodes_only_if_it_may_grow(objects, grows):
    scene = Scene([SYSTEM, *objects, *queue(), job("train", 8, 2)]).at(10)
    assert (has_quota(scene, "train"), len(asking(scene))) == (grows, 2 * grows)


def test_a_gang_starts_whole_once_its_nodes_have_come_and_they_are_kept_meanwhile():
    scene = Scene([SYSTEM, pool(), status(), *queue(), job("train", 8, 2)]).at(10)
    add(scene, gpus("a"))
    assert scene.at(200).running() == {}
    assert marks(scene, "a").keys() == {KEPT, *KEEPERS}
    add(scene, gpus("b"))
    assert (scene.at(210).nodes(), scene.evictions, marks(scene, "a")) == ({"train": ["a", "b"]}, [], {})


def test_a_pod_that_waits_for_a_new_node_is_not_told_never():
    scene = Scene([SYSTEM, pool(), status(), *queue(), job("train", 8, 2)]).at(10)
    assert [each.verdict for each in explained(scene.dump()).values()] == ["not now"] * 2


def test_an_admins_own_mark_stays_and_ours_goes_after_a_restart():
    kept = gpus("a")
    kept["metadata"]["annotations"] = {KEEPERS[0]: "true"}
    scene = Scene([kept, pool(), status(), *queue(), job("train", 8, 2)]).at(10)
    assert marks(scene, "a")[KEPT] == KEEPERS[1]
    add(scene, gpus("b"))
    scene.simulation.restart()
    assert marks(scene.at(20), "a") == {KEEPERS[0]: "true"}


@pytest.mark.parametrize("taint", ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"])
def test_a_node_that_is_going_is_not_counted_on(taint):
    scene = Scene([gpus("a"), pool(), status(), *queue(), job("train", 8, 2)]).at(10)
    scene.store.patch(kinds.NODE, "a", {"spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}})
    add(scene, gpus("b"), gpus("c"))
    assert (scene.at(20).nodes(), marks(scene, "a")) == ({"train": ["b", "c"]}, {})


def test_a_job_that_fits_gets_its_nodes_with_its_quota_and_costs_no_write():
    scene = Scene([gpus("a"), pool(), status(), *queue(), job("train", 4, 2, at=1)]).at(0)
    before = scene.all(kinds.NODE)
    assert (scene.at(60).nodes(), scene.all(kinds.NODE)) == ({"train": ["a", "a"]}, before)


def test_cluster_autoscaler_is_not_waited_for_with_pods_that_it_ignores():
    cheap = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "cheap"}, "value": -11}
    scene = Scene([SYSTEM, pool(), status(), cheap, *queue(), job("train", priorityClassName="cheap")]).at(10)
    assert not has_quota(scene, "train")


KARPENTER, ITS_REFUSAL = node_pool(labels={"pool": "gpu"}), ("FailedScheduling", "karpenter")


@pytest.mark.parametrize(("sign", "how"), [(status(), ()), (KARPENTER, ITS_REFUSAL)], ids=["CA", "Karpenter"])
def test_a_declined_job_gives_its_quota_back_and_asks_again_only_much_later(sign, how):
    scene = Scene([SYSTEM, pool(), sign, *queue(), job("train", 8, 2), job("other", 4, at=30)]).at(10)
    answer(scene, *how)
    assert not has_quota(scene.at(15), "train")
    scene.simulation.restart()
    assert not has_quota(scene.at(60), "other")
    assert scene.reason("train").startswith("PoolDidNotGrow")
    assert ("Karpenter declined" if how else "max node group size reached") in scene.reason("train")
    assert not how or "max node group size reached" not in scene.reason("other")
    assert explained(scene.dump())["train"].verdict == "not now"
    assert has_quota(scene.at(320), "other")
    assert scene.at(900).starts["train"] == [0]
    assert len(scene.at(920).starts["train"]) == 2


def test_where_both_autoscalers_could_make_the_nodes_both_must_decline():
    scene = Scene([SYSTEM, pool(), status(), KARPENTER, *queue(), job("train")]).at(10)
    answer(scene, *ITS_REFUSAL)
    assert has_quota(scene.at(20), "train")
    answer(scene)
    assert not has_quota(scene.at(30), "train")


def test_a_gang_that_lost_a_node_waits_for_a_new_one_past_the_repair_timeout():
    scene = Scene([gpus("a"), gpus("b"), pool(), status("InProgress"), *queue(), job("train", 8, 2)]).at(10)
    lose(scene, "b")
    assert len(asking(scene.at(500))) == 1
    add(scene, gpus("c"))
    assert (scene.at(510).nodes(), scene.evictions) == ({"train": ["a", "c"]}, [])


def test_a_gang_on_a_pool_that_may_be_fixed_is_still_repaired_by_preemption():
    jobs = [job("train", 8, 2, priority=10), job("low", 8, at=1)]
    scene = Scene([*map(gpus, "abc"), pool(), status(), *priorities(10), *queue(preemption=EVICTING), *jobs]).at(10)
    lose(scene, "b")
    assert (scene.at(60).nodes(), scene.evictions) == ({"train": ["a", "c"]}, ["low"])


def test_a_queued_pod_outlives_being_declined_and_runs_once_there_is_room():
    waiting = pod("alone", 8, at=1, labels={"kueue.x-k8s.io/queue-name": "team"})
    scene = Scene([gpus("a"), pool(), status(), *queue(), job("first", 8, runs=100), waiting]).at(10)
    answer(scene)
    assert not has_quota(scene.at(20), "alone")
    assert scene.at(110).nodes() == {"alone": ["a"]}


def test_another_schedulers_event_is_no_answer():
    scene = Scene([SYSTEM, pool(), status(), *queue(), job("train")]).at(10)
    answer(scene, "FailedScheduling", "default-scheduler")
    assert has_quota(scene.at(60), "train")


@pytest.mark.parametrize(
    ("objects", "how", "minutes"),
    [
        ([pool(), status()], None, 5),
        ([pool(), status("InProgress")], None, 15),
        ([pool(), status()], ("TriggeredScaleUp",), 15),
        ([pool(), node_pool(labels={"pool": "gpu"})], ("Nominated", "karpenter"), 15),
        ([pool("true")], None, 15),
    ],
)
def test_nodes_that_were_promised_get_longer_and_a_restart_renews_no_wait(objects, how, minutes):
    scene = Scene([SYSTEM, *objects, *queue(), job("train")]).at(10)
    asking(scene)
    if how:
        answer(scene, *how)
    scene.at(200).simulation.restart()
    assert has_quota(scene.at(minutes * 60 - 5), "train")
    assert not has_quota(scene.at(minutes * 60 + 15), "train")
    assert f"no node came within {minutes}m" in true(scene.workload("train"), "Evicted")["message"]


def test_a_job_that_is_always_declined_backs_off_and_then_holds_up_nobody():
    scene = Scene([SYSTEM, pool(), status(), *queue(), job("odd", 16), job("good", 8, at=1600)]).at(1610)
    assert (len(scene.evictions), has_quota(scene, "good")) == (2, True)
    add(scene, gpus("a"))
    assert len(scene.at(4 * 3600).starts["odd"]) <= 6
    scene.store.delete(kinds.JOB, "default/odd")
    assert NOT_GROWN not in marks(scene.at(7 * 3600), "any", kinds.RESOURCE_FLAVOR)


@pytest.mark.parametrize("autoscaled", [None, "true"])
def test_nobody_is_evicted_for_nodes_that_may_not_come(autoscaled):
    jobs = [job("low", 8), job("urgent", 16, priority=10, at=5)]
    scene = Scene([gpus("a"), pool(autoscaled), status(), *priorities(10), *queue(gpus=16, preemption=EVICTING), *jobs])
    assert (scene.at(600).running(), scene.evictions) == ({"low": 1}, [])


@pytest.mark.parametrize(("autoscaled", "evicted"), [(None, ["low"]), ("true", [])])
def test_a_full_pool_preempts_unless_it_is_known_to_grow(autoscaled, evicted):
    jobs = [job("low", 8), job("urgent", 8, priority=10, at=5)]
    scene = Scene([gpus("a"), pool(autoscaled), status(), *priorities(10), *queue(preemption=EVICTING), *jobs]).at(20)
    assert (scene.evictions, has_quota(scene, "urgent")) == (evicted, True)


def test_a_fixed_gpu_pool_beside_an_autoscaled_cpu_pool_keeps_its_verdicts():
    cluster = [gpus("a"), pool(), pool(name="cpu", label="cpu"), node_pool(labels={"pool": "cpu"})]
    cluster += [*queue(), *queue("cpus", {"cpu": 0}), job("wide", 8, 2), job("etl", 0, 4, queue="cpus")]
    scene = Scene(cluster).at(10)
    assert (has_quota(scene, "wide"), has_quota(scene, "etl"), len(asking(scene))) == (False, True, 4)
    assert explained(cluster)["wide"].verdict == "never"


def test_a_pool_that_turns_out_fixed_keeps_the_room_that_is_held_for_a_big_job():
    jobs = [job("first", 8, runs=800, limit=800), job("second", 8, runs=880, limit=880), job("big", 8, 2, at=1)]
    scene = Scene([gpus("a"), gpus("b"), pool(), status(), *queue(), *jobs, job("small", 8, at=700)]).at(10)
    answer(scene)
    assert scene.at(890).running() == {"big": 2}


def staged():
    def stage(name, pods, size, **more):
        limits = {"cpu": "1", GPU: size}
        spec = {"containers": [{"name": "main", "image": "job", "resources": {"limits": limits}}]}
        template = {"spec": {"parallelism": pods, "completions": pods, "template": {"spec": spec}}}
        return {"name": name, "replicas": 1, "template": template, **more}

    stages = [stage("init", 1, 0), stage("work", 2, 8, dependsOn=[{"name": "init", "status": "Complete"}])]
    made = job_kinds.manifest(JOB_SET, "staged", {"suspend": True, "replicatedJobs": stages})
    made["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    return made


def test_a_later_stage_shows_its_demand_until_it_has_room():
    scene = Scene([node("small", 0, pool="gpu"), pool(), status(), *queue(), staged()]).at(10)
    shown = placeholders(scene)
    assert [each["spec"]["containers"][0]["resources"]["requests"][GPU] for each in shown] == ["8", "8"]
    assert shown[0]["spec"]["nodeSelector"] == {"pool": "gpu"}
    add(scene, gpus("a"))
    scene.simulation.restart()
    assert placeholders(scene.at(20)) == shown  # an autoscaler sets one of them against the empty node
    add(scene, gpus("b"))
    assert (placeholders(scene.at(1200)), scene.starts) == ([], {"staged": [0]})
    assert KEPT in marks(scene, "a")


def test_a_stage_that_runs_is_not_evicted_when_a_later_one_is_declined():
    scene = Scene([node("small", 0, pool="gpu"), pool(), status(), *queue(), staged()]).at(10)
    answer(scene)
    assert (placeholders(scene.at(1200)), scene.starts, len(scene.live_pods())) == ([], {"staged": [0]}, 1)


def driver(app, executors, **more):
    return yunikorn.task(
        app, task_group_name="driver", **yunikorn.gang_marks(timeout=600, driver=1, executor=executors), **more
    )


def test_a_yunikorn_gang_shows_the_pods_that_it_has_yet_to_make_as_far_as_its_queue_has_room():
    queues = yunikorn.config(yunikorn.leaf("a", most=6))
    scene = Scene([node("a", cpus=2), queues, status(), driver("one", 3), driver("two", 3, at=1)]).at(10)
    assert [each["metadata"]["annotations"] for each in placeholders(scene)] == [
        {"bayplan.dev/placeholder-for": gang_digest("default/one")}
    ] * 3
    add(scene, node("b", cpus=2))
    assert (placeholders(scene.at(20)), yunikorn.running(scene)) == ([], {"one": 1})
    assert all(KEPT in marks(scene, name) for name in "ab")
