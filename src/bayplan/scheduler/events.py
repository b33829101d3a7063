"""The types that go in through the scheduler's door, beside those of `model`."""

from typing import NamedTuple

from msgspec import Struct

from bayplan.model.pod import Pod
from bayplan.model.queues import Cohort, Flavor, LocalQueue, Queue


class Layout(Struct, frozen=True):
    """The declared queues. Every flavor of a queue that is not closed exists."""

    flavors: dict[str, Flavor] = {}
    cohorts: dict[str, Cohort] = {}
    queues: dict[str, Queue] = {}
    local_queues: dict[str, LocalQueue] = {}  # by namespace/name
    closed: dict[str, str] = {}  # queues that admit nothing, and why
    deferred: frozenset[tuple[str | None, str]] = frozenset()  # queues and flavors whose nodes are not here, or not yet
    bounded: dict[str, Cohort | Queue] = {}  # named apart from the others, and with parents first


class Arrival(NamedTuple):
    """A real pod that waits for an allocation."""

    uid: str
    pod_set: int
    pod: Pod
    rank: int | None = None
