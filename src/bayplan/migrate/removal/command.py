"""One run of `bayplan uninstall`. Each step looks at what is there, so a second run picks up where the first ended."""

from msgspec import Struct

from bayplan.configuration import settings_from
from bayplan.controllers.autoscaling import placeholder_pods as placeholders
from bayplan.controllers.autoscaling.marks import NOT_GROWN, letting_go
from bayplan.controllers.explain.report_types import NODE_REPORT, QUEUE_REPORT
from bayplan.frontends.bookings import BookingPhase
from bayplan.install import parts
from bayplan.migrate.cluster import Cluster, MigrationError, stored_kind, title, within
from bayplan.migrate.findings import Finding, Topic
from bayplan.migrate.kueue import record
from bayplan.migrate.kueue.installation import Installation, find
from bayplan.migrate.kueue.roll_call import refuse_while_admitting
from bayplan.migrate.kueue.takeover import without_conversion, without_finalizer
from bayplan.migrate.kueue.workloads import hand_over_fields
from bayplan.migrate.removal.changes import Changes
from bayplan.migrate.removal.own_check import take_check_off, wait_for_routed_pods
from bayplan.migrate.removal.work import Work, read_work
from bayplan.migrate.sources import migrations
from bayplan.model.settings import DEFAULT_SCHEDULER, Election, Settings
from bayplan.objects import kinds, run_times
from bayplan.objects.bodies import annotation, at, has_ended, maps_at, place
from bayplan.objects.kinds import DEFINITION, SECRET
from bayplan.objects.meta import Json, Kind
from bayplan.plugins.numa.objects.exact import ATTRIBUTE


class Removal(Struct, frozen=True):
    applied: bool
    changes: list[str]
    findings: list[Finding]  # what it cannot mend
    steps: list[str]  # what is left for the user to do


async def remove(
    changes: Changes, settings: Settings | None, *, resume_all: bool, patience: float
) -> tuple[Removal, list[Json]]:
    """Also returns copies of the work that must be created again. Raises InputError and MigrationError."""
    cluster = changes.cluster
    settings = settings or await _installed_settings(cluster)
    kueue = await find(cluster)
    others = {name: each.SOURCE for name, each in migrations().items() if await each.installed(cluster)}
    for_kueue = bool(kueue.deployments or kueue.webhooks)
    steps = await _steps(cluster, settings, others)
    checks = await _installed(cluster, kinds.ADMISSION_CHECK)  # also under a whole install that has yet to take over
    if checks or settings.beside_kueue:
        await take_check_off(changes)
    if settings.beside_kueue:  # its webhook holds nothing back, so that goes first
        await _stop_calls(changes, kueue)
        await wait_for_routed_pods(changes, settings, patience)
        await _stop(changes, settings, patience)
    else:
        await _stop(changes, settings, patience)
        await _stop_calls(changes, kueue)
    await changes.delete(kinds.ADMISSION_CHECK, checks)
    await let_nodes_go(changes, settings)
    names = set() if resume_all else set(settings.scheduler_names) - {DEFAULT_SCHEDULER}
    work = Work(await read_work(cluster), names - others.keys(), released=not for_kueue)
    if for_kueue:
        work.findings.append(Finding(Topic.CAUTION, "Kueue", "it is installed, so waiting work is left to it"))
        if changes.real and not kueue.webhooks:  # a Kueue that is scaled down would refuse the writes
            await hand_over_fields(cluster)
    else:
        for kind in (*map(stored_kind, kueue.crds), kinds.POD):
            await changes.patch("take Kueue's finalizer off", kind, await cluster.all(kind), without_finalizer)
        await work.release(changes)
    work.findings += await _lapsing(cluster)
    reports = await cluster.all(kinds.NODE_TOPOLOGY)
    ours = [each for each in reports if any(one["name"] == ATTRIBUTE for one in maps_at(each, "attributes"))]
    await changes.delete(kinds.NODE_TOPOLOGY, ours)
    for kind in (QUEUE_REPORT, NODE_REPORT):
        await changes.delete(kind, await cluster.all(kind))
    if not settings.certificates.folder:
        secret = await cluster.get(SECRET, settings.namespace, settings.certificates.secret)
        # Under Kueue's own configuration the name may be that of Kueue's Secret.
        await changes.delete(SECRET, [secret] if secret and not (for_kueue and "kueue" in place(secret)[1]) else [])
    learned = await cluster.get(kinds.CONFIG_MAP, settings.namespace, run_times.NAME)
    await changes.delete(kinds.CONFIG_MAP, [learned] if learned else [])
    for kind in parts.SUPPORTING_KINDS:
        await changes.delete(kind, await _installed(cluster, kind))
    return Removal(changes.real, changes.made, work.findings, steps), work.replacements


