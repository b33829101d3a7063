"""Volumes, their claims, and what says where they can be made and attached."""

from collections.abc import Hashable, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from bayplan.model.selectors import Selector, matches

Reach: TypeAlias = tuple[Selector, ...]
"""The nodes whose labels match any one of these."""

EVERYWHERE: Reach = ((),)

SINGLE_POD = "ReadWriteOncePod"
MANY_NODES = frozenset(("ReadOnlyMany", "ReadWriteMany"))


def reaches(reach: Reach, labels: Mapping[str, str]) -> bool:
    return any(matches(selector, labels) for selector in reach)


class VolumeCause(StrEnum):
    """The `cause` of a refusal. Its subject is a claim, and its count is of nodes, unless a comment says otherwise."""

    MISSING = "missing"
    UNMADE = "unmade"  # the ephemeral volume controller has yet to make it
    FOREIGN = "foreign"  # it has the name of the pod's ephemeral claim, and another owner
    DELETING = "deleting"
    LOST = "lost"  # where: its volume
    UNBOUND = "unbound"  # it is not for a scheduler to bind; where: its class
    NO_CLASS = "no class"  # where: the class
    IN_USE = "in use"  # where: the node of the one pod that may have it
    DISK_IN_USE = "disk in use"  # subject: the pod's volume
    ATTACH_LIMIT = "attach limit"  # subject: the driver; needed; available: the most free slots, on node `where`
    AFFINITY = "affinity"  # where: its volume
    ZONE = "zone"  # where: its volume
    SELECTED = "selected"  # where: the node that it is being provisioned for
    NO_VOLUME = "no volume"  # needed: bytes; where: its class; available: volumes of the class that are Pending
    TOPOLOGY = "topology"  # where: its class
    CAPACITY = "capacity"  # needed, available: bytes; where: its class
    FAILED = "failed"  # where: its class


class Disk(NamedTuple):
    """What takes one of a node's attach slots."""

    driver: str
    handle: Hashable


class Terms(Struct, frozen=True, gc=False):
    """What a claim asks of its volume."""

    storage_class: str | None  # None: the default one
    size: int
    modes: frozenset[str]
    block: bool = False
    attributes: str = ""
    selector: Selector = ()


class Volume(Struct, frozen=True, gc=False, cache_hash=True):
    """One that a pod asks for: through a claim, or as a disk that it names itself."""

    name: str
    claim: str = ""  # empty in a template whose pods each get their own
    terms: Terms | None = None  # of the claim that a controller makes for the pod
    ephemeral: bool = False
    owner: str = ""  # the uid of an ephemeral claim's pod
    disk: Disk | None = None
    locks: tuple[str, ...] = ()  # pods on one node may have the same only if all of them just read
    read_only: bool = False
    per_pod: tuple[tuple["Volume", ...], ...] = ()  # see `PerPodVolumes`


Uses: TypeAlias = tuple[Volume, ...]


class PerPodVolumes(Struct, frozen=True):
    """For a template whose pods have different claims, as a StatefulSet's do.

    Each allocation takes one of `entries`, and any further allocations take `spare`.
    """

    entries: tuple[Uses, ...]
    spare: Uses = ()

    def in_place_of(self, template: Uses) -> Uses:
        """The template's volumes that it does not name are in every entry."""
        named = {use.name for entry in (*self.entries, self.spare) for use in entry}
        common = tuple(use for use in template if use.name not in named)
        return *common, *self.spare, Volume("", per_pod=tuple((*common, *entry) for entry in self.entries))


def split_per_pod(uses: Uses) -> tuple[Uses, tuple[Uses, ...]]:
    return (uses[:-1], uses[-1].per_pod) if uses and uses[-1].per_pod else (uses, ())


def signature(uses: Uses) -> frozenset[Hashable]:
    """The same for an entry of `PerPodVolumes` and for the pod that it stands for."""
    return frozenset([use.claim or (use.disk, use.locks) for use in uses])


class Claim(Struct, frozen=True, gc=False):
    uid: str
    terms: Terms
    volume: str = ""
    bound: bool = False  # the volume controller has confirmed `volume`
    node: str = ""  # the one that it is to be provisioned for
    owner: str = ""  # its controller's uid
    lost: bool = False
    deleting: bool = False


class PersistentVolume(Struct, frozen=True, gc=False):
    name: str
    terms: Terms  # what it offers
    labels: dict[str, str] = {}
    reach: Reach = EVERYWHERE
    zones: Reach = EVERYWHERE  # by its zone and region labels
    disk: Disk | None = None
    plugin: str = ""  # the in-tree one that a CSI driver stands in for
    migrated_reach: Reach = EVERYWHERE  # on nodes that have handed that plugin to its driver
    claim: str = ""  # namespace/name
    claim_uid: str = ""
    phase: str = "Available"
    deleting: bool = False

    @property
    def free(self) -> bool:
        return self.phase == "Available" and not self.claim and not self.deleting

    def holds(self, terms: Terms) -> bool:
        """All that is asked of a volume that is reserved for the claim."""
        own = self.terms
        return own.size >= terms.size and own.block == terms.block and own.attributes == terms.attributes

    def suits(self, terms: Terms) -> bool:
        return self.holds(terms) and terms.modes <= self.terms.modes and matches(terms.selector, self.labels)


class StorageClass(Struct, frozen=True, gc=False):
    name: str
    provisioner: str = ""  # empty: its volumes are made by hand
    driver: str = ""  # whose attach slots they take
    late: bool = False  # WaitForFirstConsumer
    reach: Reach = EVERYWHERE
    default_since: int | None = None


class Pool(Struct, frozen=True, gc=False):
    """A CSIStorageCapacity."""

    name: str
    storage_class: str
    reach: Reach
    largest: int  # volume that can be made
    capacity: int | None = None


class NodeDrivers(Struct, frozen=True, gc=False):
    """A CSINode."""

    limits: dict[str, int] = {}
    topology_keys: dict[str, tuple[str, ...]] = {}
    migrated: frozenset[str] = frozenset()


class Attachment(Struct, frozen=True, gc=False):
    node: str
    driver: str
    volume: str
