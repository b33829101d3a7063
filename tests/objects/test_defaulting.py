import copy

import msgspec
import pytest

from bayplan.objects import kinds
from bayplan.objects.defaulting import (
    Defaults,
    LimitRangeObject,
    MissingReference,
    PriorityClassObject,
    RuntimeClassObject,
)
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import decode
from bayplan.objects.pods import PREFERRED, REQUIRED, PodObject
from bayplan.objects.shapes import pod_of
from tests.support.controlplane import ApiError, wait_until

RANGED = "defaulting-ranged"
SANDBOX = {
    "metadata": {"name": "defaulting-sandbox"},
    "handler": "sandbox",
    "overhead": {"podFixed": {"cpu": "250m"}},
    "scheduling": {"nodeSelector": {"sandbox": "yes"}, "tolerations": [{"key": "sandbox", "operator": "Exists"}]},
}
PATIENT = {"metadata": {"name": "defaulting-patient"}, "value": 50, "preemptionPolicy": "Never"}
LIMITS = {
    "metadata": {"name": "limits", "namespace": RANGED},
    "spec": {
        "limits": [
            {
                "type": "Container",
                "max": {"cpu": "4"},
                "default": {"memory": "2Gi"},
                "defaultRequest": {"memory": "1Gi"},
                "min": {"ephemeral-storage": "1Mi"},
            }
        ]
    },
}


def typed(manifest, into):
    return decode(msgspec.json.encode(manifest), into)


@pytest.fixture
def defaults():
    known = Defaults()
    known.runtime_classes["defaulting-sandbox"] = typed(SANDBOX, RuntimeClassObject)
    known.priority_classes["defaulting-patient"] = typed(PATIENT, PriorityClassObject)
    known.limit_ranges[f"{RANGED}/limits"] = typed(LIMITS, LimitRangeObject)
    return known


def container(name="main", **resources):
    return {"name": name, "image": "app", "resources": resources}


def manifest(namespace="default", **spec):
    metadata = {"name": "a", "namespace": namespace, "labels": {"app": "web", "rev": "2"}}
    return {"metadata": metadata, "spec": {"containers": [container()], **spec}}


def outcome(pod):
    found = typed(pod, PodObject)
    spec = found.spec
    return pod_of(found), spec.priority, spec.priority_class_name, spec.preemption_policy, spec.scheduler_name


@pytest.fixture(scope="module")
def stored(control_plane):
    """What the API server would store for a pod."""

    def dry_run(pod):
        return control_plane.api("POST", kinds.POD.path(pod["metadata"]["namespace"]) + "?dryRun=All", pod)

    def admission_has_seen_them():
        try:
            pod = dry_run(
                manifest(RANGED, runtimeClassName="defaulting-sandbox", priorityClassName="defaulting-patient")
            )
        except ApiError:
            return False
        return pod["spec"]["containers"][0]["resources"]

    control_plane.api("POST", kinds.NAMESPACE.path(), {"metadata": {"name": RANGED}})
    made = (
        (kinds.RUNTIME_CLASS, "", SANDBOX),
        (kinds.PRIORITY_CLASS, "", PATIENT),
        (kinds.LIMIT_RANGE, RANGED, LIMITS),
    )
    for kind, namespace, body in made:
        control_plane.api("POST", kind.path(namespace), body)
    wait_until(admission_has_seen_them)
    yield dry_run
    for kind, namespace, body in made:
        control_plane.api("DELETE", kind.path(namespace, body["metadata"]["name"]))


