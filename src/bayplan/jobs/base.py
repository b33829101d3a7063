"""What a kind of job provides: a `JobKind` that describes its objects, and a `Job` that reads and steers one."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Raw, Struct

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.racks.ranks import rank_of
from bayplan.frontends.kueue.workloads import PodSetSpec
from bayplan.model.clock import SECOND, Millis
from bayplan.model.racks import Exclusive
from bayplan.model.refusals import Refusal
from bayplan.model.volumes import PerPodVolumes
from bayplan.objects.bodies import found_at
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Wire, decode
from bayplan.objects.nodes import WireToleration
from bayplan.objects.pods import PodObject
from bayplan.objects.requests import Thousandths, containers_of, peak, thousandths

MULTIKUEUE = "kueue.x-k8s.io/multikueue"
"""The `managedBy` of a job that runs on another cluster, and the controller name of the check that sends it there."""

Path: TypeAlias = tuple[str | int, ...]
SUSPEND, MANAGED_BY = ("spec", "suspend"), ("spec", "managedBy")

Related: TypeAlias = Mapping[tuple[Kind, str], Any]
"""Objects that jobs take their templates from, as their readers give them, by kind and `metadata.key`."""


class Outcome(NamedTuple):
    reason: str  # Succeeded or Failed
    message: str
    timed_out: bool = False  # it failed by running past its own deadline


class Step(NamedTuple):
    """One write toward starting or stopping a job: a merge patch, or with no `fields` a deletion."""

    kind: Kind
    target: Meta
    fields: Json | None
    subresource: str = ""
    guarded: bool = True  # it must fail if the object has changed since it was read


class Steering(Struct, frozen=True):
    """What an admission adds to one pod set's template, and how many pods it allows."""

    count: int
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Expected(NamedTuple):
    """What a job's operator means to do with one pod set, going by the job's spec and status."""

    most: int  # the most pods that it may still have at once, now or later, were it to run: room is kept for these
    now: int  # those of them that exist or could be made now; the rest wait for a stage, a sibling or a restart
    apart: frozenset[str] = frozenset()  # the pod sets, by name, that never have pods while this one has


