"""Facts that must outlast a restart, and that tenants must not edit. Those cannot write a status, so they go there.

They are the JSON message of one condition, whose reason is the version. It is set in a write that is made anyway.
"""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from bayplan.model.quantity import as_number, from_thousandths
from bayplan.model.workload import PodSetAssignment
from bayplan.objects.conditions import holding
from bayplan.objects.meta import Condition, Wire

FACTS, VERSION = "bayplan.dev/Facts", "V1"

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**18)]


class StoredGrant(msgspec.Struct, frozen=True):
    """A `PodSetAssignment` as JSON holds it."""

    count: int
    flavors: dict[str, str] = {}
    amounts: dict[str, int | Annotated[float, msgspec.Meta(ge=0, le=1e15)]] = {}
    nodes: tuple[str, ...] = ()

    @classmethod
    def of(cls, grant: PodSetAssignment) -> "StoredGrant":
        return cls(grant.count, grant.flavors, {name: as_number(n) for name, n in grant.amounts.items()}, grant.nodes)

    def grant(self) -> PodSetAssignment:
        exact = {name: from_thousandths(round(n * 1000)) for name, n in self.amounts.items()}
        return PodSetAssignment(self.count, self.flavors, exact, self.nodes)


class StatusFacts(Wire, frozen=True, omit_defaults=True):
    plan: str = ""  # the digest of the plan that it was admitted with
    time_limit_seconds: _Count = 0  # of this run, as admitted or as an admin has extended it
    preemptor: str = ""  # on a Workload, that job's uid; on a pod, the digest of that gang's name
    kept_pods: tuple[_Count, ...] = ()  # by pod set, for an elastic victim
    deactivated_because: str = ""  # if bayplan deactivated it
    pods_ready_reset: str = ""  # the message that bayplan left in `PodsReady`; any other is its controller's
    queue_limit_seconds: _Count = 0  # over all runs, by its ClusterQueue's annotations at its admission
    extension_seconds: _Count = 0  # that an admin has added to its limit
    new_place: tuple[StoredGrant, ...] = ()  # by pod set, while it is being moved

    def spelt(self) -> str:
        return msgspec.json.encode(self).decode()


def read_facts(conditions: Iterable[Condition]) -> StatusFacts | None:
    """None if the condition is missing, of another version, or unreadable."""
    if not (found := holding(conditions, FACTS)) or found.reason != VERSION:
        return None
    try:
        return msgspec.json.decode(found.message, type=StatusFacts)
    except (msgspec.DecodeError, RecursionError):
        return None
