"""The volumes that tie a pod to some nodes."""

from bayplan.formats.pods import PodObject
from bayplan.model.volumes import Volume


def volumes_of(pod: PodObject) -> tuple[Volume, ...]:
    """A pod that is made from a template has no name. Raises FieldError."""
    return tuple([Volume(claim) for volume in pod.spec.volumes if (claim := volume.claim) is not None])
