"""A Workload's admission checks: which it needs, what they answered, and what they and its flavors add to pods."""

from collections.abc import Sequence

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.checks import CheckState
from bayplan.frontends.kueue.workload_status import CHECK, Eviction, deactivated
from bayplan.frontends.kueue.workloads import StoredWorkload
from bayplan.jobs.base import Steering
from bayplan.model.clock import SECOND
from bayplan.model.growth import growable
from bayplan.model.queues import Flavor
from bayplan.model.workload import Admission, PodSetAssignment
from bayplan.objects.bodies import found_at
from bayplan.objects.conditions import moment
from bayplan.objects.meta import decode
from bayplan.objects.nodes import WireToleration
from bayplan.scheduler.events import Layout


def flavors_of(admission: Admission) -> set[str]:
    return {flavor for grant in admission.grants for flavor in grant.flavors.values()}


def required_checks(layout: Layout, admission: Admission) -> list[str]:
    if not (queue := layout.queues.get(admission.queue or "")) or not queue.checks:
        return []
    used = flavors_of(admission)
    return sorted(name for name, only in queue.checks.items() if not only or used.intersection(only))


def checks_ahead(layout: Layout, stored: StoredWorkload) -> list[str]:
    """The checks to list on a pending Workload: those for all flavors, and those it has, which count its retries."""
    known = {check.name for check in stored.checks}
    local_queue = layout.local_queues.get(f"{stored.metadata.namespace}/{stored.spec.queue_name}")
    if not (queue := local_queue and layout.queues.get(local_queue.queue)):
        return sorted(known)
    return sorted(name for name, only in queue.checks.items() if not only or name in known)


def quota_first(layout: Layout, admission: Admission) -> bool:
    """Whether it was admitted on quota alone, since an autoscaler or a check has yet to bring its nodes."""
    if layout.deferred and any((admission.queue, name) in layout.deferred for name in flavors_of(admission)):
        return True
    return any(growable(flavors_in(layout, grant)) for grant in admission.grants)


def flavors_in(layout: Layout, grant: PodSetAssignment) -> list[Flavor]:
    return [layout.flavors[name] for name in dict.fromkeys(grant.flavors.values()) if name in layout.flavors]


def _in_state(stored: StoredWorkload, state: str) -> list[CheckState]:
    return [check for check in stored.checks if check.state == state]


def _listed(checks: Sequence[CheckState]) -> str:
    return "; ".join(f"{check.name}: {check.message}" if check.message else check.name for check in checks)[:1000]


def rejection(stored: StoredWorkload) -> Eviction | None:
    rejected = _in_state(stored, "Rejected")
    return deactivated(CHECK, f"an admission check rejected it ({_listed(rejected)})") if rejected else None


def retry(stored: StoredWorkload) -> Eviction | None:
    """The eviction for checks that say `Retry`. The longest `requeueAfterSeconds` counts."""
    if not (checks := _in_state(stored, "Retry")):
        return None
    delays = [(check.last_transition_time, seconds) for check in checks if (seconds := check.requeue_after_seconds)]
    until = max((moment(start, "") + seconds * SECOND for start, seconds in delays), default=0)
    return Eviction(CHECK, f"An admission check asks for another try ({_listed(checks)})", until=until)


def conflict(stored: StoredWorkload) -> str:
    """Where a check's `podSetUpdates` would replace what the job's user wrote. As in Kueue, the job then fails."""
    templates = {each.name: each.template for each in stored.spec.pod_sets}
    for check in stored.checks:
        for update in (each for each in check.pod_set_updates if each.name in templates):
            template = decode(templates[update.name], object)
            for path, added in (
                (("metadata", "labels"), update.labels),
                (("metadata", "annotations"), update.annotations),
                (("spec", "nodeSelector"), update.node_selector),
            ):
                for key, value in added.items():
                    if found_at(template, (*path, key)) not in (None, value):
                        return f"The admission check {check.name} would change {key} in its pods' {path[1]}"
    return ""


def steerings(layout: Layout, stored: StoredWorkload, *, marked: bool) -> list[Steering]:
    """What to add to each pod set's template. `marked`: also the annotation that names the Workload."""
    assert stored.admission
    queues = labels.queue_labels(stored.admission.queue or "", stored.spec.queue_name)
    found = []
    for pod_set, grant in zip(stored.spec.pod_sets, stored.admission.grants, strict=True):
        selector: dict[str, str] = {}
        tolerations: list[WireToleration] = []
        own_labels = {labels.POD_SET: pod_set.name} | queues
        annotations = {labels.WORKLOAD: stored.metadata.name} if marked else {}
        for flavor in flavors_in(layout, grant):
            selector.update(flavor.node_labels)
            for each in flavor.tolerations:
                operator = "Exists" if each.value is None else "Equal"
                seconds = dict(flavor.toleration_seconds).get(each)
                tolerations.append(WireToleration(each.key, operator, each.value or "", each.effect or "", seconds))
        for update in (each for check in stored.checks for each in check.pod_set_updates if each.name == pod_set.name):
            # What a flavor sets wins, so that a check cannot move a job off the nodes that it is charged for.
            selector, own_labels = update.node_selector | selector, update.labels | own_labels
            annotations = update.annotations | annotations
            tolerations += update.tolerations
        found.append(Steering(grant.count, selector, tuple(tolerations), own_labels, annotations))
    return found
