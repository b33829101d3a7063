"""The packing cost, which chooses among feasible nodes of equal score. Lower costs win.

A cost is computed for whole columns at first, and then for single rows as they change. Both go through the same
arithmetic, which gives the same bits for a float as for an array, so a repaired cache equals a new one.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayplan.model.pod import NodeOrder
from bayplan.model.quantity import CPU, MEMORY
from bayplan.model.settings import Strategy
from bayplan.placement.table import Floats, Integers, NodeTable

Number: TypeAlias = Any
"""One node's number, or an array with one for each of several nodes."""

Take: TypeAlias = Callable[[Any], Number]
"""Picks those nodes out of a column."""

_MOST_DEVICES = 16
_ALL = 1 - 1e-9

# The weights of what packing avoids.
_UNNEEDED_DEVICE = 1000.0  # a node with devices, for a pod that needs none of them
_STRANDING = 16.0  # devices left without the CPU or memory to use them
_WHOLE_NODE = 6.0  # a node whose devices are all free, the more so the larger it is
_FREE_DEVICES = 4.0
_LARGE_NODE = 4.0  # even one in use: only large nodes can take large pods, and each pod added delays its emptying
_FREE_BEFORE = 1.0  # CPU and memory before the pod, so that any node in use beats an empty one
_LOOSE_FIT = 1 / 1024  # and after it, so that the smallest of the empty ones wins


class Gauge(NamedTuple):
    resource: str
    free: Integers
    unit: Floats  # the share of each node's amount that one unit is; 0 where it has none


class Device(NamedTuple):
    gauge: Gauge
    stock: Floats  # how many each node has, from 0 to 1
    worth: Floats  # that, times its CPU and its memory, from 0 to 1: large jobs have few nodes to choose from


def _is_device(resource: str) -> bool:
    """An extended resource, as Kubernetes defines it."""
    return "/" in resource and "kubernetes.io/" not in resource


class Packer:
    def __init__(self, strategy: Strategy, table: NodeTable, free: Callable[[str], Integers]) -> None:
        def gauge(resource: str) -> Gauge:
            size = table.size(resource)
            return Gauge(resource, free(resource), (size > 0) / np.maximum(size, 1))

        def device(resource: str) -> Device:
            stock = table.size(resource) / table.size(resource).max()
            worth = stock * np.maximum(table.size(CPU), 1) * np.maximum(table.size(MEMORY), 1)
            return Device(gauge(resource), stock, worth / worth.max())

        commonest = sorted(filter(_is_device, table.offered), key=lambda name: (-table.offered[name], name))
        self._cpu, self._memory = gauge(CPU), gauge(MEMORY)
        self._devices = [device(name) for name in commonest[:_MOST_DEVICES]]
        self._gauge = cache(gauge)
        self.cost = self._packed if strategy is Strategy.PACK else self._spread

    def in_order(self, order: NodeOrder, take: Take) -> Number:
        """The cost under a `NodeOrder`. A resource that a node lacks has no weight there."""
        used: Number = 0.0
        total: Number = 0.0
        for resource, weight in order.weights:
            gauge = self._gauge(resource)
            unit = take(gauge.unit)
            counted = weight * (unit > 0)
            used, total = used + counted * (1 - take(gauge.free) * unit), total + counted
        return (-used if order.fullest_first else used) / (total + (total == 0))

    def _packed(self, needs: Mapping[str, int], take: Take) -> Number:
        cpu, cpu_after = _shares(self._cpu, needs, take)
        memory, memory_after = _shares(self._memory, needs, take)
        cost = _FREE_BEFORE * (cpu + memory) + _LOOSE_FIT * (cpu_after + memory_after)
        if not self._devices:
            return cost
        support, support_after = _least(cpu, memory), _least(cpu_after, memory_after)
        for device in self._devices:
            stock = take(device.stock)
            free, free_after = _shares(device.gauge, needs, take)
            stranded = _stranded(free_after, support_after) - _stranded(free, support)
            cost = cost + stock * (_STRANDING * stranded + _FREE_DEVICES * free + _LARGE_NODE)
            cost = cost + _WHOLE_NODE * take(device.worth) * (free > _ALL)
            if device.gauge.resource not in needs:
                cost = cost + _UNNEEDED_DEVICE * (stock > 0)
        return cost

    def _spread(self, needs: Mapping[str, int], take: Take) -> Number:
        cost = -_shares(self._cpu, needs, take)[1] - _shares(self._memory, needs, take)[1]
        for gauge, _, _ in self._devices:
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
