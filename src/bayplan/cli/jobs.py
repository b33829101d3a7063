"""`bayplan jobs`"""

from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of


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
    from bayplan.cli.listing_text import show_jobs

    view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
    terminal.note(*notes, *([] if view.nodes else [terminal.NO_NODES]))
    rows = view.jobs(queue, None if everywhere else namespace, finished=finished)
    if output is Listing.TABLE:
        show_jobs(rows)
    else:
        terminal.print_data({"items": rows}, output)
