"""Removing an install beside Kueue, without stranding the jobs of the queues that have its admission check."""

from bayplan.migrate.cluster import within
from bayplan.migrate.kueue.takeover import without_own_check
from bayplan.migrate.removal.changes import Changes
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import has_ended, leaving
from bayplan.objects.meta import Json


async def take_check_off(changes: Changes) -> None:
    queues = await changes.cluster.all(kinds.CLUSTER_QUEUE)
    await changes.patch("take bayplan's admission check off", kinds.CLUSTER_QUEUE, queues, without_own_check)


async def wait_for_routed_pods(changes: Changes, settings: Settings, patience: float) -> None:
    """Gives bayplan time to bind the pods that name it. Those that are left are listed among the findings."""

    def awaited(pod: Json) -> bool:
        ours = pod["spec"].get("schedulerName") in settings.scheduler_names
        return ours and not (pod["spec"].get("schedulingGates") or leaving(pod) or has_ended(pod))

    async def bound() -> bool:
        return not any(map(awaited, await changes.cluster.all(kinds.POD, fieldSelector="spec.nodeName=")))

    if changes.real:
        await within(patience, bound)
