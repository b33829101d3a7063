"""The parts that Kueue's manifests or chart put in a cluster."""

import re
import time
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from bayplan.frontends.kueue.lease import KUEUE_LEASE, LEASE, Lease, Tenure
from bayplan.install.parts import NAME
from bayplan.migrate.cluster import WEBHOOKS, Cluster, stored_kind, title
from bayplan.migrate.findings import Finding, Topic
from bayplan.objects import kinds
from bayplan.objects.bodies import controller_of, label, maps_at, place
from bayplan.objects.documents import Document, parse_documents
from bayplan.objects.errors import InputError
from bayplan.objects.kinds import API_SERVICE, DEFINITION
from bayplan.objects.meta import Json, decode

FINALIZER_NOTE = "bayplan.dev/kueue-finalizer"
"""Holds the finalizer that was taken off an object. A cluster can have too many of those to list in the record."""

_QUEUE_HOOKS = {"mclusterqueue.kb.io", "vclusterqueue.kb.io"}
_SYNCED_BY = re.compile(r"argocd\.argoproj\.io/|.*\.fluxcd\.io/|meta\.helm\.sh/")


class Installation(NamedTuple):
    deployments: list[Json]
    configuration: Document | None
    webhooks: list[Json]
    api_services: list[Json]
    crds: list[Json]  # of Kueue's group
    converted: list[Json]  # those of them that Kueue's controller converts
    other_crds: list[Json]
    findings: list[Finding]

    @property
    def election(self) -> Json:
        return next(maps_at(self.configuration.body, "leaderElection"), {}) if self.configuration else {}

    @property
    def lease_name(self) -> str:
        return str(self.election.get("resourceName") or KUEUE_LEASE)

    @property
    def feature_gates(self) -> list[str]:
        """The feature gates on the controller's command line."""
        words = " ".join(map(str, (w for each in self.deployments for w in _arguments(each))))
        return [gate for gates in re.findall(r"-feature-gates[= ](\S+)", words) for gate in gates.split(",") if gate]


async def find(cluster: Cluster) -> Installation:
    deployments = [each for each in await cluster.all(kinds.DEPLOYMENT) if _is_controller(each)]
    crds = await cluster.all(DEFINITION)
    own_crds = [crd for crd in crds if crd["spec"]["group"] == kinds.KUEUE_GROUP]
    webhooks = [each for kind in WEBHOOKS for each in await cluster.all(kind)]
    bayplans = {address for each in webhooks if place(each)[1] == NAME for address in _addresses(each)}
    findings: list[Finding] = []
    found = Installation(
        deployments,
        await _configuration(cluster, deployments, findings),
        list(filter(is_kueues_webhook, webhooks)),
        [each for each in await cluster.all(API_SERVICE) if _is_kueues_api(each)],
        own_crds,
        [crd for crd in own_crds if _addresses(crd) - bayplans and not calls_bayplan(crd)],
        [crd for crd in crds if crd["spec"]["group"] != kinds.KUEUE_GROUP],
        findings,
    )
    findings += _obstacles(found)
    return found


class Leases:
    """The Leases of one name, in every namespace."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._tenures: dict[str, Tenure] = {}
        self.bodies: list[Json] = []

    async def held(self) -> list[Lease]:
        """Call it often: a lease lapses only once it has been seen not to change."""
        self.bodies = await self._cluster.all(LEASE, fieldSelector=f"metadata.name={self._name}")
        held = []
        for body in self.bodies:
            lease, steady = decode(msgspec.json.encode(body), Lease), time.monotonic()
            tenure = self._tenures.setdefault(lease.metadata.key, Tenure())
            tenure.observe(lease, steady=steady, wall=time.time())
            if tenure.left(steady):
                held.append(lease)
        return held


def calls_bayplan(body: Json) -> bool:
    """Whether a CRD's conversion, or an APIService, is served by bayplan."""
    paths = ("spec.conversion.webhook.clientConfig.service", "spec.service")
    services = (service for path in paths for service in maps_at(body, path))
    return any(each[part].startswith(NAME) for each in services for part in ("namespace", "name"))


