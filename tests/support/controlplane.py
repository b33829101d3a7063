"""A real Kubernetes control plane on loopback: etcd, kube-apiserver and, on request, more.

    with ControlPlane() as plane:
        plane.start_controller_manager()
        plane.api("POST", "/api/v1/nodes", node)

Binaries come from $K8S_BIN, or are installed from conda-forge on first use.
`python -m tests.support.controlplane` prints a kubeconfig's path and stays up until interrupted.
"""

import asyncio
import contextlib
import fcntl
import http.client
import ipaddress
import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

VERSION = "1.34.3"
PACKAGES = [f"kubernetes-server=={VERSION}", f"kubernetes-client=={VERSION}", "etcd"]


def wait_until(predicate, what=None, *, timeout=120, interval=0.05, progress=lambda: None):
    """Return the predicate's first true value. `what` describes the wait; a callable is asked only on failure.

    The timeout begins anew whenever `progress` gives another value.
    """
    deadline, reached = time.monotonic() + timeout, progress()
    while not (value := predicate()):
        if progress() != reached:
            deadline, reached = time.monotonic() + timeout, progress()
        if time.monotonic() > deadline:
            described = what() if callable(what) else what or getattr(predicate, "__qualname__", predicate)
            raise AssertionError(f"waited {timeout} s for {described}")
        time.sleep(interval)
    return value


def binaries() -> Path:
    if given := os.environ.get("K8S_BIN"):
        return Path(given)
    prefix = Path.home() / ".cache" / f"k8s-{VERSION}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            # The folder appears whole or not at all, so an interrupted download is not taken for an install.
            with tempfile.TemporaryDirectory(prefix=f"{prefix.name}.partial-", dir=prefix.parent) as scratch:
                print(f"Installing Kubernetes {VERSION} and etcd into {prefix}", file=sys.stderr, flush=True)
                asyncio.run(_install(Path(scratch)))
                (Path(scratch) / "prefix").rename(prefix)
    return prefix / "bin"


