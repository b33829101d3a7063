"""Reading placement rules and access lists."""

import re
from collections.abc import Callable
from typing import cast, get_args

from bayplan.frontends.yunikorn.config import (
    ANYONE,
    GROUP_NAME,
    QUEUE_NAME,
    QUEUE_NAME_RULE,
    ROOT,
    USER_NAME,
    Acl,
    Filter,
    Names,
    Rule,
    RuleName,
)
from bayplan.frontends.yunikorn.wire import WireFilter, WireQueue, WireRule
from bayplan.objects import go
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, one_of

_PATTERN_SIGNS = frozenset("^$*+?()[{}|")
# Access lists take fewer names than limits and filters do.
_ACL_USER = re.compile(r"[_a-zA-Z][a-zA-Z0-9_.@-]*\$?")
_ACL_GROUP = re.compile(r"[_a-zA-Z][a-zA-Z0-9_-]*")


def read_acl(text: str, field: str, warn: Callable[[str], None]) -> Acl:
    users, _, groups = text.partition(" ")
    if " " in groups:
        raise FieldError(field, f"must be users, one space, then groups, with commas between names, not {text!r}")
    if ANYONE in (users, groups, text.strip()):
        return Acl(everyone=True)

    def valid(names: str, form: re.Pattern[str]) -> frozenset[str]:
        for name in names.split(","):
            if name and not form.fullmatch(name):
                warn(f"{field}: {name!r} gives nobody access, because YuniKorn's access lists take no such name")
        return frozenset(filter(form.fullmatch, names.split(",")))

    return Acl(False, valid(users, _ACL_USER), valid(groups, _ACL_GROUP))


def read_rule(root: WireQueue, given: WireRule) -> Rule:
    rule = _rule(given)
    _check_fixed_part(rule, root)
    return rule


def is_full_path(fixed: str) -> bool:
    return fixed.partition(".")[0] == ROOT


def _rule(given: WireRule) -> Rule:
    name = cast(RuleName, one_of("name", given.name.lower(), get_args(RuleName)))
    value = given.value.lower()
    if name in ("fixed", "tag") and not value:
        raise FieldError("value", f"is required in a {name} rule")
    if name == "fixed":
        if not all(map(QUEUE_NAME.fullmatch, value.split("."))):
            raise FieldError("value", f"{given.value!r} is not a queue path: each part is {QUEUE_NAME_RULE}")
        if given.parent and is_full_path(value):
            raise FieldError("parent", f"must not be set, because {value} is a full path")
    parent = at("parent", _rule, given.parent) if given.parent else None
    return Rule(name, value, given.create, at("filter", _filter, given.filter), parent)


def _filter(given: WireFilter) -> Filter:
    kind = one_of("type", given.type.lower() or "allow", ("allow", "deny"))
    return Filter(kind == "allow", _names("users", given.users, USER_NAME), _names("groups", given.groups, GROUP_NAME))


def _names(field: str, given: tuple[str, ...], form: re.Pattern[str]) -> Names | None:
    """A list of one may be a regular expression."""
    if len(given) == 1 and not _PATTERN_SIGNS.isdisjoint(given[0]):
        return Names(pattern=at(field, go.pattern, given[0]))
    if len(given) == 1 and not form.fullmatch(given[0]):
        raise FieldError(field, f"{given[0]!r} is neither a name nor a regular expression")
    return Names(frozenset(filter(form.fullmatch, given))) if given else None


def _check_fixed_part(rule: Rule, root: WireQueue) -> None:
    """The path that the outermost fixed rules give must be one that can be used."""
    chain = [rule]
    while outer := chain[0].parent:
        chain.insert(0, outer)
    parts: list[str] = []
    while chain and chain[0].name == "fixed":
        parts += chain.pop(0).value.split(".")
    if not parts:
        return
    parts = parts[1:] if parts[0] == ROOT else parts
    path, queue = ".".join([ROOT, *parts]), root
    for part in parts:
        if not queue.queues and not queue.parent:
            raise FieldError("", f"{path} cannot be created, because {queue.name} is a leaf")
        child = next((each for each in queue.queues if each.name.lower() == part), None)
        if child is None:
            if not rule.create:
                raise FieldError("", f"{path} does not exist, and create is not set")
            return
        queue = child
    if chain and not queue.parent:
        raise FieldError("", f"{path} is used as a parent, so it must say parent: true")
    if queue.parent and not chain:
        raise FieldError("", f"{path} is not a leaf")
