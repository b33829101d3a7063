"""PodDisruptionBudgets."""

from bayplan.model.workload import DisruptionBudget
from bayplan.objects.fields import at
from bayplan.objects.meta import Encoded, Object, Wire, decode, decode_at
from bayplan.objects.selectors import LabelSelector, selector_of


class _Spec(Wire, frozen=True):
    selector: LabelSelector | None = None


def read_disruption_budget(data: Encoded) -> DisruptionBudget:
    namespace = decode(data, Object).metadata.namespace
    selector = at("spec.selector", selector_of, decode_at(data, "spec", _Spec, _Spec()).selector)
    return DisruptionBudget(namespace, selector, decode_at(data, "status.disruptionsAllowed", int, 0))
