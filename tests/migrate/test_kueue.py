"""One cluster goes from Kueue to bayplan and back. It has Kueue's own CRDs where those are at hand."""

import hashlib
import json
import subprocess
from functools import partial

import pytest

from tests.live.conftest import KUEUE_CRDS, _cluster, _site
from tests.live.site import CONTROLLERS
from tests.support import jobs, kueue
from tests.support.controlplane import ApiError, wait_until
from tests.support.kueue import IN_USE, Kueue, exists, put
from tests.support.queues import V1BETA1, V1BETA2
from tests.support.scheduler import BAYPLAN, bayplan, condition, holds

RECORD = "/api/v1/namespaces/kube-system/configmaps/bayplan-migration-kueue"
ARGO = "argoproj.io"


@pytest.fixture
def site(tmp_path):
    crds = "\n---\n".join(path.read_text() for path in sorted(KUEUE_CRDS.glob("*.yaml")))
    with _cluster(crds or bayplan("manifests", "--crds")) as plane, _site(plane, tmp_path) as site:
        site.clear = lambda: None  # the cluster ends with the test, and Kueue's finalizers are back by then
        plane.api = partial(patiently, plane.api)
        yield site


def patiently(api, *request):
    """After each change to a CRD its kind may be refused with 429, until its cache is filled again."""

    def attempt():
        try:
            return [api(*request)]
        except ApiError as error:
            if error.status != 429:
                raise

    return wait_until(attempt)[0]


def migrate(site, *arguments, status=0):
    command = [BAYPLAN, "migrate", "--kubeconfig", site.plane.kubeconfig, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr if status else done.stdout


def findings(site, *arguments):
    found = {}
    for each in json.loads(migrate(site, *arguments, "-o", "json"))["findings"]:
        found.setdefault(each["topic"], {})[each["subject"].replace(f"{site.namespace}/", "")] = each["message"]
    return found


def in_use(body):
    body["metadata"]["finalizers"] = [IN_USE]
    return body


def under_kueue(site, name, pods, gpus, *, admitted=False, nodes=(), scheduler="default-scheduler"):
    """A Job and its Workload as Kueue writes them, and the pods that kube-scheduler has bound."""
    job = jobs.job(name, pods, gpus, suspend=not admitted)
    job["spec"]["template"]["spec"]["schedulerName"] = scheduler
    meta = site.plane.api("POST", site.path("Job"), job)["metadata"]
    template = {"spec": site.get("Job", name)["spec"]["template"]["spec"]}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": meta["uid"], "controller": True}
    digest = hashlib.sha1(f"Job\nbatch\n{name}\n{meta['uid']}".encode()).hexdigest()
    workload = f"job-{name}-{digest[:5]}"
    metadata = {"name": workload, "labels": {"kueue.x-k8s.io/job-uid": meta["uid"]}, "ownerReferences": [owner]}
    spec = {"queueName": "team", "priority": 0, "podSets": [{"name": "main", "count": pods, "template": template}]}
    site.create(in_use({"apiVersion": V1BETA2, "kind": "Workload", "metadata": metadata, "spec": spec}))
    if not admitted:
        return
    grant = {"name": "main", "count": pods, "flavors": {jobs.GPU: "a"}, "resourceUsage": {jobs.GPU: str(pods * gpus)}}
    conditions = [
        {"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": meta["creationTimestamp"]}
        for kind in ("QuotaReserved", "Admitted", *["PodsReady"] * bool(nodes))
    ]
    admission = {"clusterQueue": "team", "podSetAssignments": [grant]}
    site.patch("Workload", workload, status={"admission": admission, "conditions": conditions})
    site.until(lambda: len(site.pods(name)) == pods)
    for pod, node in zip(site.pods(name), nodes, strict=False):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}}
        site.plane.api("POST", site.path("Pod", pod["metadata"]["name"]) + "/binding", binding)


