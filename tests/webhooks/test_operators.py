"""Spark, RayService, AppWrapper and Argo as their users write them, with no scheduler's name and nothing suspended."""

import json

import pytest

from bayplan.frontends.kueue import labels
from bayplan.jobs.appwrapper import APP_WRAPPER
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.jobs.rayservice import RAY_SERVICE
from bayplan.jobs.spark import SPARK_APPLICATION
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, reference_to
from bayplan.sim.workflows import WORKFLOW
from tests.operators.crds import passing_crds, real_crds
from tests.operators.operators import Operators
from tests.support import job_kinds, jobs
from tests.support.scheduler import is_live
from tests.support.unedited import refusal

TEAM = {labels.QUEUE: "team"}


def as_written(body):
    return json.loads(
        json.dumps(body),
        object_hook=lambda fields: {k: v for k, v in fields.items() if k not in ("suspend", "schedulerName")},
    )


def submitted():
    spark, service = job_kinds.spark("spark"), job_kinds.ray_service("serve")
    spark["spec"]["batchScheduler"] = "volcano"
    service["spec"]["rayClusterConfig"]["workerGroupSpecs"][0]["replicas"] = 1
    pod = job_kinds.template(restartPolicy="Always") | {"metadata": {"labels": {"app": "web"}}}
    web = job_kinds.manifest(kinds.DEPLOYMENT, "web", {"selector": {"matchLabels": {"app": "web"}}, "template": pod})
    given = {SPARK_APPLICATION: spark, RAY_SERVICE: service, APP_WRAPPER: job_kinds.wrapper("wrap", web)}
    return {kind: as_written(body) for kind, body in given.items()}


def argos_pod(name, workflow):
    pod = as_written(jobs.pod(name, gpus=1, labels=TEAM, initContainers=[{"name": "init", "image": "none"}]))
    pod["spec"]["containers"].append({"name": "wait", "image": "none", "resources": {"requests": {"cpu": "100m"}}})
    pod["metadata"] |= {"ownerReferences": [reference_to(workflow)], "finalizers": ["workflows.argoproj.io/status"]}
    return pod


@pytest.fixture
def with_deployments(site):
    site.plane.start_controller_manager("job,garbagecollector,deployment,replicaset")
    with passing_crds(site):
        yield
    site.plane.start_controller_manager()


@pytest.mark.usefixtures("with_deployments")
def test_they_are_queued_once_bound_kept_through_a_restart_preempted_and_run_again(site):
    site.plane.install_crds(real_crds([SPARK_APPLICATION, RAY_SERVICE, RAY_CLUSTER, APP_WRAPPER, WORKFLOW]))
    queue = job_kinds.queue(gpus=7, preemption={"withinClusterQueue": "LowerPriority"})
    site.create(jobs.nodes(2), jobs.flavor(), queue, jobs.job_priority("high", 100))
    site.start()
    operators = Operators(site.plane, site.namespace)

    def running():
        operators.sync()
        return {
            pod["metadata"]["uid"] for pod in site.all("Pod") if is_live(pod) and pod["status"]["phase"] == "Running"
        }

    def admitted():
        found = (each for each in site.all("Workload") if holds(each, "Admitted") and not holds(each, "Finished"))
        return sorted(each["metadata"]["ownerReferences"][0]["name"] for each in found)

    for kind, body in submitted().items():
        operators.submit(kind, body)
    workflow = job_kinds.manifest(WORKFLOW, "flow", {"podMetadata": {"labels": TEAM}}, queue=None)
    workflow = site.plane.api("POST", operators.path(WORKFLOW), workflow)
    site.create(argos_pod("step", workflow))
    site.until(lambda: len(running()) == 7)
    before = running()
    assert (admitted(), len(site.all("Workload"))) == (["serve", "spark", "step", "wrap"], 4)
    assert {pod["spec"]["schedulerName"] for pod in site.all("Pod")} == {"bayplan"}
    assert "batchScheduler" not in operators.get(SPARK_APPLICATION, "spark")["spec"]
    for kind, name in ((SPARK_APPLICATION, "spark"), (RAY_SERVICE, "serve"), (APP_WRAPPER, "wrap")):
        unlabelled = {"metadata": {"labels": {labels.QUEUE: None}}}
        assert "only while the work waits" in refusal(site.plane.api, "PATCH", operators.path(kind, name), unlabelled)

    site.scheduler.stop()
    site.start()
    site.create(argos_pod("next-step", workflow))
    site.until(lambda: len(site.all("Workload")) == 5)
    assert running() == before

    # Argo's finalizer keeps its evicted pod until its controller has seen the end.
    site.create(jobs.job("urgent", pods=7, gpus=1, priority="high"))
    site.until(lambda: "deletionTimestamp" in site.get("Pod", "step")["metadata"])
    site.patch("Pod", "step", metadata={"finalizers": None})
    site.until(lambda: len(running()) == 7 and admitted() == ["urgent"] and not running() & before)
    assert is_live(site.get("Pod", "next-step"))

    site.finish("urgent")
    site.until(lambda: len(running()) == 7 and admitted() == ["next-step", "serve", "spark", "wrap"])
    site.patch("Pod", "next-step", metadata={"finalizers": None})
    for kind, body in submitted().items():
        operators.delete(kind, body["metadata"]["name"])
