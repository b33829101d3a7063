"""One cluster gets the whole install, runs its pods, and has it removed."""

import json
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bayplan.controllers.explain.report_types import NODE_REPORT, QUEUE_REPORT
from bayplan.frontends.kueue.own_check import CONTROLLER
from bayplan.install.parts import INSTALLED
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.documents import parse_documents
from bayplan.objects.kinds import CLUSTER_ROLE_BINDING, DEFINITION, ROLE_BINDING, SERVICE
from bayplan.objects.reviews import ACCESS_REVIEW
from bayplan.sandbox.errors import SandboxError
from tests.support import jobs, serving
from tests.support.bookings import reservation
from tests.support.containers import IMAGE, forwarding, start_container, token_of
from tests.support.controlplane import ApiError, wait_until, write_kubeconfig
from tests.support.kubelets import Kubelets
from tests.support.numa import GPU, TWO_SOCKETS, config, report_from
from tests.support.numa import pod as pinned_pod
from tests.support.queues import V1BETA1, V1BETA2
from tests.support.real_kubelet import Kubelet, isolated_plane
from tests.support.scheduler import BAYPLAN, bayplan
from tests.support.web import get

HOME = "bayplan-system"
RBAC = "rbac.authorization.k8s.io"
PEOPLE = {"ana": "user", "root": "queue-admin", "prometheus": "metrics-reader", "guest": "dashboard-viewer"}


@pytest.fixture(scope="module")
def install():
    patient = jobs.kueue_configuration(leaderElection={"leaseDuration": "200s", "renewDeadline": "150s"})
    return bayplan("manifests", "--image=example.com/bayplan:1", "--config=-", stdin=json.dumps(patient))


@pytest.fixture(scope="module")
def plane(install):
    with isolated_plane() as plane:
        plane.install_crds(install)
        plane.start_controller_manager("job,deployment,replicaset,garbagecollector,resourcequota")
        create(plane, *jobs.nodes(2))
        for person, role in PEOPLE.items():
            kind = ROLE_BINDING if person in ("ana", "guest") else CLUSTER_ROLE_BINDING
            subjects = [{"kind": "ServiceAccount", "name": person, "namespace": "default"}]
            reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": f"bayplan-{role}"}
            plane.api("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": person}})
            body = manifest(kind, person, "default", roleRef=reference, subjects=subjects)
            plane.api("POST", kind.path("default" * kind.namespaced), body)
        wait_until(lambda: len(everything(plane, kinds.POD, HOME)) == 2, "the Deployment's pods")
        yield plane


def create(plane, *objects):
    wait_until(lambda: attempt(plane.kubectl, "apply", "-f", "-", stdin="\n".join(map(json.dumps, objects))))


def everything(plane, kind, namespace="default"):
    return {each["metadata"]["name"]: each for each in plane.api("GET", kind.path(namespace))["items"]}


def attempt(call, *arguments, **options):
    with suppress(ApiError, OSError, SandboxError):
        return call(*arguments, **options)


def while_alive(plane, name, predicate):
    def check():
        assert plane.processes[name].poll() is None, plane.log(name)
        return predicate()

    return wait_until(check, lambda: plane.log(name), interval=0.1)


def token(plane, person):
    path = f"/api/v1/namespaces/default/serviceaccounts/{person}/token"
    return plane.api("POST", path, {"spec": {}})["status"]["token"]


def pod_of(plane, kind, name, node):
    template = plane.api("GET", kind.path(HOME, name))["spec"]["template"]
    return {"metadata": {"name": f"{name}-{node}"}, "spec": template["spec"] | {"nodeName": node}}


def test_the_schedulers_pod_is_restricted_and_the_agents_is_not(plane):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    plane.api("POST", kinds.NAMESPACE.path(), {"metadata": {"name": "strict", "labels": labels}})
    path = kinds.POD.path("strict") + "?dryRun=All"
    assert plane.api("POST", path, pod_of(plane, kinds.DEPLOYMENT, "bayplan", "n1"))["kind"] == "Pod"
    with pytest.raises(ApiError, match="hostPath"):
        plane.api("POST", path, pod_of(plane, kinds.DAEMON_SET, "bayplan-agent", "n1"))


