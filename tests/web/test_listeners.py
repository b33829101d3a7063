"""The listeners and the commands, on a real API server with an aggregation layer, under the shipped role."""

import json
import subprocess
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bayplan.objects.documents import parse_documents
from tests.support import jobs
from tests.support.controlplane import Authority, ControlPlane, free_port, wait_until, write_kubeconfig
from tests.support.scheduler import BAYPLAN, Scheduler, bayplan, holds, own_crds
from tests.support.tenants import SEEING, account
from tests.support.web import get

KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
GROUP = "visibility.kueue.x-k8s.io"
OF_QUEUE = f"/apis/{GROUP}/v1beta2/clusterqueues/shared/pendingworkloads"
OF_ML = f"/apis/{GROUP}/v1beta2/namespaces/ml/localqueues/team/pendingworkloads"
OF_BIO = f"/apis/{GROUP}/v1beta2/namespaces/bio/localqueues/team/pendingworkloads"


def workload(name, queue="team", gpus=4, priority=0):
    made = jobs.workload(name, gpus, queue)
    made["spec"]["priority"] = priority
    return made


class Served:
    """One scheduler with every listener. `shared` has four Workloads that wait for good."""

    def __init__(self, plane, front, folder):
        self.plane, self.front = plane, front
        self.health, self.metrics, self.visibility = free_port(), free_port(), free_port()
        plane.install_crds(own_crds())
        printed = parse_documents(bayplan("manifests", "--external", "--visibility").encode(), "manifests")
        objects = [each.body for each in printed if each.body["kind"] != "CustomResourceDefinition"]
        for body in objects:  # no pod runs here, so the Service leads to the process
            if body["kind"] == "Service" and "visibility" in body["metadata"]["name"]:
                body["spec"] = {"type": "ExternalName", "externalName": "127.0.0.1"}
            elif body["kind"] == "APIService":
                body["spec"]["service"] = body["spec"]["service"] | {"port": self.visibility}
        self.apply(*(body for body in objects if body["kind"] != "APIService"))
        self._populate()
        token = self.token("bayplan-system", "bayplan")
        self.scheduler = Scheduler(write_kubeconfig(folder / "kubeconfig", plane.cluster, {"token": token}), folder)
        self._services = [body for body in objects if body["kind"] == "APIService"]

    def start(self):
        self.scheduler.start(
            jobs.kueue_configuration(
                health={"healthProbeBindAddress": f"127.0.0.1:{self.health}"},
                metrics={"bindAddress": f"0.0.0.0:{self.metrics}"},
                visibilityServer={"bindAddress": "127.0.0.1", "bindPort": self.visibility},
            )
        )
        for line in ("serving metrics", "serving the visibility API", "serving health probes"):
            self.scheduler.wait_for_log(line)
        self.until(lambda: get(self.health, "/readyz", tls=False).status == 200)
        self.apply(*self._services)

    def _populate(self):
        def within(namespace, body):
            return body | {"metadata": body["metadata"] | {"namespace": namespace}}

        rbac = "rbac.authorization.k8s.io"
        objects = [jobs.node("n1"), jobs.flavor(), jobs.cluster_queue("shared", 0)]
        for name in ("ml", "bio"):
            binding = {
                "apiVersion": f"{rbac}/v1",
                "kind": "RoleBinding",
                "metadata": {"name": "viewer", "namespace": name},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "kueue-pending-workloads-lq-viewer-role"},
                "subjects": [{"kind": "ServiceAccount", "name": "viewer", "namespace": name}],
            }
            objects += [
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "viewer", "namespace": name}},
                binding,
                within(name, jobs.local_queue("team", "shared")),
            ]
        waiting = ("ml", "old", 0), ("bio", "middle", 0), ("ml", "new", 0), ("bio", "vip", 9)
        for arrival, (namespace, name, priority) in enumerate(waiting, 1):
            made = within(namespace, workload(name, priority=priority))
            made["metadata"]["annotations"] = {"bayplan.dev/arrival": str(arrival)}  # as a Job's Workload has
            objects.append(made)
        self.apply(*objects)

    def apply(self, *objects):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.plane.kubectl("create", "--validate=false", "-f", "-", stdin=listed)

    def token(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.plane.api("POST", path, {"spec": {}})["status"]["token"]

    def until(self, predicate):
        return wait_until(lambda: self.scheduler.keep_alive() or predicate(), lambda: self.scheduler.output[-3000:])

    def reading(self, metric, **labels):
        text = get(self.metrics, "/metrics", token=self.plane.token).text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        found = [each.value for each in samples if each.name == metric and labels.items() <= each.labels.items()]
        return sum(found) if found else None


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    front = Authority(folder)
    certificate, key = front.issue("front-proxy")
    with ControlPlane(
        f"--requestheader-client-ca-file={front.certificate}",
        "--requestheader-allowed-names=front-proxy",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={certificate}",
        f"--proxy-client-key-file={key}",
    ) as plane:
        wait_until(lambda: "extension-apiserver-authentication" in plane.kubectl("get", "cm", "-n", "kube-system"))
        served = Served(plane, front, folder)
        try:
            served.start()
            yield served
        finally:
            served.scheduler.stop()


def positions(text):
    return [
        (item["metadata"]["name"], item["positionInClusterQueue"], item["positionInLocalQueue"])
        for item in json.loads(text)["items"]
    ]


ALL = [("vip", 0, 0), ("old", 1, 0), ("middle", 2, 1), ("new", 3, 1)]
PAGES = {
    "a ClusterQueue": (OF_QUEUE, ALL),
    "the older version": (OF_QUEUE.replace("v1beta2", "v1beta1"), ALL),
    "a page": (f"{OF_QUEUE}?offset=1&limit=2", ALL[1:3]),
    "a limit of 0 is the default": (f"{OF_QUEUE}?limit=0&offset=-3", ALL),
    "past the end": (f"{OF_QUEUE}?offset=9", []),
    "a LocalQueue": (OF_ML, [ALL[1], ALL[3]]),
    "a page of a LocalQueue": (f"{OF_BIO}?offset=1&limit=1", [ALL[2]]),
}


@pytest.mark.parametrize(("path", "expected"), PAGES.values(), ids=PAGES)
def test_positions(served, path, expected):
    assert positions(get(served.visibility, path, token=served.plane.token).text) == expected


@pytest.mark.parametrize(
    ("path", "status"),
    [(OF_QUEUE.replace("shared", "none"), 404), (OF_ML.replace("team", "none"), 404), (f"{OF_ML}?limit=few", 400)],
)
def test_a_bad_request_gets_a_status(served, path, status):
    reply = get(served.visibility, path, token=served.plane.token)
    assert (reply.status, json.loads(reply.text)["code"]) == (status, status)


def test_kubectl_reaches_it_through_the_apiservice(served):
    plane, services = served.plane, "/apis/apiregistration.k8s.io/v1/apiservices"
    for version in ("v1beta1", "v1beta2"):
        served.until(lambda name=f"{version}.{GROUP}": holds(plane.api("GET", f"{services}/{name}"), "Available"))
    served.until(lambda: get(plane.port, OF_QUEUE, token=plane.token).status == 200)
    summary = plane.kubectl("get", "--raw", OF_QUEUE)
    assert positions(summary) == ALL
    first = json.loads(summary)["items"][0]
    assert (first["metadata"]["namespace"], first["priority"], first["localQueueName"]) == ("bio", 9, "team")
    viewer = served.token("ml", "viewer")
    assert [get(plane.port, path, token=viewer).status for path in (OF_ML, OF_BIO)] == [200, 403]


@pytest.mark.parametrize("path", [OF_QUEUE, OF_ML, f"/apis/{GROUP}/v1beta2"])
def test_a_caller_with_no_identity_gets_no_answer(served, path):
    named = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}
    replies = [
        get(served.visibility, path),
        get(served.visibility, path, token="expired-token"),
        get(served.visibility, path, headers=named),
        get(served.visibility, path, headers=named, certificate=served.front.issue("not-the-proxy")),
    ]
    assert [reply.status for reply in replies] == [401] * 4
    assert "expired-token" not in served.scheduler.output


