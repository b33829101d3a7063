"""Which of one node's cards a pod's containers get, by HAMi's rules, or why they cannot have any."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple, TypeAlias

from bayplan.model.cards import card_share
from bayplan.model.hami import ALL_CORES, MIG, Cause, RegisteredCard, Slice, Slices, Vgpu
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.hami.needs import BINPACK, BY_NUMA, Need

MOST_TRIES = 256
"""Choices of cards that are tried for one pod on one node. Only a pod with several containers needs more than one."""


class Load(NamedTuple):
    """What is taken of one card."""

    slices: int = 0
    memory: int = 0
    cores: int = 0

    def plus(self, other: "Load", sign: int = 1) -> "Load":
        return Load(self[0] + sign * other[0], self[1] + sign * other[1], self[2] + sign * other[2])

    def share_of(self, card: RegisteredCard) -> int:
        return card_share(((self.memory, card.memory), (self.cores, card.cores)))

    def exceeds(self, card: RegisteredCard) -> bool:
        return self.slices > card.slices or self.memory > card.memory or self.cores > card.cores


IDLE = Load()
Loads: TypeAlias = Mapping[str, Load]
"""By UUID."""


def added(loads: Loads, more: Loads, sign: int = 1) -> dict[str, Load]:
    total = dict(loads)
    for uuid, load in more.items():
        total[uuid] = total.get(uuid, IDLE).plus(load, sign)
        if total[uuid] == IDLE:
            del total[uuid]
    return total


def loads_of(slices: Slices, vgpus: Sequence[Vgpu]) -> dict[str, Load]:
    """The most that a pod has of each card at once. An init container runs only beside the sidecars before it."""
    running: dict[str, Load] = {}
    most: dict[str, Load] = {}
    passing = [each.passing for each in vgpus] if len(vgpus) == len(slices) else [False] * len(slices)
    for own, passes in zip(slices, passing, strict=True):
        for each in own:
            load = running.get(each.uuid, IDLE).plus(Load(1, each.memory, each.cores))
            most[each.uuid] = Load(*map(max, load, most.get(each.uuid, IDLE)))
            if not passes:
                running[each.uuid] = load
    return most


def has_room(card: RegisteredCard, load: Load, vgpu: Vgpu, *, idle_only: bool = False) -> bool:
    if load.slices >= card.slices or load.memory + vgpu.memory_on(card) > card.memory:
        return False
    if load.cores + (cores := vgpu.cores_on(card)) > card.cores:
        return False
    if load.slices and (idle_only or cores == card.cores == ALL_CORES):
        return False
    return bool(cores or not card.cores or load.cores < card.cores)  # one that asks for no cores still uses some


class Search:
    """A container that fits nowhere has the containers before it try other cards."""

    def __init__(self, need: Need, cards: Sequence[RegisteredCard], loads: Loads) -> None:
        self._need, self._loads = need, loads
        self._cards = [card for card in cards if not need.objection(card)]
        # Init containers go last, so that they reuse the cards of the containers that follow them.
        self._turns = sorted(range(len(need.vgpus)), key=lambda index: need.vgpus[index].passing)
        self._chosen: dict[int, tuple[Slice, ...]] = {}
        self._tries = MOST_TRIES

    def run(self) -> Slices | None:
        choices = [self._choices(self._turns[0])]
        while choices and self._tries:
            index = self._turns[len(choices) - 1]
            self._chosen.pop(index, None)
            if not (slices := next(choices[-1], None)):
                choices.pop()
                self._tries -= 1
                continue
            self._chosen[index] = slices
            if len(choices) == len(self._turns):
                return tuple(self._chosen[each] for each in range(len(self._turns)))
            choices.append(self._choices(self._turns[len(choices)]))
        return None

    @property
    def gave_up(self) -> bool:
        return not self._tries

    def _choices(self, index: int) -> Iterator[tuple[Slice, ...]]:
        need, loads = self._need, self._loads
        vgpu = need.vgpus[index]
        for other, slices in self._chosen.items():
            if not need.vgpus[other].passing and (other < index or not vgpu.passing):
                loads = added(loads, loads_of((slices,), ()))
        fitting = [c for c in self._cards if has_room(c, loads.get(c.uuid, IDLE), vgpu, idle_only=need.idle_only)]
        if len(fitting) < vgpu.count:
            return
        fitting.sort(key=lambda card: _rank(need, card, loads.get(card.uuid, IDLE)))
        if vgpu.passing:
            own = {each.uuid for slices in self._chosen.values() for each in slices}
            fitting.sort(key=lambda card: card.uuid not in own)
        groups: dict[int, list[RegisteredCard]] = {}
        for card in fitting:
            groups.setdefault(card.numa if need.numa_bind else 0, []).append(card)
        tried = set()
        for group in (each for each in groups.values() if len(each) >= vgpu.count):
            for cards in islice(combinations(group, vgpu.count), MOST_TRIES):
                likeness = tuple(sorted((c.slices, c.memory, c.cores, c.numa, loads.get(c.uuid, IDLE)) for c in cards))
                if likeness not in tried:
                    tried.add(likeness)
                    yield tuple(Slice(card.uuid, vgpu.memory_on(card), vgpu.cores_on(card)) for card in cards)


def _rank(need: Need, card: RegisteredCard, load: Load) -> list[float]:
    """The lowest is taken first. With no policy that is the fullest card, which the packer's scores assume."""
    if not need.order:
        return [-load.share_of(card)]
    fullness = sum(
        taken / size for taken, size in zip(load, (card.slices, card.memory, card.cores), strict=True) if size
    )
    return [-card.numa if each == BY_NUMA else -fullness if each == BINPACK else fullness for each in need.order]