RIGHTS = {
    "a user submits a job": ("ana", "create batch/jobs default", True),
    "but not elsewhere": ("ana", "create batch/jobs other", False),
    "and sees its Workload": ("ana", "list kueue.x-k8s.io/workloads default", True),
    "but cannot edit its plan": ("ana", "patch kueue.x-k8s.io/workloads default", False),
    "or admit it": ("ana", "patch kueue.x-k8s.io/workloads/status default", False),
    "or bind a pod": ("ana", "create /pods/binding default", False),
    "or point a LocalQueue elsewhere": ("ana", "create kueue.x-k8s.io/localqueues default", False),
    "or reserve nodes": ("ana", "create bayplan.dev/reservations ", False),
    "an admin reserves them": ("root", "create bayplan.dev/reservations ", True),
    "an admin sets quotas": ("root", "patch kueue.x-k8s.io/clusterqueues ", True),
    "and deactivates a Workload": ("root", "patch kueue.x-k8s.io/workloads other", True),
    "but runs nothing": ("root", "create /pods other", False),
    "a scraper reads no pods": ("prometheus", "list /pods default", False),
    "a viewer reads no logs": ("guest", "get /pods/log default", False),
    "the scheduler reads no tenant's secrets": ("bayplan", "list /secrets default", False),
    "and creates no pods": ("bayplan", "create /pods default", False),
    "and edits no quota": ("bayplan", "patch kueue.x-k8s.io/clusterqueues ", False),
    "the agent edits no node": ("bayplan-agent", "patch /nodes ", False),
    "and does not reach its kubelet": ("bayplan-agent", "get /nodes/proxy ", False),
    "or any secret": ("bayplan-agent", "list /secrets ", False),
}


@pytest.mark.parametrize(("who", "act", "allowed"), RIGHTS.values(), ids=RIGHTS)
def test_who_may_do_what(plane, who, act, allowed):
    verb, what, namespace = act.split(" ")
    asked = dict(zip(("group", "resource", "subresource"), what.split("/"), strict=False))
    user = f"system:serviceaccount:{'default' if who in PEOPLE else HOME}:{who}"
    spec = {"user": user, "resourceAttributes": asked | {"verb": verb, "namespace": namespace}}
    wait_until(lambda: plane.api("POST", ACCESS_REVIEW.path(), {"spec": spec})["status"]["allowed"] is allowed)


def test_an_agent_writes_only_its_own_nodes_report(plane, tmp_path):
    def write(credential, node, *flags):
        access = write_kubeconfig(tmp_path / "kubeconfig", plane.cluster, {"token": credential})
        report = json.dumps(manifest(kinds.NODE_TOPOLOGY, node, zones=[{"name": credential[-8:], "type": "Node"}]))
        try:
            return plane.kubectl("apply", "--server-side", f"--kubeconfig={access}", *flags, "-f", "-", stdin=report)
        except SandboxError as error:
            return str(error)

    pod = plane.api("POST", kinds.POD.path(HOME), pod_of(plane, kinds.DAEMON_SET, "bayplan-agent", "n1"))
    of_pod, refusal = token_of(plane, pod), "only the report of the node that its token is bound to"
    wait_until(lambda: refusal in write(of_pod, "n2", "--dry-run=server"), "the policy to take effect")
    assert "applied" in write(of_pod, "n1")
    new_token = ("create", "token", "bayplan-agent", f"--namespace={HOME}")
    assert "applied" in write(plane.kubectl(*new_token, "--bound-object-kind=Node", "--bound-object-name=n2"), "n2")
    assert refusal in write(of_pod, "n2")
    assert refusal in write(plane.kubectl(*new_token), "n1")

    access = write_kubeconfig(tmp_path / "kubeconfig", plane.cluster, {"token": of_pod})
    delete = ("delete", kinds.NODE_TOPOLOGY.plural, f"--kubeconfig={access}", "--wait=false")
    with pytest.raises(SandboxError, match=refusal):
        plane.kubectl(*delete, "n2")
    assert "deleted" in plane.kubectl(*delete, "n1")


