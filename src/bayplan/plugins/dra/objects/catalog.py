"""The kinds that are read and written for devices."""

from collections.abc import Callable
from typing import Any

from bayplan.objects.meta import Encoded, Kind, Right
from bayplan.plugins.dra.objects.claims import read_claim, read_template
from bayplan.plugins.dra.objects.classes import read_class, read_rule
from bayplan.plugins.dra.objects.slices import read_slice

_VERSION = "resource.k8s.io/v1"

DEVICE_CLASS = Kind("DeviceClass", _VERSION, "deviceclasses", namespaced=False)
SLICE = Kind("ResourceSlice", _VERSION, "resourceslices", namespaced=False)
TEMPLATE = Kind("ResourceClaimTemplate", _VERSION, "resourceclaimtemplates", namespaced=True)
CLAIM = Kind("ResourceClaim", _VERSION, "resourceclaims", namespaced=True)
TAINT_RULES = tuple(
    Kind("DeviceTaintRule", f"resource.k8s.io/{version}", "devicetaintrules", namespaced=False)
    for version in ("v1alpha3", "v1beta2")  # the second is new in 1.36, and either may be switched off
)

READERS: dict[Kind, Callable[[Encoded], Any]] = {
    DEVICE_CLASS: read_class,
    **dict.fromkeys(TAINT_RULES, read_rule),
    SLICE: read_slice,
    TEMPLATE: read_template,
    CLAIM: read_claim,
}

WRITES: tuple[Right, ...] = (
    (CLAIM, "", ("create", "patch")),
    (CLAIM, "status", ("patch",)),
    (CLAIM, "binding", ("patch",)),  # from 1.36 on, allocating needs it
)
