"""Refusals about volumes as sentences."""

from bayplan.model.refusals import Refusal


def sentence(refusal: Refusal) -> str:
    return f"it needs the volume claim {refusal.subject}, and bayplan does not place pods with volume claims"


def remedy(refusal: Refusal) -> str | None:
    return "drop that, or use another scheduler for it"