def test_the_agents_pod_reports_a_managed_kubelet_and_its_token_holder_reads_no_credential(plane, tmp_path):
    """Its root folder and configuration are where no flag of the install says, and it has a drop-in and a flag."""
    flags = ["--topology-manager-scope", "pod", "--enforce-node-allocatable="]
    with Kubelet(
        plane, TWO_SOCKETS, config("none"), {GPU: [0, 1]}, name="real", flags=flags, subfolder="moved"
    ) as node:
        (node.root / "config.json.d").mkdir()
        (node.root / "config.json.d/40-nodeadm.conf").write_text(json.dumps(config("restricted")))
        (node.root / "eks.json").write_text(node.config_file.read_text())
        node.flags += ["--config=/var/lib/kubelet/eks.json", "--config-dir=/var/lib/kubelet/config.json.d"]
        node.restart()
        (node.root / "kubeconfig").write_text("token: confidential")
        assert node.create(pinned_pod(2, 1, name="tenant"))["admitted"]

        pod = plane.api("POST", kinds.POD.path(HOME), pod_of(plane, kinds.DAEMON_SET, "bayplan-agent", "real"))
        host = dict.fromkeys(("/etc", "/home", "/var/lib"), tmp_path)
        host |= {"/sys/devices/system": node.sysfs / "devices/system", "/var/lib/kubelet": node.root, "/proc": node.pid}
        reader, reporter = (start_container(plane, pod, host, each) for each in ("reader", "reporter"))
        path = kinds.NODE_TOPOLOGY.path(name="real")
        logs = lambda: plane.log(reader) + plane.log(reporter)  # noqa: E731
        report = report_from(wait_until(lambda: attempt(plane.api, "GET", path), logs))
        assert (report.policies.topology, report.policies.scope) == ("restricted", "pod")
        assert [holder.name for holder in report.holders] == ["default/tenant"]

        def found(container, *command):
            name = start_container(plane, pod, host, container, command=command)
            plane.processes[name].wait(60)
            return plane.log(name)

        # Every file that the reporter's container has beside its image.
        image = "|".join({"dev", *(each.parts[1] for each in map(Path, IMAGE))})
        files = ("-o", "!", "-type", "d", "-print")
        visible = found("reporter", "find", "/", "-regextype", "egrep", "-regex", f"/({image})", "-prune", *files)
        account = "/var/run/secrets/kubernetes.io/serviceaccount"
        assert set(visible.split()) == {"/facts/facts.json", f"{account}/token", f"{account}/ca.crt"}
        facts = json.loads(next(plane.dir.glob(f"pod-{pod['metadata']['uid']}/facts/facts.json")).read_text())
        assert not re.search("confidential|containerRuntimeEndpoint", json.dumps(facts))
        assert [entry["AllocResp"] for entry in facts["state"]["devices"]["PodDeviceEntries"]] == [None]
        assert found("reader", "sh", "-c", f"cat /host/kubelet/kubeconfig; test -e {account} || echo .") == (
            "token: confidential.\n"
        )
        assert not listens(plane.processes[reader].pid)

        # A reader that starts after an edit cannot tell what the kubelet runs.
        (node.root / "config.json.d/50-later.conf").write_text(json.dumps(config("best-effort")))
        start_container(plane, pod, host, "reader")
        wait_until(lambda: "has changed since the kubelet started" in plane.log(reporter), logs)
        assert not attempt(plane.api, "GET", path)
        plane.stop(reader)
        plane.stop(reporter)


