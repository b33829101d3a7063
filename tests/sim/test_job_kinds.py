import pytest

import bayplan
from bayplan.jobs.kubeflow import MPI_JOB_V1, PYTORCH_JOB
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.objects import kinds
from tests.support import job_kinds, jobs
from tests.support.job_kinds import POD_SETS, job_of, manifest, template
from tests.support.queues import V1BETA2

EVERY_KIND = pytest.mark.parametrize("kind", POD_SETS, ids=lambda kind: kind.name)
PREEMPTING = {"withinClusterQueue": "LowerPriority"}


def cluster(nodes=1, gpus=4, **queue):
    return [*jobs.nodes(nodes), jobs.flavor(), *job_kinds.queue(gpus=gpus, **queue), job_kinds.runtime()]


def urgent(at="10s", run_for="20s"):
    job = jobs.job("urgent", priority="high")
    job["metadata"]["annotations"] = {"bayplan.dev/submit-at": at, "bayplan.dev/run-for": run_for}
    return [jobs.job_priority("high", 100), job]


def of_kind(snapshot, kind):
    return [each for each in snapshot.objects if each["kind"] == kind]


def running(snapshot):
    return [pod for pod in of_kind(snapshot, "Pod") if pod["status"]["phase"] == "Running"]


def lives(report):
    return [(job.kind, job.name, job.state, job.ended, job.evictions) for job in report.jobs]


@EVERY_KIND
@pytest.mark.parametrize("nodes", [0, 1])
def test_a_job_runs_is_evicted_and_runs_again_to_its_end(kind, nodes):
    given = [*cluster(nodes, preemption=PREEMPTING), job_of(kind, run_for="1m"), *urgent()]
    report = bayplan.simulate(given, at=["5s", "15s", "35s", "2m"], objects=True)
    pods = sum(POD_SETS[kind].values())
    assert [len(running(each)) for each in report.snapshots] == [pods, 1, pods, 0]
    assert {pod["spec"].get("nodeName") for pod in running(report.snapshots[0])} == {"n1" if nodes else None}
    assert lives(report) == [(kind.name, "j", "finished", 90, 1), ("Job", "urgent", "finished", 30, 0)]
    assert not report.notes


@EVERY_KIND
def test_what_is_printed_goes_on_as_it_would_have(kind):
    (printed,) = bayplan.simulate([*cluster(), job_of(kind, run_for="1m")], at="20s", objects=True).snapshots
    report = bayplan.simulate(printed.objects)
    assert lives(report) == [(kind.name, "j", "finished", 40, 0)]


@EVERY_KIND
def test_explain_knows_a_job_by_its_kind(kind):
    (item,) = bayplan.explain([*cluster(gpus=1), job_of(kind)], name=f"{kind.plural}/j").items
    assert (item.kind, item.verdict, item.reasons[0].layer) == (kind.name, "never", "quota")
    (item,) = bayplan.explain([*cluster(), job_of(kind)], name=f"{kind.name}/j", at="1s").items
    assert (item.verdict, item.feasible_nodes) == ("running", ("n1",))


def test_an_mpi_job_of_the_training_operator_is_queued_too():
    given = [*cluster(preemption=PREEMPTING), job_of(MPI_JOB_V1, run_for="1m"), *urgent()]
    assert lives(bayplan.simulate(given))[0] == ("MPIJob", "j", "finished", 90, 1)
    assert [item.verdict for item in bayplan.explain(given, name="mpijob/j", at="1s").items] == ["running"]


def test_a_job_that_never_starts_ends_when_it_is_told_to():
    report = bayplan.simulate([*cluster(gpus=1), job_kinds.job_set(end_at="1m")])
    assert lives(report) == [("JobSet", "j", "expired", 60, 0)]


def test_a_train_job_waits_for_its_runtime():
    (job,) = bayplan.simulate([*cluster()[:-1], job_kinds.train_job()]).jobs
    assert "ClusterTrainingRuntime torch" in job.reasons[0].message


def test_the_priority_class_in_a_run_policy_counts():
    job = job_of(PYTORCH_JOB)
    job["spec"]["runPolicy"]["schedulingPolicy"] = {"priorityClass": "gold"}
    (end,) = bayplan.simulate([*cluster(), jobs.pod_priority("gold", 7), job], objects=True).snapshots
    assert of_kind(end, "Workload")[0]["spec"]["priority"] == 7


def test_a_ray_job_on_a_cluster_that_exists_is_not_queued():
    job = manifest(RAY_JOB, "j", {"clusterSelector": {"ray.io/cluster": "big"}})
    (end,) = bayplan.simulate([*cluster(), job], objects=True).snapshots
    assert not of_kind(end, "Workload")
    assert of_kind(end, "RayJob")[0]["spec"] == job["spec"]


def test_an_autoscaled_ray_cluster_with_no_queue_takes_its_room():
    job = job_kinds.ray_cluster(queue=None)
    job["spec"] |= {"suspend": False, "enableInTreeAutoscaling": True}
    (end,) = bayplan.simulate([*cluster(), job], objects=True).snapshots
    assert len(running(end)) == 3


