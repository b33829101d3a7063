"""The condition on the Workload of an elastic victim. It is stored before any pod goes, so a restart can carry on."""

import re
from collections.abc import Sequence

from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import Millis
from bayplan.objects.conditions import holding, set_condition
from bayplan.objects.meta import Json

SHRINKING = "bayplan.dev/Shrinking"
"""True while its pods go, and then false for the rest of that admission."""

_KEPT = re.compile(r"Pods kept, by pod set: ([0-9]{1,8}(?:,[0-9]{1,8})*)\. ")


def spell_shrinking(kept: Sequence[int], why: str) -> str:
    return f"Pods kept, by pod set: {','.join(map(str, kept))}. {why}"


def shrinks_to(stored: StoredWorkload) -> tuple[int, ...] | None:
    condition = holding(stored.conditions, SHRINKING)
    found = _KEPT.match(condition.message) if condition else None
    kept = tuple(map(int, found[1].split(","))) if found else ()
    return kept if len(kept) == len(stored.spec.pod_sets) else None


def note_shrinking(stored: StoredWorkload, message: str, now: Millis, *, under_way: bool) -> Json:
    status = stored.whole.editable()
    set_condition(status, SHRINKING, under_way, "Preempted", message, now, stored.metadata.generation)
    return status
