"""Exclusive topology: each run of a pod set's ranks has a domain of its own.

A seat carries its run's label, and the rules that JobSet and LeaderWorkerSet give to a run's leader. So the ordinary
filters keep a run together and others out, whether those are real pods or seats.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import chain, count, islice, repeat

from msgspec.structs import replace

from bayplan.model.pod import Pod, PodTerm
from bayplan.model.racks import Closeness, Exclusive
from bayplan.model.selectors import NOTHING, Labels, Operator, Requirement
from bayplan.scheduler.fit.racks import MOST_DOMAINS, Member, candidates, racked, seat_together
from bayplan.scheduler.node_cache import Room, Seat
from bayplan.scheduler.transaction import Trial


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
    """Without end, what each further seat of a pod set is held for."""
    if not pod.exclusive:
        return repeat(pod)
    return chain.from_iterable(repeat(in_run(pod, value), pods) for value, pods in _vacant(pod.exclusive))


def runs_of(members: Sequence[Member]) -> list[dict[int, Member]]:
    """For each run, the pods that each member has in it. They require one domain, as a racked group's do."""
    runs: dict[str, dict[int, Member]] = {}
    for number, (pod, left) in enumerate(members):
        rule = pod.exclusive
        assert rule
        slices = tuple(each for each in pod.closeness.slices if each.level != rule.level) if pod.closeness else ()
        close = replace(pod, closeness=Closeness(rule.level, required=True, slices=slices))
        vacant = _vacant(rule)
        while left:
            value, pods = next(vacant)
            runs.setdefault(value, {})[number] = in_run(close, value), min(pods, left)
            left -= min(pods, left)
    return list(runs.values())


def seat_runs(trial: Trial, members: Sequence[Member]) -> list[tuple[str, ...]]:
    """As `seat_together`, with a domain for each run. They all keep to any wider domain that their set asks for."""
    for pod, _ in members:
        assert pod.exclusive
        if pod.closeness and any(pod.exclusive.size % each.size for each in pod.closeness.slices):
            return []  # a slice would lie across two runs
    runs = runs_of(members)
    for within in islice(_bounds(trial.room, *members[0]), MOST_DOMAINS):
        mark = trial.mark()
        found: list[list[str]] = [[] for _ in members]
        for run in runs:
            if not (seated := seat_together(trial, [(_kept_to(pod, within), pods) for pod, pods in run.values()])):
                trial.rollback(mark)
                break
            for number, nodes in zip(run, seated, strict=True):
                found[number] += nodes
        else:
            return [tuple(nodes) for nodes in found]
    return []


def run_of(seat: Seat, rule: Exclusive) -> str | None:
    if seat.uid:
        return seat.pod.labels.get(rule.label)
    return (seat.full.exclusive and seat.full.exclusive.run) or None


def continued(rule: Exclusive, named: Container[str], own: Sequence[Seat], kin: Sequence[Seat]) -> Exclusive:
    """The rule for more pods of a set that has the seats `own`, with the runs that have begun coming first.

    `kin` adds the seats of the sets that share its runs, and `named` are the values that any of them lists.
    """
    begun = dict.fromkeys(filter(None, (run_of(seat, rule) for seat in kin)))
    values = (*(value for value in begun if value not in named), *sorted(rule.values, key=lambda v: v not in begun))
    return replace(rule, values=values, taken=tuple(filter(None, (run_of(seat, rule) for seat in own))))


def runs_by_domain(room: Room, rule: Exclusive, kin: Sequence[Seat]) -> dict[Seat, str]:
    """The run of each held seat. It follows from the domain, since a stored plan names only nodes."""
    nodes = room.cluster.nodes
    domains = {seat: node.labels.get(rule.level) if (node := nodes.get(seat.node)) else None for seat in kin}
    homes: dict[str | None, str] = {}
    for seat in sorted(kin, key=lambda seat: not seat.uid):
        if value := run_of(seat, rule):
            homes.setdefault(domains[seat], value)
    used = set(homes.values())
    unused = (value for value in _values(rule) if value not in used)
    # As in a plan: a leader is in the first run, and only the last may be short of pods.
    sizes = Counter(domains.values())
    for seat in sorted(kin, key=lambda seat: (seat.pod_set, -sizes[domains[seat]])):
        if (domain := domains[seat]) not in homes:
            homes[domain] = next(unused)
    return {seat: homes[domain] for seat, domain in domains.items() if not seat.uid}


def _values(rule: Exclusive) -> Iterator[str]:
    """Runs that the operator has not named get a name until their first pod brings the real one."""
    return chain(rule.values, (f"{''.join(rule.values[:1])}+{number}" for number in count()))


def _vacant(rule: Exclusive) -> Iterator[tuple[str, int]]:
    """Each run, and how many more of the set's pods it takes."""
    listed, taken = Counter(rule.values), Counter(rule.taken)
    for value in _values(replace(rule, values=tuple(listed))):
        if (left := max(1, rule.size * listed.get(value, 1)) - taken[value]) > 0:
            yield value, left


def _bounds(room: Room, pod: Pod, pods: int) -> Iterator[Labels]:
    """The wider domains to try, where the set has a topology request or an affinity of its own."""
    if (asked := pod.closeness) and racked(pod):
        yield from (tuple(zip(asked.levels, path, strict=False)) for path, _ in candidates(room, pod, pods))
        return
    yield ()
    assert pod.exclusive
    if keys := sorted({term.topology_key for term in pod.shape.affinity} - {pod.exclusive.level}):
        labels = (room.cluster.nodes[node].labels for node in room.cluster.suitable(pod.shape))
        yield from dict.fromkeys(tuple((key, each.get(key, "")) for key in keys) for each in labels)


def _kept_to(pod: Pod, domain: Labels) -> Pod:
    if not domain:
        return pod
    return replace(pod, shape=replace(pod.shape, node_selector=tuple(sorted({*pod.shape.node_selector, *domain}))))
