import json
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from bayplan.jobs.base import Steering
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.kinds import JOB_KINDS, RELATED_KINDS
from bayplan.jobs.kubeflow import MPI_JOB_V1
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.jobs.rayservice import RAY_SERVICE
from bayplan.jobs.trainjob import CLUSTER_TRAINING_RUNTIME
from bayplan.objects.bodies import reference_to
from bayplan.objects.nodes import WireToleration
from tests.operators.crds import REAL_CRDS, minimal_crds, passing_crds, real_crds, real_path
from tests.operators.operators import Operators, is_suspended
from tests.support import job_kinds, jobs
from tests.support.job_kinds import POD_SETS, job_of
from tests.support.scheduler import condition, holds, is_live

WORKLOAD, POD_SET = "kueue.x-k8s.io/workload", "kueue.x-k8s.io/podset"


@pytest.fixture
def operators(site):
    with passing_crds(site):
        yield Operators(site.plane, site.namespace)


def workloads(site):
    """By the name of the job."""
    return {each["metadata"]["ownerReferences"][0]["name"]: each for each in site.all("Workload")}


def placed(pods, workload):
    """For each pod set, the nodes of its running pods."""
    name = workload["metadata"]["name"]
    own = [pod for pod in pods if pod["metadata"].get("annotations", {}).get(WORKLOAD) == name]
    return {
        each["name"]: Counter(
            pod["spec"]["nodeName"]
            for pod in own
            if pod["metadata"]["labels"][POD_SET] == each["name"] and pod["status"]["phase"] == "Running"
        )
        for each in workload["spec"]["podSets"]
    }


def planned(workload):
    plan = json.loads(workload["metadata"]["annotations"]["bayplan.dev/plan"])["podSets"]
    return {each["name"]: Counter(part["nodes"]) for each, part in zip(workload["spec"]["podSets"], plan, strict=True)}


def until_running(site, operators, pods):
    def running():
        operators.sync()
        return [pod["status"]["phase"] for pod in site.all("Pod") if is_live(pod)] == ["Running"] * pods

    site.until(running)


def until_admitted(site, count):
    site.until(lambda: [holds(each, "Admitted") for each in site.all("Workload")] == [True] * count)


def test_each_kind_is_admitted_bound_as_planned_evicted_restored_and_finished(site, operators):
    site.create(jobs.nodes(10), jobs.flavor(), job_kinds.queue())
    site.scheduler.start()
    site.until(lambda: holds(site.get("ClusterQueue", "team"), "Active"))
    site.plane.install_crds(minimal_crds([*POD_SETS, *RELATED_KINDS]))  # after the start
    operators.submit(CLUSTER_TRAINING_RUNTIME, job_kinds.runtime())
    given = {kind: job_of(kind, kind.name.lower()) for kind in POD_SETS}
    for kind, job in given.items():
        operators.submit(kind, job)
    pods = sum(sum(each.values()) for each in POD_SETS.values())

    until_admitted(site, len(given))
    plans = {name: planned(each) for name, each in workloads(site).items()}
    assert {name: [nodes.total() for nodes in plan.values()] for name, plan in plans.items()} == {
        kind.name.lower(): list(sizes.values()) for kind, sizes in POD_SETS.items()
    }
    until_running(site, operators, pods)
    assert {name: placed(site.all("Pod"), each) for name, each in workloads(site).items()} == plans
    assert all(pod["spec"]["nodeSelector"] == {"pool": "a"} for pod in site.all("Pod"))

    site.patch("ClusterQueue", "team", spec={"stopPolicy": "HoldAndDrain"})
    site.until(lambda: operators.sync() or not any("admission" in each["status"] for each in site.all("Workload")))
    assert not site.all("Pod")
    for kind in given:
        job = operators.get(kind, kind.name.lower())
        assert is_suspended(job)
        assert "pool" not in json.dumps(job["spec"])
        assert WORKLOAD not in json.dumps(job["spec"])

    site.patch("ClusterQueue", "team", spec={"stopPolicy": "None"})
    until_running(site, operators, pods)
    for kind in given:
        operators.finish(kind, kind.name.lower())
    site.until(lambda: site.get("ClusterQueue", "team")["status"]["admittedWorkloads"] == 0)
    ending, found = [kind.name.lower() for kind in given if kind not in (RAY_CLUSTER, RAY_SERVICE)], workloads(site)
    assert {condition(found[name], "Finished")["reason"] for name in ending} == {"Succeeded"}


