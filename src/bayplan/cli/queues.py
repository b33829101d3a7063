"""`bayplan queues`"""

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of


def queues(
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    queue: options.Queue = None,
    config: options.Config = None,
    at: options.At = None,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """Show the tree of queues, with quota, usage, borrowing, share and counts, and what runs outside them."""
    from bayplan.api import survey
    from bayplan.cli import terminal
    from bayplan.cli.listing_text import show_queues

    view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
    terminal.note(*notes)
    namespace = None if everywhere else namespace
    rows, unqueued = view.queues(queue, namespace), [] if queue else view.unqueued(namespace)
    if output is Listing.TABLE:
        show_queues(rows, unqueued)
    else:
        terminal.print_data({"items": rows, "unqueued": unqueued}, output)
