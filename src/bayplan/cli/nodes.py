"""`bayplan nodes`"""

from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of


def nodes(
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    config: options.Config = None,
    at: options.At = None,
    everything: Annotated[bool, typer.Option("--all", help="List every node, not only those with a reason.")] = False,
    watch: options.Watch = False,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """Show free GPUs by model, and what keeps a node out of use. It only reads."""
    from bayplan.cli.listing_text import show_nodes
    from bayplan.cli.session import Page, confined, is_live, present
    from bayplan.controllers.explain.row_types import by_model

    def look() -> Page:
        notes: tuple[str, ...]
        if session:
            from bayplan.namespaced.reading import published_nodes

            rows, changed = session.runner.run(published_nodes(session.client))
            notes = (f"as the scheduler reported them at {changed}",)
        else:
            from bayplan.api import survey

            view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
            rows = view.node_rows()
        rows.sort(key=lambda row: (row.model, len(row.name), row.name))
        models = by_model(rows)
        return Page({"models": models, "items": rows}, notes, lambda: show_nodes(models, rows, everything=everything))

    with confined(kubeconfig, context, live=is_live(files, example, at, watch=watch)) as session:
        present(look, output, watch=watch)
