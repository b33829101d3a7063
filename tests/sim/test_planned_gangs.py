"""Stages, exclusive topology and rules among a job's own pods, from its manifest to its bindings, with a rival."""

from bayplan.jobs.jobset import JOB_SET
from tests.support.job_kinds import manifest
from tests.support.scenes import HOST, Scene, flavor, job, node, priorities, queue, together

TEAM = [flavor(), *priorities(9), *queue(preemption={"withinClusterQueue": "LowerPriority"})]


def stage(name, gpus, pods, replicas=1, runs=None, **fields):
    spec = job(name, gpus, pods)["spec"] | {"completionMode": "Indexed"}
    if runs:
        spec["template"]["metadata"]["annotations"] = {"bayplan.dev/run-for": f"{runs}s"}
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **fields}


def job_set(name, *stages, level=None, labels=None, **timing):
    body = manifest(JOB_SET, name, {"replicatedJobs": list(stages)}, **timing)
    body["metadata"]["labels"] |= labels or {}
    if level:
        body["metadata"].setdefault("annotations", {})["alpha.jobset.sigs.k8s.io/exclusive-topology"] = level
    return body


def pools(*names):
    return [node(name, pool=name[0]) for name in names]


def used(scene, app):
    return sorted(pod["spec"]["nodeName"] for pod in scene.live_pods() if pod["metadata"]["labels"]["app"] == app)


def test_a_later_stage_keeps_its_room_from_a_rival_and_no_more():
    later = stage("train", 6, 2, runs=10, dependsOn=[{"name": "fetch", "status": "Complete"}])
    pipeline = job_set("pipeline", stage("fetch", 4, 1, runs=10), later)
    scene = Scene([*TEAM, *pools("a", "b"), pipeline, job("big", 4, at=1), job("small", 2, 2, at=2)])
    assert used(scene.at(15), "train") == ["a", "b"]
    assert (scene.at(30).starts, scene.evictions) == ({"pipeline": [0], "small": [2], "big": [20]}, [])


def test_a_rival_waits_for_an_exclusive_domain_that_has_room_to_spare():
    first = job_set("first", stage("one", 1, 2, replicas=2, runs=10), level="pool")
    second = job_set("second", stage("two", 1, 2), level="pool", submit_at="1s")
    scene = Scene([*TEAM, *pools("a1", "a2", "b1"), first, second])
    assert sorted(name[0] for name in used(scene.at(5), "one")) == ["a", "a", "b", "b"]
    assert "pool" in scene.reason("second")
    assert (scene.at(15).starts, len(used(scene, "two"))) == ({"first": [0], "second": [10]}, 2)


def test_nobody_is_evicted_in_vain_for_an_exclusive_domain():
    urgent = {"kueue.x-k8s.io/priority-class": "p9"}
    slices = job_set("slices", stage("w", 8, 2, replicas=2), level="pool", labels=urgent, submit_at="5s")
    scene = Scene([*TEAM, *pools("a1", "b1", "b2", "c1"), job("low", 8, 4), slices]).at(60)
    assert (scene.starts, scene.evictions) == ({"low": [0]}, [])


def test_an_urgent_job_clears_a_domain_of_the_exclusive_job_in_it():
    urgent = {"kueue.x-k8s.io/priority-class": "p9"}
    slices = job_set("slices", stage("w", 1, 2), level="pool", labels=urgent, submit_at="5s")
    scene = Scene([*TEAM, *pools("a1", "a2"), job_set("low", stage("l", 1, 1), level="pool"), job("other"), slices])
    assert (len(used(scene.at(60), "w")), scene.evictions) == (2, ["low"])


def test_a_hold_keeps_an_exclusive_domain_from_a_job_that_would_outstay_it():
    wide = job_set("wide", stage("w", 8, 1, replicas=2), level="pool", submit_at="1s")
    late = job_set("late", stage("l", 1, 1), level="pool", submit_at="20s")
    objects = [*TEAM, *pools("a1", "b1", "b2"), job("timed", 8, on="a1", limit=100, runs=100), wide, late]
    assert Scene(objects, hold_after=0).at(110).starts == {"timed": [0], "wide": [100]}


def test_match_label_keys_may_name_a_label_that_only_real_pods_have():
    keys = {"matchLabelKeys": ["batch.kubernetes.io/controller-uid"]}
    rule = {"maxSkew": 1, "topologyKey": "pool", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}} | keys
    apart = together("j", HOST, "podAntiAffinity")
    apart["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0] |= keys
    gang = job("j", 1, 4, affinity=apart, topologySpreadConstraints=[rule])
    scene = Scene([*TEAM, *pools("a1", "a2", "a3", "a4", "b1", "b2"), gang]).at(10)
    assert ([name[0] for name in scene.nodes()["j"]], scene.evictions) == (["a", "a", "b", "b"], [])
