import msgspec
import pytest

from bayplan.model.node import Effect, Node, Taint, Toleration
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import decode
from bayplan.objects.nodes import NodeObject, WireToleration, node_of, toleration_of


def read(**manifest):
    return node_of(decode(msgspec.json.encode(manifest), NodeObject))


def test_a_node():
    assert read(
        metadata={"name": "a", "labels": {"zone": "east"}},
        spec={"unschedulable": True, "taints": [{"key": "spot", "effect": "NoExecute", "timeAdded": None}]},
        status={"capacity": {"cpu": 8, "memory": "1Gi"}, "allocatable": {"cpu": "7500m"}},
    ) == Node("a", (("cpu", 7500),), {"zone": "east"}, (Taint("spot", "", Effect.NO_EXECUTE),), cordoned=True)


def test_allocatable_falls_back_to_capacity():
    assert read(status={"capacity": {"pods": 110, "cpu": 0.5}}).allocatable == (("cpu", 500), ("pods", 110))


ERRORS = {
    "an unknown effect": ({"spec": {"taints": [{"key": "a", "effect": "Never"}]}}, "spec.taints[0].effect"),
    "a taint with no key": ({"spec": {"taints": [{"effect": "NoSchedule"}]}}, "spec.taints[0].key"),
    "a wrong unit": ({"status": {"capacity": {"memory": "8GB"}}}, "status.capacity[memory]"),
    "a little less than nothing": ({"status": {"allocatable": {"memory": "-1m"}}}, "status.allocatable[memory]"),
}


@pytest.mark.parametrize(("manifest", "field"), ERRORS.values(), ids=ERRORS)
def test_errors_name_the_field(manifest, field):
    with pytest.raises(FieldError) as raised:
        read(**manifest)
    assert raised.value.field == field


TOLERATIONS = {
    "everything": (WireToleration(operator="Exists"), Toleration()),
    "a key alone means the empty value": (WireToleration("spot"), Toleration("spot", "")),
    "one effect": (WireToleration("spot", "Exists", effect="NoSchedule"), Toleration("spot", None, Effect.NO_SCHEDULE)),
}


@pytest.mark.parametrize(("wire", "expected"), TOLERATIONS.values(), ids=TOLERATIONS)
def test_tolerations(wire, expected):
    assert toleration_of(wire) == expected


@pytest.mark.parametrize("wire", [WireToleration(), WireToleration("a", "In"), WireToleration("a", "Exists", "b")])
def test_invalid_tolerations(wire):
    with pytest.raises(FieldError):
        toleration_of(wire)