def _obstacles(found: Installation) -> list[Finding]:
    findings = []
    if kinds.CLUSTER_QUEUE.name not in (crd["spec"]["names"]["kind"] for crd in found.crds):
        return [Finding(Topic.BLOCKER, "Kueue", "it is not installed: the cluster has no ClusterQueue CRD")]
    for crd in found.crds:
        if (version := stored_kind(crd).api_version) != kinds.KUEUE_VERSION:
            advice = f"it stores {version}; first upgrade Kueue to a release that stores v1beta2"
            findings.append(Finding(Topic.BLOCKER, title(crd), advice))
    for deployment in found.deployments:
        meta = deployment["metadata"]
        if owner := controller_of(deployment):
            advice = f"{owner['kind']} {owner['name']} would start it again; stop its operator and remove that owner"
            findings.append(Finding(Topic.BLOCKER, title(deployment), advice))
        if any(map(_SYNCED_BY.match, [*meta.get("labels", {}), *meta.get("annotations", {})])):
            advice = "Helm, Argo CD or Flux manages it: pause that, or its next sync brings Kueue back"
            findings.append(Finding(Topic.CAUTION, title(deployment), advice))
    if not found.deployments:
        advice = "no Deployment of its controller was found; if it runs some other way, stop it yourself"
        findings.append(Finding(Topic.CAUTION, "Kueue", advice))
    if found.election.get("leaderElect") is False:
        advice = "it holds no lease, so bayplan cannot tell when it runs: start bayplan only after --apply"
        findings.append(Finding(Topic.CAUTION, "Kueue", advice))
    return findings


async def _configuration(cluster: Cluster, deployments: list[Json], findings: list[Finding]) -> Document | None:
    for deployment in deployments:
        for volume in maps_at(deployment, "spec.template.spec.volumes.configMap"):
            if not (found := await cluster.get(kinds.CONFIG_MAP, place(deployment)[0], volume["name"])):
                continue
            for key, text in found.get("data", {}).items():
                try:
                    for document in parse_documents(text.encode(), key) if key.endswith(".yaml") else ():
                        if document.body["kind"] == "Configuration":
                            return Document(title(found), document.body)
                except InputError as error:
                    findings.append(Finding(Topic.CAUTION, title(found), f"it cannot be read: {error}"))
    return None


def _arguments(deployment: Json) -> list[str]:
    containers = maps_at(deployment, "spec.template.spec.containers")
    return [word for each in containers for word in (*each.get("command", ()), *each.get("args", ()))]


def _named_for_kueue(body: Json) -> bool:
    return "kueue" in body["metadata"]["name"] or label(body, "app.kubernetes.io/name") == "kueue"


def _is_controller(deployment: Json) -> bool:
    """Other controllers have Kueue in their names too, but are not given its configuration file."""
    meta = deployment["metadata"]
    configured = any("controller_manager_config.yaml" in word for word in _arguments(deployment))
    return meta["name"] == "kueue-controller-manager" or (configured and _named_for_kueue(deployment))


def is_kueues_webhook(body: Json) -> bool:
    return _named_for_kueue(body) and any(hook["name"] in _QUEUE_HOOKS for hook in body.get("webhooks", ()))


def _is_kueues_api(body: Json) -> bool:
    spec = body["spec"]
    return spec.get("group") == f"visibility.{kinds.KUEUE_GROUP}" and "service" in spec and not calls_bayplan(body)


def _addresses(body: Json) -> set[str]:
    """The addresses that a webhook configuration, or a CRD's conversion, calls."""
    targets = (*maps_at(body, "webhooks.clientConfig"), *maps_at(body, "spec.conversion.webhook.clientConfig"))
    return {
        urlsplit(each["url"]).netloc if "url" in each else "{namespace}/{name}".format(**each["service"])
        for each in targets
    }
