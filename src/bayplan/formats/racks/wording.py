"""Refusals about racks as sentences."""

from bayplan.formats.words import amount_of, quantity
from bayplan.model.refusals import Refusal


def sentence(r: Refusal) -> str:
    free = quantity(r.subject, r.available)
    return f"needs {amount_of(r.subject, r.needed)} in one {r.cause}; {r.where} has {free} free"


def remedy(r: Refusal) -> str | None:
    return f"free another {amount_of(r.subject, r.needed - r.available)} in {r.where}"
