"""The in-tree disks, each of which a CSI driver now stands in for."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import field
from msgspec.structs import replace

from bayplan.model.selectors import Operator, Requirement, Selector
from bayplan.model.volumes import EVERYWHERE, Disk, Reach
from bayplan.objects.meta import Wire

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
OLD_ZONE, OLD_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
_NEWER = {ZONE: ZONE, REGION: REGION, OLD_ZONE: ZONE, OLD_REGION: REGION}


class Plugin(NamedTuple):
    name: str
    driver: str
    zone_key: str = ""  # the driver's own, where migration rewrites a volume's node affinity


_EBS = Plugin("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
_GCE = Plugin("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
_AZURE = Plugin("kubernetes.io/azure-disk", "disk.csi.azure.com")
_CINDER = Plugin("kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone")
_PORTWORX = Plugin("kubernetes.io/portworx-volume", "pxd.portworx.com")
DRIVERS = {plugin.name: plugin.driver for plugin in (_EBS, _GCE, _AZURE, _CINDER, _PORTWORX)}


class _ById(Wire, frozen=True):
    volume_id: str = field(name="volumeID")


class _Azure(Wire, frozen=True):
    disk_uri: str = field(name="diskURI")


class _Gce(Wire, frozen=True):
    pd_name: str
    read_only: bool = False


class Sources(Wire, frozen=True):
    """The in-tree volume sources, which a pod's volume and a PersistentVolume spell alike."""

    aws_elastic_block_store: _ById | None = None
    azure_disk: _Azure | None = None
    cinder: _ById | None = None
    gce_persistent_disk: _Gce | None = None
    portworx_volume: _ById | None = None


def migrated(source: Sources, labels: Mapping[str, str]) -> tuple[Plugin, Disk] | None:
    """The disk as its CSI driver knows it."""
    if ebs := source.aws_elastic_block_store:
        plugin, handle = _EBS, ebs.volume_id
        if handle.startswith("aws://"):
            handle = handle.rstrip("/").rpartition("/")[2]
    elif gce := source.gce_persistent_disk:
        zone, several, _ = (labels.get(OLD_ZONE) or labels.get(ZONE) or "UNSPECIFIED").partition("__")
        place = f"regions/{zone.rpartition('-')[0]}" if several else f"zones/{zone}"
        plugin, handle = _GCE, f"projects/UNSPECIFIED/{place}/disks/{gce.pd_name}"
    elif source.azure_disk:
        plugin, handle = _AZURE, source.azure_disk.disk_uri
    elif other := source.cinder or source.portworx_volume:
        plugin, handle = _CINDER if source.cinder else _PORTWORX, other.volume_id
    else:
        return None
    return plugin, Disk(plugin.driver, handle)


def _listed(label: str) -> tuple[str, ...]:
    return tuple(each.strip() for each in label.split("__"))


def migrated_reach(plugin: Plugin, reach: Reach, labels: Mapping[str, str]) -> Reach:
    """The node affinity under the driver's zone key. Where it names no zone, the volume's label gives one."""
    if not plugin.zone_key:
        return reach
    keys = {requirement.key for selector in reach for requirement in selector}
    zone = next((key for among in (keys, labels) for key in (ZONE, OLD_ZONE) if key in among), ZONE)
    valued = {requirement.key for selector in reach for requirement in selector if requirement.values}
    newer = {zone: plugin.zone_key} | ({OLD_REGION: REGION} if zone == OLD_ZONE else {})
    renamed = {key: new for key, new in newer.items() if key in valued}
    zones = () if zone in valued else tuple(filter(None, _listed(labels.get(zone, ""))))
    added = (Requirement(plugin.zone_key, Operator.IN, zones),) if zones else ()
    return tuple((*(replace(each, key=renamed.get(each.key, each.key)) for each in term), *added) for term in reach)


def zones_of(labels: Mapping[str, str]) -> Reach:
    """Where a volume's zone and region labels allow it. A node with no such label at all passes."""
    found: list[Selector] = [()]
    for key, newer in _NEWER.items():
        if key in labels and all(values := _listed(labels[key])):
            ways: list[Selector] = [(Requirement(key, Operator.IN, values),)]
            if newer != key:
                ways.append((Requirement(key, Operator.DOES_NOT_EXIST), Requirement(newer, Operator.IN, values)))
            found = [(*selector, *way) for selector in found for way in ways]
    unlabelled = tuple(Requirement(key, Operator.DOES_NOT_EXIST) for key in _NEWER)
    return (*found, unlabelled) if found[0] else EVERYWHERE
