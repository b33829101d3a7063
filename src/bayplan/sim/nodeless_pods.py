"""With no nodes to bind them to, pods that wait in a queue run as soon as they are admitted."""

from bayplan.formats import kinds
from bayplan.formats.times import spell_time
from bayplan.lifecycle.controller import Controller
from bayplan.lifecycle.queued_pods import QueuedPods
from bayplan.sim.store import Store


def start_admitted_pods(controller: Controller, store: Store) -> bool:
    """Whether there were any."""
    if not controller.registry.groups:
        return False
    entries = (controller.registry.jobs.get(key) for key in controller.engine.world.runs)
    keys = [
        pod.facts.metadata.key
        for entry in entries
        if isinstance(entry, QueuedPods) and entry.stored and entry.stored.admitted and not entry.stored.evicted
        for pod in entry.pods
        if pod.cleared and pod.bindable
    ]
    for key in keys:
        store.patch(kinds.POD, key, {"status": {"phase": "Running", "startTime": spell_time(store.now)}})
    return bool(keys)
