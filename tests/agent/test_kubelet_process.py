"""The configuration in force, as the DaemonSet's reader learns it from a node's /proc and folders."""

import json
import os
import time
from pathlib import PurePosixPath

import pytest

from bayplan.agent.kubelet_process import Host
from bayplan.objects.errors import FieldError
from bayplan.plugins.numa.objects.config import setup_of
from bayplan.plugins.numa.objects.facts import UnknownConfigError
from bayplan.plugins.numa.objects.layers import flags_of, k3s_flags, with_drop_ins, with_flags
from tests.support.numa import machine

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
RESTRICTED, NONE = (f"{HEADER}topologyManagerPolicy: {policy}\n" for policy in ("restricted", "none"))
K3S = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"


def node(root, command, files, *others):
    """Each of `others` is a command, its user, and its pids from the outermost namespace in."""
    for pid, (line, user, pids) in enumerate([(command, 0, "1"), *others], 1):
        cmdline = line if "k3s" in line else line.replace(" ", "\0")  # k3s overwrites its own with a title
        status = f"Name:\tx\nUid:\t{user}\t{user}\t{user}\t{user}\nNSpid:\t{pids}\nNSpgid:\t1\n"
        files = files | {f"/proc/{pid}/cmdline": f"{cmdline}\0", f"/proc/{pid}/status": status}
    for name, text in files.items():
        (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        (root / name[1:]).write_bytes(text.encode())
    return Host(root / "proc", {PurePosixPath("/", each): root / each for each in ("etc", "home", "var/lib")})


def policy(host):
    return setup_of(host.only_kubelet().config(time.time_ns()), machine()).policies.topology


LAYOUTS = {
    "kubeadm": ("/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml", {"/var/lib/kubelet/config.yaml": RESTRICTED}),
    "EKS": (
        "kubelet --config=/etc/kubernetes/kubelet/config.json --config-dir=/etc/kubernetes/kubelet/config.json.d",
        {
            "/etc/kubernetes/kubelet/config.json": json.dumps({"kind": "KubeletConfiguration"}, indent="\t"),
            "/etc/kubernetes/kubelet/config.json.d/00-nodeadm.conf": RESTRICTED,
        },
    ),
    "GKE": (
        "/home/kubernetes/bin/kubelet --v=2 --config /home/kubernetes/kubelet-config.yaml",
        {"/home/kubernetes/kubelet-config.yaml": RESTRICTED, "/var/lib/kubelet/config.yaml": NONE},
    ),
    "AKS with a file": (
        "kubelet --enable-server --config /etc/default/kubeletconfig.json --topology-manager-policy=restricted",
        {"/etc/default/kubeletconfig.json": NONE},
    ),
    "flags alone": ("kubelet --topology-manager-policy none --topology-manager-policy restricted", {}),
    "k3s": (
        "/usr/local/bin/k3s agent",
        {f"{K3S}/00-k3s-defaults.conf": NONE, f"{K3S}/20-cli-config-dir/a.conf": RESTRICTED},
    ),
    "a BOM and CRLF": ("kubelet --config=/etc/k", {"/etc/k": "\ufeff" + RESTRICTED.replace("\n", "\r\n")}),
}


@pytest.mark.parametrize(("command", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(command, files, tmp_path):
    assert policy(node(tmp_path, command, files)) == "restricted"


def test_a_pods_or_a_users_program_called_kubelet_is_not_believed(tmp_path):
    others = ("kubelet", 0, "2\t1"), ("kubelet", 1000, "3")
    assert policy(node(tmp_path, "kubelet --topology-manager-policy=restricted", {}, *others)) == "restricted"


def test_of_two_kubelets_neither_is_taken(tmp_path):
    assert node(tmp_path, "kubelet --config=/etc/a", {}, ("kubelet --config=/etc/b", 0, "2")).only_kubelet() is None


UNKNOWN = {
    "not mounted": ("--config=/opt/k.yaml", {}, "/opt/k.yaml: the kubelet uses it, but it is not mounted"),
    "gone": ("--config=/etc/k.yaml", {}, "k.yaml: No such file"),
    "relative": ("--config=k.yaml", {}, "--config=k.yaml is relative"),
    "another kind": ("--config=/etc/k", {"/etc/k": "kind: Config"}, "is not a KubeletConfiguration"),
    "not YAML": ("--config-dir=/etc/d", {"/etc/d/a.conf": "a: [b"}, "a.conf: "),
    "huge": ("--config=/etc/k", {"/etc/k": HEADER + "#" * 2**20}, "limit of 1 MiB"),
}


@pytest.mark.parametrize(("flag", "files", "said"), UNKNOWN.values(), ids=UNKNOWN)
def test_what_cannot_be_learned_is_named(flag, files, said, tmp_path):
    with pytest.raises(UnknownConfigError, match=said):
        policy(node(tmp_path, f"kubelet {flag}", files))


@pytest.mark.parametrize("edited", ["etc/k", "etc/d", "etc/d/a.conf"])
def test_an_edit_since_the_kubelets_start_is_not_in_force(edited, tmp_path):
    host = node(tmp_path, "kubelet --config=/etc/k --config-dir=/etc/d", {"/etc/k": NONE, "/etc/d/a.conf": NONE})
    os.utime(tmp_path / edited, (2**33, 2**33))
    with pytest.raises(UnknownConfigError, match=f"{edited}: has changed since"):
        policy(host)


def test_drop_ins_merge_maps_and_flags_replace_them_but_for_feature_gates():
    main = {"kubeReserved": {"cpu": "1"}, "systemReserved": {"cpu": "1"}, "featureGates": {"A": True, "B": True}}
    drop_in = {"kubeReserved": {"memory": "1Gi"}, "evictionHard": {"nodefs.available": "5%"}}
    flags = flags_of(["--system-reserved=memory=2Gi", "--system-reserved", "pid=9", "--feature-gates=B=false"])
    assert with_flags(with_drop_ins(main, [drop_in]), flags) == {
        "kubeReserved": {"cpu": "1", "memory": "1Gi"},
        "systemReserved": {"memory": "2Gi", "pid": "9"},
        "featureGates": {"A": True, "B": False},
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "5%"},
        "mergeDefaultEvictionSettings": False,
    }
    assert with_drop_ins(None, [drop_in])["evictionHard"] == {"nodefs.available": "5%"}


def test_k3s_tells_its_flags_on_its_node():
    arguments = ["agent", "--token", "********", "--kubelet-arg", "cpu-manager-policy=static"]
    arguments += ["--kubelet-arg", "--reserved-cpus=0"]
    flags = k3s_flags({"k3s.io/node-args": json.dumps(arguments)})
    assert with_flags({}, flags) == {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
    for annotations in ({}, {"k3s.io/node-args": '["agent", "-d", "/data"]'}):
        with pytest.raises(FieldError, match="k3s"):
            k3s_flags(annotations)
