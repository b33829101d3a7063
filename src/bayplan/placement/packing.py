"""The packing cost, which chooses among feasible nodes of equal score. Lower costs win.

A cost is computed for whole columns at first, and then for single rows as they change. Both go through the same
arithmetic, which gives the same bits for a float as for an array, so a repaired cache equals a new one. The
part that depends on the typical pods is kept apart, so that the rest stands when those change.
"""

from collections.abc import Callable, Mapping
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bayplan.model.cards import WHOLE
from bayplan.model.pod import NodeOrder
from bayplan.model.quantity import CPU, MEMORY
from bayplan.model.settings import Strategy
from bayplan.placement.card_columns import CardColumns, Demands
from bayplan.placement.table import Floats, Integers, NodeTable
from bayplan.placement.typical_pods import NO_MIX, PLUGIN_CARDS, Mix

Number: TypeAlias = Any
"""One node's number, or an array with one for each of several nodes."""

Take: TypeAlias = Callable[[Any], Number]
"""Picks those nodes out of a column."""

Rows: TypeAlias = Integers | slice

_MOST_DEVICES = 16
_MOST_COUNTED = 4096  # of one resource on a node. More than that are not cards, and strand nothing
_ALL = 1 - 1e-9

# The weights of what packing avoids. `_STRANDED` is the cost of stranding all the devices of the largest node.
_STRANDED = 4096.0  # in pieces that typical pods could not use
_STARVED = 2 * _STRANDED  # without the CPU or memory to use them
_WHOLE_NODE = _STRANDED / 32  # breaking into an idle node of the mean size; it grows with the cube of the size
_MOST_WORTH = 32  # and at most to this many times as much
_LARGE_NODE = _STRANDED / 64  # even one in use: each pod that is added delays its emptying
_UNNEEDED_DEVICE = 256 * _STRANDED  # a node with devices, for a pod that needs none of them
_NO_ROOM = 256 * _UNNEEDED_DEVICE  # cards that seem too full. Their plugin has the last word
_FREE_BEFORE = 1.0  # CPU and memory before the pod, so that any node in use beats an empty one
_LOOSE_FIT = 1 / 1024  # and after it, so that the smallest of the empty ones wins


class Ask(NamedTuple):
    """What a cost is for."""

    needs: Mapping[str, int]
    cards: Integers | None = None  # these two: its demand, by kind of card
    shares: Integers | None = None

    @classmethod
    def of(cls, needs: Mapping[str, int], demands: Demands) -> "Ask":
        return cls(needs, *np.array([each or (0, 0) for each in demands], np.int64).T) if demands else cls(needs)


class Gauge(NamedTuple):
    resource: str
    free: Integers
    unit: Floats  # the share of each node's amount that one unit is; 0 where it has none


class Device(NamedTuple):
    """An extended resource, or the plugins' cards."""

    gauge: Gauge
    stock: Floats  # how many each node has, from 0 to 1
    opening: Floats  # the cost of breaking into each node while all of them are free
    stranding: Floats  # the cost of stranding one on each node
    most: int  # that any node has


def is_device(resource: str) -> bool:
    """An extended resource, as Kubernetes defines it."""
    return "/" in resource and "kubernetes.io/" not in resource


