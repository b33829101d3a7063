"""The plan: which nodes an admitted gang's pods go to, kept as an annotation on its Workload.

    {"v":1,"podSets":[{"nodes":{"n1":2,"n4":1},"requests":{"cpu":2500}}]}

`requests` is there only when real pods asked for more than their template, in millicores and whole units. `unused`
counts the allocations that were given back, since the job runs well and nobody made their pods.
`intolerant` says that real pods came without the tolerations that a cluster is assumed to add for their devices.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.frontends.kueue.workloads import MOST_PODS
from bayplan.model.quantity import LARGEST

PLAN = "bayplan.dev/plan"

_LONGEST = 200_000  # an object's annotations may take 256 KiB in all


class SetPlan(Struct, frozen=True, omit_defaults=True):
    nodes: dict[str, Annotated[int, msgspec.Meta(ge=1, le=MOST_PODS)]] = {}
    requests: dict[str, Annotated[int, msgspec.Meta(ge=0, le=LARGEST)]] = {}
    unused: Annotated[int, msgspec.Meta(ge=0, le=MOST_PODS)] = 0
    intolerant: bool = False

    def covers(self, other: "SetPlan") -> bool:
        return replace(self, nodes=other.nodes) == other and Counter(other.nodes) <= Counter(self.nodes)


class _Plan(Struct, rename="camel"):
    v: Literal[1]
    pod_sets: Sequence[SetPlan]


def spell_plan(plans: Sequence[SetPlan]) -> str:
    """One too long to store loses its nodes: a restart then plans afresh for the pods that are not yet bound."""
    text = msgspec.json.encode(_Plan(1, plans))
    if len(text) > _LONGEST:
        text = msgspec.json.encode(_Plan(1, [replace(plan, nodes={}) for plan in plans]))
    return text.decode()


def read_plan(annotations: Mapping[str, str], pod_sets: int) -> Sequence[SetPlan] | None:
    """Anyone who can edit the Workload can edit this, so what makes no sense counts as no plan."""
    try:
        plans = msgspec.json.decode(annotations.get(PLAN, ""), type=_Plan).pod_sets
    except (msgspec.DecodeError, RecursionError):
        return None
    sound = len(plans) == pod_sets and sum(sum(plan.nodes.values()) for plan in plans) <= MOST_PODS
    return plans if sound else None


def plan_digest(annotations: Mapping[str, str]) -> str:
    """Stored in the status at admission. It no longer matches once the plan has been edited, or after a repair."""
    return hashlib.sha256(plan.encode()).hexdigest()[:16] if (plan := annotations.get(PLAN)) else ""
