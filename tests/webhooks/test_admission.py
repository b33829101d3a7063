"""What the API server would store, asked with dry runs."""

import json
import ssl
from base64 import b64decode
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection

import pytest

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks
from bayplan.jobs.base import MULTIKUEUE
from bayplan.jobs.batch import COMPLETIONS_FOLLOW
from bayplan.jobs.jobset import JOB_SET
from bayplan.jobs.kubeflow import PYTORCH_JOB
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.jobs.trainjob import TRAIN_JOB
from bayplan.objects import kinds
from bayplan.objects.merging import merged
from bayplan.webhooks.server import LARGEST_REQUEST
from tests.support import jobs
from tests.support.queues import manifest
from tests.support.unedited import ordinary_pod, refusal, unedited
from tests.support.web import get

TEAM = {labels.QUEUE: "team"}
TEMPLATE = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
SERVED = {"selector": {"matchLabels": {"app": "a"}}, "template": TEMPLATE}
CUSTOM = (JOB_SET, PYTORCH_JOB, RAY_JOB, TRAIN_JOB, kinds.LEADER_WORKER_SET)


def work(kind, marks=TEAM, **spec):
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "w", "labels": marks}, "spec": spec}


def marked(body, **metadata):
    return body | {"metadata": body["metadata"] | metadata}


def owned_by(owner, body):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return marked(body, ownerReferences=[reference | {key: owner["metadata"][key] for key in ("name", "uid")}])


def open_crd(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.rpartition("/")[2], "served": True, "storage": True, "schema": schema}
    names = {"kind": kind.name, "plural": kind.plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {"group": kind.group, "names": names, "scope": "Namespaced", "versions": [version]},
    }


def at(body, path):
    for step in path.split():
        body = body[int(step)] if isinstance(body, list) else (body or {}).get(step)
    return body


