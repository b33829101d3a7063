"""What the install refuses and grants as Kueue's does. No bayplan runs here, so none of it can depend on one."""

import json
import uuid
from contextlib import suppress

import pytest

from bayplan.frontends.kueue import labels
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.merging import merged
from bayplan.objects.reviews import ACCESS_REVIEW
from bayplan.sandbox.errors import SandboxError
from tests.support.controlplane import ApiError, ControlPlane, wait_until
from tests.support.helm import helm
from tests.support.scheduler import bayplan

NOW = "2026-01-01T00:00:00Z"
BAYPLAN = "system:serviceaccount:bayplan-system:bayplan"
OWNER = {"apiVersion": "example.com/v1", "kind": "Run", "name": "run", "uid": "1"}


def pod_set(name="main", count=2, requests=None, marks=None, **more):
    container = {"name": "c", "image": "none", "resources": {"requests": requests or {"cpu": "1"}}}
    template = {"metadata": {"labels": marks or {}}, "spec": {"containers": [container]}}
    return {"name": name, "count": count, "template": template, **more}


def sets(*pod_sets):
    return {"spec": {"podSets": list(pod_sets)}}


def priority_class(name="high", group="kueue.x-k8s.io", kind="WorkloadPriorityClass"):
    return {"spec": {"priority": 1, "priorityClassRef": {"group": group, "kind": kind, "name": name}}}


def pod_class(name):
    return priority_class(name, "scheduling.k8s.io", "PriorityClass")


def admission(queue="team", **assignment):
    return {"status": {"admission": {"clusterQueue": queue, "podSetAssignments": [{"count": 2} | assignment]}}}


def conditions(status):
    each = {"status": status, "reason": "Test", "message": "", "lastTransitionTime": NOW}
    return {"status": {"conditions": [each | {"type": name} for name in ("QuotaReserved", "Admitted")]}}


def check(state="Ready", **update):
    return {
        "status": {"admissionChecks": [{"name": "c", "state": state, "podSetUpdates": [{"name": "main"} | update]}]}
    }


def reclaimable(count, name="main"):
    return {"status": {"reclaimablePods": [{"name": name, "count": count}]}}


def gates(text):
    return {"metadata": {"annotations": {labels.GATED_BY: text}}}


def racks(domains, *roots):
    values = [{"individual": {"roots": roots}}]
    slices = [{"domainCount": domains, "podCounts": {"universal": 1}, "valuesPerLevel": values}]
    return admission(topologyAssignment={"levels": ["rack"], "slices": slices})


ADMIT = merged(admission(), conditions("True"))
RELEASE = merged(conditions("False"), {"status": {"admission": None}})
NOMINATE = {"status": {"nominatedClusterNames": ["east"]}}
ELASTIC = {"metadata": {"annotations": {labels.ELASTIC: "true"}}}
NEGATIVE = sets(pod_set(requests={"cpu": "-1"}))


def play(plane, first, *edits):
    """Creates a Workload with the first patch, and makes each other in turn. Returns its name."""
    name = f"w-{uuid.uuid4().hex[:8]}"
    body = manifest(kinds.WORKLOAD, name, "default", spec={"queueName": "q", "podSets": [pod_set()]})
    plane.api("POST", kinds.WORKLOAD.path("default"), merged(body, first))
    for each in edits:
        edit(plane, name, each)
    return name


def edit(plane, name, patch):
    return plane.api("PATCH", kinds.WORKLOAD.path("default", name, "status" * ("status" in patch)), patch)


@pytest.fixture(scope="module")
def install():
    return bayplan("manifests", "--external")


@pytest.fixture(scope="module")
def stored_invalid(install):
    """The cluster, and a Workload from before the policy."""
    with ControlPlane() as plane:
        plane.install_crds(bayplan("manifests", "--crds"))
        name = play(plane, NEGATIVE | {"metadata": {"finalizers": ["example.com/keep"]}})
        plane.install_crds(install)
        plane.start_controller_manager("clusterrole-aggregation")

        def refuses():
            with suppress(ApiError):
                return not play(plane, NEGATIVE)
            return True

        wait_until(refuses, "the policy to take effect")
        yield plane, name


