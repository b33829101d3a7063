"""The kubelet's PodResources API. Its few fields that matter here are read straight from the protobuf encoding."""

from collections import defaultdict
from pathlib import Path

import grpc

from bayplan.formats.documents import printable
from bayplan.formats.errors import InputError
from bayplan.formats.kubelet.books import Allocatable
from bayplan.model.numa import MAX_CPUS
from bayplan.numa.bitsets import bitset

SOCKET = "pod-resources/kubelet.sock"
_TIMEOUT_SECONDS = 5
_LARGEST = 16 * 2**20


def read_allocatable(kubelet_dir: Path) -> Allocatable:
    """Raises InputError."""
    socket = (kubelet_dir / SOCKET).absolute()
    try:
        with grpc.insecure_channel(f"unix:{socket}", [("grpc.max_receive_message_length", _LARGEST)]) as channel:
            call = channel.unary_unary("/v1.PodResourcesLister/GetAllocatableResources")
            return decode_allocatable(call(b"", timeout=_TIMEOUT_SECONDS))
    except grpc.RpcError as error:
        raise InputError(printable(f"{socket}: the kubelet does not answer: {error.details()}")) from None
    except ValueError as error:
        raise InputError(printable(f"{socket}: the answer is malformed: {error}")) from None


def decode_allocatable(data: bytes) -> Allocatable:
    """An AllocatableResourcesResponse. Raises ValueError."""
    response = _Message(data)
    devices: dict[tuple[str, str], frozenset[int]] = {}
    for entry in response.messages(1):  # a device near several NUMA nodes has an entry for each
        nodes = {sum(node.numbers(1)) for topology in entry.messages(3) for node in topology.messages(1)}
        for name in entry.texts(2):
            key = "".join(entry.texts(1)), name
            devices[key] = devices.get(key, frozenset()) | nodes
    cpus = response.numbers(2)
    if max(cpus, default=0) >= MAX_CPUS:
        raise ValueError(f"there is no CPU {max(cpus)}")
    return Allocatable(bitset(cpus), devices)


class _Message:
    """Each field's values by its number. A field that is zero or empty is not sent."""

    def __init__(self, data: bytes) -> None:
        self._fields: defaultdict[int, list[bytes]] = defaultdict(list)
        start = 0
        while start < len(data):
            tag, start = _varint(data, start)
            match tag & 7:
                case 0:
                    size = _varint(data, start)[1] - start
                case 2:
                    size, start = _varint(data, start)
                case 1 | 5:
                    size = 8 if tag & 7 == 1 else 4
                case other:
                    raise ValueError(f"unknown wire type {other}")
            if start + size > len(data):
                raise ValueError("a field is cut short")
            self._fields[tag >> 3].append(data[start : start + size])
            start += size

    def messages(self, number: int) -> list["_Message"]:
        return [_Message(value) for value in self._fields[number]]

    def texts(self, number: int) -> list[str]:
        return [value.decode() for value in self._fields[number]]

    def numbers(self, number: int) -> list[int]:
        """Packed or not."""
        data, start, found = b"".join(self._fields[number]), 0, []
        while start < len(data):
            value, start = _varint(data, start)
            found.append(value)
        return found


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise ValueError("a number is cut short")
