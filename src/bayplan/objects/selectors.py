"""Label selectors and node selector terms."""

import re
from collections.abc import Iterable

from bayplan.model.pod import NodeTerm
from bayplan.model.selectors import NOTHING, Operator, Requirement, Selector
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import one_of
from bayplan.objects.meta import Json, Wire

_SET_OPERATORS = (Operator.IN, Operator.NOT_IN, Operator.EXISTS, Operator.DOES_NOT_EXIST)
_LABEL_VALUE = re.compile(r"(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


class Expression(Wire, frozen=True, forbid_unknown_fields=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire, frozen=True, forbid_unknown_fields=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire, frozen=True, forbid_unknown_fields=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


def selector_of(selector: LabelSelector | None) -> Selector:
    if selector is None:
        return NOTHING
    found = {Requirement(key, Operator.IN, (value,)) for key, value in selector.match_labels.items()}
    found.update(_requirements(selector.match_expressions, "matchExpressions", _SET_OPERATORS))
    return in_order(found)


def in_order(requirements: Iterable[Requirement]) -> Selector:
    """Sorted and without repeats, so that two spellings of one selector are equal."""
    return tuple(sorted(set(requirements), key=lambda one: (one.key, one.operator, one.values)))


def spell_expressions(selector: Selector) -> list[Json]:
    return [
        {"key": each.key, "operator": each.operator.value} | ({"values": list(each.values)} if each.values else {})
        for each in selector
    ]


def node_term_of(term: NodeSelectorTerm) -> NodeTerm:
    labels = _requirements(term.match_expressions, "matchExpressions", tuple(Operator))
    names = _requirements(term.match_fields, "matchFields", (Operator.IN, Operator.NOT_IN))
    for index, requirement in enumerate(names):
        if requirement.key != "metadata.name":
            raise FieldError(f"matchFields[{index}].key", f"must be metadata.name, not {requirement.key!r}")
    # The API server can hold a term that kube-scheduler cannot parse. Such a term matches no node.
    if not all(_LABEL_VALUE.fullmatch(value) for requirement in labels for value in requirement.values):
        return NodeTerm()
    return NodeTerm(labels, names)


def _requirements(expressions: tuple[Expression, ...], field: str, allowed: tuple[Operator, ...]) -> Selector:
    found = []
    for index, expression in enumerate(expressions):
        operator = Operator(one_of(f"{field}[{index}].operator", expression.operator, allowed))
        if not expression.key:
            raise FieldError(f"{field}[{index}].key", "must not be empty")
        if problem := _values_problem(operator, len(expression.values)):
            raise FieldError(f"{field}[{index}].values", f"{problem} when the operator is {operator}")
        found.append(Requirement(expression.key, operator, tuple(sorted(set(expression.values)))))
    return tuple(found)


def _values_problem(operator: Operator, count: int) -> str:
    if operator in (Operator.IN, Operator.NOT_IN):
        return "" if count else "must not be empty"
    if operator in (Operator.GREATER, Operator.LESS):
        return "" if count == 1 else "must hold one value"
    return "must be empty" if count else ""
