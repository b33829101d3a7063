"""How much of each device a set of allocations takes."""

from collections.abc import Iterable
from typing import TypeVar

from bayplan.model.dra import DeviceId, Result, qualified

Key = TypeVar("Key")


class Ledger:
    """The devices in use. It checks nothing, so a device can be in it twice."""

    def __init__(self) -> None:
        self.whole: dict[DeviceId, int] = {}
        self.shares: dict[DeviceId, int] = {}
        self.consumed: dict[tuple[DeviceId, str], int] = {}  # by qualified capacity

    def record(self, results: Iterable[Result], sign: int = 1) -> None:
        for result in results:
            device = result.device
            if not result.admin:
                _add(self.whole if result.share is None else self.shares, device, sign)
                for name, amount in result.share or ():
                    _add(self.consumed, (device, qualified(device[0], name)), sign * amount)

    def uses(self, device: DeviceId) -> bool:
        return device in self.whole or device in self.shares

    def copy(self) -> "Ledger":
        twin = Ledger()
        twin.whole, twin.shares, twin.consumed = dict(self.whole), dict(self.shares), dict(self.consumed)
        return twin


def _add(counts: dict[Key, int], key: Key, amount: int) -> None:
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)
