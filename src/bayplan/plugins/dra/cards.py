"""Which DRA devices are GPUs, which physical card each is part of, and how much of each card is in use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from bayplan.model.cards import WHOLE, card_share
from bayplan.model.dra import Capacity, Device, DeviceClass, DeviceId, Quantities, qualified
from bayplan.model.quantity import is_gpu
from bayplan.plugins.dra import cel

# Attributes and counters, by their names without a domain, as the GPU drivers publish them.
_MODEL = ("productName", "model")
_NUMA = ("numaNode", "numa")
_PARENT = "parentUUID"
_MEMORY = "memory"


class CardPart(NamedTuple):
    """A device's place on a physical card."""

    card: str
    size: int  # the device's share of the card


def is_gpu_device(device: Device, classes: Mapping[str, DeviceClass]) -> bool:
    """DRA has no notion of a GPU, so this goes by the name of the driver, or of a class that selects the device."""
    return "gpu" in device.id[0] or any(
        ("gpu" in name or is_gpu(each.resource)) and cel.judge(each.selectors, device) is True
        for name, each in classes.items()
    )


def card_parts(
    gpus: Sequence[Device], counters: Mapping[DeviceId, Mapping[str, Mapping[str, int]]]
) -> dict[DeviceId, CardPart]:
    """Partitions belong to the counter set that they draw on, or to the parent that they name.

    `counters` has, for each device that draws on any, the sizes of the counters by set.
    """
    siblings: dict[str, list[Device]] = {}
    for device in gpus:
        if parent := attribute(device, (_PARENT,)):
            siblings.setdefault(str(parent), []).append(device)
    cards: dict[DeviceId, tuple[DeviceId, int]] = {}
    for device in gpus:
        pool = device.id[:2]
        if device.draws:
            name = device.draws[0][0]
            cards[device.id] = (*pool, name), _drawn(device, name, counters[device.id][name])
        elif parent := str(attribute(device, (_PARENT,)) or ""):
            family = siblings[parent]
            size = card_share([(_memory(device), sum(map(_memory, family)))]) or WHOLE // len(family)
            cards[device.id] = (*pool, parent), size
        else:
            cards[device.id] = device.id, WHOLE
    several_pools = len({card[:2] for card, _ in cards.values()}) > 1
    return {name: CardPart("/".join(card) if several_pools else card[2], size) for name, (card, size) in cards.items()}


def taken_share(device: Device, size: int, consumed: Quantities | None) -> int:
    """The share of its card that is taken by consuming this much of a device of that size. None consumes it all."""
    return size if consumed is None else _share(size, consumed, device.id[0], *device.capacity.items())


@lru_cache(maxsize=4096)
def _share(size: int, consumed: Quantities, driver: str, *capacities: tuple[str, Capacity]) -> int:
    known = dict(capacities)
    parts = ((amount, known.get(qualified(driver, name))) for name, amount in consumed)
    return card_share((amount * size, each.value * WHOLE) for amount, each in parts if each)


def resource_of(device: Device) -> str:
    """What reports call it where quota does not name it: example.com/gpu for the driver gpu.example.com."""
    return f"{device.id[0].removeprefix('gpu.')}/gpu"


def model_of(device: Device) -> str:
    return str(attribute(device, _MODEL) or "")


def numa_of(device: Device) -> int | None:
    found = attribute(device, _NUMA)
    return found if isinstance(found, int) and found >= 0 else None


def attribute(device: Device, names: Iterable[str]) -> int | str | None:
    """The first of these attributes that the device has, in any domain."""
    return next((value for name in names for value in _values(device, name)), None)


def _values(device: Device, name: str) -> Iterator[int | str]:
    for key, each in device.attributes.items():
        if key.endswith(f"/{name}"):
            yield from each.values


def _memory(device: Device) -> int:
    found = device.capacity.get(qualified(device.id[0], _MEMORY))
    return found.value if found else 0


def _drawn(device: Device, counter_set: str, sizes: Mapping[str, int]) -> int:
    """A partition's share is that of the card's memory, or else its mean share of the counters.

    The largest would not do: the smallest MIG instance takes the whole of its one memory slice.
    """
    draws = {counter: amount for name, counter, amount in device.draws if name == counter_set}
    counted = [_MEMORY] if sizes.get(_MEMORY) and _MEMORY in draws else [name for name, size in sizes.items() if size]
    total = sum(WHOLE * draws.get(name, 0) // sizes[name] for name in counted)
    return min(WHOLE, max(1, total // max(1, len(counted))))
