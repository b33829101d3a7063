import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.frontends.kueue.v1beta1 import upgrade
from bayplan.install.crds import custom_resource_definitions
from bayplan.objects.documents import parse_documents, read_documents
from tests.support import queues
from tests.support.controlplane import ApiError, ControlPlane, wait_until
from tests.support.queues import V1BETA2, cpu_groups, manifest

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="Kueue's files are not beside the checkout")
OURS = {crd["spec"]["names"]["kind"]: crd["spec"] for crd in custom_resource_definitions()}
del OURS["NodeResourceTopology"], OURS["Reservation"], OURS["QueueReport"], OURS["NodeReport"]  # not Kueue's
NOW = "2026-01-01T00:00:00Z"
TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", "image": "trainer"}]}}


def printed(*arguments):
    result = CliRunner().invoke(app, ["manifests", *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def plane():
    """Not the shared one, since an install changes the whole cluster."""
    with ControlPlane() as plane:
        plane.install_crds(printed("--external"))
        yield plane


def collection(kind):
    scope = "namespaces/default/" if OURS[kind]["scope"] == "Namespaced" else ""
    return f"/apis/{V1BETA2}/{scope}{OURS[kind]['names']['plural']}"


def as_stored(plane, body, validation="Strict"):
    return plane.api("POST", f"{collection(body['kind'])}?dryRun=All&fieldValidation={validation}", body)


def includes(stored, written):
    if isinstance(written, dict):
        return all(key in stored and includes(stored[key], value) for key, value in written.items())
    if isinstance(written, list):
        return len(stored) == len(written) and all(map(includes, stored, written))
    return stored == written


def test_the_crds_flag_prints_only_crds():
    documents = parse_documents(printed("--crds").encode(), "output")
    assert [document.body for document in documents] == custom_resource_definitions()


def test_a_plain_kubectl_apply_takes_the_install(plane):
    applied = plane.kubectl("apply", "--dry-run=server", "-f", "-", stdin=printed())
    assert len(applied.splitlines()) == len(list(parse_documents(printed().encode(), "output")))


@pytest.mark.parametrize(
    "body",
    [queues.FULL_FLAVOR, queues.FULL_COHORT, queues.FULL_CLUSTER_QUEUE, queues.FULL_LOCAL_QUEUE, queues.PRIORITY_CLASS],
    ids=lambda body: body["kind"],
)
def test_every_field_is_stored_unchanged(plane, body):
    assert as_stored(plane, body) | {"metadata": body["metadata"]} == body


DEFAULTS = {
    "ClusterQueue": (
        {},
        {
            "queueingStrategy": "BestEffortFIFO",
            "stopPolicy": "None",
            "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
            "preemption": {
                "reclaimWithinCohort": "Never",
                "withinClusterQueue": "Never",
                "borrowWithinCohort": {"policy": "Never"},
            },
        },
    ),
    "LocalQueue": ({"fairSharing": {}}, {"fairSharing": {"weight": 1}, "stopPolicy": "None"}),
    "Workload": (
        {"podSets": [{"template": TEMPLATE}]},
        {"active": True, "podSets": [{"name": "main", "count": 1, "template": TEMPLATE}]},
    ),
}


@pytest.mark.parametrize("kind", DEFAULTS)
def test_defaults_are_kueues(plane, kind):
    written, expected = DEFAULTS[kind]
    assert as_stored(plane, manifest(kind, **written))["spec"] == expected


REFUSED = {
    "a misspelt field": ({"queuingStrategy": "StrictFIFO"}, "unknown field"),
    "a misspelt field deep inside": ({"resourceGroups": cpu_groups(lendingLimt=1)}, "lendingLimt"),
    "a misspelt selector": ({"namespaceSelector": {"matchLabel": {}}}, "matchLabel"),
    "a misspelt choice": ({"stopPolicy": "hold"}, "Unsupported value"),
    "a quota that is no quantity": ({"resourceGroups": cpu_groups("4 cores")}, "nominalQuota"),
    "a flavor listed twice": ({"resourceGroups": cpu_groups(flavors=("spot", "spot"))}, "Duplicate value"),
}


@pytest.mark.parametrize(("spec", "message"), REFUSED.values(), ids=REFUSED)
def test_the_api_server_refuses(plane, spec, message):
    with pytest.raises(ApiError, match=message):
        as_stored(plane, manifest("ClusterQueue", **spec))


def test_a_lenient_client_has_its_misspelt_field_pruned(plane):
    assert "cohort" not in as_stored(plane, manifest("ClusterQueue", cohort="company"), "Ignore")["spec"]


def test_kubectl_shows_a_local_queues_counts_and_cannot_move_it(plane):
    plane.api("POST", collection("LocalQueue"), manifest("LocalQueue", name="counted", clusterQueue="gpus"))
    path = f"{collection('LocalQueue')}/counted"
    plane.api("PATCH", f"{path}/status", {"status": {"pendingWorkloads": 3, "admittedWorkloads": 0}})
    table = plane.kubectl("get", "lq", "counted")
    assert " ".join(table.split()) == "NAME CLUSTERQUEUE PENDING WORKLOADS ADMITTED WORKLOADS counted gpus 3 0"
    with pytest.raises(ApiError, match="cannot be changed"):
        plane.api("PATCH", path, {"spec": {"clusterQueue": "other"}})


def test_two_controllers_apply_their_own_conditions_and_checks(plane):
    plane.api("POST", collection("Workload"), manifest("Workload", name="shared", podSets=[{"template": TEMPLATE}]))
    for manager in ("First", "Second"):
        entry = {"message": "", "lastTransitionTime": NOW}
        status = {
            "conditions": [{"type": manager, "status": "True", "reason": "Done", **entry}],
            "admissionChecks": [{"name": manager, "state": "Ready", **entry}],
        }
        body = {"apiVersion": V1BETA2, "kind": "Workload", "metadata": {"name": "shared"}, "status": status}
        flags = ["--server-side", "--subresource=status", f"--field-manager={manager}"]
        plane.kubectl("apply", *flags, "-f", "-", stdin=json.dumps(body))
    status = plane.api("GET", f"{collection('Workload')}/shared")["status"]
    assert [condition["type"] for condition in status["conditions"]] == ["First", "Second"]
    assert [(check["name"], check["state"]) for check in status["admissionChecks"]] == [
        ("First", "Ready"),
        ("Second", "Ready"),
    ]


RIGHTS = {
    "watch nodes": True,
    "list jobs.batch": True,
    "watch cohorts.kueue.x-k8s.io": True,
    "create pods/binding": True,
    "patch jobs.batch/status": True,
    "update workloads.kueue.x-k8s.io/status": True,
    "create events": True,
    "delete pods": True,
    "list events": True,  # for an autoscaler's refusals
    "delete events": False,
    "list secrets": False,
    "create pods": False,
    "delete jobs.batch": False,
    "patch clusterqueues.kueue.x-k8s.io": False,
}


def test_the_service_account_may_do_only_what_the_scheduler_does(plane):
    def allowed(action):
        verb, target = action.split()
        resource, _, subresource = target.partition("/")
        resource, _, group = resource.partition(".")
        attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        spec = {"user": "system:serviceaccount:bayplan-system:bayplan", "resourceAttributes": attributes}
        review = plane.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    wait_until(lambda: allowed("watch nodes"))
    assert {action: allowed(action) for action in RIGHTS} == RIGHTS


def is_kueues(body):
    return body["apiVersion"].startswith("kueue.x-k8s.io/")


@needs_shared
def test_kueues_own_objects_keep_every_field(plane):
    files = [*sorted((SHARED / "kueue-examples").rglob("*.yaml")), SHARED / "kueue-live-dump.yaml"]
    bodies = [upgrade(document.body) for document in read_documents(files) if is_kueues(document.body)]
    assert {body["kind"] for body in bodies} >= {"Workload", "ClusterQueue", "AdmissionCheck", "Topology"}
    for index, body in enumerate(bodies):
        body["metadata"] = {"name": f"example-{index}"}
        stored = plane.api("POST", f"{collection(body['kind'])}?fieldValidation=Strict", body)
        if "status" in body:
            path = f"{collection(body['kind'])}/example-{index}/status?fieldValidation=Strict"
            stored = plane.api("PUT", path, stored | {"status": body["status"]})
        assert includes(stored, body)


def differences(theirs, ours, path):
    """Fields that ours would prune or default differently, and fields that only ours has."""
    if theirs.get("default") != ours.get("default") or theirs.get("type") != ours.get("type"):
        yield path
    is_open = ours.get("x-kubernetes-preserve-unknown-fields")
    their_fields, our_fields = theirs.get("properties", {}), ours.get("properties", {})
    yield from (f"{path}.{name}" for name in our_fields.keys() - their_fields.keys())
    for name, schema in their_fields.items():
        if name in our_fields:
            yield from differences(schema, our_fields[name], f"{path}.{name}")
        elif not is_open and (path or name not in ("apiVersion", "kind", "metadata")):
            yield f"{path}.{name}"
    if "items" in theirs:
        yield from differences(theirs["items"], ours["items"], f"{path}[]")


@needs_shared
@pytest.mark.parametrize("kind", OURS)
def test_names_columns_fields_and_defaults_equal_those_of_kueues_crds(kind):
    ours = OURS[kind]
    (document,) = read_documents([SHARED / "kueue-crds" / f"kueue.x-k8s.io_{ours['names']['plural']}.yaml"])
    theirs = document.body["spec"]
    assert (ours["names"], ours["scope"]) == (theirs["names"], theirs["scope"])
    (their_version,) = (version for version in theirs["versions"] if version["name"] == "v1beta2")
    (our_version,) = ours["versions"]
    assert our_version.get("subresources", {}) == their_version.get("subresources", {})
    columns = [version.get("additionalPrinterColumns", []) for version in (their_version, our_version)]
    assert includes(columns[0], columns[1][: len(columns[0])])  # later releases of Kueue add wide columns
    schemas = (version["schema"]["openAPIV3Schema"] for version in (their_version, our_version))
    assert list(differences(*schemas, "")) == []
