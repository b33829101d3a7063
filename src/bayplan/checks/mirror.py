"""The objects of one kind on one cluster, kept up to date, and the writes to them."""

import logging
from collections.abc import Callable, Mapping

import msgspec
from msgspec import Raw

from bayplan.checks.objects import Write
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.watching import follow
from bayplan.objects.bodies import key_of
from bayplan.objects.meta import Json, Kind, Object, decode

_log = logging.getLogger(__name__)


class Mirror:
    """It shows a write as soon as that is answered, and never goes back to an older version."""

    def __init__(self, client: Client, kind: Kind, *marks: bytes) -> None:
        """With `marks`, only objects whose JSON contains one are kept, so that the rest cost next to nothing."""
        self.items: dict[str, Json] = {}
        self.ready = False  # it has been listed, or cannot be
        self.problem = ""  # why it cannot be
        self.on_change: list[Callable[[Json], None]] = []  # given an object as it now is, or last was
        self.on_ready: list[Callable[[], None]] = []
        self.on_failure: list[Callable[[ApiError], None]] = []
        self._client = client
        self._kind = kind
        self._marks = marks
        self._listed: set[str] | None = None
        self._version = 0  # the watch has told everything up to here

    async def run(self, params: Mapping[str, str] | None = None, namespace: str = "") -> None:
        await follow(self._client, self._kind, self, params, namespace=namespace, failed=self._failed)

    async def write(self, write: Write) -> None:
        """Raises ApiError."""
        meta = write.target["metadata"]
        namespace, version = meta.get("namespace", ""), meta.get("resourceVersion")
        path, content_type = self._kind.path(namespace, meta["name"], write.subresource), "application/json"
        body: object
        match write.verb:
            case "create":
                method, path, body = "POST", self._kind.path(namespace), write.target
            case "update":
                method, body = "PUT", write.target
            case "patch":
                method, content_type = "PATCH", "application/merge-patch+json"
                body = write.fields | {"metadata": write.fields.get("metadata", {}) | {"resourceVersion": version}}
            case "delete":
                method, body = "DELETE", write.fields | {"preconditions": {"uid": meta["uid"]}}
        answer = await self._client.send(method, path, msgspec.json.encode(body), content_type=content_type)
        if write.verb != "delete" and _version(stored := msgspec.json.decode(answer)) > self._version:
            self._store(stored)

    def listing(self) -> None:
        self._listed = set()

    def changed(self, item: Raw, /) -> None:
        data = bytes(item)
        if self._marks and not any(mark in data for mark in self._marks):
            self.deleted(item)
            return
        body = msgspec.json.decode(data)
        if self._listed is None:
            self._version = _version(body)
        else:
            self._listed.add(key_of(body))
        self._store(body)

    def listed(self, version: str, /) -> None:
        self._version = int(version)
        for key in self.items.keys() - (self._listed or set()):
            self._drop(key, self._version)
        self._listed = None
        self._settle("")

    def deleted(self, item: Raw, /) -> None:
        meta = decode(item, Object).metadata
        if self._listed is None:
            self._version = int(meta.resource_version)
        self._drop(meta.key, int(meta.resource_version))

    def unserved(self) -> None:
        for key, body in list(self.items.items()):
            self._drop(key, _version(body))
        self._settle(f"the API server does not serve {self._kind.name} in {self._kind.api_version}")

    def _failed(self, error: ApiError) -> None:
        if error.status == 403 and not self.ready:
            self._settle(str(error))
        for tell in self.on_failure:
            tell(error)

    def _settle(self, problem: str) -> None:
        self.ready, self.problem = True, problem
        for tell in self.on_ready:
            tell()

    def _store(self, body: Json) -> None:
        old = self.items.get(key := key_of(body))
        if not old or _version(old) < _version(body):
            self.items[key] = body
            self._tell(body)

    def _drop(self, key: str, version: int) -> None:
        if key in self.items and _version(self.items[key]) <= version:
            self._tell(self.items.pop(key))

    def _tell(self, body: Json) -> None:
        for tell in self.on_change:
            try:
                tell(body)
            except Exception:
                _log.exception("a check cannot make sense of an object", extra={"object": key_of(body)})


def _version(body: Json) -> int:
    """Those of one kind on one cluster are etcd's revisions, which only grow."""
    return int(body["metadata"]["resourceVersion"])
