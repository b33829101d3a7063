"""The sandbox's control plane, with what only tests need.

    with ControlPlane() as plane:
        plane.start_controller_manager()
        plane.api("POST", "/api/v1/nodes", node)

Binaries come from $K8S_BIN, or are installed from conda-forge on first use.
`python -m tests.support.controlplane` prints a kubeconfig's path and stays up until interrupted.
"""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

from bayplan.sandbox import controlplane
from bayplan.sandbox.binaries import kubernetes as binaries
from bayplan.sandbox.certificates import Authority
from bayplan.sandbox.controlplane import ApiError
from bayplan.sandbox.processes import free_port

__all__ = ["ApiError", "Authority", "ControlPlane", "binaries", "free_port", "wait_until", "write_kubeconfig"]
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_LONG_AGO = "2020-01-01T00:00:00Z"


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


def write_kubeconfig(path: Path, cluster: dict, user: dict) -> Path:
    return controlplane.write_kubeconfig(path, cluster, user, ControlPlane.context)


class ControlPlane(controlplane.ControlPlane):
    context = "test"
    etcd_port = 0  # plain HTTP, for tests that read etcd's history

    def __init__(self, *apiserver_flags: str) -> None:
        # In memory where there is room, so that the disk's fsync time is not what gets measured.
        roomy = Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 2**30
        super().__init__(*apiserver_flags, parent=Path("/dev/shm") if roomy else None)

    def spawn(self, name, *argv, env=None):
        return super().spawn(name, *argv, env={"KUBECONFIG": str(self.kubeconfig), **(env or {})})

    def install_crds(self, manifests: str) -> None:
        """For the sake of other API servers, one delays each create by 2 s in a CRD's first 5. Here there are none."""
        super().install_crds(manifests)
        for crd in self.api("GET", _CRDS)["items"]:
            conditions = [each | {"lastTransitionTime": _LONG_AGO} for each in crd["status"]["conditions"]]
            if conditions != crd["status"]["conditions"]:
                self.api("PATCH", f"{_CRDS}/{crd['metadata']['name']}/status", {"status": {"conditions": conditions}})

    def restart(self, name: str, *, wait: bool = True) -> None:
        """SIGKILL "etcd" or "kube-apiserver", and start it again with the same ports and data."""
        name = name.removeprefix("kube-")
        self.spawn(name, *self.processes[name].args)
        if wait:
            self.wait_until_ready()

    def restart_apiserver(self) -> None:
        self.restart("kube-apiserver")

    def cpu_seconds(self, name: str) -> float:
        fields = Path(f"/proc/{self.processes[name].pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mebibytes(self, name: str) -> int:
        status = Path(f"/proc/{self.processes[name].pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) // 1024

    def start_controller_manager(self, controllers: str = "job,garbagecollector") -> None:
        self.start_component("controller-manager", f"--controllers={controllers}")

    def start_scheduler(self, *flags: str) -> None:
        """The stock kube-scheduler, with its client rate limit lifted."""
        self.start_component("scheduler", *flags)

    def _etcd_url(self) -> str:
        self.etcd_port = free_port()
        return f"http://127.0.0.1:{self.etcd_port}"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ControlPlane() as plane, contextlib.suppress(KeyboardInterrupt):
        print(plane.kubeconfig, flush=True)
        signal.pause()
