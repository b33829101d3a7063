"""`bayplan migrate` with no flag: reports what would differ under bayplan. It only reads."""

import time
from collections.abc import Iterator
from functools import partial

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.configuration import SPARK_GATE, apply_configuration
from bayplan.frontends.kueue.own_check import CHECK_NAME
from bayplan.jobs.kinds import JOB_KINDS, frameworks
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.jobs.spark import SCHEDULED_SPARK_APPLICATION
from bayplan.migrate.cluster import Cluster, MigrationError, Say, stored_kind, title
from bayplan.migrate.findings import Finding, Outcome, Topic
from bayplan.migrate.kueue import record
from bayplan.migrate.kueue.installation import Installation, find
from bayplan.migrate.kueue.record import SOURCE
from bayplan.migrate.kueue.rehearsal import rehearse
from bayplan.migrate.kueue.workloads import has_quota, job_of, schedulers_of
from bayplan.model.clock import SECOND
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, holds, maps_at, place
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json


async def survey(cluster: Cluster, say: Say, settings: Settings | None) -> Outcome:
    """Without `settings`, it uses those that Kueue's own Configuration gives."""
    found = await find(cluster)
    if any(each.topic is Topic.BLOCKER and each.subject.split()[0] != "Deployment" for each in found.findings):
        return Outcome(SOURCE, "bayplan cannot read this cluster's queues.", found.findings, [])
    configured, findings = _configured(found)
    settings = settings or configured
    documents = await cluster.snapshot(settings, say)
    workloads = [d.body for d in documents if d.body["kind"] == kinds.WORKLOAD.name and not holds(d.body, "Finished")]
    findings += rehearse(documents, settings, int(time.time()) * SECOND)
    findings += () if settings.routes_pods else _routing(workloads, settings)
    findings += await _unsupported(cluster, found, workloads, settings)
    findings += await _misplaced_secrets(cluster, found, settings)
    running = sum(map(has_quota, workloads))
    summary = f"Workloads that hold quota: {running:,}. Waiting: {len(workloads) - running:,}."
    if await record.load(cluster):
        summary += " --apply has been run on this cluster."
    beside = bool(await cluster.get(kinds.ADMISSION_CHECK, "", CHECK_NAME))
    return Outcome(SOURCE, summary, list(dict.fromkeys(found.findings + findings)), _steps(found, beside=beside))


def _configured(found: Installation) -> tuple[Settings, list[Finding]]:
    flag = partial(Finding, Topic.NOT_HONOURED, "--feature-gates")
    lost = (gate for gate in found.feature_gates if gate != f"{SPARK_GATE}=true")
    gates = [flag(f"{gate}: bayplan takes no such flag") for gate in lost]
    if not (document := found.configuration):
        problem = "its Configuration was not found; defaults are assumed"
        return Settings(), [*gates, Finding(Topic.CAUTION, "Kueue", problem)]
    try:
        settings, warnings = apply_configuration(document.body, Settings(), frameworks())
    except FieldError as error:
        problem = f"bayplan would refuse to start with it, so defaults are assumed: {error}"
        return Settings(), [*gates, Finding(Topic.CAUTION, document.source, problem)]
    return settings, [*(Finding(Topic.NOT_HONOURED, document.source, warning) for warning in warnings), *gates]


def _routing(workloads: list[Json], settings: Settings) -> Iterator[Finding]:
    for workload in workloads:
        if not has_quota(workload) and (others := schedulers_of(workload) - set(settings.scheduler_names)):
            advice = f"its pods name {min(others)}; turn on bayplan's webhooks, which route them, or create it again"
            yield Finding(Topic.OTHER_SCHEDULER, job_of(workload), advice)


async def _unsupported(
    cluster: Cluster, found: Installation, workloads: list[Json], settings: Settings
) -> list[Finding]:
    supported = {
        (kind.group, kind.name) for kind in (*JOB_KINDS, *PARENT_KINDS, kinds.POD, SCHEDULED_SPARK_APPLICATION)
    }
    supported |= {(version.rpartition("/")[0], name) for version, name in settings.external_kinds}
    findings: dict[str, Finding] = {}
    for kind in (kinds.DAEMON_SET, *map(stored_kind, found.other_crds)):
        if not kind.namespaced or (kind.group, kind.name) in supported:
            continue
        try:
            labelled = await cluster.all(kind, labelSelector=labels.QUEUE)
        except MigrationError as error:
            findings[kind.name] = Finding(Topic.CAUTION, kind.name, f"not searched for queue labels: {error}")
            continue
        for name in (title(body) for body in labelled if not controller_of(body)):
            findings[name] = Finding(Topic.UNSUPPORTED_KIND, name, "its queue label would have no effect")
    for workload in workloads:
        owner = controller_of(workload)
        if owner and (owner["apiVersion"].rpartition("/")[0], owner["kind"]) not in supported:
            effect = (
                "its quota stays counted, but bayplan would not stop it, nor see it finish"
                if has_quota(workload)
                else "bayplan would give its Workload quota, but not start it"
            )
            message = f"{effect}; that needs a controller of its own"
            findings[job_of(workload)] = Finding(Topic.UNSUPPORTED_KIND, job_of(workload), message)
    return list(findings.values())


async def _misplaced_secrets(cluster: Cluster, found: Installation, settings: Settings) -> list[Finding]:
    homes = {place(each)[0] for each in found.deployments} - {settings.namespace}
    return [
        Finding(Topic.CAUTION, title(worker), f"copy its Secret {source['location']} to {settings.namespace}")
        for worker in (await cluster.all(kinds.MULTIKUEUE_CLUSTER) if homes else ())
        for source in maps_at(worker, "spec.clusterSource.kubeConfig")
        if source.get("locationType", "Secret") == "Secret"
    ]


def _steps(found: Installation, *, beside: bool) -> list[str]:
    steps = []
    if found.configuration:
        namespace, name = found.configuration.source.split()[1].split("/")
        steps.append(f"Keep Kueue's settings: kubectl -n {namespace} get configmap {name} -o yaml > FILE")
    old = [crd for crd in found.converted if len(crd["status"]["storedVersions"]) > 1]
    actions = [
        "saves what is needed to go back",
        *(f"stores {crd['spec']['names']['plural']} as v1beta2" for crd in old),
        *(f"stops Deployment {'/'.join(place(each))}" for each in found.deployments),
        *(f"deletes {title(each)}" for each in (*found.webhooks, *found.api_services)),
        *([f"stops serving v1beta1 of the CRDs that Kueue converts ({len(found.converted)})"] * bool(found.converted)),
        *([f"takes the admission check {CHECK_NAME} off every queue"] * beside),
        "removes Kueue's finalizers",
    ]
    return [
        *steps,
        "Install bayplan beside Kueue's CRDs; it stands by while Kueue holds its lease: "
        "bayplan manifests --replace-kueue --config FILE --image IMAGE | kubectl apply --server-side -f -",
        f"Run bayplan migrate --apply, which {', '.join(actions[:-1])}, and {actions[-1]}.",
        "To go back, run bayplan uninstall --apply, then bayplan migrate --revert.",
    ]