@pytest.fixture
def plane(stored_invalid):
    return stored_invalid[0]


REFUSED = {
    "a negative request": ([NEGATIVE], "not negative"),
    "a negative limit of the whole pod": (
        [sets(merged(pod_set(), {"template": {"spec": {"resources": {"limits": {"memory": -1}}}}}))],
        "not negative",
    ),
    "a request that is no quantity": ([sets(pod_set(requests={"cpu": "many"}))], "must be quantities"),
    "a request for pods": ([sets(pod_set(requests={"pods": 1}))], "reserved"),
    "a bad name": ([sets(pod_set("Main"))], "podSets.name"),
    "a bad label": ([sets(pod_set(marks={"a": "b c"}))], "invalid label"),
    "a minimum above the count": ([sets(pod_set(minCount=3))], "above the count"),
    "two minimums": ([sets(pod_set("a", minCount=1), pod_set("b", minCount=1))], "at most one"),
    "a minimum in an elastic job": ([ELASTIC | sets(pod_set(minCount=1))], "elastic"),
    "a slice with no topology": ([sets(pod_set(topologyRequest={"podSetSliceSize": 2}))], "a slice needs"),
    "a class of the wrong group": ([priority_class(group="scheduling.k8s.io")], "must name a"),
    "a class with no priority": ([merged(priority_class(), {"spec": {"priority": None}})], "needs spec.priority"),
    "more pods once admitted": ([{}, ADMIT, sets(pod_set(count=50))], "podSets: is immutable"),
    "larger pods once admitted": ([{}, ADMIT, sets(pod_set(requests={"cpu": 9}))], "podSets: is immutable"),
    "another pod set once admitted": ([{}, ADMIT, sets(pod_set(), pod_set("b"))], "podSets: is immutable"),
    "another queue once admitted": ([{}, ADMIT, {"spec": {"queueName": "other"}}], "queueName is immutable"),
    "no queue once admitted": ([{}, ADMIT, {"spec": {"queueName": None}}], "queueName is immutable"),
    "a limit once admitted": ([{}, ADMIT, {"spec": {"maximumExecutionTimeSeconds": 9}}], "Seconds is immutable"),
    "a first class once admitted": ([{}, ADMIT, priority_class()], "priorityClassRef: is immutable"),
    "another pod class once admitted": ([pod_class("a"), ADMIT, pod_class("b")], "priorityClassRef: is immutable"),
    "a later gate": ([gates("a.io/x"), gates("a.io/x,a.io/y")], "only be removed"),
    "quota with no admission": ([{}, conditions("True")], "must be set"),
    "an admission of another pod set": ([{}, ADMIT | merged(ADMIT, admission(name="b"))], "each pod set"),
    "a moved admission": ([{}, ADMIT, admission("other")], "admission: is immutable"),
    "a smaller charge": ([{}, ADMIT, admission(count=1)], "admission: is immutable"),
    "an unknown delay": ([{}, ADMIT, admission(delayedTopologyRequest="Soon")], "Pending or Ready"),
    "too few racks": ([{}, ADMIT, racks(2, "r1")], "each level and domain"),
    "an update of another pod set": ([{}, check(name="b")], "must name pod sets"),
    "an update with a bad selector": ([{}, check(nodeSelector={"a b": "c"})], "invalid label"),
    "another update once ready": ([{}, check(), check(labels={"a": "b"})], "while the check is Ready"),
    "more reclaimed than there are": ([{}, reclaimable(3)], "at most their counts"),
    "reclaimed pods taken back": ([{}, ADMIT, reclaimable(2), reclaimable(1)], "cannot go down"),
    "a cluster that was not nominated": ([{}, {"status": {"clusterName": "west"}}], "nominatedClusterNames"),
}


