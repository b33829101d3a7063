"""Every version of every API object, in the one order in which they were stored.

A watch on the API server has gaps when that restarts, and orders nothing between kinds. etcd's own has neither flaw.
"""

import http.client
import json
import queue
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import NamedTuple

APISERVER_FLAGS = ("--storage-media-type=application/json", "--etcd-compaction-interval=0")
"""So that objects are stored as their users see them, and none of their versions is dropped."""

_EVERYTHING = {"key": b64encode(b"/registry/").decode(), "range_end": b64encode(b"/registry0").decode()}


class Change(NamedTuple):
    revision: int
    key: str
    body: dict | None  # None: it was deleted


class History:
    def __init__(self, etcd_port: int) -> None:
        self._port = etcd_port
        self._changes: queue.SimpleQueue[Change] = queue.SimpleQueue()
        self._revision = 0
        self._stopping = threading.Event()
        self._failure: Exception | None = None

    def __enter__(self) -> "History":
        threading.Thread(target=self._follow, name="history", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()

    def news(self) -> Iterator[Change]:
        if self._failure:
            raise self._failure
        while not self._changes.empty():
            yield self._changes.get()

    def _follow(self) -> None:
        while not self._stopping.wait(0.1):
            connection = http.client.HTTPConnection("127.0.0.1", self._port)
            request = {"create_request": _EVERYTHING | {"start_revision": self._revision + 1}}
            try:
                connection.request("POST", "/v3/watch", json.dumps(request))
                for line in connection.getresponse():
                    if line.endswith(b"\n"):
                        self._take(json.loads(line).get("result", {}))
            except (OSError, http.client.HTTPException):
                continue  # etcd is restarting
            except Exception as error:
                self._failure = error
                return
            finally:
                connection.close()

    def _take(self, result: dict) -> None:
        for event in result.get("events", ()):
            stored = event["kv"]
            revision, value = int(stored["mod_revision"]), b64decode(stored.get("value", ""))
            assert revision == max(self._revision, 1) + 1, f"the history has a gap before revision {revision}"
            self._revision = revision
            if event.get("type") == "DELETE" or value.startswith(b"{"):
                body = json.loads(value) if value else None
                self._changes.put(Change(revision, b64decode(stored["key"]).decode(), body))
