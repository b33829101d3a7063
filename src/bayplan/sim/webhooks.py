"""Runs the mutating webhooks' own code on what is submitted offline."""

from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import cached_property

import msgspec

from bayplan.controllers.routing.lookups import Lookups, QueueFacts, queue_facts, target_of
from bayplan.controllers.routing.mutation import mutate
from bayplan.controllers.routing.review import Review
from bayplan.controllers.yunikorn import routing as yunikorn
from bayplan.frontends.kueue import labels
from bayplan.frontends.users import user_of
from bayplan.frontends.yunikorn.config_maps import ConfigMap, read_config_map
from bayplan.frontends.yunikorn.pods import names_application
from bayplan.model.settings import DEFAULT_SCHEDULER, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind, Meta, Object, decode

LOOKED_UP = (kinds.NAMESPACE, kinds.CONFIG_MAP, kinds.LOCAL_QUEUE, kinds.CLUSTER_QUEUE, kinds.ADMISSION_CHECK)


class Webhooks(Lookups):
    """`objects` are by kind and key. Those of the kinds in LOOKED_UP must be there by the first call, and stay."""

    def __init__(self, settings: Settings, objects: Mapping[Kind, Mapping[str, Json]]) -> None:
        super().__init__(settings)
        self._objects = objects

    def mutated(self, kind: Kind, body: Json) -> Json:
        """Whoever the object names as its user is taken to have submitted it. Raises FieldError."""
        if kind is kinds.POD and self._needs_nothing(body):
            return body
        review = Review(kind, body["metadata"]["namespace"], msgspec.json.encode(body))
        review.user = user_of(review.meta)
        _finish(mutate(review, self))
        if kind is kinds.POD and self.yunikorn_maps:
            _finish(self._as_yunikorn(review))
        return review.body

    def as_if_routed(self, pod: Json) -> Json:
        """A pod written by hand as part of a cluster need not name its scheduler, if it names its application."""
        if not self.yunikorn_maps or pod["spec"].get("schedulerName") != DEFAULT_SCHEDULER:
            return pod
        unbound = msgspec.json.encode(merged(pod, {"spec": {"nodeName": None}}))
        review = Review(kinds.POD, pod["metadata"]["namespace"], unbound)
        if names_application(review.meta):
            _finish(self._as_yunikorn(review))
        routed: Json = merged(pod, {"spec": {"schedulerName": review.body["spec"]["schedulerName"]}})
        return routed

    def _needs_nothing(self, pod: Json) -> bool:
        """As in the webhooks' rules, so that an ordinary Job's pods cost nothing."""
        routed = pod["spec"].get("schedulerName") in self.settings.scheduler_names and not self.yunikorn_maps
        marks = pod["metadata"].get("labels", ())
        return routed and controller_of(pod).get("kind") == kinds.JOB.name and labels.QUEUE not in marks

    async def _as_yunikorn(self, review: Review) -> None:
        if await yunikorn.takes(review.namespace, self):
            await yunikorn.route_pod(review, self)

    @cached_property
    def local_queues(self) -> Mapping[str, str]:
        return {key: target_of(body) for key, body in self._objects[kinds.LOCAL_QUEUE].items()}

    @cached_property
    def cluster_queues(self) -> Mapping[str, QueueFacts]:
        return {key: queue_facts(body) for key, body in self._objects[kinds.CLUSTER_QUEUE].items()}

    @cached_property
    def controllers(self) -> Mapping[str, str]:
        checks = self._objects[kinds.ADMISSION_CHECK]
        return {key: str(found_at(body, ("spec", "controllerName"))) for key, body in checks.items()}

    @cached_property
    def yunikorn_maps(self) -> dict[str, ConfigMap]:
        maps = {}
        for body in self._objects[kinds.CONFIG_MAP].values():
            with suppress(FieldError):  # the scenario reports it
                maps[body["metadata"]["name"]] = read_config_map(msgspec.json.encode(body))
        return maps

    async def _metadata(self, kind: Kind, namespace: str, name: str, uid: str = "") -> Meta | None:
        found = self._objects.get(kind, {}).get(f"{namespace}/{name}" if namespace else name)
        return decode(msgspec.json.encode({"metadata": found["metadata"]}), Object).metadata if found else None


def _finish(work: Coroutine[None, None, None]) -> None:
    """Offline no lookup waits, so it needs no event loop, and the caller may be inside one."""
    with suppress(StopIteration):
        work.send(None)
        raise RuntimeError("a webhook waited for something offline")
