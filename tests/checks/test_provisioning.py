import pytest

from bayplan.checks.objects import spec_of
from bayplan.checks.provisioning import requests
from bayplan.checks.provisioning.decisions import Scene, decide, retry_delay
from bayplan.frontends.kueue.check_types import ProvisioningSpec, RetryStrategy
from bayplan.objects.bodies import at, key_of
from tests.support.checks import true
from tests.support.jobs import GPU, flavor, pod_spec

FLAVORS = {"a": flavor("a"), "b": flavor("b")}


def config(**spec):
    return spec_of({"spec": {"provisioningClassName": "queued", **spec}}, ProvisioningSpec)


def workload(*conditions, state="Pending", retries=0, pod_sets=None, name="train"):
    """Each pod set is a flavor and a pod spec."""
    pod_sets = pod_sets or {"main": ("a", pod_spec(4))}
    assignments = [{"name": name, "count": 2, "flavors": {GPU: each[0]}} for name, each in pod_sets.items()]
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": name, "namespace": "ml", "uid": "w"},
        "spec": {"podSets": [{"name": n, "count": 3, "template": {"spec": each[1]}} for n, each in pod_sets.items()]},
        "status": {
            "conditions": true("QuotaReserved", *conditions),
            "admission": {"podSetAssignments": assignments},
            "admissionChecks": [{"name": "check", "state": state, "retryCount": retries, "message": ""}, BUDGET],
        },
    }


BUDGET = {"name": "budget", "state": "Pending"}


def request(*conditions, attempt=1, of=None, **spec):
    of = of or workload()
    name = requests.request_name(of, "check", attempt)
    made = requests.new_request(of, name, requests.parts_of(of, config(), FLAVORS), config(**spec))
    made["metadata"]["uid"] = "r"
    return made | {"status": {"conditions": true(*conditions)}}


def outcome(workload, found=(), spec=None, templates=()):
    """The check's new state, and the other writes."""
    scene = Scene(workload, found, {"check": spec or config()}, FLAVORS, {key_of(t): t for t in templates}, 0)
    state, others = None, []
    for write in decide(scene).writes:
        if write.kind.name == "Workload":
            entry, other = write.fields["status"]["admissionChecks"]
            assert other == BUDGET
            state = f"{entry['state']}: {entry['message']}"
        else:
            others.append(f"{write.verb} {write.target['metadata']['name']}")
    return state, others


DELETED, TEMPLATE = "delete train-check-1", "create ppt-train-check-1-main"
ON_B = workload(pod_sets={"main": ("b", pod_spec(4))})
CASES = {
    "the autoscaler has said nothing": (workload(), request(), None, []),
    "the nodes are there": (workload(), request("Provisioned"), "Ready: It is Provisioned", []),
    "it failed": (workload(), request("Failed"), "Retry: Retrying after failure: It is Failed", []),
    "the last try failed": (workload(retries=3), request("Failed", attempt=4), "Rejected: It is Failed", []),
    "an earlier try failed": (workload(retries=1), request("Failed"), None, ["create ppt-train-check-2-main", DELETED]),
    "the booking expired before admission": (
        workload(state="Ready"),
        request("Provisioned", "BookingExpired"),
        "Retry: Retrying after booking expired: It is BookingExpired",
        [],
    ),
    "the booking expired while it runs": (workload("Admitted", state="Ready"), request("BookingExpired"), None, []),
    "the nodes were taken back": (
        workload("Admitted", state="Ready"),
        request("Provisioned", "CapacityRevoked"),
        "Rejected: It is CapacityRevoked",
        [],
    ),
    "the scheduler has yet to see the retry": (workload(state="Retry"), request("Failed"), None, []),
    "the class was changed": (workload(), request(provisioningClassName="old"), None, [DELETED]),
    "the class was changed while it runs": (workload(state="Ready"), request(provisioningClassName="old"), None, []),
    "it was made for another flavor": (workload(), request("Provisioned", of=ON_B), None, [DELETED]),
    "the job was evicted": (workload("Evicted"), request(), None, [DELETED]),
    "the job finished": (workload("Finished"), request(), None, [DELETED]),
    "the Workload is gone": (None, request(), None, [DELETED]),
}


@pytest.mark.parametrize(("workload", "found", "state", "writes"), CASES.values(), ids=CASES)
def test_what_a_request_leads_to(workload, found, state, writes):
    assert outcome(workload, [found]) == (state, writes)


def test_a_request_waits_for_templates_of_this_reservation():
    def template(of):
        return requests.new_template(of, "train-check-1", *requests.parts_of(of, config(), FLAVORS))

    assert outcome(workload()) == (None, [TEMPLATE])
    assert outcome(workload(), templates=[template(ON_B)]) == (None, ["delete ppt-train-check-1-main"])
    assert outcome(workload(), templates=[template(workload())]) == (None, ["create train-check-1"])


def test_a_job_that_needs_no_managed_resource_needs_no_request():
    spec = config(managedResources=["example.com/tpu"])
    assert outcome(workload(), spec=spec) == ("Ready: the provisioning request is not needed", [])


def test_an_inactive_check_says_why():
    assert outcome(workload(), spec="no config") == ("Pending: the check is not active: no config", [])


def test_a_request_with_a_shortened_name_is_recognised():
    long = workload(name="x" * 250, retries=1)
    found = request("Provisioned", attempt=2, of=long)
    assert len(found["metadata"]["name"]) == 253
    assert outcome(long, [found]) == ("Ready: It is Provisioned", [])


@pytest.mark.parametrize(
    ("policy", "counts"),
    [(None, [2, 2, 2, 2]), ("IdenticalPodTemplates", [4, 2, 2]), ("IdenticalWorkloadSchedulingRequirements", [6, 2])],
)
def test_merged_pod_sets_all_consume_the_request(policy, counts):
    pod_sets = {
        "leader": ("a", pod_spec(4)),
        "twin": ("a", pod_spec(4)),
        "alike": ("a", pod_spec(4, restartPolicy="OnFailure")),
        "elsewhere": ("b", pod_spec(4)),
    }
    spec = config(podSetMergePolicy=policy)
    parts = requests.parts_of(workload(pod_sets=pod_sets), spec, FLAVORS)
    assert [part.count for part in parts] == counts
    assert at(parts[-1].template, "spec", "nodeSelector") == {"pool": "b"}
    assert [update["name"] for update in requests.pod_set_updates(request(), parts, spec)] == list(pod_sets)


def test_the_delay_doubles_up_to_its_limit():
    assert [retry_delay(RetryStrategy(), retries) for retries in (0, 1, 4, 5, 1000)] == [60, 120, 960, 1800, 1800]
