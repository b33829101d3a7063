"""A stand-in for an installed Kueue: its parts in the cluster, and a controller that lives while it has replicas.

The controller admits nothing. It renews the lease, lets every request through its webhooks, and converts v1beta1.
"""

import base64
import json
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bayplan.frontends.kueue.v1beta1 import upgrade
from tests.support.controlplane import ApiError
from tests.support.jobs import GPU, kueue_configuration
from tests.support.queues import V1BETA2

GROUP = "kueue.x-k8s.io"
IN_USE = f"{GROUP}/resource-in-use"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CONVERTED = [f"{CRDS}/{plural}.{GROUP}" for plural in ("clusterqueues", "localqueues", "cohorts", "workloads")]
DEPLOYMENT = "/apis/apps/v1/namespaces/kueue-system/deployments/kueue-controller-manager"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases/c1f6bfd2.{GROUP}"
API_SERVICE = f"/apis/apiregistration.k8s.io/v1/apiservices/v1beta2.visibility.{GROUP}"
WEBHOOKS = [
    f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/kueue-{kind}-webhook-configuration"
    for kind in ("mutating", "validating")
]


def put(plane, path, **fields):
    collection, _, name = path.rpartition("/")
    return plane.api("POST", collection, fields | {"metadata": fields.get("metadata", {}) | {"name": name}})


def lease_spec(holder="kueue-controller-manager-6b9f-x2x7v_0c1d", seconds=15):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}


class _Webhooks(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        review["response"] = {"uid": request["uid"], "allowed": True, "result": {"status": "Success"}}
        if version := request.get("desiredAPIVersion"):
            convert = upgrade if version == V1BETA2 else lambda body: body | {"apiVersion": version}
            review["response"]["convertedObjects"] = [convert(body) for body in request["objects"]]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass


class Kueue:
    def __init__(self, plane, **configuration):
        self._plane, self._configuration = plane, kueue_configuration(**configuration)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Webhooks)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*plane.serving)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._ending = threading.Event()
        self._controller = threading.Thread(target=self._lead, daemon=True)
        self.hanging = False  # it goes on even with no replicas

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._install()
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._controller.join()

    @property
    def alive(self):
        return self._controller.is_alive()

    def _lead(self):
        while not self._ending.wait(0.2) and (self.hanging or self._plane.api("GET", DEPLOYMENT)["spec"]["replicas"]):
            self._plane.api("PATCH", LEASE, {"spec": lease_spec(seconds=60)})
        self._server.shutdown()
        self._server.server_close()
        # As after a crash, the lease is left to lapse.
        self._plane.api("PATCH", LEASE, {"spec": lease_spec(seconds=1)})

    def _address(self, path):
        bundle = base64.b64encode(self._plane.ca.read_bytes()).decode()
        return {"url": f"https://127.0.0.1:{self._server.server_port}/{path}", "caBundle": bundle}

    def _install(self):
        plane = self._plane
        put(plane, "/api/v1/namespaces/kueue-system")
        data = {"controller_manager_config.yaml": json.dumps(self._configuration)}
        put(plane, "/api/v1/namespaces/kueue-system/configmaps/kueue-manager-config", data=data)
        arguments = ["--config=/controller_manager_config.yaml", "--feature-gates=LendingLimit=false"]
        pod = {
            "containers": [{"name": "manager", "image": "none", "args": arguments}],
            "volumes": [{"name": "manager-config", "configMap": {"name": "kueue-manager-config"}}],
        }
        labels = {"control-plane": "controller-manager"}
        template = {"metadata": {"labels": labels}, "spec": pod}
        put(plane, DEPLOYMENT, spec={"replicas": 2, "selector": {"matchLabels": labels}, "template": template})
        put(plane, LEASE, spec=lease_spec(seconds=60))
        # Its Service does not exist, so the API server has no address to call.
        visibility = {"group": f"visibility.{GROUP}", "version": "v1beta2", "insecureSkipTLSVerify": True}
        service = {"namespace": "kueue-system", "name": "kueue-visibility-server"}
        put(
            plane,
            API_SERVICE,
            spec=visibility | {"service": service, "groupPriorityMinimum": 100, "versionPriority": 100},
        )
        targets = [("", "pod"), ("batch", "job"), *((GROUP, k) for k in ("clusterqueue", "resourceflavor", "workload"))]
        for path, letter, operations in zip(WEBHOOKS, "mv", (["CREATE"], ["CREATE", "UPDATE"]), strict=True):
            hooks = [
                {
                    "name": f"{letter}{kind}.kb.io",
                    "admissionReviewVersions": ["v1"],
                    "sideEffects": "None",
                    "failurePolicy": "Fail",
                    "clientConfig": self._address(kind),
                    "rules": [
                        {
                            "apiGroups": [group],
                            "apiVersions": ["*"],
                            "operations": operations,
                            "resources": [f"{kind}s"],
                        }
                    ],
                }
                for group, kind in targets
            ]
            put(plane, path, webhooks=hooks)
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": self._address("convert")}
        for path in CONVERTED:
            store_as(plane, path, "v1beta2", conversion={"strategy": "Webhook", "webhook": webhook})


def store_as(plane, crd, version, **spec):
    """Gives the CRD a v1beta1 where it has none."""
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = {"v1beta1": {"name": "v1beta1", "served": True, "schema": anything, "subresources": {"status": {}}}}
    versions |= {each["name"]: each for each in plane.api("GET", crd)["spec"]["versions"]}
    spec["versions"] = [each | {"storage": name == version} for name, each in versions.items()]
    plane.api("PATCH", crd, {"spec": spec})


def true_condition(kind):
    return {"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}


def apply_status(plane, workload, manager, status):
    """As Kueue's library writes the Workload at that path."""
    body = {"apiVersion": V1BETA2, "kind": "Workload", "metadata": {"name": workload.rpartition("/")[2]}}
    path = f"{workload}/status?fieldManager={manager}&force=true"
    return plane.api("PATCH", path, body | {"status": status}, "application/apply-patch+yaml")


def admit_by_put(plane, workload, gpus):
    """With the verb and the field manager of bayplan's first release."""
    grant = {"name": "main", "count": 1, "flavors": {GPU: "a"}, "resourceUsage": {GPU: str(gpus)}}
    now = {"lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    status = {
        "admission": {"clusterQueue": "team", "podSetAssignments": [grant]},
        "conditions": [true_condition(kind) | now for kind in ("QuotaReserved", "Admitted")],
    }
    plane.api("PUT", f"{workload}/status?fieldManager=bayplan", plane.api("GET", workload) | {"status": status})


def owners_of(workload, field):
    entries = workload["metadata"]["managedFields"]
    return {each["manager"] for each in entries if f"f:{field}" in each["fieldsV1"].get("f:status", {})}


def exists(plane, path):
    try:
        return bool(plane.api("GET", path))
    except ApiError as error:
        if error.status != 404:
            raise
        return False
