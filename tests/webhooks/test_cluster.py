import ssl
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from bayplan.frontends.kueue import labels
from bayplan.webhooks.certificates import renewed
from tests.support import jobs
from tests.support.controlplane import ApiError, free_port, write_kubeconfig
from tests.support.queues import FULL_CLUSTER_QUEUE, V1BETA1, V1BETA2, cpu_groups, manifest
from tests.support.scheduler import Scheduler, bayplan
from tests.support.unedited import ordinary_pod, refusal, unedited

SECRET = "/api/v1/namespaces/bayplan-system/secrets/bayplan-webhook-server-cert"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases/c1f6bfd2.kueue.x-k8s.io"
HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/bayplan"


def test_unedited_jobs_are_queued_and_a_stopped_bayplan_blocks_only_them(site):
    site.start()
    site.create(jobs.nodes(3), jobs.flavor(), jobs.queue(gpus=8), unedited("first", pods=2))
    assert len(set(site.until_running("first", 2))) == 2
    site.create(unedited("second"), jobs.pod("held", labels={labels.QUEUE: "team"}))
    site.until_waiting("second", "Quota")
    relabelled = {"labels": {labels.QUEUE: "other"}}
    assert "only while the work waits" in refusal(site.patch, "Job", "first", metadata=relabelled)
    site.patch("Job", "first", metadata={"finalizers": ["example.com/keep"]})

    site.scheduler.stop()
    assert "failed calling webhook" in refusal(site.create, unedited("sneaky"))
    assert "failed calling webhook" in refusal(site.create, ordinary_pod("sneaky", labels={labels.QUEUE: "team"}))
    assert "failed calling webhook" in refusal(site.patch, "Job", "second", spec={"suspend": False})
    site.create(ordinary_pod("web"), unedited("backup", queue=None), jobs.flavor("b"))
    site.until(lambda: site.pods("backup"))
    for namespace in ("kube-system", "bayplan-system"):
        site.plane.api("POST", f"/apis/batch/v1/namespaces/{namespace}/jobs?dryRun=All", unedited("system"))

    site.delete("Job", "first", propagationPolicy="Foreground")
    site.delete("Job", "second", propagationPolicy="Orphan")
    site.until(lambda: site.get("Job", "first")["metadata"]["finalizers"] == ["example.com/keep"])
    site.patch("Job", "first", metadata={"finalizers": None})
    for kind, name in (("Pod", "held"), ("Job", "backup"), ("LocalQueue", "team"), ("ClusterQueue", "team")):
        site.delete(kind, name)
    site.until(lambda: not site.all("Job") and not site.pods("first") and not site.all("ClusterQueue"))


def test_a_job_from_before_the_webhooks_cannot_be_resumed_by_hand_and_its_pods_are_routed(site):
    site.start()
    site.create(jobs.nodes(1), jobs.flavor())
    before = jobs.job("before", queue=None)
    del before["spec"]["template"]["spec"]["schedulerName"]
    site.create(before)
    site.patch("Job", "before", metadata={"labels": {labels.QUEUE: "team"}})
    site.until(lambda: site.workload("before"))
    assert "spec.suspend: a queued job is resumed" in refusal(site.patch, "Job", "before", spec={"suspend": False})
    site.create(jobs.queue())
    assert site.until_running("before", 1) == ["n1"]
    assert site.get("Job", "before")["spec"]["template"]["spec"]["schedulerName"] == "default-scheduler"

    site.create(jobs.local_queue("default", to="team"))
    site.until(lambda: site.attempt(unedited("bare", queue=None))["metadata"]["labels"].get(labels.QUEUE) == "default")
    pod = site.attempt(ordinary_pod("bare"))
    assert (pod["spec"]["schedulerName"], pod["metadata"]["labels"][labels.QUEUE]) == ("bayplan", "default")

    borrower = manifest("ClusterQueue", name="bad", resourceGroups=cpu_groups(borrowingLimit=1))
    assert "spec.resourceGroups[0].flavors[0].resources[0].borrowingLimit" in refusal(site.create, borrower)
    assert "resourceGroups" in refusal(site.patch, "ClusterQueue", "team", spec=borrower["spec"])


