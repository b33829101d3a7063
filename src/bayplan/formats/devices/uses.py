"""The device claims of a pod."""

from bayplan.formats.pods import PodObject
from bayplan.model.devices import DeviceClaim


def devices_of(pod: PodObject) -> tuple[DeviceClaim, ...]:
    """A pod that is made from a template has no name. Raises FieldError."""
    return tuple([DeviceClaim(claim.name) for claim in pod.spec.resource_claims])