class Packer:
    def __init__(
        self, strategy: Strategy, table: NodeTable, free: Callable[[str], Integers], cards: CardColumns | None
    ) -> None:
        def gauge(resource: str) -> Gauge:
            return _gauge(resource, table.size(resource), free(resource))

        def device(resource: str, size: Integers, left: Integers, one: int = 1) -> Device:
            stock = size / size.max()
            bulk = stock * np.maximum(table.size(CPU), 1) * np.maximum(table.size(MEMORY), 1)
            worth = np.minimum((bulk / np.average(bulk, weights=stock)) ** 3, _MOST_WORTH)
            stranding, most = (size > 0) * (_STRANDED * one / size.max()), int(table.size(resource).max())
            return Device(_gauge(resource, size, left), stock, _WHOLE_NODE * worth, stranding, most)

        self._cpu, self._memory, self._cards = gauge(CPU), gauge(MEMORY), cards
        self._devices = [device(PLUGIN_CARDS, cards.size, cards.free, WHOLE)] if cards else []
        commonest = sorted(filter(is_device, table.offered), key=lambda name: (-table.offered[name], name))
        for name in commonest[:_MOST_DEVICES]:
            size = table.size(name) * (~cards.counting(name) if cards else 1)  # such a count says nothing of shares
            if size.any():
                self._devices.append(device(name, size, free(name)))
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

    def may_strand(self, ask: Ask) -> bool:
        return bool(self._devices) and (ask.cards is not None or any(map(is_device, ask.needs)))

    def stranding(self, ask: Ask, mixes: Mapping[str, Mix], rows: Rows) -> Number:
        """The part of the cost that depends on the typical pods: how much more they would be unable to use."""
        cost: Number = 0.0
        for (resource, left, _), _stock, _opening, stranding, most in self._devices:
            if resource == PLUGIN_CARDS:
                if self._cards and ask.cards is not None:
                    idle, mix = self._cards.idle[rows], mixes.get(resource, NO_MIX)
                    more, opened = mix.stranded_by(*self._demand(ask, itemgetter(rows)), idle, self._cards.parts[rows])
                    cost = cost + stranding[rows] * more + _NO_ROOM * (opened > idle)
            elif resource in mixes and resource in ask.needs and most <= _MOST_COUNTED:
                cost = cost + stranding[rows] * mixes[resource].stranded_by_count(ask.needs[resource], most)[left[rows]]
        return cost

    def _packed(self, ask: Ask, take: Take) -> Number:
        needs = ask.needs
        cpu, cpu_after = _shares(self._cpu, needs, take)
        memory, memory_after = _shares(self._memory, needs, take)
        cost = _FREE_BEFORE * (cpu + memory) + _LOOSE_FIT * (cpu_after + memory_after)
        if not self._devices:
            return cost
        support, support_after = _least(cpu, memory), _least(cpu_after, memory_after)
        for device in self._devices:
            resource, left, unit = device.gauge
            stock, left, unit, need = take(device.stock), take(left), take(unit), needs.get(resource, 0)
            if resource == PLUGIN_CARDS and ask.cards is not None:
                cards, share = self._demand(ask, take)
                need = cards * share
            free = left * unit
            starved = _starved((left - need) * unit, support_after) - _starved(free, support)
            cost = cost + stock * (_STARVED * starved + _LARGE_NODE) + take(device.opening) * (free > _ALL)
            if resource not in needs:
                cost = cost + _UNNEEDED_DEVICE * (stock > 0) * (need == 0)
        return cost

    def _demand(self, ask: Ask, take: Take) -> tuple[Number, Number]:
        """How many cards the pod takes on each node, and what share of each."""
        assert self._cards and ask.cards is not None and ask.shares is not None
        kinds = take(self._cards.kinds)
        return ask.cards[kinds] * (take(self._cards.size) > 0), ask.shares[kinds]

    def _spread(self, ask: Ask, take: Take) -> Number:
        needs = ask.needs
        cost = -_shares(self._cpu, needs, take)[1] - _shares(self._memory, needs, take)[1]
        for gauge, *_rest in self._devices:
            if gauge.resource in needs:
                cost = cost - _shares(gauge, needs, take)[1]
            elif gauge.resource == PLUGIN_CARDS and ask.cards is not None:
                cards, share = self._demand(ask, take)
                cost = cost - (take(gauge.free) - cards * share) * take(gauge.unit) * (cards > 0)
        return cost


def _gauge(resource: str, size: Integers, free: Integers) -> Gauge:
    return Gauge(resource, free, (size > 0) / np.maximum(size, 1))


def _shares(gauge: Gauge, needs: Mapping[str, int], take: Take) -> tuple[Number, Number]:
    """The share of a resource that is free, before and after the pod."""
    free, unit = take(gauge.free), take(gauge.unit)
    before = free * unit
    need = needs.get(gauge.resource)
    return before, (free - need) * unit if need else before


def _least(one: Number, other: Number) -> Number:
    return (one + other - abs(one - other)) * 0.5


def _starved(devices: Number, support: Number) -> Number:
    """The share of a node's devices that is as good as lost, given the share of its CPU and memory that is free.

    None while the two keep pace, little while `support` lags a little, and all that are free once it is used up.
    """
    lag = devices - _least(devices, support)
    return lag * lag / (abs(devices) + 1e-9)
