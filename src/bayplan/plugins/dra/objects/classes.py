"""DeviceClasses and DeviceTaintRules: what admins say about devices."""

from msgspec import Raw

from bayplan.model.dra import DeviceClass, TaintRule
from bayplan.objects.conditions import moment
from bayplan.objects.meta import Encoded, Object, Wire, decode, decode_at
from bayplan.objects.nodes import WireTaint
from bayplan.plugins.dra.objects.fields import DeviceSelector, device_taint, expressions


class _Config(Wire, frozen=True):
    opaque: Raw


class _ClassSpec(Wire, frozen=True, forbid_unknown_fields=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[_Config, ...] = ()
    extended_resource_name: str = ""


class _Class(Object, frozen=True):
    spec: _ClassSpec = _ClassSpec()


def read_class(data: Encoded) -> DeviceClass:
    found = decode(data, _Class)
    spec, created = found.spec, moment(found.metadata.creation_timestamp, "metadata.creationTimestamp")
    configs = tuple(bytes(each.opaque) for each in spec.config)
    return DeviceClass(expressions(spec.selectors), configs, spec.extended_resource_name, created)


class _Tainted(Wire, frozen=True, forbid_unknown_fields=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""  # this and the next are gone from 1.35 on
    selectors: tuple[DeviceSelector, ...] = ()


class _RuleSpec(Wire, frozen=True, forbid_unknown_fields=True):
    taint: WireTaint
    device_selector: _Tainted | None = None


def read_rule(data: Encoded) -> TaintRule:
    spec = decode_at(data, "spec", _RuleSpec)
    if not (chosen := spec.device_selector):
        return TaintRule(None)  # only an empty selector takes every device
    names = chosen.driver, chosen.pool, chosen.device, chosen.device_class_name
    return TaintRule(device_taint(spec.taint), *names, expressions(chosen.selectors))
