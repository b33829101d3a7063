"""One admission request, and the JSON patch that answers it."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from bayplan.frontends.users import NOBODY
from bayplan.model.queues import User
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind, Meta, Object, decode


class Review:
    """Handlers change `body`, add `warnings`, or refuse by raising FieldError."""

    def __init__(self, kind: Kind, namespace: str, data: bytes, old_data: bytes = b"null", user: User = NOBODY) -> None:
        self.user = user  # who sent the request
        self.kind, self.namespace, self.data = kind, namespace, data
        self.body = decode(data, Json)
        self.meta = decode(data, Object).metadata  # as it came
        self.old: Json | None = msgspec.json.decode(old_data)
        self.old_meta = decode(old_data, Object).metadata if self.old else Meta()
        self.warnings: list[str] = []

    @property
    def patch(self) -> list[Json]:
        return list(_differences(decode(self.data, Json), self.body, ""))


def put(body: Json, path: Sequence[str], value: object) -> None:
    """Makes the maps on the way. Webhooks run before schemas are checked, so it may find something else."""
    for depth, step in enumerate(path[:-1], 1):
        if body.get(step) is None:
            body[step] = {}
        if not isinstance(body := body[step], dict):
            raise FieldError(".".join(path[:depth]), "must be a map")
    body[path[-1]] = value


def _differences(old: Any, new: Any, pointer: str) -> Iterator[Json]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            path = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": path}
            elif key in old:
                yield from _differences(old[key], new[key], path)
            else:
                yield {"op": "add", "path": path, "value": new[key]}
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _differences(before, after, f"{pointer}/{index}")
    else:
        yield {"op": "replace", "path": pointer, "value": new}
