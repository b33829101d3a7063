"""GPU cards and the shares that pods hold of them, from any plugin. A share is in thousandths of a card."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from msgspec import Struct

from bayplan.model.quantity import Amount, from_thousandths, is_gpu

WHOLE = 1000

_MIG = re.compile(r"nvidia\.com/mig-((\d)g\.\d+)gb")
# The A30 and the RTX PRO 6000 have four compute slices, and the other cards seven. Those with seven that have a
# 1g.24gb hold only four of it.
_IN_QUARTERS = frozenset(("1g.6", "2g.12", "4g.24", "1g.24", "2g.48", "4g.96"))


class CardHolder(Struct, frozen=True, gc=False):
    """One pod's share of one card."""

    allocation: Hashable  # the `id` of the pod's allocation on the node
    share: int


class Card(Struct, frozen=True, gc=False):
    """One physical GPU. Its partitions, such as MIG instances, are shares of it."""

    name: str  # unique on its node
    model: str = ""  # empty: the driver does not say
    numa: int | None = None
    # Of its fullest capacity, so the holders' shares can add up to more; or to less, if a claim has no pod. It is above
    # WHOLE only while a preemptor overlaps with its victims.
    used: int = 0
    holders: tuple[CardHolder, ...] = ()
    divisible: bool = False  # several pods can each have a part of it
    usable: bool = True  # neither tainted nor unhealthy
    resource: str = ""  # a name that ends in /gpu, for reports on a node that offers none

    @property
    def free(self) -> int:
        return max(0, WHOLE - self.used)


class DriverDevices(NamedTuple):
    """One driver's devices on a node that are not GPUs, such as network cards. Each is told as a card is."""

    driver: str
    devices: list[Card]  # of those that other nodes reach too, only what pods here hold


class CardRequest(Struct, frozen=True, gc=False):
    """What a pod's extended resources ask for, where they describe shares of cards and do not count whole ones."""

    resource: str  # that it is charged as
    share: int  # summed over its cards. A size in bytes counts on the smallest card that could hold it


class FreeCards(NamedTuple):
    """What the packer is told of a node's usable cards."""

    kind: Hashable  # equal for nodes on whose cards any pod would take the same share
    shares: tuple[int, ...]  # that are free, by card


class CardDemand(NamedTuple):
    """What the packer is told of a pod: it takes this share of each of so many cards."""

    cards: int
    share: int


def overall_demand(demands: Iterable[CardDemand]) -> CardDemand | None:
    """One demand for a pod with several: all its whole cards, or else its largest, since shares may use one card."""
    each = list(demands)
    if whole := sum(cards for cards, share in each if share >= WHOLE):
        return CardDemand(whole, WHOLE)
    return max(each, key=lambda demand: demand.cards * demand.share, default=None)


def card_share(parts: Iterable[tuple[int, int]]) -> int:
    """The share of a card that is taken, from (taken, size) of each capacity: the largest of the fractions.

    It is rounded down, so that three thirds are not more than a card, but never to nothing.
    """
    return max((max(1, WHOLE * taken // size) for taken, size in parts if taken and size), default=0)


def gpus_in(amounts: Iterable[tuple[str, Amount]]) -> Amount:
    """How many GPUs some resources come to. A device plugin's MIG instance counts by its compute slices."""
    gpus: Amount = 0
    parts: Amount = 0  # in 28ths of a card
    for resource, amount in amounts:
        if is_gpu(resource):
            gpus += amount
        elif "/mig-" in resource and (found := _MIG.match(resource)):
            parts += int(found[2]) * (7 if found[1] in _IN_QUARTERS else 4) * amount
    return gpus + from_thousandths(parts * WHOLE // 28) if parts else gpus
