"""Which pods YuniKorn's admission controller sends to the scheduler, and the application that it gives them."""

from bayplan.controllers.routing.lookups import Lookups
from bayplan.controllers.routing.review import Review, put
from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config_maps import Patterns
from bayplan.frontends.yunikorn.pods import generated_app_id, names_application
from bayplan.model.settings import YUNIKORN
from bayplan.objects.go import boolean
from bayplan.objects.meta import Json


async def takes(namespace: str, lookups: Lookups) -> bool:
    rules, notes = lookups.yunikorn_rules, await lookups.namespace_annotations(namespace)
    return _chosen(notes, keys.ENABLE, namespace, rules.process, rules.bypass)


async def route_pod(review: Review, lookups: Lookups) -> None:
    """A new pod in a namespace that it `takes`."""
    if not _needs_scheduling(review, spec := review.body.get("spec") or {}):
        return
    rules, notes = lookups.yunikorn_rules, await lookups.namespace_annotations(review.namespace)
    spec["schedulerName"] = YUNIKORN
    labelled = _chosen(notes, keys.GENERATE_APP_ID, review.namespace, rules.label, rules.no_label)
    if labelled and not names_application(review.meta):
        for key in (keys.APP_ID, keys.OLD_APP_ID):
            put(review.body, ("metadata", "labels", key), generated_app_id(review.namespace, rules.unique_ids))


def _needs_scheduling(review: Review, spec: Json) -> bool:
    """A DaemonSet's pod is left to its own scheduler, which can evict for it by priority."""
    owner = review.meta.controller
    return not spec.get("nodeName") and not (owner and owner.kind == "DaemonSet")


def matches_any(patterns: Patterns, text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)


def _chosen(notes: dict[str, str], key: str, namespace: str, wanted: Patterns, unwanted: Patterns) -> bool:
    """The namespace's own annotation outranks the filters."""
    if (said := boolean(notes.get(key, ""))) is not None:
        return said
    return (not wanted or matches_any(wanted, namespace)) and not matches_any(unwanted, namespace)
