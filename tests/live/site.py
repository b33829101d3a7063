"""One test's view of a cluster: its own namespace, and a scheduler behind a proxy.

Watches of different kinds are not in step, so a scheduler can see a pod before a node that was created earlier. Here
`create`, `patch` and `delete` return once the change has been sent to the scheduler, which so sees them in the test's
order. To test another order, use `proxy.silence_watches`. What the scheduler writes or serves in return is only
eventually true: read it with `until` or `until_equal`.
"""

import contextlib
import json
import time
from datetime import datetime
from http.client import HTTPException

from tests.support import scheduler as checks
from tests.support.controlplane import ApiError, wait_until, write_kubeconfig
from tests.support.scheduler import Scheduler, condition, is_live

_KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
_DRA = "/apis/resource.k8s.io/v1"
# The root of each kind's paths, and whether it is namespaced. Owners come before what they own.
_KINDS = {
    "Job": ("/apis/batch/v1", True),
    "Deployment": ("/apis/apps/v1", True),
    "ReplicaSet": ("/apis/apps/v1", True),
    "StatefulSet": ("/apis/apps/v1", True),
    "Workload": (_KUEUE, True),
    "Pod": ("/api/v1", True),
    "PersistentVolumeClaim": ("/api/v1", True),
    "PersistentVolume": ("/api/v1", False),
    "StorageClass": ("/apis/storage.k8s.io/v1", False),
    "ResourceClaim": (_DRA, True),
    "ResourceClaimTemplate": (_DRA, True),
    "ResourceSlice": (_DRA, False),
    "DeviceClass": (_DRA, False),
    "Reservation": ("/apis/bayplan.dev/v1alpha1", False),
    "Topology": (_KUEUE, False),
    "LocalQueue": (_KUEUE, True),
    "ClusterQueue": (_KUEUE, False),
    "Cohort": (_KUEUE, False),
    "AdmissionCheck": (_KUEUE, False),
    "ResourceFlavor": (_KUEUE, False),
    "WorkloadPriorityClass": (_KUEUE, False),
    "Node": ("/api/v1", False),
    "PriorityClass": ("/apis/scheduling.k8s.io/v1", False),
    "PodDisruptionBudget": ("/apis/policy/v1", True),
    "ResourceQuota": ("/api/v1", True),
    "LimitRange": ("/api/v1", True),
    "Event": ("/api/v1", True),
}
REPLICAS = "/api/v1/namespaces/bayplan-system/pods"
CONTROLLERS = (
    "job,deployment,replicaset,statefulset,garbagecollector,"
    "persistentvolume-binder,ephemeral-volume,pvc-protection,pv-protection,resourceclaim-controller"
)