class Job:
    """A snapshot of a job. A kind overrides what has no default, and whatever differs for it."""

    __slots__ = ()
    kind: Kind
    metadata: Meta
    grows_gradually = False  # of the pods that it makes beyond its pod sets, it can use any number
    has_side_pods = False  # while it runs, a job that it owns may make a pod that `cleans_up` or that it `leaves_out`
    runs_again = False  # its operator runs it once more if its spec is edited after it has ended

    @property
    def request(self) -> object:
        """Equal between two snapshots if `pod_sets` is, and cheap to compare."""
        raise NotImplementedError

    @property
    def suspended(self) -> bool:
        raise NotImplementedError

    @property
    def active(self) -> bool:
        """Whether its controller says that it has pods."""
        raise NotImplementedError

    @property
    def outcome(self) -> Outcome | None:
        raise NotImplementedError

    def pod_sets(self, related: Related) -> tuple[PodSetSpec, ...]:
        """As it stands, which while it runs includes what `start` did. Raises FieldError or MissingReference."""
        raise NotImplementedError

    def start(self, asked: Sequence[PodSetSpec], steerings: Sequence[Steering]) -> Step | None:
        """The next step toward running it as admitted; None once it does. `asked` is from its Workload."""
        raise NotImplementedError

    def stop(self, asked: Sequence[PodSetSpec] = (), granted: Sequence[int] = ()) -> Step | None:
        """The next step toward being suspended and, given how it was admitted, as it was before; None once it is."""
        raise NotImplementedError

    def follow_up(self, related: Related, steerings: Callable[[], Sequence[tuple[str, Steering]]]) -> Step | None:
        """Once it is started or stopped, the next step that its operator leaves undone. `steerings` are by pod set."""
        return None

    @property
    def queue(self) -> str:
        return self.metadata.labels.get(labels.QUEUE, "")

    @property
    def per_pod_volumes(self) -> Mapping[str, PerPodVolumes]:
        """For the pod sets, by name, whose pods have claims of their own."""
        return {}

    @property
    def prebuilt(self) -> str:

        return labels.prebuilt_name(self.metadata)

    @property
    def exempt(self) -> bool:
        """It needs no pods of its own, so it is never queued."""
        return False

    @property
    def priority_class(self) -> str:
        """A PriorityClass that it names for itself, which comes before those of its pods."""
        return ""

    @property
    def managed_by(self) -> str:
        return ""

    @property
    def run_limit(self) -> Millis | None:
        """A limit on each start that its own controller enforces."""
        return None

    @property
    def makes_pods(self) -> bool:
        """Whether an allocation that is empty will get a pod."""
        return True

    @property
    def has_ended_pods(self) -> bool:
        return False

    @property
    def waits_with_pods(self) -> bool:
        """Its pods exist before it is admitted, unbound, so it needs no suspending."""
        return False

    def fewest(self, pod_set: PodSetSpec) -> int:
        """Of an elastic job: a preemptor may take this set's pods down to so many, and leave the job running."""
        return pod_set.count

    @property
    def elastic(self) -> bool:
        """It may change size while it runs."""
        return False

    def pods_left(self, asked: Sequence[PodSetSpec]) -> Sequence[int] | None:
        """How many pods each set still needs at once; None while that is all of them."""
        return None

    def expected(self, asked: Sequence[PodSetSpec], related: Related) -> Sequence[Expected]:
        """By pod set. It decides how much room is kept and when to time out, never whether a pod is bound."""
        left = self.pods_left(asked) or [each.count for each in asked]
        return [Expected(count, count if self.makes_pods else 0) for count in left]

    @property
    def healthy(self) -> bool:
        """Its operator says that every pod that it means to have now is there and ready."""
        return False

    def pod_labels(self, pod_set: PodSetSpec, rank: int, related: Related) -> dict[str, str]:
        """The labels that its operator gives the pod of that rank."""
        return {}

    def priority_labels(self, pod_set: PodSetSpec, related: Related, priority: int) -> dict[str, str]:
        """The labels that its operator's webhook adds once the API server has given the set's pods their priority."""
        return {}

    def as_made(self, pod_set: PodSetSpec, related: Related) -> bytes:
        """The set's pod template with the labels, selectors and affinities that its operator adds to each pod."""
        return bytes(pod_set.template)

    def exclusive(self, pod_set: PodSetSpec, related: Related, priority: int = 0) -> Exclusive | None:
        """Where its operator gives each run of the set's pods a topology domain of its own. `priority` is theirs."""
        return None

    def rank_of(self, pod: Meta, pod_set: PodSetSpec) -> int | None:
        """The pod's index in its pod set."""
        return rank_of(pod, pod_set.count, pod_set.topology_request)

    def resized(self, asked: Sequence[PodSetSpec], granted: Sequence[int], related: Related) -> bool:
        """Whether someone has changed its size since it was admitted. Raises as `pod_sets` does."""
        # One that is admitted again is granted only the pods that it has left.
        return [each.count for each in self.pod_sets(related)] not in (list(granted), [each.count for each in asked])

    def cleans_up(self, pod: Meta) -> bool:
        """Whether its operator makes this pod after the job has stopped, and cannot finish deleting it until it ran."""
        return False

    def leaves_out(self, owner: "Job", pod: Meta) -> bool:
        """Whether no pod set stands for this pod, which a Job of `owner` makes. `owner` is a job below this one."""
        return False

    def reshaped(self, asked: Sequence[PodSetSpec], related: Related) -> bool:
        """Of an elastic job: whether more has changed than its counts. Raises as `pod_sets` does."""
        return [each.name for each in self.pod_sets(related)] != [each.name for each in asked]

    def pod_set_name(self, pod: Meta) -> str | None:
        return pod.labels.get(labels.POD_SET)

    @property
    def workload_name(self) -> str:
        return workload_name_for(self.kind, self.metadata.name, self.metadata.uid)

    @property
    def workload_metadata(self) -> Json:
        owner = reference(self.kind, self.metadata) | {"controller": True}
        return {"labels": {labels.JOB_UID: self.metadata.uid}, "ownerReferences": [owner]}


def workload_name_for(kind: Kind, name: str, uid: str) -> str:
    """The name that Kueue would choose, so that neither ever makes a second Workload for one job."""
    digest = hashlib.sha1("\n".join((kind.name, kind.group, name, uid)).encode(), usedforsecurity=False)
    return f"{f'{kind.name.lower()}-{name}'[:247]}-{digest.hexdigest()[:5]}"


def reference(kind: Kind, meta: Meta) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": meta.name, "uid": meta.uid}


def limit_of(seconds: int | None) -> Millis | None:
    """An `activeDeadlineSeconds` as a run limit. One may be far past any date that can be written."""
    return seconds * SECOND if seconds and seconds < 2**31 else None