def test_a_job_with_no_queue_gets_the_default_one():
    given = [*cluster(), jobs.local_queue("default", to="team"), job_kinds.job_set(queue=None)]
    assert [(job.kind, job.queue, job.state) for job in bayplan.simulate(given).jobs] == [("JobSet", "team", "running")]


PARENTS = {
    "Deployment": (kinds.DEPLOYMENT, {"replicas": 4, "template": template()}, 4),
    "StatefulSet": (kinds.STATEFUL_SET, {"replicas": 4, "template": template()}, 1),
    "LeaderWorkerSet": (
        kinds.LEADER_WORKER_SET,
        {"replicas": 2, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template()}},
        2,
    ),
}


@pytest.mark.parametrize(("kind", "spec", "workloads"), PARENTS.values(), ids=PARENTS)
@pytest.mark.parametrize("nodes", [0, 1])
def test_a_parent_replaces_its_evicted_pods(kind, spec, workloads, nodes):
    given = [*cluster(nodes, preemption=PREEMPTING), manifest(kind, "web", spec), *urgent()]
    report = bayplan.simulate(given, at=["5s", "15s", "35s"], objects=True)
    assert [len(running(each)) for each in report.snapshots] == [4, 1, 4]
    assert [each.running for each in report.snapshots] == [workloads, 1, workloads]
    assert [each.waiting for each in report.snapshots] == [0, workloads, 0]
    (again,) = bayplan.simulate(report.snapshots[-1].objects, objects=True).snapshots
    assert len(of_kind(again, "Pod")) == len(of_kind(report.snapshots[-1], "Pod"))


@pytest.mark.parametrize(("kind", "spec", "workloads"), PARENTS.values(), ids=PARENTS)
def test_explain_finds_what_waits_for_a_parent(kind, spec, workloads):
    items = bayplan.explain([*cluster(gpus=0), manifest(kind, "web", spec)], name=f"{kind.name}/web").items
    assert [item.verdict for item in items] == ["never"] * workloads


@pytest.mark.parametrize(
    ("controller", "node_gpus", "node"),
    [
        ("example.com/budget", 4, "n1"),
        ("kueue.x-k8s.io/provisioning-request", 0, None),
        ("kueue.x-k8s.io/multikueue", 4, None),
    ],
)
def test_an_admission_check_passes_at_once(controller, node_gpus, node):
    check = {"apiVersion": V1BETA2, "kind": "AdmissionCheck", "metadata": {"name": "c"}}
    queue = jobs.queue(admissionChecksStrategy={"admissionChecks": [{"name": "c"}]})
    job = jobs.job("batch", gpus=1)
    job["metadata"]["annotations"] = {"bayplan.dev/run-for": "2h"}
    given = [jobs.node("n1", node_gpus), jobs.flavor(), *queue, check | {"spec": {"controllerName": controller}}]
    report = bayplan.simulate([*given, job, job_kinds.job_set(run_for="2h")], at=["1h", "3h"], objects=True)
    assert [pod["spec"].get("nodeName") for pod in running(report.snapshots[0])] == [node] * 4
    assert [(job.state, job.ended, job.evictions) for job in report.jobs] == [("finished", 7200, 0)] * 2
    assert "each passes at once" in report.notes[0]


def _with(job, change):
    change(job["spec"])
    return job


BAD = {
    "spec.replicatedJobs[0].replicas: expected int": _with(
        job_kinds.job_set(), lambda spec: spec["replicatedJobs"][0].update(replicas="two")
    ),
    "spec.pytorchReplicaSpecs.Wroker: unknown type": _with(
        job_of(PYTORCH_JOB), lambda spec: spec["pytorchReplicaSpecs"].update(Wroker={"template": template()})
    ),
    "spec.headGroupSpec.template.spec.nodeSelecter: unknown field": _with(
        job_kinds.ray_cluster(), lambda spec: spec["headGroupSpec"].update(template=template(nodeSelecter={}))
    ),
    "spec.workerGroupSpecs[0]: is above the limit": _with(
        job_kinds.ray_cluster(), lambda spec: spec["workerGroupSpecs"][0].update(replicas=10**6)
    ),
    "spec.enableInTreeAutoscaling: needs the annotation": _with(
        job_kinds.ray_cluster(), lambda spec: spec.update(enableInTreeAutoscaling=True)
    ),
    "spec.shutdownAfterJobFinishes: must be true": _with(
        job_kinds.ray_job(), lambda spec: spec.pop("shutdownAfterJobFinishes")
    ),
    "spec.replicas: makes more than": manifest(kinds.DEPLOYMENT, "web", {"replicas": 10**6, "template": template()}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_job_is_refused_by_its_field(message):
    with pytest.raises(bayplan.InputError) as refusal:
        bayplan.simulate([*cluster(), BAD[message]])
    assert message in str(refusal.value)
