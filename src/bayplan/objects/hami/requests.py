"""What a pod asks of HAMi, in its containers' resources and in its annotations."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from bayplan.model.hami import ALL_CORES, GPU, GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENT, GPU_PRIORITY, Vgpu
from bayplan.model.pod import Container, Role, Shape
from bayplan.model.quantity import Amounts, amounts
from bayplan.objects.meta import Json
from bayplan.objects.requests import peak

SIZES = frozenset((GPU_MEMORY, GPU_MEMORY_PERCENT, GPU_CORES))
OWN_RESOURCES = SIZES | {GPU_PRIORITY}
"""No node has these to give, and the kubelet ignores them."""

USE_MODEL, AVOID_MODEL = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
USE_UUID, AVOID_UUID = "nvidia.com/use-gpuuuid", "nvidia.com/nouse-gpuuuid"
NUMA_BIND = "nvidia.com/numa-bind"
MODE = "nvidia.com/vgpu-mode"
CARD_POLICY = "hami.io/gpu-scheduler-policy"
NODE_POLICY = "hami.io/node-scheduler-policy"
WEIGHTS = "hami.io/device-scoring-weights"
ANNOTATIONS = (USE_MODEL, AVOID_MODEL, USE_UUID, AVOID_UUID, NUMA_BIND, MODE, CARD_POLICY, NODE_POLICY, WEIGHTS)


def vgpus_of(containers: Sequence[Container]) -> tuple[Vgpu, ...]:
    found = (_vgpu(index, dict(each.requests), each.role is Role.INIT) for index, each in enumerate(containers))
    return tuple(filter(None, found))


def _vgpu(index: int, asked: Mapping[str, int], passing: bool) -> Vgpu | None:
    """With no size it takes whole cards. A size in MiB wins over a percentage, and a size of 0 is no size."""
    if not asked.get(GPU, not SIZES.isdisjoint(asked)):
        return None
    memory = asked.get(GPU_MEMORY, 0)
    percent = 100 if memory else min(100, asked.get(GPU_MEMORY_PERCENT) or 100)
    cores = min(ALL_CORES, asked.get(GPU_CORES, ALL_CORES if not memory and percent == 100 else 0))
    return Vgpu(index, asked.get(GPU, 0), memory, percent, cores, passing)


def split_off_shares(requests: Amounts, containers: Sequence[Container]) -> tuple[Amounts, tuple[Vgpu, ...]]:
    """A pod's requests without those that describe shares of cards, and the shares. Whole cards stay requests."""
    if not any(name in OWN_RESOURCES for name, _ in requests):
        return requests, ()
    vgpus = vgpus_of(containers)
    whole = all(each.whole for each in vgpus)
    kept = tuple(pair for pair in requests if pair[0] not in OWN_RESOURCES and (whole or pair[0] != GPU))
    return kept, () if whole else vgpus


@lru_cache(maxsize=4096)
def written_sizes(shape: Shape) -> Amounts:
    """The pod's sizes and its count of cards, added up as Kueue does. Empty if it gives no size."""
    total = peak((each.role, dict(each.requests)) for each in shape.containers)
    return () if SIZES.isdisjoint(total) else amounts({name: total[name] for name in total.keys() & {GPU, *SIZES}})


def same_cards(one: Shape, other: Shape) -> bool:
    """Whether they ask for the same cards, whatever other containers a webhook has added."""

    def cards(shape: Shape) -> object:
        return [replace(each, container=0) for each in shape.vgpus], dict(shape.requests).get(GPU)

    return cards(one) == cards(other)


def add_default_count(container: Json) -> None:
    """As HAMi's webhook does, a container that gives a size and no count gets one card."""
    resources = container.get("resources") or {}
    limits, requests = resources.get("limits") or {}, resources.get("requests") or {}
    if GPU not in limits and GPU not in requests and not SIZES.isdisjoint(limits):
        container["resources"] = resources | {"limits": limits | {GPU: "1"}, "requests": requests | {GPU: "1"}}
