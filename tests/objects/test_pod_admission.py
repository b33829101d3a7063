"""Each template is put to the real API server, which must accept it exactly if we say that it would."""

import msgspec
import pytest

from bayplan.model.workload import PodSet, Workload
from bayplan.objects import kinds
from bayplan.objects.defaulting import Defaults
from bayplan.objects.meta import decode
from bayplan.objects.pod_admission.limit_ranges import LimitRangeObject
from bayplan.objects.pod_admission.resource_quotas import read_resource_quota
from bayplan.objects.pods import REQUIRED
from bayplan.scheduler.fit.namespace_quotas import NamespaceQuotas, NamespaceUsage
from tests.support.controlplane import ApiError, wait_until

GPU, PAGES, URGENT = "nvidia.com/gpu", "hugepages-2Mi", "system-node-critical"


def box(requests=None, limits=None, name="main", **more):
    return {"name": name, "image": "app", "resources": {"requests": requests or {}, "limits": limits or {}}, **more}


def one(requests=None, limits=None, **spec):
    return {"containers": [box(requests, limits)], **spec}


def cpu(request, limit, **spec):
    return one({"cpu": request}, {"cpu": limit}, **spec)


SPECS = {
    "nothing": one(),
    "zeros": cpu(0, 0),
    "small": cpu("100m", "200m"),
    "two": cpu(2, 2),
    "bursting": cpu(1, 3),
    "only a request": one({"cpu": 3}),
    "only a limit": one(None, {"cpu": 1, "memory": "2Gi", "ephemeral-storage": "2Gi"}),
    "above its limit": cpu(2, 1),
    "one of two has limits": {"containers": [box(None, {"cpu": 1}), box(name="other")]},
    "a large init container": cpu(1, 1, initContainers=[box(None, {"cpu": 3}, "init")]),
    "a small init container": cpu(2, 2, initContainers=[box(None, {"cpu": 1}, "init")]),
    "a sidecar": cpu(2, 2, initContainers=[box(None, {"cpu": 1}, "side", restartPolicy="Always")]),
    "pod-level": one(resources={"limits": {"cpu": 2}}),
    "large at pod level": one({"cpu": 1}, resources={"requests": {"cpu": 3}, "limits": {"cpu": 3}}),
    "only memory at pod level": one({"cpu": 1}, resources={"requests": {"memory": "1Gi"}}),
    "empty at pod level": cpu(1, 1, resources={}),
    "a pod below its requests": one({"cpu": 2}, resources={"requests": {"cpu": 1}}),
    "a pod below its limits": cpu(1, 3, resources={"limits": {"cpu": 2}}),
    "a pod's device": one(resources={"limits": {GPU: 1}}),
    "a device": one(None, {GPU: 1}),
    "two devices": one(None, {GPU: "2000m", "cpu": 1}),
    "half a device": one(None, {GPU: "0.5"}),
    "a device with no limit": one({GPU: 1}),
    "an overcommitted device": one({GPU: 1}, {GPU: 2}),
    "no domain": one(None, {"gpu": 1}),
    "a space": one(None, {"nvidia.com/a gpu": 1}),
    "half of a native resource": one({"kubernetes.io/batch": "0.5"}),
    "pages": one(None, {PAGES: "4Mi", "cpu": 1}),
    "half a page": one(None, {PAGES: "3Mi", "cpu": 1}),
    "pages alone": one(None, {PAGES: "2Mi"}),
    "a deadline": cpu(1, 1, activeDeadlineSeconds=5),
    "a class": cpu(1, 1, priorityClassName=URGENT),
    "far affinity": one(affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": "a", "namespaceSelector": {}}]}}),
}


def scoped(operator, *values):
    rule = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [rule]}}


QUOTAS = {
    "cpu": {"hard": {"cpu": "2"}},
    "limits": {"hard": {"limits.cpu": "2"}},
    "others": {"hard": {f"requests.{GPU}": "1", PAGES: "2Mi", "limits.ephemeral-storage": "1Gi", "services": "0"}},
    "limits-of-devices": {"hard": {f"limits.{GPU}": "0", GPU: "0"}},
    **{
        scope.lower(): {"hard": {"pods": "0"}, "scopes": [scope]}
        for scope in ("BestEffort", "NotTerminating", "CrossNamespacePodAffinity")
    },
    "in-class": scoped("In", URGENT),
    "not-in-class": scoped("NotIn", URGENT),
}
RANGES = {
    "none": None,
    "max": {"type": "Container", "max": {"cpu": "2"}},
    "min": {"type": "Container", "min": {"cpu": "1500m"}},
    "ratio": {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
    "device-default": {"type": "Container", "default": {GPU: "1", "cpu": "1"}},
    "pod-max": {"type": "Pod", "max": {"cpu": "2"}},
    "pod-min": {"type": "Pod", "min": {"cpu": "2"}},
    "pod-ratio": {"type": "Pod", "maxLimitRequestRatio": {"cpu": "2"}},
}


def predicted(spec, namespace, defaults, quotas):
    pod, _ = defaults.template(msgspec.json.encode({"spec": spec}), namespace)
    return not quotas.refusals(Workload("w", "w", (PodSet("main", pod),), local_queue="queue"), [1])


def compare(plane, namespace, defaults, quotas):
    def accepted(spec):
        try:
            plane.api("POST", kinds.POD.path(namespace) + "?dryRun=All", {"metadata": {"name": "p"}, "spec": spec})
        except ApiError:
            return False
        return True

    ours = {name: predicted(spec, namespace, defaults, quotas) for name, spec in SPECS.items()}
    # Admission hears of a new object a moment after it is stored.
    refused = [
        spec for name, spec in SPECS.items() if not ours[name] and predicted(spec, "", Defaults(), NamespaceQuotas())
    ]
    wait_until(lambda: not refused or not all(map(accepted, refused)))
    assert ours == {name: accepted(spec) for name, spec in SPECS.items()}


def new_namespace(plane, name):
    return plane.api("POST", kinds.NAMESPACE.path(), {"metadata": {"name": name}})["metadata"]["name"]


@pytest.mark.parametrize("name", RANGES)
def test_a_limit_range_refuses_what_the_api_server_does(name, control_plane):
    namespace, defaults = new_namespace(control_plane, f"range-{name}"), Defaults()
    if RANGES[name]:
        body = {"metadata": {"name": "r", "namespace": namespace}, "spec": {"limits": [RANGES[name]]}}
        control_plane.api("POST", kinds.LIMIT_RANGE.path(namespace), body)
        defaults.limit_ranges["r"] = decode(msgspec.json.encode(body), LimitRangeObject)
    compare(control_plane, namespace, defaults, NamespaceQuotas())


@pytest.mark.parametrize("name", QUOTAS)
def test_a_resource_quota_refuses_what_the_api_server_does(name, control_plane):
    namespace, hard = new_namespace(control_plane, f"quota-{name}"), QUOTAS[name]["hard"]
    body = {"metadata": {"name": "q"}, "spec": QUOTAS[name]}
    stored = control_plane.api("POST", kinds.RESOURCE_QUOTA.path(namespace), body)
    stored |= {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}, "metadata": {"name": "q"}}
    stored = control_plane.api("PUT", kinds.RESOURCE_QUOTA.path(namespace, "q") + "/status", stored)
    quotas = NamespaceQuotas()
    quotas.namespaces[namespace] = NamespaceUsage()
    quotas.namespaces[namespace].set_quota("q", read_resource_quota(msgspec.json.encode(stored)))
    compare(control_plane, namespace, Defaults(), quotas)
