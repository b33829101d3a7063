"""Runs the mutating webhooks' own code on what is submitted offline."""

from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from bayplan.controllers.frontends.interface import FrontEnd, Webhook
from bayplan.controllers.frontends.registry import FRONT_END_OF, FRONT_ENDS
from bayplan.controllers.routing.lookups import CACHED, Lookups
from bayplan.controllers.routing.mutation import mutate
from bayplan.controllers.routing.review import Review
from bayplan.frontends.kueue import labels
from bayplan.frontends.users import user_of
from bayplan.model.settings import DEFAULT_SCHEDULER, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Meta, Object, decode

_READERS = CACHED | {kind: each.readers[kind] for kind, each in FRONT_END_OF.items()}
LOOKED_UP = (kinds.NAMESPACE, *_READERS)


class Webhooks(Lookups):
    """`objects` are by kind and key. Those of the kinds in LOOKED_UP must be there by the first call, and stay."""

    def __init__(self, settings: Settings, objects: Mapping[Kind, Mapping[str, Json]]) -> None:
        super().__init__(settings)
        self._objects = objects
        self._cached: dict[Kind, dict[str, Any]] = {}

    def mutated(self, kind: Kind, body: Json) -> Json:
        """Whoever the object names as its user is taken to have submitted it. Raises FieldError."""
        if kind is kinds.POD and self._needs_nothing(body):
            return body
        review = Review(kind, body["metadata"]["namespace"], msgspec.json.encode(body))
        review.user = user_of(review.meta)
        _finish(mutate(review, self))
        for webhook in self._front_ends.values() if kind is kinds.POD else ():
            _finish(webhook.route(review))
        return review.body

    def as_if_routed(self, pod: Json) -> Json:
        """A pod written by hand as part of a cluster need not name its scheduler, if a front end claims it."""
        if not self._front_ends or pod["spec"].get("schedulerName") != DEFAULT_SCHEDULER:
            return pod
        unbound = msgspec.json.encode(merged(pod, {"spec": {"nodeName": None}}))
        review = Review(kinds.POD, pod["metadata"]["namespace"], unbound)
        for front_end, webhook in self._front_ends.items():
            if front_end.claims(review.meta):
                _finish(webhook.route(review))
        routed: Json = merged(pod, {"spec": {"schedulerName": review.body["spec"]["schedulerName"]}})
        return routed

    def _needs_nothing(self, pod: Json) -> bool:
        """Whether the webhooks' rules skip this pod, so that an ordinary Job's pods cost nothing."""
        routed = pod["spec"].get("schedulerName") in self.settings.scheduler_names and not self._front_ends
        marks = pod["metadata"].get("labels", ())
        return routed and controller_of(pod).get("kind") == kinds.JOB.name and labels.QUEUE not in marks

    @cached_property
    def _front_ends(self) -> dict[FrontEnd, Webhook]:
        """A front end's webhook counts as installed if the input has any of its objects."""
        present = (each for each in FRONT_ENDS if any(map(self.cached, each.readers)))
        return {each: webhook for each in present if (webhook := each.webhook(self))}

    def cached(self, kind: Kind) -> Mapping[str, Any]:
        if kind not in self._cached:
            self._cached[kind] = found = {}
            for key, body in self._objects[kind].items():
                with suppress(FieldError):  # the scenario reports it
                    found[key] = _READERS[kind](msgspec.json.encode(body))
        return self._cached[kind]

    async def _metadata(self, kind: Kind, namespace: str, name: str, uid: str = "") -> Meta | None:
        found = self._objects.get(kind, {}).get(f"{namespace}/{name}" if namespace else name)
        return decode(msgspec.json.encode({"metadata": found["metadata"]}), Object).metadata if found else None


def _finish(work: Coroutine[None, None, None]) -> None:
    """Offline no lookup waits, so it needs no event loop, and the caller may be inside one."""
    with suppress(StopIteration):
        work.send(None)
        raise RuntimeError("a webhook waited for something offline")
