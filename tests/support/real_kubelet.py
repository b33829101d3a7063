"""A real kubelet on a made-up machine, with a runtime that runs nothing.

    with isolated_plane() as plane, Kubelet(plane, machine, config, {"nvidia.com/gpu": [0, 0, 1, 1]}) as node:
        node.create(pod)  # -> {"admitted": True, "reason": None, "cpusets": {...}, "deviceNUMA": {...}}
        node.delete(pod["metadata"]["name"])

`machine` is described in machines.py and `config` is a KubeletConfiguration. Several kubelets with different names
can share a plane. Each gets its own mount, PID, UTS and IPC namespaces, in which the root filesystem, /sys and the
cgroups are read-only and the kernel tunables are plain files.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from tests.support import machines
from tests.support.controlplane import ApiError, ControlPlane, binaries, wait_until
from tests.support.kubelet_stubs import DevicePlugin, Runtime, allocatable_resources, list_pod_resources

BAYPLAN = Path(sys.executable).with_name("bayplan")
CLONE_NEWNET = 0x40000000

# Nothing here bears on admission: it keeps the kubelet off the host and makes it report promptly.
BASE_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "enableServer": False,
    "healthzPort": 0,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "failSwapOn": False,
    "resolvConf": "",
    "clusterDNS": ["127.0.0.1"],
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "localStorageCapacityIsolation": False,
    "imageGCHighThresholdPercent": 100,
    "containerLogMonitorInterval": "1h",
    "nodeStatusUpdateFrequency": "2s",
    "cpuManagerReconcilePeriod": "1s",
}
# The kubelet's own memory default, without the disk thresholds that a full host disk would trip.
EVICTION = {"evictionHard": {"memory.available": "100Mi"}}
TUNABLES = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
    "kernel/pid_max": 4194304,
    "kernel/threads-max": 4194304,
    "net/core/somaxconn": 4096,
    "kernel/osrelease": os.uname().release,
    "kernel/random/boot_id": "00000000-0000-4000-8000-000000000000",
}

# Runs as PID 1 of the new namespaces: sh -c FENCE - FOLDER NAME COMMAND...
FENCE = """
set -e
dir=$1 name=$2; shift 2
echo "$name" > /proc/sys/kernel/hostname
for tree in devices/system/cpu devices/system/node kernel/mm/hugepages; do
    mount -n --bind "$dir/sys/$tree" "/sys/$tree"
done
for file in cpuinfo meminfo sys; do mount -n --bind "$dir/proc/$file" "/proc/$file"; done
mount -n --bind "$dir/hosts" /etc/hosts
mount -n --bind "$dir/kmsg" /dev/kmsg
for target in / /sys /sys/fs/cgroup $(findmnt -rno TARGET -t cgroup,cgroup2); do
    mount -n -o remount,bind,ro "$target"
