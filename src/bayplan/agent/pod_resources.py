"""The kubelet's PodResources API."""

import socket
import struct
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.message import DecodeError

from bayplan.model.numa import MAX_CPUS
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.bitsets import bitset
from bayplan.plugins.numa.objects.kubelet_state import Allocatable

SOCKET = "pod-resources/kubelet.sock"
_TIMEOUT_SECONDS = 5
_LARGEST = 16 * 2**20
_PEER = struct.Struct("iII")  # Linux's ucred: pid, uid and gid

# The fields that matter here, with the numbers that the API gives them.
_SCHEMA = """
name: "pod_resources.proto" syntax: "proto3"
message_type { name: "NUMANode" field { name: "id" number: 1 type: TYPE_INT64 } }
message_type { name: "TopologyInfo" field { name: "nodes" number: 1 label: LABEL_REPEATED type_name: "NUMANode" } }
message_type {
  name: "ContainerDevices"
  field { name: "resource_name" number: 1 type: TYPE_STRING }
  field { name: "device_ids" number: 2 label: LABEL_REPEATED type: TYPE_STRING }
  field { name: "topology" number: 3 type_name: "TopologyInfo" }
}
message_type {
  name: "AllocatableResourcesResponse"
  field { name: "devices" number: 1 label: LABEL_REPEATED type_name: "ContainerDevices" }
  field { name: "cpu_ids" number: 2 label: LABEL_REPEATED type: TYPE_INT64 }
}
"""
_MESSAGES: Any = message_factory.GetMessages([text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())])


def server_pid(kubelet_dir: Path) -> int:
    """0 if the kubelet is outside this PID namespace. Raises InputError."""
    path = kubelet_dir / SOCKET
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.connect(str(path))
            return int(_PEER.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size))[0])
    except OSError as error:
        raise InputError(printable(f"{path}: the kubelet does not answer: {error.strerror or error}")) from None


def read_allocatable(kubelet_dir: Path) -> Allocatable:
    """Raises InputError."""
    path = (kubelet_dir / SOCKET).absolute()
    try:
        with grpc.insecure_channel(f"unix:{path}", [("grpc.max_receive_message_length", _LARGEST)]) as channel:
            call = channel.unary_unary("/v1.PodResourcesLister/GetAllocatableResources")
            return decode_allocatable(call(b"", timeout=_TIMEOUT_SECONDS))
    except grpc.RpcError as error:
        raise InputError(printable(f"{path}: the kubelet does not answer: {error.details()}")) from None
    except ValueError as error:
        raise InputError(printable(f"{path}: the answer is malformed: {error}")) from None


def decode_allocatable(data: bytes) -> Allocatable:
    """Raises ValueError."""
    try:
        response = _MESSAGES["AllocatableResourcesResponse"].FromString(data)
    except DecodeError as error:
        raise ValueError(str(error)) from None
    devices: dict[str, dict[str, frozenset[int]]] = {}
    for entry in response.devices:  # a device near several NUMA nodes has an entry for each
        homes = devices.setdefault(entry.resource_name, {})
        for name in entry.device_ids:
            homes[name] = homes.get(name, frozenset()) | {node.id for node in entry.topology.nodes}
    if wrong := [cpu for cpu in response.cpu_ids if not 0 <= cpu < MAX_CPUS]:
        raise ValueError(f"there is no CPU {wrong[0]}")
    return Allocatable(bitset(response.cpu_ids), devices)