def listens(pid):
    sockets = {each.readlink().name for each in Path(f"/proc/{pid}/fd").iterdir()}
    tables = {name: Path(f"/proc/{pid}/net/{name}").read_text().splitlines()[1:] for name in ("tcp", "tcp6", "unix")}
    listening = [row[9] for row in map(str.split, tables["tcp"] + tables["tcp6"]) if row[3] == "0A"]
    listening += [row[6] for row in map(str.split, tables["unix"]) if row[3] == "00010000"]
    return any(f"socket:[{inode}]" in sockets for inode in listening)


def unedited(body):
    """As written for Kueue."""
    spec = body["spec"].get("template", body)["spec"]
    del spec["schedulerName"]
    body["spec"].pop("suspend", None)
    body["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    return body


def uninstall(plane, *arguments, status=0):
    command = [BAYPLAN, "uninstall", "--kubeconfig", plane.kubeconfig, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def running(plane):
    """The scheduler of each running pod, by its job or its first word."""
    pods = everything(plane, kinds.POD).items()
    return sorted((n.split("-")[0], p["spec"]["schedulerName"]) for n, p in pods if p["status"]["phase"] == "Running")


def test_the_schedulers_pod_runs_a_job_and_removal_leaves_none_stuck(plane, install, tmp_path):
    pod = next(each for each in everything(plane, kinds.POD, HOME).values() if "nodeName" not in each["spec"])
    hooks = everything(plane, SERVICE, HOME)["bayplan-webhook-service"]["spec"]
    binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "n1"}}
    plane.api("POST", kinds.POD.path(HOME, pod["metadata"]["name"], "binding"), binding)
    with Kubelets(plane) as kubelets, forwarding((hooks["clusterIP"], 443), hooks["ports"][0]["targetPort"]):
        name = start_container(plane, pod)
        check_listeners(plane, pod, name)
        submit(plane, name)
        plane.install_crds(install)  # an upgrade must not fight over what the process has written
        assert "caBundle" in plane.kubectl("get", "mutatingwebhookconfiguration/bayplan", "-o=json")
        assert "forbidden" not in plane.log(name).lower()

        planned = json.loads(uninstall(plane, "-o", "json"))
        assert {f"delete Deployment {HOME}/bayplan", "resume Job default/old"} <= set(planned["changes"])
        assert everything(plane, kinds.JOB)["old"]["spec"]["suspend"]
        wait_until(lambda: everything(plane, QUEUE_REPORT) and everything(plane, NODE_REPORT, ""), "the reports")
        kubelets.hold()
        assert f"Pod {HOME}/{name}" in uninstall(plane, "--apply", "--timeout=0s", status=1)
        plane.processes[name].terminate()
        assert plane.processes[name].wait(120) == 0
        kubelets.release()
        check_removal(plane, install, tmp_path / "again.yaml")


def check_listeners(plane, pod, name):
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}

    def answers(port, path, **options):
        while_alive(plane, name, lambda: (reply := attempt(get, ports[port], path, **options)) and reply.status == 200)

    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        answers(container[probe]["httpGet"]["port"], container[probe]["httpGet"]["path"], tls=False)
    answers("metrics", "/metrics", token=token(plane, "prometheus"))
    answers("visibility", "/apis", token=token(plane, "ana"))
    answers("dashboard", "/dashboard/v1/queues", token=token(plane, "guest"))
    assert get(ports["dashboard"], "/dashboard/v1/queues").status == 401

    def reached(service):
        selector = ",".join(map("=".join, everything(plane, SERVICE, HOME)[service]["spec"]["selector"].items()))
        found = plane.api("GET", f"{kinds.POD.path(HOME)}?labelSelector={selector}")["items"]
        return [each["metadata"]["name"] for each in found]

    wait_until(lambda: reached("bayplan-dashboard") == reached("bayplan-visibility-server") == [name], "the label")
    assert len(reached("bayplan-metrics")) == len(reached("bayplan-webhook-service")) == 2


