"""The volumes that tie a pod to some nodes."""

from bayplan.model.volumes import Uses, Volume
from bayplan.objects.errors import FieldError
from bayplan.objects.fields import at, each
from bayplan.objects.in_tree_disks import migrated
from bayplan.objects.meta import Meta
from bayplan.objects.pods import PodObject, WireVolume
from bayplan.objects.volume_claims import terms_of


def ephemeral_claim(pod: str, volume: str) -> str:
    return f"{pod}-{volume}"


def volumes_of(pod: PodObject) -> Uses:
    """A pod that is made from a template has no name. Raises FieldError."""
    return tuple(filter(None, each("spec.volumes", lambda volume: _use_of(volume, pod.metadata), pod.spec.volumes)))


def _use_of(volume: WireVolume, pod: Meta) -> Volume | None:
    name = volume.name
    if source := volume.persistent_volume_claim:
        if not source.claim_name:
            raise FieldError("persistentVolumeClaim.claimName", "is required")
        return Volume(name, source.claim_name)
    if volume.ephemeral:
        terms = at("ephemeral.volumeClaimTemplate", terms_of, volume.ephemeral.volume_claim_template)
        return Volume(name, pod.name and ephemeral_claim(pod.name, name), terms, ephemeral=True, owner=pod.uid)
    if iscsi := volume.iscsi:
        return Volume(name, locks=(f"iscsi {iscsi.iqn}",), read_only=iscsi.read_only)
    if rbd := volume.rbd:
        locks = tuple(f"rbd {monitor} {rbd.pool or 'rbd'} {rbd.image}" for monitor in rbd.monitors)
        return Volume(name, locks=locks, read_only=rbd.read_only)
    if not (found := migrated(volume, {})):
        return None
    if ebs := volume.aws_elastic_block_store:  # not even readers can share one
        return Volume(name, disk=found[1], locks=(f"ebs {ebs.volume_id}",))
    if gce := volume.gce_persistent_disk:
        return Volume(name, disk=found[1], locks=(f"gce {gce.pd_name}",), read_only=gce.read_only)
    return Volume(name, disk=found[1])
