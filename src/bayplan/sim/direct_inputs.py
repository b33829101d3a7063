"""Which inputs the direct path plays exactly. Whatever is not listed here takes the full path."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

from bayplan.controllers.catalog import READERS
from bayplan.controllers.frontends.registry import FRONT_END_DOMAINS, named_front_ends
from bayplan.frontends.kueue import labels
from bayplan.frontends.users import USER_INFO
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Meta
from bayplan.objects.run_times import RUN_TIMES
from bayplan.objects.shaping_annotations import SHAPING_ANNOTATIONS
from bayplan.objects.times import END_AT, RUN_FOR, SUBMIT_AT

_CLUSTER = {
    kinds.NAMESPACE,
    kinds.PRIORITY_CLASS,
    kinds.NODE,
    RUN_TIMES,
    kinds.RESERVATION,
    kinds.RESOURCE_FLAVOR,
    kinds.COHORT,
    kinds.CLUSTER_QUEUE,
    kinds.LOCAL_QUEUE,
    kinds.WORKLOAD_PRIORITY_CLASS,
}
_ON_A_POD = {SUBMIT_AT, RUN_FOR, END_AT}
ASKING_MARKS = {USER_INFO, labels.QUEUE, labels.PRIORITY_CLASS, labels.TIME_LIMIT}
"""The labels and annotations of a Job that go into its Workload."""

_ON_A_JOB = _ON_A_POD | ASKING_MARKS
_DOMAINS = ("bayplan.dev/", "x-k8s.io/", *FRONT_END_DOMAINS)
"""Of the labels and annotations that can change how a job or pod is treated."""

_Unread = Raw


class _Only(Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    """Decoding fails on any field that is not listed."""


_ADDED_LABELS = {"job-name", "controller-uid"}
"""With no domain, and put on a Job's pods though its template lacks them."""


class _Selector(_Only):
    match_labels: dict[str, str]


class _Term(_Only):
    topology_key: str
    label_selector: _Selector


class _AntiAffinity(_Only):
    required_during_scheduling_ignored_during_execution: tuple[_Term, ...] = ()


class _Affinity(_Only):
    node_affinity: _Unread = Raw()
    pod_anti_affinity: _AntiAffinity | None = None

    def selected_keys(self) -> list[str]:
        rules = self.pod_anti_affinity
        terms = rules.required_during_scheduling_ignored_during_execution if rules else ()
        return [key for term in terms for key in term.label_selector.match_labels]


class _Volume(_Only):
    name: str = ""
    empty_dir: _Unread = Raw()
    config_map: _Unread = Raw()
    secret: _Unread = Raw()
    host_path: _Unread = Raw()
    projected: _Unread = Raw()


class _PodSpec(_Only):
    containers: _Unread = Raw()
    init_containers: _Unread = Raw()
    node_selector: _Unread = Raw()
    tolerations: _Unread = Raw()
    affinity: _Affinity | None = None
    volumes: tuple[_Volume, ...] = ()
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduler_name: str = ""
    restart_policy: str = ""
    service_account_name: str = ""
    image_pull_secrets: _Unread = Raw()
    security_context: _Unread = Raw()
    termination_grace_period_seconds: int = 0


class _TemplateMeta(_Only):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Template(_Only):
    spec: _PodSpec
    metadata: _TemplateMeta = msgspec.field(default_factory=_TemplateMeta)


class _JobSpec(_Only):
    template: _Template
    suspend: bool = False
    parallelism: int = 1
    completions: int = 1
    completion_mode: str = ""
    active_deadline_seconds: int = 0
    backoff_limit: int = 0
    ttl_seconds_after_finished: int = 0


class _Job(_Only):
    api_version: str
    kind: str
    metadata: Meta
    spec: _JobSpec
    status: _Only | None = None


class _LonePodSpec(_PodSpec):
    active_deadline_seconds: int = 0
    node_name: str = ""


class _Pod(Struct, gc=False):
    metadata: Meta
    spec: _LonePodSpec


def plays_settings(settings: Settings) -> bool:
    keeps_objects = settings.keep_finished is None and settings.keep_deactivated is None
    return keeps_objects and not settings.manage_unlabelled and not named_front_ends(settings)


def plays(kind: Kind, data: bytes, *, late: bool) -> bool:
    """Whether the direct path can play an input with this object. `late`: it is created after time 0."""
    try:
        if kind is kinds.JOB:
            return _plays_job(msgspec.json.decode(data, type=_Job))
        if kind is kinds.POD:
            pod = msgspec.json.decode(data, type=_Pod)
            if pod.spec.affinity and pod.spec.affinity.pod_anti_affinity:
                return False
            return _stands_alone(pod.metadata, _ON_A_POD) and not (late and pod.spec.node_name)
        if kind is kinds.NODE and b'"hami.io/' in data:  # its pods are bound one at a time, under a lock
            return False
        return kind in _CLUSTER and not (kind is kinds.RESOURCE_FLAVOR and READERS[kind](data).value.autoscaled)
    except (msgspec.ValidationError, FieldError):
        return False


def _plays_job(job: _Job) -> bool:
    """A queued Job that has not started, and whose pods all start and end together."""
    spec, template = job.spec, job.spec.template.metadata
    selected = affinity.selected_keys() if (affinity := spec.template.spec.affinity) else ()
    if any("/" in key or key in _ADDED_LABELS for key in selected):  # only real pods might have such a label
        return False
    queued = spec.suspend and bool(job.metadata.labels.get(labels.QUEUE))
    plain = _has_only(template.labels, set()) and _has_only(template.annotations, set())
    return queued and plain and spec.parallelism > 0 and spec.completions > 0 and _stands_alone(job.metadata, _ON_A_JOB)


def _stands_alone(meta: Meta, known: set[str]) -> bool:
    if meta.owner_references or meta.deletion_timestamp:
        return False
    return _has_only(meta.labels, known) and _has_only(meta.annotations, known)


def _has_only(marks: Mapping[str, str], known: set[str]) -> bool:
    if marks.keys() <= known:
        return True
    return not any(key in SHAPING_ANNOTATIONS or domain in key for key in marks.keys() - known for domain in _DOMAINS)
