"""The admission policy that guards a bound pod's record of its HAMi cards, which a restart goes by."""

from bayplan.install.parts import NAME
from bayplan.install.policies import matching, policy
from bayplan.objects import kinds
from bayplan.objects.hami.allocations import ALLOCATED, NODE
from bayplan.objects.meta import Json


def card_record_policy(*, labelled: bool) -> list[Json]:
    """With `labelled`, it goes by the label that follows a binding, and costs the updates of other pods nothing."""
    old, new = "oldObject.metadata", "object.metadata"
    kept = [f"{old}.?annotations[?'{key}'] == {new}.?annotations[?'{key}']" for key in (ALLOCATED, NODE)]
    kept.append(f"(!{old}.?labels[?'{NODE}'].hasValue() || {new}.?labels[?'{NODE}'].hasValue())")
    recorded = f"has(oldObject.spec.nodeName) && {old}.?annotations[?'{ALLOCATED}'].hasValue()"
    selector = {"objectSelector": {"matchExpressions": [{"key": NODE, "operator": "Exists"}]}} if labelled else {}
    # HAMi's own components and a cluster's admins have that right.
    rule = (
        f"{ALLOCATED} and {NODE} record the cards of a bound pod; only those who may patch nodes can change them",
        "authorizer.group('').resource('nodes').check('patch').allowed()",
    )
    conditions = {"changed": f"{recorded} && !({' && '.join(kept)})"}
    return policy(f"{NAME}-hami-cards", matching(kinds.POD, "UPDATE") | selector, conditions, [rule])
