"""Puts a dump on an API server, which gives each object a new uid and takes its status only in a second write."""

import re
import time
from collections import Counter
from contextlib import suppress
from http import HTTPStatus

import msgspec

from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.model.clock import SECOND
from bayplan.objects import kinds
from bayplan.objects.bodies import at, maps_at, place
from bayplan.objects.documents import Document
from bayplan.objects.merging import merged
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import RUN_FOR, parse_time, spell_time
from bayplan.sandbox.controlplane import ApiError, ControlPlane
from bayplan.sandbox.dump import KINDS, REPLICA_SET, Dump, counted
from bayplan.sim.cron_jobs import CRON_JOB

_WORK = (CRON_JOB, *PARENT_KINDS, REPLICA_SET, *JOB_KINDS, kinds.POD, kinds.WORKLOAD)  # owners first
_GUARDS = (kinds.LIMIT_RANGE, kinds.RESOURCE_QUOTA)  # last, or they would judge again what has passed them
_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r'(?<=")\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ(?=")')
_PAST = ("creationTimestamp", "lastTransitionTime")
_OF_THE_SERVER = dict.fromkeys(("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"))
_JOB_UID_LABELS = dict.fromkeys(("controller-uid", "batch.kubernetes.io/controller-uid"))
_UNTIL_DELETED = "8760h"


class Restore:
    def __init__(self, plane: ControlPlane, dump: Dump) -> None:
        self.made: Counter[str] = Counter()
        self.notes: list[str] = []
        self._plane, self._dump = plane, dump
        self._uids: dict[str, str] = {}  # the new ones, by the old
        self._shift = int(time.time()) * SECOND - self._taken_at()

    def stored_objects(self) -> None:
        """Call it before any controller or webhook runs, so that each object arrives as it was."""
        unserved: Counter[str] = Counter()
        for kind in (*(kind for kind in KINDS if kind not in (*_WORK, *_GUARDS)), *_WORK, *_GUARDS):
            documents = self._dump.objects[kind].values()
            if documents and not self._serves(kind):
                unserved[kind.name] += len(documents)
                continue
            for document in sorted(documents, key=lambda each: str(at(each.body, "metadata", "creationTimestamp"))):
                if not _is_new(kind, document.body):
                    self._create(kind, document)
        if unserved:
            self.notes.append(f"left out, as the sandbox has no operator for them: {counted(unserved)}")

    def new_work(self) -> None:
        """Jobs and pods that no cluster has held. They pass through the webhooks, as when a user submits them."""
        for kind in _WORK:
            new = [each for each in self._dump.objects[kind].values() if _is_new(kind, each.body)]
            for document in new if new and self._serves(kind) else ():
                self._create(kind, document)

    def _taken_at(self) -> int:
        """The dump's latest timestamp. Times in statuses are moved to make it now, or timeouts would fire at once."""
        bodies, found = self._dump.bodies(*KINDS), []
        for each in (*maps_at(bodies, "metadata"), *maps_at(bodies, "status.conditions")):
            for field in each.keys() & _PAST:
                with suppress(ValueError):
                    found.append(parse_time(str(each[field])))
        return max(found, default=int(time.time()) * SECOND)

    def _serves(self, kind: Kind) -> bool:
        try:
            self._plane.api("GET", f"{kind.path()}?limit=1")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return False
        return True

    def _create(self, kind: Kind, document: Document) -> None:
        namespace, name = place(document.body)
        body = self._for_creation(kind, document.body)
        try:
            try:
                stored = self._plane.api("POST", kind.path(namespace), body)
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise
                # The API server's own, such as the namespace `default`.
                stored = self._plane.api("PATCH", kind.path(namespace, name), {"metadata": body["metadata"]})
        except ApiError as error:
            self.notes.append(document.describe(f"left out: {error.message}"))
            return
        self.made[kind.name] += 1
        if uid := at(document.body, "metadata", "uid"):
            self._uids[uid] = stored["metadata"]["uid"]
        if body.get("status") and kind not in (kinds.NAMESPACE, kinds.NODE):  # a Node is created with its status
            try:
                self._plane.api("PUT", kind.path(namespace, name, "status"), stored | {"status": body["status"]})
            except ApiError as error:
                self.notes.append(document.describe(f"its status is left out: {error.message}"))

    def _for_creation(self, kind: Kind, given: Json) -> Json:
        # An owner that is not here would have the garbage collector delete the object.
        owners = [each for each in maps_at(given, "metadata.ownerReferences") if each.get("uid") in self._uids]
        body: Json = merged(given, {"metadata": _OF_THE_SERVER | {"ownerReferences": owners or None}})
        if kind is kinds.JOB and not at(body, "spec", "manualSelector"):
            marks = {"metadata": {"labels": _JOB_UID_LABELS}}
            body = merged(body, marks | {"spec": {"selector": None, "template": marks}})
        if kind is kinds.POD:
            body = merged(body, {"spec": {"ephemeralContainers": None}})
        if kind in (kinds.JOB, kinds.POD) and not _is_new(kind, given):
            body = merged({"metadata": {"annotations": {RUN_FOR: _UNTIL_DELETED}}}, body)
        if "status" in body:
            body["status"] = msgspec.json.decode(_TIME.sub(self._moved, msgspec.json.encode(body["status"]).decode()))
        text = _UID.sub(lambda old: self._uids.get(old[0], old[0]), msgspec.json.encode(body).decode())
        return msgspec.json.decode(text, type=Json)

    def _moved(self, stamp: re.Match[str]) -> str:
        try:
            return spell_time(parse_time(stamp[0]) + self._shift)
        except (ValueError, OverflowError):
            return stamp[0]


def _is_new(kind: Kind, body: Json) -> bool:
    return kind in _WORK and not (at(body, "metadata", "uid") or body.get("status") or at(body, "spec", "nodeName"))
