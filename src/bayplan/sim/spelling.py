"""Misspelt and misplaced fields that would change a decision. Any other unknown field may be a newer version's."""

from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

from bayplan.controllers.catalog import READERS
from bayplan.controllers.job.moving import MOVABLE
from bayplan.frontends.kueue import labels
from bayplan.frontends.volcano import keys as volcano
from bayplan.jobs.batch import MIN_PARALLELISM
from bayplan.jobs.hold import HOLD
from bayplan.jobs.kinds import JOB_KINDS
from bayplan.jobs.pod_marks import PARENT_KINDS
from bayplan.objects import kinds
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Json, Kind
from bayplan.objects.times import END_AT, RUN_FOR, SUBMIT_AT
from bayplan.sim.vetting import PRINTED_AT

_LONGEST_TYPO = 3  # characters added or lost; a name that differs by a whole word is another field
_TIMES = (SUBMIT_AT, RUN_FOR, END_AT)
_TIMED_BY_HAND = (*JOB_KINDS, volcano.JOB, *PARENT_KINDS, kinds.POD)
_OURS = "bayplan.dev/"
_LABELS = (labels.QUEUE, labels.PRIORITY_CLASS, labels.TIME_LIMIT)


class _Place(NamedTuple):
    deciding: tuple[str, ...]
    inner: Mapping[str, "_Place"]  # a list's items share one place
    elsewhere: Mapping[str, str]  # fields that people put here, and where they belong
    lookalikes: tuple[str, ...]  # real fields that are spelt much as a deciding one


def _place(names: str = "", elsewhere: Mapping[str, str] = {}, lookalikes: str = "", **inner: _Place) -> _Place:
    return _Place((*names.split(), *inner), inner, elsewhere, tuple(lookalikes.split()))


def _under(where: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), where)


_STEERING = "nodeSelector nodeName tolerations affinity priorityClassName schedulerName topologySpreadConstraints"
_METADATA = _place(
    "name namespace ownerReferences",
    labels=_Place(_LABELS, {}, dict.fromkeys((*_TIMES, MIN_PARALLELISM, MOVABLE, HOLD), "annotations"), ()),
    annotations=_Place(
        (*_TIMES, MIN_PARALLELISM), {}, dict.fromkeys(_LABELS, "labels"), ("kueue.x-k8s.io/cluster-queue-name",)
    ),
)
_TEMPLATE_METADATA = _place("labels", annotations=_Place(_TIMES, {}, {}, ()))
_RESOURCES = _place("requests limits claims", _under("requests or limits", "cpu memory nvidia.com/gpu"))
_CONTAINER = _place(
    "restartPolicy",
    _under("resources", "requests limits") | _under("the pod's spec", _STEERING),
    "resizePolicy",
    resources=_RESOURCES,
    ports=_place("hostPort hostIP containerPort protocol"),
)
_POD_SPEC = _place(
    f"{_STEERING} priority preemptionPolicy runtimeClassName overhead hostNetwork schedulingGates resourceClaims"
    " activeDeadlineSeconds volumes",
    _under("a container's resources", "requests limits")
    | _under("affinity", "nodeAffinity podAffinity podAntiAffinity")
    | _under("the Job's spec", "parallelism completions suspend"),
    "schedulingGroup",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    resources=_RESOURCES,
)
_IN_METADATA = _under("metadata", "labels annotations namespace")
_TEMPLATE = _place("", _under("spec", f"{_STEERING} containers"), metadata=_TEMPLATE_METADATA, spec=_POD_SPEC)
_JOB_SPEC = _place(
    "parallelism completions suspend activeDeadlineSeconds backoffLimit",
    _under("template.spec", f"{_STEERING} containers resources"),
    "completionMode",
    template=_TEMPLATE,
)
_NODE = _place(
    "",
    _IN_METADATA | _under("spec", "taints") | _under("status", "allocatable capacity"),
    metadata=_place("name labels", _under("spec", "taints")),
    spec=_place("taints unschedulable", _under("status", "allocatable capacity") | _under("metadata", "labels")),
    status=_place("allocatable capacity"),
)
_VOLCANO_JOB = _place(
    "minAvailable minSuccess queue schedulerName priorityClassName policies maxRetry volumes",
    _under("a task", "replicas template dependsOn"),
    tasks=_place("replicas minAvailable dependsOn policies", template=_TEMPLATE),
)
_GUARANTEE = _place("resource", _under("resource", "cpu memory nvidia.com/gpu"))
_PLACES = {
    kinds.JOB: _place("status", _IN_METADATA, metadata=_METADATA, spec=_JOB_SPEC),
    kinds.POD: _place(
        "status",
        _IN_METADATA,
        metadata=_place("name namespace ownerReferences labels", annotations=_Place(_TIMES, {}, {}, ())),
        spec=_POD_SPEC,
    ),
    kinds.WORKLOAD: _place(
        metadata=_TEMPLATE_METADATA, spec=_place(podSets=_place("count minCount", template=_TEMPLATE))
    ),
    kinds.NODE: _NODE,
    volcano.JOB: _place("status", _IN_METADATA, metadata=_METADATA, spec=_VOLCANO_JOB),
    volcano.POD_GROUP: _place(spec=_place("minMember minTaskMember minResources queue priorityClassName")),
    volcano.QUEUE: _place(spec=_place("weight capability deserved reclaimable priority parent", guarantee=_GUARANTEE)),
}


