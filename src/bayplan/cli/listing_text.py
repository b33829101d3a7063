"""Listings in kubectl's manner: one line for each row, however wide, so that `grep` and `head` work on them."""

import sys
from collections.abc import Container, Iterator, Sequence

from bayplan.cli.terminal import plain
from bayplan.controllers.explain.answers import decisive
from bayplan.controllers.explain.row_types import Allowance, JobRow, ModelRow, NodeRow, QueueRow, UnqueuedRow
from bayplan.model.clock import SECOND
from bayplan.model.quantity import CPU, LARGEST, MEMORY, amount, quota_amount
from bayplan.objects.words import amount_of, quantity, roughly

_QUEUES = ("NAME", "PENDING", "ADMITTED", "SHARE", "FLAVOR", "RESOURCE", "USED", "QUOTA", "BORROWED", "LENT")
_JOBS = ("CLUSTERQUEUE", "POSITION", "LOCALQUEUE", "NAME", "STATE", "PRIORITY", "WAIT", "GPUS", "REASON")
_MODELS = ("MODEL", "NODES", "GPUS", "FREE", "AVAILABLE", "MOST-ON-ONE-NODE")
_SHARES = ("WHOLE-CARDS", "LARGEST-SHARE")
_NODES = ("NODE", "MODEL", "GPUS", "FREE", "AVAILABLE", "FREE-CPU", "FREE-MEMORY", "REASON")


def show_queues(rows: Sequence[QueueRow], unqueued: Sequence[UnqueuedRow]) -> None:
    if not rows:
        print("No queues.")
    else:
        _print_columns([_QUEUES, *(line for row in rows for line in _lines(row))], right={1, 2, 3, 6, 7, 8, 9})
        for row in rows:
            if not row.active:
                print(plain(f"{row.kind} {_name(row)} is inactive. {row.message}"))
            for each in row.resources:
                if lent := quota_amount(each.resource, each.lent_within or "0"):
                    what = f"{amount_of(each.resource, lent)} of flavor {each.flavor}"
                    print(plain(f"Cohort {row.name} lends {what} from its own quota to the queues under it."))
    if unqueued:
        print("\nOutside any queue:")
        _print_columns([("NAMESPACE", "PODS", "REQUESTS"), *map(_unqueued_line, unqueued)], right={1})


def show_jobs(rows: Sequence[JobRow]) -> None:
    if rows:
        shared = any(row.gpus and row.gpus % 1 for row in rows)
        lines = [line if shared else (*line[:-2], line[-1]) for line in (_JOBS, *map(_job_line, rows))]
        _print_columns(lines, right={1, 5, 6, 7} if shared else {1, 5, 6})
    else:
        print("No jobs.")


def show_nodes(models: Sequence[ModelRow], nodes: Sequence[NodeRow], *, everything: bool) -> None:
    if models:
        shared = any(row.shares for row in models)
        lines = [(*_model_line(row), *(_shares(row) if shared else ())) for row in models]
        _print_columns([_MODELS + _SHARES * shared, *lines], right=range(1, 8))
    else:
        print("No node has GPUs." if nodes else "No nodes.")
    if shown := [node for node in nodes if everything or not models or (node.reasons and node.gpus)]:
        print()
        _print_columns([_NODES, *map(_node_line, shown)], right={2, 3, 4, 5, 6})


def _model_line(row: ModelRow) -> tuple[str, ...]:
    counts = row.nodes, row.gpus, row.free_gpus, row.available_gpus, row.most_on_one_node
    return row.model, *(f"{count:,.10g}" for count in counts)


def _shares(row: ModelRow) -> tuple[str, str]:
    return (f"{row.shares.whole_cards:,}", f"{row.shares.largest:g}") if row.shares else ("-", "-")


def _node_line(row: NodeRow) -> tuple[str, ...]:
    spare = (quantity(name, amount(name, text)) for name, text in ((CPU, row.free_cpu), (MEMORY, row.free_memory)))
    reasons = "; ".join(f"{each.code}: {each.message}" for each in row.reasons)
    return row.name, row.model or "-", *map(str, (row.gpus, row.free_gpus, row.available_gpus)), *spare, reasons


def _unqueued_line(row: UnqueuedRow) -> tuple[str, ...]:
    requests = (amount_of(name, quota_amount(name, text)) for name, text in row.requests.items())
    return row.namespace, f"{row.pods:,}", ", ".join(requests)


def _name(row: QueueRow) -> str:
    return f"{row.namespace}/{row.name}" if row.namespace else row.name


def _lines(row: QueueRow) -> Iterator[tuple[str, ...]]:
    name = "  " * row.depth + _name(row) + " (cohort)" * (row.kind == "Cohort") + " (inactive)" * (not row.active)
    checking = row.reserving - row.admitted
    share = {None: "", LARGEST: "inf"}.get(row.weighted_share, str(row.weighted_share))
    lead = (name, f"{row.pending:,}", f"{row.admitted:,}" + f"+{checking:,}" * bool(checking), share)
    for cells in [_amounts(each) for each in row.resources] or [("",) * 6]:
        yield (*lead, *cells)
        lead = ("",) * 4


def _amounts(each: Allowance) -> tuple[str, ...]:
    texts = each.used, each.quota, each.borrowed, each.lent
    figures = (quantity(each.resource, quota_amount(each.resource, text)) if text else "" for text in texts)
    return (each.flavor, each.resource, *figures)


def _job_line(row: JobRow) -> tuple[str, ...]:
    reason = ""
    if row.start and row.start.when != "now" and row.reasons:
        first = decisive(row.reasons, never=row.start.when == "never")[0]
        reason = f"{first.code}: {first.message}"
        if row.start.range:
            reason += f". {row.start.message}"
    elif row.start:
        reason = row.start.message
    return (
        row.cluster_queue or "-",
        "-" if row.position_in_cluster_queue is None else str(row.position_in_cluster_queue),
        f"{row.namespace}/{row.local_queue or '-'}",
        f"{row.kind.lower()}/{row.name}",
        row.state,
        "-" if row.priority is None else str(row.priority),
        "-" if row.wait_seconds is None else roughly(round(row.wait_seconds * SECOND)),
        "-" if row.gpus is None else f"{row.gpus:,}",
        reason,
    )


def _print_columns(rows: Sequence[Sequence[str]], *, right: Container[int]) -> None:
    """`right` has the columns that are aligned to the right."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row))
        sys.stdout.write("  ".join(padded).rstrip() + "\n")
