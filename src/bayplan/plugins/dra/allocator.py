"""Choosing devices on one node: the first combination that satisfies every claim.

The order is kube-scheduler's, except that a part of a GPU comes from the fullest card that has room.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from bayplan.model.cards import WHOLE
from bayplan.model.dra import (
    MOST_RESULTS,
    Allocation,
    Cause,
    ClaimSpec,
    Constraint,
    Device,
    DeviceId,
    Option,
    Result,
    qualified,
)
from bayplan.model.pod import NodeTerm
from bayplan.model.selectors import Operator, Requirement
from bayplan.plugins.dra.ledger import Ledger
from bayplan.plugins.dra.node_devices import NodeDevices, Offer, share_of

MOST_STEPS = 50_000
"""Devices looked at in one search."""

MOST_DEVICES = 256
"""Devices chosen in one search."""

_Values = frozenset[tuple[str, int | str]]


class Miss(NamedTuple):
    """Why a search found nothing."""

    cause: Cause
    claim: int  # its position
    subject: str = ""
    needed: int = 0
    free: int = 0
    present: int = 0  # free or not

    @property
    def fatal(self) -> bool:
        """For kube-scheduler an error on one node ends the pod's attempt on all."""
        return self.cause in (Cause.SELECTOR, Cause.INCOMPLETE_POOL, Cause.ALL_DIFFER, Cause.TOO_MANY)


class _Stop(Exception):
    def __init__(self, miss: Miss) -> None:
        self.miss = miss


class _Way(NamedTuple):
    """One option on this node."""

    claim: int
    option: Option
    offer: Offer
    devices: list[Device]  # for a count, those that are free; otherwise all that it must have
    needed: int
    constraints: list[tuple[int, Constraint]]  # numbered across the claims


class _Pick(NamedTuple):
    way: _Way
    device: Device
    result: Result
    bounds: dict[int, _Values]  # as they were before


def may_fail(specs: Sequence[ClaimSpec], on_node: NodeDevices) -> bool:
    """False only if no search on this node can end in a fatal miss."""
    for spec in specs:
        offers = [on_node.offer(option) for option in spec.options]
        if any(offer.errors for offer in offers):
            return True
        if any(option.count is None for option in spec.options):
            devices = [device for offer in offers for device in offer.devices]
            counts = (option.count or len(offer.devices) for option, offer in zip(spec.options, offers, strict=True))
            if on_node.incomplete or sum(counts) > MOST_RESULTS:
                return True
            for constraint in spec.constraints:
                values = {_values(device, constraint) for device in devices}
                if constraint.distinct or len(values) > 1 or frozenset() in values:
                    return True
    return False


