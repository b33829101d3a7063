"""A queue's `properties`, and which of them its children inherit."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bayplan.frontends.yunikorn.config import Preemption, Properties
from bayplan.objects import go
from bayplan.objects.strict import suggestion
from bayplan.objects.times import parse_go_duration

_PRIORITY_POLICY = "priority.policy"
_PRIORITY_OFFSET = "priority.offset"
_PREEMPTION_POLICY = "preemption.policy"
_NOT_NEEDED = ("application.unschedasks.backoff", "application.unschedasks.backoff.delay")
_QUOTA_PREEMPTION = "quota.preemption.delay"


def _offset(text: str) -> int | None:
    offset = go.integer(text)
    return offset if offset is not None and -(2**31) <= offset < 2**31 else None


def _delay(text: str) -> int | None:
    with suppress(ValueError):
        return parse_go_duration(text) or None
    return None


def _word(meanings: Mapping[str, object]) -> Callable[[str], object]:
    return lambda text: meanings.get(text.lower())


_IS_FAIR = {"": False, "fifo": False, "stateaware": False, "fair": True}
_PREEMPTION = {"": Preemption.DEFAULT} | {each.value: each for each in Preemption}
_READERS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "application.sort.policy": ("fair", _IS_FAIR.get, "fifo or fair"),
    "application.sort.priority": ("by_priority", _word({"enabled": True, "disabled": False}), "enabled or disabled"),
    _PRIORITY_POLICY: ("priority_fence", _word({"": False, "default": False, "fence": True}), "default or fence"),
    _PRIORITY_OFFSET: ("priority_offset", _offset, "a 32-bit integer"),
    _PREEMPTION_POLICY: ("preemption", _word(_PREEMPTION), "default, fence or disabled"),
    "preemption.delay": ("preemption_delay", _delay, "a duration above zero, such as 30s"),
}


def properties_of(own: Mapping[str, str], parent: Properties, warn: Callable[[str], None]) -> Properties:
    """As in YuniKorn, a value that cannot be read is no error: the default holds."""
    given = {key: _inherited(key, text) for key, text in parent.given} | dict(own)
    values = {}
    for key, text in given.items():
        if key in _READERS:
            field, read, expected = _READERS[key]
            if (value := read(text)) is not None:
                values[field] = value
            elif key in own:
                warn(f"properties[{key}]: {text!r} is not {expected}, so the default holds")
        elif key in own and key not in _NOT_NEEDED:
            advice = "; lowering a maximum evicts nothing" if key == _QUOTA_PREEMPTION else suggestion(key, _READERS)
            warn(f"properties[{key}]: has no effect{advice}")
    return Properties(**values, given=tuple(sorted(given.items())))


def _inherited(key: str, text: str) -> str:
    if key == _PRIORITY_POLICY or (key == _PREEMPTION_POLICY and text.lower() != Preemption.DISABLED.value):
        return "default"  # a fence stands at one queue
    return "0" if key == _PRIORITY_OFFSET else text  # offsets add up along the path anyway
