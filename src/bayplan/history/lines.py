"""The lines of a trace, gzipped or not, within the limits that docs/limits.md states."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from bayplan.objects.limits import LARGEST_FILE, MIB, UnreadableError

LONGEST_LINE = MIB
MOST_LINES = 25_000_000
# A gzipped file may unpack to this much, plus this many times its own size. Real traces unpack to about ten times.
_UNPACKED_ALLOWANCE = 4 * MIB
_UNPACKED_FACTOR = 200
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"PAR1": "a Parquet file",
}


def read_lines(path: str) -> Iterator[str]:
    """`-` is standard input. Raises OSError and UnreadableError."""
    number = 0
    with ExitStack() as stack:
        stream = cast(
            io.BufferedReader, sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        )
        size = 0 if path == "-" else Path(path).stat().st_size  # a pipe has none
        room, too_large = LARGEST_FILE, f"larger than the limit of {LARGEST_FILE // MIB} MiB"
        if size > room:
            raise UnreadableError(1, too_large)
        try:
            if stream.peek(2).startswith(_GZIP):
                stream = cast(io.BufferedReader, stack.enter_context(gzip.open(stream)))
                if size and (unpacked := _UNPACKED_ALLOWANCE + _UNPACKED_FACTOR * size) < room:
                    room, too_large = unpacked, f"unpacks to more than the limit of {_UNPACKED_FACTOR} times its size"
            head = stream.peek(8)[:8]
            for start, what in _NOT_TEXT.items():
                if head.startswith(start):
                    raise UnreadableError(1, f"this is {what}; give the trace as text, plain or gzipped")
            text = stack.enter_context(io.TextIOWrapper(stream, json.detect_encoding(head), errors="replace"))
            while line := text.readline(LONGEST_LINE + 1):
                number += 1
                room -= len(line)
                if len(line) > LONGEST_LINE:
                    raise UnreadableError(number, f"the line is longer than the limit of {LONGEST_LINE // MIB} MiB")
                if room < 0:
                    raise UnreadableError(number, too_large)
                if number > MOST_LINES:
                    raise UnreadableError(number, f"there are more lines than the limit of {MOST_LINES:,}")
                yield line
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UnreadableError(number + 1, "the gzipped data is damaged or cut short") from None
