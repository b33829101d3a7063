"""Every node plugin, in the order in which they filter."""

from collections.abc import Iterable
from typing import TypeVar

from bayplan.plugins.base import Plugin
from bayplan.plugins.dra.plugin import DraPlugin
from bayplan.plugins.hami.plugin import HamiPlugin
from bayplan.plugins.numa.plugin import NumaPlugin
from bayplan.plugins.volumes.plugin import VolumePlugin

PLUGINS: tuple[type[Plugin], ...] = (VolumePlugin, DraPlugin, HamiPlugin, NumaPlugin)

_P = TypeVar("_P", bound=Plugin)


class Plugins:
    """One instance of each plugin: the cluster's own, or a what-if's."""

    def __init__(self, instances: Iterable[Plugin] | None = None) -> None:
        self.all = tuple((each() for each in PLUGINS) if instances is None else instances)
        self.volumes, self.devices, self.numa = self[VolumePlugin], self[DraPlugin], self[NumaPlugin]
        for plugin in (each for each in self.all if each.has_cards):
            plugin.pinned_to = self.numa.zones_for

    def __getitem__(self, kind: type[_P]) -> _P:
        return next(each for each in self.all if isinstance(each, kind))
