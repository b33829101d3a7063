"""The partition, its queues, and what users and groups use of them, in YuniKorn's JSON."""

from collections import Counter
from collections.abc import Iterable, Mapping

from bayplan.controllers.yunikorn.application import Application
from bayplan.controllers.yunikorn.usage import Usage
from bayplan.frontends.yunikorn.config import ROOT, Preemption, Template, lineage
from bayplan.frontends.yunikorn.config_maps import Service
from bayplan.frontends.yunikorn.limits import Holder, limit_on
from bayplan.frontends.yunikorn.quantities import VCORE, in_yunikorn
from bayplan.model.quantity import CPU, PODS, Amount
from bayplan.objects.meta import Json
from bayplan.objects.times import spell_duration
from bayplan.web.yunikorn.applications import percentages
from bayplan.web.yunikorn.configuration import omit_empty

_LOWEST_PRIORITY = -(2**31)


def maximum_of(usage: Usage, path: str, capacity: Mapping[str, int]) -> Mapping[str, int]:
    return capacity if path == ROOT else dict(usage.queues[path].maximum)


def partition_json(
    service: Service, usage: Usage, capacity: Mapping[str, int], nodes: int, applications: Iterable[Application]
) -> Json:
    config, used = service.config, usage.loads[ROOT].allocated
    states = Counter(application.state.value for application in applications)
    return {
        "clusterId": service.cluster_id,
        "name": config.partition,
        "capacity": omit_empty(
            capacity=in_yunikorn(capacity), usedCapacity=in_yunikorn(used), utilization=percentages(used, capacity)
        ),
        "nodeSortingPolicy": {
            "type": "binpacking" if config.binpacking else "fair",
            "resourceWeights": {VCORE if name == CPU else name: weight for name, weight in config.weights.items()},
        },
        "preemptionEnabled": config.preemption,
        "quotaPreemptionEnabled": False,
        "applications": {**states, "total": states.total()},
        **omit_empty(totalNodes=nodes, totalContainers=used[PODS], state="Active"),
    }


def queue_json(usage: Usage, path: str, capacity: Mapping[str, int], *, subtree: bool) -> Json:
    queue, load, maximum = usage.queues[path], usage.loads[path], maximum_of(usage, path, capacity)
    rules, children = queue.properties, usage.children[path]
    headroom: dict[str, Amount] = {}
    for above in lineage(path):
        for name, most in maximum_of(usage, above, capacity).items():
            headroom[name] = min(most - usage.loads[above].allocated[name], headroom.get(name, most))
    return omit_empty(
        queuename=path,
        status="Draining" if path in usage.draining else "Active",
        pendingResource=in_yunikorn(load.pending),
        maxResource=in_yunikorn(maximum),
        guaranteedResource=in_yunikorn(queue.guaranteed),
        allocatedResource=in_yunikorn(load.allocated),
        preemptingResource=in_yunikorn(load.preempting),
        headroom=in_yunikorn(headroom),
        isLeaf=queue.leaf,
        isManaged=queue.managed,
        properties=dict(rules.given),
        parent=queue.parent,
        template=queue.template and _template_json(queue.template),
        children=[queue_json(usage, child, capacity, subtree=True) for child in children if subtree],
        childNames=children,
        absUsedCapacity=percentages(load.allocated, maximum),
        maxRunningApps=queue.max_applications,
        runningApps=len(load.running),
        sortingPolicy="fair" if rules.fair or not queue.leaf else "fifo",
        prioritySorting=rules.by_priority,
        preemptionEnabled=rules.preemption is not Preemption.DISABLED,
        isPreemptionFence=rules.preemption is Preemption.FENCE,
        preemptionDelay=spell_duration(rules.preemption_delay),
        isPriorityFence=rules.priority_fence,
        priorityOffset=rules.priority_offset,
    ) | {"partition": "", "currentPriority": _priority(usage, path)}


def _priority(usage: Usage, path: str) -> int:
    """The priority of the queue's highest waiting pod, as its parent sees it."""
    queue, highest = usage.queues[path], usage.loads[path].priority
    if highest is None:
        return _LOWEST_PRIORITY
    if queue.properties.priority_fence:
        return queue.properties.priority_offset
    below = max((_priority(usage, child) for child in usage.children[path]), default=highest)
    return below + queue.properties.priority_offset


def _template_json(template: Template) -> Json:
    return omit_empty(
        maxApplications=template.max_applications,
        maxResource=in_yunikorn(template.maximum),
        guaranteedResource=in_yunikorn(template.guaranteed),
        properties=dict(template.properties.given),
    )


def holder_json(usage: Usage, kind: Holder, name: str) -> Json:
    loads = usage.holders[kind][name]
    children: dict[str, list[str]] = {}
    for path in sorted(loads):
        children.setdefault(usage.queues[path].parent, []).append(path)

    def tree(path: str) -> Json:
        limit = limit_on(usage.queues[path], kind, name)
        return omit_empty(
            queuePath=path,
            resourceUsage=in_yunikorn(loads[path].allocated),
            runningApplications=loads[path].running,
            maxResources=limit and in_yunikorn(limit.resources),
            maxApplications=limit and limit.applications,
            children=[tree(child) for child in children.get(path, ())],
        )

    if kind == "user":
        return omit_empty(userName=name, groups=usage.charged[name], queues=tree(ROOT))
    return omit_empty(groupName=name, applications=loads[ROOT].running, queues=tree(ROOT))
