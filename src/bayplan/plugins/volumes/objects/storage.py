"""The kinds of storage.k8s.io: classes, drivers, their capacity, and attachments."""

from bayplan.model.quantity import Quantity
from bayplan.model.selectors import Operator, Requirement
from bayplan.model.volumes import EVERYWHERE, Attachment, NodeDrivers, Pool, StorageClass
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, one_of
from bayplan.objects.in_tree_disks import DRIVERS
from bayplan.objects.meta import Encoded, Object, Wire, decode, decode_at
from bayplan.objects.resources import amounts_of
from bayplan.objects.selectors import LabelSelector, selector_of

_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_LATE = "WaitForFirstConsumer"


class _Allowed(Wire, frozen=True, forbid_unknown_fields=True):
    key: str
    values: tuple[str, ...]


class _Topology(Wire, frozen=True, forbid_unknown_fields=True):
    match_label_expressions: tuple[_Allowed, ...] = ()


class _Class(Object, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()


def read_class(data: Encoded) -> StorageClass:
    found = decode(data, _Class)
    meta, provisioner = found.metadata, found.provisioner
    if not provisioner:
        raise FieldError("provisioner", "is required")
    reach = tuple(
        tuple(Requirement(each.key, Operator.IN, each.values) for each in term.match_label_expressions)
        for term in found.allowed_topologies
        if term.match_label_expressions
    )
    default = any(meta.annotations.get(key) == "true" for key in _DEFAULT)
    return StorageClass(
        meta.name,
        "" if provisioner == _NO_PROVISIONER else provisioner,
        DRIVERS.get(provisioner, provisioner),
        one_of("volumeBindingMode", found.volume_binding_mode, ("Immediate", _LATE)) == _LATE,
        reach if found.allowed_topologies else EVERYWHERE,
        moment(meta.creation_timestamp, "metadata.creationTimestamp") if default else None,
    )


def read_driver(data: Encoded) -> bool:
    """Whether the CSIDriver publishes its capacity."""
    return decode_at(data, "spec.storageCapacity", bool, False)


class _Capacity(Object, frozen=True, kw_only=True):
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def _bytes(quantity: Quantity | None, field: str) -> int | None:
    try:
        return None if quantity is None else amounts_of({"storage": quantity}, "")["storage"]
    except FieldError as error:
        raise FieldError(field, error.problem) from None


def read_pool(data: Encoded) -> Pool:
    found = decode(data, _Capacity)
    capacity, largest = _bytes(found.capacity, "capacity"), _bytes(found.maximum_volume_size, "maximumVolumeSize")
    reach = (at("nodeTopology", selector_of, found.node_topology),)
    largest = (capacity or 0) if largest is None else largest
    return Pool(found.metadata.key, found.storage_class_name, reach, largest, capacity)


class _Allocatable(Wire, frozen=True):
    count: int | None = None


class _NodeDriver(Wire, frozen=True):
    name: str
    topology_keys: tuple[str, ...] | None = None
    allocatable: _Allocatable = _Allocatable()


class _NodeSpec(Wire, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class _Node(Object, frozen=True):
    spec: _NodeSpec = _NodeSpec()


def read_node_drivers(data: Encoded) -> NodeDrivers:
    found = decode(data, _Node)
    drivers = found.spec.drivers or ()
    return NodeDrivers(
        {each.name: each.allocatable.count for each in drivers if each.allocatable.count is not None},
        {each.name: each.topology_keys for each in drivers if each.topology_keys},
        frozenset(filter(None, found.metadata.annotations.get(_MIGRATED, "").split(","))),
    )


class _Source(Wire, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire, frozen=True):
    attacher: str
    node_name: str
    source: _Source


def read_attachment(data: Encoded) -> Attachment:
    spec = decode_at(data, "spec", _AttachmentSpec)
    return Attachment(spec.node_name, spec.attacher, spec.source.persistent_volume_name)
