import json

import pytest

from bayplan.objects.errors import FieldError
from bayplan.plugins.numa.bitsets import bitset
from bayplan.plugins.numa.cpu_manager import CpuState
from bayplan.plugins.numa.objects.checkpoints import decode_cpus, decode_devices, decode_memory, encode_cpus
from bayplan.plugins.numa.objects.config import setup_of
from bayplan.plugins.numa.objects.kubelet_state import Allocatable, KubeletState, report_of
from bayplan.plugins.numa.objects.reports import zone_resources
from tests.support.numa import GPU, SHARED, machine

GOOD = encode_cpus(CpuState("static", 0b1001, {"uid": {"main": 0b0110}}))


def test_the_cpu_checkpoint_of_the_policy_none_is_the_kubelets():
    assert encode_cpus(CpuState("none", 0, {})) == b'{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b"", "half written", id="empty"),
        pytest.param(GOOD[:40], "half written", id="cut short"),
        pytest.param(b"\0" * len(GOOD), "half written", id="zeroed by a crash"),
        pytest.param(GOOD.replace(b"1-2", b"1-3"), "checksum: does not match", id="edited"),
        pytest.param(b"{}", "is required", id="something else"),
    ],
)
def test_a_corrupt_checkpoint(data, message):
    with pytest.raises(FieldError, match=message):
        decode_cpus(data)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the recorded checkpoints are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "free"),
    [
        ("cpu-manager-none", {GPU: [3, 4]}),
        ("finished-init-container", {"cpu": [0, 4000], GPU: [2, 2]}),
        ("static-cpu-and-memory", {"cpu": [6000, 22000], GPU: [3, 4], "memory": [82841698304, 120795955200]}),
    ],
)
@pytest.mark.slow
def test_a_real_kubelets_files(name, free):
    folder = SHARED / "data/kubelet-checkpoints" / name
    node = json.loads((folder / "node.json").read_text())
    cpu_file = (folder / "cpu_manager_state").read_bytes()
    books = KubeletState(
        decode_cpus(cpu_file),
        decode_memory((folder / "memory_manager_state").read_bytes()),
        decode_devices((folder / "kubelet_internal_checkpoint").read_bytes()),
    )
    assert encode_cpus(books.cpus) == cpu_file
    told = node["podResourcesAllocatable"]
    devices = {}
    for d in told["devices"]:
        devices.setdefault(d["resource"], {})[d["ids"][0]] = frozenset(n["id"] for n in d["topology"]["nodes"])
    live = {uid: pod["name"] for uid, pod in node["pods"].items() if pod["phase"] == "Running"}
    hardware = machine(**node["machine"])
    policies = setup_of(node["kubeletConfig"], hardware).policies
    report = report_of("n", hardware, policies, books, Allocatable(bitset(told["cpus"]), devices), live)
    assert {
        resource: [zone_resources(report, zone)[resource].available for zone in (0, 1)] for resource in free
    } == free