@pytest.mark.parametrize(("steps", "message"), REFUSED.values(), ids=REFUSED)
def test_a_workload_is_refused(plane, steps, message):
    *before, last = steps
    name = before and play(plane, *before)
    with pytest.raises(ApiError, match=message):
        edit(plane, name, last) if name else play(plane, last)


ALLOWED = {
    "amounts in any spelling": [sets(pod_set(requests={"cpu": 0.5, "memory": 10**12, "a.io/b": "0", "c.io/d": "1Ki"}))],
    "any edit while it waits": [{}, sets(pod_set(count=50)), {"spec": {"queueName": "other"}}, priority_class()],
    "any edit once released": [{}, ADMIT, reclaimable(2), merged(RELEASE, reclaimable(0)), sets(pod_set(count=50))],
    "fewer pods once admitted": [ELASTIC, ADMIT, reclaimable(2), sets(pod_set(count=1)), reclaimable(1)],
    "another priority once admitted": [priority_class(), ADMIT, priority_class("low"), {"spec": {"priority": 7}}],
    "deactivation": [pod_class("a"), ADMIT, {"spec": {"active": False}}],
    "racks that come later": [{}, ADMIT, racks(2, "r1", "r2")],
    "a check that changes its mind": [{}, check("Pending"), check(labels={"a.io/b": "c"}), check("Retry")],
    "gates that go": [gates("a.io/x, a.io/y"), gates("a.io/y"), gates(None)],
    "a nominated cluster": [{}, NOMINATE, {"status": {"clusterName": "east", "nominatedClusterNames": None}}],
}


@pytest.mark.parametrize("steps", ALLOWED.values(), ids=ALLOWED)
def test_a_workload_is_stored(plane, steps):
    stored = plane.api("GET", kinds.WORKLOAD.path("default", play(plane, *steps)))
    assert stored["spec"]["podSets"]


def test_only_a_scheduler_resizes_a_jobs_workload(plane):
    name = play(plane, {"metadata": {"ownerReferences": [OWNER]}}, ADMIT)

    def resize(count, *flags):
        patch = json.dumps(sets(pod_set(count=count)))
        return plane.kubectl("patch", "workload", name, "--type=merge", "--patch", patch, *flags)

    with pytest.raises(SandboxError, match="podSets: is immutable"):
        resize(3)
    assert "patched" in resize(4, f"--as={BAYPLAN}", "--as-group=system:masters")  # kubectl must also get it
    assert edit(plane, name, sets(pod_set(count=5)))["spec"]["podSets"][0]["count"] == 5  # under an admin's kubeconfig


def test_a_workload_that_was_stored_invalid_can_end(stored_invalid):
    plane, name = stored_invalid
    edit(plane, name, {"spec": {"active": False}})
    edit(plane, name, conditions("False"))
    plane.api("DELETE", kinds.WORKLOAD.path("default", name))
    edit(plane, name, {"metadata": {"finalizers": None}})
    assert name not in plane.kubectl("get", "workloads", "-o=name")


def test_a_flavor_keeps_its_topology(plane):
    spec = {"nodeLabels": {"pool": "a"}}
    plane.api("POST", kinds.RESOURCE_FLAVOR.path(), manifest(kinds.RESOURCE_FLAVOR, "racked", spec=spec))
    path = kinds.RESOURCE_FLAVOR.path(name="racked")
    plane.api("PATCH", path, {"spec": {"nodeLabels": {"pool": "b"}, "topologyName": "racks"}})
    plane.api("PATCH", path, {"spec": {"nodeTaints": [{"key": "a", "effect": "NoSchedule"}]}})
    plane.api("PATCH", path, {"spec": {"nodeLabels": {"pool": "c"}, "tolerations": [{"key": "a"}]}})
    with pytest.raises(ApiError, match="topologyName cannot be changed"):
        plane.api("PATCH", path, {"spec": {"topologyName": None}})