class Site:
    def __init__(self, plane, kubelets, proxy, folder):
        self.plane, self.kubelets, self.proxy = plane, kubelets, proxy
        self.namespace = plane.api("POST", "/api/v1/namespaces", {"metadata": {"generateName": "t"}})["metadata"][
            "name"
        ]
        # Every test runs under the account and role that `bayplan manifests` prints.
        token = plane.api("POST", "/api/v1/namespaces/bayplan-system/serviceaccounts/bayplan/token", {"spec": {}})
        kubeconfig = write_kubeconfig(folder / "kubeconfig", proxy.cluster, {"token": token["status"]["token"]})
        self.scheduler = self._proxied = Scheduler(kubeconfig, folder)  # a test may put another in its place
        self.violations = []
        self._restarted = False
        proxy.after.append(self._audit)

    # Objects

    def path(self, kind, name=""):
        root, namespaced = _KINDS[kind]
        plural = "topologies" if kind == "Topology" else kind.lower() + ("es" if kind.endswith("s") else "s")
        return "/".join(filter(None, (root, namespaced and f"namespaces/{self.namespace}", plural, name)))

    def create(self, *objects):
        for body in objects:
            if isinstance(body, list):
                self.create(*body)
            else:
                self._create(body["kind"], body)

    def _create(self, kind, body):
        def created():
            try:
                return self._write("POST", kind, self.path(kind), body)
            except ApiError as error:
                if "no PriorityClass with name" not in str(error):  # admission has a watch of its own
                    raise

        name = wait_until(created, "the API server to know the PriorityClass")["metadata"]["name"]
        # Jobs of one second that a scheduler finds in a list are in the order in which they were last written.
        if kind == "Job" and "managedBy" not in body["spec"] and not self._watches_jobs():
            wait_until(lambda: self.get(kind, name)["status"], "the job controller", interval=0.01)

    def _watches_jobs(self):
        watches = (each for each in self.proxy.requests if each.is_watch and each.succeeded and not each.over)
        return self._proxied.process and any(each.path.endswith("/jobs") for each in watches)

    def _write(self, method, kind, path, body):
        stored = self.plane.api(method, path, body)
        self._until_sent(kind, stored)
        return stored

    def _until_sent(self, kind, stored):
        written = time.monotonic()
        collections = {self.path(kind), self.path(kind).replace(f"/namespaces/{self.namespace}", "")}

        def sent():
            process, since = self._proxied.process, self._proxied.started_at
            alive = process and process.poll() is None
            return not (alive and self.proxy.is_behind(collections, stored, since=since, written=written))

        wait_until(sent, f"the scheduler to be sent a change to a {kind}", interval=0.005)

    def get(self, kind, name):
        return self.plane.api("GET", self.path(kind, name))

    def all(self, kind):
        return self.plane.api("GET", self.path(kind))["items"]

    def patch(self, kind, name, **fields):
        self._write("PATCH", kind, self.path(kind, name) + ("/status" if "status" in fields else ""), fields)

    def delete(self, kind, name, **options):
        self._write("DELETE", kind, self.path(kind, name), {"propagationPolicy": "Background"} | options)

    def workload(self, job):
        """Empty until the Job has one."""
        return next((each for each in self.all("Workload") if each["metadata"]["name"][4:-6] == job), {})

    def patch_workload(self, job, **fields):
        self.patch("Workload", self.until(lambda: self.workload(job))["metadata"]["name"], **fields)

    def pods(self, job):
        return [
            pod for pod in self.all("Pod") if pod["metadata"].get("labels", {}).get("job-name") == job and is_live(pod)
        ]

    def nodes_of(self, job):
        return sorted(pod["spec"]["nodeName"] for pod in self.pods(job) if "nodeName" in pod["spec"])

    def node_of(self, pod):
        return self.get("Pod", pod)["spec"].get("nodeName")

    def events(self, name, reason):
        found = (
            each for each in self.all("Event") if (each["involvedObject"]["name"], each["reason"]) == (name, reason)
        )
        return [event["message"] for event in found]

    def reason(self, job):
        return condition(self.workload(job), "QuotaReserved").get("message", "")

    def finish(self, job, count=None):
        for pod in self.pods(job)[:count]:
            self.kubelets.finish(self.namespace, pod["metadata"]["name"])

    def fail(self, pod):
        """Dated long ago, so that the job controller replaces it without its backoff."""
        name = pod["metadata"]["name"]
        ended = {"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}}
        container = {"name": "main", "image": "none", "imageID": "", "ready": False, "restartCount": 0, "state": ended}
        self.patch("Pod", name, status={"phase": "Failed", "containerStatuses": [container]})

    def restart_apiserver(self):
        self._restarted = True  # it forbids everything until it has loaded the roles
        self.plane.restart_apiserver()

    # Waiting

    def until(self, predicate, what=None):
        def attempt():
            self.scheduler.keep_alive()
            assert not self.violations
            return predicate()

        def described():
            return f"{what() if what else predicate}\n{self._state()}"

        found = wait_until(attempt, described, interval=0.1, progress=lambda: self.scheduler.starts)
        # A write can be read from the API server before the proxy has noted its answer and passed it on.
        writes = self.proxy.writes
        wait_until(lambda: all(write.over for write in writes), "the answers to writes", interval=0.005)
        return found

    def until_equal(self, read, expected):
        self.until(lambda: read() == expected, lambda: f"{expected!r}, but got {read()!r}")

    def until_seen(self, kind):
        """The scheduler has been sent these objects as they are now, whoever wrote them."""
        for each in self.all(kind):
            self._until_sent(kind, each | {"kind": kind})

    def until_running(self, job, pods):
        self.until(lambda: [pod["status"]["phase"] for pod in self.pods(job)] == ["Running"] * pods)
        return self.nodes_of(job)

    def until_waiting(self, job, code):
        return self.until(lambda: (reason := self.reason(job)).startswith(f"{code}:") and reason, lambda: code)

    def until_sound(self):
        """Whole gangs only, nothing overcommitted, and true counts."""
        self.until(lambda: not self._faults(), self._faults)

    def until_quiet(self, seconds):
        """Fails if the scheduler never stops writing."""
        began = time.monotonic()
        self.until(lambda: time.monotonic() > max([began, *(write.at for write in self.proxy.writes)]) + seconds)

    def _faults(self):
        queues, workloads, pods = self.all("ClusterQueue"), self.all("Workload"), self.all("Pod")
        return [
            *checks.broken_gangs(self.all("Job"), workloads, pods),
            *checks.overcommitted_nodes(self.all("Node"), pods),
            *checks.overcommitted_quota(self.all("Cohort"), queues, workloads),
            *checks.false_counts(queues, self.all("LocalQueue"), workloads),
        ]

    def _audit(self, request):
        """Overcommitting is wrong even for a moment, so each write that could do so is checked at once."""
        if request.status == 403 and not self._restarted:
            self.violations.append(f"{request.method} {request.path} is forbidden")
        elif request.is_write and request.succeeded:
            with contextlib.suppress(OSError, HTTPException):  # the API server is restarting
                if request.path.endswith("/binding"):
                    self.violations += checks.overcommitted_nodes(self.all("Node"), self.all("Pod"))
                elif write_kind(request) == "PATCH workloads/status Admitted QuotaReserved":
                    self.violations += checks.overcommitted_quota(
                        *map(self.all, ("Cohort", "ClusterQueue", "Workload"))
                    )

    def _state(self):
        lines = [f"{each['metadata']['name']}: {json.dumps(each.get('status'))}" for each in self.all("Workload")]
        lines += [
            f"{pod['metadata']['name']}: {pod['spec'].get('nodeName')} {pod['status']['phase']}"
            for pod in self.all("Pod")
        ]
        lines += [f"{write_kind(write)} {write.path} {write.status}" for write in self.proxy.writes[-15:]]
        return "\n".join([*lines, self.scheduler.output[-2000:]])

    def _serves_reservations(self):
        """Kueue's own CRDs have none."""
        with contextlib.suppress(ApiError):
            return self.plane.api("GET", self.path("Reservation"))
        return False

    def clear(self):
        """Leave the cluster empty for the next test."""
        self.kubelets.release()
        self.kubelets.down.clear()
        everything = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
        for kind in (kind for kind in _KINDS if kind not in ("Event", "PriorityClass")):
            if kind != "Reservation" or self._serves_reservations():
                self.plane.api("DELETE", self.path(kind), everything)
        with contextlib.suppress(ApiError):
            self.plane.api("DELETE", "/api/v1/namespaces/bayplan-system/configmaps/bayplan-run-times")
        for each in self.all("PriorityClass"):
            if not each["metadata"]["name"].startswith("system-"):
                self.delete("PriorityClass", each["metadata"]["name"])

        def no_pods():
            with contextlib.suppress(ApiError):
                return not self.plane.api("DELETE", self.path("Pod"), everything)["items"]

        wait_until(no_pods, "the pods to go")
        for kind in ("PersistentVolume", "ResourceClaim"):
            wait_until(lambda kind=kind: not self.all(kind), f"each {kind} to go")


def write_kind(request):
    """What tells one step from another, such as `PATCH jobs suspend=True`."""
    parts = request.path.split("/")
    parts = parts[3:] if parts[1] == "api" else parts[4:]
    parts = parts[2:] if parts[0] == "namespaces" else parts
    resource, body = "/".join(parts[::2]), request.json
    if isinstance(body, list):  # a JSON patch
        return f"{request.method} {resource}"
    status = body.get("status", {})
    if resource == "events":
        details = [body["type"]]
    elif resource == "workloads/status":
        true = [each for each in status.get("conditions", ()) if each["status"] == "True"]
        latest = max(true, key=lambda each: datetime.fromisoformat(each["lastTransitionTime"]), default=None)
        # Whether the pods were ready before does not make a later step another.
        details = [each["type"] for each in true if each["type"] != "PodsReady" or each is latest]
        details = [each for each in details if each not in ("Requeued", "bayplan.dev/Facts")]
        details += status.keys() & {"reclaimablePods"}
    elif resource == "pods/status":
        details = [each["type"] for each in status.get("conditions", ())] or list(status)
    elif request.method == "PATCH":
        details = [f"{key}={value}" if isinstance(value, bool) else key for key, value in body.get("spec", {}).items()]
    else:
        details = []
    return " ".join([request.method, resource, *sorted(details)])