def test_v1beta1_goes_in_and_comes_back(site):
    def api(method, version, path, body=None):
        return site.plane.api(method, f"/apis/{version}/{path}", body)

    def converts(path, body):
        with suppress(ApiError):
            return api("POST", V1BETA1, f"{path}?dryRun=All", body | {"apiVersion": V1BETA1})

    site.start()
    source = {"kubeConfig": {"location": "east", "locationType": "Secret"}}
    workloads = f"namespaces/{site.namespace}/workloads"
    site.until(lambda: converts("clusterqueues", manifest("ClusterQueue")))
    site.until(lambda: converts(workloads, jobs.workload("w")))
    site.until(lambda: converts("multikueueclusters", manifest("MultiKueueCluster", **source)))
    spec = {"cohort": "all", "admissionChecks": ["budget"], "flavorFungibility": {"whenCanBorrow": "Borrow"}}
    api("POST", V1BETA1, "clusterqueues", manifest("ClusterQueue", V1BETA1, "old", **spec))
    stored = site.get("ClusterQueue", "old")["spec"]
    assert (stored["cohortName"], stored["flavorFungibility"]["whenCanBorrow"]) == ("all", "MayStopSearch")
    back = api("GET", V1BETA1, "clusterqueues/old")["spec"]
    assert (back["cohort"], back["admissionChecksStrategy"]) == ("all", {"admissionChecks": [{"name": "budget"}]})
    site.create(FULL_CLUSTER_QUEUE)
    assert api("GET", V1BETA1, "clusterqueues/team")["spec"]["cohort"] == "company"
    bad = manifest("ClusterQueue", V1BETA1, "bad", resourceGroups=cpu_groups(borrowingLimit=1))
    assert "borrowingLimit" in refusal(api, "POST", V1BETA1, "clusterqueues", bad)

    workload = jobs.workload("w") | {"apiVersion": V1BETA1}
    priority = {"priorityClassName": "high", "priorityClassSource": "kueue.x-k8s.io/workloadpriorityclass"}
    workload["spec"] |= priority | {"priority": 5}
    assert priority.items() <= api("POST", V1BETA1, workloads, workload)["spec"].items()
    assert site.get("Workload", "w")["spec"]["priorityClassRef"]["kind"] == "WorkloadPriorityClass"

    worker = api("POST", V1BETA1, "multikueueclusters", manifest("MultiKueueCluster", V1BETA1, **source))
    assert worker["spec"] == source
    assert api("GET", V1BETA2, "multikueueclusters/team")["spec"] == {"clusterSource": source}
    api("DELETE", V1BETA2, "multikueueclusters/team")
    api("POST", V1BETA1, "resourceflavors", jobs.flavor() | {"apiVersion": V1BETA1})
    assert site.get("ResourceFlavor", "a")["spec"]["nodeLabels"] == {"pool": "a"}

    site.scheduler.stop()
    site.patch("ClusterQueue", "old", metadata={"finalizers": ["example.com/keep"]})
    site.delete("ClusterQueue", "old")
    site.patch("ClusterQueue", "old", metadata={"finalizers": None})
    assert [each["metadata"]["name"] for each in site.all("ClusterQueue")] == ["team"]


def test_replicas_share_a_certificate_renew_it_and_take_over_from_each_other(site, tmp_path):
    def secret():
        return {name: b64decode(text) for name, text in site.plane.api("GET", SECRET)["data"].items()}

    def served(port):
        return ssl.get_server_certificate(("127.0.0.1", port)).encode()

    def holder():
        return site.plane.api("GET", LEASE)["spec"].get("holderIdentity")

    # The first leader is behind the proxy. Its standby serves the webhooks, and talks to the API server directly.
    leader, other_port = site.scheduler, free_port()
    election = {"leaseDuration": "12s", "renewDeadline": "10s", "retryPeriod": "250ms"}
    leader.start(jobs.kueue_configuration(webhook={"host": "127.0.0.1", "port": other_port}, leaderElection=election))
    leader.wait_for_log("loaded the cluster")
    leader.wait_for_log("serving webhooks")
    first = holder()
    (folder := tmp_path / "standby").mkdir()
    token = site.plane.api("POST", "/api/v1/namespaces/bayplan-system/serviceaccounts/bayplan/token", {"spec": {}})
    access = write_kubeconfig(folder / "kubeconfig", site.plane.cluster, {"token": token["status"]["token"]})
    standby = site.scheduler = Scheduler(access, folder)
    try:
        site.start(leaderElection=election | {"leaseDuration": "60s", "renewDeadline": "50s"})
        site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), unedited("early"))
        site.until_running("early", 1)
        assert served(site.port) == served(other_port) == secret()["tls.crt"]

        aged = renewed({}, ["127.0.0.1"], datetime.now(UTC) - timedelta(days=300))
        site.plane.api("PATCH", SECRET, {"data": {name: b64encode(data).decode() for name, data in aged.items()}})
        site.until(lambda: aged["tls.crt"] != secret()["tls.crt"] == served(site.port) == served(other_port))
        assert secret()["ca.crt"] == aged["ca.crt"]
        bundle = b64encode(aged["ca.crt"]).decode()
        site.until(lambda: site.plane.api("GET", HOOKS)["webhooks"][0]["clientConfig"]["caBundle"] == bundle)
        site.until_answering()

        assert "loaded the cluster" not in standby.output
        site.proxy.answer(500, when=lambda request: "/leases/" in request.path, times=None)
        assert leader.process.wait(120) == 1
        site.create(unedited("late"))
        site.until_running("late", 1)
    finally:
        leader.stop()
    (lost,) = (line for line in leader.log if line["message"] == "lost the lease; exiting")
    (won,) = (line for line in standby.log if line["message"] == "leading")
    assert lost["time"] < won["time"]
    assert first == lost["identity"] != won["identity"] == holder()

    standby.process.terminate()
    assert standby.process.wait(120) == 0
    assert not holder()


def test_the_manifests_for_a_service_are_accepted(hooked_cluster, tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nwebhook: {}\n"
        "manageJobsWithoutQueueName: true\n"
        "managedJobsNamespaceSelector: {matchLabels: {batch: 'yes'}}\ninternalCertManagement: {enable: false}"
    )
    printed = bayplan("manifests", "--config", config)
    said = hooked_cluster[0].kubectl("apply", "--server-side", "--dry-run=server", "-f", "-", stdin=printed)
    assert "service/bayplan-webhook-service" in said
    assert "cert-manager.io/inject-ca-from" in printed
