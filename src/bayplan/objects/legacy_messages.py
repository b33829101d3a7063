"""The facts of an object with no `bayplan.dev/Facts` condition, from where release f306185 left them: in messages.

The next write that changes a fact stores them all as data. Kueue names a preemptor in the same words.
"""

import re
from collections.abc import Sequence

from bayplan.objects.conditions import find, holding
from bayplan.objects.meta import Condition
from bayplan.objects.status_facts import StatusFacts
from bayplan.objects.words import gang_digest


def workload_facts(conditions: Sequence[Condition]) -> StatusFacts:
    reserved, evicted = find(conditions, "QuotaReserved"), holding(conditions, "Evicted")
    return StatusFacts(
        plan=_found(r"; plan ([0-9a-f]{16})", reserved),
        time_limit_seconds=int(_found(r"; for at most ([0-9]{1,18})s$", reserved) or 0),
        preemptor=_found(r"JobUID: ([\w-]+)", evicted) if evicted and evicted.reason == "Preempted" else "",
        deactivated_because=_found(r"(?s)^The workload is deactivated, since (.*)", evicted),
        pods_ready_reset=_found(r"^(It has not started)$", find(conditions, "PodsReady")),
    )


def pod_facts(disruption: Condition) -> StatusFacts | None:
    """From its `DisruptionTarget`. None unless bayplan wrote that."""
    if not disruption.message.startswith("bayplan: "):
        return None
    name = _found(r"^bayplan: preempted for application (.+), as queue ", disruption)
    return StatusFacts(preemptor=gang_digest(name) if name else "")


def _found(pattern: str, condition: Condition | None) -> str:
    return found[1] if condition and (found := re.search(pattern, condition.message)) else ""