done
for target in /var/lib /var/log /run; do mount -n -t tmpfs test "$target"; done
mkdir /var/lib/kubelet
mount -n --bind "$dir/root" /var/lib/kubelet
exec "$@"
"""


@contextmanager
def isolated_plane():
    """A control plane where there is only loopback, as there is for all that this thread starts meanwhile.

    Skips the test where that cannot be had. No other control plane can be reached from inside.
    """
    if sys.platform != "linux" or os.geteuid() or not all(map(shutil.which, ("unshare", "mount", "findmnt", "ip"))):
        pytest.skip("a real kubelet needs Linux, root, and the programs unshare, mount, findmnt and ip")
    binaries()  # inside there is no network to fetch them over
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as home:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip(f"a real kubelet needs namespaces of its own: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            with ControlPlane() as plane:
                yield plane
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


class Kubelet:
    def __init__(
        self,
        plane: ControlPlane,
        machine: dict,
        config: dict | None = None,
        devices: dict[str, list[int | None]] | None = None,
        name: str = "node",
        namespace: str = "default",
        verbosity: int = 1,
        flags: Sequence[str] = (),
        subfolder: str = "",
    ) -> None:
        self.plane, self.machine, self.devices = plane, machine, devices or {}
        self.config = {**BASE_CONFIG, **EVICTION, **(config or {})}
        self.name, self.namespace, self._verbosity = name, namespace, verbosity
        self._subfolder = subfolder  # of /var/lib/kubelet, to be the --root-dir
        self.flags = [*flags, f"--root-dir=/var/lib/kubelet/{subfolder}"]  # read at each start
        self.plugins: dict[str, DevicePlugin] = {}
        self._process, self._pods = f"kubelet-{name}", f"/api/v1/namespaces/{namespace}/pods"
        self._cleanup, self.api = ExitStack(), plane.api

    def __enter__(self) -> "Kubelet":
        if Path("/proc/thread-self/net/route").read_text().splitlines()[1:]:
            raise RuntimeError("a test's kubelet must have no route out: use isolated_plane()")
        try:
            self._prepare()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start_agent(self, kubeconfig: Path | None = None) -> str:
        """Run `bayplan agent` for this node. Returns the name that the plane knows the process by."""
        name = f"agent-{self.name}"
        places = f"--sysfs={self.sysfs}", f"--kubelet-dir={self.root}", f"--kubelet-config={self.config_file}"
        access = f"--kubeconfig={kubeconfig or self.plane.kubeconfig}"
        self.plane.spawn(name, BAYPLAN, "agent", f"--node-name={self.name}", *places, access)
        self._cleanup.callback(lambda: name in self.plane.processes and self.plane.stop(name))
        return name

    @property
    def pid(self) -> int:
        parent = self.plane.processes[self._process].pid
        return int(Path(f"/proc/{parent}/task/{parent}/children").read_text())

    def log(self) -> str:
        return self.plane.log(self._process)

    def restart(self) -> None:
        """Kill the kubelet and start it again; containers and checkpoints stay."""
        self._stop()
        self._start()

    def create(self, pod: dict) -> dict:
        """Create a pod on this node and return its verdict."""
        self.api("POST", self._pods, {**pod, "spec": {**pod["spec"], "nodeName": self.name}})
        return self.verdict(pod["metadata"]["name"])

    def pod(self, name: str) -> dict | None:
        try:
            return self.api("GET", f"{self._pods}/{name}")
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def verdict(self, name: str) -> dict:
        """Wait until a bound pod is rejected or all its containers have started, and say what each got."""

        def settled() -> dict | None:
            pod = self.pod(name)
            return pod if pod and pod["status"]["phase"] in ("Running", "Failed") else None

        pod = self._wait(f"a verdict on {name}", settled)
        uid, admitted = pod["metadata"]["uid"], pod["status"]["phase"] == "Running"
        given = self.runtime.given[uid] if admitted else {}
        exclusive = self.checkpoint("cpu_manager_state").get("entries", {}).get(uid, {}) if admitted else {}
        if any(given[container]["cpus"] != cpus for container, cpus in exclusive.items()):
            raise RuntimeError(f"{name}: the checkpoint says {exclusive} but the runtime was given {given}")
        verdict = {"admitted": admitted, "reason": pod["status"].get("reason"), "cpusets": exclusive, "deviceNUMA": {}}
        for container, got in given.items():
            for resource, plugin in self.plugins.items():
                if ids := got["env"].get(plugin.slug):
                    nodes = (plugin.devices[device] for device in ids.split(","))
                    verdict["deviceNUMA"].setdefault(container, {})[resource] = sorted(
                        node for node in nodes if node is not None
                    )
        if self.config.get("memoryManagerPolicy") == "Static":
            verdict["memoryNUMA"] = {c: machines.parse_cpulist(got["mems"]) for c, got in given.items() if got["mems"]}
        return verdict

    def delete(self, name: str) -> None:
        """Delete a pod gracefully and wait until the kubelet has let go of it."""
        uid = self.api("DELETE", f"{self._pods}/{name}")["metadata"]["uid"]
        self._wait(f"{name} to go", lambda: self.pod(name) is None)
        self._wait(
            f"the resources of {name} to be freed",
            lambda: (
                uid not in self.checkpoint("cpu_manager_state").get("entries", {})
                and all((p["namespace"], p["name"]) != (self.namespace, name) for p in self.pod_resources())
            ),
        )

    def finish(self, name: str) -> None:
        """Make a pod's containers exit with status 0."""
        self.runtime.finish(self.api("GET", f"{self._pods}/{name}")["metadata"]["uid"])

    def checkpoint(self, name: str) -> dict:
        return json.loads((self.root / self._subfolder / name).read_text())

    def pod_resources(self) -> list[dict]:
        return list_pod_resources(self.pod_resources_socket)

    def allocatable(self) -> dict:
        return allocatable_resources(self.pod_resources_socket)

    def _wait(self, what: str, check: Callable[[], Any]) -> Any:
        def done():
            assert self.plane.processes[self._process].poll() is None, f"the kubelet ended:\n{self.log()[-3000:]}"
            return check()

        return wait_until(done, lambda: f"{what}\n{self.log()[-3000:]}", interval=0.1)

    def _is_plain_init(self, namespace: str, pod: str, container: str) -> bool:
        spec = self.api("GET", f"/api/v1/namespaces/{namespace}/pods/{pod}")["spec"]
        return any(
            c["name"] == container and c.get("restartPolicy") != "Always" for c in spec.get("initContainers", [])
        )

    def _prepare(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="k-", dir=self.plane.dir))
        self._cleanup.callback(shutil.rmtree, self.dir, ignore_errors=True)
        self.sysfs, self.root, self.config_file = self.dir / "sys", self.dir / "root", self.dir / "config.json"
        self.pod_resources_socket = self.root / self._subfolder / "pod-resources" / "kubelet.sock"
        self.root.mkdir()
        machines.write_sysfs(self.machine, self.sysfs)
        machines.write_procfs(self.machine, self.dir / "proc")
        for name, value in TUNABLES.items():
            path = self.dir / "proc/sys" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        (self.dir / "hosts").write_text(f"127.0.0.1 localhost {self.name}\n")
        (self.dir / "kmsg").touch()
        self.runtime = Runtime(self.dir / "cri.sock", self._is_plain_init)
        self._cleanup.callback(self.runtime.close)
        self.config_file.write_text(
            json.dumps({**self.config, "containerRuntimeEndpoint": f"unix://{self.runtime.socket}"}, indent=1)
        )
        try:
            self.api("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        except ApiError as error:
            if error.status != 409:
                raise
        self._cleanup.callback(self._leave)

    def _start(self) -> None:
        folder = self.root / "device-plugins"
        for socket in (folder / "kubelet.sock", self.pod_resources_socket):
            socket.unlink(missing_ok=True)
        self.plane.spawn(
            self._process,
            "unshare",
            "--mount",
            "--propagation=private",
            "--pid",
            "--uts",
            "--ipc",
            "--mount-proc",
            "--kill-child",
            "sh",
            "-c",
            FENCE,
            "-",
            self.dir,
            self.name,
            self.plane.bin / "kubelet",
            f"--config={self.config_file}",
            f"--kubeconfig={self.plane.kubeconfig}",
            f"--hostname-override={self.name}",
            "--housekeeping-interval=1m",
            f"--v={self._verbosity}",
            *self.flags,
        )
        # A starting kubelet empties the plugin folder, so plugins come after it.
        self._wait("its sockets", lambda: (folder / "kubelet.sock").exists() and self.pod_resources_socket.exists())
        for resource, numa in self.devices.items():
            self.plugins[resource] = DevicePlugin(folder, resource, numa)
            self.plugins[resource].register()
        self._wait("the node to be ready", self._ready)

    def _ready(self) -> bool:
        with suppress(ApiError):
            status = self.api("GET", f"/api/v1/nodes/{self.name}")["status"]
            return any(c["type"] == "Ready" and c["status"] == "True" for c in status["conditions"]) and all(
                status["allocatable"].get(r) == str(len(numa)) for r, numa in self.devices.items()
            )
        return False

    def _stop(self) -> None:
        if self._process in self.plane.processes:
            self.plane.stop(self._process)
        while self.plugins:
            self.plugins.popitem()[1].close()

    def _leave(self) -> None:
        self._stop()
        with suppress(ApiError, OSError):
            self.api("DELETE", f"{self._pods}?gracePeriodSeconds=0&fieldSelector=spec.nodeName%3D{self.name}")
            self.api("DELETE", f"/api/v1/nodes/{self.name}")
