"""Volcano's fields and annotations that would change a decision, and that bayplan does not honour."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from bayplan.frontends.volcano.keys import DOMAIN
from bayplan.objects.meta import Wire
from bayplan.objects.pod_facts import PodFacts

_ANNOTATIONS = {
    f"{DOMAIN}{name}": feature
    for feature, names in {
        "hierarchical DRF": "hierarchy hierarchy-weights",
        "a NUMA policy": "numa-topology-policy",
        "task topology": "task-topology-affinity task-topology-anti-affinity task-topology-task-order",
        "task priority": "task-priority",
        "a longest wait": "sla-waiting-time",
        "a cooldown before eviction": "cooldown-time",
        "a revocable zone": "revocable-zone",
        "a disruption budget": "jdb-min-available jdb-max-unavailable",
        "a scoring strategy": "resource-strategy-scoring-type resource-strategy-weight",
    }.items()
    for name in names.split()
}
_SHARED_GPUS = (f"{DOMAIN}vgpu-", f"{DOMAIN}gpu-")


class Unhonoured(NamedTuple):
    field: str
    feature: str
    required: bool = False  # its work waits, because running without it would break what was asked for

    def __str__(self) -> str:
        return f"{self.field}: {self.feature} is not honoured{', and is required' if self.required else ''}"


class NetworkTopology(Wire, frozen=True):
    mode: str = "hard"


def in_annotations(annotations: Mapping[str, str], where: str = "metadata") -> Iterator[Unhonoured]:
    for key in sorted(annotations.keys() & _ANNOTATIONS.keys()):
        if annotations[key] not in ("", "none"):
            yield Unhonoured(f"{where}.annotations[{key}]", _ANNOTATIONS[key])


def in_network_topology(topology: NetworkTopology | None, where: str) -> Iterator[Unhonoured]:
    if topology:
        yield Unhonoured(f"{where}.networkTopology", "network topology", required=topology.mode != "soft")


def in_pod(pod: PodFacts) -> Iterator[Unhonoured]:
    yield from in_annotations(pod.metadata.annotations, "a pod's metadata")
    yield from in_requests(name for name, _ in pod.pod.shape.requests)


def in_requests(resources: Iterable[str]) -> Iterator[Unhonoured]:
    """Volcano's device plugin fails a pod unless Volcano's scheduler has chosen its card."""
    for resource in resources:
        if resource.startswith(_SHARED_GPUS):
            yield Unhonoured(f"resources[{resource}]", "Volcano's GPU sharing", required=True)
