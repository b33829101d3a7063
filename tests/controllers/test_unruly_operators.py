"""An operator that makes fewer, more, later or other pods than its job says, while bayplan restarts now and then."""

import copy
import random
from collections import Counter
from typing import NamedTuple

import pytest

from bayplan.jobs.raycluster import RAY_CLUSTER
from bayplan.model.clock import SECOND
from bayplan.objects import kinds
from tests.faults import objects as read
from tests.support import job_kinds, jobs
from tests.support.seeds import SEEDS
from tests.support.wire import Wire

NIC = "example.com/nic"
MINUTE = 60


class Habits(NamedTuple):
    workers: int  # whatever the RayCluster says
    pace: int = 0  # seconds from one pod to the next
    change: str = ""
    healthy: bool = True  # it says so once all that it means to make are running


def changed(spec, change):
    limits = spec["containers"][0]["resources"]["limits"]
    if change == "sidecar":
        spec["containers"].append({"name": "mesh", "image": "none", "resources": {"limits": {"cpu": "500m"}}})
    elif change == "device":
        limits[NIC] = "1"
    elif change == "smaller":
        limits.clear()
    return spec


class Cluster(Wire):
    """With a KubeRay that has `Habits`, a job controller and kubelets. The queue has `quota` GPUs."""

    def __init__(self, nodes=2, quota=100):
        machines = jobs.nodes(nodes)
        for each in machines:
            each["status"]["allocatable"][NIC] = "8"
        super().__init__(cluster=[*machines, jobs.flavor(), *jobs.queue(gpus=quota)], checked=False)
        self.quota, self.habits, self.evictions, self._last = quota, {}, [], Counter()
        self.store.listen(self._judge, kinds.WORKLOAD, kinds.POD)

    def ray(self, name, declared, habits):
        made = job_kinds.ray_cluster(name)
        made["spec"]["workerGroupSpecs"][0].update(replicas=declared, maxReplicas=99)
        self.habits[name] = habits
        self.create(made)

    def play(self, seconds):
        self.run(seconds, step=min(seconds, 5), play=self._turn)

    def pods(self, owner):
        return [pod for pod in self.all(kinds.POD) if pod["metadata"]["ownerReferences"][0]["name"] == owner]

    def running(self, owner):
        return sum(pod["status"].get("phase") == "Running" for pod in self.pods(owner))

    def workload(self, owner):
        return next(w for w in self.all(kinds.WORKLOAD) if w["metadata"]["ownerReferences"][0]["name"] == owner)

    def _turn(self):
        for pod in self.all(kinds.POD):
            if read.node_of(pod) and pod["status"].get("phase") != "Running":
                self.store.patch(kinds.POD, read.name(pod), {"status": {"phase": "Running"}})
        for job in self.all(kinds.JOB):
            if not job["spec"]["suspend"] and not self.pods(job["metadata"]["name"]):
                self.make_pods(job["metadata"]["name"], job["spec"]["parallelism"])
        for ray in self.all(RAY_CLUSTER):
            self._operate(ray, ray["metadata"]["name"], ray["spec"])

    def _operate(self, ray, name, spec):
        habits, pods = self.habits[name], self.pods(name)
        for pod in pods if spec["suspend"] else ():
            self.store.delete(kinds.POD, read.name(pod))
        for number in () if spec["suspend"] else range(len(pods), habits.workers + 1):
            if self.store.now < self._last[name] + habits.pace * SECOND:
                break
            self._last[name] = self.store.now
            pod = copy.deepcopy((spec["workerGroupSpecs"][0] if number else spec["headGroupSpec"])["template"])
            owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": name, "uid": read.uid(ray)}
            meta = pod["metadata"] | {"name": f"{name}-{number}", "ownerReferences": [owner | {"controller": True}]}
            self.create(
                {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": changed(pod["spec"], habits.change)}
            )
        workers = self.running(name) - 1
        enough = workers >= min(habits.workers, spec["workerGroupSpecs"][0]["replicas"])
        ready = habits.healthy and (enough or (workers >= 0 and ray["status"].get("state") == "ready"))
        status = {"state": "ready" if ready else "", "readyWorkerReplicas": workers, "desiredWorkerReplicas": workers}
        if status != ray["status"]:
            self.store.patch(RAY_CLUSTER, read.name(ray), {"status": status})

    def _judge(self, kind, old, new):
        if kind is kinds.WORKLOAD and new and read.holds(new, "Evicted") and not read.holds(old, "Evicted"):
            self.evictions.append(read.condition(new, "Evicted"))
        charged = {read.uid(w): read.usage(w)["a", jobs.GPU] for w in self.all(kinds.WORKLOAD)}
        assert sum(charged.values()) <= self.quota
        on_nodes = Counter()
        for workload in self.all(kinds.WORKLOAD):
            bound = [pod for pod in self.pods(workload["metadata"]["ownerReferences"][0]["name"]) if read.node_of(pod)]
            assert sum(read.requests(pod["spec"])[jobs.GPU] for pod in bound) <= charged[read.uid(workload)]
            for pod in bound:
                on_nodes[read.node_of(pod)] += read.requests(pod["spec"])[jobs.GPU]
        assert max(on_nodes.values(), default=0) <= 4


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_healthy_job_is_evicted_no_quota_is_exceeded_and_decisions_stop(seed):
    rng = random.Random(seed)
    cluster = Cluster(nodes=rng.randint(2, 4), quota=rng.randint(6, 16))
    declared = {f"ray{number}": rng.randint(1, 4) for number in range(rng.randint(2, 4))}
    for name, count in declared.items():
        workers = max(0, count + rng.choice([-2, -1, 0, 1, 2]))
        habits = Habits(workers, rng.choice([0, 0, 30, 4 * MINUTE]), rng.choice(["", "sidecar", "device", "smaller"]))
        cluster.ray(name, count, habits)
        cluster.play(rng.choice([5, MINUTE]))
    for _ in range(4):
        cluster.play(rng.choice([5, 30, 10 * MINUTE]))
        cluster.restart()
    cluster.run(120 * MINUTE, step=20, play=cluster._turn)

    assert cluster.evictions == []
    for name in declared.keys() & set(cluster.admitted()):
        assert cluster.running(name) > min(declared[name], cluster.habits[name].workers)
    cluster.writes.clear()
    cluster.restart()
    cluster.run(60 * MINUTE, step=MINUTE, play=cluster._turn)
    assert cluster.writes == []


def test_a_pod_is_bound_within_seconds_though_its_siblings_do_not_exist():
    cluster = Cluster()
    cluster.ray("ray", 3, Habits(3, pace=4 * MINUTE))
    cluster.play(20)
    assert cluster.running("ray") == 1


def test_room_for_pods_that_keep_coming_stays_the_jobs_while_a_rival_waits():
    cluster = Cluster(nodes=3)
    cluster.ray("ray", 11, Habits(11, pace=4 * MINUTE))
    cluster.play(10)
    cluster.create(jobs.job("rival", 1, 1))
    for _ in range(5):
        cluster.play(10 * MINUTE)
        cluster.restart()
    assert (cluster.running("ray"), cluster.admitted(), cluster.evictions) == (12, ["ray"], [])


def test_a_healthy_job_gives_back_the_room_of_pods_that_nobody_makes():
    cluster = Cluster()
    cluster.ray("ray", 7, Habits(3))
    cluster.play(10)
    cluster.create(jobs.job("rival", 1, 2))
    cluster.play(4 * MINUTE)
    assert cluster.admitted() == ["ray"]
    cluster.play(2 * MINUTE)
    assert cluster.running("rival") == 1

    cluster.restart()
    cluster.create(jobs.job("second", 1, 1))
    cluster.play(20)
    assert cluster.running("second") == 1
    cluster.habits["ray"] = Habits(5)
    cluster.play(60 * MINUTE)
    assert (cluster.running("ray"), cluster.evictions) == (5, [])


def test_pods_beyond_a_jobs_counts_wait_for_quota_and_give_it_back():
    cluster = Cluster(quota=5)
    cluster.create(jobs.job("rival", 1, 2))
    cluster.ray("ray", 2, Habits(4))
    cluster.play(MINUTE)
    assert cluster.running("ray") == 3

    for kind in (kinds.POD, kinds.JOB):
        cluster.store.delete(kind, "ml/rival-0" if kind is kinds.POD else "ml/rival")
    cluster.play(MINUTE)
    cluster.restart()
    cluster.play(MINUTE)
    assert cluster.running("ray") == 5 == read.pods_needed(cluster.workload("ray"))

    cluster.habits["ray"] = Habits(2)
    for name in ("ray-3", "ray-4"):
        cluster.store.delete(kinds.POD, f"ml/{name}")
    cluster.play(MINUTE)
    assert (read.pods_needed(cluster.workload("ray")), cluster.evictions) == (3, [])


def test_a_gang_that_cannot_become_whole_holds_nothing_and_says_why():
    cluster = Cluster()
    cluster.ray("ray", 3, Habits(1, healthy=False))
    cluster.play(5 * MINUTE + 40)
    (eviction,) = cluster.evictions
    assert eviction["reason"] == "PodsReadyTimeout"
    assert "of the 3 pods of its pod set gpus that are due, 1 were created and 1 are bound" in eviction["message"]
    assert (cluster.pods("ray"), cluster.admitted()) == ([], [])


def test_a_resource_that_a_webhook_adds_needs_quota_only_if_some_queue_covers_it():
    cluster = Cluster()
    cluster.ray("ray", 1, Habits(1, change="device"))
    cluster.play(20)
    assert (cluster.running("ray"), cluster.evictions) == (2, [])

    other = jobs.cluster_queue("other")
    (group,) = other["spec"]["resourceGroups"]
    group["coveredResources"], group["flavors"][0]["resources"] = [NIC], [{"name": NIC, "nominalQuota": 1}]
    cluster.create(other)
    cluster.ray("late", 1, Habits(1, change="device"))
    cluster.play(20)
    assert (cluster.running("ray"), cluster.running("late")) == (2, 0)


def test_pods_that_come_without_their_devices_toleration_cost_one_try():
    cluster = Cluster(nodes=1)
    cluster.store.patch(kinds.NODE, "n1", {"spec": {"taints": [{"key": jobs.GPU, "effect": "NoSchedule"}]}})
    cluster.ray("ray", 1, Habits(1))
    cluster.play(10 * MINUTE)
    cluster.restart()
    cluster.play(30 * MINUTE)
    assert ([each["reason"] for each in cluster.evictions], cluster.admitted()) == (["PodsDoNotFit"], [])


@pytest.mark.parametrize(("quota", "asks", "bound"), [(100, "cpu", True), (0, "cpu", True), (0, jobs.GPU, False)])
def test_a_small_pod_that_cleans_up_after_a_deleted_job_needs_no_admission(quota, asks, bound):
    wire = Wire(
        job_kinds.ray_cluster("ray"), cluster=[jobs.node("n1"), jobs.flavor(), *jobs.queue(gpus=quota)], checked=False
    )
    wire.run(1)
    ray = wire.store.patch(RAY_CLUSTER, "ml/ray", {"metadata": {"deletionTimestamp": "2027-01-15T08:00:01Z"}})
    cleanup = jobs.job("cleanup", queue=None, suspend=False)
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ray", "uid": read.uid(ray), "controller": True}
    cleanup["metadata"]["ownerReferences"] = [owner]
    cleanup["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {asks: "1"}}
    wire.create(cleanup)
    named = {"kueue.x-k8s.io/workload": wire.all(kinds.WORKLOAD)[0]["metadata"]["name"]}
    wire.make_pods("cleanup", 1, labels={"ray.io/node-type": "redis-cleanup"}, annotations=named)
    wire.run(5)
    assert bool(read.node_of(wire.all(kinds.POD)[0])) is bound
