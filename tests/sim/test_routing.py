"""Offline, new work goes through the webhooks' code with the settings in force."""

import pytest

import bayplan
from bayplan.frontends.kueue import labels
from bayplan.model.selectors import Operator, Requirement
from bayplan.objects import kinds
from tests.support.queues import V1BETA1, manifest
from tests.support.scenes import Scene, flavor, job, node, pod, queue
from tests.support.yunikorn import config, leaf

ELSEWHERE = (Requirement("kubernetes.io/metadata.name", Operator.IN, ("ml",)),)
CASES = {
    "the default queue": ("default", None, {}, {}),
    "no default queue": ("team", None, {}, {"j": 1}),
    "held without a queue": ("team", None, {"manage_unlabelled": True}, {}),
    "a namespace that is not managed": ("default", None, {"managed_namespaces": ELSEWHERE}, {"j": 1}),
    "labelled there": ("team", "team", {"managed_namespaces": ELSEWHERE}, {"j": 1}),
    "a kind that is not queued": ("team", "team", {"frameworks": frozenset({"kubeflow.org/mpijob"})}, {"j": 1}),
}


@pytest.mark.parametrize(("local", "named", "settings", "running"), CASES.values(), ids=CASES)
def test_the_settings_decide_whether_a_job_waits_for_quota(local, named, settings, running):
    scene = Scene([node("n1"), flavor(), *queue(local, gpus=0), job("j", queue=named)], **settings).at(5)
    assert scene.running() == running


def test_a_queued_job_is_stored_as_on_a_cluster():
    (stored,) = Scene([flavor(), *queue("default", gpus=0), job("j", queue=None)]).at(0).all(kinds.JOB)
    assert stored["metadata"]["labels"] == {labels.QUEUE: "default"}
    assert (stored["spec"]["suspend"], stored["spec"]["template"]["spec"]["schedulerName"]) == (True, "bayplan")


def test_what_the_webhook_refuses_is_an_error():
    with pytest.raises(bayplan.InputError, match=r"Job .*j: .*job-min-parallelism\]: is above the parallelism"):
        bayplan.simulate([flavor(), *queue(), job("j", pods=2, least=3)])


@pytest.mark.parametrize(("bypassed", "scheduler"), [("^other$", "yunikorn"), ("^default$", "default-scheduler")])
def test_yunikorns_filters_decide_which_pods_it_takes(bypassed, scheduler):
    rules = config(leaf("default"))
    rules["data"]["admissionController.filtering.bypassNamespaces"] = bypassed
    scene = Scene([rules, node("n1"), pod("p", labels={"applicationId": "a"}), job("j", queue=None)]).at(1)
    assert [each["spec"]["schedulerName"] for each in scene.live_pods()] == [scheduler] * 2


def test_every_kind_of_kueue_is_read_in_the_older_version():
    objects = [
        manifest("Topology", V1BETA1, name="site", levels=[{"nodeLabel": "kubernetes.io/hostname"}]),
        manifest("ResourceFlavor", V1BETA1, name="any", nodeLabels={"pool": "a"}, topologyName="site"),
        manifest("AdmissionCheck", V1BETA1, name="budget", controllerName="example.com/budget", retryDelayMinutes=5),
        *(each | {"apiVersion": V1BETA1} for each in queue()),
    ]
    objects[3]["spec"]["admissionChecks"] = ["budget"]
    assert Scene([*objects, node("n1", pool="a"), job("j")]).at(1).running() == {"j": 1}
