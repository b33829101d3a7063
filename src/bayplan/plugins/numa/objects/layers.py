"""How a kubelet 1.34 comes by its configuration: `--config`, then the drop-ins of `--config-dir`, then its flags."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

import msgspec

from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json
from bayplan.objects.yaml_values import yaml_to_json
from bayplan.plugins.numa.objects.config import DEFAULT_EVICTION, is_on, only_admission

Flags: TypeAlias = Mapping[str, Sequence[str]]
"""The values of each flag in order, by its name without the dashes."""

K3S_DATA_DIR = "/var/lib/rancher/k3s"
_K3S_ARGUMENTS = "k3s.io/node-args"

_TEXTS = {
    "topology-manager-policy": "topologyManagerPolicy",
    "topology-manager-scope": "topologyManagerScope",
    "cpu-manager-policy": "cpuManagerPolicy",
    "memory-manager-policy": "memoryManagerPolicy",
    "reserved-cpus": "reservedSystemCPUs",
    "kube-reserved-cgroup": "kubeReservedCgroup",
    "system-reserved-cgroup": "systemReservedCgroup",
}
_MAPS = {
    "topology-manager-policy-options": "topologyManagerPolicyOptions",
    "cpu-manager-policy-options": "cpuManagerPolicyOptions",
    "kube-reserved": "kubeReserved",
    "system-reserved": "systemReserved",
}


def flags_of(arguments: Sequence[str]) -> Flags:
    """A boolean flag with no `=` is given the next argument, which does no harm: none of those is read."""
    flags: dict[str, list[str]] = {}
    for argument, following in pairwise([*arguments, ""]):
        if argument.startswith("--"):
            name, joined, value = argument[2:].partition("=")
            flags.setdefault(name.replace("_", "-"), []).append(value if joined else following)
    return flags


def k3s_flags(annotations: Mapping[str, str]) -> Flags:
    """k3s hides its command line, and tells it on its Node. Raises FieldError."""
    try:
        arguments = msgspec.json.decode(annotations[_K3S_ARGUMENTS], type=list[str])
    except (KeyError, msgspec.DecodeError):
        raise FieldError(_K3S_ARGUMENTS, "k3s tells its flags only in this annotation of its Node") from None
    given = flags_of(["--data-dir" if each == "-d" else each for each in arguments])
    if given.get("data-dir", [K3S_DATA_DIR])[-1].rstrip("/") != K3S_DATA_DIR:
        raise FieldError("--data-dir", f"the drop-ins of k3s are looked for only in {K3S_DATA_DIR}")
    pairs = (each.lstrip("-").partition("=") for each in given.get("kubelet-arg", ()))
    return flags_of([f"--{name.rstrip('+-')}={value}" for name, _, value in pairs])


def parse_layer(data: bytes) -> Json:
    """The fields that bear on admission, with their nulls. Raises FieldError and UnreadableError."""
    try:
        body = msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        body = next((msgspec.json.decode(document.json) for document in yaml_to_json(data)), None)
    if not isinstance(body, dict) or body.get("kind") != "KubeletConfiguration":
        raise FieldError("", "is not a KubeletConfiguration")
    return only_admission(body)


def with_drop_ins(main: Json | None, drop_ins: Iterable[Json]) -> Json:
    """Each drop-in is a JSON merge patch. Only the main file is given the default eviction threshold."""
    config: Json = merged({}, main or {})
    if main is not None and ("evictionHard" not in config or config.get("mergeDefaultEvictionSettings")):
        config = merged({"evictionHard": DEFAULT_EVICTION}, config)
    for drop_in in drop_ins:
        config = merged(config, drop_in)
    return {"evictionHard": {}} | config | {"mergeDefaultEvictionSettings": False}


def with_flags(config: Json, flags: Flags) -> Json:
    """A flag replaces its whole field, but feature gates are merged. Raises FieldError."""
    config = dict(config)
    for name, values in flags.items():
        if name in _TEXTS:
            config[_TEXTS[name]] = values[-1]
        elif name in _MAPS:
            config[_MAPS[name]] = _pairs(values, "=")
        elif name == "eviction-hard":
            config["evictionHard"] = _pairs(values, "<")
        elif name == "feature-gates":
            gates = {gate: is_on(f"--{name}", value) for gate, value in _pairs(values, "=").items()}
            config["featureGates"] = merged(config.get("featureGates"), gates)
        elif name == "reserved-memory" and any(values):
            config["reservedMemory"] = [_reservation(each) for value in values for each in value.split(";") if each]
    return config


def _pairs(values: Iterable[str], separator: str) -> dict[str, str]:
    pairs = (pair.partition(separator) for value in values for pair in value.split(",") if pair)
    return {key.strip(): value.strip() for key, _, value in pairs}


def _reservation(text: str) -> Json:
    zone, _, limits = text.partition(":")
    if not zone.isdecimal():
        raise FieldError("--reserved-memory", f"{text!r} does not start with a NUMA node")
    return {"numaNode": int(zone), "limits": _pairs([limits], "=")}
