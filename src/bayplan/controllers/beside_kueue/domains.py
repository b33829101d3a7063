"""Nodes within the domains that Kueue's Topology-Aware Scheduling has assigned. Kueue ties each pod to one of those."""

from collections import Counter

from msgspec.structs import replace

from bayplan.frontends.kueue.racks.assignments import domains_of
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.model.keys import GROWTH
from bayplan.model.selectors import labels_of
from bayplan.model.workload import Admission, PodSet, PodSetAssignment
from bayplan.scheduler.engine import Engine
from bayplan.scheduler.view import NoRoom, RunView


def keeps_to_domains(engine: Engine, run: RunView, stored: StoredWorkload) -> bool:
    """Whether no pod set has more allocations in a domain than Kueue will send pods there."""
    view = engine.view
    return not any(
        domains_of(assigned.levels, nodes, view.nodes) - assigned.domains()
        for pod_set, nodes in zip(stored.spec.pod_sets, view.gang(run.workload.key).plan(), strict=True)
        if (assigned := stored.domains.get(pod_set.name)) and assigned.levels
    )


def hold_in_domains(engine: Engine, run: RunView, stored: StoredWorkload) -> NoRoom | None:
    """Hold each domain's share of the pods in that domain, in place of all that the gang holds."""
    key, parts = run.workload.key, list[str]()
    nodes: list[tuple[str, ...]] = [() for _ in run.pods]
    engine.hold_only(key, [0] * len(nodes))
    try:
        for index, (pod_set, pod) in enumerate(zip(stored.spec.pod_sets, run.pods, strict=True)):
            assigned = stored.domains.get(pod_set.name)
            for path, count in (assigned.domains() if assigned else Counter()).items():
                assert assigned
                selector = dict(pod.shape.node_selector) | dict(zip(assigned.levels, path, strict=False))
                shape = replace(pod.shape, node_selector=labels_of(selector))
                tied = PodSet(pod_set.name, replace(pod, shape=shape, topology_constraint=None), count)
                parts.append(part := f"{key}{GROWTH}domain {len(parts)}")
                share = replace(run.workload, key=part, pod_sets=(tied,), foreign=True)  # so it counts as no job's run
                engine.resume(share, Admission(None, (PodSetAssignment(count),)), (count,), leaving=False)
                if not engine.repair(part, recheck=False, from_queues=False, due=None):
                    return engine.view.why_no_room(part)
                nodes[index] += engine.view.gang(part).plan()[0]
    finally:
        for part in parts:
            engine.release(part)
    engine.restore_plan(key, nodes)
    return None
