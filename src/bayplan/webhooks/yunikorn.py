"""What YuniKorn's admission controller does: it routes pods, and records who submitted them."""

import asyncio
from collections.abc import Sequence

from bayplan.controllers.routing.lookups import Lookups
from bayplan.controllers.routing.review import Review, put
from bayplan.controllers.yunikorn.routing import matches_any, route_pod, takes
from bayplan.frontends.users import USER_INFO, read_user, spell_user
from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config_maps import NAMES, Admission, read_config_map, service_of
from bayplan.model.queues import User
from bayplan.model.settings import YUNIKORN
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.pod_owners import TEMPLATES

_NOTE = ("metadata", "annotations", USER_INFO)


async def admit(review: Review, lookups: Lookups) -> None:
    if review.kind == kinds.CONFIG_MAP:
        await _check_queues(review, lookups)
        return
    if review.kind not in TEMPLATES:
        return
    rules, place = lookups.yunikorn_rules, (*TEMPLATES[review.kind], *_NOTE)
    given, before = found_at(review.body, place), found_at(review.old, place)
    if given != before:
        _check_claim(review, rules, place, given, is_pod=review.kind == kinds.POD)
    if review.old:
        if found_at(review.old, ("spec", "nodeName")) and found_at(review.old, ("spec", "schedulerName")) == YUNIKORN:
            _check_fixed(review)
        if before and not given:  # as after `kubectl replace`
            put(review.body, place, before)
        return
    routed = await takes(review.namespace, lookups)
    spec = found_at(review.body, (*TEMPLATES[review.kind], "spec")) or {}
    if not routed and spec.get("schedulerName") != YUNIKORN:
        return
    # A Deployment takes a ReplicaSet whose template differs from its own for another revision.
    if not (given or rules.bypass_auth or (review.kind.name == "ReplicaSet" and review.meta.controller)):
        put(review.body, place, spell_user(review.user))
    if review.kind == kinds.POD and routed:
        await route_pod(review, lookups)


def _check_claim(review: Review, rules: Admission, place: Sequence[str], given: object, *, is_pod: bool) -> None:
    field = f"{'.'.join(place[:-1])}[{USER_INFO}]"
    if review.old and is_pod:
        raise FieldError(field, "cannot be changed")
    if not given or rules.bypass_auth:
        return
    try:
        claimed = read_user(str(given))
    except FieldError as error:
        raise FieldError(field, str(error)) from None
    if not _may_claim(review.user, claimed, rules):
        raise FieldError(field, f"{review.user.name} may not submit work as another user, or in another group")


def _check_fixed(review: Review) -> None:
    for where, fixed in keys.FIXED.items():
        for key in fixed:
            if getattr(review.meta, where).get(key) != getattr(review.old_meta, where).get(key):
                raise FieldError(f"metadata.{where}[{key}]", "cannot be changed once the pod is bound")


def _may_claim(caller: User, claimed: User, rules: Admission) -> bool:
    return (
        (claimed.name == caller.name and set(claimed.groups) <= {caller.name, *caller.groups})
        or (rules.trust_controllers and matches_any(rules.system_users, caller.name))
        or matches_any(rules.external_users, caller.name)
        or any(matches_any(rules.external_groups, group) for group in caller.groups)
    )


async def _check_queues(review: Review, lookups: Lookups) -> None:
    if review.meta.name in NAMES and review.namespace == lookups.settings.yunikorn_namespace:
        maps = lookups.yunikorn_maps | {review.meta.name: read_config_map(review.data)}
        review.warnings += (await asyncio.to_thread(service_of, maps)).warnings
