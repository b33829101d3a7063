"""`bayplan migrate`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayplan.cli.options import Config, Kubeconfig, KubeContext, Listing, ListingOutput
from bayplan.migrate.sources import Source
from bayplan.objects.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from bayplan.migrate.findings import Finding

_SHOWN = 20  # under each heading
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


def migrate(
    source: Annotated[Source | None, typer.Option("--from", help="The scheduler to replace. [default: kueue]")] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Stop it and clear away what it leaves behind.")] = False,
    revert: Annotated[bool, typer.Option("--revert", help="Undo --apply, once bayplan is stopped.")] = False,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A copy of the record: --apply writes it, --revert reads it.")
    ] = None,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long --apply waits for it to stop.")] = "2m",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    config: Config = None,
    output: ListingOutput = Listing.TABLE,
) -> None:
    """Say what would differ if bayplan replaced the scheduler of --from. Without --apply or --revert it only reads."""
    from bayplan.cli import terminal
    from bayplan.configuration import read_configuration
    from bayplan.migrate.cluster import MigrationError
    from bayplan.migrate.command import Action, carry_out

    if apply and revert:
        raise InputError("give --apply or --revert, not both")
    if record and (source not in (None, Source.KUEUE) or not (apply or revert)):
        raise InputError("--record goes with --apply or --revert, for Kueue")
    seconds = patience_of(timeout)
    settings, warnings = read_configuration(config) if config else (None, [])
    terminal.note(*warnings)
    action = Action.APPLY if apply else Action.REVERT if revert else Action.SURVEY
    try:
        outcome = carry_out(
            action, kubeconfig, context, source=source, settings=settings, record=record, patience=seconds, say=say
        )
    except MigrationError as error:
        say(f"error: {error}")
        raise typer.Exit(1) from None
    if output is Listing.TABLE:
        out = terminal.console()
        terminal.hanging(out, "", outcome.summary, indent=0)
        show_findings(out, outcome.findings, outcome.steps)
    else:
        terminal.print_data(outcome, output)


def patience_of(timeout: str) -> float:
    from bayplan.objects.times import parse_duration

    try:
        return parse_duration(timeout) / 1000
    except ValueError as error:
        raise InputError(f"--timeout: {error}") from None


def say(text: str) -> None:
    from bayplan.cli import terminal

    print(terminal.plain(text), file=sys.stderr)


def show_findings(out: "Console", found: "list[Finding]", steps: list[str]) -> None:
    from bayplan.cli import terminal
    from bayplan.migrate.findings import Topic

    for topic in Topic:
        if findings := [each for each in found if each.topic is topic]:
            out.print(f"\n{_HEADINGS[topic]} ({len(findings):,})", style="bold")
            for finding in findings[:_SHOWN]:
                terminal.hanging(out, "-", f"{finding.subject}: {finding.message}")
            if len(findings) > _SHOWN:
                out.print(f"  and {len(findings) - _SHOWN:,} more; -o json lists them all")
    if steps:
        out.print("\nSteps", style="bold")
    for number, step in enumerate(steps, 1):
        terminal.hanging(out, f"{number}.", step)
