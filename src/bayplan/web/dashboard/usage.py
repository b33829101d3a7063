"""Usage over time, from a recorded history.

It is the answer of `bayplan usage`, which runs as a process of its own. So the numbers are that command's, and a long
history or a slow database takes nothing from the scheduler, which never loads a database's library.
"""

import asyncio
import logging
import os
import sys
import time
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from bayplan.web.dashboard.query import Query
from bayplan.web.pacing import THRIFT
from bayplan.web.viewer import Viewer

FRESH = 60.0  # seconds that a reading is used for at least
RETRY = 10.0  # or a failure
TIMEOUT = 300.0
MOST_KEPT = 32

_log = logging.getLogger(__name__)


class UsagePage(Struct, kw_only=True, rename="camel"):
    state: str  # none: there is no history; reading: ask again; failed; or ready
    message: str | None = None  # why it failed
    by: str | None = None
    since: str | None = None
    until: str | None = None
    total: int = 0
    items: list[Raw] = []
    sum: Raw = Raw(b"null")  # over all rows
    gaps: list[Raw] = []
    notes: list[str] = []


class _Usage(Struct):
    """What `bayplan usage -o json` prints."""

    by: str
    since: str
    until: str
    items: list[Raw]
    total: Raw
    gaps: list[Raw]
    notes: list[str]


class _Question(NamedTuple):
    by: str
    period: str
    namespaces: frozenset[str] | None

    def arguments(self) -> list[str]:
        since = [] if self.period == "all" else [f"--since={self.period}"]
        return [f"--by={self.by}", *since, *(f"--namespace={name}" for name in sorted(self.namespaces or ()))]


class _Reading(NamedTuple):
    found: _Usage | str  # or why not
    stale_at: float


class UsageReader:
    """One reading is under way at a time, and callers who ask the same share it."""

    def __init__(self, location: str | None) -> None:
        self._location = location
        self._readings: dict[_Question, _Reading] = {}  # the oldest first
        self._task: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def page(self, query: Query, viewer: Viewer, patience: float) -> UsagePage:
        """An older reading is given while the next is made."""
        if not self._location:
            return UsagePage(state="none")
        if viewer.namespaces is not None and not viewer.namespaces:  # the command would take that for all of them
            return UsagePage(state="failed", message="You may see no namespace.")
        question = _Question(query.by, query.period, viewer.namespaces)
        known = self._readings.get(question)
        if (not known or known.stale_at <= time.monotonic()) and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._read(self._location, question))
        if not known and self._task:
            await asyncio.wait([self._task], timeout=patience)
        if not (reading := self._readings.get(question)):
            return UsagePage(state="reading")
        if isinstance(found := reading.found, str):  # it names the database, which is not for every caller to know
            told = found if viewer.namespaces is None else "The reason is in bayplan's log."
            return UsagePage(state="failed", message=told)
        return UsagePage(
            state="ready",
            by=found.by,
            since=found.since,
            until=found.until,
            total=len(found.items),
            items=list(query.page(found.items)),
            sum=found.total,
            gaps=found.gaps,
            notes=found.notes,
        )

    async def _read(self, location: str, question: _Question) -> None:
        began = time.monotonic()
        try:
            async with asyncio.timeout(TIMEOUT):
                found = await _run_usage(location, question)
        except TimeoutError:
            found = f"it took more than {TIMEOUT:.0f} s to read; choose a shorter period"
        except OSError as error:
            found = f"`bayplan usage` could not be started: {error.strerror}"
        if isinstance(found, str):
            _log.warning("cannot read the history", extra={"reason": found})
        now = time.monotonic()
        self._readings.pop(question, None)
        kept = max(RETRY if isinstance(found, str) else FRESH, THRIFT * (now - began))
        self._readings[question] = _Reading(found, now + kept)
        if len(self._readings) > MOST_KEPT:
            del self._readings[next(iter(self._readings))]


async def _run_usage(location: str, question: _Question) -> _Usage | str:
    """The location goes in the environment, since it may hold a password."""
    command = sys.executable, "-P", "-m", "bayplan", "usage", "--output=json", *question.arguments()
    environment = {**os.environ, "BAYPLAN_DB": location}
    process = await asyncio.create_subprocess_exec(*command, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode == 2:  # bad input, of which the message holds no password
        return errors.decode(errors="replace").strip().removeprefix("error: ")
    if process.returncode:
        return f"`bayplan usage` ended with status {process.returncode}"
    return msgspec.json.decode(output, type=_Usage)
