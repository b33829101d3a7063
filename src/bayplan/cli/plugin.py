"""`kubectl bayplan`. kubectl looks for `kubectl-bayplan` on the path, and for `kubectl_complete-bayplan` on a Tab."""

import os
import shlex
import sys

from bayplan.cli import main as command

_COMPLETE = "_BAYPLAN_COMPLETE"
_WITH_VALUE = ("-n", "--namespace", "--context", "--kubeconfig", "-o", "--output")


def main() -> None:
    command.main(command_first(sys.argv[1:]), "kubectl bayplan")


def complete() -> None:
    """kubectl reads a candidate and its help from each line, which is how Typer answers fish."""
    *before, partial = sys.argv[1:] or [""]
    words = [] if _flags_end(before) == len(before) else command_first(before)
    line = f"{shlex.join(['bayplan', *words])} {partial}"
    os.environ.update(
        {_COMPLETE: "complete_fish", "_TYPER_COMPLETE_FISH_ACTION": "get-args", "_TYPER_COMPLETE_ARGS": line}
    )
    command.app(prog_name="bayplan", complete_var=_COMPLETE)


def command_first(words: list[str]) -> list[str]:
    """As in kubectl itself, its usual flags may come before the command."""
    end = _flags_end(words)
    return [*words[end : end + 1], *words[:end], *words[end + 1 :]]


def _flags_end(words: list[str]) -> int:
    end = 0
    while end < len(words) and (flag := words[end].partition("="))[0] in _WITH_VALUE:
        end += 1 if flag[1] else 2
    return end
