"""The labels and annotations that make a pod a queued pod, and how a parent hands them down to its pods."""

from copy import deepcopy

from bayplan.frontends.kueue import labels
from bayplan.objects import kinds
from bayplan.objects.meta import Json, Kind

GATE = "kueue.x-k8s.io/admission"
MANAGED = "kueue.x-k8s.io/managed"
PARENT = "kueue.x-k8s.io/pod-suspending-parent"
GROUP = "kueue.x-k8s.io/pod-group-name"
TOTAL = "kueue.x-k8s.io/pod-group-total-count"
FAST = "kueue.x-k8s.io/pod-group-fast-admission"
SERVING = "kueue.x-k8s.io/pod-group-serving"
ROLE = "kueue.x-k8s.io/role-hash"
RETRIABLE = "kueue.x-k8s.io/retriable-in-group"

POD_FRAMEWORK = "pod"
PARENT_KINDS: dict[Kind, str] = {
    kinds.DEPLOYMENT: "deployment",
    kinds.STATEFUL_SET: "statefulset",
    kinds.LEADER_WORKER_SET: "leaderworkerset.x-k8s.io/leaderworkerset",
}
"""Kinds that are queued through their pods, with their names under `integrations.frameworks`."""


def parent_templates(manifest: Json) -> list[Json]:
    """The pod templates of one of PARENT_KINDS, not copied."""
    spec = manifest.get("spec") or {}
    pair = spec.get("leaderWorkerTemplate") or {}
    return [each for each in (spec.get("template"), pair.get("leaderTemplate"), pair.get("workerTemplate")) if each]


def mark_parent(manifest: Json) -> Json:
    """A copy whose templates carry its queue and priority class. Unchanged if it has no queue label.

    Its size is left out, since any change to a template restarts the pods. The controller reads that from the parent.
    """
    marked = deepcopy(manifest)
    for template in parent_templates(marked):
        meta = template.get("metadata") or {}
        left_by_kueue = PARENT in (meta.get("annotations") or {}) and labels.QUEUE not in (meta.get("labels") or {})
        if not (left_by_kueue and manifest.get("kind") == kinds.STATEFUL_SET.name):
            _hand_down(marked, template)
    return marked


def mark_pod(pod: Json, parent: Json | None = None) -> Json:
    """A copy of a queued pod, marked as Kueue marks it. `parent` is needed only if `mark_parent` never saw it."""
    marked = deepcopy(pod)
    if parent:
        _hand_down(parent, marked)
    meta = marked.get("metadata") or {}
    if labels.QUEUE in (meta.get("labels") or {}) and PARENT not in (meta.get("annotations") or {}):
        meta["labels"][MANAGED] = "true"
    return marked


def _hand_down(parent: Json, child: Json) -> None:
    framework = next((name for kind, name in PARENT_KINDS.items() if kind.name == parent.get("kind")), None)
    given = (parent.get("metadata") or {}).get("labels") or {}
    meta = child.get("metadata") or {}
    annotations = meta.get("annotations") or {}
    # The StatefulSets of a LeaderWorkerSet are already spoken for.
    if not framework or not given.get(labels.QUEUE) or annotations.get(PARENT, framework) != framework:
        return
    new_labels = {key: given[key] for key in (labels.QUEUE, labels.PRIORITY_CLASS) if given.get(key)}
    new_annotations = {PARENT: framework}
    if parent["kind"] == kinds.DEPLOYMENT.name:
        new_labels[MANAGED] = "true"
    elif parent["kind"] == kinds.LEADER_WORKER_SET.name:
        new_annotations[SERVING] = "true"
    child["metadata"] = meta | {
        "labels": (meta.get("labels") or {}) | new_labels,
        "annotations": annotations | new_annotations,
    }
