"""What a job was admitted on, noted in the message of `QuotaReserved`, since tenants cannot write a status.

Quota reserved in ClusterQueue team; plan 5f0c2a9d41b7e683; for at most 3600s
"""

import hashlib
import re

from bayplan.frontends.kueue.plans import PLAN
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.clock import SECOND, Millis
from bayplan.objects.conditions import find

_LIMIT = re.compile(r"; for at most ([0-9]{1,18})s$")


def seal(stored: StoredWorkload, time_limit: Millis | None) -> str:
    """The end of the message."""
    return _plan_mark(stored) + (f"; for at most {time_limit // SECOND}s" if time_limit else "")


def has_sealed_plan(stored: StoredWorkload) -> bool:
    """False once the plan has been edited, and after a repair."""
    return _plan_mark(stored) in _message(stored)


def sealed_limit(stored: StoredWorkload) -> Millis | None:
    return int(found[1]) * SECOND if (found := _LIMIT.search(_message(stored))) else None


def _plan_mark(stored: StoredWorkload) -> str:
    plan = stored.metadata.annotations.get(PLAN)
    return f"; plan {hashlib.sha256(plan.encode()).hexdigest()[:16]}" if plan else ""


def _message(stored: StoredWorkload) -> str:
    return found.message if (found := find(stored.conditions, "QuotaReserved")) else ""
