from pathlib import Path

import pytest

import bayplan

EXAMPLES = Path(__file__).parents[3] / "shared" / "data" / "kueue-examples"
pytestmark = pytest.mark.skipif(not EXAMPLES.is_dir(), reason="Kueue's examples are not at hand")

USUAL_SETUP = "admin/single-clusterqueue-setup.yaml"
# The pod sets of each Workload that a file leads to.
POD_SETS = {
    "jobs/sample-job.yaml": [[("main", 3)]],
    "jobs/sample-cronjob.yaml": [[("main", 3)]],
    "jobs/sample-jobset.yaml": [[("workers", 1), ("driver", 1)]],
    "jobs/sample-mpijob.yaml": [[("launcher", 1), ("worker", 2)]],
    "jobs/sample-pytorchjob.yaml": [[("master", 1), ("worker", 1)]],
    "jobs/sample-tfjob.yaml": [[("ps", 1), ("worker", 2)]],
    "jobs/sample-xgboostjob.yaml": [[("master", 1), ("worker", 2)]],
    "jobs/sample-paddlejob.yaml": [[("worker", 2)]],
    "jobs/sample-jaxjob.yaml": [[("worker", 2)]],
    "jobs/ray-cluster-sample.yaml": [[("head", 1), ("small-group", 1)]],
    "jobs/ray-job-sample.yaml": [[("head", 1), ("small-group", 1), ("submitter", 1)]],
    "jobs/ray-job-autoscaling-sample.yaml": [[("head", 1), ("small-group", 1), ("submitter", 1)]],
    "pods-kueue/kueue-pod.yaml": [[("main", 1)]],
    "serving-workloads/sample-deployment.yaml": [[("main", 1)]] * 3,
    "serving-workloads/sample-statefulset.yaml": [[("main", 3)]],
    "serving-workloads/sample-leaderworkerset.yaml": [[("leader", 1), ("worker", 2)]] * 2,
}


def workloads(*names):
    (end,) = bayplan.simulate([EXAMPLES / name for name in names], objects=True).snapshots
    return [each for each in end.objects if each["kind"] == "Workload"]


def test_every_file_is_read_alone_and_with_each_setup_beside_it():
    for path in sorted(EXAMPLES.rglob("*.yaml")):
        beside = [each for each in path.parent.glob("*.yaml") if each.stem.endswith(("setup", "queues"))]
        for setup in ([], *([each] for each in beside or [EXAMPLES / USUAL_SETUP] if each != path)):
            report = bayplan.simulate([*setup, path])
            assert all(job.state in ("running", "finished") or job.reasons for job in report.jobs), path


@pytest.mark.parametrize("name", POD_SETS)
def test_a_job_has_kueues_pod_sets_and_is_admitted(name):
    for found in (workloads(name), admitted := workloads(USUAL_SETUP, name)):
        assert [[(s["name"], s["count"]) for s in each["spec"]["podSets"]] for each in found] == POD_SETS[name]
    assert all("admission" in each["status"] for each in admitted)


def test_a_pod_group_is_one_workload():
    (group,) = workloads(USUAL_SETUP, "pods-kueue/kueue-pod-group.yaml")
    assert (group["metadata"]["name"], sum(each["count"] for each in group["spec"]["podSets"])) == ("sample-group", 2)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("jobs/ray-service-sample.yaml", "RayService"),
        ("jobs/sample-sparkapplication.yaml", "SparkApplication"),
        ("appwrapper/pytorch-sample.yaml", "AppWrapper"),
        ("pod-based-workloads/workflow-queue-per-template.yaml", "Workflow"),
    ],
)
def test_an_unsupported_kind_that_names_a_queue_is_reported(name, kind):
    (note,) = bayplan.simulate(EXAMPLES / name).notes
    assert f"left out although they name a queue: {kind} " in note