def fits(need: Need, cards: Sequence[RegisteredCard], loads: Loads) -> bool:
    """Whether `Search` finds cards. It is asked of every node, and for most pods counting is enough."""
    if len(need.vgpus) > 1 or need.numa_bind:
        return Search(need, cards, loads).run() is not None
    vgpu, idle_only = need.vgpus[0], need.idle_only
    missing = vgpu.count
    for card in cards:
        if has_room(card, loads.get(card.uuid, IDLE), vgpu, idle_only=idle_only) and not need.objection(card):
            missing -= 1
            if not missing:
                return True
    return False


def refusal(cause: Cause, subject: str = "", needed: int = 0, available: int = 0, *, passing: bool = False) -> Refusal:
    return Refusal(Code.VIRTUAL_GPU, subject, needed, available, cause=cause, preemptible=passing)


def why_not(need: Need, cards: Sequence[RegisteredCard], loads: Loads) -> Refusal:
    """For a pod that does not fit. What would keep it off the empty node comes first."""
    passing = fits(need, cards, {})
    usable = [card for card in cards if not need.objection(card)]
    for vgpu in need.vgpus:
        if len(usable) < vgpu.count:
            objections = [each for each in map(need.objection, cards) if each]
            if len(usable) + objections.count(MIG) >= vgpu.count:
                return refusal(Cause.MIG)
            return refusal(Cause.TOO_FEW, max(objections, key=objections.count, default=""), vgpu.count, len(usable))
        if found := _shortage(need, vgpu, usable, loads if passing else {}, passing=passing):
            return found
    if need.numa_bind and len(need.vgpus) == 1:
        return refusal(Cause.NUMA_BIND, needed=need.vgpus[0].count, passing=passing)
    return refusal(Cause.NO_COMBINATION, passing=passing)


def _shortage(need: Need, vgpu: Vgpu, cards: list[RegisteredCard], loads: Loads, *, passing: bool) -> Refusal | None:
    """What one container lacks by itself, told of the nearest card that it would need and cannot have."""
    short = [card for card in cards if not has_room(card, loads.get(card.uuid, IDLE), vgpu, idle_only=need.idle_only)]
    if (missing := vgpu.count - (len(cards) - len(short))) <= 0:
        return None
    if passing and (vgpu.whole or need.idle_only or vgpu.cores == ALL_CORES):
        return refusal(Cause.TAKEN, needed=vgpu.count, available=vgpu.count - missing, passing=True)

    def lack(card: RegisteredCard) -> tuple[float, str, int, int]:
        load = loads.get(card.uuid, IDLE)
        memory = "memory", vgpu.memory_on(card), max(0, card.memory - load.memory)
        cores = "cores", vgpu.cores_on(card) or min(1, card.cores), max(0, card.cores - load.cores)
        return min((free / needed if needed else 1.0, what, needed, free) for what, needed, free in (memory, cores))

    _, what, needed, free = sorted(map(lack, short), reverse=True)[missing - 1]
    if free >= needed:
        return refusal(Cause.CROWDED, passing=passing)
    cause = Cause.SHORT if passing else Cause.TOO_SMALL
    return Refusal(Code.VIRTUAL_GPU, what, needed, free, cause=cause, zones=(vgpu.count,), preemptible=passing)
