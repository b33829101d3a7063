"""`--apply`. Each step looks at what is there, so a second run picks up where the first one ended."""

from functools import partial
from pathlib import Path

from bayplan.frontends.kueue.lease import LEASE, OUR_HOLDERS
from bayplan.frontends.kueue.own_check import CHECK_NAME
from bayplan.install.parts import INSTALLED
from bayplan.migrate.cluster import WEBHOOKS, Cluster, MigrationError, Say, stored_kind, title, within
from bayplan.migrate.findings import Outcome, Topic
from bayplan.migrate.kueue import record
from bayplan.migrate.kueue.installation import FINALIZER_NOTE, Installation, Leases, find
from bayplan.migrate.kueue.record import SOURCE, Controller, Saved
from bayplan.objects import kinds
from bayplan.objects.bodies import has_ended, maps_at, place
from bayplan.objects.kinds import API_SERVICE, DEFINITION
from bayplan.objects.meta import Json

REMOVED_KINDS = {kind.name: kind for kind in (API_SERVICE, *WEBHOOKS)}
_FINALIZERS = ("kueue.x-k8s.io/resource-in-use", "kueue.x-k8s.io/managed")


async def take_over(cluster: Cluster, say: Say, *, file: Path | None, patience: float) -> Outcome:
    found = await find(cluster)
    if blocker := next((each for each in found.findings if each.topic is Topic.BLOCKER), None):
        raise MigrationError(f"{blocker.subject}: {blocker.message}")
    saved = _to_save(found, await record.load(cluster))
    await record.save(cluster, saved, file)
    say(f"saved what is needed to go back in {record.WHERE}" + (f" and {file}" if file else ""))
    for crd in found.converted:
        await _rewrite_old_objects(cluster, crd, say)
    await _stop(cluster, found, saved.lease_name, say, patience)
    for body in (*found.webhooks, *found.api_services):
        await cluster.delete(REMOVED_KINDS[body["kind"]], body)
        say(f"deleted {title(body)}")
    for crd in found.converted:
        await cluster.change(DEFINITION, crd, without_conversion)
        say(f"removed the conversion webhook from {title(crd)}")
    for queue in await cluster.all(kinds.CLUSTER_QUEUE):
        if await cluster.change(kinds.CLUSTER_QUEUE, queue, without_own_check):
            say(f"took the admission check {CHECK_NAME} off {title(queue)}")
    for kind in (*map(stored_kind, found.crds), kinds.POD):
        if count := await cluster.change_all(kind, await cluster.all(kind), without_finalizer):
            say(f"removed Kueue's finalizer from {kind.plural}: {count:,}")
    for check in await cluster.all(kinds.ADMISSION_CHECK, labelSelector=INSTALLED):
        await cluster.delete(kinds.ADMISSION_CHECK, check)
        say(f"deleted {title(check)}")
    steps = ["Start bayplan, unless it is standing by already.", "To go back: bayplan migrate --revert"]
    return Outcome(SOURCE, "Kueue is stopped, and nothing of it is in the way.", found.findings, steps)


def _to_save(found: Installation, earlier: Saved | None) -> Saved:
    """What an earlier run has already stopped or removed is known only from its record."""
    earlier = earlier or Saved(found.lease_name, [], [], {})
    controllers = {(each.namespace, each.name): each for each in earlier.controllers}
    for deployment in found.deployments:
        if (replicas := deployment["spec"]["replicas"]) or place(deployment) not in controllers:
            controllers[place(deployment)] = Controller(*place(deployment), replicas or 1)
    removed = {title(body): body for body in (*earlier.removed, *map(_as_new, found.api_services + found.webhooks))}
    definitions = _specs(found.crds) | earlier.definitions | _specs(found.converted)
    return Saved(earlier.lease_name, list(controllers.values()), list(removed.values()), definitions)


def _specs(crds: list[Json]) -> dict[str, Json]:
    return {crd["metadata"]["name"]: crd["spec"] for crd in crds}


def _as_new(body: Json) -> Json:
    meta = {key: value for key, value in body["metadata"].items() if key in ("name", "labels", "annotations")}
    return {key: value for key, value in body.items() if key != "status"} | {"metadata": meta}