A_JOB_SET = work(JOB_SET, replicatedJobs=[{"name": "a", "template": {"spec": {"template": TEMPLATE}}}])
RAY = {"headGroupSpec": {"template": TEMPLATE}, "workerGroupSpecs": [{"groupName": "g", "template": TEMPLATE}]}
REFILLER = {"apiVersion": "example.com/v1", "kind": "Buffer", "name": "b", "uid": "1", "controller": True}
CHANGED = {
    "a JobSet": (
        A_JOB_SET,
        {"spec suspend": True, "spec replicatedJobs 0 template spec template spec schedulerName": "bayplan"},
    ),
    "a PyTorchJob": (
        work(PYTORCH_JOB, pytorchReplicaSpecs={"Worker": {"template": TEMPLATE}}),
        {"spec runPolicy suspend": True, "spec pytorchReplicaSpecs Worker template spec schedulerName": "bayplan"},
    ),
    "a RayJob": (
        work(RAY_JOB, rayClusterSpec=RAY),
        {"spec suspend": True, "spec rayClusterSpec workerGroupSpecs 0 template spec schedulerName": "bayplan"},
    ),
    "a TrainJob, which has no template": (work(TRAIN_JOB, runtimeRef={"name": "r"}), {"spec suspend": True}),
    "a Job with no queue": (
        unedited("j", queue=None),
        {"spec suspend": False, "spec template spec schedulerName": "default-scheduler"},
    ),
    "a Job for a prebuilt Workload": (marked(unedited("j"), labels={labels.PREBUILT: "w"}), {"spec suspend": True}),
    "a Job for another cluster": (
        unedited("j", queue="far"),
        {"spec suspend": True, "spec managedBy": MULTIKUEUE, "spec template spec schedulerName": "default-scheduler"},
    ),
    "a Job with a manager of its own": (
        unedited("j", queue="far", managedBy="example.com/mine"),
        {"spec managedBy": "example.com/mine"},
    ),
    "a Deployment": (work(kinds.DEPLOYMENT, **SERVED), {f"spec template metadata labels {labels.QUEUE}": "team"}),
    "a StatefulSet": (
        work(kinds.STATEFUL_SET, **SERVED),
        {f"spec template metadata annotations {pod_marks.PARENT}": "statefulset"},
    ),
    "a LeaderWorkerSet": (
        work(kinds.LEADER_WORKER_SET, leaderWorkerTemplate={"workerTemplate": TEMPLATE}),
        {f"spec leaderWorkerTemplate workerTemplate metadata labels {labels.QUEUE}": "team"},
    ),
    "a queued pod": (
        ordinary_pod("p", labels=TEAM),
        {"spec schedulerName": "bayplan", f"metadata labels {pod_marks.MANAGED}": "true"},
    ),
    "a started job's pod": (
        marked(ordinary_pod("p"), annotations={labels.WORKLOAD: "w"}),
        {"spec schedulerName": "bayplan", "metadata labels": None},
    ),
    "a placeholder that is made again": (
        marked(ordinary_pod("p", priorityClassName="filler"), ownerReferences=[REFILLER]),
        {"spec schedulerName": "bayplan", "metadata labels": None},
    ),
    "any other pod": (ordinary_pod("p"), {"spec schedulerName": "default-scheduler", "metadata labels": None}),
}
BOTH_RACKS = {f"kueue.x-k8s.io/podset-{how}-topology": "rack" for how in ("required", "preferred")}
HALF = {"spec": {"containers": [{"name": "main", "image": "none", "resources": {"limits": {jobs.GPU: "500m"}}}]}}
TO_SHARE = "limits[nvidia.com/gpu]: must be a whole number, not 0.5; for part of a device, claim"
REFUSED = {
    "half a GPU in a pod": (merged(ordinary_pod("p", labels=TEAM), HALF), TO_SHARE),
    "half a GPU with no queue": (merged(jobs.pod("p"), HALF), TO_SHARE),
    "half a GPU in a Job": (merged(unedited("j"), {"spec": {"template": HALF}}), TO_SHARE),
    "half a GPU in a Deployment": (work(kinds.DEPLOYMENT, **SERVED | {"template": TEMPLATE | HALF}), TO_SHARE),
    "half a GPU in a custom kind": (
        work(RAY_JOB, rayClusterSpec=RAY | {"headGroupSpec": {"template": HALF}}),
        TO_SHARE,
    ),
    "a queue in capitals": (unedited("j", queue="Team"), f"metadata.labels[{labels.QUEUE}]: must be a name"),
    "a time limit with a unit": (unedited("j", limit="1h"), f"metadata.labels[{labels.TIME_LIMIT}]"),
    "a minimum above the size": (unedited("j", pods=2, at_least=3), "is above the parallelism, 2"),
    "completions that cannot follow": (marked(unedited("j"), annotations={COMPLETIONS_FOLLOW: "true"}), "Indexed"),
    "an elastic JobSet": (marked(A_JOB_SET, annotations={labels.ELASTIC: "true"}), "is only for these kinds"),
    "a pod group of no size": (ordinary_pod("p", labels=TEAM | {pod_marks.GROUP: "g"}), pod_marks.TOTAL),
    "a queued pod that names its node": (ordinary_pod("p", labels=TEAM, nodeName="n1"), "spec.nodeName"),
    "a gate with no domain": (marked(unedited("j"), annotations={labels.GATED_BY: "a.io/x,y"}), "'y' must be like"),
    "a gate listed twice": (marked(unedited("j"), annotations={labels.GATED_BY: "a.io/x, a.io/x"}), "listed twice"),
    "a rack both required and preferred": (
        merged(unedited("j"), {"spec": {"template": {"metadata": {"annotations": BOTH_RACKS}}}}),
        "spec.template.metadata.annotations[kueue.x-k8s.io/podset-preferred-topology]: cannot go with",
    ),
    "a Deployment whose pods would": (
        work(kinds.DEPLOYMENT, **SERVED | {"template": TEMPLATE | {"spec": TEMPLATE["spec"] | {"nodeName": "n1"}}}),
        "its pod template sets nodeName",
    ),
    "a policy that is no map": (work(PYTORCH_JOB, runPolicy="x"), "spec.runPolicy: must be a map"),
}