async def _install(scratch: Path) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError

    for pause in (2, 10, 30, None):  # a name lookup or a download fails now and then
        try:
            records = await rattler.solve(
                ["conda-forge"],
                PACKAGES,
                gateway=rattler.Gateway(cache_dir=scratch / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, scratch / "prefix", cache_dir=scratch / "packages", show_progress=False)
        except (GatewayError, InstallerError):
            if pause is None:
                raise
            await asyncio.sleep(pause)
        else:
            return


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_kubeconfig(path: Path, cluster: dict, user: dict) -> Path:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.write_text(json.dumps(config))
    return path


class Authority:
    """A throwaway certificate authority that keeps its files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "test-ca")])
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        extensions = [x509.BasicConstraints(ca=True, path_length=None), signs_certificates]
        self.certificate, _ = self._write("ca", self._name, self._key, extensions, critical=True)

    def issue(self, name: str, groups=(), hosts=()) -> tuple[Path, Path]:
        """The certificate and key files of a user or, given hosts, of a server on loopback."""
        subject = [x509.NameAttribute(NameOID.COMMON_NAME, name)]
        subject += [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        addresses = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *map(x509.DNSName, hosts)]
        extensions = [x509.SubjectAlternativeName(addresses)] if hosts else []
        return self._write(name, x509.Name(subject), ec.generate_private_key(ec.SECP256R1()), extensions)

    def _write(self, name, subject, key, extensions, critical=False):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = (
            x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + 30 * day)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical)
        pem = serialization.Encoding.PEM
        certificate_file, key_file = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        certificate_file.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        key_file.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        )
        return certificate_file, key_file


class ApiError(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"{status}: {body[:600]}")
        self.status = status


class ControlPlane:
    def __init__(self, *apiserver_flags: str) -> None:
        self.bin = binaries()
        # In memory where there is room, so that the disk's fsync time is not what gets measured.
        roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 2**30
        self.dir = Path(tempfile.mkdtemp(prefix="cp-", dir="/dev/shm" if roomy else None))
        self.port, self.token = 0, secrets.token_hex(16)
        self.kubeconfig = self.dir / "kubeconfig"
        self.authority = Authority(self.dir)
        self.ca = self.authority.certificate
        self.serving = self.authority.issue("apiserver", hosts=["localhost"])
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._flags = apiserver_flags
        self._tls = ssl.create_default_context(cafile=self.ca)
        self._connections: dict[int, tuple[http.client.HTTPSConnection, float]] = {}  # by thread, with last use

    def __enter__(self) -> "ControlPlane":
        try:
            # Another process can take a port between its choice and its use.
            if not any(self._boot() for _ in range(3)):
                raise RuntimeError(f"no control plane:\n{self.log('etcd')[-1000:]}\n{self.log('apiserver')[-2000:]}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_all()
        shutil.rmtree(self.dir, ignore_errors=True)

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def cluster(self) -> dict:
        """The `cluster` entry of a kubeconfig."""
        return {"server": self.url, "certificate-authority": str(self.ca)}

    def spawn(self, name: str, *argv: object, env: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        """Start a process that ends with the control plane. Its output goes to `log(name)`."""
        if name in self.processes:
            self.stop(name)
        with (self.dir / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [str(argument) for argument in argv],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "KUBECONFIG": str(self.kubeconfig), **(env or {})},
            )
        return self.processes[name]

    def stop(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def restart_apiserver(self) -> None:
        self.spawn("apiserver", *self.processes["apiserver"].args)
        wait_until(self._ready, lambda: f"kube-apiserver:\n{self.log('apiserver')[-2000:]}", interval=0.2)

    def log(self, name: str) -> str:
        return (self.dir / f"{name}.log").read_text(errors="replace")

    def cpu_seconds(self, name: str) -> float:
        fields = Path(f"/proc/{self.processes[name].pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mebibytes(self, name: str) -> int:
        status = Path(f"/proc/{self.processes[name].pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) // 1024

    def start_controller_manager(self, controllers: str = "job,garbagecollector") -> None:
        self._start_component("controller-manager", f"--controllers={controllers}")

    def start_scheduler(self, *flags: str) -> None:
        """The stock kube-scheduler, with its client rate limit lifted."""
        self._start_component("scheduler", *flags)

    def kubectl(self, *arguments: object, stdin: str | None = None) -> str:
        words = [str(argument) for argument in arguments]
        command = [self.bin / "kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir}/cache", *words]
        done = subprocess.run(command, input=stdin, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(words)}: {done.stderr[-1500:]}")
        return done.stdout

    def install_crds(self, manifests: str) -> None:
        self.kubectl("apply", "--server-side", "-f", "-", stdin=manifests)

        def established(crd):
            conditions = crd["status"].get("conditions") or ()
            return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)

        crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        wait_until(lambda: all(map(established, self.api("GET", crds)["items"])), "the CRDs to be established")

    def api(self, method: str, path: str, body=None):
        """One JSON request as an admin, from any thread. PATCH is a merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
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

    def _start_component(self, name: str, *flags: str) -> None:
        common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=50000", "--kube-api-burst=50000"]
        self.spawn(name, self.bin / f"kube-{name}", f"--kubeconfig={self.kubeconfig}", *common, *flags)

    def _stop_all(self) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)
        while self._connections:
            self._connections.popitem()[1][0].close()

    def _boot(self) -> bool:
        self._stop_all()
        self.port = free_port()
        client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        etcd = self.spawn(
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
        apiserver = self.spawn(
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
        write_kubeconfig(self.kubeconfig, self.cluster, {"token": self.token})

        def died():
            return etcd.poll() is not None or apiserver.poll() is not None

        wait_until(lambda: died() or self._ready(), lambda: self.log("apiserver")[-2000:], timeout=180, interval=0.2)
        return not died()

    def _ready(self) -> bool:
        try:
            self.api("GET", "/readyz")
            self.api("GET", "/api/v1/namespaces/default")
        except (OSError, http.client.HTTPException, ApiError):
            return False
        return True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ControlPlane() as plane, contextlib.suppress(KeyboardInterrupt):
        print(plane.kubeconfig, flush=True)
        signal.pause()
