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
    watch: options.Watch = False,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """Show the tree of queues, with quota, usage, borrowing, share and counts, and what runs outside them."""
    from bayplan.cli.listing_text import show_queues
    from bayplan.cli.session import Page, confined, is_live, present

    namespace = None if everywhere else namespace

    def look() -> Page:
        if session:
            from bayplan.namespaced import listings
            from bayplan.namespaced.reading import Namespace

            own = Namespace(session.client, namespace)
            rows, notes, unqueued = session.runner.run(listings.queues(own, queue)), tuple(own.notes), []
        else:
            from bayplan.api import survey

            view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
            rows, unqueued = view.queues(queue, namespace), [] if queue else view.unqueued(namespace)
        return Page({"items": rows, "unqueued": unqueued}, notes, lambda: show_queues(rows, unqueued))

    with confined(kubeconfig, context, live=is_live(files, example, at, watch=watch)) as session:
        present(look, output, watch=watch)
