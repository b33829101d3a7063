"""Applications, their pods and the nodes that those are on, in YuniKorn's JSON."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain import wording
from bayplan.controllers.pod.state import TrackedPod
from bayplan.controllers.yunikorn.application import Application, State
from bayplan.controllers.yunikorn.applications import Applications
from bayplan.controllers.yunikorn.gangs import TaskGang
from bayplan.controllers.yunikorn.tasks import Task
from bayplan.controllers.yunikorn.usage import load_of
from bayplan.frontends.yunikorn.quantities import Sizes, in_yunikorn
from bayplan.model.clock import Millis
from bayplan.model.node import Node
from bayplan.model.quantity import PODS, Amount
from bayplan.model.settings import YUNIKORN
from bayplan.objects.meta import Json
from bayplan.web.yunikorn.configuration import omit_empty


def applications_of(controller: Controller) -> Applications:
    found = controller.registry.front_ends[YUNIKORN]
    assert isinstance(found, Applications)
    return found


def nanoseconds(moment: Millis | None) -> int:
    return (moment or 0) * 1_000_000


def percentages(used: Mapping[str, Amount], whole: Mapping[str, int]) -> Sizes:
    """`used` as percentages of `whole`, for the resources that both list."""
    shares = {name: 100 * used[name] // size if size else 100 for name, size in whole.items() if name in used}
    return in_yunikorn(shares)


def application_json(application: Application, partition: str) -> Json:
    load, tasks, gang = load_of(application), application.tasks.values(), application.gang
    rejection = application.refusal if application.state is State.REJECTED else None
    return omit_empty(
        applicationID=application.id,
        usedResource=in_yunikorn(load.allocated),
        pendingResource=in_yunikorn(load.pending),
        partition=partition,
        submissionTime=nanoseconds(application.identity.since),
        finishedTime=nanoseconds(application.ended),
        requests=[_request_json(task) for task in tasks if not task.placed],
        allocations=[_allocation_json(task) for task in tasks if task.placed],
        applicationState=application.state.value,
        user=application.user.name,
        groups=application.user.groups,
        rejectedMessage=rejection and wording.sentence(rejection),
        stateLog=[{"time": nanoseconds(at), "applicationState": state.value} for at, state in application.log],
        placeholderData=gang and _allocations_json(gang),
        maxRequestPriority=load.priority,
        startTime=next((at for at, state in application.log if state is State.RUNNING), 0),  # in milliseconds
    ) | {"queueName": application.queue}


def _allocations_json(gang: TaskGang) -> list[Json]:
    taken = Counter(pod.task.ask.task_group for pod in gang.pods if isinstance(pod.task, Task) and pod.task.alloc)
    return [
        omit_empty(
            taskGroupName=group.name,
            count=group.min_member,
            minResource=in_yunikorn(group.pod.shape.requests),
            replaced=taken[group.name],
            timedout=expired,
        )
        for group, expired in zip(gang.groups, gang.expired, strict=True)
    ]


def _requests(pod: TrackedPod) -> dict[str, int]:
    return {**dict(pod.facts.pod.shape.requests), PODS: 1}


def _pod_json(pod: TrackedPod) -> Json:
    meta = pod.facts.metadata
    return {
        "allocationKey": pod.uid,
        "allocationTags": {"kubernetes.io/meta/namespace": meta.namespace, "kubernetes.io/meta/podName": meta.name},
        "resource": in_yunikorn(_requests(pod)),
        "priority": str(pod.facts.priority),
    }


def _task_json(task: Task) -> Json:
    return _pod_json(task.pod) | omit_empty(
        requestTime=nanoseconds(task.facts.created),
        applicationId=task.app.id,
        taskGroupName=task.ask.task_group,
        originator=task.pod.uid == task.app.originator,
    )


def _request_json(task: Task) -> Json:
    told = task.facts.unscheduled
    return _task_json(task) | omit_empty(allocationLog=told and [{"message": told.message}])


def _allocation_json(task: Task) -> Json:
    pod = task.pod
    return _task_json(task) | omit_empty(
        allocationTime=nanoseconds(task.facts.started),
        nodeId=pod.node or pod.target,
        placeholderUsed=bool(task.alloc),
        preempted=bool(pod.eviction),
    )


def node_json(node: Node, pods: Iterable[TrackedPod], shown: Callable[[str], bool]) -> Json:
    """Every pod is in the sums. Only those whose namespaces are `shown` are listed."""
    allocated, occupied, own, foreign = Counter[str](), Counter[str](), [], []
    for pod in pods:
        (allocated if isinstance(pod.task, Task) else occupied).update(_requests(pod))
        if not shown(pod.facts.metadata.namespace):
            continue
        if isinstance(pod.task, Task):
            own.append(_allocation_json(pod.task))
        else:
            foreign.append(_pod_json(pod) | {"nodeId": node.name})
    capacity, used = dict(node.allocatable), allocated + occupied
    return omit_empty(
        nodeID=node.name,
        hostName=node.name,
        attributes=node.labels,
        capacity=in_yunikorn(capacity),
        allocated=in_yunikorn(allocated),
        occupied=in_yunikorn(occupied),
        available=in_yunikorn({name: size - used[name] for name, size in capacity.items()}),
        utilized=percentages(allocated, capacity),
        allocations=own,
        foreignAllocations=foreign,
        schedulable=not node.cordoned,
        isReserved=False,  # room is held for a job across the cluster, not for a pod on a node
    )
