"""PersistentVolumes."""

from msgspec import field
from msgspec.structs import replace

from bayplan.model.volumes import EVERYWHERE, Disk, PersistentVolume, Reach
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import each
from bayplan.objects.in_tree_disks import Sources, migrated, migrated_reach, zones_of
from bayplan.objects.meta import Encoded, Object, Wire, decode, decode_at
from bayplan.objects.pods import NodeSelector
from bayplan.objects.resources import ResourceList
from bayplan.objects.selectors import node_term_of
from bayplan.objects.volume_claims import Phase, SharedSpec, Versioned, shared_terms


class _Csi(Wire, frozen=True):
    driver: str
    volume_handle: str


class _Reference(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Affinity(Wire, frozen=True, forbid_unknown_fields=True):
    required: NodeSelector


class _Spec(SharedSpec, frozen=True):
    capacity: ResourceList = {}
    csi: _Csi | None = None
    local: dict[str, object] | None = None
    claim_ref: _Reference | None = None
    node_affinity: _Affinity | None = None


class _Volume(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: Phase = Phase()


def _reach(spec: _Spec) -> Reach:
    if not spec.node_affinity:
        if spec.local is not None:
            raise FieldError("spec.nodeAffinity", "is required for a local volume")
        return EVERYWHERE
    given = spec.node_affinity.required.node_selector_terms
    terms = each("spec.nodeAffinity.required.nodeSelectorTerms", node_term_of, given)
    # Kubernetes matches a volume against a node's labels alone, so any node passes `matchFields`.
    return tuple(term.labels for term in terms if term.labels or term.names)


def read_volume(data: Encoded) -> Versioned[PersistentVolume]:
    found = decode(data, _Volume)
    meta, spec, claim = found.metadata, found.spec, found.spec.claim_ref
    terms = shared_terms(found, spec, spec.capacity, "spec.capacity")
    volume = PersistentVolume(
        meta.name,
        replace(terms, storage_class=terms.storage_class or ""),
        meta.labels,
        _reach(spec),
        zones_of(meta.labels),
        Disk(spec.csi.driver, spec.csi.volume_handle) if spec.csi else None,
        claim=f"{claim.namespace}/{claim.name}" if claim else "",
        claim_uid=claim.uid if claim else "",
        phase=found.status.phase,
        deleting=meta.deletion_timestamp is not None,
    )
    if in_tree := migrated(decode_at(data, "spec", Sources, Sources()), meta.labels):
        plugin, disk = in_tree
        reach = migrated_reach(plugin, volume.reach, meta.labels)
        volume = replace(volume, disk=disk, plugin=plugin.name, migrated_reach=reach)
    return Versioned(meta.resource_version, volume)
