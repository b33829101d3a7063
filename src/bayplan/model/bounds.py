"""Bounded queues: in place of nominal quota and borrowing, each has a maximum, part of which is guaranteed."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct

from bayplan.model.clock import Millis
from bayplan.model.quantity import Amounts

ANY_FLAVOR = ""
"""The one flavor in which such queues are charged."""


class Victims(IntEnum):
    """What one kind of preemption may evict."""

    NONE = 0
    SURPLUS = 1  # pods that their gang can do without
    GANGS = 2  # those, and then whole gangs


class QueueBounds(Struct, frozen=True):
    """The maximum, guarantee, ordering and preemption rules of one bounded queue, parent or leaf."""

    maximum: Amounts = ()  # what is not listed is unlimited
    guaranteed: Amounts = ()
    offset: int = 0  # added to the priority that its parent sees
    priority_fence: bool = False  # its parent sees the offset alone
    by_priority: bool = True  # priority comes before age and fairness, not after
    fair: bool = False  # in a leaf: applications that use least go first, not the oldest
    preemption_fence: bool = False  # its work evicts nothing outside it
    preemption_disabled: bool = False  # in a leaf: its work is not evicted
    preemption_delay: Millis | None = None  # in a leaf: how long its work waits before it evicts; None: for ever
    reclaims: Victims = Victims.GANGS  # in a leaf: what its work evicts from other queues, for its guarantee
    preempts: Victims = Victims.NONE  # in a leaf: what its work evicts there, if that has a lower priority
    # While it is over its guarantee, work of any priority may push it down to this. None: only down to its guarantee,
    # and only for work of at least the victim's priority.
    floor: Amounts | None = None


def effective_priority(bounds: Iterable[QueueBounds], priority: int) -> int:
    """A priority after the offsets and fences of these queues, which are given from the leaf up."""
    for each in bounds:
        priority = each.offset + (0 if each.priority_fence else priority)
    return priority
