import pytest

from bayplan.agent.pod_resources import decode_allocatable, read_allocatable
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.objects.kubelet_state import Allocatable
from tests.support.kubelet_stubs import TOPOLOGY, encode

RESPONSE = {"devices": (1, [{"resource": (1, str), "ids": (2, [str]), "topology": (3, TOPOLOGY)}]), "new": (9, str)}


def test_devices_near_one_two_or_no_numa_nodes_and_packed_cpus():
    entries = [("a", [{}]), ("b", [{"id": 1}]), ("b", [{"id": 2}]), ("c", None)]
    devices = [{"resource": "x/y", "ids": [name], "topology": nodes and {"nodes": nodes}} for name, nodes in entries]
    data = encode(RESPONSE, {"devices": devices, "new": "unknown"}) + b"\x12\x03\x01\x81\x01"
    homes = {"x/y": {"a": {0}, "b": {1, 2}, "c": set()}}
    assert decode_allocatable(data) == Allocatable(1 << 1 | 1 << 129, homes)


@pytest.mark.parametrize("data", [b"\x0a\x05ab", b"\x10\x80"])
def test_an_answer_that_is_cut_short(data):
    with pytest.raises(ValueError, match="Error parsing"):
        decode_allocatable(data)


def test_no_kubelet(tmp_path):
    with pytest.raises(InputError, match="the kubelet does not answer"):
        read_allocatable(tmp_path)
