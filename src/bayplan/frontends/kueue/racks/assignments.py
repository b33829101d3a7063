"""A Workload's `topologyAssignment`: how many of a pod set's pods each lowest domain has."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from os.path import commonprefix

from bayplan.model.node import Node
from bayplan.model.racks import HOSTNAME, Path
from bayplan.objects.meta import Json, Wire


class _Individual(Wire, frozen=True):
    roots: tuple[str, ...] = ()
    prefix: str = ""
    suffix: str = ""


class _Values(Wire, frozen=True):
    universal: str = ""
    individual: _Individual | None = None


class _Counts(Wire, frozen=True):
    universal: int = 0
    individual: tuple[int, ...] = ()


class _Slice(Wire, frozen=True):
    values_per_level: tuple[_Values, ...] = ()
    pod_counts: _Counts = _Counts()


class TopologyAssignment(Wire, frozen=True):
    slices: tuple[_Slice, ...] = ()
    levels: tuple[str, ...] = ()

    def domains(self) -> Counter[Path]:
        found: Counter[Path] = Counter()
        for each in self.slices:
            columns = [
                [f"{own.prefix}{root}{own.suffix}" for root in own.roots] if (own := level.individual) else []
                for level in each.values_per_level
            ]
            counts = each.pod_counts
            for n in range(max(1, len(counts.individual), *map(len, columns))):
                levels = zip(columns, each.values_per_level, strict=True)
                path = tuple(column[n] if n < len(column) else level.universal for column, level in levels)
                found[path] += counts.individual[n] if n < len(counts.individual) else counts.universal
        return found


def _written(levels: Sequence[str]) -> Sequence[str]:
    """The levels to store. As in Kueue, the hostname alone stands for those above it."""
    return levels[-1:] if levels[-1] == HOSTNAME else levels


def domains_of(levels: Sequence[str], nodes: Iterable[str], known: Mapping[str, Node]) -> Counter[Path]:
    """The pods in each lowest domain, in the order of the nodes."""
    keys = _written(levels)
    return Counter(tuple(known[node].labels.get(key, "") for key in keys) for node in nodes if node in known)


def spell_assignment(levels: Sequence[str], domains: Counter[Path]) -> Json:
    counts = list(domains.values())
    whole = {
        "domainCount": len(domains),
        "valuesPerLevel": [_compact(values) for values in zip(*domains, strict=True)],
        "podCounts": {"universal": counts[0]} if len(set(counts)) == 1 else {"individual": counts},
    }
    return {"levels": list(_written(levels)), "slices": [whole]}


def _compact(values: Sequence[str]) -> Json:
    if len(set(values)) == 1:
        return {"universal": values[0]}
    suffix = commonprefix([value[::-1] for value in values])[::-1]  # noqa: RUF071 - these are not paths
    stems = [value.removesuffix(suffix) for value in values]
    prefix = commonprefix(stems)  # noqa: RUF071
    ends = {key: text for key, text in (("prefix", prefix), ("suffix", suffix)) if text}
    return {"individual": ends | {"roots": [stem.removeprefix(prefix) for stem in stems]}}