class Search:
    """One backtracking search on one node. It leaves the ledger as it was."""

    def __init__(self, node: str, on_node: NodeDevices, ledger: Ledger, steps: int = MOST_STEPS) -> None:
        self.steps = steps  # that are left
        self._node = node
        self._on_node = on_node
        self._ledger = ledger
        self._requests: list[list[_Way]] = []
        self._picks: list[_Pick] = []
        self._sizes: list[int] = []  # by claim
        self._holders: dict[DeviceId, list[int]] = {}  # the claims that have picked a whole device
        self._bounds: dict[int, _Values] = {}  # by constraint, the values that are still allowed, or are used up
        self._spare = on_node.spare_counters(ledger) if on_node.counters else {}
        self._likenesses: dict[DeviceId, Hashable] | None = None
        self._exhaustive = False  # an error may lie ahead, and no shortcut may hide it

    def run(self, specs: Sequence[ClaimSpec]) -> list[Allocation] | Miss:
        try:
            for index, spec in enumerate(specs):
                self._lay_out(index, spec)
            found = (self._exhaustive or not self._shortage()) and self._satisfy(0)
        except _Stop as stop:
            return stop.miss
        finally:
            picks = list(self._picks)
            while self._picks:
                self._put_back()
        if not found:
            return self._shortage() or self._deadlock()
        return [self._allocation([pick for pick in picks if pick.way.claim == index]) for index in range(len(specs))]

    def _lay_out(self, claim: int, spec: ClaimSpec) -> None:
        numbered = list(enumerate(spec.constraints, claim << 16))
        least = 0
        for request in spec.requests:
            ways = [self._way(claim, option, numbered) for option in request]
            least += min(way.needed for way in ways)
            self._requests.append(ways)
        if least > MOST_RESULTS:
            raise _Stop(Miss(Cause.TOO_MANY, claim, needed=least))
        self._sizes.append(0)

    def _way(self, claim: int, option: Option, numbered: list[tuple[int, Constraint]]) -> _Way:
        offer = self._on_node.offer(option)
        constraints = [(number, each) for number, each in numbered if option.among(each.requests)]
        if option.count is not None:
            self._exhaustive |= bool(offer.errors)
            free = [device for device in offer.devices if self._is_free(option, offer, device)]
            if len(free) > 1 and self._on_node.has_divisible_cards and not (offer.errors or option.admin):
                free = self._fullest_first(free)
            return _Way(claim, option, offer, free, option.count, constraints)
        if self._on_node.incomplete:
            raise _Stop(Miss(Cause.INCOMPLETE_POOL, claim, self._on_node.incomplete))
        for error in offer.errors.values():
            raise _Stop(Miss(Cause.SELECTOR, claim, error))
        self._exhaustive |= bool(constraints)
        return _Way(claim, option, offer, offer.devices, len(offer.devices), constraints)

    def _fullest_first(self, devices: list[Device]) -> list[Device]:
        """Devices that must be waited for still come last."""
        on_node = self._on_node
        cards = {each.id: part.card for each in devices if (part := on_node.card_parts.get(each.id))}
        free = {card: on_node.free_share(card, self._ledger) for card in set(cards.values())}
        return sorted(devices, key=lambda each: (bool(each.awaits), free.get(cards.get(each.id, ""), WHOLE)))

    def _is_free(self, option: Option, offer: Offer, device: Device) -> bool:
        ledger, name = self._ledger, device.id
        if name in offer.tainted:
            return False
        if option.admin:
            return True
        if name in ledger.whole or (name in ledger.shares and not device.shareable):
            return False
        if name in offer.errors:
            return True
        draws = self._on_node.draws[name] if device.draws and name not in ledger.shares else ()
        if any(amount > self._spare[counter] for counter, amount in draws):
            return False
        for spelt, amount in (device.shareable and share_of(option, device)) or ():
            capacity = qualified(name[0], spelt)
            if amount + ledger.consumed.get((name, capacity), 0) > device.capacity[capacity].value:
                return False
        return True

    # The search

    def _satisfy(self, request: int) -> bool:
        """Finds devices for this request and all after it."""
        if request == len(self._requests):
            return True
        for way in self._requests[request]:
            self._step(way)
            if not way.needed or self._sizes[way.claim] + way.needed > MOST_RESULTS:
                continue
            if self._take_all(request, way) if way.option.count is None else self._choose(request, way, 0, way.needed):
                return True
        return False

    def _choose(self, request: int, way: _Way, start: int, left: int) -> bool:
        """Tries devices in the node's order, and skips those that are interchangeable with one that failed."""
        if not left:
            return self._satisfy(request + 1)
        failed: set[Hashable] = set()
        for position in range(start, len(way.devices) - (0 if self._exhaustive else left - 1)):
            self._step(way)
            device = way.devices[position]
            if not self._is_open(way, device) or (failed and self._likeness(device) in failed):
                continue
            if error := way.offer.errors.get(device.id):
                raise _Stop(Miss(Cause.SELECTOR, way.claim, error))
            if self._pick(way, device):
                if self._choose(request, way, position + 1, left - 1):
                    return True
                self._put_back()
                failed.add(self._likeness(device))
        return False

    def _take_all(self, request: int, way: _Way) -> bool:
        before = len(self._picks)
        for device in way.devices:
            self._step(way)
            if not self._is_open(way, device):
                break
            if not self._pick(way, device):
                raise _Stop(Miss(Cause.ALL_DIFFER, way.claim, "/".join(device.id)))
        else:
            if self._satisfy(request + 1):
                return True
        while len(self._picks) > before:
            self._put_back()
        return False

    def _step(self, way: _Way) -> None:
        self.steps -= 1
        if self.steps < 0 or len(self._picks) > MOST_DEVICES:
            raise _Stop(Miss(Cause.TOO_HARD, way.claim))

    def _is_open(self, way: _Way, device: Device) -> bool:
        """Admin access may look at a device that others have, but not twice in one claim."""
        if (holders := self._holders.get(device.id)) and (way.claim in holders or not way.option.admin):
            return False
        return self._is_free(way.option, way.offer, device)

    def _pick(self, way: _Way, device: Device) -> bool:
        """Takes the device. False if a constraint forbids that."""
        bounds = dict(self._bounds) if way.constraints else self._bounds
        for number, constraint in way.constraints:
            values, bound = _values(device, constraint), bounds.get(number)
            if constraint.distinct:
                bounds[number] = values | (bound or values)
                allowed = values and not (bound and values & bound)
            else:
                allowed = bounds[number] = values & (bound or values)
            if not allowed:
                return False
        option = way.option
        share = share_of(option, device) if device.shareable and not option.admin else None
        result = Result(option.name, device.id, option.admin, share, device.awaits, device.fails_on)
        self._picks.append(_Pick(way, device, result, self._bounds))
        self._bounds = bounds
        self._sizes[way.claim] += 1
        if share is None:
            self._holders.setdefault(device.id, []).append(way.claim)
        self._draw(result, -1)
        self._ledger.record((result,))
        return True

    def _put_back(self) -> None:
        way, device, result, self._bounds = self._picks.pop()
        self._sizes[way.claim] -= 1
        if result.share is None:
            self._holders[device.id].pop()
        self._ledger.record((result,), -1)
        self._draw(result, 1)

    def _draw(self, result: Result, sign: int) -> None:
        """A device draws on its counters once, however many share it."""
        if self._spare and not result.admin and not self._ledger.uses(result.device):
            for counter, amount in self._on_node.draws.get(result.device, ()):
                self._spare[counter] += sign * amount

    def _likeness(self, device: Device) -> Hashable:
        """Equal for two devices that nothing in this search can tell apart."""
        if self._likenesses is None:
            ways = [way for request in self._requests for way in request]
            roles: dict[DeviceId, list[object]] = {}
            for index, way in enumerate(ways):
                self.steps -= len(way.devices) // 4
                for each in way.devices:
                    values = [_values(each, constraint) for _, constraint in way.constraints]
                    own = each.id if each.shareable or way.option.admin else self._on_node.draws.get(each.id)
                    flags = each.id in way.offer.errors, each.id in way.offer.tainted, self._ledger_had(each)
                    roles.setdefault(each.id, []).append((index, own, *flags, *values))
            numbers: dict[Hashable, int] = {}
            self._likenesses = {name: numbers.setdefault(tuple(role), len(numbers)) for name, role in roles.items()}
        return self._likenesses[device.id]

    def _ledger_had(self, device: Device) -> bool:
        return self._ledger.uses(device.id) and not self._holders.get(device.id)

    # Outcomes

    def _shortage(self) -> Miss | None:
        """A miss that counting devices proves, with no search."""
        needs: list[tuple[_Way, int, list[Device]]] = []
        for ways in self._requests:
            counted = [(way, self._free(way)) for way in ways]
            if all(len(free) < max(1, way.needed) for way, free in counted):
                way, free = min(counted, key=lambda pair: max(1, pair[0].needed) - len(pair[1]))
                return self._short([way], max(1, way.needed), len(free))
            devices = [device for _, free in counted for device in free]
            if not any(way.option.admin for way in ways) and not any(device.shareable for device in devices):
                needs.append((ways[0], min(max(1, way.needed) for way in ways), devices))
        needed, distinct = sum(count for _, count, _ in needs), {each.id for _, _, free in needs for each in free}
        return self._short([way for way, _, _ in needs], needed, len(distinct)) if needed > len(distinct) else None

    def _free(self, way: _Way) -> list[Device]:
        if way.option.count is not None:
            return way.devices
        return [device for device in way.devices if self._is_free(way.option, way.offer, device)]

    def _short(self, ways: list[_Way], needed: int, free: int) -> Miss:
        matching = {device.id for way in ways for device in way.offer.devices}
        tainted = {name for way in ways for name in way.offer.tainted}
        classes = " or ".join(dict.fromkeys(way.option.device_class for way in ways))
        if len(matching) < needed and self._on_node.invalid:
            return Miss(Cause.INVALID_POOL, ways[0].claim, self._on_node.invalid)
        cause = Cause.TAINTED if len(matching - tainted) < needed <= len(matching) else Cause.SHORT
        return Miss(cause, ways[0].claim, classes, needed, free, len(matching - tainted))

    def _deadlock(self) -> Miss:
        for way in (way for ways in self._requests for way in ways if way.constraints):
            attributes = ", ".join(dict.fromkeys(constraint.attribute for _, constraint in way.constraints))
            return Miss(Cause.CONSTRAINT, way.claim, attributes)
        return Miss(Cause.NO_COMBINATION, 0)

    def _allocation(self, picks: list[_Pick]) -> Allocation:
        results, devices = tuple([pick.result for pick in picks]), [pick.device for pick in picks]
        if any(device.reach.node or device.binds_to_node for device in devices):
            return Allocation(results, (NodeTerm(names=(Requirement("metadata.name", Operator.IN, (self._node,)),)),))
        if not (terms := [device.reach.term for device in devices if device.reach.term]):
            return Allocation(results)
        labels = dict.fromkeys(each for term in terms for each in term.labels)
        names = dict.fromkeys(each for term in terms for each in term.names)
        return Allocation(results, (NodeTerm(tuple(labels), tuple(names)),))


def _values(device: Device, constraint: Constraint) -> _Values:
    attribute = device.attributes.get(constraint.attribute)
    return frozenset([(attribute.type, value) for value in attribute.values] if attribute else ())
