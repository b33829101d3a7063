"""A manager and two workers, each a control plane with its own `bayplan run`."""

from contextlib import ExitStack

import pytest

from tests.live.conftest import _cluster, _site
from tests.live.site import CONTROLLERS
from tests.support.checks import check_for, encoded, inline_cluster, installed, kubeconfig, kueue_path
from tests.support.jobs import flavor, job, job_priority, kueue_configuration, nodes, queue
from tests.support.queues import manifest
from tests.support.scheduler import condition, holds, own_crds

MULTIKUEUE = "kueue.x-k8s.io/multikueue"
SECRETS = "/api/v1/namespaces/bayplan-system/secrets"
NAMES = ("east", "west")


@pytest.fixture
def workers(site, tmp_path):
    crds, found = own_crds(), {}
    with ExitStack() as stack:
        for name in NAMES:
            (folder := tmp_path / name).mkdir()
            found[name] = worker = stack.enter_context(_site(stack.enter_context(_cluster(crds)), folder))
            worker.namespace = site.namespace
            worker.plane.api("POST", "/api/v1/namespaces", {"metadata": {"name": site.namespace}})
            worker.create(nodes(2), flavor(), queue(preemption={"withinClusterQueue": "LowerPriority"}))
            worker.scheduler.start()
        config = manifest("MultiKueueConfig", clusters=NAMES)
        clusters = [
            manifest("MultiKueueCluster", name=name, clusterSource={"kubeConfig": {"location": name}}) for name in NAMES
        ]
        stack.enter_context(installed(site.plane, config, *clusters, check_for(config, "multikueue")))
        stack.callback(site.plane.api, "DELETE", SECRETS)
        yield found


def secret(name, worker, user):
    return {"metadata": {"name": name}, "data": {"kubeconfig": encoded(kubeconfig(inline_cluster(worker.plane), user))}}


def test_a_job_runs_on_one_worker_and_moves_when_that_is_killed(site, workers):
    def until_active(kind, name, reason):
        def active():
            found = condition(site.plane.api("GET", kueue_path(kind, name)), "Active")
            return found.get("reason") == reason and found["message"]

        return site.until(active)

    def runs_on():
        return site.workload("train").get("status", {}).get("clusterName")

    def is_empty(worker):
        return not (worker.all("Job") or worker.all("Workload") or worker.all("Pod"))

    east, west = workers.values()
    site.plane.api("POST", SECRETS, secret("east", east, {"token": east.plane.token}))
    site.plane.api("POST", SECRETS, secret("west", west, {"tokenFile": str(west.plane.dir / "tokens.csv")}))
    site.create(flavor(), queue(admissionChecksStrategy={"admissionChecks": [{"name": "check"}]}))
    site.scheduler.start(kueue_configuration(multiKueue={"workerLostTimeout": "5s"}))

    # A kubeconfig that is refused, and then mended.
    site.until(lambda: "tokenFile is not allowed" in until_active("MultiKueueCluster", "west", "BadKubeConfig"))
    assert until_active("AdmissionCheck", "check", "SomeActiveClusters") == "Inactive clusters: west"
    site.plane.api("PUT", f"{SECRETS}/west", secret("west", west, {"token": west.plane.token}))
    until_active("AdmissionCheck", "check", "Active")

    # One worker wins, and the other's copy goes.
    site.create(job("train", pods=2, managedBy=MULTIKUEUE), job("unmanaged"))
    first = site.until(runs_on)
    (second,) = workers.keys() - {first}
    assert workers[first].until_running("train", 2) == ["n1", "n2"]
    site.until(lambda: site.get("Job", "train")["status"].get("ready") == 2 and is_empty(workers[second]))
    assert not site.all("Pod")
    site.until(lambda: "spec.managedBy must be" in condition(site.workload("unmanaged"), "Evicted").get("message", ""))

    # The winner is killed.
    workers[first].plane.stop("controller-manager")
    workers[first].plane.processes["apiserver"].kill()
    until_active("MultiKueueCluster", first, "ClientConnectionFailed")
    site.until(lambda: runs_on() == second)
    assert workers[second].until_running("train", 2) == ["n1", "n2"]

    # It comes back, and loses the job that has moved on.
    workers[first].restart_apiserver()
    workers[first].plane.start_controller_manager(CONTROLLERS)
    until_active("MultiKueueCluster", first, "Active")
    site.until(lambda: is_empty(workers[first]))
    assert runs_on() == second

    # The result comes back, though the manager was down when the job ended.
    site.scheduler.stop()
    workers[second].finish("train")
    site.scheduler.start(kueue_configuration())
    site.until(lambda: holds(site.workload("train"), "Finished") and is_empty(workers[second]))
    assert holds(site.get("Job", "train"), "Complete")
    assert site.get("Job", "train")["status"]["succeeded"] == 2

    # A job that is deleted leaves nothing behind.
    site.create(job("dropped", managedBy=MULTIKUEUE))
    site.until(lambda: east.pods("dropped") or west.pods("dropped"))
    site.delete("Job", "dropped")
    site.until(lambda: is_empty(east) and is_empty(west))

    # Both workers could preempt for it, and only one does.
    for worker in workers.values():
        worker.create(job("filler", pods=2))
        worker.until_running("filler", 2)
    site.create(job_priority("high", 9), job("urgent", pods=2, priority="high", managedBy=MULTIKUEUE))
    site.until(lambda: holds(site.workload("urgent"), "Admitted"))
    evicted = [bool(condition(worker.workload("filler"), "Evicted")) for worker in workers.values()]
    assert sorted(evicted) == [False, True]

    assert not [worker for worker in workers.values() if worker.plane.token in site.scheduler.output]
    assert not [line for line in site.scheduler.log if line["level"] == "error"]