def check_spelling(kind: Kind, body: Json) -> None:
    """Raises FieldError."""
    if kind in _PLACES:
        _check(body, _PLACES[kind], "")
    elif kind in _TIMED_BY_HAND:
        _check(body, _place("", _IN_METADATA, metadata=_METADATA), "")
        for path in JOB_KINDS[kind].templates(body) if kind in JOB_KINDS else ():
            _check(found_at(body, path), _TEMPLATE, spell_path(path))
    match body:
        # What a cluster has stored may carry the annotations of a later release.
        case {"metadata": {"annotations": dict(annotations)} as meta} if "uid" not in meta and kind in _TIMED_BY_HAND:
            for key in annotations:
                if key.startswith(_OURS) and key not in (*_TIMES, MOVABLE, HOLD, PRINTED_AT):
                    known = ", ".join((*_TIMES, MOVABLE, HOLD))
                    raise FieldError(f"metadata.annotations[{key}]", f"unknown key; there are {known}")


def check_unread_kind(body: Json) -> None:
    """Raises FieldError where it is nearly a kind of the same group that is read."""
    names = tuple(kind.name for kind in READERS if kind.group == body["apiVersion"].rpartition("/")[0])
    if names and body["kind"] not in names and (meant := _meant(normalize("NFKC", body["kind"]), names)):
        raise FieldError("kind", f"unknown kind; did you mean {meant}?")


def _check(value: Any, place: _Place, path: str) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, place, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, content in value.items():
            if key in place.inner:
                _check(content, place.inner[key], _joined(path, key))
            elif key in place.elsewhere:
                raise FieldError(_joined(path, key), f"has no effect here; it belongs under {place.elsewhere[key]}")
            elif key not in place.deciding and key not in place.lookalikes and (meant := _meant(key, place.deciding)):
                what = "key" if "/" in meant else "field"
                raise FieldError(_joined(path, key), f"unknown {what}; did you mean {meant}?")


def spell_path(path: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def _joined(path: str, key: str) -> str:
    return f"{path}[{key}]" if "/" in key else f"{path}.{key}".lstrip(".")


@lru_cache(maxsize=4096)
def _meant(key: str, spellings: Collection[str]) -> str | None:
    likeness, nearest = max((_likeness(key, spelling), spelling) for spelling in spellings)
    return nearest if likeness >= 0.8 else None


def _likeness(key: str, spelling: str) -> float:
    """A long prefix such as `bayplan.dev/` would make all keys look alike, so each part is judged alone."""
    given, meant = key.lower().split("/"), spelling.lower().split("/")
    if len(given) != len(meant) or abs(len(key) - len(spelling)) > _LONGEST_TYPO:
        return 0
    return min(
        1 if sorted(a) == sorted(b) else SequenceMatcher(None, a, b).ratio() for a, b in zip(given, meant, strict=True)
    )
