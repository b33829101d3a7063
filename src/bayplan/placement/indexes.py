"""Sets that keep their order, filed by a key."""

from typing import Any, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def unfile(index: dict[_Key, dict[_Value, Any]], key: _Key, value: _Value) -> None:
    if (filed := index.get(key)) is not None:
        filed.pop(value, None)
        if not filed:
            del index[key]
