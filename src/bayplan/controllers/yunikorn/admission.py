"""What YuniKorn's admission controller does: it routes pods, and records who submitted them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from bayplan.controllers.routing.lookups import Lookups
from bayplan.controllers.routing.review import Review, put
from bayplan.frontends.users import USER_INFO, read_user, spell_user
from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config_maps import (
    NAMES,
    Admission,
    ConfigMap,
    Patterns,
    admission_of,
    read_config_map,
    service_of,
)
from bayplan.frontends.yunikorn.pods import generated_app_id, names_application
from bayplan.model.queues import User
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.settings import NAMESPACE_NAME, YUNIKORN, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at, found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.go import boolean
from bayplan.objects.meta import Json, Kind
from bayplan.objects.pod_owners import TEMPLATES
from bayplan.objects.webhook_entries import NOT_DELETING, changed, hook, outside_system

_USER_PATH = ("metadata", "annotations", USER_INFO)


class AdmissionController:
    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._last_good: tuple[dict[str, ConfigMap], Admission] = ({}, admission_of({}))

    async def admit(self, review: Review) -> None:
        if review.kind == kinds.CONFIG_MAP:
            await self._check_queues(review)
            return
        if review.kind not in TEMPLATES:
            return
        rules, place = self._rules(), (*TEMPLATES[review.kind], *_USER_PATH)
        given, before = found_at(review.body, place), found_at(review.old, place)
        if given != before:
            _check_user(review, rules, place, given)
        if review.old:
            if at(review.old, "spec", "nodeName") and at(review.old, "spec", "schedulerName") == YUNIKORN:
                _check_fixed(review)
            if before and not given:  # as after `kubectl replace`
                put(review.body, place, before)
            return
        named = found_at(review.body, (*TEMPLATES[review.kind], "spec", "schedulerName")) == YUNIKORN
        if not await self._selects(review.namespace, keys.ENABLE, rules.process, rules.bypass) and not named:
            return
        # A Deployment takes a ReplicaSet whose template differs from its own for another revision.
        if not (given or rules.bypass_auth or (review.kind.name == "ReplicaSet" and review.meta.controller)):
            put(review.body, place, spell_user(review.user))
        if review.kind == kinds.POD:
            await self.route(review)

    async def route(self, review: Review) -> None:
        """A DaemonSet's pod is left to its own scheduler, which can evict for it by priority."""
        rules, namespace = self._rules(), review.namespace
        spec, owner = review.body.get("spec") or {}, review.meta.controller
        if spec.get("nodeName") or (owner and owner.kind == "DaemonSet"):
            return
        if not await self._selects(namespace, keys.ENABLE, rules.process, rules.bypass):
            return
        spec["schedulerName"] = YUNIKORN
        labelled = await self._selects(namespace, keys.GENERATE_APP_ID, rules.label, rules.no_label)
        if labelled and not names_application(review.meta):
            for key in (keys.APP_ID, keys.OLD_APP_ID):
                put(review.body, ("metadata", "labels", key), generated_app_id(namespace, rules.unique_ids))

    async def _selects(self, namespace: str, annotation: str, wanted: Patterns, unwanted: Patterns) -> bool:
        """Whether a pair of filters selects the namespace. Its own annotation outranks them."""
        annotations = await self._lookups.namespace_annotations(namespace)
        if (said := boolean(annotations.get(annotation, ""))) is not None:
            return said
        return (not wanted or _matches_any(wanted, namespace)) and not _matches_any(unwanted, namespace)

    async def _check_queues(self, review: Review) -> None:
        if review.meta.name in NAMES and review.namespace == self._lookups.settings.yunikorn_namespace:
            maps = self._maps() | {review.meta.name: read_config_map(review.data)}
            review.warnings += (await self._lookups.compute(partial(service_of, maps))).warnings

    def _maps(self) -> dict[str, ConfigMap]:
        maps = self._lookups.cached(kinds.CONFIG_MAP).values()
        return {each.metadata.name: each for each in maps if each.metadata.name in NAMES}

    def _rules(self) -> Admission:
        if (maps := self._maps()) != self._last_good[0]:
            with suppress(FieldError):
                self._last_good = maps, admission_of(maps)
        return self._last_good[1]


def _matches_any(patterns: Patterns, text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)


def _check_user(review: Review, rules: Admission, place: Sequence[str], given: object) -> None:
    field = f"{'.'.join(place[:-1])}[{USER_INFO}]"
    if review.old and review.kind == kinds.POD:
        raise FieldError(field, "cannot be changed")
    if not given or rules.bypass_auth:
        return
    try:
        claimed = read_user(str(given))
    except FieldError as error:
        raise FieldError(field, str(error)) from None
    if not _may_act_as(review.user, claimed, rules):
        raise FieldError(field, f"{review.user.name} may not submit work as another user, or in another group")


def _check_fixed(review: Review) -> None:
    for where, fixed in keys.FIXED.items():
        for key in fixed:
            if getattr(review.meta, where).get(key) != getattr(review.old_meta, where).get(key):
                raise FieldError(f"metadata.{where}[{key}]", "cannot be changed once the pod is bound")


def _may_act_as(caller: User, claimed: User, rules: Admission) -> bool:
    return (
        (claimed.name == caller.name and set(claimed.groups) <= {caller.name, *caller.groups})
        or (rules.trust_controllers and _matches_any(rules.system_users, caller.name))
        or _matches_any(rules.external_users, caller.name)
        or any(_matches_any(rules.external_groups, group) for group in caller.groups)
    )


def webhook_rules(settings: Settings) -> Iterator[Json]:
    """Only what names the scheduler fails closed. An edit matters if it touches the user or `keys.FIXED`."""
    by_path: dict[tuple[str, ...], list[Kind]] = {}
    for kind, path in TEMPLATES.items():
        by_path.setdefault(path, []).append(kind)
    outside = (*outside_system(settings), Requirement(NAMESPACE_NAME, Operator.NOT_IN, (settings.yunikorn_namespace,)))
    for name, (path, covered) in zip(("pods", "templates", "schedules"), by_path.items(), strict=True):
        template = "".join(f".?{step}" for step in path)
        user = f"{template}.?metadata.?annotations[?'{USER_INFO}']"
        new_or_new_user = f"oldObject == null || object{user} != oldObject{user}"
        matters = f"{NOT_DELETING} && ({new_or_new_user})"
        moved = " || ".join(changed(where, fixed) for where, fixed in keys.FIXED.items())
        or_moved = f"{NOT_DELETING} && ({new_or_new_user} || has(oldObject.spec.nodeName) && ({moved}))"
        guarded = matters if path else or_moved
        named = f"object{template}.?spec.?schedulerName.orValue('') == '{YUNIKORN}'"
        yield hook(f"yunikorn-{name}", covered, "CREATE UPDATE", outside, (), f"{guarded} && {named}", closed=True)
        others = f"{matters} && !({named})"
        yield hook(f"yunikorn-other-{name}", covered, "CREATE UPDATE", outside, (), others, closed=False)
    home = (Requirement(NAMESPACE_NAME, Operator.IN, (settings.yunikorn_namespace,)),)
    queues = f"{NOT_DELETING} && request.name in {json.dumps(NAMES)}"
    yield hook("yunikorn-queues", [kinds.CONFIG_MAP], "CREATE UPDATE", home, (), queues, closed=False)
