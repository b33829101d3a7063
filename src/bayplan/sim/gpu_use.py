"""The GPUs in use over time, read from the nodes, for a cluster whose cards are handed out one by one."""

from collections import defaultdict
from collections.abc import Iterable

from bayplan.controllers.explain.card_totals import GpuTotal, card_total
from bayplan.model.clock import Millis
from bayplan.model.quantity import Amount, Sums, is_gpu
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation
from bayplan.objects.hami.registration import REGISTER
from bayplan.plugins.dra.objects.catalog import SLICE
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.view import View
from bayplan.sim.meter import Meter
from bayplan.sim.scenario import Arrival


def has_cards(arrivals: Iterable[Arrival]) -> bool:
    return any(each.kind is SLICE or (each.kind is kinds.NODE and annotation(each.body, REGISTER)) for each in arrivals)


class GpuUse:
    def __init__(self) -> None:
        self._by_node: dict[str, list[GpuTotal]] = {}
        self._changes: defaultdict[str, list[tuple[Millis, Amount]]] = defaultdict(list)  # by resource

    def note(self, engine: Engine, now: Millis) -> None:
        """Call it once the decisions of a moment have been carried out."""
        for node in engine.take_changed_nodes():
            old, new = self._by_node.get(node, []), _totals(engine.view, node)
            if old != new:
                self._by_node[node] = new
                for sign, totals in ((-1, old), (1, new)):
                    for each in (each for each in totals if each.used):
                        self._changes[each.resource].append((now, sign * each.used))

    def sizes(self) -> Sums[str]:
        total = Sums[str]()
        for totals in self._by_node.values():
            total.add({each.resource: each.size for each in totals})
        return total

    def meters(self, start: Millis, end: Millis) -> dict[str, Meter]:
        meters = {resource: Meter(start, end) for resource in self._changes}
        for resource, changes in self._changes.items():
            for moment, change in changes:
                meters[resource].add(change, min(moment, end), None)
        return meters


def _totals(view: View, name: str) -> list[GpuTotal]:
    if not (node := view.nodes.get(name)):
        return []
    if cards := view.cards(name, holders=False):
        return [card_total(view, node, cards)]
    asked = [dict(alloc.pod.shape.requests) for alloc in view.allocations_on(name)]
    offered = (pair for pair in node.allocatable if is_gpu(pair[0]))
    return [GpuTotal(gpu, size, sum(each.get(gpu, 0) for each in asked)) for gpu, size in offered]
