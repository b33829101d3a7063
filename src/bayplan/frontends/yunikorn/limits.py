"""Limits for users and groups: which may be written, and which apply."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from bayplan.frontends.yunikorn.config import ANYONE, GROUP_NAME, USER_NAME, Queue, lineage
from bayplan.frontends.yunikorn.quantities import Sizes, check_within, in_model, sizes_of, tightest
from bayplan.frontends.yunikorn.wire import WireLimit
from bayplan.model.queues import Limit, User
from bayplan.model.workload import Cap
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import inside

Holder: TypeAlias = Literal["user", "group"]
Above: TypeAlias = Mapping[tuple[Holder, str], tuple[Sizes, int]]
"""The resources and applications that a queue's ancestors allow each user and group."""


def limits_for(user: User, path: str, queues: Mapping[str, Queue]) -> tuple[Cap, ...]:
    """The user's limits, from the queue up to the root. Users in no named group share the group `*`."""
    group = group_of(user, path, queues)
    caps = []
    for queue in _limiting(path, queues):
        if limit := limit_on(queue, "user", user.name):
            caps.append(Cap(queue.path, f"user {user.name}", limit.resources, limit.applications))
        if limit := limit_on(queue, "group", group):
            caps.append(Cap(queue.path, f"group {group}", limit.resources, limit.applications))
    return tuple(caps)


def limit_on(queue: Queue, kind: Holder, name: str) -> Limit | None:
    """The wildcard comes last, so the first match is the most specific."""
    if kind == "group":
        return next((limit for limit in queue.limits if name in limit.groups), None)
    return next((limit for limit in queue.limits if name in limit.users or ANYONE in limit.users), None)


def group_of(user: User, path: str, queues: Mapping[str, Queue]) -> str:
    """An application is charged to one group at most: the first that a limit names, going up from its queue."""
    named = (group for queue in _limiting(path, queues) for limit in queue.limits for group in limit.groups)
    return next((group for group in named if group in user.groups or (group == ANYONE and user.groups)), "")


def _limiting(path: str, queues: Mapping[str, Queue]) -> list[Queue]:
    return [queues[each] for each in lineage(path) if each in queues and queues[each].limits]


def read_limits(
    given: Iterable[WireLimit], maximum: Sizes, max_applications: int, above: Above
) -> tuple[tuple[Limit, ...], Above]:
    """A queue's limits, and what they leave for its children. Raises FieldError."""
    limits, own = [], dict[tuple[Holder, str], tuple[Sizes, int]]()
    seen: dict[Holder, set[str]] = {"user": set(), "group": set()}
    for index, limit in enumerate(given):
        with inside(f"limits[{index}]"):
            holders: list[tuple[Holder, str]] = [("user", name) for name in limit.users]
            holders += [("group", name) for name in limit.groups]
            for kind, name in holders:
                _check_name(kind, name, seen[kind])
            if not holders:
                raise FieldError("", "must list users or groups")
            if seen["group"] == {ANYONE}:
                raise FieldError("groups", "* stands for all other groups, so a limit for a named one must come first")
            sizes = _checked_sizes(limit, maximum, max_applications)
            for kind, name in holders:
                own[kind, name] = _below(above, kind, name, sizes, limit.max_applications)
        limits.append(Limit(limit.users, limit.groups, in_model(sizes), limit.max_applications))
    return tuple(limits), {**above, **own} if own else above


def _check_name(kind: Holder, name: str, seen: set[str]) -> None:
    if name != ANYONE and not (USER_NAME if kind == "user" else GROUP_NAME).fullmatch(name):
        raise FieldError(f"{kind}s", f"{name!r} is not a valid {kind} name")
    if name in seen:
        raise FieldError(f"{kind}s", f"{name} already has a limit in this queue")
    if ANYONE in seen:
        raise FieldError(f"{kind}s", f"{name} comes after *, which must be last")
    seen.add(name)


def _checked_sizes(limit: WireLimit, maximum: Sizes, max_applications: int) -> Sizes:
    sizes = sizes_of(limit.max_resources, "maxresources")
    if sizes and not any(sizes.values()):
        raise FieldError("maxresources", "must have a resource above zero")
    if not sizes and not limit.max_applications:
        raise FieldError("", "must set maxresources or maxapplications")
    if 0 < max_applications < limit.max_applications:
        raise FieldError("maxapplications", f"{limit.max_applications} is more than the queue's, {max_applications}")
    check_within(sizes, "maxresources", maximum, "the queue's max")
    return sizes


def _below(above: Above, kind: Holder, name: str, sizes: Sizes, applications: int) -> tuple[Sizes, int]:
    bound_by = name if (kind, name) in above else ANYONE
    most, most_applications = above.get((kind, bound_by), ({}, 0))
    whose = f"what a queue above allows {kind} {bound_by}"
    check_within(sizes, "maxresources", most, whose)
    if most_applications and not 0 < applications <= most_applications:
        raise FieldError("maxapplications", f"must be from 1 to {most_applications}, which is {whose}")
    return tightest(sizes, most) if bound_by == name else sizes, applications
