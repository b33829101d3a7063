"""The test plays the autoscaler."""

import json

import pytest

from tests.support.checks import REQUESTS_CRD, check_for, installed, kueue_path, true
from tests.support.jobs import GPU, flavor, job, node, queue
from tests.support.queues import manifest
from tests.support.scheduler import condition, holds

CONFIG = manifest(
    "ProvisioningRequestConfig",
    provisioningClassName="queued.example.com",
    parameters={"zone": "b"},
    retryStrategy={"backoffLimitCount": 1, "backoffBaseSeconds": 1},
    podSetUpdates={"nodeSelector": [{"key": "booking", "valueFromProvisioningClassDetail": "Booking"}]},
)


class Autoscaler:
    def __init__(self, site):
        self._site = site
        self._path = f"/apis/autoscaling.x-k8s.io/v1/namespaces/{site.namespace}/provisioningrequests"

    def requests(self):
        return self._site.plane.api("GET", self._path)["items"]

    def templates(self):
        return self._site.plane.api("GET", f"/api/v1/namespaces/{self._site.namespace}/podtemplates")["items"]

    def until_asked(self, attempt):
        def asked():
            return [each for each in self.requests() if each["metadata"]["name"].endswith(f"-check-{attempt}")]

        return self._site.until(asked)[0]

    def answer(self, request, kind, **status):
        path = f"{self._path}/{request['metadata']['name']}/status"
        self._site.plane.api("PATCH", path, {"status": {"conditions": true(kind), **status}})


@pytest.fixture
def autoscaler(site):
    site.plane.install_crds(json.dumps(REQUESTS_CRD))
    with installed(site.plane, CONFIG, check_for(CONFIG, "provisioning-request")):
        site.create(flavor(), queue(admissionChecksStrategy={"admissionChecks": [{"name": "check"}]}))
        site.scheduler.start()
        site.until(lambda: holds(site.plane.api("GET", kueue_path("AdmissionCheck", "check")), "Active"))
        yield Autoscaler(site)


def test_a_job_gets_nodes_made_for_it(site, autoscaler):
    train = job("train", pods=2)
    train["metadata"]["annotations"] = {"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "600"}
    site.create(train)
    request = autoscaler.until_asked(1)
    (template,) = autoscaler.templates()
    assert request["spec"] == {
        "provisioningClassName": "queued.example.com",
        "parameters": {"zone": "b", "maxRunDurationSeconds": "600"},
        "podSets": [{"count": 2, "podTemplateRef": {"name": template["metadata"]["name"]}}],
    }
    spec = template["template"]["spec"]
    assert (spec["nodeSelector"], spec["tolerations"][0]["key"]) == ({"pool": "a"}, "pool-a")
    assert spec["containers"][0]["resources"]["requests"] == {GPU: "4"}
    site.until(lambda: autoscaler.templates()[0]["metadata"]["ownerReferences"][0]["kind"] == "ProvisioningRequest")
    assert not holds(site.workload("train"), "Admitted")
    assert not site.pods("train")

    booked = [node("new1"), node("new2")]
    for each in booked:
        each["metadata"]["labels"]["booking"] = "7"
    site.create(node("bystander"), booked)
    autoscaler.answer(request, "Provisioned", provisioningClassDetails={"Booking": "7"})
    assert site.until_running("train", 2) == ["new1", "new2"]
    consumed = site.pods("train")[0]["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"]
    assert consumed == request["metadata"]["name"]

    site.finish("train")
    site.until(lambda: not autoscaler.requests())


def test_a_failed_request_is_made_again_until_its_tries_run_out(site, autoscaler):
    site.create(job("train"))
    autoscaler.answer(autoscaler.until_asked(1), "Failed")
    second = autoscaler.until_asked(2)
    site.until(lambda: len(autoscaler.requests()) == 1)
    (state,) = site.workload("train")["status"]["admissionChecks"]
    assert (state["state"], state["retryCount"]) == ("Pending", 1)

    autoscaler.answer(second, "Failed")
    site.until(lambda: "admission" not in site.workload("train")["status"] and not autoscaler.requests())
    assert not site.workload("train")["spec"]["active"]
    assert "It is Failed" in condition(site.workload("train"), "Evicted")["message"]
