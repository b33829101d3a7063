"""What a real pod asks beyond its template. Anyone in the namespace can make a pod that passes for one of a job's."""

from collections.abc import Collection

from msgspec.structs import replace

from bayplan.controllers.context import Context
from bayplan.controllers.job.charges import charge_of, in_flavors, may_share_cards
from bayplan.model.dra import Cause
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import CPU, LARGEST, MEMORY, amounts, is_gpu
from bayplan.model.refusals import Refusal
from bayplan.model.workload import PodSetAssignment
from bayplan.objects.hami.requests import same_cards, written_sizes
from bayplan.objects.limits import MIB

SIDECARS = {CPU: 1000, MEMORY: 2048 * MIB, "ephemeral-storage": 8192 * MIB}
"""What other webhooks may add to each pod free of charge. docs/access.md states these."""


class PodCharges:
    """What one ClusterQueue charges for a real pod, given its template."""

    def __init__(self, context: Context, queue: str | None) -> None:
        self._context = context
        found = context.view.layout.queues.get(queue or "")
        self._covered: Collection[str] = {resource for _, resource in found.quotas} if found else ()
        transformed = {rule.resource for rule in context.settings.transformations}
        self._free = {r: n if r in self._covered or r in transformed else LARGEST for r, n in SIDECARS.items()}

    def chargeable(self, pod: Pod, template: Pod) -> Pod:
        """The pod without what it gets for nothing."""
        declared, requests = dict(template.shape.requests), {}
        for resource, amount in pod.shape.requests:
            beyond = amount > declared.get(resource, 0) + self._free.get(resource, 0)
            if beyond and (resource in declared or self._has_quota(resource, amount)):
                requests[resource] = amount
            elif resource in declared:
                requests[resource] = min(amount, declared[resource])
        named = tuple(each for each in pod.devices if each.name)  # the other claim only stands for its requests
        return replace(pod, shape=replace(pod.shape, requests=amounts(requests)), devices=named)

    def _has_quota(self, resource: str, amount: int) -> bool:
        """False for what no ClusterQueue covers, such as a network device that a webhook adds."""
        charge = charge_of(Pod(Shape(((resource, amount),))), self._context)
        queues = self._context.view.layout.queues.values()
        names = {resource} if isinstance(charge, Refusal) else {name for name, _ in charge}
        return any(name in names for queue in queues for _, name in queue.quotas)

    def exceeded(self, pod: Pod, template: Pod, grant: PodSetAssignment) -> str:
        """What it asks more of than its share of the grant. Empty if there is nothing."""
        if written_sizes(pod.shape) and same_cards(pod.shape, template.shape):
            # Its cards are paid for, though HAMi's webhook may have added a size, or a smaller card have come since.
            pod = replace(pod, shape=replace(pod.shape, vgpus=(), containers=()))
        if may_share_cards(pod, self._context):
            known = self._context.view.layout.flavors
            pod = in_flavors(pod, (known[name] for name in grant.flavors.values() if name in known))
        # Claims that were free of charge when the job was admitted stay so.
        covered = {name for name in self._covered if name in grant.amounts or not (template.devices and is_gpu(name))}
        charge = charge_of(self.chargeable(pod, template), self._context, covered)
        if isinstance(charge, Refusal):  # any other fault in its claims keeps it from being bound
            return f"devices of class {charge.subject}" if charge.cause == Cause.UNMAPPED.value else ""
        lenient = self._context.settings.ignore_undeclared
        counted = ((name, amount) for name, amount in charge if name in self._covered or not lenient)
        return next((name for name, amount in counted if amount * grant.count > grant.amounts.get(name, 0)), "")
