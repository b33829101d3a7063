"""`bayplan queues`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of

if TYPE_CHECKING:
    from bayplan.controllers.explain.row_types import Allowance, QueueRow
    from bayplan.controllers.explain.unqueued import UnqueuedRow

_HEADER = ("NAME", "PENDING", "ADMITTED", "SHARE", "FLAVOR", "RESOURCE", "USED", "QUOTA", "BORROWED")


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
    from bayplan.cli.columns import print_columns

    view, notes = survey(files or (), example, kubeconfig, context, config, moment_of(at, example))
    terminal.note(*notes)
    namespace = None if everywhere else namespace
    rows, unqueued = view.queues(queue, namespace), [] if queue else view.unqueued(namespace)
    if output is not Listing.TABLE:
        terminal.print_data({"items": rows, "unqueued": unqueued}, output)
        return
    if not rows:
        print("No queues.")
    else:
        print_columns([_HEADER, *(line for row in rows for line in _lines(row))], right={1, 2, 3, 6, 7, 8})
        for row in rows:
            if not row.active:
                print(terminal.plain(f"{row.kind} {_name(row)} is inactive. {row.message}"))
    if unqueued:
        print("\nOutside any queue:")
        print_columns([("NAMESPACE", "PODS", "REQUESTS"), *map(_unqueued_line, unqueued)], right={1})


def _unqueued_line(row: "UnqueuedRow") -> tuple[str, ...]:
    from bayplan.model.quantity import amount
    from bayplan.objects.words import amount_of

    requests = (amount_of(name, amount(name, text)) for name, text in row.requests.items())
    return row.namespace, f"{row.pods:,}", ", ".join(requests)


def _name(row: "QueueRow") -> str:
    return f"{row.namespace}/{row.name}" if row.namespace else row.name


def _lines(row: "QueueRow") -> Iterator[tuple[str, ...]]:
    from bayplan.model.quantity import LARGEST

    name = "  " * row.depth + _name(row) + " (cohort)" * (row.kind == "Cohort") + " (inactive)" * (not row.active)
    checking = row.reserving - row.admitted
    share = {None: "", LARGEST: "inf"}.get(row.weighted_share, str(row.weighted_share))
    lead = (name, f"{row.pending:,}", f"{row.admitted:,}" + f"+{checking:,}" * bool(checking), share)
    for cells in [_amounts(each) for each in row.resources] or [("",) * 5]:
        yield (*lead, *cells)
        lead = ("",) * 4


def _amounts(each: "Allowance") -> tuple[str, ...]:
    from bayplan.model.quantity import amount
    from bayplan.objects.words import quantity

    figures = (quantity(each.resource, amount(each.resource, text)) for text in (each.used, each.quota, each.borrowed))
    return (each.flavor, each.resource, *figures)
