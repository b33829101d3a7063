"""One connection for a command's reads, and `--watch`, which repeats them."""

import asyncio
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from bayplan.cli import terminal
from bayplan.objects.errors import InputError

if TYPE_CHECKING:
    from bayplan.kube.client import Client

WATCH_SECONDS = 2.0
_CLOCKS = re.compile(rb'"(?:\w*[sS]econds|time|earliest|latest)":[^,}]*|"It(?: should|s start is) [^"]*"')


class Session(NamedTuple):
    """The connection of a caller who may not read the whole cluster."""

    runner: asyncio.Runner
    client: "Client"


class Page(NamedTuple):
    """One answer of a command."""

    data: object  # as `-o json` prints it
    notes: tuple[str, ...]
    show: Callable[[], None]  # prints it for a person


@contextmanager
def confined(kubeconfig: Path | None, context: str | None, *, live: bool) -> Iterator[Session | None]:
    """None where the command is to work out its answer itself: from files, or from the whole cluster."""
    if not live:
        yield None
        return
    from bayplan.kube.client import connect
    from bayplan.namespaced.reading import sees_cluster

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        try:
            try:
                client = runner.run(stack.enter_async_context(connect(kubeconfig, context=context)))
                whole = runner.run(sees_cluster(client))
            except InputError as error:
                if kubeconfig is None and context is None:
                    raise InputError(f"{error} (to work without a cluster, give -f PATH or --example)") from None
                raise
            yield None if whole else Session(runner, client)
        finally:
            runner.run(stack.aclose())


def is_live(files: object, example: bool, at: str | None, *, watch: bool) -> bool:
    """Whether the question is about a cluster as it is now. Raises InputError."""
    live = not (files or example or at)
    if watch and not live:
        raise InputError("--watch follows a cluster, so it goes with none of -f, --example and --at")
    return live


def present(look: Callable[[], Page], output: str, *, watch: bool) -> None:
    """With `watch`, until Ctrl-C: a terminal is redrawn, and a pipe gets each answer that differs from the last."""
    redraws, shown = watch and output == "table" and sys.stdout.isatty(), None
    while True:
        began = time.monotonic()
        try:
            page = look()
        except InputError as error:
            if shown is None:
                raise
            terminal.note(f"{error}; trying again")
        else:
            if (content := watch and _CLOCKS.sub(b"", msgspec.json.encode(page.data))) != shown or redraws:
                if redraws:
                    terminal.console().clear()
                elif shown is not None and output != "json":
                    print("---" if output == "yaml" else "", flush=True)
                terminal.note(*page.notes)
                page.show() if output == "table" else terminal.print_data(page.data, output)
                sys.stdout.flush()
                shown = content
        if not watch:
            return
        time.sleep(max(WATCH_SECONDS, 4 * (time.monotonic() - began)))  # a slow answer is asked for less often
