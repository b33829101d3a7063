"""The annotations by which a scheduler tells HAMi's device plugin which cards a pod gets, and the node lock."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from bayplan.model.clock import MINUTE, SECOND, Millis
from bayplan.model.hami import Slice, Slices
from bayplan.objects import go
from bayplan.objects.times import parse_time, spell_time

NODE = "hami.io/vgpu-node"  # also a label, by which HAMi's monitor finds a node's pods
CHOSEN_AT = "hami.io/vgpu-time"
ALLOCATED = "hami.io/vgpu-devices-allocated"
TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"  # the device plugin takes each container's entry out of this
BOUND_AT = "hami.io/bind-time"
PHASE = "hami.io/bind-phase"
ALLOCATING, SUCCESS, FAILED = "allocating", "success", "failed"

LOCK = "hami.io/mutex.lock"
LOCK_EXPIRY: Millis = 5 * MINUTE

_VENDOR = "NVIDIA"


def spell_slices(by_container: Iterable[Sequence[Slice]]) -> str:
    """A container with no card has an empty entry: the device plugin goes by position."""
    return "".join(
        "".join(f"{each.uuid},{_VENDOR},{each.memory},{each.cores}:" for each in slices) + ";"
        for slices in by_container
    )


def read_entries(text: str) -> Slices | None:
    """Every entry, the empty ones too. None if it cannot be read."""
    entries = []
    for entry in text.split(";"):
        slices = []
        for fields in (each.split(",") for each in entry.split(":") if "," in each):
            memory, cores = map(go.integer, [*fields, "", ""][2:4])
            if memory is None or cores is None or min(memory, cores) < 0:
                return None
            slices.append(Slice(fields[0], memory, cores))
        entries.append(tuple(slices))
    return tuple(entries)


def read_slices(text: str) -> Slices:
    """Those of the containers that have any, since before HAMi 2.9 init containers had no entry."""
    return tuple(filter(None, read_entries(text) or ()))


def recorded_on(node: str, annotations: Mapping[str, str]) -> str:
    """What a pod's annotations say that it has on this node."""
    return annotations.get(ALLOCATED, "") if annotations.get(NODE) == node else ""


def binding_annotations(node: str, by_container: Iterable[Sequence[Slice]], now: Millis) -> dict[str, str]:
    cards, time = spell_slices(by_container), str(now // SECOND)
    return {NODE: node, CHOSEN_AT: time, ALLOCATED: cards, TO_ALLOCATE: cards, BOUND_AT: time, PHASE: ALLOCATING}


class Lock(NamedTuple):
    since: Millis | None  # None: it cannot be read
    pod: str  # namespace/name; empty in the oldest form, which is only a time


def spell_lock(namespace: str, name: str, now: Millis) -> str:
    return f"{spell_time(now - now % SECOND)},{namespace},{name}"


def read_lock(text: str) -> Lock:
    time, *pod = text.split(",")
    try:
        return Lock(parse_time(time) if len(pod) in (0, 2) else None, "/".join(pod) if len(pod) == 2 else "")
    except ValueError:
        return Lock(None, "")
