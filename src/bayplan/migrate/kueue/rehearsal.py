"""What bayplan would do in its first moment on a snapshot, found by running it offline."""

from collections.abc import Iterator

from bayplan.migrate.cluster import title
from bayplan.migrate.findings import Finding, Topic, remarks_as_findings
from bayplan.migrate.kueue.workloads import PodsByWorkload, has_quota, job_of
from bayplan.model.clock import Millis
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import condition, has_ended, holds
from bayplan.objects.documents import Document
from bayplan.objects.meta import Json, Kind
from bayplan.sim.explanation import Explainer
from bayplan.sim.scenario import Scenario
from bayplan.sim.simulation import Simulation


def rehearse(documents: list[Document], settings: Settings, now: Millis) -> list[Finding]:
    scenario = Scenario((), now=now, lenient=documents)
    explainer = Explainer(scenario, settings, dated=True)
    findings = [
        Finding(
            Topic.NEVER_STARTS, f"{each.kind} {each.namespace}/{each.name}", "; ".join(r.message for r in each.reasons)
        )
        for each in explainer.everything()
        if each.verdict == "never" and each.queue
    ]
    simulation = Simulation(scenario, settings)
    simulation.store.listen(lambda kind, old, new: findings.extend(_decisions(kind, old, new)))
    simulation.run(0)
    after = list(simulation.objects())
    nodeless = Finding(Topic.CAUTION, "Cluster", "it has no Node, so this report goes by quota alone")
    findings += _without_nodes(after) if scenario.has_nodes else [nodeless]
    findings += _inactive([document.body for document in documents], after)
    return findings + remarks_as_findings((*scenario.notes, *simulation.controller.context.warnings))


def _decisions(kind: Kind, old: Json | None, new: Json | None) -> Iterator[Finding]:
    if kind is not kinds.WORKLOAD or not old or not new or not has_quota(new):
        return
    if not has_quota(old):
        admission = new["status"]["admission"]
        flavors = sorted({name for each in admission["podSetAssignments"] for name in each.get("flavors", {}).values()})
        on = f", on {', '.join(flavors)}" if flavors else ""
        yield Finding(Topic.WOULD_ADMIT, job_of(new), f"in ClusterQueue {admission['clusterQueue']}{on}")
    elif holds(new, "Evicted") and not holds(old, "Evicted"):
        evicted = condition(new, "Evicted")
        yield Finding(Topic.WOULD_EVICT, job_of(new), f"{evicted['reason']}: {evicted['message']}")


def _without_nodes(after: list[Json]) -> Iterator[Finding]:
    pods_of = PodsByWorkload(body for body in after if body["kind"] == kinds.POD.name)
    for workload in (body for body in after if body["kind"] == kinds.WORKLOAD.name and has_quota(body)):
        pods = [pod for pod in pods_of.get(workload) if not has_ended(pod)]
        if unbound := sum(not pod["spec"].get("nodeName") for pod in pods):
            message = f"pods with no node: {unbound:,} of {len(pods):,}"
            yield Finding(Topic.NO_ROOM, job_of(workload), message)


def _inactive(before: list[Json], after: list[Json]) -> Iterator[Finding]:
    active = {title(body) for body in before if body["kind"] == kinds.CLUSTER_QUEUE.name and holds(body, "Active")}
    for body in after:
        if title(body) in active and not holds(body, "Active"):
            yield Finding(Topic.INACTIVE, title(body), condition(body, "Active")["message"])
