"""Which of the nodes that fit is the best use of room. Lower costs win.

A cost is computed for whole columns at first, and then for single rows as they change. Both go through the same
arithmetic, which gives the same bits for a float as for an array, so a repaired cache equals a new one.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayplan.model.quantity import CPU, MEMORY
from bayplan.model.settings import Strategy
from bayplan.placement.table import Floats, Integers, NodeTable

Number: TypeAlias = Any
"""One node's number, or an array with one for each of several nodes."""

Take: TypeAlias = Callable[[Any], Number]
"""Picks those nodes out of a column."""

_MOST_DEVICES = 16

# What packing avoids, worst first.
_UNNEEDED_DEVICE = 1000.0
_STRANDING = 16.0
_FREE_DEVICES = 4.0
_FREE_ROOM = 1.0
_LOOSE_FIT = 1 / 1024


class Gauge(NamedTuple):
    resource: str
    free: Integers
    unit: Floats  # the share of each node's amount that one unit is; 0 where it has none


def _is_device(resource: str) -> bool:
    """An extended resource, as Kubernetes defines it."""
    return "/" in resource and "kubernetes.io/" not in resource


class Packer:
    def __init__(self, strategy: Strategy, table: NodeTable, free: Callable[[str], Integers]) -> None:
        def gauge(resource: str) -> Gauge:
            size = table.size(resource)
            return Gauge(resource, free(resource), (size > 0) / np.maximum(size, 1))

        devices = sorted(filter(_is_device, table.offered), key=lambda name: (-table.offered[name], name))
        self._cpu, self._memory = gauge(CPU), gauge(MEMORY)
        self._devices = [gauge(name) for name in devices[:_MOST_DEVICES]]
        self.cost = self._packed if strategy is Strategy.PACK else self._spread

    def _packed(self, needs: Mapping[str, int], take: Take) -> Number:
        cpu, cpu_after = _shares(self._cpu, needs, take)
        memory, memory_after = _shares(self._memory, needs, take)
        cost = _FREE_ROOM * (cpu + memory) + _LOOSE_FIT * (cpu_after + memory_after)
        if not self._devices:
            return cost
        support, support_after = _least(cpu, memory), _least(cpu_after, memory_after)
        for gauge in self._devices:
            devices, devices_after = _shares(gauge, needs, take)
            stranded = _stranded(devices_after, support_after) - _stranded(devices, support)
            cost = cost + _STRANDING * stranded + _FREE_DEVICES * devices
            if gauge.resource not in needs:
                cost = cost + _UNNEEDED_DEVICE * (take(gauge.unit) > 0)
        return cost

    def _spread(self, needs: Mapping[str, int], take: Take) -> Number:
        cost = -_shares(self._cpu, needs, take)[1] - _shares(self._memory, needs, take)[1]
        for gauge in self._devices:
            if gauge.resource in needs:
                cost = cost - _shares(gauge, needs, take)[1]
        return cost


def _shares(gauge: Gauge, needs: Mapping[str, int], take: Take) -> tuple[Number, Number]:
    """The share of a resource that is free, before and after the pod."""
    free, unit = take(gauge.free), take(gauge.unit)
    before = free * unit
    need = needs.get(gauge.resource)
    return before, (free - need) * unit if need else before


def _least(one: Number, other: Number) -> Number:
    return (one + other - abs(one - other)) * 0.5


def _stranded(devices: Number, support: Number) -> Number:
    """The share of a node's devices that is as good as lost, given the share of its CPU and memory that is free.

    None while the two keep pace, little while `support` lags a little, and all that are free once it is used up.
    """
    lag = devices - _least(devices, support)
    return lag * lag / (abs(devices) + 1e-9)
