"""When a Workload's wait began."""

from collections.abc import Iterable

from bayplan.model.clock import Millis
from bayplan.objects.conditions import find, since
from bayplan.objects.meta import Condition


def last_queued(created: Millis, conditions: Iterable[Condition]) -> Millis:
    """When it came back to its queue after an eviction, or else its creation: a run is no part of a wait."""
    return max(created, since(find(conditions, "Requeued")))
