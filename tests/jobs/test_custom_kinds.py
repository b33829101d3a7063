import msgspec
import pytest

from bayplan.checks.multikueue.copies import job_copy
from bayplan.jobs.base import MULTIKUEUE, Steering
from bayplan.jobs.kinds import JOB_KINDS, Index
from bayplan.jobs.spark import SPARK_APPLICATION
from bayplan.jobs.trainjob import CLUSTER_TRAINING_RUNTIME, TRAIN_JOB, read_runtime
from bayplan.objects.bodies import found_at
from bayplan.objects.merging import merged, nested
from bayplan.objects.nodes import WireToleration
from tests.support import job_kinds
from tests.support.job_kinds import POD_SETS, job_of, replicated

KINDS = Index(JOB_KINDS)


def read(body, **changes):
    return JOB_KINDS[KINDS.get(body["apiVersion"], body["kind"])].read(msgspec.json.encode(merged(body, changes)))


def pod_sets(job, runtime=None):
    related = {(CLUSTER_TRAINING_RUNTIME, "torch"): read_runtime(msgspec.json.encode(runtime or job_kinds.runtime()))}
    return job.pod_sets(related)


def sizes(job, runtime=None):
    return [(each.name, each.count) for each in pod_sets(job, runtime)]


def pod(job, index=0):
    return msgspec.json.decode(pod_sets(job)[index].template)["spec"]


@pytest.mark.parametrize("kind", POD_SETS, ids=lambda kind: kind.name)
def test_pod_sets_are_in_kueues_order_and_each_template_has_a_path(kind):
    body = job_of(kind)
    assert sizes(read(body)) == list(POD_SETS[kind].items())
    found = [found_at(body, path) for path in JOB_KINDS[kind].templates(body)]
    assert found == [job_kinds.template()] * (0 if kind in (TRAIN_JOB, SPARK_APPLICATION) else len(POD_SETS[kind]))
    assert not list(JOB_KINDS[kind].templates({"spec": 3}))


@pytest.mark.parametrize("kind", [kind for kind in POD_SETS if JOB_KINDS[kind].managed_by], ids=lambda kind: kind.name)
def test_a_workers_copy_is_its_own_operators_and_names_its_scheduler(kind):
    how = JOB_KINDS[kind]
    body = merged(job_of(kind), nested(how.managed_by, MULTIKUEUE) | {"metadata": {"namespace": "ml"}})
    copy = job_copy(body, kind, {"metadata": {"name": "w"}}, "manager", ("bayplan",), "theirs")
    assert (read(body).managed_by, read(copy).managed_by, read(copy).suspended) == (MULTIKUEUE, "", True)
    assert sizes(read(copy)) == sizes(read(body))
    assert all(spec["schedulerName"] == "theirs" for spec in how.pod_specs(copy))


@pytest.mark.parametrize(("launcher_works", "nodes"), [(False, 3), (True, 2)])
def test_an_mpi_runtime_counts_its_launcher(launcher_works, nodes):
    jobs = [replicated("launcher", step="trainer"), replicated("node")]
    runtime = job_kinds.runtime(jobs=jobs, mpi={"runLauncherAsNode": launcher_works})
    assert sizes(read(job_kinds.train_job()), runtime) == [("launcher", 1), ("node", nodes)]


def test_a_train_job_sizes_its_nodes_and_keeps_its_own_patches_through_a_run():
    def tolerating(key):
        return {"name": "node", "template": {"spec": {"template": {"spec": {"tolerations": [{"key": key}]}}}}}

    own = {"manager": "me", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [tolerating("mine")]}}}}
    spec = {"runtimePatches": [own], "trainer": {"resourcesPerNode": {"requests": {"cpu": "5"}}}}
    body = merged(job_kinds.train_job(), {"spec": spec})
    asked, steerings = pod_sets(read(body)), [Steering(3, tolerations=(WireToleration("flavor"),))]
    assert pod(read(body))["containers"][0]["resources"] == {
        "requests": {"cpu": "5"},
        "limits": {"nvidia.com/gpu": "1"},
    }

    body = merged(body, read(body).start(asked, steerings).fields)
    assert read(body).suspended
    assert [each["key"] for each in pod(read(body))["tolerations"]] == ["mine", "flavor"]
    assert read(body).start(asked, steerings).fields == {"spec": {"suspend": False}}

    assert read(body, status={"jobsStatus": [{"name": "node", "active": 1}]}).stop(asked, [3]) is None
    assert pod_sets(read(merged(body, read(body).stop(asked, [3]).fields))) == asked


def test_a_ray_head_is_charged_for_what_kuberay_adds():
    cluster = {"enableInTreeAutoscaling": True, "gcsFaultToleranceOptions": {"redisAddress": "r"}}
    job = read(
        job_kinds.ray_job(),
        metadata={"annotations": {"kueue.x-k8s.io/elastic-job": "true"}},
        spec={"submissionMode": "SidecarMode", "rayClusterSpec": cluster},
    )
    assert sizes(job) == [("head", 1), ("gpus", 1)]
    assert {each["name"]: each["resources"]["requests"] for each in pod(job)["containers"]} == {
        "main": {"cpu": "200m", "memory": "256Mi"},
        "autoscaler": {"cpu": "500m", "memory": "512Mi"},
        "ray-job-submitter": {"cpu": "500m", "memory": "200Mi"},
    }


def test_the_default_submitter_goes_to_the_heads_scheduler():
    assert pod(read(job_kinds.ray_job(), spec={"submitterPodTemplate": None}), 2)["schedulerName"] == "bayplan"


def test_a_ray_worker_on_several_hosts_is_that_many_pods():
    body = job_kinds.ray_cluster()
    body["spec"]["workerGroupSpecs"][0]["numOfHosts"] = 4
    assert sizes(read(body)) == [("head", 1), ("gpus", 8)]
