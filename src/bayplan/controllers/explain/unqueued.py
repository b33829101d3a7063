"""What runs outside any queue, by namespace: for `bayplan queues`, the dashboard and the metrics."""

from collections import defaultdict

from bayplan.controllers.controller import Controller
from bayplan.controllers.explain.row_types import UnqueuedRow
from bayplan.controllers.explain.steps import Steps, batches
from bayplan.controllers.job.charges import may_share_cards
from bayplan.controllers.pod.state import TrackedPod
from bayplan.model.quantity import PODS, Sums, spell
from bayplan.plugins.shares import on_node


def unqueued_usage(controller: Controller) -> Steps[dict[str, Sums[str]]]:
    """By namespace, the number and the requests of the pods that are on nodes and charged to no queue."""
    usage: defaultdict[str, Sums[str]] = defaultdict(Sums)
    view = controller.engine.view
    runs = view.runs

    def charged(pod: TrackedPod) -> bool:
        run = runs.get(pod.owning_gang.key if pod.owning_gang else pod.uid)
        return bool(run and run.admission.queue)

    for pods in batches(controller.registry.pods.values()):
        for pod in pods:
            if pod.facts.node and not pod.gone and not charged(pod):
                own = pod.facts.pod
                own = on_node(own, pod.facts.node) if may_share_cards(own, controller.context) else own
                usage[own.namespace].add({**dict(view.requests_with_shares(own)), PODS: 1})
        yield
    return {namespace: Sums(usage[namespace].positive()) for namespace in sorted(usage)}


def unqueued_rows(controller: Controller) -> Steps[list[UnqueuedRow]]:
    usage = yield from unqueued_usage(controller)
    return [
        UnqueuedRow(
            namespace, int(used[PODS]), {name: spell(name, n) for name, n in sorted(used.items()) if name != PODS}
        )
        for namespace, used in usage.items()
    ]