def submit(plane, name):
    """One job fills the quota, and work of every sort waits behind it."""
    in_use = jobs.cluster_queue(gpus=1)
    in_use["metadata"]["finalizers"] = ["kueue.x-k8s.io/resource-in-use"]
    create(plane, jobs.flavor(), in_use, jobs.local_queue(), unedited(jobs.job("first", gpus=1)))
    wait_until(lambda: running(plane) == [("first", "bayplan")], lambda: plane.log(name))
    wait_until(lambda: attempt(plane.api, "GET", f"/apis/{V1BETA1}/clusterqueues/team"), "the conversion")
    gated = unedited(jobs.pod("lone", 1, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]))
    create(plane, unedited(jobs.job("waits", gpus=1)), gated, unedited(serving.deployment("serve", 1, 1)))
    # These are labelled later, and so keep their own scheduler, as jobs from before the webhooks do.
    old = [unedited(jobs.job(job, gpus=1)) for job in ("old", "paused")]
    for body in old:
        body["spec"]["suspend"] = True
    create(plane, *(body | {"metadata": {"name": body["metadata"]["name"]}} for body in old))
    create(plane, *old)
    wait_until(lambda: len(everything(plane, kinds.WORKLOAD)) == 6, lambda: plane.log(name))
    paused = next(each for each in everything(plane, kinds.WORKLOAD) if "paused" in each)
    plane.api("PATCH", kinds.WORKLOAD.path("default", paused), {"spec": {"active": False}})
    # An earlier install beside Kueue left its check.
    own = {"name": "bayplan", "labels": {INSTALLED: "true"}}
    check = {"apiVersion": V1BETA2, "kind": "AdmissionCheck", "metadata": own, "spec": {"controllerName": CONTROLLER}}
    checked = jobs.cluster_queue("tried", admissionChecksStrategy={"admissionChecks": [{"name": "bayplan"}]})
    create(plane, check, checked)


def check_removal(plane, install, copies):
    create(plane, reservation(3600, 7200, since=datetime.now(UTC)))
    done = json.loads(uninstall(plane, "--apply", "--replacements", copies, "-o", "json"))
    assert "admissionChecksStrategy" not in everything(plane, kinds.CLUSTER_QUEUE, "")["tried"]["spec"]
    assert not any(everything(plane, kind, "") for kind in (kinds.ADMISSION_CHECK, QUEUE_REPORT, NODE_REPORT))
    assert {each["subject"]: each["topic"] for each in done["findings"]} == {
        "Job default/first": "NeedsBayplan",
        "Job default/waits": "NeedsBayplan",
        "Pod default/lone": "NeedsBayplan",
        "Job default/paused": "Caution",
        "Reservation window": "NotHonoured",
    }
    plane.start_scheduler()
    probe = unedited(jobs.job("probe"))
    wait_until(lambda: attempt(plane.api, "POST", kinds.JOB.path("default") + "?dryRun=All", probe), "no webhook")
    plane.kubectl("replace", "--force", "-f", copies)
    expected = [("first", "bayplan"), *((each, "default-scheduler") for each in ("lone", "old", "serve", "waits"))]
    wait_until(lambda: running(plane) == expected, lambda: running(plane))

    left = plane.kubectl("get", "--ignore-not-found", "-o=name", "-f", "-", stdin=install).split()
    kept = [each.body for each in parse_documents(install.encode(), "") if each.body["kind"] == DEFINITION.name]
    shared = [f"clusterrole.{RBAC}/kueue-batch-{audience}-role" for audience in ("user", "admin")]
    assert [each for each in left if not each.startswith("customresourcedefinition")] == [f"namespace/{HOME}", *shared]
    assert len(left) == len(kept) + 3
    assert all(each["spec"]["conversion"]["strategy"] == "None" for each in everything(plane, DEFINITION, "").values())
    assert not plane.api("GET", f"/api/v1/namespaces/{HOME}/secrets")["items"]
    assert "real" not in everything(plane, kinds.NODE_TOPOLOGY, "")
    assert "finalizers" not in plane.api("GET", kinds.CLUSTER_QUEUE.path(name="team"))["metadata"]
    assert uninstall(plane).startswith("There is nothing of bayplan to remove.")