@lru_cache(maxsize=256)
def template_requests(template: bytes) -> Thousandths:
    return peak(
        (role, thousandths(each.resources.limits | each.resources.requests, field))
        for each, role, field in containers_of(decode(template, PodObject).spec)
    )


def covers(template: Raw, other: Raw) -> bool:
    """Whether the first pod template requests at least as much of everything as the second."""
    has = template_requests(bytes(template))
    return all(has.get(resource, 0) >= amount for resource, amount in template_requests(bytes(other)).items())


def run_fewer(gang: Refusal) -> str:
    return f"run at most {gang.count:,} pods{gang.where and f' of {gang.where}'} at a time"


class JobKind(NamedTuple):
    """Watches, rights, webhooks, the simulator, MultiKueue and migration all follow from this. See `jobs/kinds.py`."""

    kind: Kind
    read: Callable[[Encoded], Job]  # raises FieldError
    templates: Callable[[Json], Iterable[Path]] = lambda _: [("spec", "template")]  # where its pod templates are
    suspend: tuple[str, ...] = SUSPEND  # the path of the field that suspends it
    managed_by: tuple[str, ...] = ()  # the path of its `managedBy`; with one, MultiKueue can send it to a worker
    controller: str = ""  # the `managedBy` that names its own operator
    short_name: str = ""  # kubectl's
    older_versions: tuple[str, ...] = ()  # API versions with the same schema
    in_place_of: Kind | None = None  # a kind with the same CRD name; this one is read only where that is not served
    elastic: bool = False  # it may have the elastic-job annotation
    related: Mapping[Kind, Callable[[Encoded], Any]] = {}  # kinds that it takes its templates from, with their readers
    read_by_owner: bool = False  # the job that owns one looks it up in `Related`
    reads_children: bool = False  # it looks up the jobs that it owns in `Related`
    role_specs: tuple[Path, ...] = ()  # maps outside its templates whose `schedulerName` its operator gives to pods
    batch_scheduler: tuple[str, ...] = ()  # the path of a scheduler's name that overrides all of those
    name_label: str = ""  # its operator labels its pods with its name, since they may have owners that are not read
    advice: Callable[[Refusal], str] = run_fewer  # how to shrink pod set `where`, or else each, to `count` pods

    @property
    def framework(self) -> str:
        """Its name under `integrations.frameworks` in Kueue's Configuration."""
        return f"{self.kind.group}/{self.kind.name.lower()}"

    def pod_specs(self, manifest: Json) -> list[Json]:
        """The maps in which a job names its pods' scheduler. They are not copies."""
        paths = (*((*path, "spec") for path in self.templates(manifest)), *self.role_specs)
        return [spec for path in paths if isinstance(spec := found_at(manifest, path), dict)]

    def batch_scheduler_of(self, manifest: Json) -> object:
        return found_at(manifest, self.batch_scheduler) if self.batch_scheduler else None


class Marks(Wire, frozen=True):
    """The metadata of a template."""

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _PodSpec(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()


class _Template(Wire, frozen=True):
    metadata: Marks | None = None
    spec: _PodSpec | None = None


OWN_LABELS = ("job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid")


def template_changes(present: Encoded, asked: Encoded, steering: Steering | None) -> Json:
    """The merge patch that turns the present pod template into the one asked for, plus any steering. May be empty."""
    now, original = decode(present, _Template), decode(asked, _Template)
    if not original.spec:  # a Workload that has lost its template says nothing about the job's
        original = now
    has, had, more = now.spec or _PodSpec(), original.spec or _PodSpec(), steering or Steering(0)
    marked, was_marked = now.metadata or Marks(), original.metadata or Marks()
    # Kueue leaves these out of a Workload, and the API server refuses a Job without them.
    kept = {key: value for key, value in marked.labels.items() if key in OWN_LABELS}
    tolerations = had.tolerations + tuple(new for new in dict.fromkeys(more.tolerations) if new not in had.tolerations)
    spec = _changes("nodeSelector", has.node_selector, had.node_selector | more.node_selector)
    if tolerations != has.tolerations:
        spec["tolerations"] = msgspec.to_builtins(tolerations) or None
    metadata = _changes("labels", marked.labels, was_marked.labels | more.labels | kept)
    metadata |= _changes("annotations", marked.annotations, was_marked.annotations | more.annotations)
    return {part: changes for part, changes in (("metadata", metadata), ("spec", spec)) if changes}


def _changes(field: str, present: dict[str, str], wanted: dict[str, str]) -> Json:
    return {} if present == wanted else {field: dict.fromkeys(present) | wanted}