TERM = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["rev", "absent"], "mismatchLabelKeys": ["app"]}
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["rev"]}
PAGES = {"cpu": 1, "hugepages-2Mi": "4Mi"}
PODS = {
    "nothing set": manifest(),
    "a limit fills a missing request": manifest(containers=[container(limits={"cpu": 2, "memory": "1Gi"})]),
    "but not a zero": manifest(initContainers=[container("init", limits={"cpu": 2}, requests={"cpu": 0})]),
    "a pod's limit alone": manifest(resources={"limits": {"cpu": 4}}),
    "a pod's limit and a container's request": manifest(
        resources={"limits": {"cpu": 4, "memory": "1Gi"}}, containers=[container(requests={"cpu": "1500m"})]
    ),
    "a pod's limit of huge pages": manifest(
        resources={"limits": {"cpu": 4, "hugepages-2Mi": "8Mi"}}, containers=[container(limits=PAGES)]
    ),
    "a container's huge pages": manifest(resources={"requests": {"cpu": 4}}, containers=[container(limits=PAGES)]),
    "the host's network": manifest(hostNetwork=True, containers=[container() | {"ports": [{"containerPort": 80}]}]),
    "its own not-ready toleration": manifest(tolerations=[{"key": "node.kubernetes.io/not-ready", "value": "x"}]),
    "a runtime class": manifest(
        runtimeClassName="defaulting-sandbox", nodeSelector={"a": "b"}, tolerations=[{"key": "sandbox", "value": "x"}]
    ),
    "a priority class": manifest(priorityClassName="defaulting-patient", schedulerName="bayplan"),
    "a system priority class": manifest(priorityClassName="system-node-critical"),
    "a limit range": manifest(RANGED, initContainers=[container("init")]),
    "a limit range yields to the pod's own limit": manifest(RANGED, containers=[container(limits={"memory": "3Gi"})]),
    "a limit range under a pod's limit": manifest(RANGED, resources={"limits": {"memory": "8Gi"}}),
    "label keys in affinities": manifest(
        affinity={
            "podAffinity": {REQUIRED: [TERM]},
            "podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": TERM}]},
        }
    ),
    "label keys in a spread": manifest(topologySpreadConstraints=[SPREAD | {"labelSelector": {}}]),
}


@pytest.mark.parametrize("given", PODS.values(), ids=PODS)
def test_a_pod_becomes_what_the_api_server_makes_of_it(given, defaults, stored):
    real = stored(given)
    before, ours = copy.deepcopy(given), dict(given)
    defaults.apply(ours)
    assert outcome(ours) == outcome(real)
    assert defaults.template(msgspec.json.encode(given), given["metadata"]["namespace"])[0] == outcome(real)[0]
    assert given == before

    for finished in (real, ours):
        for known in (defaults, Defaults()):
            again = copy.deepcopy(finished)
            known.apply(again)
            assert again == finished


def test_a_running_pod_ignores_a_later_limit_range(defaults):
    pod = manifest(RANGED, priority=0)
    pod["metadata"]["uid"] = "1"
    defaults.apply(pod)
    assert outcome(pod)[0].shape.requests == ()


def test_the_lowest_global_default_gives_the_priority(defaults):
    assert defaults.priority("") == 0
    for name, value in (("a", 20), ("b", 10)):
        found = {"metadata": {"name": name}, "value": value, "globalDefault": True}
        defaults.priority_classes[name] = typed(found, PriorityClassObject)
    pod = manifest()
    defaults.apply(pod)
    assert (defaults.priority(""), pod["spec"]["priority"], pod["spec"]["priorityClassName"]) == (10, 10, "b")


@pytest.mark.parametrize(
    ("field", "kind"), [("runtimeClassName", "RuntimeClass"), ("priorityClassName", "PriorityClass")]
)
def test_a_missing_class_is_named_and_changes_nothing(field, kind, defaults):
    pod = manifest(RANGED, **{field: "other"})
    with pytest.raises(MissingReference) as raised:
        defaults.apply(pod)
    assert (raised.value.what, pod) == (f"{kind} other", manifest(RANGED, **{field: "other"}))


ERRORS = {
    "a spec that is a list": ({"spec": []}, "spec"),
    "a container that is a word": (manifest(containers=["app"]), "spec.containers[0]"),
    "limits that are a number": (manifest(containers=[container(limits=2)]), "spec.containers[0].resources.limits"),
    "a pod's limit that is no quantity": (manifest(resources={"limits": {"cpu": "x"}}), "spec.resources.limits[cpu]"),
    "a selector against the runtime class": (
        manifest(runtimeClassName="defaulting-sandbox", nodeSelector={"sandbox": "no"}),
        "spec.nodeSelector[sandbox]",
    ),
}


@pytest.mark.parametrize(("pod", "field"), ERRORS.values(), ids=ERRORS)
def test_errors_name_the_field(pod, field, defaults):
    with pytest.raises(FieldError) as of_pod:
        defaults.apply(pod)
    with pytest.raises(FieldError) as of_template:
        defaults.template(msgspec.json.encode(pod), "default")
    assert of_pod.value.field == of_template.value.field == field


@pytest.mark.parametrize(
    ("given", "into", "field"),
    [
        ({"overhead": {"podFixed": {"cpu": "-1"}}}, RuntimeClassObject, "overhead.podFixed[cpu]"),
        ({"spec": {"limits": [{"max": {"memory": "1GB"}}]}}, LimitRangeObject, "spec.limits[0].max[memory]"),
    ],
)
def test_a_bad_class_or_range_is_refused_when_it_is_read(given, into, field):
    with pytest.raises(FieldError) as raised:
        typed(given, into)
    assert raised.value.field == field
