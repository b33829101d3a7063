"""The parts that several of DRA's objects have."""

import math
from collections.abc import Iterable, Mapping

from bayplan.model.dra import UNIT, Quantities
from bayplan.model.node import Effect, Taint
from bayplan.model.pod import NodeTerm
from bayplan.model.quantity import Quantity, exact
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each
from bayplan.objects.meta import Wire
from bayplan.objects.nodes import WireTaint
from bayplan.objects.pods import NodeSelector
from bayplan.objects.selectors import node_term_of

_BINARY = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


class _Expression(Wire, frozen=True, forbid_unknown_fields=True):
    expression: str


class DeviceSelector(Wire, frozen=True, forbid_unknown_fields=True):
    cel: _Expression


def expressions(selectors: Iterable[DeviceSelector]) -> tuple[str, ...]:
    return tuple([selector.cel.expression for selector in selectors])


def billionths(quantity: Quantity, field: str) -> int:
    try:
        return math.ceil(exact(quantity) * UNIT)
    except ValueError as error:
        raise FieldError(field, str(error)) from None


def quantities(given: Mapping[str, Quantity], field: str) -> Quantities:
    return tuple(sorted((name, billionths(quantity, f"{field}[{name}]")) for name, quantity in given.items()))


def spell_billionths(amount: int) -> str:
    if amount % UNIT:
        return f"{amount}n"
    whole = amount // UNIT
    return next((f"{whole // size}{unit}" for unit, size in _BINARY if whole and not whole % size), str(whole))


def device_taint(taint: WireTaint) -> Taint | None:
    """None for an effect that keeps nothing away, as an unknown one must be taken to do."""
    blocks = taint.effect in (Effect.NO_SCHEDULE, Effect.NO_EXECUTE)
    return Taint(taint.key, taint.value, Effect(taint.effect)) if blocks else None


def node_terms(selector: NodeSelector) -> tuple[NodeTerm, ...]:
    return each("nodeSelectorTerms", node_term_of, selector.node_selector_terms)
