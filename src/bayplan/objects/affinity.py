"""A pod's affinities and spread constraints."""

from collections.abc import Mapping

from bayplan.model.pod import NodeTerm, PodTerm, Spread
from bayplan.model.selectors import Operator, Requirement
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, each, one_of
from bayplan.objects.pods import (
    PREFERRED,
    REQUIRED,
    NodeAffinity,
    NodePreference,
    PodAffinity,
    PodPreference,
    WirePodTerm,
    WireSpread,
)
from bayplan.objects.selectors import in_order, node_term_of, selector_of

_POLICIES = ("Honor", "Ignore")


def node_terms_of(
    affinity: NodeAffinity | None,
) -> tuple[tuple[NodeTerm, ...] | None, tuple[tuple[int, NodeTerm], ...]]:
    """The required terms, and the preferred ones with their weights."""
    if affinity is None:
        return None, ()

    def preference(wish: NodePreference) -> tuple[int, NodeTerm]:
        return _weight(wish.weight), at("preference", node_term_of, wish.preference)

    required = None
    if affinity.required is not None:
        required = each(f"{REQUIRED}.nodeSelectorTerms", node_term_of, affinity.required.node_selector_terms)
    return required, each(PREFERRED, preference, affinity.preferred)


def pod_terms_of(
    namespace: str, affinity: PodAffinity | None
) -> tuple[tuple[PodTerm, ...], tuple[tuple[int, PodTerm], ...]]:
    """The required terms, and the preferred ones with their weights."""
    if affinity is None:
        return (), ()

    def term_of(term: WirePodTerm) -> PodTerm:
        own = not term.namespaces and term.namespace_selector is None
        return PodTerm(
            at("labelSelector", selector_of, term.label_selector),
            _topology_key(term.topology_key),
            (namespace,) if own else tuple(sorted(set(term.namespaces))),
            at("namespaceSelector", selector_of, term.namespace_selector),
        )

    def preference(wish: PodPreference) -> tuple[int, PodTerm]:
        return _weight(wish.weight), at("podAffinityTerm", term_of, wish.pod_affinity_term)

    return each(REQUIRED, term_of, affinity.required), each(PREFERRED, preference, affinity.preferred)


def spread_of(labels: Mapping[str, str], spread: WireSpread) -> Spread:
    for field, value in (("maxSkew", spread.max_skew), ("minDomains", spread.min_domains)):
        if not 0 < value < 2**31:
            raise FieldError(field, f"must be from 1 to {2**31 - 1}, not {value}")
    selector = at("labelSelector", selector_of, spread.label_selector)
    if spread.label_selector is not None:
        # Before 1.34 the API server left these to the scheduler, which therefore still merges them.
        same = (Requirement(key, Operator.IN, (labels[key],)) for key in spread.match_label_keys if key in labels)
        selector = in_order((*selector, *same))
    when = one_of("whenUnsatisfiable", spread.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway"))
    return Spread(
        selector,
        _topology_key(spread.topology_key),
        spread.max_skew,
        required=when == "DoNotSchedule",
        min_domains=spread.min_domains,
        honours_affinity=one_of("nodeAffinityPolicy", spread.node_affinity_policy, _POLICIES) == "Honor",
        honours_taints=one_of("nodeTaintsPolicy", spread.node_taints_policy, _POLICIES) == "Honor",
    )


def _weight(weight: int) -> int:
    if not 1 <= weight <= 100:
        raise FieldError("weight", f"must be from 1 to 100, not {weight}")
    return weight


def _topology_key(key: str) -> str:
    if not key:
        raise FieldError("topologyKey", "must not be empty")
    return key
