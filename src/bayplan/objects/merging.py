"""JSON merge patches."""

from typing import Any

from bayplan.objects.meta import Json


def merged(old: Any, patch: Any) -> Any:
    """`old` with the patch applied. What the patch does not touch is shared with `old`."""
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        else:
            new[key] = merged(new.get(key), value)
    return new


def difference(old: Json, new: Json) -> Json:
    """The patch that turns one into the other. A list that differs is in it whole."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != old.get(key):
            both = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = difference(old[key], value) if both else value
    return patch


def nested(path: tuple[str, ...], value: Any) -> Json:
    """The patch that sets one field."""
    return {path[0]: nested(path[1:], value) if path[1:] else value}
