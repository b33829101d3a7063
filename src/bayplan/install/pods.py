"""The scheduler's Deployment and the agent's DaemonSet, with their Services and ConfigMap.

The Helm chart's templates say the same by hand, and a test holds the two equal.
"""

from pathlib import PurePosixPath
from typing import TypeAlias

from bayplan.controllers.frontends.registry import FRONT_ENDS
from bayplan.install.parts import AGENT_NAME, APP, CONFIG_FILE, NAME, configuration_map
from bayplan.model.settings import Address, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.kinds import RESOURCE_QUOTA, SERVICE
from bayplan.objects.meta import Json

LEADER = "bayplan.dev/leader"
POD_VARIABLE = "BAYPLAN_POD"
TO_LEADER = {APP: NAME, LEADER: "true"}

Mount: TypeAlias = tuple[Json, Json]
"""A volume, and how a container mounts it."""

_CONFINED = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
_SECCOMP = {"seccompProfile": {"type": "RuntimeDefault"}}
_UNPRIVILEGED = {"runAsNonRoot": True, "runAsUser": 65532, "runAsGroup": 65532, **_SECCOMP}
_PRIORITIES = {NAME: "system-cluster-critical", AGENT_NAME: "system-node-critical"}
_FACTS = "/facts/facts.json"
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]
_TOKEN: Mount = (
    {"name": "token", "projected": {"sources": _TOKEN_SOURCES}},
    {"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True},
)


def usual_values(version: str) -> Json:
    """What can differ between installs of one configuration. The chart has these values, and more."""
    linux = {"kubernetes.io/os": "linux"}
    return {
        "image": f"{NAME}:{version}",
        "imagePullSecrets": [],
        "replicas": 2,
        "resources": {"requests": {"cpu": "500m", "memory": "512Mi"}},
        "nodeSelector": linux,
        "tolerations": [],
        "agent": {
            "kubeletDir": "/var/lib/kubelet",
            "kubeletConfig": "/var/lib/kubelet/config.yaml",
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
            "nodeSelector": linux,
            "tolerations": [{"operator": "Exists"}],
        },
    }


def priority_quota(namespace: str) -> Json:
    """Some clusters allow the system's priorities only in a namespace that has a quota for them."""
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": list(_PRIORITIES.values())}
    spec = {"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [scope]}}
    return manifest(RESOURCE_QUOTA, f"{NAME}-priorities", namespace, spec=spec)


def scheduler(settings: Settings, values: Json, config: str, digest: str) -> list[Json]:
    """A change of `digest` replaces the pods, which read their configuration only at the start."""
    namespace, selector = settings.namespace, {"matchLabels": {APP: NAME}}
    volumes: list[Mount] = [
        ({"name": "config", "configMap": {"name": NAME}}, {"mountPath": f"/etc/{NAME}", "readOnly": True}),
        # Python's ssl takes a key only from a file.
        ({"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}, {"mountPath": "/tmp"}),
    ]
    if folder := settings.certificates.folder:
        secret = {"name": "certificate", "secret": {"secretName": settings.certificates.secret}}
        volumes.append((secret, {"mountPath": folder, "readOnly": True}))
    container = {
        "args": ["run", f"--config=/etc/{NAME}/{CONFIG_FILE}"],
        "env": [_from_field(POD_VARIABLE, "metadata.name")],
        "ports": [{"name": name, "containerPort": port} for name, (_, port) in listeners(settings).items()],
        **(_PROBES if settings.health_address else {}),
        # It goes on answering until every API server has heard that it is leaving.
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
    }
    spread = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
    template = _template(NAME, values, values, {NAME: (container, volumes)})
    template["metadata"]["annotations"] = {"bayplan.dev/configuration": digest}
    template["spec"] |= {
        "securityContext": _UNPRIVILEGED,
        "topologySpreadConstraints": [
            spread | {"topologyKey": key} for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
        ],
    }
    deployment = {
        "replicas": values["replicas"],
        "selector": selector,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "minReadySeconds": 10,
        "template": template,
    }
    budget = {"maxUnavailable": 1, "selector": selector, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    return [
        configuration_map(namespace, config),
        manifest(kinds.DEPLOYMENT, NAME, namespace, spec=deployment),
        manifest(kinds.DISRUPTION_BUDGET, NAME, namespace, spec=budget),
        *_service("metrics", settings, {APP: NAME}),
        *_service("dashboard", settings, TO_LEADER),
        *(body for each in FRONT_ENDS for body in _service(each.name, settings, TO_LEADER)),
    ]


def listeners(settings: Settings) -> dict[str, Address]:
    """The configured listeners, by the names of their ports."""
    every = {
        "webhooks": settings.webhook,
        "health": settings.health_address,
        "metrics": settings.metrics_address,
        "dashboard": settings.dashboard_address,
        "visibility": settings.visibility_address,
        **{each.name: each.api_address(settings) for each in FRONT_ENDS},
    }
    return {name: address for name, address in every.items() if address}


def on_every_interface(address: Address) -> bool:
    return address[0] in ("", "0.0.0.0", "::")


def _probe(path: str, period: int, failures: int) -> Json:
    target = {"path": path, "port": "health"}
    return {"httpGet": target, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}


_PROBES = {
    "startupProbe": _probe("/healthz", 2, 60),
    "livenessProbe": _probe("/healthz", 10, 3),
    "readinessProbe": _probe("/readyz", 5, 2),
}


def _service(listener: str, settings: Settings, selector: dict[str, str]) -> list[Json]:
    if not (address := listeners(settings).get(listener)) or not on_every_interface(address):
        return []
    spec = {"selector": selector, "ports": [{"name": "https", "port": 443, "targetPort": listener}]}
    service = manifest(SERVICE, f"{NAME}-{listener}", settings.namespace, spec=spec)
    service["metadata"]["labels"] = {APP: f"{NAME}-{listener}"}  # for a ServiceMonitor to pick
    return [service]


def agent(namespace: str, values: Json) -> Json:
    """The reader sees the node and has no token. The reporter has the token, and sees only the reader's one file.

    They share no PID namespace with the node or each other, since /proc/PID/root would lead to the other's mounts.
    """
    own = values["agent"]
    facts = {"name": "facts", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}}
    # Folders, since the kubelet's files are replaced and not rewritten. Of two for one path, the later counts.
    folders = {
        "etc": "/etc",  # the configuration on EKS and AKS
        "home": "/home",  # on GKE
        "lib": "/var/lib",  # under k3s; and the Device Manager's checkpoint, wherever the kubelet's folder is
        "config": str(PurePosixPath(own["kubeletConfig"]).parent),
        "kubelet": own["kubeletDir"],
    }
    reader_volumes = [
        (facts, {"mountPath": "/facts"}),
        _host_folder("sysfs", "/sys/devices/system", "sys/devices/system", recursiveReadOnly="IfPossible"),
        _host_folder("proc", "/proc", "proc", recursiveReadOnly="IfPossible"),
        # Pods' volumes are mounted under these. Without the propagation, this container would keep each one in use.
        *(_host_folder(name, path, name, mountPropagation="HostToContainer") for name, path in folders.items()),
    ]
    places = ["--sysfs=/host/sys", "--procfs=/host/proc", "--kubelet-dir=/host/kubelet"]
    mounts = [f"--mount={path}=/host/{name}" for name, path in folders.items()]
    reader = {
        "args": ["agent", f"--facts-to={_FACTS}", *places, *mounts],
        # As the files' owner, it needs no capability.
        "securityContext": _CONFINED | {"runAsNonRoot": False, "runAsUser": 0, "runAsGroup": 0},
    }
    reporter_volumes = [(facts, {"mountPath": "/facts", "readOnly": True}), _TOKEN]
    reporter = {"args": ["agent", f"--facts-from={_FACTS}"], "env": [_from_field("NODE_NAME", "spec.nodeName")]}
    template = _template(
        AGENT_NAME, values, own, {"reporter": (reporter, reporter_volumes), "reader": (reader, reader_volumes)}
    )
    template["spec"] |= {"securityContext": _UNPRIVILEGED, "automountServiceAccountToken": False}
    daemons = {
        "selector": {"matchLabels": {APP: AGENT_NAME}},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%"}},
        "template": template,
    }
    return manifest(kinds.DAEMON_SET, AGENT_NAME, namespace, spec=daemons)


def _host_folder(name: str, path: str, inside: str, **options: str) -> Mount:
    volume = {"name": name, "hostPath": {"path": path, "type": "Directory"}}
    return volume, {"mountPath": f"/host/{inside}", "readOnly": True, **options}


def _template(name: str, values: Json, own: Json, containers: dict[str, tuple[Json, list[Mount]]]) -> Json:
    usual = {
        "image": values["image"],
        "resources": own["resources"],
        "securityContext": _CONFINED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = {
        "serviceAccountName": name,
        "priorityClassName": _PRIORITIES[name],
        "enableServiceLinks": False,
        "imagePullSecrets": values["imagePullSecrets"],
        "nodeSelector": own["nodeSelector"],
        "tolerations": own["tolerations"],
        "containers": [
            {"name": each, **usual, **fields, "volumeMounts": [{"name": v["name"]} | mount for v, mount in mounts]}
            for each, (fields, mounts) in containers.items()
        ],
        "volumes": list({v["name"]: v for _, mounts in containers.values() for v, _ in mounts}.values()),
    }
    return {"metadata": {"labels": {APP: name}}, "spec": spec}


def _from_field(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
