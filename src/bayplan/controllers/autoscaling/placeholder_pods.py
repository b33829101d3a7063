"""Pods that are never bound. They stand for pods that do not exist yet, since autoscalers see only pods."""

from bayplan.model.hami import GPU
from bayplan.model.pod import NodeTerm, Pod, PodTerm
from bayplan.model.quantity import spell
from bayplan.model.selectors import Selector, matches
from bayplan.model.settings import DEFAULT_SCHEDULER, Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.meta import Json
from bayplan.objects.pods import REQUIRED

LABEL = "bayplan.dev/placeholder"
"""Its value is the same for those of one pod set."""

STANDS_FOR = "bayplan.dev/placeholder-for"
PREFIX = "placeholder-"
IMAGE = "bayplan.invalid/placeholder"  # no such host can exist, so nothing runs even if something binds the pod


_LOCKED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def scheduler_of(settings: Settings) -> str:
    """That of the real pods, as Cluster Autoscaler can be told to heed only some schedulers."""
    return next((name for name in settings.scheduler_names if name != DEFAULT_SCHEDULER), "bayplan")


def placeholder(name: str, group: str, owner: str, pod: Pod, settings: Settings) -> Json:
    """It has the pod's size, its rules on nodes, and its rules toward the others of its own set."""
    shape = pod.shape
    size = {resource: spell(resource, amount) for resource, amount in shape.requests if amount}
    if shape.vgpus:  # an autoscaler knows only the count of cards
        size[GPU] = str(max(each.count for each in shape.vgpus))
    together = _toward_itself(pod, shape.affinity)
    apart = _toward_itself(pod, shape.anti_affinity) | ({"kubernetes.io/hostname"} if shape.ports else set())
    affinity: Json = {
        side: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {LABEL: group}}} for key in keys]}
        for side, keys in (("podAffinity", sorted(together)), ("podAntiAffinity", sorted(apart)))
        if keys
    }
    if shape.node_terms:
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [_node_term(term) for term in shape.node_terms]}}
    resources = {"requests": size, "limits": size}
    spec = {
        "schedulerName": scheduler_of(settings),
        "automountServiceAccountToken": False,
        "containers": [{"name": "placeholder", "image": IMAGE, "resources": resources, "securityContext": _LOCKED}],
        "nodeSelector": dict(shape.node_selector),
        "affinity": affinity,
        "tolerations": [
            {"key": each.key, "effect": each.effect or ""}
            | ({"operator": "Exists"} if each.value is None else {"operator": "Equal", "value": each.value})
            for each in shape.tolerations
        ],
    }
    body = manifest(kinds.POD, name, settings.namespace, spec=spec, status={"phase": "Pending"})
    body["metadata"] |= {"labels": {LABEL: group}, "annotations": {STANDS_FOR: owner}}
    return body


def _toward_itself(pod: Pod, terms: tuple[PodTerm, ...]) -> set[str]:
    return {term.topology_key for term in terms if matches(term.selector, pod.labels)}


def _node_term(term: NodeTerm) -> Json:
    return {"matchExpressions": _expressions(term.labels), "matchFields": _expressions(term.names)}


def _expressions(selector: Selector) -> list[Json]:
    return [{"key": each.key, "operator": each.operator, "values": list(each.values)} for each in selector]
