"""bayplan as an admission check, under that install's own rights, on Workloads as Kueue writes them."""

import json

import pytest

from bayplan.configuration import settings_from
from bayplan.frontends.kueue.own_check import CHECK_NAME, CONTROLLER, ROUTED
from bayplan.frontends.kueue.plans import PLAN
from bayplan.install.beside_kueue import installation_beside_kueue
from bayplan.migrate.kueue.takeover import without_own_check
from bayplan.objects import kinds
from bayplan.objects.documents import Document
from tests.live.site import write_kind
from tests.live.test_kueue_guard import LEASE
from tests.support import jobs
from tests.support.checking_kueue import CheckingKueue
from tests.support.controlplane import free_port, write_kubeconfig
from tests.support.kueue import lease_spec, owners_of
from tests.support.numa import foreign_topology
from tests.support.scheduler import Scheduler, bayplan, holds

HOME = "beside"
CHECKED = {"admissionChecksStrategy": {"admissionChecks": [{"name": CHECK_NAME}]}}


def job(name, pods=1, gpus=4, queue="team"):
    made = jobs.job(name, pods, gpus, queue)
    del made["spec"]["template"]["spec"]["schedulerName"]
    return made


def foreign_pod(name, node, gpus=4):
    return jobs.pod(name, gpus, schedulerName="default-scheduler", nodeName=node)


def planned(site, name):
    return json.loads(site.workload(name)["metadata"]["annotations"][PLAN])["podSets"][0]["nodes"]


