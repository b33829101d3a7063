"""PersistentVolumeClaims, and the templates that controllers make them from."""

from typing import Generic, NamedTuple

from msgspec import field
from msgspec.structs import replace

from bayplan.model.volumes import MANY_NODES, SINGLE_POD, Claim, Terms
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, one_of
from bayplan.objects.meta import Encoded, Object, T, Wire, decode
from bayplan.objects.resources import ResourceList, amounts_of
from bayplan.objects.selectors import LabelSelector, selector_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"  # it outranks the field
_MODES = ("ReadWriteOnce", *sorted(MANY_NODES), SINGLE_POD)


class Versioned(NamedTuple, Generic[T]):
    """A value with its resourceVersion, which a write to the object must name."""

    version: str
    value: T


class SharedSpec(Wire, frozen=True):
    """What a claim and a volume both say."""

    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class _Resources(Wire, frozen=True):
    requests: ResourceList = {}


class _Spec(SharedSpec, frozen=True):
    resources: _Resources = _Resources()
    selector: LabelSelector | None = None
    volume_name: str = ""


class Phase(Wire, frozen=True):
    phase: str = "Pending"


class ClaimObject(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: Phase = Phase()


def shared_terms(found: Object, spec: SharedSpec, sizes: ResourceList, where: str) -> Terms:
    if not spec.access_modes:
        raise FieldError("spec.accessModes", "is required")
    modes = frozenset(one_of(f"spec.accessModes[{n}]", mode, _MODES) for n, mode in enumerate(spec.access_modes))
    if (size := amounts_of(sizes, where).get("storage")) is None:
        raise FieldError(f"{where}[storage]", "is required")
    block = one_of("spec.volumeMode", spec.volume_mode, ("Filesystem", "Block")) == "Block"
    storage_class = found.metadata.annotations.get(_OLD_CLASS, spec.storage_class_name)
    return Terms(storage_class, size, modes, block, spec.volume_attributes_class_name)


def terms_of(claim: ClaimObject) -> Terms:
    spec = claim.spec
    terms = shared_terms(claim, spec, spec.resources.requests, "spec.resources.requests")
    return replace(terms, selector=at("spec.selector", selector_of, spec.selector)) if spec.selector else terms


def read_claim(data: Encoded) -> Versioned[Claim]:
    found = decode(data, ClaimObject)
    meta, volume = found.metadata, found.spec.volume_name
    claim = Claim(
        meta.uid,
        terms_of(found),
        volume,
        bound=bool(volume) and BIND_COMPLETED in meta.annotations,
        node=meta.annotations.get(SELECTED_NODE, ""),
        owner=meta.controller.uid if meta.controller else "",
        lost=found.status.phase == "Lost",
        deleting=meta.deletion_timestamp is not None,
    )
    return Versioned(meta.resource_version, claim)
