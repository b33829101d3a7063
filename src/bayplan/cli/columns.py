"""Listings in kubectl's manner: one line for each row, however wide, so that `grep` and `head` work on them."""

import sys
from collections.abc import Container, Sequence

from bayplan.cli.terminal import plain


def print_columns(rows: Sequence[Sequence[str]], *, right: Container[int]) -> None:
    """`right` has the columns that are aligned to the right."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row))
        sys.stdout.write("  ".join(padded).rstrip() + "\n")