@pytest.fixture
def kueue(site, tmp_path):
    """The shared cluster has the usual install, so this one's cluster-wide roles get other names."""
    port, plane = free_port(), site.plane
    webhook = {"host": "127.0.0.1", "port": port}
    configuration = [
        jobs.kueue_configuration(namespace=HOME, webhook=webhook),
        jobs.settings(besideKueue=True),
    ]
    settings, _ = settings_from(Document("test", body) for body in configuration)
    objects = []
    for body in installation_beside_kueue(settings, f"https://127.0.0.1:{port}"):
        if body["kind"] in ("ClusterRole", "ClusterRoleBinding"):
            body["metadata"]["name"] += "-beside"
            if "roleRef" in body:
                body["roleRef"]["name"] += "-beside"
        if not body["kind"].startswith(("CustomResource", "ValidatingAdmission")):
            objects.append(body)
    lease = {"name": LEASE.rpartition("/")[2], "namespace": "default"}
    spec = lease_spec(seconds=3600)
    objects.append({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": lease, "spec": spec})
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    plane.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=listed)
    token = plane.api("POST", f"/api/v1/namespaces/{HOME}/serviceaccounts/bayplan/token", {"spec": {}})["status"]
    (folder := tmp_path / HOME).mkdir()
    kubeconfig = write_kubeconfig(folder / "kubeconfig", site.proxy.cluster, {"token": token["token"]})
    kueue = CheckingKueue(site)
    kueue.successor, kueue.configuration = site.scheduler, configuration
    site.scheduler = site._proxied = Scheduler(kubeconfig, folder)
    yield kueue
    for path in (kinds.MUTATING.path("", "bayplan"), kinds.NODE_TOPOLOGY.path(), LEASE):
        plane.api("DELETE", path)


def until_check(site, kueue, name, state):
    site.until_equal(lambda: kueue.check(name).get("state"), state)
    return kueue.check(name)


def until_routing(site):
    probe = jobs.pod("probe", 1, {ROUTED: "true"}, schedulerName="default-scheduler")
    path = f"{site.path('Pod')}?dryRun=All"
    site.until(lambda: site.plane.api("POST", path, probe)["spec"]["schedulerName"] == "bayplan")


def test_one_queue_is_checked_and_the_other_is_left_to_kueue(site, kueue):
    site.create(jobs.nodes(4), jobs.flavor(), jobs.queue(**CHECKED), jobs.queue("other"))
    site.scheduler.start(*kueue.configuration)
    site.until(lambda: holds(site.get("AdmissionCheck", CHECK_NAME), "Active"))
    until_routing(site)

    # Kueue's other queue, and a job that ran before its queue got the check.
    for name, queue in (("theirs", "other"), ("earlier", "team")):
        kueue.submit(job(name, 9, queue=queue), checked=False)
        kueue.admit(name)
    kueue.set_checks("earlier", checked=True)

    # It fits its quota, and no nodes.
    kueue.submit(job("huge", 1, 5))
    check = until_check(site, kueue, "huge", "Retry")
    assert all(words in check["message"] for words in ("NodeSize", "5", "4", "never"))
    assert kueue.requeue("huge") == 600
    said = bayplan("explain", "job/huge", "-n", site.namespace, "--kubeconfig", site.plane.kubeconfig, "-o", "json")
    (item,) = json.loads(said)["items"]
    assert (item["verdict"], {each["code"] for each in item["reasons"]}) == ("never", {"NodeSize", "Backoff"})

    # The nodes of a gang that is Ready are kept for it, by the next process too.
    kueue.submit(job("first", 3))
    until_check(site, kueue, "first", "Ready")
    assert owners_of(site.workload("first"), "admissionChecks") == {"kueue-admission", CONTROLLER}
    site.scheduler.stop()
    kueue.submit(job("second", 2))
    site.scheduler.start()
    until_check(site, kueue, "second", "Retry")
    assert kueue.requeue("second") == 10
    kueue.reserve("second")
    until_check(site, kueue, "second", "Retry")
    assert kueue.requeue("second") == 20

    # kube-scheduler takes one of its nodes, with a pod that bayplan could otherwise evict.
    taken = min(planned(site, "first"))
    site.create(jobs.pod_priority("low", -5))
    site.create(jobs.pod("intruder", 4, schedulerName="default-scheduler", nodeName=taken, priorityClassName="low"))
    site.until(lambda: taken not in planned(site, "first"))
    until_routing(site)
    kueue.admit("first")
    assert site.until_running("first", 3) == sorted(planned(site, "first"))

    # Taking the check off stops nothing, and a pod that is still routed is bound.
    site.patch("ClusterQueue", "team", **without_own_check(site.get("ClusterQueue", "team")))
    kueue.set_checks("first", checked=False)
    site.fail(site.pods("first")[0])
    site.until_running("first", 3)

    assert site.pods("huge") == site.pods("second") == []
    assert kueue.check("earlier")["state"] == "Pending"
    for name in ("theirs", "earlier"):
        assert {pod["spec"]["schedulerName"] for pod in site.pods(name)} == {"default-scheduler"}
        assert not [write for write in site.proxy.writes if f"-{name}-" in write.path]
    written = {" ".join(write_kind(write).split()[:2]) for write in site.proxy.writes if site.namespace in write.path}
    assert written - {"PATCH pods/status"} == {
        *("PATCH workloads", "PATCH workloads/status", "POST pods/binding", "POST events")
    }
    assert "deletionTimestamp" not in site.get("Pod", "intruder")["metadata"]
    assert site.plane.api("GET", LEASE)["spec"]["holderIdentity"].startswith("kueue")


def test_it_waits_for_victims_keeps_to_domains_and_numa_nodes_and_hands_over(site, kueue):
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(**CHECKED), foreign_pod("victim", "n1"))
    site.patch("Pod", "victim", metadata={"finalizers": ["example.com/slow"]})
    site.until(lambda: site.get("Pod", "victim")["status"]["phase"] == "Running")
    site.kubelets.down.add("n1")
    site.create(jobs.node("n", 8))
    site.plane.api("POST", kinds.NODE_TOPOLOGY.path(), foreign_topology())
    site.delete("Pod", "victim")
    site.scheduler.start(*kueue.configuration)

    def on(*nodes):
        values = {"individual": {"roots": list(nodes)}}
        whole = {"domainCount": len(nodes), "valuesPerLevel": [values], "podCounts": {"universal": 1}}
        return {"topologyAssignment": {"levels": ["kubernetes.io/hostname"], "slices": [whole]}}

    kueue.submit(job("racked", 2, 2), **on("n1", "n3"))
    site.until(lambda: "terminating" in kueue.check("racked")["message"])
    site.patch("Pod", "victim", metadata={"finalizers": None})
    site.delete("Pod", "victim", gracePeriodSeconds=0)
    until_check(site, kueue, "racked", "Ready")
    assert planned(site, "racked") == {"n1": 1, "n3": 1}

    site.create(foreign_pod("intruder", "n3", 3))
    message = until_check(site, kueue, "racked", "Retry")["message"]
    assert "n3" in message

    kueue.requeue("racked")
    site.delete("Job", "racked")

    # The node has enough, and neither of its NUMA nodes has.
    kueue.submit(job("wide", 1, 6))
    assert "NUMA" in until_check(site, kueue, "wide", "Retry")["message"]
    site.delete("Job", "wide")

    # The whole of bayplan goes on from here.
    kueue.submit(job("runs", 1))
    until_check(site, kueue, "runs", "Ready")
    until_routing(site)
    site.kubelets.down.clear()
    kueue.admit("runs")
    site.until_running("runs", 1)
    (before,) = site.pods("runs")
    site.scheduler.stop()
    site.patch("ClusterQueue", "team", **without_own_check(site.get("ClusterQueue", "team")))
    site.plane.api("PATCH", LEASE, {"spec": {"holderIdentity": ""}})
    site.scheduler = site._proxied = kueue.successor
    site.scheduler.start(jobs.kueue_configuration(waitForPodsReady={"timeout": "1000000h"}))
    site.create(jobs.job("next", 1))
    site.until_running("next", 1)
    assert [pod["metadata"]["uid"] for pod in site.pods("runs")] == [before["metadata"]["uid"]]
    assert not holds(site.workload("runs"), "Evicted")
