import msgspec
import pytest

from bayplan.model.pod import HostPort
from bayplan.model.quantity import LARGEST
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import decode
from bayplan.objects.pods import PREFERRED, REQUIRED, PodObject
from bayplan.objects.shapes import pod_of


def shape(spec, **rest):
    return pod_of(decode(msgspec.json.encode({"spec": spec, **rest}), PodObject)).shape


def asks(**requests):
    return {"name": "main", "resources": {"requests": requests}}


def sidecar(container):
    return container | {"restartPolicy": "Always"}


REQUESTS = {
    "containers add up": ({"containers": [asks(cpu=1), asks(cpu="500m", memory=0)]}, {"cpu": 1500, "memory": 0}),
    "CPU rounds up for each container": ({"containers": [asks(cpu="400u")] * 2}, {"cpu": 2}),
    "bytes round up after summing": ({"containers": [asks(memory="500m")] * 2}, {"memory": 1}),
    "the largest init container": ({"initContainers": [asks(cpu=3), asks(cpu=2)]}, {"cpu": 3000}),
    "a sidecar before an init container": ({"initContainers": [sidecar(asks(cpu=1)), asks(cpu=3)]}, {"cpu": 4000}),
    "a sidecar after it": ({"initContainers": [asks(cpu=3), sidecar(asks(cpu=1))]}, {"cpu": 3000}),
    "the pod's own request, then overhead": (
        {"containers": [asks(cpu=1, memory=5)], "resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}},
        {"cpu": 5000, "memory": 5},
    ),
    "a sum past int64": ({"containers": [asks(memory="7Ei")] * 2}, {"memory": LARGEST}),
}


@pytest.mark.parametrize(("spec", "expected"), REQUESTS.values(), ids=REQUESTS)
def test_requests(spec, expected):
    assert dict(shape(spec).requests) == expected


RESIZES = {
    "shrinking holds the old size": (1, 3, "", 3000),
    "growing holds the new size": (5, 3, "Deferred", 5000),
    "growth that cannot happen holds nothing": (5, 3, "Infeasible", 3000),
}


@pytest.mark.parametrize(("wanted", "running", "reason", "expected"), RESIZES.values(), ids=RESIZES)
def test_resizing_in_place(wanted, running, reason, expected):
    status = {"containerStatuses": [asks(cpu=running)], "conditions": [{"type": "PodResizePending", "reason": reason}]}
    assert shape({"containers": [asks(cpu=wanted)], "nodeName": "a"}, status=status).requests == (("cpu", expected),)


def test_only_containers_that_keep_running_hold_ports():
    def serving(port):
        return {"ports": [{"hostPort": port}, {"containerPort": 1}]}

    spec = {"initContainers": [serving(80), sidecar(serving(81))], "containers": [serving(82)]}
    assert shape(spec).ports == (HostPort(81), HostPort(82))


SIZE = {"cpu": 2, "memory": "1Gi"}
GUARANTEED = {"resources": {"requests": SIZE, "limits": SIZE}}
PINNABLE = {
    "guaranteed": ({"containers": [GUARANTEED]}, True),
    "no limits": ({"containers": [asks(**SIZE)]}, False),
    "an init container with nothing": ({"containers": [GUARANTEED], "initContainers": [{}]}, False),
    "pod-level resources": ({"containers": [GUARANTEED], **GUARANTEED}, False),
}


@pytest.mark.parametrize(("spec", "expected"), PINNABLE.values(), ids=PINNABLE)
def test_pinnable(spec, expected):
    assert shape(spec).pinnable is expected


def test_equal_shapes_are_one_object():
    spot, batch = ({"key": key, "operator": "Exists"} for key in ("spot", "batch"))
    one = {"containers": [asks(cpu=1)], "tolerations": [spot, batch, {"key": "spot", "value": "yes"}]}
    other = {"containers": [asks(cpu="1000m")], "tolerations": [batch, spot], "volumes": [{"name": "token-x7"}]}
    assert shape(one) is shape(other)


def test_one_spec_is_read_anew_for_each_namespace_and_label():
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    spec = {
        "affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": {"topologyKey": "zone"}}]}},
        "topologySpreadConstraints": [spread | {"matchLabelKeys": ["rev"]}],
    }
    for namespace, revision in (("a", "1"), ("b", "1"), ("b", "2")):
        found = shape(spec, metadata={"namespace": namespace, "labels": {"rev": revision}})
        assert [(weight, term.namespaces) for weight, term in found.preferred_pod_terms] == [(-5, (namespace,))]
        assert found.spread[0].selector[0].values == (revision,)


ERRORS = {
    "a negative request": ({"containers": [{}, asks(cpu=-1)]}, "spec.containers[1].resources.requests[cpu]"),
    "a wrong unit": ({"initContainers": [asks(memory="1GB")]}, "spec.initContainers[0].resources.requests[memory]"),
    "misspelt requests": ({"containers": [{"resources": {"request": {}}}]}, "spec.containers[0].resources.request"),
    "a misspelt affinity": ({"affinity": {"nodeAffinity": {"required": {}}}}, "spec.affinity.nodeAffinity.required"),
    "an empty topology key": (
        {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ""}]}}},
        f"spec.affinity.podAffinity.{REQUIRED}[0].topologyKey",
    ),
    "a skew of nothing": (
        {"topologySpreadConstraints": [{"maxSkew": 0, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]},
        "spec.topologySpreadConstraints[0].maxSkew",
    ),
}


@pytest.mark.parametrize(("spec", "field"), ERRORS.values(), ids=ERRORS)
def test_errors_name_the_field(spec, field):
    with pytest.raises(FieldError) as raised:
        shape(spec)
    assert raised.value.field == field
