"""A helper for indexes of the form key -> ordered set."""

from typing import Any, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def unfile(index: dict[_Key, dict[_Value, Any]], key: _Key, value: _Value) -> None:
    """Remove a value, and its key too if nothing is left under it."""
    if (filed := index.get(key)) is not None:
        filed.pop(value, None)
        if not filed:
            del index[key]
