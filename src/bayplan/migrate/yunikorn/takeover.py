"""Taking over from YuniKorn, and going back. It keeps nothing but its ConfigMaps, so only its processes must stop."""

import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from bayplan.controllers.yunikorn.applications import NONE_ACCEPTED
from bayplan.frontends.yunikorn.pods import is_placeholder
from bayplan.install.parts import NAME
from bayplan.migrate.cluster import Cluster, MigrationError, Say, title, within
from bayplan.migrate.findings import Finding, Outcome, Topic, remarks_as_findings
from bayplan.model.clock import SECOND
from bayplan.model.settings import YUNIKORN, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import annotation, has_ended, place
from bayplan.objects.documents import Document
from bayplan.objects.kinds import MUTATING, VALIDATING
from bayplan.objects.meta import Json
from bayplan.sim.explanation import Explainer
from bayplan.sim.scenario import Scenario

SOURCE = "YuniKorn"
REPLICAS = "bayplan.dev/replicas-before-migration"
"""On each of YuniKorn's Deployments while it is stopped. It is all that going back needs."""

_SCHEDULER = "yunikorn-scheduler"
_DEPLOYMENTS = (_SCHEDULER, "yunikorn-admission-controller")
_WEBHOOKS = {
    MUTATING: "yunikorn-admission-controller-mutations",
    VALIDATING: "yunikorn-admission-controller-validations",
}


async def installed(cluster: Cluster) -> list[Json]:
    """YuniKorn's Deployments, the scheduler's first."""
    found = [each for each in await cluster.all(kinds.DEPLOYMENT) if place(each)[1] in _DEPLOYMENTS]
    return sorted(found, key=lambda each: place(each)[1] != _SCHEDULER)


async def _required(cluster: Cluster) -> list[Json]:
    if not (deployments := await installed(cluster)):
        raise MigrationError(f"there is no Deployment {_SCHEDULER} on this cluster")
    return deployments


async def survey(cluster: Cluster, say: Say, settings: Settings | None) -> Outcome:
    deployments = await _required(cluster)
    namespace = place(deployments[0])[0]
    settings = replace(settings or Settings(), scheduler_names=(NAME, YUNIKORN), yunikorn_namespace=namespace)
    documents = await cluster.snapshot(settings, say)
    pods = [each.body for each in documents if _is_yunikorns(each)]
    scenario = Scenario((), now=int(time.time()) * SECOND, lenient=documents)
    explainer = Explainer(scenario, settings, dated=True)
    placeholders = {place(pod) for pod in pods if is_placeholder(pod["metadata"].get("annotations", {}))}
    waiting = {place(pod) for pod in pods} - placeholders
    findings = [
        replace(each, topic=Topic.BLOCKER) if NONE_ACCEPTED in each.message else each
        for each in remarks_as_findings((*scenario.notes, *explainer.warnings))
    ]
    findings += _forecasts(explainer, waiting)
    if placeholders:
        findings.append(Finding(Topic.CAUTION, "Placeholder pods", f"--apply deletes {len(placeholders):,}"))
    if any("plugin" in each.get("image", "") for each in deployments[0]["spec"]["template"]["spec"]["containers"]):
        findings.append(Finding(Topic.CAUTION, title(deployments[0]), "it runs as a plugin, which bayplan does not"))
    running = sum("nodeName" in pod["spec"] for pod in pods if place(pod) in waiting)
    summary = f"YuniKorn's pods that run: {running:,}. Waiting: {len(waiting) - running:,}."
    return Outcome(SOURCE, summary, findings, ["bayplan migrate --from yunikorn --apply", *_install_steps(namespace)])


def _is_yunikorns(document: Document) -> bool:
    body = document.body
    return body["kind"] == kinds.POD.name and not has_ended(body) and body["spec"].get("schedulerName") == YUNIKORN


def _forecasts(explainer: Explainer, pods: set[tuple[str, str]]) -> Iterator[Finding]:
    for each in explainer.everything():
        subject = f"{each.kind} {each.namespace}/{each.name}"
        if each.kind != kinds.POD.name or (each.namespace, each.name) not in pods:
            continue
        if each.verdict == "never":
            yield Finding(Topic.NEVER_STARTS, subject, "; ".join(reason.message for reason in each.reasons))
        elif each.start and each.start.when == "now":
            yield Finding(Topic.WOULD_ADMIT, subject, f"in queue {each.queue}")
            yield from (Finding(Topic.WOULD_EVICT, victim, f"for {subject}") for victim in each.start.evicts)


def _install_steps(namespace: str) -> list[str]:
    return [
        f"Put schedulerNames: [bayplan, yunikorn] and yunikornNamespace: {namespace} in bayplan's Settings.",
        "bayplan manifests --config FILE --image IMAGE | kubectl apply --server-side -f -",
    ]


async def take_over(cluster: Cluster, say: Say, patience: float) -> Outcome:
    findings = (await survey(cluster, say, None)).findings
    if blocker := next((each for each in findings if each.topic is Topic.BLOCKER), None):
        raise MigrationError(f"{blocker.subject}: {blocker.message}")
    deployments = await _required(cluster)
    for deployment in deployments:
        if await cluster.change(kinds.DEPLOYMENT, deployment, _stopped):
            say(f"stopped {title(deployment)}")
    for deployment in deployments:
        if not await within(patience, partial(_has_no_pods, cluster, deployment)):
            raise MigrationError(f"the pods of {title(deployment)} have not gone; run --apply again once they have")
    for kind, name in _WEBHOOKS.items():
        if hooks := await cluster.get(kind, "", name):
            await cluster.delete(kind, hooks)
            say(f"deleted {title(hooks)}, which its admission controller makes again when it starts")
    for pod in await cluster.all(kinds.POD, fieldSelector=f"spec.schedulerName={YUNIKORN}"):
        if is_placeholder(pod["metadata"].get("annotations", {})):
            await cluster.delete(kinds.POD, pod)
            say(f"deleted the placeholder {title(pod)}")
    return Outcome(SOURCE, "YuniKorn is stopped. Its pods run on.", [], _install_steps(place(deployments[0])[0]))


def _stopped(deployment: Json) -> Json | None:
    if not (replicas := deployment["spec"]["replicas"]):
        return None
    return {"metadata": {"annotations": {REPLICAS: str(replicas)}}, "spec": {"replicas": 0}}


async def _has_no_pods(cluster: Cluster, deployment: Json) -> bool:
    return not await cluster.pods_of(deployment)


async def hand_back(cluster: Cluster, say: Say) -> Outcome:
    hooks = await cluster.get(MUTATING, "", NAME) or {}
    if any(hook["name"].startswith(YUNIKORN) for hook in hooks.get("webhooks", ())):
        raise MigrationError("bayplan still answers to yunikorn; take that out of its schedulerNames, or uninstall it")
    for deployment in await _required(cluster):
        if await cluster.change(kinds.DEPLOYMENT, deployment, _started):
            say(f"started {title(deployment)}")
    return Outcome(SOURCE, "YuniKorn is started again. It takes up the running pods by itself.", [], [])


def _started(deployment: Json) -> Json | None:
    if not (before := annotation(deployment, REPLICAS)).isdecimal():
        return None
    return {"metadata": {"annotations": {REPLICAS: None}}, "spec": {"replicas": int(before)}}
