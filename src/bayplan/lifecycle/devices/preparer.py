"""Keeps the engine told of devices, and makes them ready for the pods that are about to be bound."""

from typing import Any

from bayplan.formats.meta import Kind
from bayplan.lifecycle.claimants import Claimant
from bayplan.lifecycle.context import Context
from bayplan.lifecycle.turnstiles import Turn
from bayplan.model.refusals import Refusal


class DevicePreparer:
    def __init__(self, context: Context) -> None:
        self._context = context

    def put(self, kind: Kind, key: str, value: Any) -> bool:
        return False

    def load(self) -> None:
        pass

    def observe(self, pod: Claimant) -> Refusal | None:
        return None

    def turn(self, pod: Claimant) -> Turn:
        return Turn.GO

    def end(self, pod: Claimant) -> None:
        pass
