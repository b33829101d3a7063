"""Kubernetes Events, kept in a bounded backlog until there is time to write them."""

from collections import deque
from typing import NamedTuple

from bayplan.controllers.writes import Write, create
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.times import spell_time

NOT_HONOURED = "NotHonoured"
"""The reason of an Event about a field or an object that bayplan does not follow."""

BACKLOG = 50_000
"""Events kept of each type. Past it the oldest are dropped."""


class _Event(NamedTuple):
    kind: Kind
    namespace: str
    name: str
    uid: str
    reason: str
    message: str
    at: Millis


class Events:
    def __init__(self, backlog: int = BACKLOG) -> None:
        self._backlogs: dict[str, deque[_Event]] = {kind: deque(maxlen=backlog) for kind in ("Warning", "Normal")}
        self._failed: deque[Write] = deque(maxlen=backlog)
        self._due_again = 0  # how many of those, from the oldest on
        self.dropped = 0

    def __bool__(self) -> bool:
        return any(self._backlogs.values()) or bool(self._due_again)

    def record(self, kind: Kind, meta: Meta, reason: str, message: str, now: Millis, *, warning: bool = False) -> None:
        backlog = self._backlogs["Warning" if warning else "Normal"]
        self.dropped += len(backlog) == backlog.maxlen
        backlog.append(_Event(kind, meta.namespace, meta.name, meta.uid, reason, message, now))

    def set_aside(self, write: Write) -> None:
        """Keep an Event whose write failed until `try_again`."""
        self.dropped += len(self._failed) == self._failed.maxlen
        self._failed.append(write)

    def try_again(self) -> None:
        self._due_again = len(self._failed)

    def take(self) -> Write | None:
        """The write for the next Event, warnings first."""
        for severity, backlog in self._backlogs.items():
            if backlog:
                return _write(backlog.popleft(), severity)
        if self._due_again:
            self._due_again -= 1
            return self._failed.popleft()
        return None


def _write(event: _Event, severity: str) -> Write:
    at = spell_time(event.at // SECOND * SECOND)
    about = {"namespace": event.namespace, "name": event.name, "uid": event.uid}
    body = {
        "metadata": {"generateName": f"{event.name[:48].rstrip('.-')}-", "namespace": event.namespace or "default"},
        "involvedObject": {"apiVersion": event.kind.api_version, "kind": event.kind.name} | about,
        "type": severity,
        "reason": event.reason,
        "message": event.message.encode()[:1024].decode(errors="ignore"),
        "source": {"component": "bayplan"},
        "reportingComponent": "bayplan",
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    }
    return create(kinds.EVENT, body)
