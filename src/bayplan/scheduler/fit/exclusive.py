"""Exclusive topology: each run of a pod set's ranks has a domain of its own.

An allocation carries its run's label, and the rules that JobSet and LeaderWorkerSet give to a run's leader. So the
ordinary filters keep a run together and others out, whether those are real pods or allocations.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import chain, count, islice, repeat

from msgspec.structs import replace

from bayplan.model.pod import Pod, PodTerm
from bayplan.model.racks import Exclusive, TopologyConstraint
from bayplan.model.selectors import NOTHING, Labels, Operator, Requirement
from bayplan.scheduler.fit.racks import MOST_DOMAINS, Member, candidates, place_together, racked
from bayplan.scheduler.node_cache import Allocation, NodeCache
from bayplan.scheduler.transaction import Transaction


def share_runs(one: Pod, other: Pod) -> bool:
    """Whether two pod sets have pods in one run, as a group's leader and its workers do."""
    first, second = one.exclusive, other.exclusive
    return bool(first and second and first.label == second.label and not set(first.values).isdisjoint(second.values))


def in_run(pod: Pod, value: str) -> Pod:
    rule = pod.exclusive
    assert rule

    def term(*selector: Requirement) -> PodTerm:
        return PodTerm(selector, rule.level, *(((), ()) if rule.everywhere else ((pod.namespace,), NOTHING)))

    own = term(Requirement(rule.label, Operator.IN, (value,)))
    peers = (Requirement(key, Operator.IN, (each,)) for key, each in rule.peers)
    others = term(Requirement(rule.label, Operator.EXISTS), Requirement(rule.label, Operator.NOT_IN, (value,)), *peers)
    shape = replace(pod.shape, affinity=(*pod.shape.affinity, own), anti_affinity=(*pod.shape.anti_affinity, others))
    labels = pod.labels | dict(rule.peers) | {rule.label: value}
    return replace(pod, shape=shape, labels=labels, exclusive=replace(rule, run=value))


def by_rank(pod: Pod) -> Iterator[Pod]:
    """Without end, what each further allocation of a pod set is held for."""
    if not pod.exclusive:
        return repeat(pod)
    return chain.from_iterable(repeat(in_run(pod, value), pods) for value, pods in _vacant(pod.exclusive))


def runs_of(members: Sequence[Member]) -> list[dict[int, Member]]:
    """For each run, the pods that each member has in it. They require one domain, as a racked group's do."""
    runs: dict[str, dict[int, Member]] = {}
    for number, (pod, left) in enumerate(members):
        rule = pod.exclusive
        assert rule
        slices = (
            tuple(each for each in pod.topology_constraint.slices if each.level != rule.level)
            if pod.topology_constraint
            else ()
        )
        close = replace(pod, topology_constraint=TopologyConstraint(rule.level, required=True, slices=slices))
        vacant = _vacant(rule)
        while left:
            value, pods = next(vacant)
            runs.setdefault(value, {})[number] = in_run(close, value), min(pods, left)
            left -= min(pods, left)
    return list(runs.values())


def place_runs(txn: Transaction, members: Sequence[Member]) -> list[tuple[str, ...]]:
    """As `place_together`, with a domain for each run. They all keep to any wider domain that their set asks for."""
    for pod, _ in members:
        assert pod.exclusive
        if pod.topology_constraint and any(pod.exclusive.size % each.size for each in pod.topology_constraint.slices):
            return []  # a slice would lie across two runs
    runs = runs_of(members)
    for within in islice(_bounds(txn.node_cache, *members[0]), MOST_DOMAINS):
        mark = txn.mark()
        found: list[list[str]] = [[] for _ in members]
        for run in runs:
            if not (placed := place_together(txn, [(_kept_to(pod, within), pods) for pod, pods in run.values()])):
                txn.rollback(mark)
                break
            for number, nodes in zip(run, placed, strict=True):
                found[number] += nodes
        else:
            return [tuple(nodes) for nodes in found]
    return []


def run_of(alloc: Allocation, rule: Exclusive) -> str | None:
    if alloc.uid:
        return alloc.pod.labels.get(rule.label)
    return (alloc.full.exclusive and alloc.full.exclusive.run) or None


def continued(
    rule: Exclusive, named: Container[str], own: Sequence[Allocation], kin: Sequence[Allocation]
) -> Exclusive:
    """The rule for more pods of a set that has the allocations `own`, with the runs that have begun coming first.

    `kin` adds the allocations of the sets that share its runs, and `named` are the values that any of them lists.
    """
    begun = dict.fromkeys(filter(None, (run_of(alloc, rule) for alloc in kin)))
    values = (*(value for value in begun if value not in named), *sorted(rule.values, key=lambda v: v not in begun))
    return replace(rule, values=values, taken=tuple(filter(None, (run_of(alloc, rule) for alloc in own))))


def runs_by_domain(node_cache: NodeCache, rule: Exclusive, kin: Sequence[Allocation]) -> dict[Allocation, str]:
    """The run of each held allocation. It follows from the domain, since a stored plan names only nodes."""
    nodes = node_cache.cluster.nodes
    domains = {alloc: node.labels.get(rule.level) if (node := nodes.get(alloc.node)) else None for alloc in kin}
    homes: dict[str | None, str] = {}
    for alloc in sorted(kin, key=lambda alloc: not alloc.uid):
        if value := run_of(alloc, rule):
            homes.setdefault(domains[alloc], value)
    used = set(homes.values())
    unused = (value for value in _values(rule) if value not in used)
    # As in a plan: a leader is in the first run, and only the last may be short of pods.
    sizes = Counter(domains.values())
    for alloc in sorted(kin, key=lambda alloc: (alloc.pod_set, -sizes[domains[alloc]])):
        if (domain := domains[alloc]) not in homes:
            homes[domain] = next(unused)
    return {alloc: homes[domain] for alloc, domain in domains.items() if not alloc.uid}


def _values(rule: Exclusive) -> Iterator[str]:
    """Runs that the operator has not named get a name until their first pod brings the real one."""
    return chain(rule.values, (f"{''.join(rule.values[:1])}+{number}" for number in count()))


def _vacant(rule: Exclusive) -> Iterator[tuple[str, int]]:
    """Each run, and how many more of the set's pods it takes."""
    listed, taken = Counter(rule.values), Counter(rule.taken)
    for value in _values(replace(rule, values=tuple(listed))):
        if (left := max(1, rule.size * listed.get(value, 1)) - taken[value]) > 0:
            yield value, left


def _bounds(node_cache: NodeCache, pod: Pod, pods: int) -> Iterator[Labels]:
    """The wider domains to try, where the set has a topology request or an affinity of its own."""
    if (asked := pod.topology_constraint) and racked(pod):
        yield from (tuple(zip(asked.levels, path, strict=False)) for path, _ in candidates(node_cache, pod, pods))
        return
    yield ()
    assert pod.exclusive
    if keys := sorted({term.topology_key for term in pod.shape.affinity} - {pod.exclusive.level}):
        labels = (node_cache.cluster.nodes[node].labels for node in node_cache.cluster.suitable(pod.shape))
        yield from dict.fromkeys(tuple((key, each.get(key, "")) for key in keys) for each in labels)


def _kept_to(pod: Pod, domain: Labels) -> Pod:
    if not domain:
        return pod
    return replace(pod, shape=replace(pod.shape, node_selector=tuple(sorted({*pod.shape.node_selector, *domain}))))
