"""The pod set that a task group's allocations are sized for."""

from collections.abc import Sequence

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.frontends.charges import charge
from bayplan.controllers.frontends.templates import template_for
from bayplan.controllers.yunikorn.tasks import Task
from bayplan.frontends.yunikorn.task_groups import TaskGroup
from bayplan.model.pod import Pod
from bayplan.model.quantity import amounts
from bayplan.model.selectors import labels_of
from bayplan.model.workload import PodSet


def pod_set_for(group: TaskGroup, known: Sequence[Task], context: Context) -> PodSet:
    """Sized by the group and by those of its pods that exist, since they are what has to run."""
    pod = _covering(group.pod, [task.facts.pod for task in known]) if known else group.pod
    return PodSet(group.name, pod, group.min_member, group.min_member, charge(pod, context))


def _covering(declared: Pod, pods: Sequence[Pod]) -> Pod:
    """The first pod, as large as any of them or the group, and with the group's rules where it has none of its own."""
    first, group = template_for(pods), declared.shape
    requests = dict(group.requests)
    for shape in {pod.shape for pod in pods}:
        requests.update((resource, max(amount, requests.get(resource, 0))) for resource, amount in shape.requests)
    own = first.shape
    shape = replace(
        own,
        requests=amounts(requests),
        node_selector=labels_of(dict(group.node_selector) | dict(own.node_selector)),
        node_terms=group.node_terms if own.node_terms is None else own.node_terms,
        affinity=own.affinity or group.affinity,
        anti_affinity=own.anti_affinity or group.anti_affinity,
        spread=own.spread or group.spread,
    )
    labels = declared.labels | first.labels
    return replace(first, shape=shape, labels=labels, topology_constraint=declared.topology_constraint)
