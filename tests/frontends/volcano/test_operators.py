"""The PodGroups that operators make, offline."""

import pytest

import bayplan
from bayplan.frontends.volcano import keys
from bayplan.objects.merging import merged
from tests.support import job_kinds
from tests.support.job_kinds import MPI_JOB, PYTORCH_JOB, RAY_CLUSTER, RAY_JOB, RAY_SERVICE, TRAIN_JOB, job_of
from tests.support.scenes import GPU, node, priorities
from tests.support.volcano import Scene, deployment, member, queue

IN_Q = {"metadata": {"labels": {keys.JOB_QUEUE: "q"}}}
POLICY = {"spec": {"runPolicy": {"schedulingPolicy": {"queue": "q"}}}}
PLUGINS = {"template": {"spec": {"schedulerName": "scheduler-plugins-scheduler"}}}


def unqueued(kind, *changes, **given):
    made = job_of(kind, queue=None, **given)
    spec = made["spec"]
    for holder in (spec, spec.get("runPolicy", {}), spec.get("rayClusterConfig", {})):
        holder.pop("suspend", None)
    spec.pop("launcherCreationPolicy", None)
    for change in changes:
        made = merged(made, change)
    return made


def runtime(scheduler, policy):
    made = job_kinds.runtime()
    (job,) = made["spec"]["template"]["spec"]["replicatedJobs"]
    job["template"]["spec"]["template"]["spec"]["schedulerName"] = scheduler
    template = {"metadata": {"annotations": {keys.QUEUE_NAME: "q"}}}
    return merged(made, {"spec": {"podGroupPolicy": policy, "template": template}})


FOR_VOLCANO = {
    "PyTorchJob": [unqueued(PYTORCH_JOB, POLICY)],
    "MPIJob": [unqueued(MPI_JOB, {"metadata": {"annotations": {keys.QUEUE_NAME: "q"}}})],
    "TrainJob": [runtime("volcano", {"volcano": {}}), unqueued(TRAIN_JOB)],
    "RayCluster": [unqueued(RAY_CLUSTER, IN_Q)],
    "RayService": [unqueued(RAY_SERVICE, IN_Q)],
    "RayJob, whose submitter counts": [unqueued(RAY_JOB, IN_Q)],
}


@pytest.mark.parametrize("objects", FOR_VOLCANO.values(), ids=FOR_VOLCANO)
def test_a_job_of_three_pods_is_one_gang_in_its_queue(objects):
    (runs,) = bayplan.simulate([node("n"), queue("q", capability=3), *objects], at=1).jobs
    assert (runs.state, runs.queue, runs.pods) == ("running", "q", 3)
    (never,) = bayplan.simulate([node("n"), queue("q", capability=2), *objects], at=1).jobs
    assert (never.state, never.started) == ("never", None)
    assert "the maximum of queue q is 2" in never.reasons[0].message


@pytest.mark.parametrize(
    "objects",
    [
        [unqueued(PYTORCH_JOB, {"spec": {"pytorchReplicaSpecs": {"Master": PLUGINS, "Worker": PLUGINS}}})],
        [runtime("bayplan", {"coscheduling": {"scheduleTimeoutSeconds": 60}}), unqueued(TRAIN_JOB)],
        [
            unqueued(
                RAY_CLUSTER,
                {"metadata": {"labels": {"ray.io/gang-scheduling-enabled": "true"}}},
                {"spec": {"headGroupSpec": PLUGINS}},
            )
        ],
    ],
)
def test_under_coscheduling_no_part_of_it_starts(objects):
    assert Scene([node("n", gpus=3), *objects]).at(1).running() == {"j": 3}
    assert not Scene([node("n", gpus=2), *objects]).at(1).running()


def test_an_autoscaled_ray_cluster_needs_only_its_minimum_and_has_its_labels_priority():
    spec = {"enableInTreeAutoscaling": True, "workerGroupSpecs": [job_kinds.ray_group(replicas=5, minReplicas=1)]}
    ray = unqueued(RAY_CLUSTER, IN_Q, {"spec": spec, "metadata": {"labels": {"ray.io/priority-class-name": "p100"}}})
    scene = Scene([node("n"), *priorities(100), queue("q", capability=3), ray]).at(1)
    asked = scene.group("ray-j-pg")["spec"]
    assert (asked["minMember"], asked["minResources"][GPU], asked["priorityClassName"]) == (2, "2", "p100")
    assert scene.running() == {"j": 3}


def test_the_group_of_a_job_that_is_over_keeps_nobody_waiting():
    first, second = (merged(unqueued(RAY_JOB, IN_Q, run_for="10s"), {"metadata": {"name": name}}) for name in "ab")
    report = bayplan.simulate([node("n"), queue("q", capability=4), first, second])
    assert [(job.name, job.started, job.ended) for job in report.jobs] == [("ray-a-pg", 0, 10), ("ray-b-pg", 10, 20)]


def test_the_pods_of_one_owner_are_one_job_of_a_report():
    web = deployment("web", 3, {keys.MIN_MEMBER: "2"}, {keys.QUEUE_NAME: "q"})
    report = bayplan.simulate([node("n"), queue("q"), web, member("lone", None)], at=1)
    assert {(job.kind, job.name, job.queue, job.pods) for job in report.jobs} == {
        ("Deployment", "web", "q", 3),
        ("Pod", "lone", "default", 1),
    }
