"""PodDisruptionBudgets."""

from msgspec import field

from bayplan.model.workload import DisruptionBudget
from bayplan.objects.fields import at
from bayplan.objects.meta import Encoded, Object, Wire, decode
from bayplan.objects.selectors import LabelSelector, selector_of


class _Spec(Wire, frozen=True):
    selector: LabelSelector | None = None


class _Status(Wire, frozen=True):
    disruptions_allowed: int = 0


class _Budget(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def read_disruption_budget(data: Encoded) -> DisruptionBudget:
    budget = decode(data, _Budget)
    selector = at("spec.selector", selector_of, budget.spec.selector)
    return DisruptionBudget(budget.metadata.namespace, selector, budget.status.disruptions_allowed)
