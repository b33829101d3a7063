"""The entries of a webhook configuration, and pieces of their CEL conditions."""

from collections.abc import Iterable

from bayplan.model.selectors import Operator, Requirement, Selector
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.objects.meta import Json, Kind
from bayplan.objects.selectors import spell_expressions

NOT_DELETING = "!has(object.metadata.deletionTimestamp)"
_CLOSED_SECONDS, _OPEN_SECONDS = 10, 3


def outside_system(settings: Settings) -> Selector:
    return (Requirement(NAMESPACE_NAME, Operator.NOT_IN, tuple(sorted({"kube-system", settings.namespace}))),)


def changed(where: str, keys: Iterable[str]) -> str:
    return " || ".join(f"object.metadata.?{where}[?'{key}'] != oldObject.metadata.?{where}[?'{key}']" for key in keys)


def hook(
    name: str,
    covered: Iterable[Kind],
    operations: str,
    namespaces: Selector,
    objects: Selector,
    condition: str = "",
    *,
    closed: bool,
) -> Json:
    """With `closed`, the API server refuses the request while the webhook is down."""
    plurals: dict[tuple[str, str], list[str]] = {}
    for kind in sorted(covered, key=lambda kind: (kind.api_version, kind.plural)):
        plurals.setdefault((kind.group, kind.api_version.rpartition("/")[2]), []).append(kind.plural)
    return {
        "name": f"{name}.bayplan.dev",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail" if closed else "Ignore",
        "timeoutSeconds": _CLOSED_SECONDS if closed else _OPEN_SECONDS,
        "rules": [
            {"apiGroups": [group], "apiVersions": [version], "resources": names, "operations": operations.split()}
            for (group, version), names in plurals.items()
        ],
        "namespaceSelector": _spelt(namespaces),
        "objectSelector": _spelt(objects),
    } | ({"matchConditions": [{"name": "matters", "expression": condition}]} if condition else {})


def _spelt(selector: Selector) -> Json:
    return {"matchExpressions": spell_expressions(selector)} if selector else {}
