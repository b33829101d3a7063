"""The nodes as a tree of domains, and how many pods of one shape fit in each domain."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from bayplan.model.racks import Path
from bayplan.placement.table import Integers, NodeTable


class Racks:
    """Depth 0 is all the nodes that have every level's label. Below the last level each node is a domain itself."""

    def __init__(self, table: NodeTable, levels: tuple[str, ...]) -> None:
        columns = []
        for codes, values, _ in map(table.domains, levels):
            by_code = list(values)
            columns.append([by_code[code] for code in codes.tolist()])
        found: Iterator[Any] = zip(*columns, table.names, strict=True)
        leaves: list[Path] = sorted(path for path in found if None not in path)
        self.path_of = {path[-1]: path for path in leaves}
        self.position = {path[-1]: position for position, path in enumerate(leaves)}
        self.rows = np.array([table.rows[path[-1]] for path in leaves], np.int64)
        self.paths: list[list[Path]] = [
            list(dict.fromkeys(path[:depth] for path in leaves)) for depth in range(len(levels) + 2)
        ]
        self.index = {path: number for paths in self.paths for number, path in enumerate(paths)}
        self.parents = [np.array([self.index[path[:-1]] for path in paths], np.int64) for paths in self.paths]
        # By depth: where each domain's children begin, and at the end how many there are.
        self.children = [
            np.searchsorted(parents, np.arange(len(paths) + 1))
            for paths, parents in zip(self.paths, self.parents[1:], strict=False)
        ]

    def nodes_in(self, path: Path) -> list[str]:
        if (first := self.index.get(path)) is None:
            return []
        last = first + 1
        for children in self.children[len(path) :]:
            first, last = children.item(first), children.item(last)
        return [leaf[-1] for leaf in self.paths[-1][first:last]]


class DomainCapacity:
    """How many pods of one shape fit in each domain. `slices`: by depth, how many must share one such domain."""

    def __init__(self, racks: Racks, copies: Integers, slices: Mapping[int, int]) -> None:
        self._racks = racks
        self._copies = copies[racks.rows]
        self._slices = slices
        self._unit = max(slices.values(), default=1)

    def limit(self, node: str, pods: int) -> None:
        self._copies[self._racks.position[node]] = pods

    def only(self, nodes: Iterable[str]) -> None:
        kept = np.zeros(len(self._copies), np.bool_)
        kept[[position for position in map(self._racks.position.get, nodes) if position is not None]] = True
        self._copies *= kept

    def fitting(self, depth: int, pods: int) -> Iterator[Path]:
        """The domains that fit `pods`, tightest first, then by the tightest parent, so that large ones stay free."""
        sizes, racks = self._sizes(), self._racks
        if not sizes:
            return iter(())
        above = found = np.flatnonzero(sizes[depth] >= self._rounded(pods))
        keys = []
        for each in range(depth, -1, -1):
            keys.append(sizes[each][above])
            above = racks.parents[each][above]
        return map(racks.paths[depth].__getitem__, found[np.lexsort(keys[::-1])].tolist())

    def largest_first(self, depth: int) -> Iterator[Path]:
        sizes = self._sizes()
        order = np.argsort(-sizes[depth], kind="stable").tolist() if sizes else []
        return map(self._racks.paths[depth].__getitem__, order)

    def size_of(self, path: Path) -> int:
        return int(self._sizes()[len(path)][self._racks.index[path]]) if path in self._racks.index else 0

    def take(self, path: Path, pods: int, most: int | None = None) -> list[str] | None:
        """A node for each pod, in the tree's order, with no more than `most` on one. It changes nothing."""
        sizes, domain, needed = self._sizes(most), self._racks.index.get(path), self._rounded(pods)
        if domain is None or sizes[len(path)].item(domain) < needed:
            return None
        shares = [(domain, needed)]
        for children, below in zip(self._racks.children[len(path) :], sizes[len(path) + 1 :], strict=True):
            shares = [
                (children.item(parent) + child, part)
                for parent, whole in shares
                for child, part in _divided(whole, below[children.item(parent) : children.item(parent + 1)].tolist())
            ]
        leaves = self._racks.paths[-1]
        return [leaves[leaf][-1] for leaf, part in shares for _ in range(part)][:pods]

    def _rounded(self, pods: int) -> int:
        """A last slice that is short counts as a whole one."""
        return pods + -pods % self._unit

    def _sizes(self, most: int | None = None) -> list[Integers]:
        """How many pods fit in each domain, by depth. Empty if no node has every level."""
        if not len(self._copies):
            return []
        sizes = [self._copies if most is None else np.minimum(self._copies, most)]
        for depth, children in reversed(list(enumerate(self._racks.children))):
            sums = np.add.reduceat(sizes[0], children[:-1])
            sizes.insert(0, sums - sums % self._slices.get(depth, 1))
        return sizes


def _divided(pods: int, sizes: list[int]) -> list[tuple[int, int]]:
    """Split pods over the fewest child domains: fill the largest, and put the rest in the tightest that fits."""
    order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    parts = []
    for child in order:
        if sizes[child] >= pods:
            break
        parts.append((child, sizes[child]))
        pods -= sizes[child]
    last = min((each for each in order[len(parts) :] if sizes[each] >= pods), key=sizes.__getitem__)
    return sorted([*parts, (last, pods)])