async def _lapsing(cluster: Cluster) -> list[Finding]:
    """Reservations are kept, like queues, but nothing else honours them."""
    message = "nothing keeps work off its nodes without bayplan; cordon or taint them for its time instead"
    standing = (
        each for each in await cluster.all(kinds.RESERVATION) if at(each, "status", "phase") != BookingPhase.ENDED
    )
    return [Finding(Topic.NOT_HONOURED, f"{kinds.RESERVATION.name} {place(each)[1]}", message) for each in standing]


async def _installed(cluster: Cluster, kind: Kind) -> list[Json]:
    return await cluster.all(kind, labelSelector=parts.INSTALLED)


async def _installed_settings(cluster: Cluster) -> Settings:
    found = [each for each in await _installed(cluster, kinds.CONFIG_MAP) if place(each)[1] == parts.NAME]
    if len(found) > 1:
        raise MigrationError(f"{' and '.join(map(title, found))} each claim to be bayplan's; give --config")
    return settings_from(parts.stored_configuration(found[0]) if found else ())[0]


async def _steps(cluster: Cluster, settings: Settings, others: dict[str, str]) -> list[str]:
    """`others` are the installed schedulers beside Kueue, by scheduler name."""
    steps = []
    for body in await _installed(cluster, kinds.CONFIG_MAP):
        if release := annotation(body, "meta.helm.sh/release-name"):
            steps.append(f"Have Helm forget it: helm uninstall --namespace {place(body)[0]} {release}")
    if saved := await record.load(cluster):
        steps.append("To bring Kueue back: bayplan migrate --revert")
        steps += (
            f"Wait for Kueue, whose webhooks refuse new jobs until it is up: "
            f"kubectl -n {each.namespace} rollout status deployment/{each.name}"
            for each in saved.controllers
        )
    for name, scheduler in others.items():
        if name in settings.scheduler_names:
            steps.append(f"To bring {scheduler} back: bayplan migrate --from {name} --revert")
    return steps


async def _stop(changes: Changes, settings: Settings, patience: float) -> None:
    """Stops bayplan first, or it would suspend again what is resumed. The webhooks hold new queued work meanwhile."""
    cluster, running = changes.cluster, ""
    for kind in parts.PROCESSES:
        await changes.delete(kind, await _installed(cluster, kind))

    async def stopped() -> bool:
        nonlocal running
        pods = await cluster.all(kinds.POD, settings.namespace, labelSelector=f"{parts.APP}={parts.NAME}")
        running = ", ".join(title(pod) for pod in pods if not has_ended(pod))
        return not running

    if changes.real:
        if not await within(patience, stopped):
            raise MigrationError(f"after {patience:g} seconds there is still {running}; run this again once it is gone")
        await refuse_while_admitting(cluster, (settings.election or Election()).name)


async def let_nodes_go(changes: Changes, settings: Settings) -> None:
    """Removes the placeholder pods and node annotations for which an autoscaler would keep nodes for ever."""
    cluster = changes.cluster
    await changes.delete(kinds.POD, await cluster.all(kinds.POD, settings.namespace, labelSelector=placeholders.LABEL))
    await changes.patch("let autoscalers remove", kinds.NODE, await cluster.all(kinds.NODE), _unkept)
    flavors = await cluster.all(kinds.RESOURCE_FLAVOR)
    await changes.patch(f"take {NOT_GROWN} off", kinds.RESOURCE_FLAVOR, flavors, _unmarked)


def _unkept(node: Json) -> Json | None:
    return letting_go(node["metadata"].get("annotations", {}))


def _unmarked(flavor: Json) -> Json | None:
    return {"metadata": {"annotations": {NOT_GROWN: None}}} if annotation(flavor, NOT_GROWN) else None


async def _stop_calls(changes: Changes, kueue: Installation) -> None:
    """Removes the CRD conversions, then the webhooks: only the webhooks' address shows a conversion to be bayplan's."""
    converted = [crd for crd in kueue.crds if crd not in kueue.converted]
    await changes.patch("stop serving v1beta1 of", DEFINITION, converted, _unconverted)
    for kind in parts.API_EXTENSIONS:
        await changes.delete(kind, await _installed(changes.cluster, kind))


def _unconverted(crd: Json) -> Json | None:
    return without_conversion(crd) if crd["spec"].get("conversion", {}).get("strategy") == "Webhook" else None
