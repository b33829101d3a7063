"""What `bayplan migrate` and `bayplan uninstall` share: their options, their client and their reports."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from bayplan.cli.terminal import console, fail, hanging, note, plain
from bayplan.configuration import read_configuration
from bayplan.kube.client import T, on_cluster
from bayplan.migrate.cluster import Cluster, MigrationError
from bayplan.migrate.findings import Finding, Outcome, Topic
from bayplan.migrate.removal.command import Removal
from bayplan.model.settings import Settings
from bayplan.objects.errors import InputError
from bayplan.objects.times import parse_duration

_MOST_FINDINGS = 20  # under each heading
_MOST_CHANGES = 50
_HEADINGS = {
    "Blocker": "To put right before --apply",
    "WouldEvict": "Running jobs that bayplan would evict at once",
    "WouldAdmit": "Waiting jobs that bayplan has quota and nodes for now",
    "NoRoom": "Admitted jobs that the nodes cannot hold",
    "NeverStarts": "Waiting jobs that bayplan would never admit as things are",
    "Inactive": "Queues that would become inactive",
    "OtherScheduler": "Waiting jobs whose pods would go to another scheduler",
    "UnsupportedKind": "Kinds that bayplan does not queue",
    "NotHonoured": "Not honoured",
    "WouldRestart": "Running jobs that would be restarted",
    "NeedsBayplan": "Work that names bayplan as its scheduler",
    "Caution": "Take care",
}


def patience_of(timeout: str) -> float:
    try:
        return parse_duration(timeout) / 1000
    except ValueError as error:
        raise InputError(f"--timeout: {error}") from None


def settings_of(config: Path | None) -> Settings | None:
    settings, warnings = read_configuration(config) if config else (None, [])
    note(*warnings)
    return settings


def run(kubeconfig: Path | None, context: str | None, work: Callable[[Cluster], Awaitable[T]]) -> T:
    try:
        return on_cluster(kubeconfig, context, lambda client: work(Cluster(client)))
    except MigrationError as error:
        fail(1, error)


def say(text: str) -> None:
    print(plain(text), file=sys.stderr)


def show_outcome(outcome: Outcome) -> None:
    hanging(console(), "", outcome.summary, indent=0)
    _show_findings(outcome.findings, outcome.steps)


def show_removal(removal: Removal) -> None:
    if removal.applied or not removal.changes:
        done = "bayplan is removed." if removal.changes else "There is nothing of bayplan to remove."
        hanging(console(), "", f"{done} CRDs, queues and namespaces are kept.", indent=0)
    else:
        _show_list("Nothing was changed. It would", removal.changes, _MOST_CHANGES)
    _show_findings(removal.findings, removal.steps)


def _show_findings(findings: list[Finding], steps: list[str]) -> None:
    for topic in Topic:
        if lines := [f"{each.subject}: {each.message}" for each in findings if each.topic is topic]:
            _show_list(f"\n{_HEADINGS[topic]}", lines, _MOST_FINDINGS)
    out = console()
    if steps:
        out.print("\nSteps", style="bold")
    for number, step in enumerate(steps, 1):
        hanging(out, f"{number}.", step)


def _show_list(heading: str, lines: list[str], most: int) -> None:
    out = console()
    out.print(f"{heading} ({len(lines):,})", style="bold")
    for line in lines[:most]:
        hanging(out, "-", line)
    if len(lines) > most:
        out.print(f"  and {len(lines) - most:,} more; -o json lists them all")