def test_a_topology_changes_its_levels_only_above_hosts(plane):
    def levels(*labels):
        return {"levels": [{"nodeLabel": each} for each in labels]}

    host, path = "kubernetes.io/hostname", kinds.TOPOLOGY.path(name="edited")
    plane.api("POST", kinds.TOPOLOGY.path(), manifest(kinds.TOPOLOGY, "edited", spec=levels("rack", host)))
    plane.api("PATCH", path, {"spec": levels("block", "rack", host)})
    with pytest.raises(ApiError, match="only while the last level"):
        plane.api("PATCH", path, {"spec": levels("block", "rack")})


def test_checks_and_their_settings_are_validated(plane):
    parameters = {"apiGroup": "example.com", "kind": "Config", "name": "one"}

    def attempt(kind, **spec):
        return plane.api("POST", kind.path() + "?dryRun=All", manifest(kind, "a", spec=spec))

    assert attempt(kinds.ADMISSION_CHECK, controllerName="c", parameters=parameters)
    for field in parameters:
        with pytest.raises(ApiError, match=f"parameters.{field}"):
            attempt(kinds.ADMISSION_CHECK, controllerName="c", parameters=parameters | {field: "a/b"})
    assert attempt(kinds.MULTIKUEUE_CONFIG, clusters=["west", "east"])
    with pytest.raises(ApiError, match="must be unique"):
        attempt(kinds.MULTIKUEUE_CONFIG, clusters=["east", "east"])


def may(plane, user, act):
    verb, what = act.split()
    asked = dict(zip(("group", "resource", "subresource"), what.split("/"), strict=False))
    spec = {"user": user, "resourceAttributes": asked | {"verb": verb, "namespace": "default"}}
    return plane.api("POST", ACCESS_REVIEW.path(), {"spec": spec})["status"]["allowed"]


def test_kueues_roles_grant_what_kueues_do(plane):
    for audience in ("user", "admin"):
        plane.kubectl(
            "create", "rolebinding", audience, f"--clusterrole=kueue-batch-{audience}-role", f"--user={audience}"
        )
        wait_until(lambda: may(plane, audience, "list kueue.x-k8s.io/localqueues"))  # noqa: B023
    rights = {
        "create batch/jobs": (True, True),
        "get visibility.kueue.x-k8s.io/localqueues/pendingworkloads": (True, True),
        "patch kueue.x-k8s.io/workloads": (False, True),
        "create kueue.x-k8s.io/localqueues": (False, True),
        "patch kueue.x-k8s.io/workloads/status": (False, False),
        "get /pods/log": (False, False),
    }
    assert {act: (may(plane, "user", act), may(plane, "admin", act)) for act in rights} == rights


def test_an_installed_kueue_keeps_its_roles(plane, install, tmp_path):
    name, label = "kueue-batch-user-role", {"rbac.kueue.x-k8s.io/batch-user": "true"}
    rule = {"apiGroups": ["example.com"], "resources": ["runs"], "verbs": ["get"]}
    role = manifest(kinds.CLUSTER_ROLE, name, aggregationRule={"clusterRoleSelectors": [{"matchLabels": label}]})
    source = merged(
        manifest(kinds.CLUSTER_ROLE, "kueue-run-viewer-role", rules=[rule]), {"metadata": {"labels": label}}
    )
    theirs = "\n".join(map(json.dumps, (role, source)))
    plane.kubectl("apply", "--server-side", "--field-manager=kueue-installer", "-f", "-", stdin=theirs)
    wait_until(lambda: rule in plane.api("GET", kinds.CLUSTER_ROLE.path(name=name))["rules"])
    plane.kubectl("apply", "--server-side", "-f", "-", stdin=install)

    bayplan("manifests", "--chart", tmp_path)
    made = helm("template", tmp_path, "--dry-run=server", "--take-ownership", f"--kubeconfig={plane.kubeconfig}")
    assert "name: bayplan-batch-user" in made.stdout, made.stderr
    assert name not in made.stdout

    bayplan("uninstall", "--apply", "--kubeconfig", plane.kubeconfig)
    wait_until(lambda: plane.api("GET", kinds.CLUSTER_ROLE.path(name=name))["rules"] == [rule])
