import json

import msgspec
import pytest

import bayplan
from bayplan.jobs.appwrapper import APP_WRAPPER, AppWrapper
from bayplan.jobs.rayjob import RAY_JOB
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, reference_to
from bayplan.objects.merging import merged
from tests.support import job_kinds, jobs, scenes
from tests.support.by_hand import ByHand
from tests.support.job_kinds import manifest, template, wrapper

CLUSTER = [*jobs.nodes(2), jobs.flavor(), *job_kinds.queue()]
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}}
HOUR = 3600

COUNTS = {
    "a pod": ([jobs.pod("p")], [1]),
    "a Job's completions": ([jobs.job("b", pods=4, completions=3)], [3]),
    "several objects": ([manifest(kinds.DEPLOYMENT, "d", {"template": template()}), SERVICE, jobs.job("b", 2)], [1, 2]),
    "a JobSet": ([job_kinds.job_set()], [1, 2]),
    "a RayJob, without its submitter": ([job_kinds.ray_job()], [1, 1]),
}


def pod_sets(body):
    return AppWrapper(msgspec.json.encode(body)).pod_sets({})


@pytest.mark.parametrize(("objects", "counts"), COUNTS.values(), ids=COUNTS)
def test_pod_sets_are_inferred_as_its_controller_does(objects, counts):
    found = pod_sets(wrapper("w", *objects))
    assert [(each.name, each.count) for each in found] == [(f"w-{n}", count) for n, count in enumerate(counts)]


def declaring(path):
    body = wrapper("w", {"apiVersion": "example.com/v1", "kind": "Farm", "spec": {"fields": [{"pod": template()}]}})
    body["spec"]["components"][0]["podSets"] = [{"path": path, "replicas": 5}]
    return body


def test_one_with_no_queue_is_not_simulated_if_what_it_wraps_has_one():
    (note,) = bayplan.simulate([*CLUSTER, wrapper("w", jobs.job("b"), queue=None)]).notes
    assert "no pods are made for it: spec.components[0]: names a queue" in note


def test_any_kind_can_declare_its_pod_sets():
    (job,) = bayplan.simulate([*CLUSTER, declaring("template.spec.fields[0].pod")]).jobs
    assert (job.state, job.pods) == ("running", 5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (declaring("template.spec.fields[1].pod"), "spec.components[0].podSets[0].path: .* leads to no pod template"),
        (wrapper("w", SERVICE), "spec.components: has no pod templates"),
        (wrapper("w", jobs.job("b", parallelism="2")), "spec.components[0].template: its parallelism must be"),
    ],
)
def test_a_bad_one_is_refused_by_its_field(body, message):
    with pytest.raises(bayplan.InputError, match=message.replace("[", r"\[")):
        bayplan.simulate([*CLUSTER, body])