def test_a_viewer_sees_its_own_namespace_only(served):
    viewer = served.token("ml", "viewer")
    replies = [get(served.visibility, path, token=viewer) for path in (OF_ML, OF_BIO, OF_QUEUE)]
    assert [reply.status for reply in replies] == [200, 403, 403]
    assert 'in the namespace "bio"' in json.loads(replies[1].text)["message"]
    proxied = {
        "certificate": served.front.issue("front-proxy"),
        "headers": {"X-Remote-User": "system:serviceaccount:ml:viewer"},
    }
    assert [get(served.visibility, path, **proxied).status for path in (OF_ML, OF_BIO)] == [200, 403]


def test_a_cluster_queues_list_names_only_what_the_caller_may_see(served):
    rule = {"apiGroups": [GROUP], "resources": ["clusterqueues/pendingworkloads"], "verbs": ["get"]}
    token = account(served.plane, "ml", "lead", SEEING, everywhere=[rule])
    items = json.loads(get(served.visibility, OF_QUEUE, token=token).text)["items"]
    assert [(each["metadata"].get("name"), each["positionInClusterQueue"]) for each in items] == [
        (None, 0),
        ("old", 1),
        (None, 2),
        ("new", 3),
    ]
    assert "bio" not in json.dumps(items)


def test_metrics_off_loopback_need_an_identity_that_rbac_allows(served):
    tokens = None, served.token("ml", "viewer"), served.plane.token
    assert [get(served.metrics, "/metrics", token=token).status for token in tokens] == [401, 403, 200]


