"""Publishes the QueueReports and NodeReports: only after a change, only those that differ, and at a bounded rate."""

import asyncio
import logging
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import msgspec

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.namespace_reports import NamespaceReports
from bayplan.controllers.explain.report_types import NODE_REPORT, QUEUE_REPORT, REPORT_NAME, NodeData, Report
from bayplan.controllers.explain.row_types import NodeRow
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.kube.reflector import list_items
from bayplan.live.clock import now
from bayplan.model.clock import SECOND
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Kind, decode
from bayplan.objects.times import spell_time
from bayplan.web.node_rows import node_rows

SHORTEST_PAUSE = 5.0  # seconds between two rounds
LONGEST_PAUSE = 30.0
WRITES_PER_SECOND = 10
NODES_PER_REPORT = 500
_RETRY_SECONDS = 60.0
_PIECE, _REST = 0.005, 0.045  # so that it takes a tenth of the event loop at most

_log = logging.getLogger(__name__)
_Key: TypeAlias = tuple[Kind, str, str]  # with the namespace and name


async def publish_reports(client: Client, controller: Controller) -> None:
    """Until cancelled. Scheduling never depends on it, so it waits out a missing CRD or right."""
    warned = False
    while True:
        try:
            await _Publisher(client, controller).run()
        except ApiError as error:
            if not warned:
                level = logging.INFO if error.status == 404 else logging.WARNING
                _log.log(level, "cannot publish the reports that researchers read", extra={"error": str(error)})
            warned = True
            await asyncio.sleep(_RETRY_SECONDS)


class _Publisher:
    def __init__(self, client: Client, controller: Controller) -> None:
        self._client = client
        self._controller = controller
        self._stored: dict[_Key, str] = {}

    async def run(self) -> None:
        """Raises ApiError."""
        for kind in (QUEUE_REPORT, NODE_REPORT):
            for report in (decode(item, Report) for item in await list_items(self._client, kind)):
                self._stored[kind, report.metadata.namespace, report.metadata.name] = report.data
        context, view = self._controller.context, self._controller.engine.view
        seen: object = None
        pause = SHORTEST_PAUSE / 2
        while True:
            await asyncio.sleep(pause)
            pause = SHORTEST_PAUSE
            if context.started and (state := self._state()) != seen:
                wanted: dict[_Key, str] = {}
                with self._controller.engine.faults.guard("a report"):
                    await _gently(self._draft(wanted))
                    writes, complete = await self._store(wanted)
                    # A job that is due another try has no answer yet, and a failed try changes no revision.
                    settled = complete and not self._controller.engine.busy
                    pause = min(LONGEST_PAUSE, max(pause, writes / 2, len(view.nodes) / 100, len(view.queued) / 200))
                    state = state if settled else None
                seen = state

    def _state(self) -> object:
        """Changes when a report may have."""
        context, view = self._controller.context, self._controller.engine.view
        begun = [each.name for each in view.bookings if each.start <= now()]
        return view.revision, context.reasons_told, context.forecasts, begun, len(self._controller.registry.jobs)

    def _draft(self, wanted: dict[_Key, str]) -> Iterator[None]:
        for namespace, data in (yield from NamespaceReports(self._controller).steps()).items():
            wanted[QUEUE_REPORT, namespace, REPORT_NAME] = msgspec.json.encode(data).decode()
            yield
        rows = yield from node_rows(self._controller.engine.view)
        # By a hash of its name, and in a power of two, so that a node seldom changes reports.
        count, shards = 1 << (len(rows) // NODES_PER_REPORT).bit_length(), defaultdict[int, list[NodeRow]](list)
        for row in rows:
            shards[zlib.crc32(row.name.encode()) % count].append(row)
        for number in range(count):
            wanted[NODE_REPORT, "", f"nodes-{number}"] = msgspec.json.encode(NodeData(shards[number])).decode()
            yield

    async def _store(self, wanted: dict[_Key, str]) -> tuple[int, bool]:
        """How many writes it made, and whether none needs another try."""
        changed = [key for key in wanted | self._stored if wanted.get(key) != self._stored.get(key)]
        complete = True
        for key in changed:
            try:
                await self._write(key, wanted.get(key))
            except ApiError as error:
                # One that is refused, as in a namespace that is being deleted, is tried again after the next change.
                complete &= not (error.outcome_unknown or error.status in (409, 429))
                level = logging.DEBUG if error.status in (404, 409) else logging.WARNING
                _log.log(level, "a report was not stored", extra={"namespace": key[1], "error": str(error)})
            await asyncio.sleep(1 / WRITES_PER_SECOND)
        return len(changed), complete

    async def _write(self, key: _Key, data: str | None) -> None:
        kind, namespace, name = key
        if data is None:
            await self._client.delete(kind, namespace, name)
            del self._stored[key]
            return
        fields = {"time": spell_time(now() // SECOND * SECOND), "data": data}
        try:
            await self._client.patch(kind, namespace, name, fields)
        except ApiError as error:
            if error.status != 404:
                raise
            await self._client.create(kind, manifest(kind, name, namespace) | fields)
        self._stored[key] = data


async def _gently(steps: Iterator[None]) -> None:
    until = time.monotonic() + _PIECE
    for _ in steps:
        if time.monotonic() > until:
            await asyncio.sleep(_REST)
            until = time.monotonic() + _PIECE