class TestByDefault:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, shared_site):
        site = shared_site
        site.plane.install_crds(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(map(open_crd, CUSTOM))}))
        check = manifest("AdmissionCheck", name="far", controllerName=MULTIKUEUE)
        site.plane.api("POST", kinds.ADMISSION_CHECK.path(), check)
        site.create(jobs.queue("far", admissionChecksStrategy={"admissionChecks": [{"name": "far"}]}))
        site.create(jobs.pod_priority("filler", -1))
        site.start()
        yield site
        site.plane.api("DELETE", kinds.ADMISSION_CHECK.path(name="far"))
        for kind in (JOB_SET, kinds.DEPLOYMENT):
            site.plane.api("DELETE", kind.path(site.namespace))

    @pytest.mark.parametrize(("body", "expected"), CHANGED.values(), ids=CHANGED)
    def test_stored(self, site, body, expected):
        stored = site.attempt(body)
        assert {path: at(stored, path) for path in expected} == expected

    @pytest.mark.parametrize(("body", "message"), REFUSED.values(), ids=REFUSED)
    def test_refused(self, site, body, message):
        assert message in refusal(site.attempt, body)

    def test_marks_that_a_workload_cannot_follow_are_not_edited(self, site):
        site.create(marked(unedited("gated"), annotations={labels.GATED_BY: "a.io/x,a.io/y"}))
        site.create(ordinary_pod("member", labels=TEAM | {labels.PRIORITY_CLASS: "low"}))
        site.create(
            marked(ordinary_pod("mate", labels=TEAM | {pod_marks.GROUP: "g"}), annotations={pod_marks.TOTAL: "2"})
        )

        def edit(kind, name, where, key, value, **spec):
            path = f"{kind.path(site.namespace, name)}?dryRun=All"
            return site.plane.api("PATCH", path, {"metadata": {where: {key: value}}, "spec": spec})

        job = partial(edit, kinds.JOB, "gated")
        assert job("annotations", labels.GATED_BY, "a.io/y")
        assert "only be removed" in refusal(job, "annotations", labels.GATED_BY, "a.io/z")
        assert "cannot be changed" in refusal(job, "annotations", labels.ELASTIC, "true")
        for where, key in (
            ("labels", labels.PRIORITY_CLASS),
            ("labels", labels.PREBUILT),
            ("annotations", labels.PREBUILT),
        ):
            assert job(where, key, "other")
            assert "only while the work waits" in refusal(job, where, key, "other", suspend=False)
        assert edit(kinds.POD, "member", "labels", labels.PRIORITY_CLASS, "high")
        assert "cannot be changed" in refusal(edit, kinds.POD, "mate", "labels", pod_marks.GROUP, "h")

    def test_a_queued_jobs_child_is_not_queued_again_unless_its_owner_is_made_up(self, site):
        parent = site.post(A_JOB_SET)
        assert site.attempt(owned_by(parent, unedited("child")))["spec"]["suspend"] is False
        assert site.attempt(owned_by(marked(parent, uid="gone"), unedited("child")))["spec"]["suspend"] is True

    def test_a_deployment_that_gets_a_queue_later_hands_it_to_its_pods(self, site):
        site.post(work(kinds.DEPLOYMENT, {}, **SERVED))
        edited = site.plane.api("PATCH", kinds.DEPLOYMENT.path(site.namespace, "w"), {"metadata": {"labels": TEAM}})
        assert edited["spec"]["template"]["metadata"]["labels"][labels.QUEUE] == "team"
        older = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "w-5d", "uid": "1"}}
        pod = site.attempt(owned_by(older, ordinary_pod("p", labels={"pod-template-hash": "5d"})))
        assert (pod["metadata"]["labels"][labels.QUEUE], pod["spec"]["schedulerName"]) == ("team", "bayplan")
        pinned = ordinary_pod("p", labels=TEAM | {"pod-template-hash": "5d"}, nodeName="n1")
        assert "spec.nodeName" in refusal(site.attempt, owned_by(older, pinned))

    def test_a_call_needs_no_identity_and_changes_nothing(self, site):
        job, queue = unedited("ghost"), jobs.cluster_queue("ghost")
        for path, body in (("/mutate", job), ("/validate", job), ("/validate", queue), ("/yunikorn", job)):
            kind = {"group": body["apiVersion"].partition("/")[0], "kind": body["kind"]}
            request = {"uid": "1", "kind": kind, "namespace": site.namespace, "object": body, "oldObject": None}
            review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
            assert json.loads(get(site.port, path, body=json.dumps(review)).text)["response"]["allowed"]
        request = {"uid": "1", "desiredAPIVersion": "kueue.x-k8s.io/v1beta1", "objects": [queue]}
        review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}
        assert "Success" in get(site.port, "/convert", body=json.dumps(review)).text
        with pytest.raises(ConnectionError):
            get(site.port, "/convert", body="{}", tls=False)
        site.create(jobs.local_queue("afterwards", "far"))
        site.until(lambda: site.get("LocalQueue", "afterwards").get("status"))
        assert not [write for write in site.proxy.writes if b"ghost" in write.body or "ghost" in write.path]

    @pytest.mark.parametrize(
        ("body", "status"),
        [(b"{", 400), (b'{"request": 1}', 400), (b"[" * 100_000, 400), (LARGEST_REQUEST + 1, 413)],
        ids=["cut short", "no review", "too deep", "too large"],
    )
    def test_a_bad_request_is_turned_away(self, site, body, status):
        secret = site.plane.api("GET", "/api/v1/namespaces/bayplan-system/secrets/bayplan-webhook-server-cert")
        trust = ssl.create_default_context(cadata=b64decode(secret["data"]["ca.crt"]).decode())
        with closing(HTTPSConnection("127.0.0.1", site.port, context=trust, timeout=120)) as connection:
            connection.request("POST", "/mutate", b" " * body if isinstance(body, int) else body)
            assert connection.getresponse().status == status


def test_jobs_with_no_queue_are_held_only_in_chosen_namespaces_and_frameworks(site):
    def label(value):
        site.plane.api("PATCH", f"/api/v1/namespaces/{site.namespace}", {"metadata": {"labels": {"batch": value}}})

    label("yes")
    site.start(
        manageJobsWithoutQueueName=True,
        managedJobsNamespaceSelector={"matchLabels": {"batch": "yes"}},
        integrations={"frameworks": ["batch/job"]},
    )
    assert site.attempt(unedited("j", queue=None))["spec"]["suspend"] is True
    assert site.attempt(ordinary_pod("p", labels=TEAM))["spec"]["schedulerName"] == "default-scheduler"
    label("no")
    site.until(lambda: not site.attempt(unedited("j"))["spec"]["suspend"])
