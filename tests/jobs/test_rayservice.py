import json

import msgspec
import pytest

from bayplan.frontends.kueue import labels
from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.jobs.rayjob import RayJob
from bayplan.jobs.rayservice import RAY_SERVICE
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from tests.support import job_kinds, jobs
from tests.support.by_hand import ByHand

HOUR = 3600


class KubeRay(ByHand):
    """As version 1.7, which passes `suspend` on only to a cluster that it creates."""

    def cluster(self, name, slot):
        service = self.get(RAY_SERVICE)
        self.child(service, job_kinds.manifest(RAY_CLUSTER, name, service["spec"]["rayClusterConfig"]))
        self.report(**{slot: name})

    def pods(self, name):
        cluster = self.get(RAY_CLUSTER, name)
        spec = cluster["spec"]
        (group,) = spec["workerGroupSpecs"]
        self.pod(cluster, f"{name}-head", spec["headGroupSpec"]["template"], labels={"ray.io/node-type": "head"})
        for number in range(group["replicas"]):
            self.pod(cluster, f"{name}-{number}", group["template"], labels={"ray.io/group": "gpus"})
        self.play()

    def report(self, ready=None, **slots):
        status = {f"{slot}ServiceStatus": {"rayClusterName": name} for slot, name in slots.items()}
        conditions = {} if ready is None else {"conditions": [{"type": "Ready", "status": str(ready)}]}
        self.patch(RAY_SERVICE, status=status | conditions)
        self.play()

    def serve(self):
        self.cluster("old", "active")
        self.pods("old")
        self.report(ready=True)
        return self

    def edit(self, **template):
        """As `kubectl apply` does: the list of groups is replaced whole."""
        group = job_kinds.ray_group(replicas=2, template=job_kinds.template(**template))
        self.patch(RAY_SERVICE, spec={"rayClusterConfig": {"workerGroupSpecs": [group]}})
        self.play()


def service(elastic=False, **spec):
    marks = {"annotations": {labels.ELASTIC: "true"}} if elastic else {}
    return merged(job_kinds.ray_service(), {"metadata": marks, "spec": spec})


@pytest.mark.parametrize("elastic", [False, True])
def test_an_upgrade_waits_for_quota_for_its_second_cluster_while_the_first_serves(elastic):
    ray = KubeRay(service(elastic), jobs.job("other", gpus=4)).serve()
    ray.make_pods("other", 1)
    ray.edit(hostname="v2")
    assert ray.get(RAY_SERVICE)["spec"]["rayClusterConfig"]["workerGroupSpecs"][0]["template"]["spec"]["tolerations"]
    ray.cluster("new", "pending")
    ray.pods("new")
    ray.play(HOUR)
    assert (ray.running(), ray.granted()) == (["old-0", "old-1", "old-head", "other-0"], [1, 2])

    ray.delete_pods("other")
    ray.patch(kinds.JOB, "other", status={"conditions": [{"type": "Complete", "status": "True"}]})
    ray.play()
    ray.restart()
    ray.play(HOUR)
    assert (len(ray.running()), ray.granted()) == (6, [2, 4])

    ray.report(active="new", pending="")
    ray.patch(RAY_CLUSTER, "old", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
    ray.delete_pods("old")
    cleanup = {"metadata": {"labels": {"ray.io/node-type": "redis-cleanup"}}, "spec": jobs.pod_spec(0)}
    ray.child(ray.get(RAY_CLUSTER, "old"), jobs.job("redis", queue=None, suspend=False))
    ray.pod(ray.get(kinds.JOB, "redis"), "redis-0", cleanup)
    ray.play(HOUR)
    assert (ray.running(), ray.granted()) == (["new-0", "new-1", "new-head", "redis-0"], [1, 2])
    assert (ray.evictions, len(ray.all(kinds.WORKLOAD))) == ([], 2)


def test_an_upgrade_to_larger_pods_is_queued_anew():
    ray = KubeRay(service()).serve()
    ray.edit(containers=jobs.pod_spec(2)["containers"])
    assert (ray.evictions, ray.get(RAY_CLUSTER, "old")["spec"]["suspend"]) == (["SizeChanged"], True)
    ray.delete_pods()
    ray.report(ready=False)
    assert ray.workload()["status"]["admission"]["podSetAssignments"][1]["resourceUsage"][jobs.GPU] == "4"


@pytest.mark.parametrize(("strategy", "replaced"), [("None", False), ("NewCluster", True)])
def test_a_cluster_that_was_made_suspended_is_resumed_unless_kuberay_replaces_it(strategy, replaced):
    ray = KubeRay(service(upgradeStrategy={"type": strategy}), gpus=0)
    ray.cluster("first", "pending")
    ray.store.patch(kinds.CLUSTER_QUEUE, "team", {"spec": job_kinds.queue()[0]["spec"]})
    ray.play()
    spec = ray.get(RAY_CLUSTER, "first")["spec"]
    assert (ray.admitted(), spec["suspend"]) == (["j"], replaced)
    assert replaced or spec == ray.get(RAY_SERVICE)["spec"]["rayClusterConfig"]


def test_a_service_that_its_user_suspends_gives_its_quota_back():
    ray = KubeRay(service()).serve()
    ray.patch(RAY_SERVICE, spec={"suspend": True})
    ray.delete_pods()
    ray.report(ready=False, active="")
    assert ray.admitted() == []
    ray.patch(RAY_SERVICE, spec={"suspend": False})
    ray.play()
    assert ray.admitted() == ["j"]


def test_an_autoscaled_service_has_the_size_of_its_cluster():
    ray = KubeRay(service(elastic=True, rayClusterConfig={"enableInTreeAutoscaling": True})).serve()
    (group,) = ray.get(RAY_CLUSTER, "old")["spec"]["workerGroupSpecs"]
    ray.patch(RAY_CLUSTER, "old", spec={"workerGroupSpecs": [group | {"replicas": 5}]})
    ray.play()
    assert (ray.granted(), ray.evictions) == ([1, 5], [])


def test_every_pod_of_a_cluster_is_charged_for_the_history_collector():
    given = merged(
        job_kinds.ray_job(), {"spec": {"rayClusterSpec": {"historyServerOptions": {"collectorOptions": {}}}}}
    )
    pods = [json.loads(bytes(each.template))["spec"] for each in RayJob(msgspec.json.encode(given)).pod_sets({})]
    collector = [{"cpu": "50m", "memory": "64Mi"}]
    assert [[each["resources"]["requests"] for each in pod["containers"][1:]] for pod in pods] == [
        collector,
        collector,
        [],
    ]


def test_a_ray_job_that_kuberay_refuses_has_ended():
    given = job_kinds.ray_job() | {"status": {"jobDeploymentStatus": "ValidationFailed", "message": "no"}}
    assert RayJob(msgspec.json.encode(given)).outcome[:2] == ("Failed", "no")
