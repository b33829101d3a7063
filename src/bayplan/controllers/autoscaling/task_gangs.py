"""The nodes that front ends' gangs lack. A gang asks for them whenever its queue has room."""

from collections.abc import Sequence
from itertools import islice

from bayplan.controllers.autoscaling.placeholders import Demand, Placeholders
from bayplan.controllers.frontends.controller import PodGang, Stage
from bayplan.model.bounds import ANY_FLAVOR
from bayplan.model.quantity import Sums
from bayplan.model.queues import FlavorResource
from bayplan.model.refusals import Layer
from bayplan.model.workload import Usage, Workload
from bayplan.scheduler.engine import Engine

MOST_GANGS = 100
"""How many of the gangs that have quota are looked at, since each costs a search."""


def unmade(gang: PodGang) -> list[Demand]:
    sets = enumerate(zip(gang.workload.pod_sets, gang.unmade(), strict=True)) if gang.workload else ()
    return [Demand(gang.key, gang.name, index, each.pod, pods, of_gang=True) for index, (each, pods) in sets if pods]


def demands_of(engine: Engine, gangs: Sequence[PodGang], placeholders: Placeholders) -> list[Demand]:
    """`gangs` come in order of rank. Nodes are asked for only as far as the queues could use them all."""
    entitled = islice((gang for gang in gangs if _has_quota(engine, gang)), MOST_GANGS)
    lacking = [gang for gang in entitled if _lacks_nodes(engine, gang, placeholders)]
    asks = (_ask(gang.workload) for gang in lacking if gang.stage is Stage.WAITING and gang.workload)
    paid = engine.view.within_quota(asks)
    return [each for gang in lacking if gang.stage is not Stage.WAITING or gang.key in paid for each in unmade(gang)]


def _has_quota(engine: Engine, gang: PodGang) -> bool:
    return gang.stage is not Stage.WAITING or bool(gang.workload and engine.view.within_quota([_ask(gang.workload)]))


def _ask(workload: Workload) -> tuple[Workload, Usage]:
    usage = Sums[FlavorResource]()
    for each in workload.pod_sets:
        usage.add({(ANY_FLAVOR, resource): amount * each.count for resource, amount in each.charge})
    return workload, usage


def _lacks_nodes(engine: Engine, gang: PodGang, placeholders: Placeholders) -> bool:
    if gang.stage is not Stage.WAITING:
        return gang.broken
    if verdict := engine.view.why_waiting(gang.key):
        return all(refusal.code.layer in (Layer.NODES, Layer.NUMA) for refusal in verdict.refusals)
    return engine.view.waits(gang.key) and any(map(placeholders.exist, unmade(gang)))  # it is about to be tried again
