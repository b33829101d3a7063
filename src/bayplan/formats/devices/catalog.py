"""The kinds that are read and written for devices."""

from collections.abc import Callable
from typing import Any

from bayplan.formats.meta import Encoded, Kind, Right

READERS: dict[Kind, Callable[[Encoded], Any]] = {}

WRITES: tuple[Right, ...] = ()