def test_metrics_after_an_admission_a_preemption_and_a_finish(served):
    plane, reading = served.plane, served.reading
    workloads, ours = f"{KUEUE}/namespaces/default/workloads", {"cluster_queue": "own", "replica_role": "standalone"}
    served.apply(*jobs.queue("own", 6, cohortName="lab", preemption={"withinClusterQueue": "LowerPriority"}))
    plane.api("POST", workloads, workload("low", "own"))
    served.until(lambda: reading("kueue_admitted_workloads_total", **ours) == 1)
    gpus = {"flavor": "a", "resource": jobs.GPU, "cohort": "lab"}
    assert reading("kueue_cluster_queue_resource_usage", **ours, **gpus) == 4
    assert reading("kueue_cluster_queue_nominal_quota", **ours, **gpus) == 6
    assert reading("kueue_cohort_subtree_resource_reservations", **gpus) == 4
    assert reading("kueue_local_queue_admitted_workloads_total", name="own", namespace="default") == 1
    assert reading("kueue_admission_wait_time_seconds_count", **ours) == 1
    assert reading("kueue_admission_attempts_total", result="success") == 1
    served.until(lambda: reading("kueue_pending_workloads", cluster_queue="shared", status="inadmissible") == 4)

    plane.api("POST", workloads, workload("high", "own", priority=5))
    served.until(lambda: reading("kueue_evicted_workloads_total", **ours, reason="Preempted") == 1)
    assert reading("kueue_preempted_workloads_total", preempting_cluster_queue="own", reason="InClusterQueue") == 1
    assert reading("kueue_evicted_workloads_once_total", **ours) == 1
    plane.api("DELETE", f"{workloads}/low")
    served.until(lambda: reading("kueue_admitted_workloads_total", **ours) == 2)

    conditions = plane.api("GET", f"{workloads}/high")["status"]["conditions"]
    finished = conditions[0] | {"type": "Finished", "status": "True", "reason": "Succeeded"}
    plane.api("PATCH", f"{workloads}/high/status", {"status": {"conditions": [*conditions, finished]}})
    served.until(lambda: reading("kueue_finished_workloads_total", **ours) == 1)
    gauges = "kueue_finished_workloads", "kueue_admitted_active_workloads", "kueue_cluster_queue_resource_usage"
    served.until(lambda: [reading(name, **ours) for name in gauges] == [1, 0, 0])

    plane.api("DELETE", f"{KUEUE}/clusterqueues/own")
    served.until(lambda: reading("kueue_admitted_workloads_total", **ours) is None)


def test_the_commands_agree_with_the_api(served):
    source = "--kubeconfig", str(served.plane.kubeconfig), "-q", "shared", "-o", "json"
    listed = json.loads(bayplan("jobs", *source))["items"]
    assert [(each["name"], each["positionInClusterQueue"], each["positionInLocalQueue"]) for each in listed] == ALL
    tree = json.loads(bayplan("queues", *source))["items"]
    assert [(each["namespace"], each["pending"]) for each in tree] == [(None, 4), ("bio", 2), ("ml", 2)]


def test_an_address_in_use_stops_the_start(served, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        json.dumps(jobs.kueue_configuration(health={"healthProbeBindAddress": f"127.0.0.1:{served.health}"}))
    )
    unbound = write_kubeconfig(tmp_path / "kubeconfig", served.plane.cluster, {"token": served.token("ml", "viewer")})
    done = subprocess.run(
        [BAYPLAN, "run", "--kubeconfig", unbound, "--config", config], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 2
    assert f"cannot serve health probes on 127.0.0.1:{served.health}" in done.stderr


def test_a_standby_is_ready_and_never_answers_with_an_empty_queue(served, tmp_path):
    lease = {"holderIdentity": "another", "leaseDurationSeconds": 86400}
    served.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "held"}, "spec": lease})
    health, visibility, standby = free_port(), free_port(), Scheduler(served.plane.kubeconfig, tmp_path)
    standby.start(
        jobs.kueue_configuration(
            leaderElection={"leaderElect": True, "resourceName": "held", "resourceNamespace": "default"},
            health={"healthProbeBindAddress": f"127.0.0.1:{health}"},
            visibilityServer={"bindAddress": "127.0.0.1", "bindPort": visibility},
        )
    )
    try:
        standby.wait_for_log("serving health probes")
        standby.wait_for_log("serving the visibility API")
        standby.wait_for_log("standing by")
        assert get(health, "/readyz", tls=False).status == 200
        paths = f"/apis/{GROUP}/v1beta2", OF_QUEUE
        assert [get(visibility, path, token=served.plane.token).status for path in paths] == [200, 503]
    finally:
        standby.stop()


def test_sigterm_ends_it_cleanly_and_a_restart_counts_nothing_again(served):
    served.apply(*jobs.queue("again"), workload("kept", "again", gpus=1))
    served.until(lambda: served.reading("kueue_admitted_workloads_total", cluster_queue="again") == 1)
    served.scheduler.process.terminate()
    assert served.scheduler.process.wait(120) == 0
    served.scheduler.start()

    def admitted():
        with suppress(ConnectionRefusedError):
            return served.reading("kueue_admitted_active_workloads", cluster_queue="again")

    assert served.until(admitted) == 1
    assert served.reading("kueue_admitted_workloads_total") is None
    served.until(lambda: served.scheduler.output.count("serving the visibility API") == 2)
