"""A pod's container as a kubelet would start it, with this interpreter and checkout standing for the image.

It has a read-only root of its own that holds only those and its volumes, the pod's user, no capabilities, and a token
that is bound to the pod. It shares the network of the thread that starts it, so use `isolated_plane()`.
"""

import os
import shlex
import socket
import socketserver
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path

import bayplan
from tests.support.scheduler import BAYPLAN

IMAGE = ["/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, Path(bayplan.__file__).parents[1]]
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def token_of(plane, pod):
    meta = pod["metadata"]
    bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": meta["name"]}}
    path = f"/api/v1/namespaces/{meta['namespace']}/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
    return plane.api("POST", path, {"spec": bound})["status"]["token"]


def start_container(plane, pod, host=None, container=None, *, command=None):
    """`host` gives the folder that stands for each host path, or for /proc a process in the node's PID namespace.

    `container` is a name, where there are several. Returns the name that the plane knows the process by.
    """
    meta, spec = pod["metadata"], pod["spec"]
    name = "-".join(filter(None, (meta["name"], container, command and "command")))
    (container,) = (each for each in spec["containers"] if container in (None, each["name"]))
    assert not any(spec.get(shared) for shared in ("hostPID", "hostIPC", "hostNetwork", "shareProcessNamespace"))
    of_pod = plane.dir / f"pod-{meta['uid']}"
    of_pod.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=of_pod))
    mounts = [(path, path, True) for path in IMAGE if Path(path).exists()]
    # Unless the pod opts out, the API server's ServiceAccount plugin adds this.
    if spec.get("automountServiceAccountToken", True):
        mounts.append((_account(plane, pod, folder / "account"), _ACCOUNT, True))
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    for mount in container["volumeMounts"]:
        source = _source(plane, pod, volumes[mount["name"]], of_pod / mount["name"], host)
        mounts.append((source, mount["mountPath"], mount.get("readOnly")))
    root = _filled(folder / "root", {})
    _filled(root / "dev", {})
    steps = [["mount", "-n", "--bind", root, root]]
    for device in ("/dev/null", "/dev/urandom"):
        steps += [["touch", f"{root}{device}"], ["mount", "-n", "--bind", device, f"{root}{device}"]]
    # The checkout may lie under a volume's path, such as /tmp, so the outer mount goes first.
    for source, target, read_only in sorted(mounts, key=lambda mount: Path(mount[1]).parts):
        inside = f"{root}{target}"
        procfs = ["nsenter", f"--target={source}", "--pid", "mount", "-n", "-t", "proc", "proc", inside]
        steps += [["mkdir", "-p", inside], procfs if type(source) is int else ["mount", "-n", "--bind", source, inside]]
        steps += [["mount", "-n", "-o", "remount,bind,ro", inside]] if read_only else []
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    user = spec["securityContext"] | container["securityContext"]
    environment = {
        "HOME": "/nonexistent",
        "OPENBLAS_NUM_THREADS": 1,
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": plane.port,
    }
    for each in container.get("env", ()):
        environment[each["name"]] = reduce(dict.get, each["valueFrom"]["fieldRef"]["fieldPath"].split("."), pod)
    confined = ["setpriv", f"--reuid={user['runAsUser']}", f"--regid={user.get('runAsGroup', 0)}", "--clear-groups"]
    confined += ["--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
    confined += ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
    steps += [
        ["mount", "-n", "-o", "remount,bind,ro", root],
        ["exec", "chroot", root, *confined, *(command or [BAYPLAN, *container["args"]])],
    ]
    script = "\n".join(["set -e", "umask 022", *(shlex.join(map(str, step)) for step in steps)])
    path = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/usr/bin"}
    plane.spawn(name, "unshare", "--mount", "--propagation=private", "sh", "-c", script, env=path)
    return name


def _account(plane, pod, folder):
    return _filled(folder, {"token": token_of(plane, pod), "ca.crt": plane.ca.read_text()})


def _source(plane, pod, volume, folder, host):
    if "hostPath" in volume:
        return host[volume["hostPath"]["path"]]
    if folder.exists():  # another container has it too
        return folder
    if "projected" in volume:
        token, authority = volume["projected"]["sources"]
        assert (token["serviceAccountToken"]["path"], authority["configMap"]["name"]) == ("token", "kube-root-ca.crt")
        return _account(plane, pod, folder)
    if "emptyDir" in volume:
        return _filled(folder, {}, 0o777)
    namespace = pod["metadata"]["namespace"]
    config_map = plane.api("GET", f"/api/v1/namespaces/{namespace}/configmaps/{volume['configMap']['name']}")
    return _filled(folder, config_map["data"])


def _filled(folder, files, mode=0o755):
    folder.mkdir()
    folder.chmod(mode)
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o644)
    return folder


@contextmanager
def forwarding(address, port):
    """What kube-proxy does for a Service's address, which on a test's control plane is on loopback."""

    def pump(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as backend:
                threading.Thread(target=pump, args=(backend, self.request), daemon=True).start()
                pump(self.request, backend)

    with socketserver.ThreadingTCPServer(address, Forwarder) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
