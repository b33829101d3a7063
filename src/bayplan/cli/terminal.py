"""Terminal output that all commands share. What users wrote is shown as text, never obeyed."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

NO_NODES = "the input has no Node, so quota alone decides"
# JSON escapes only the first 32 control characters. These are the others, line separators and direction marks.
_OBEYED = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\x8e\x8f\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
_QUIET_SECONDS = 1  # a run that is shorter shows no progress


def console(*, stderr: bool = False) -> Console:
    """Style with `rich.text.Text` or `style=`: markup in strings is off."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str) -> str:
    """Spell out what a terminal would act on or hide, such as escapes, line breaks and direction marks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(*notes: str) -> None:
    for text in dict.fromkeys(notes):
        print(f"note: {plain(text)}", file=sys.stderr)


def fail(status: int, message: object) -> NoReturn:
    print(f"error: {plain(str(message))}", file=sys.stderr)
    sys.exit(status)


def print_json(value: object) -> None:
    _print_quoted(msgspec.json.encode(value) + b"\n")


def _print_quoted(data: bytes) -> None:
    """JSON or YAML, which has such characters only between double quotes."""
    if not data.isascii() or b"\x7f" in data:
        data = _OBEYED.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), data)
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def print_data(value: object, form: str) -> None:
    """As `json` or `yaml`."""
    from bayplan.objects.documents import dump_yaml

    if form == "json":
        print_json(value)
    else:
        _print_quoted(dump_yaml([msgspec.to_builtins(value)]).encode())


def hanging(out: Console, label: str, text: str, *, indent: int = 2, width: int = 0, style: str = "") -> None:
    """Wrapped text beside a label, with no spaces left at the ends of lines."""
    margin = indent + max(width, len(label) + bool(label))
    lines = Text(plain(text)).wrap(out, max(20, out.width - margin))
    for index, line in enumerate(lines):
        lead = " " * margin if index else (" " * indent + label).ljust(margin)
        out.print(Text.assemble((lead, style), line.plain.rstrip()), soft_wrap=True)


def table(out: Console, rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header. Names are folded where the width is short, and never figures."""
    grid = Table(box=None, padding=(0, 0, 0, 2), pad_edge=False)
    for index, title in enumerate(rows[0]):
        grid.add_column(plain(title), justify="right" if index else "left", no_wrap=bool(index), overflow="fold")
    for row in rows[1:]:
        grid.add_row(*map(plain, row))
    out.print(grid)


@contextmanager
def progress() -> Iterator[Callable[[int, int, float], None] | None]:
    """For `bayplan.simulate`, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("reading the input", total=None)
    delay = threading.Timer(_QUIET_SECONDS, bar.start)
    due = 0.0

    def tell(started: int, jobs: int, seconds: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.2
            text = f"{started:,} of {jobs:,} jobs started, {seconds / 3600:,.1f} hours simulated"
            bar.update(task, completed=started, total=jobs + 1, description=text)

    delay.start()
    try:
        yield tell
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()