@pytest.mark.parametrize(
    ("image", "policy"),
    [("a", "Always"), ("host:5000/a", "Always"), ("a:1", "IfNotPresent"), ("a@sha256:0", "IfNotPresent")],
)
def test_the_workload_has_kueues_containers_and_the_plan_has_the_real_ones(image, policy):
    given = {"name": "c", "image": image, "env": [{"name": "A"}], "ports": [{"hostPort": 80, "containerPort": 80}]}
    body = wrapper("w", jobs.job("b", pods=3, template=template(containers=[given])))
    assert json.loads(bytes(pod_sets(body)[0].template))["spec"]["containers"] == [
        {"name": "c", "image": image, "imagePullPolicy": policy, "resources": {}}
        | {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
    ]
    assert [job.state for job in bayplan.simulate([*CLUSTER, body]).jobs] == ["never"]  # three ports, two nodes


def test_it_does_not_wait_for_a_claim_that_it_wraps_and_its_rules_may_name_its_operators_labels():
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    near = {"labelSelector": {"matchLabels": {"training.kubeflow.org/job-name": "t"}}, "topologyKey": scenes.HOST}
    pod = template(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    pod["spec"]["affinity"] = {"podAffinity": {job_kinds.REQUIRED: [near]}}
    torch = manifest(job_kinds.PYTORCH_JOB, "t", {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": pod}}})
    assert scenes.Scene([*CLUSTER, wrapper("w", claim, torch)]).at(1).nodes() == {"w": ["n1", "n1"]}


def status(phase, **conditions):
    return {"phase": phase, "conditions": [{"type": key, "status": str(value)} for key, value in conditions.items()]}


def deploy(cluster, templates):
    """The pods of its one component, with what the admission added."""
    (component,) = cluster.get(APP_WRAPPER)["spec"]["components"]
    return [
        merged(each, {"metadata": {key: info[key] for key in ("labels", "annotations")}})
        for each, info in zip(templates, component["podSetInfos"], strict=True)
    ]


def test_a_wrapped_job_is_charged_once_and_its_submitter_runs_on_a_full_queue():
    inner = merged(job_kinds.ray_job("ray"), {"spec": {"suspend": False}})
    cluster = ByHand(wrapper("j", inner), gpus=2)
    assert cluster.get(APP_WRAPPER)["spec"]["components"][0]["template"] == inner
    cluster.child(cluster.get(APP_WRAPPER), inner)
    ray = cluster.get(RAY_JOB, "ray")
    for name, pod in zip(("head", "worker"), deploy(cluster, [template()] * 2), strict=True):
        cluster.pod(ray, name, pod)
    cluster.child(ray, jobs.job("submit", queue=None, suspend=False))
    cluster.pod(cluster.get(kinds.JOB, "submit"), "submitter", {"spec": jobs.pod_spec(0)})
    cluster.pod(cluster.get(kinds.JOB, "submit"), "impostor", {"spec": jobs.pod_spec(1)})
    cluster.play()
    assert (cluster.running(), len(cluster.all(kinds.WORKLOAD))) == (["head", "submitter", "worker"], 1)


def test_it_keeps_its_quota_through_a_reset_and_until_its_failed_objects_are_deleted():
    cluster = ByHand(wrapper("j", jobs.pod("p", gpus=1)))
    for phase in ("Running", "Resetting", "Running", "Failed"):
        cluster.delete_pods()
        cluster.patch(APP_WRAPPER, status=status(phase, QuotaReserved=True, ResourcesDeployed=phase != "Resetting"))
        if phase == "Running":
            cluster.pod(cluster.get(APP_WRAPPER), "p", *deploy(cluster, [template()]))
        cluster.play(HOUR / 4)
        assert (len(cluster.running()), cluster.granted()) == (phase == "Running", [1])
    cluster.patch(APP_WRAPPER, status=status("Failed", QuotaReserved=False, ResourcesDeployed=False))
    cluster.play()
    assert (holds(cluster.workload(), "Finished"), cluster.evictions) == (True, [])


def test_in_a_dump_what_it_made_is_neither_made_again_nor_a_job_of_its_own():
    web = manifest(kinds.DEPLOYMENT, "web", {"template": template()}, queue=None)
    (snapshot,) = bayplan.simulate([*CLUSTER, wrapper("w", web, jobs.job("b", gpus=1))], at=1, objects=True).snapshots
    dump = list(snapshot.objects)
    (owner,), (of_web, _) = ([each for each in dump if each["kind"] == kind] for kind in ("AppWrapper", "Pod"))
    replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1", "controller": True}
    of_web["metadata"]["ownerReferences"] = [replica_set]
    dump.append(merged(jobs.job("b", gpus=1, suspend=False), {"metadata": {"ownerReferences": [reference_to(owner)]}}))
    report = bayplan.simulate(dump, at=60, objects=True)
    assert [job.name for job in report.jobs] == ["w"]
    assert sum(each["kind"] == "Pod" for each in report.snapshots[0].objects) == 2