def populate(site):
    plane = site.plane
    # A queue from before Kueue stored v1beta2. Its cohort is in a field that has since been renamed.
    kueue.store_as(plane, kueue.CONVERTED[0], "v1beta1")
    old = in_use(jobs.cluster_queue("old") | {"apiVersion": V1BETA1})
    wait_until(lambda: exists(plane, f"/apis/{V1BETA1}/clusterqueues"))
    plane.api("POST", f"/apis/{V1BETA1}/clusterqueues", old)

    def stored_with_cohort():  # the API server takes up the new storage version a moment later
        plane.api("PATCH", f"/apis/{V1BETA1}/clusterqueues/old", {"spec": {"cohort": "company"}})
        return "cohort" in plane.api("GET", f"/apis/{V1BETA1}/clusterqueues/old")["spec"]

    wait_until(stored_with_cohort)
    site.create(jobs.nodes(4), in_use(jobs.flavor()), in_use(jobs.cluster_queue(gpus=40)), jobs.local_queue())
    unsure = jobs.flavor("unsure")
    unsure["metadata"]["annotations"] = {"bayplan.dev/autoscaled": "maybe"}
    worker = {"spec": {"clusterSource": {"kubeConfig": {"locationType": "Secret", "location": "east"}}}}
    put(plane, f"/apis/{V1BETA2}/multikueueclusters/east", apiVersion=V1BETA2, kind="MultiKueueCluster", **worker)
    site.create(in_use(unsure))
    site.create(jobs.cluster_queue("tried", admissionChecksStrategy={"admissionChecks": [{"name": "bayplan"}]}))
    own = {"name": "bayplan", "labels": {"bayplan.dev/installed": "true"}}
    spec = {"controllerName": "bayplan.dev/placement"}
    site.create({"apiVersion": V1BETA2, "kind": "AdmissionCheck", "metadata": own, "spec": spec})
    under_kueue(site, "train", 2, 4, admitted=True, nodes=["n1", "n2"])
    under_kueue(site, "too-wide", 1, 8, admitted=True)
    under_kueue(site, "next", 1, 4, scheduler="bayplan")
    under_kueue(site, "elsewhere", 1, 16)
    done = jobs.pod("done", 0, nodeName="n1")
    done["metadata"]["finalizers"] = ["kueue.x-k8s.io/managed", "example.com/keep"]
    site.create(done)
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": "Workflow", "plural": "workflows"}
    spec = {"group": ARGO, "names": names, "scope": "Namespaced", "versions": versions}
    put(plane, f"{kueue.CRDS}/workflows.{ARGO}", spec=spec)
    workflows = f"/apis/{ARGO}/v1alpha1/namespaces/{site.namespace}/workflows"
    wait_until(lambda: exists(plane, workflows))
    for name in ("flow", "flow-too"):
        labelled = {"labels": {"kueue.x-k8s.io/queue-name": "team"}}
        put(plane, f"{workflows}/{name}", apiVersion=f"{ARGO}/v1alpha1", kind="Workflow", metadata=labelled)
    put(plane, "/api/v1/namespaces/retired")
    plane.api("POST", f"/apis/{V1BETA2}/namespaces/retired/workloads", in_use(jobs.workload("left", queue="none")))
    site.until_running("train", 2)


def kueues_parts(plane):
    paths = (kueue.DEPLOYMENT, kueue.API_SERVICE, *kueue.WEBHOOKS, *kueue.CONVERTED)
    return [body.get("spec") or body["webhooks"] for body in (plane.api("GET", path) for path in paths)]


def usage(site):
    flavors = site.get("ClusterQueue", "team").get("status", {}).get("flavorsUsage", ())
    return [int(each["resources"][0]["total"]) for each in flavors]


def accepted(site, body):
    try:
        site.plane.api("POST", site.path(body["kind"]) + "?dryRun=All", body)
    except ApiError as error:
        assert "failed calling webhook" in str(error)
        return False
    return True


