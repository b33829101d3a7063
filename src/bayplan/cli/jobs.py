"""`bayplan jobs`"""

from typing import TYPE_CHECKING, Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of

if TYPE_CHECKING:
    from bayplan.sim.survey import JobRow

_HEADER = ("CLUSTERQUEUE", "POSITION", "LOCALQUEUE", "NAME", "STATE", "PRIORITY", "WAIT", "REASON")


def jobs(
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    queue: options.Queue = None,
    config: options.Config = None,
    at: options.At = None,
    finished: Annotated[bool, typer.Option("--all", help="Show finished jobs too.")] = False,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """List queued jobs in order. Each has its position, state, wait and reason. It only reads."""
    from bayplan.api import survey
    from bayplan.cli import terminal
    from bayplan.cli.columns import print_columns

    view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
    terminal.note(*notes, *([] if view.nodes else [terminal.NO_NODES]))
    rows = view.jobs(queue, None if everywhere else namespace, finished=finished)
    if output is not Listing.TABLE:
        terminal.print_data({"items": rows}, output)
    elif rows:
        print_columns([_HEADER, *map(_line, rows)], right={1, 5, 6})
    else:
        print("No jobs.")


def _line(row: "JobRow") -> tuple[str, ...]:
    from bayplan.cli.figures import span
    from bayplan.controllers.explain.explanations import decisive

    reason = ""
    if row.start and row.start.when != "now" and row.reasons:
        first = decisive(row.reasons, never=row.start.when == "never")[0]
        reason = f"{first.code}: {first.message}"
    elif row.start:
        reason = row.start.message
    return (
        row.cluster_queue or "-",
        "-" if row.position_in_cluster_queue is None else str(row.position_in_cluster_queue),
        f"{row.namespace}/{row.local_queue}",
        f"{row.kind.lower()}/{row.name}",
        row.state,
        "-" if row.priority is None else str(row.priority),
        "-" if row.wait_seconds is None else span(row.wait_seconds),
        reason,
    )
