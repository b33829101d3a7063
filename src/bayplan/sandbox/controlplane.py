"""A real Kubernetes control plane on loopback: etcd, kube-apiserver and, on request, the controllers."""

import http.client
import json
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from bayplan.objects.bodies import holds
from bayplan.objects.kinds import DEFINITION
from bayplan.sandbox.binaries import kubernetes
from bayplan.sandbox.certificates import Authority
from bayplan.sandbox.errors import SandboxError
from bayplan.sandbox.processes import EndedError, Processes, free_port

_ATTEMPTS = 10


def write_kubeconfig(path: Path, cluster: Mapping[str, object], user: Mapping[str, object], name: str) -> Path:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.write_text(json.dumps(config))
    return path


def on_free_ports(start: Callable[[], None]) -> None:
    """Run a start that picks its ports, and again if another process took one between its choice and its use."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return start()
        except EndedError as error:
            if not (error.lost_its_port and attempts_left):
                raise
    return None


class ApiError(SandboxError):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"{status}: {body[:600]}")
        self.status = status
        self.message: str = json.loads(body).get("message", body) if body.startswith("{") else body


class ControlPlane(Processes):
    context = "bayplan-sandbox"

    def __init__(self, *apiserver_flags: str, parent: Path | None = None) -> None:
        self.bin = kubernetes()
        super().__init__(parent)
        self.port, self.token = 0, secrets.token_hex(16)
        self.kubeconfig = self.dir / "kubeconfig"
        self.authority = Authority(self.dir)
        self.ca = self.authority.certificate
        self.serving = self.authority.issue("apiserver", hosts=["localhost"])
        self._flags = apiserver_flags
        self._tls = ssl.create_default_context(cafile=self.ca)
        self._connections: dict[int, tuple[http.client.HTTPSConnection, float]] = {}  # by thread, with last use

    def __enter__(self) -> Self:
        try:
            on_free_ports(self._boot)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def cluster(self) -> dict[str, str]:
        """The `cluster` entry of a kubeconfig."""
        return {"server": self.url, "certificate-authority": str(self.ca)}

    def start_component(self, name: str, *flags: str) -> None:
        """`controller-manager` or `scheduler`, with no listener and no limit on its rate of requests."""
        common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=50000", "--kube-api-burst=50000"]
        self.spawn(name, self.bin / f"kube-{name}", f"--kubeconfig={self.kubeconfig}", *common, *flags)

    def stop_all(self) -> None:
        super().stop_all()
        while self._connections:
            self._connections.popitem()[1][0].close()

    def kubectl(self, *arguments: object, stdin: str | None = None) -> str:
        words = [str(argument) for argument in arguments]
        access = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir}/cache"]
        done = self.run(self.bin / "kubectl", *access, *words, stdin=stdin)
        if done.returncode:
            raise SandboxError(f"kubectl {' '.join(words)}: {done.stderr[-1500:]}")
        return done.stdout

    def install_crds(self, manifests: str) -> None:
        """Apply manifests, and wait until the kinds that they define are served."""
        self.kubectl("apply", "--server-side", "-f", "-", stdin=manifests)
        crds = partial(self.api, "GET", DEFINITION.path())
        self.wait_for(lambda: all(holds(crd, "Established") for crd in crds()["items"]), "apiserver")

    def api(self, method: str, path: str, body: object = None, content_type: str = "") -> Any:
        """One JSON request as an admin, from any thread. PATCH is a merge patch by default."""
        kind = content_type or ("application/merge-patch+json" if method == "PATCH" else "application/json")
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        connection, last_used = self._connections.pop(threading.get_ident(), (None, 0))
        connection = connection or http.client.HTTPSConnection("127.0.0.1", self.port, context=self._tls, timeout=60)
        if time.monotonic() - last_used > 30:  # the server drops idle connections
            connection.close()
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            data = response.read()
        except BaseException:
            connection.close()
            raise
        self._connections[threading.get_ident()] = connection, time.monotonic()
        if response.status >= 400:
            raise ApiError(response.status, data.decode(errors="replace"))
        return json.loads(data) if data.startswith(b"{") else data.decode()

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            try:
                # A stranger that took the port may never answer, so the handshake is given little time.
                with socket.create_connection(("127.0.0.1", self.port), timeout=1) as probe:
                    self._tls.wrap_socket(probe, server_hostname="127.0.0.1").close()
                self.api("GET", "/readyz")
                self.api("GET", "/api/v1/namespaces/default")
            except (OSError, http.client.HTTPException, ApiError):
                return False
            return True

        self.wait_for(ready, "apiserver", "etcd")

    def _etcd_url(self) -> str:
        """etcd asks nobody who they are, so it listens on a socket in the private folder. The name needs a port."""
        return "unix://etcd:1"

    def _boot(self) -> None:
        self.stop_all()
        for stale in (*self.dir.glob("*.log"), *self.dir.glob("etcd:*")):  # of an attempt that lost its port
            stale.unlink()
        self.port = free_port()
        client, peer = self._etcd_url(), "unix://etcd:2"
        self.spawn(
            "etcd",
            self.bin / "etcd",
            f"--data-dir={self.dir}/etcd-{self.port}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        _, signing_key = self.authority.issue("service-accounts")
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.spawn(
            "apiserver",
            self.bin / "kube-apiserver",
            f"--etcd-servers={client}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.serving[0]}",
            f"--tls-private-key-file={self.serving[1]}",
            f"--client-ca-file={self.ca}",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=127.200.0.0/24",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-account-issuer=https://localhost",
            # No controller here makes service accounts or lifts the not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._flags,
        )
        write_kubeconfig(self.kubeconfig, self.cluster, {"token": self.token}, self.context)
        self.wait_until_ready()