def test_a_cluster_is_taken_over_with_no_eviction_and_handed_back(site, tmp_path):
    plane = site.plane
    populate(site)
    assert "first upgrade Kueue" in migrate(site, "--apply", status=1)

    with Kueue(plane, pprofBindAddress=":8083") as controller:
        site.until(lambda: site.get("ClusterQueue", "old")["spec"].get("cohortName"))
        parts, pods = kueues_parts(plane), {pod["metadata"]["uid"] for pod in site.pods("train")}
        before = [site.all(kind) for kind in ("Workload", "ClusterQueue")]
        found = findings(site)
        assert found["WouldAdmit"] == {"Job next": "in ClusterQueue team, on a"}
        assert [*found["NoRoom"]] == ["Job too-wide"]
        assert found["NeverStarts"].keys() == {"Job elsewhere", "Workload retired/left"}
        assert [*found["OtherScheduler"]] == ["Job elsewhere"]
        assert [*found["UnsupportedKind"]] == ["Workflow flow", "Workflow flow-too"]
        assert "bayplan.dev/autoscaled" in found["NotHonoured"]["ResourceFlavor unsure"]
        assert "pprofBindAddress" in found["NotHonoured"]["ConfigMap kueue-system/kueue-manager-config"]
        assert "LendingLimit" in found["NotHonoured"]["--feature-gates"]
        assert found["Caution"] == {"MultiKueueCluster east": "copy its Secret east to bayplan-system"}
        assert not found.keys() & {"WouldEvict", "Blocker"}
        assert "Admitted jobs that the nodes cannot hold (1)" in migrate(site)
        assert [site.all(kind) for kind in ("Workload", "ClusterQueue")] == before
        assert not exists(plane, RECORD)

        # bayplan stands by, and a Kueue that will not stop keeps its webhooks.
        site.scheduler.start()
        site.scheduler.wait_for_log("Kueue holds its lease")
        controller.hanging = True
        assert "holds the lease" in migrate(site, "--apply", "--timeout", "0s", status=1)
        assert all(exists(plane, path) for path in kueue.WEBHOOKS)
        assert site.proxy.writes == []
        site.scheduler.stop()
        controller.hanging = False
        wait_until(lambda: not controller.alive)
    assert not accepted(site, jobs.pod("unrelated"))

    migrate(site, "--apply", "--record", tmp_path / "record.json")
    assert "admissionChecksStrategy" not in site.get("ClusterQueue", "tried")["spec"]
    assert not exists(plane, f"/apis/{V1BETA2}/admissionchecks/bayplan")
    plane.api("DELETE", "/api/v1/namespaces/retired")
    plane.start_controller_manager(f"{CONTROLLERS},namespace")
    record = plane.api("GET", RECORD)["binaryData"]
    migrate(site, "--apply")
    assert plane.api("GET", RECORD)["binaryData"] == record
    assert not any(exists(plane, path) for path in (kueue.API_SERVICE, *kueue.WEBHOOKS))
    wait_until(lambda: not exists(plane, f"/apis/{V1BETA1}/clusterqueues"))
    assert plane.api("GET", kueue.CONVERTED[0])["status"]["storedVersions"] == ["v1beta2"]
    assert site.get("ClusterQueue", "old")["spec"]["cohortName"] == "company"
    assert site.get("Pod", "done")["metadata"]["finalizers"] == ["example.com/keep"]
    site.delete("ClusterQueue", "old")
    assert not exists(plane, site.path("ClusterQueue", "old"))
    site.until(lambda: not exists(plane, "/api/v1/namespaces/retired"))

    site.scheduler.start()
    site.until_running("next", 1)
    site.until(lambda: usage(site) == [2 * 4 + 8 + 4])
    new = jobs.job("new")
    # Kueue's CRD refuses a variable that is set twice, and Kueue expects to find only the last.
    new["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": value} for value in "12"]
    site.create(new, jobs.job("waits"))
    site.until_running("new", 1)
    site.until_waiting("waits", "Resources")
    assert {pod["metadata"]["uid"] for pod in site.pods("train")} == pods
    assert not any(condition(each, "Evicted") for each in site.all("Workload"))
    site.until(lambda: site.events("flow", "UnsupportedKind") and site.events("flow-too", "UnsupportedKind"))
    assert site.scheduler.output.count("does not queue the kind Workflow") == 1

    assert "still admitting" in migrate(site, "--revert", status=1)
    assert not exists(plane, kueue.API_SERVICE)
    site.scheduler.stop()
    site.scheduler.start(jobs.kueue_configuration(leaderElection={"leaderElect": True, "retryPeriod": "200ms"}))
    site.until(lambda: plane.api("GET", kueue.LEASE)["spec"].get("holderIdentity"))
    assert "leads; stop it first" in migrate(site, "--revert", status=1)
    site.scheduler.process.terminate()
    site.scheduler.process.wait(120)
    site.scheduler.stop()
    plane.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=bayplan("manifests", "--crds"))
    plane.api("DELETE", RECORD)
    assert "nothing to revert" in migrate(site, "--revert", status=1)
    admission = site.workload("train")["status"]["admission"]
    admission["podSetAssignments"][0]["resourceUsage"][jobs.GPU] = "500m"  # as if its two pods shared a card
    path = site.path("Workload", site.workload("train")["metadata"]["name"])
    plane.api("PATCH", f"{path}/status", {"status": {"admission": admission}})
    found = findings(site, "--revert", "--record", tmp_path / "record.json")
    assert site.workload("train")["status"]["admission"]["podSetAssignments"][0]["resourceUsage"][jobs.GPU] == "2"
    assert found.keys() == {"NeedsBayplan"}
    assert found["NeedsBayplan"].keys() == {"Job next", "Job new", "Job waits"}
    assert kueues_parts(plane) == parts
    for body in (site.get("ClusterQueue", "team"), site.get("ResourceFlavor", "a"), site.workload("train")):
        assert body["metadata"]["finalizers"] == [IN_USE]
        assert "bayplan.dev/kueue-finalizer" not in body["metadata"].get("annotations", {})
    for name in ("train", "next", "new"):
        workload, job = site.workload(name), site.get("Job", name)
        (pod_set,) = workload["spec"]["podSets"]
        (container,) = job["spec"]["template"]["spec"]["containers"]
        container |= {"env": container["env"][-1:]} if "env" in container else {}
        assert pod_set["template"]["spec"]["containers"] == [container]
        assert pod_set["count"] == job["spec"]["parallelism"]
        assert holds(workload, "Admitted") and holds(workload, "PodsReady")
    assert {pod["metadata"]["uid"] for pod in site.pods("train")} == pods
