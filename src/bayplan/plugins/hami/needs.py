"""What a pod needs of a node's cards: its containers' sizes, and the annotations that choose among cards."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from bayplan.model.hami import GPU, GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENT, MIG, RegisteredCard, Vgpu
from bayplan.model.pod import Shape
from bayplan.objects import go
from bayplan.objects.hami import requests as keys
from bayplan.objects.hami.device_config import DEFAULT_CORES, DEFAULT_MEMORY, MEMORY_FACTOR

BINPACK, SPREAD, BY_NUMA, MUTEX = "binpack", "spread", "numa", "mutex"
OUT_OF_USE = CORDONED, UNHEALTHY = "cordoned", "unhealthy"


class Need(Struct, frozen=True, gc=False, cache_hash=True):
    vgpus: tuple[Vgpu, ...]
    models: tuple[str, ...] = ()  # in capitals; a card's model must contain one
    avoided_models: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    avoided_uuids: tuple[str, ...] = ()
    modes: str | None = None  # it must contain the card's
    numa_bind: bool = False  # each container's cards are on one NUMA node
    order: tuple[str, ...] = ()  # of cards, in place of the packer's
    idle_only: bool = False

    @property
    def names_cards(self) -> bool:
        """Whether it could be given the wrong card on a node whose cards are not known one by one."""
        return bool(self.models or self.avoided_models or self.uuids or self.avoided_uuids)

    def objection(self, card: RegisteredCard) -> str:
        """Why the card is not for this pod, however empty it is. Empty if it is."""
        model = card.model.upper()
        if self.models and not any(each in model for each in self.models):
            return keys.USE_MODEL
        if any(each in model for each in self.avoided_models):
            return keys.AVOID_MODEL
        if self.uuids and card.uuid not in self.uuids:
            return keys.USE_UUID
        if card.uuid in self.avoided_uuids:
            return keys.AVOID_UUID
        if self.modes is not None and card.mode not in self.modes:
            return keys.MODE
        return MIG if card.mode == MIG else CORDONED if card.cordoned else "" if card.healthy else UNHEALTHY


@lru_cache(maxsize=4096)
def need_of(shape: Shape) -> Need | None:
    """None for a pod that asks for no NVIDIA GPU."""
    if not (vgpus := shape.vgpus or _whole_cards(shape)):
        return None
    given = dict(shape.annotations)
    policies = _listed(given.get(keys.CARD_POLICY, ""))
    return Need(
        vgpus,
        _listed(given.get(keys.USE_MODEL, "").upper()),
        _listed(given.get(keys.AVOID_MODEL, "").upper()),
        _listed(given.get(keys.USE_UUID, "")),
        _listed(given.get(keys.AVOID_UUID, "")),
        given.get(keys.MODE),
        bool(go.boolean(given.get(keys.NUMA_BIND, ""))),
        tuple(each for each in policies if each in (BINPACK, SPREAD, BY_NUMA)),
        MUTEX in policies,
    )


def _whole_cards(shape: Shape) -> tuple[Vgpu, ...]:
    """Room that is held for a gang can be more or less than its template's containers add up to."""
    count, vgpus = dict(shape.requests).get(GPU, 0), keys.vgpus_of(shape.containers)
    if at_most(vgpus, [each.count for each in vgpus]) == count:
        return vgpus
    return (Vgpu(0, count),) if count else ()


def at_most(vgpus: tuple[Vgpu, ...], amounts: list[int]) -> int:
    """The most that the containers have at once, given an amount for each."""
    running = most = 0
    for each, amount in zip(vgpus, amounts, strict=True):
        most = max(most, running + amount)
        running += 0 if each.passing else amount
    return most


def not_honoured(shape: Shape) -> Iterator[str]:
    """A sentence for each annotation that HAMi's scheduler would go by, and bayplan does not."""
    given = dict(shape.annotations)
    for policy in _listed(given.get(keys.CARD_POLICY, "")):
        if policy not in (BINPACK, SPREAD, BY_NUMA, MUTEX):
            yield f"{keys.CARD_POLICY} is not honoured for {policy[:40]!r}: only binpack, spread, numa and mutex are"
    if given.get(keys.NODE_POLICY, BINPACK) != BINPACK:
        yield f"{keys.NODE_POLICY} is not honoured: the node is chosen by bayplan's own `placement`"
    if keys.WEIGHTS in given:
        yield f"{keys.WEIGHTS} is not honoured: a card's slices, memory and cores weigh the same"


def sized_by(shape: Shape) -> Iterator[str]:
    """The settings of HAMi's by which its own scheduler would give the pod another size."""
    vgpus = keys.vgpus_of(shape.containers)
    asked = [dict(shape.containers[each.container].requests) for each in vgpus]
    if any(each.memory for each in vgpus):
        yield MEMORY_FACTOR
    if any(not (each.get(GPU_MEMORY) or each.get(GPU_MEMORY_PERCENT)) for each in asked):
        yield DEFAULT_MEMORY
    if any(not vgpu.whole and GPU_CORES not in each for vgpu, each in zip(vgpus, asked, strict=True)):
        yield DEFAULT_CORES


def _listed(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
