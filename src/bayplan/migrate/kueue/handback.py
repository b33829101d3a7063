"""`--revert`. Objects are fixed before Kueue's webhooks return, since those refuse every write until Kueue is up."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bayplan.frontends.kueue import labels
from bayplan.install.parts import NAME
from bayplan.install.workload_policy import WORKLOAD_POLICY
from bayplan.jobs.batch import MIN_PARALLELISM
from bayplan.jobs.spark import SPARK_APPLICATION
from bayplan.migrate.cluster import WEBHOOKS, Cluster, MigrationError, Say, stored_kind, title
from bayplan.migrate.findings import Finding, Outcome, Topic
from bayplan.migrate.kueue import record
from bayplan.migrate.kueue.installation import FINALIZER_NOTE, calls_bayplan, is_kueues_webhook
from bayplan.migrate.kueue.pods import QueuedPods
from bayplan.migrate.kueue.record import SOURCE, Saved
from bayplan.migrate.kueue.roll_call import refuse_while_admitting
from bayplan.migrate.kueue.takeover import REMOVED_KINDS, scaled, without_finalizer
from bayplan.migrate.kueue.workloads import PodsByWorkload, hand_over_fields, has_quota, job_of, schedulers_of
from bayplan.model.clock import SECOND
from bayplan.model.quantity import spell
from bayplan.model.settings import DEFAULT_SCHEDULER, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, has_ended, holds, leaving, maps_at, place
from bayplan.objects.conditions import set_condition
from bayplan.objects.kinds import API_SERVICE, DEFINITION, POLICY_BINDING, VALIDATING
from bayplan.objects.meta import Json
from bayplan.objects.resources import amounts_of


async def hand_back(cluster: Cluster, say: Say, settings: Settings | None, *, file: Path | None) -> Outcome:
    settings = settings or Settings()
    if not (saved := record.read(file) if file else await record.load(cluster)):
        raise MigrationError(
            f"there is no {record.WHERE}, so nothing to revert; if you kept a copy, give --record FILE"
        )
    deployments = await _deployments(cluster, saved)
    await _refuse_beside_bayplan(cluster, saved)
    crds = [crd for name in saved.definitions if (crd := await cluster.get(DEFINITION, "", name))]
    # With its webhook in place bayplan never took over, or this was done already; and the writes would be refused.
    watched = any(map(is_kueues_webhook, await cluster.all(VALIDATING)))
    unqueued = [] if watched else await _hand_over_work(cluster, say)
    for kind in (*map(stored_kind, crds), kinds.POD):
        if count := await cluster.change_all(kind, await cluster.all(kind), _with_finalizer):
            say(f"put Kueue's finalizer back where it is due on {kind.plural}: {count:,}")
    workloads, pods = await cluster.all(kinds.WORKLOAD), await cluster.all(kinds.POD)
    findings = [*_restarts(workloads, await cluster.all(kinds.JOB)), *_stranded(workloads, pods, settings), *unqueued]
    for crd in crds:
        if await cluster.change(DEFINITION, crd, partial(_as_saved, saved)):
            say(f"restored {title(crd)}")
    for body in saved.removed:
        await cluster.create(REMOVED_KINDS[body["kind"]], body)
        say(f"restored {title(body)}")
    for deployment, controller in zip(deployments, saved.controllers, strict=True):
        await cluster.change(kinds.DEPLOYMENT, deployment, partial(scaled, replicas=controller.replicas))
        say(f"scaled {title(deployment)} to {controller.replicas}")
    await record.discard(cluster)
    steps = [f"Wait for Kueue: kubectl -n {c.namespace} rollout status deployment/{c.name}" for c in saved.controllers]
    steps = steps or ["Start Kueue's controller."]
    if any(each.topic is Topic.NEEDS_BAYPLAN for each in findings):
        name = settings.scheduler_names[0]
        steps.append(f"Create that work again, or give kube-scheduler a second profile with schedulerName: {name}.")
    return Outcome(SOURCE, "Kueue's parts are back in place.", findings, steps)


async def _hand_over_work(cluster: Cluster, say: Say) -> list[Finding]:
    workloads, pods = await cluster.all(kinds.WORKLOAD), await cluster.all(kinds.POD)
    if any(map(in_whole_units, workloads)) and await cluster.get(POLICY_BINDING, "", WORKLOAD_POLICY):
        raise MigrationError(
            "Kueue takes no Workload that is charged for shares of cards, and a policy keeps their charges from being "
            f"rounded up; run: kubectl delete validatingadmissionpolicybinding {WORKLOAD_POLICY}"
        )
    if count := await cluster.change_all(kinds.WORKLOAD, workloads, in_whole_units, "status"):
        say(f"rounded shares of cards up to whole GPUs in workloads: {count:,}")
        workloads = await cluster.all(kinds.WORKLOAD)
    queued = QueuedPods(workloads, pods)
    for workload in queued.spent:
        await cluster.change(kinds.WORKLOAD, workload, without_finalizer)
        await cluster.delete(kinds.WORKLOAD, workload)
    if count := await cluster.change_all(kinds.POD, pods, queued.change):
        say(f"set Kueue's marks on pods: {count:,}")
    if count := await cluster.change_all(kinds.WORKLOAD, workloads, partial(_as_ready, PodsByWorkload(pods)), "status"):
        say(f"set PodsReady on running workloads: {count:,}")
    if count := await hand_over_fields(cluster):
        say(f"gave Kueue's field managers the status of workloads: {count:,}")
    why = "it waits with no gate, for which Kueue would delete it, so it is no longer queued; create it again"
    return [Finding(Topic.CAUTION, title(pod), why) for pod in queued.unqueued]


async def _deployments(cluster: Cluster, saved: Saved) -> list[Json]:
    found = []
    for each in saved.controllers:
        if not (deployment := await cluster.get(kinds.DEPLOYMENT, each.namespace, each.name)):
            raise MigrationError(
                f"Deployment {each.namespace}/{each.name} no longer exists, and without it Kueue's webhooks would "
                "refuse every pod; install Kueue again, then run --revert"
            )
        found.append(deployment)
    return found


async def _refuse_beside_bayplan(cluster: Cluster, saved: Saved) -> None:
    await refuse_while_admitting(cluster, saved.lease_name)
    ours = [each for kind in WEBHOOKS for each in await cluster.all(kind) if place(each)[1] == NAME]
    ours += filter(calls_bayplan, await cluster.all(API_SERVICE))
    if names := " ".join(f"{each['kind'].lower()}/{place(each)[1]}" for each in ours):
        raise MigrationError(
            f"requests still go to bayplan, which would block queued work; run: kubectl delete {names}"
        )


def _with_finalizer(body: Json) -> Json | None:
    meta = body["metadata"]
    if not (finalizer := meta.get("annotations", {}).get(FINALIZER_NOTE)):
        return None
    changes: Json = {"annotations": {FINALIZER_NOTE: None}}
    if not (leaving(body) or has_ended(body) or holds(body, "Finished")):
        changes["finalizers"] = list(dict.fromkeys([*meta.get("finalizers", ()), finalizer]))
    return {"metadata": changes}


def _as_ready(pods_of: PodsByWorkload, workload: Json) -> Json | None:
    """Kueue times the wait for pods from the admission, so it could evict a long-running job before it looks at it."""
    if not has_quota(workload) or not holds(workload, "Admitted") or holds(workload, "PodsReady"):
        return None
    if not any(pod["status"].get("phase") == "Running" for pod in pods_of.get(workload)):
        return None
    status, message = {"conditions": workload["status"]["conditions"]}, "Its pods ran when bayplan handed it back"
    now, generation = int(time.time()) * SECOND, workload["metadata"]["generation"]
    set_condition(status, "PodsReady", True, "Started", message, now, generation)
    return {"status": status}


def in_whole_units(workload: Json) -> Json | None:
    """Kueue's webhook refuses every write to a Workload whose usage is not a whole number for each pod."""
    granted, changed = list(maps_at(workload, "status.admission.podSetAssignments")), []
    for grant in granted:
        usage, count = grant.get("resourceUsage", {}), grant.get("count") or 1
        uneven = {name: n for name, n in amounts_of(usage, "resourceUsage").items() if n % count}
        raised = {name: spell(name, -(-n // count) * count) for name, n in uneven.items()}
        changed.append(grant | {"resourceUsage": usage | raised} if raised else grant)
    return {"status": {"admission": {"podSetAssignments": changed}}} if changed != granted else None


def _as_saved(saved: Saved, crd: Json) -> Json | None:
    spec = saved.definitions[place(crd)[1]]
    if crd["spec"] == spec:
        return None
    conversion = {"webhook": None} | spec["conversion"]
    for target in maps_at(spec, "conversion.webhook.clientConfig"):  # so that no part of another one is merged in
        conversion["webhook"] = conversion["webhook"] | {"clientConfig": {"url": None, "service": None} | target}
        for service in maps_at(target, "service"):
            conversion["webhook"]["clientConfig"]["service"] = {"path": None} | service
    return {"spec": spec | {"conversion": conversion}}


def _restarts(workloads: list[Json], jobs: list[Json]) -> Iterator[Finding]:
    by_uid = {job["metadata"]["uid"]: job for job in jobs}
    for workload in filter(has_quota, workloads):
        job = by_uid.get(controller_of(workload).get("uid"))
        if job and not job["spec"].get("suspend") and (field := mismatch(job, workload)):
            yield Finding(Topic.WOULD_RESTART, title(job), f"its Workload differs from it in {field}")
        elif controller_of(workload).get("kind") == SPARK_APPLICATION.name:
            why = "if bayplan admitted it and Kueue is older than v0.20, since that counts no memory overhead"
            yield Finding(Topic.WOULD_RESTART, job_of(workload), why)


def mismatch(job: Json, workload: Json) -> str | None:
    """Why Kueue would not take this admitted Workload for that of this running Job."""
    meta, spec, pod_sets = job["metadata"], job["spec"], workload["spec"]["podSets"]
    pod_set, granted = pod_sets[0], workload["status"]["admission"]["podSetAssignments"][0]
    count = granted.get("count", pod_set["count"]) if "minCount" in pod_set else pod_set["count"]
    limit, least = meta.get("labels", {}).get(labels.TIME_LIMIT), meta.get("annotations", {}).get(MIN_PARALLELISM)
    pairs = {
        "the number of pod sets": (1, len(pod_sets)),
        "the number of pods": (min(spec["parallelism"], spec.get("completions", spec["parallelism"])), count),
        "the least number of pods": (_number(least), pod_set.get("minCount")),
        "the time limit": (_number(limit), workload["spec"].get("maximumExecutionTimeSeconds")),
    }
    for field in ("containers", "initContainers"):
        own, stored = (list(maps_at(each, f"template.spec.{field}")) for each in (spec, pod_set))
        if list(map(_without_repeats, own)) != [{"env": []} | each for each in stored]:
            return field
    return next((field for field, (own_value, stored_value) in pairs.items() if own_value != stored_value), None)


def _number(text: str | None) -> int | None:
    return int(text) if text and len(text) < 20 and text.removeprefix("+").isdecimal() else None


def _without_repeats(container: Json) -> Json:
    """Of the environment variables that share a name, Kueue keeps the last, in the place of the first."""
    return container | {"env": list({each["name"]: each for each in container.get("env", ())}.values())}


def _stranded(workloads: list[Json], pods: list[Json], settings: Settings) -> Iterator[Finding]:
    names, pods_of = set(settings.scheduler_names) - {DEFAULT_SCHEDULER}, PodsByWorkload(pods)
    covered: set[str] = set()
    for workload in workloads:
        if not holds(workload, "Finished") and (ours := schedulers_of(workload) & names):
            covered.update(pod["metadata"]["uid"] for pod in pods_of.get(workload))
            advice = (
                "it runs on, but nobody would bind a new pod of it; if it needs one, create it again"
                if has_quota(workload)
                else "it waits, and nobody would bind its pods; create it again"
            )
            yield Finding(Topic.NEEDS_BAYPLAN, job_of(workload), f"{advice} without schedulerName: {min(ours)}")
    for pod in pods:
        spec = pod["spec"]
        waits = not (spec.get("nodeName") or has_ended(pod) or pod["metadata"]["uid"] in covered)
        if waits and spec["schedulerName"] in names:
            advice = f"nobody would bind it; create it again without schedulerName: {spec['schedulerName']}"
            yield Finding(Topic.NEEDS_BAYPLAN, title(pod), advice)
