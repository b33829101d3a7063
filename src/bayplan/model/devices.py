"""What pods and settings say about devices. The cluster's own DRA objects are in `dra.py`."""

from msgspec import Struct


class DeviceClaim(Struct, frozen=True, gc=False):
    """A ResourceClaim that a pod asks for."""

    name: str  # in the pod's spec; empty for the claim behind its extended resources
    claim: str = ""  # the ResourceClaim, unless that has yet to be made from the template
    template: str = ""
    pod_uid: str = ""  # that must own it; empty for a claim that is shared, and while the pod is only a template


class Measure(Struct, frozen=True):
    """A counter or capacity by which a class's devices are charged to quota, in place of their number."""

    name: str
    driver: str
    selector: str  # CEL; empty for all of the driver's devices
    counter: bool  # a shared counter, or else a capacity