def test_elastic_ray_jobs_and_clusters_grow_and_shrink_in_place(site, operators):
    site.plane.install_crds(minimal_crds([RAY_JOB, RAY_CLUSTER]))
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue())
    job, cluster = job_kinds.ray_job("job"), job_kinds.ray_cluster("cluster")
    job["spec"]["rayClusterSpec"] |= {"enableInTreeAutoscaling": True, "autoscalerOptions": {"resources": {}}}
    for kind, each in ((RAY_JOB, job), (RAY_CLUSTER, cluster)):
        each["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
        operators.submit(kind, each)
    site.scheduler.start()
    until_running(site, operators, 6)
    heads = {site.get("Pod", name)["metadata"]["uid"] for name in ("job-cluster-head", "cluster-head")}

    def granted():
        return [each["status"]["admission"]["podSetAssignments"][1]["count"] for each in site.all("Workload")]

    for workers in (4, 1):
        for name in ("job-cluster", "cluster"):
            (group,) = operators.get(RAY_CLUSTER, name)["spec"]["workerGroupSpecs"]
            scaled = {"spec": {"workerGroupSpecs": [group | {"replicas": workers}]}}
            site.plane.api("PATCH", operators.path(RAY_CLUSTER, name), scaled)
        until_running(site, operators, 3 + 2 * workers)
        site.until(lambda workers=workers: granted() == [workers, workers])
    assert heads < {pod["metadata"]["uid"] for pod in site.all("Pod")}


def test_the_training_operators_mpi_job_is_queued_and_no_pod_waits_for_an_owner_that_is_not_read(site, operators):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue())
    site.scheduler.start()
    site.until(lambda: holds(site.get("ClusterQueue", "team"), "Active"))
    older = replace(JOB_SET, api_version="jobset.x-k8s.io/v1alpha1")
    site.plane.install_crds(minimal_crds([MPI_JOB_V1, older]))
    operators.submit(MPI_JOB_V1, job_of(MPI_JOB_V1))
    for kind, name in ((older, "unserved"), (MPI_JOB_V1, "unreadable")):
        owner = site.plane.api("POST", operators.path(kind), job_kinds.manifest(kind, name, {}, queue=None))
        pod = jobs.pod(name, gpus=1)
        pod["metadata"]["ownerReferences"] = [reference_to(owner)]
        site.create(pod)
    until_running(site, operators, 5)
    assert placed(site.all("Pod"), workloads(site)["j"]) == planned(workloads(site)["j"])


def test_a_cron_jobs_job_and_an_outside_integrations_pods_are_bound(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue())
    job = jobs.job("unused")
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    cron = {"metadata": {"name": "nightly"}, "spec": {"schedule": "@yearly", "jobTemplate": template}}
    site.plane.api("POST", f"/apis/batch/v1/namespaces/{site.namespace}/cronjobs", cron)
    site.plane.kubectl("-n", site.namespace, "create", "job", "nightly-1", "--from=cronjob/nightly")
    site.create(jobs.workload("outside"))
    site.scheduler.start()
    until_admitted(site, 2)
    plan = planned(site.get("Workload", "outside"))
    pod = jobs.pod("outside-0", labels={POD_SET: "main"})
    pod["metadata"]["annotations"] = {WORKLOAD: "outside"}
    site.create(pod)
    site.until(lambda: placed(site.all("Pod"), site.get("Workload", "outside")) == plan)
    assert site.until_running("nightly-1", 1) != list(plan["main"])
    site.finish("nightly-1")
    site.until(lambda: holds(site.workload("nightly-1"), "Finished"))


@pytest.mark.skipif(not REAL_CRDS.is_dir(), reason="the operators' own CRDs are not at hand")
def test_the_real_crds_keep_every_step_as_it_is_written(site, operators):
    real = [kind for kind in POD_SETS if real_path(kind).exists()]
    site.plane.install_crds(real_crds(real))
    runtime = RELATED_KINDS[CLUSTER_TRAINING_RUNTIME](msgspec.json.encode(job_kinds.runtime()))
    related = {(CLUSTER_TRAINING_RUNTIME, "torch"): runtime}
    steering = Steering(1, {"pool": "a"}, (WireToleration("gpu", "Exists"),), {POD_SET: "x"}, {WORKLOAD: "w"})

    def read(kind):
        return JOB_KINDS[kind].read(msgspec.json.encode(operators.get(kind, "j")))

    def follow(kind, steps):
        for _ in range(3):
            if not (step := steps(read(kind))):
                return read(kind)
            site.plane.api("PATCH", f"{operators.path(kind, 'j')}?fieldValidation=Strict", step.fields)
        pytest.fail(f"the steps of a {kind.name} do not end")

    for kind in real:
        job = job_of(kind)
        job["spec"].pop("submitterPodTemplate", None)
        operators.submit(kind, job)
        asked = read(kind).pod_sets(related)
        started = follow(kind, lambda job, asked=asked: job.start(asked, [steering] * len(asked)))
        assert not started.suspended
        for each in started.pod_sets(related):
            template = msgspec.json.decode(each.template)
            assert (template["spec"]["nodeSelector"], template["metadata"]["annotations"]) == (
                {"pool": "a"},
                {WORKLOAD: "w"},
            )
        stopped = follow(kind, lambda job, asked=asked: job.stop(asked, [each.count for each in asked]))
        assert stopped.suspended
        assert not any(
            b"pool" in bytes(each.template) or b'"w"' in bytes(each.template) for each in stopped.pod_sets(related)
        )