async def _rewrite_old_objects(cluster: Cluster, crd: Json, say: Say) -> None:
    """With no conversion, an object that is stored as v1beta1 would silently lose the fields that were renamed."""
    kind = stored_kind(crd)
    only = [kind.api_version.rpartition("/")[2]]
    if crd["status"]["storedVersions"] == only:
        return
    try:
        # The API server stores the result even of an empty patch, where its encoding differs from what is there.
        count = await cluster.change_all(kind, await cluster.all(kind), lambda _: {})
    except MigrationError as error:
        raise MigrationError(
            f"{kind.plural} may be stored as v1beta1, and Kueue must run to convert them: {error}"
        ) from None
    await cluster.change(DEFINITION, crd, lambda _: {"status": {"storedVersions": only}}, "status")
    say(f"stored {kind.plural} as {only[0]}: {count:,}")


async def _stop(cluster: Cluster, found: Installation, lease_name: str, say: Say, patience: float) -> None:
    for deployment in found.deployments:
        if await cluster.change(kinds.DEPLOYMENT, deployment, lambda now: scaled(now, 0)):
            say(f"scaled {title(deployment)} to 0")
    leases, waiting_for = Leases(cluster, lease_name), ""

    async def stopped() -> bool:
        nonlocal waiting_for
        holders = [f"{each.spec.holder_identity} holds the lease" for each in await leases.held() if not each.ours]
        pods = [f"{title(pod)} still runs" for each in found.deployments for pod in await _live_pods(cluster, each)]
        waiting_for = ", ".join(pods + holders)
        return not waiting_for

    if not await within(patience, stopped):
        raise MigrationError(
            f"Kueue has not stopped after {patience:g} seconds: {waiting_for}. Its webhooks are still in place, and "
            "refuse new pods while it is down. Run --apply again once it has stopped, or --revert"
        )
    for lapsed in leases.bodies:
        await cluster.change(LEASE, lapsed, partial(_released, lapsed))
    say("Kueue's controller is gone, and its lease is free")


def scaled(deployment: Json, replicas: int) -> Json | None:
    return None if deployment["spec"]["replicas"] == replicas else {"spec": {"replicas": replicas}}


async def _live_pods(cluster: Cluster, deployment: Json) -> list[Json]:
    """Kueue's selector is one that many controllers use, so the name must match too."""
    prefix = f"{place(deployment)[1]}-"[:58]
    return [pod for pod in await cluster.pods_of(deployment) if place(pod)[1].startswith(prefix) and not has_ended(pod)]


def _released(seen: Json, lease: Json) -> Json | None:
    """Clears the holder of an expired lease, so that `bayplan run` need not wait for it to expire again."""
    holder = lease["spec"].get("holderIdentity", "")
    lapsed = holder and not holder.startswith(OUR_HOLDERS) and lease["spec"] == seen["spec"]
    return {"spec": {"holderIdentity": ""}} if lapsed else None


def without_conversion(crd: Json) -> Json:
    """The old version is no longer served, since without conversion its fields would be dropped or misread."""
    versions = [each | {"served": each["storage"]} for each in crd["spec"]["versions"]]
    return {"spec": {"conversion": {"strategy": "None", "webhook": None}, "versions": versions}}


def without_own_check(queue: Json) -> Json | None:
    """bayplan answers its check only beside Kueue. Once it grants the quota itself, nodes come with that."""
    rules = list(maps_at(queue, "spec.admissionChecksStrategy.admissionChecks"))
    if (rest := [each for each in rules if each.get("name") != CHECK_NAME]) == rules:
        return None
    return {"spec": {"admissionChecksStrategy": {"admissionChecks": rest} if rest else None}}


def without_finalizer(body: Json) -> Json | None:
    finalizers = body["metadata"].get("finalizers", ())
    if not (taken := next((each for each in finalizers if each in _FINALIZERS), None)):
        return None
    rest = [each for each in finalizers if each not in _FINALIZERS]
    return {"metadata": {"finalizers": rest, "annotations": {FINALIZER_NOTE: taken}}}
