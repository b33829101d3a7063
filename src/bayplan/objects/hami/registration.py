"""The cards that HAMi's device plugin registers in a Node's annotations."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from bayplan.model.hami import RegisteredCard, Registration
from bayplan.model.quantity import Quantity
from bayplan.objects import go
from bayplan.objects.errors import FieldError

REGISTER = "hami.io/node-nvidia-register"
CORDON = "hami.io/device-cordon"
MOST_CARDS = 64

_OTHER_VENDORS = {
    "hami.io/node-register-Ascend": "huawei.com/",
    "hami.io/node-register-xpu": "kunlunxin.com/",
    "hami.io/node-dcu-register": "hygon.com/",
    "hami.io/node-amd-register": "amd.com/",
    "hami.io/node-biren-register": "birentech.com/",
    "hami.io/node-va-register": "vastaitech.com/",
    "hami.io/node-MR-": "iluvatar.ai/",
    "hami.io/node-BI-": "iluvatar.ai/",
}
"""By how the annotation's key begins, the domain of the devices' resources."""

_Size = Annotated[int, Meta(ge=0, lt=2**31)]


class _Device(Struct, frozen=True):
    """Go leaves out every field that is zero or false, `health` too."""

    id: str
    index: _Size = 0
    count: _Size = 0
    devmem: _Size = 0
    devcore: _Size = 0
    type: str = ""
    numa: int = 0
    mode: str = ""
    health: bool = False


def registration_of(annotations: Mapping[str, str], slices: int, capacity: Quantity) -> Registration | None:
    """`slices` and `capacity` are the node's allocatable and total `nvidia.com/gpu`. None if it is not HAMi's."""
    if not (keys := [key for key in annotations if key.startswith("hami.io/node-")]):
        return None
    others = tuple(domain for start, domain in _OTHER_VENDORS.items() if any(key.startswith(start) for key in keys))
    if REGISTER in annotations:
        try:
            cards = read_cards(annotations[REGISTER], annotations.get(CORDON, ""))
        except FieldError as error:
            return Registration((), slices, f"{REGISTER}: {error}", others)
        # Nothing removes the annotation when NVIDIA's own plugin takes over, but that counts each card once.
        if cards and not (str(capacity) == str(len(cards)) and any(card.slices > 1 for card in cards)):
            return Registration(cards, slices, other_vendors=others)
    return Registration(other_vendors=others) if others else None


@lru_cache(maxsize=4096)
def read_cards(text: str, cordoned: str = "") -> tuple[RegisteredCard, ...]:
    """JSON since HAMi 2.8, and before that fields between commas and cards between colons. Raises FieldError."""
    text = text.strip()
    if text.startswith(("[", "null")):
        devices = go.json(text, list[_Device] | None) or []  # type: ignore[arg-type]
    else:
        devices = [_from_fields(each.split(",")) for each in text.split(":") if each]
    if len(devices) > MOST_CARDS:
        raise FieldError("", f"it lists {len(devices):,} cards; the limit is {MOST_CARDS}")
    ids = {each.id for each in devices if each.id and set(each.id).isdisjoint(",:;")}
    if len(ids) < len(devices):
        raise FieldError("", "each card needs an id of its own, with no comma, colon or semicolon")
    closed = {each.strip() for each in cordoned.split(",")}
    return tuple(
        RegisteredCard(d.id, d.count, d.devmem, d.devcore, d.type, d.numa, d.health, d.mode, d.id in closed)
        for d in sorted(devices, key=lambda each: (each.index, each.id))  # the plugin lists them in any order
    )


def _from_fields(fields: list[str]) -> _Device:
    if len(fields) not in (7, 9):
        raise FieldError("", f"a card has 7 or 9 fields, not {len(fields)}")
    uuid, count, memory, cores, model, numa, health, index, mode = [*fields, "0", "hami-core"][:9]
    if (healthy := go.boolean(health)) is None:
        raise FieldError("", f"a card's health is true or false, not {health[:40]!r}")
    return _Device(uuid, _size(index), _size(count), _size(memory), _size(cores), model, _size(numa, -1), mode, healthy)


def _size(text: str, least: int = 0) -> int:
    if (number := go.integer(text)) is None or not least <= number < 2**31:
        raise FieldError("", f"{text[:40]!r} is not a size")
    return number
