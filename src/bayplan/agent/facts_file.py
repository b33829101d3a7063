"""The one file through which the reader, which sees the node, talks to the reporter, which holds the token.

Its time of modification is the last moment at which its contents were known to be true.
"""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Protocol

import msgspec
from msgspec import Struct

from bayplan.objects.documents import printable, using_file
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.objects.facts import Facts, UnknownConfigError

POLL_SECONDS = 0.1
RESYNC_SECONDS = 30.0
RETRY_SECONDS = 2.0
PATIENCE_SECONDS = 6.0  # longer than the reader waits for the kubelet

_log = logging.getLogger(__name__)


class Source(Protocol):
    def stamps(self) -> object:
        """Cheap, and different whenever the facts may be."""

    def facts(self) -> Facts:
        """The node's state, read no earlier than this call. Blocks. Raises InputError."""


class _Problem(Struct, frozen=True, tag=True):
    message: str
    unknown_config: bool


def keep_writing(source: Source, file: Path) -> NoReturn:
    """Raises InputError if the file cannot be written."""
    stamps: object = None
    written: Facts | _Problem | None = None
    due = 0.0
    while True:
        now, before, found = time.time_ns(), stamps, written
        stamps = source.stamps()
        if stamps != before or time.monotonic() > due:
            found = _read(source)
            due = time.monotonic() + (RESYNC_SECONDS if isinstance(found, Facts) else RETRY_SECONDS)
        with using_file(file):
            if found is not written and found != written:
                if isinstance(found, _Problem):
                    _log.warning("cannot read the node; trying again", extra={"error": found.message})
                _replace(file, msgspec.json.encode(found), now)
            else:
                os.utime(file, ns=(now, now))
        written = found
        time.sleep(POLL_SECONDS)


def _read(source: Source) -> Facts | _Problem:
    try:
        return source.facts()
    except InputError as error:
        return _Problem(str(error), isinstance(error, UnknownConfigError))


def _replace(file: Path, data: bytes, true_at: int) -> None:
    draft = file.with_name(f"{file.name}.new")
    draft.write_bytes(data)
    draft.chmod(0o644)  # the reporter is another user
    os.utime(draft, ns=(true_at, true_at))
    draft.replace(file)


class FactsFile:
    """The source of a reporter that reads the file of another agent's `--facts-to`."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def stamps(self) -> bytes:
        with suppress(OSError):
            return self._file.read_bytes()
        return b""

    def facts(self) -> Facts:
        """Waits for the reader's next look: an earlier one may have caught a pod half admitted."""
        asked, deadline = time.time_ns(), time.monotonic() + PATIENCE_SECONDS
        while self._true_at() < asked:
            if time.monotonic() > deadline:
                raise InputError(printable(f"{self._file}: the reader does not write it"))
            time.sleep(POLL_SECONDS / 10)
        try:
            found: Facts | _Problem = msgspec.json.decode(self.stamps(), type=Facts | _Problem)
        except msgspec.DecodeError as error:
            raise InputError(printable(f"{self._file}: {error}")) from None
        if isinstance(found, _Problem):
            raise (UnknownConfigError if found.unknown_config else InputError)(found.message)
        return found

    def _true_at(self) -> int:
        with suppress(OSError):
            return self._file.stat().st_mtime_ns
        return 0
