"""Kinds that bayplan does not honour: jobs that people give a queue label, and other schedulers' objects."""

from typing import NamedTuple


class Unsupported(NamedTuple):
    name: str
    group: str
    plural: str
    advice: str = ""


UNSUPPORTED = (
    Unsupported("Job", "batch.volcano.sh", "jobs"),
    Unsupported("Workflow", "argoproj.io", "workflows", "; to queue its pods, put the label under spec.podMetadata"),
)

OF_OTHER_PLUGINS = (
    Unsupported("ElasticQuota", "scheduling.x-k8s.io", "elasticquotas", "; use a ClusterQueue in a cohort"),
    Unsupported("AppGroup", "appgroup.diktyo.x-k8s.io", "appgroups"),
    Unsupported("NetworkTopology", "networktopology.diktyo.x-k8s.io", "networktopologies"),
    Unsupported("PodGroup", "scheduling.sigs.k8s.io", "podgroups", "; use that of scheduling.x-k8s.io"),
)
"""The kinds of scheduler-plugins that change its decisions, and not bayplan's."""


def not_honoured(kind: Unsupported) -> str:
    return f"the kind {kind.name} of {kind.group} is not honoured, and changes no decision{kind.advice}"
