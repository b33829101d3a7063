"""What the API server's admission does to a job's pods is part of whether the job fits."""

import pytest

import bayplan
from bayplan.frontends.kueue import labels
from bayplan.jobs.jobset import JOB_SET
from bayplan.objects import kinds
from tests.support.job_kinds import manifest, replicated, template
from tests.support.scenes import GPU, Scene, explained, flavor, job, node, pod, priorities, queue

GPUS = f"requests.{GPU}"
EVICTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
CLUSTER = [node("n1"), flavor(), *queue(**EVICTING), *priorities(9)]
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}


def quota(hard, used=None, **spec):
    made = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": {"hard": hard, **spec}}
    return made | ({"status": {"hard": hard, "used": used}} if used else {})


def limit_range(**limit):
    spec = {"limits": [{"type": "Container", **limit}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cap"}, "spec": spec}


def elsewhere(body):
    return body | {"metadata": body["metadata"] | {"namespace": "other"}}


def test_a_template_tolerates_the_taint_of_a_device_that_it_requests_and_a_real_pod_does_not():
    objects = [node("n1", taints=[TAINT]), flavor(), *queue(), job("queued"), job("loose", queue=None), pod("real")]
    assert Scene(objects).at(1).running() == {"queued": 1, "loose": 1}


@pytest.mark.parametrize("taint", [TAINT | {"effect": "NoExecute"}, TAINT | {"key": "amd.com/gpu"}])
def test_it_tolerates_no_other(taint):
    assert explained([node("n1", taints=[taint]), flavor(), *queue(), job("j")])["j"].verdict == "never"


def test_a_flavors_taint_needs_a_toleration_that_is_written():
    tainted = flavor()
    tainted["spec"]["nodeTaints"] = [TAINT]
    written = job("written", tolerations=[{"key": GPU, "operator": "Exists"}])
    scene = Scene([node("n1", taints=[TAINT]), tainted, *queue(), job("j"), written]).at(1)
    assert scene.running() == {"written": 1}
    assert scene.reason("j").startswith("FlavorTaint")


BARE = [{"name": "main", "image": "job", "resources": {"requests": {"cpu": "2"}}}]
VERDICTS = {
    "too few GPUs": ([quota({GPUS: 3})], {}, "never", "needs 4 of requests.nvidia.com/gpu in its namespace; Resource"),
    "just enough": ([quota({GPUS: 4, "cpu": 8, "pods": 4})], {}, "fits", ""),
    "too few pods": ([quota({"pods": 3})], {}, "never", "ResourceQuota default/cap allows 3 in all"),
    "limits": ([quota({"limits.memory": "3Gi"})], {}, "never", "needs 4Gi of limits.memory"),
    "used by pods left out": ([quota({"cpu": 9}, {"cpu": "1500m"})], {}, "not now", "has 7.5 of 9 left"),
    "used by a pod": ([quota({GPUS: 4}), pod("p", nodeName="n1")], {}, "not now", "has 3 of 4 left"),
    "which counts once": ([quota({GPUS: 5}, {GPUS: 1}), pod("p", nodeName="n1")], {}, "fits", ""),
    "out of scope": ([quota({"pods": 0}, scopes=["Terminating"])], {}, "fits", ""),
    "in scope": ([quota({"pods": 0}, scopes=["Terminating"])], {"activeDeadlineSeconds": 9}, "never", "of pods"),
    "another namespace's": ([elsewhere(quota({"pods": 0})), elsewhere(limit_range(max={"cpu": 1}))], {}, "fits", ""),
    "a mandatory limit": ([quota({"limits.cpu": 99})], {"containers": BARE}, "never", "limits.cpu of container main"),
    "from a default": ([quota({"limits.cpu": 99}), limit_range(default={"cpu": 2})], {"containers": BARE}, "fits", ""),
    "a low default": ([limit_range(default={"cpu": 1})], {"containers": BARE}, "never", "defaults of LimitRange"),
    "a maximum": ([limit_range(max={"cpu": 1})], {}, "never", "is 2, and LimitRange default/cap requires at most 1"),
}


@pytest.mark.parametrize(("objects", "spec", "verdict", "said"), VERDICTS.values(), ids=VERDICTS)
def test_a_gang_fits_only_if_all_its_pods_may_exist(objects, spec, verdict, said):
    objects = [*CLUSTER, *objects, job("j", pods=4, **spec)]
    item = explained(objects)["j"]
    assert item.verdict == verdict
    assert said in "".join(reason.message for reason in item.reasons)
    assert Scene(objects).at(1).running().get("j") == (4 if verdict == "fits" else None)


def test_pods_that_are_yet_to_be_made_count_whatever_their_queue():
    work = [job("a", pods=3, runs=10), job("b", pods=3, queue="other", runs=10), job("c", pods=3)]
    scene = Scene([*CLUSTER, *queue("other"), quota({GPUS: 4}), *work]).at(5)
    assert scene.reason("b").startswith("ResourceQuota: needs 3 of")
    assert scene.status(kinds.RESOURCE_QUOTA, "cap")["used"] == {GPUS: "3"}
    assert scene.at(30).starts == {"a": [0], "b": [10], "c": [20]}
    assert not scene.simulation.notes


def test_it_is_tried_again_when_the_quota_is_raised_or_deleted():
    scene = Scene([*CLUSTER, quota({GPUS: 1}), job("a", pods=2), job("b", pods=2)]).at(1)
    scene.store.patch(kinds.RESOURCE_QUOTA, "default/cap", {"spec": {"hard": {GPUS: 2}}})
    assert scene.at(2).running() == {"a": 2}
    scene.store.delete(kinds.RESOURCE_QUOTA, "default/cap")
    assert scene.at(3).running() == {"a": 2, "b": 2}


def test_a_quota_that_comes_later_counts_what_runs_and_a_restart_changes_nothing():
    scene = Scene([*CLUSTER, job("a", pods=3, runs=20), job("b", pods=2, at=5), job("c", at=10)]).at(1)
    scene.store.create(kinds.RESOURCE_QUOTA, quota({GPUS: 4}) | {"metadata": {"name": "cap", "namespace": "default"}})
    scene.at(7).simulation.restart()
    assert scene.at(30).starts == {"a": [0], "c": [10], "b": [20]}


def test_a_job_shrinks_to_what_is_left():
    assert Scene([*CLUSTER, quota({GPUS: 5}), job("a", 2), job("b", pods=6, least=2)]).at(1).running()["b"] == 3


@pytest.mark.parametrize("bound", [quota({GPUS: 4}), quota({GPUS: 8}, {GPUS: 1}), limit_range(max={"cpu": 1})])
def test_nobody_is_evicted_for_pods_that_would_be_refused(bound):
    low = [elsewhere(CLUSTER[3]), elsewhere(job("low", 8))]
    scene = Scene([*CLUSTER, *low, bound, job("high", pods=8, priority=9, at=5)]).at(60)
    assert (scene.running(), scene.evictions) == ({"low": 1}, [])


def test_what_its_victims_free_of_the_quota_counts():
    scene = Scene([*CLUSTER, quota({GPUS: 8}), job("a", 4), job("b", 4), job("high", pods=4, priority=9, at=5)]).at(9)
    assert (scene.starts["high"], len(scene.evictions)) == ([5], 1)


def test_nobody_is_evicted_for_the_quota_alone():
    scene = Scene([*CLUSTER, quota({GPUS: 4}), job("low", 4), job("high", 4, priority=9, at=5)]).at(60)
    assert (scene.running(), scene.evictions) == ({"low": 1}, [])


def test_queued_pods_exist_already_and_count_once():
    pods = [pod(name, 2, labels={labels.QUEUE: "team"}) for name in "ab"]
    assert Scene([*CLUSTER, quota({GPUS: 5}), *pods, job("j", at=1)]).at(2).running() == {"a": 1, "b": 1, "j": 1}


def test_the_forecast_knows_when_the_quota_frees():
    objects = [*CLUSTER, quota({GPUS: 4}), job("a", 4, limit=100), job("b", 4, limit=100), job("c", 4)]
    assert [item.start.in_seconds for item in bayplan.explain(objects, at=10).items] == [90, 190]


def test_small_jobs_do_not_keep_the_quota_from_a_big_one_for_ever():
    small = [job(f"s{n}", 2, at=n * 500, limit=900) for n in range(8)]
    scene = Scene([*CLUSTER, quota({GPUS: 4}), *small, job("big", 4, at=1, limit=100)]).at()
    assert scene.starts["big"] == [1400]


def test_offline_the_api_server_refuses_pods_until_there_is_room():
    scene = Scene([node("n1"), quota({"pods": 3}), pod("p", runs=10), job("j", pods=3, queue=None), pod("late", at=5)])
    assert scene.at(6).running() == {"p": 1, "j": 2}
    assert scene.at(11).running() == {"j": 3}
    assert [note.partition(": needs 1 of pods")[0] for note in scene.simulation.notes] == [
        "Job default/j: a pod was not created",
        "Pod default/late: a pod was not created",
    ]


@pytest.mark.parametrize(("after", "verdict"), [("Complete", "fits"), ("Ready", "never")])
def test_stages_that_never_overlap_need_the_larger_one(after, verdict):
    stages = [replicated("prepare", 2), replicated("train", 3, dependsOn=[{"name": "prepare", "status": after}])]
    objects = [*CLUSTER, quota({GPUS: 3}), manifest(JOB_SET, "j", {"replicatedJobs": stages})]
    assert explained(objects)["j"].verdict == verdict


def test_a_device_with_no_limit_is_an_error_in_a_job_and_a_reason_in_a_custom_resource():
    unlimited = [{"name": "main", "image": "job", "resources": {"requests": {GPU: 1}}}]
    with pytest.raises(bayplan.InputError, match=r"resources.limits\[nvidia.com/gpu\]: is required"):
        bayplan.explain([*CLUSTER, job("j", containers=unlimited)])
    stage = replicated("train")
    stage["template"]["spec"]["template"]["spec"]["containers"] = unlimited
    item = explained([*CLUSTER, manifest(JOB_SET, "j", {"replicatedJobs": [stage]})])["j"]
    assert (item.verdict, item.reasons[0].code) == ("never", "Invalid")


@pytest.mark.parametrize("hard", [2, 3])
@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (kinds.STATEFUL_SET, {"replicas": 3, "template": template()}),
        (kinds.LEADER_WORKER_SET, {"leaderWorkerTemplate": {"size": 3, "workerTemplate": template()}}),
    ],
)
def test_a_set_that_is_queued_by_its_first_pod_needs_room_for_the_rest(kind, spec, hard):
    scene = Scene([*CLUSTER, quota({GPUS: hard}), manifest(kind, "s", spec)]).at(60)
    assert len(scene.live_pods()) == (3 if hard == 3 else 0)
    assert [each.reasons[0].code for each in explained(scene.dump()).values()] == ["ResourceQuota"] * (hard == 2)
