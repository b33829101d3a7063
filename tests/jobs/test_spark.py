import json
from types import MappingProxyType

import msgspec
import pytest

import bayplan
from bayplan.controllers.routing.review import Review
from bayplan.frontends.kueue import labels
from bayplan.frontends.podgroups import coscheduling
from bayplan.jobs.spark import SCHEDULED_SPARK_APPLICATION, SPARK_APPLICATION, SparkApplication
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, reference_to
from bayplan.objects.merging import merged
from tests.support import job_kinds, jobs, scenes, yunikorn
from tests.support.by_hand import ByHand

CLUSTER = [*jobs.nodes(2), jobs.flavor(), *job_kinds.queue()]
HOUR = 3600


def app(given=None, /, **spec):
    return merged(job_kinds.spark(**given or {}), {"spec": spec})


def read(**spec):
    return SparkApplication(msgspec.json.encode(app(**spec)))


def conf(**properties):
    return {"sparkConf": {f"spark.{key.replace('_', '.')}": value for key, value in properties.items()}}


def both(**fields):
    return {"driver": fields, "executor": fields}


REQUESTS = {
    "the least overhead": ({}, "1 896Mi", "1 896Mi"),
    "nothing said": (both(memory=None), "1 1408Mi", "1 1408Mi"),
    "a tenth on the JVM": (both(memory="8g", cores=4), "4 9011Mi", "4 9011Mi"),
    "two fifths in Python": (both(memory="8G") | {"type": "Python"}, "1 11468Mi", "1 11468Mi"),
    "an overhead": (both(memoryOverhead="100", coreRequest="500m", cores=2), "500m 612Mi", "500m 612Mi"),
    "fields before properties": (conf(driver_memory="4g", executor_cores="3"), "1 896Mi", "3 896Mi"),
    "the factors' order": (
        {"memoryOverheadFactor": "3"} | conf(kubernetes_memoryOverheadFactor="2", driver_memoryOverheadFactor="1"),
        "1 1024Mi",
        "1 1536Mi",
    ),
    "beside the heap": (
        {"type": "Python"}
        | conf(executor_pyspark_memory="1g", memory_offHeap_enabled="True", memory_offHeap_size="2097152"),
        "1 896Mi",
        "1 1922Mi",
    ),
    "neither is in use": (conf(executor_pyspark_memory="1g", memory_offHeap_size="1g"), "1 896Mi", "1 896Mi"),
}


@pytest.mark.parametrize(("spec", "driver", "executor"), REQUESTS.values(), ids=REQUESTS)
def test_a_pod_set_requests_what_spark_does(spec, driver, executor):
    pods = [json.loads(bytes(each.template))["spec"] for each in read(**spec).pod_sets({})]
    assert [" ".join(pod["containers"][0]["resources"]["requests"].values()) for pod in pods] == [driver, executor]


@pytest.mark.parametrize(
    ("spec", "executors"),
    [
        ({"executor": {"instances": None}}, 1),
        ({"executor": {"instances": None}} | conf(executor_instances="5"), 5),
        ({"dynamicAllocation": {"enabled": True, "initialExecutors": 3, "minExecutors": 1}}, 3),
        ({"dynamicAllocation": {"initialExecutors": 3}}, 2),
        ({"executor": {"instances": None}} | conf(dynamicAllocation_enabled="true"), 0),
    ],
)
def test_the_gang_has_the_executors_that_spark_starts_with(spec, executors):
    assert [each.count for each in read(**spec).pod_sets({})] == [1, executors]


def test_the_workload_has_kueues_containers_and_the_plan_has_the_real_pod():
    proxy, mount = {"name": "proxy", "resources": {"requests": {"cpu": "2"}}}, {"name": "data", "mountPath": "/data"}
    executor = {
        "template": {
            "spec": {"containers": [proxy, {"name": "spark-kubernetes-executor"}], "nodeSelector": {"a": "1"}}
        },
        "sidecars": [{"name": "log"}],
        "volumeMounts": [mount, {"name": "spark-local-dir-1", "mountPath": "/tmp"}],
        "coreLimit": "2",
        "memoryLimit": "2g",
        "hostNetwork": True,
    }
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("data", "spark-local-dir-1")]
    properties = conf(
        kubernetes_executor_node_selector_b="2", executor_resource_fpga_amount="1", executor_resource_fpga_vendor="x.io"
    )
    job = read(executor=executor, volumes=volumes, nodeSelector={"c": "3"}, **properties)
    pod_set = job.pod_sets({})[1]
    limits = {"cpu": "2", "memory": "2Gi", jobs.GPU: "1"}
    resources = {"requests": {"cpu": "1", "memory": "896Mi"}, "limits": limits}
    assert json.loads(bytes(pod_set.template))["spec"]["containers"] == [
        {"name": "spark-kubernetes-executor", "resources": resources, "volumeMounts": [mount]},
        {"name": "log"},
    ]
    real = json.loads(job.as_made(pod_set, {}))
    main, *others = real["spec"]["containers"]
    assert (main["resources"]["limits"], main["ports"]) == (limits | {"x.io/fpga": "1"}, [{"containerPort": 7079}])
    assert (others, real["spec"]["volumes"]) == ([proxy, {"name": "log"}], volumes)
    assert real["spec"]["nodeSelector"] == {"a": "1", "b": "2", "c": "3"}
    assert real["metadata"]["labels"]["spark-role"] == "executor"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"driver": {"memory": "512Mi"}}, "spec.driver.memory: must be a size as Java writes it"),
        ({"executor": {"coreRequest": "lots"}}, "spec.executor.coreRequest: "),
        (conf(executor_cores="1.5"), "spec.sparkConf[spark.executor.cores]: must be a whole number"),
        ({"memoryOverheadFactor": "nan"}, "spec.memoryOverheadFactor: must be a number"),
        ({"mode": "client"}, "spec.mode: must be cluster"),
    ],
)
def test_what_spark_would_refuse_is_named_live_and_offline(spec, message):
    with pytest.raises(bayplan.InputError) as refusal:
        bayplan.simulate([*CLUSTER, app(**spec)])
    assert message in str(refusal.value)
    cluster = ByHand(app(**spec), jobs.job("other"))
    assert cluster.admitted() == ["other"]
    assert (
        message
        in cluster.controller.registry.jobs[f"ml/{cluster.get(SPARK_APPLICATION)['metadata']['uid']}"].obstacle.subject
    )


@pytest.mark.parametrize("other", ["volcano", "kube-scheduler", ""])
def test_a_queued_applications_pods_come_to_bayplan_whatever_scheduler_it_names(other):
    given = app(batchScheduler=other, suspend=None, **both(schedulerName=None))
    (stored,) = scenes.Scene([*CLUSTER, given]).at(1).all(SPARK_APPLICATION)
    assert "batchScheduler" not in stored["spec"]
    assert [stored["spec"][role]["schedulerName"] for role in ("driver", "executor")] == ["bayplan"] * 2
    review = Review(SPARK_APPLICATION, "ml", json.dumps(given).encode())
    del review.body["spec"]["batchScheduler"]
    assert review.patch == [{"op": "remove", "path": "/spec/batchScheduler"}]


def test_without_webhooks_another_scheduler_is_a_reason_to_wait():
    assert ByHand(app(batchScheduler="volcano")).admitted() == []


class Spark(ByHand):
    size = MappingProxyType({"cpu": "1", "memory": "896Mi"})

    def state(self, state, executors=0):
        lost = dict.fromkeys(self.get(SPARK_APPLICATION)["status"].get("executorState", ()), "FAILED")
        numbered = lost | {f"j-exec-{n}": "RUNNING" for n in range(executors)}
        self.patch(SPARK_APPLICATION, status={"applicationState": {"state": state}, "executorState": numbered or None})
        self.play()

    def make(self, role, *numbers):
        job = self.get(SPARK_APPLICATION)
        given = job["spec"][role]
        spec = jobs.pod_spec(1, nodeSelector=given.get("nodeSelector", {}))
        spec["containers"][0]["resources"]["requests"] = dict(self.size)
        marks = {"labels": {"spark-role": role}}  # as under a Kueue that does not name the Workload
        if role == "driver":
            self.pod(job, "j-driver", {"metadata": marks, "spec": spec})
        for number in numbers:
            owners = [reference_to(job) | {"controller": False}, reference_to(self.get(kinds.POD, "j-driver"))]
            self.pod(job, f"j-exec-{number}", {"metadata": marks, "spec": spec}, ownerReferences=owners)
        self.play()

    def start(self):
        self.make("driver")
        self.state("RUNNING")
        self.make("executor", 1, 2)
        self.state("RUNNING", 2)
        return self


def test_a_driver_may_take_hours_to_ask_for_executors_and_their_room_is_kept():
    cluster = Spark(app(), gpus=100)
    cluster.make("driver")
    cluster.state("RUNNING")
    cluster.create(*(jobs.pod(f"other-{n}", gpus=1) for n in range(12)))
    cluster.play(3 * HOUR)
    cluster.restart()
    cluster.make("executor", 1, 2)
    assert (cluster.running()[:3], len(cluster.running()), cluster.evictions) == (
        ["j-driver", "j-exec-1", "j-exec-2"],
        12,
        [],
    )


def test_dynamic_allocation_gets_as_many_executors_as_the_queue_has_and_gives_them_back():
    cluster = Spark(app(dynamicAllocation={"enabled": True, "minExecutors": 1, "maxExecutors": 50}), gpus=6).start()
    cluster.make("executor", *range(3, 10))
    cluster.play(HOUR)
    assert (cluster.granted(), len(cluster.running())) == ([1, 5], 6)
    for number in range(2, 10):
        cluster.delete_pods(f"j-exec-{number}")
    cluster.state("RUNNING", 1)
    cluster.play(HOUR)
    assert (cluster.granted(), cluster.evictions) == ([1, 2], [])


def test_it_keeps_its_quota_between_tries_and_is_queued_again_when_it_is_edited_after_its_end():
    cluster = Spark(app(), gpus=3).start()
    for state in ("FAILING", "SUBMISSION_FAILED"):
        cluster.delete_pods()
        cluster.state(state)
        cluster.play(HOUR / 4)
    assert (len(cluster.start().running()), cluster.evictions) == (3, [])
    cluster.delete_pods()
    cluster.state("COMPLETED")
    assert holds(cluster.workload(), "Finished")

    cluster.create(jobs.job("other", gpus=1))
    cluster.play()
    cluster.patch(SPARK_APPLICATION, spec={"driver": {"nodeSelector": {"new": "yes"}}})
    cluster.state("PENDING_RERUN")
    spec = cluster.get(SPARK_APPLICATION)["spec"]
    assert (spec["suspend"], spec["driver"]["nodeSelector"], cluster.granted()) == (True, {"new": "yes"}, [])
    assert not holds(cluster.workload(), "Finished")


def test_a_victim_is_suspended_with_its_own_selector_and_labels():
    own = {"template": {"metadata": {"labels": {"from": "template"}}}, "labels": {"from-role": "yes"}}
    cluster = Spark(gpus=4)
    cluster.store.patch(kinds.NODE, "n1", {"metadata": {"labels": {"disk": "fast"}}})
    cluster.create(app(driver=own, nodeSelector={"disk": "fast"}))
    cluster.play()
    spec = cluster.start().get(SPARK_APPLICATION)["spec"]
    assert ("nodeSelector" in spec, spec["executor"]["nodeSelector"]) == (False, {"disk": "fast", "pool": "a"})
    assert labels.WORKLOAD in spec["executor"]["annotations"]

    cluster.create(jobs.job("urgent", priority="high"))
    cluster.play()
    assert (cluster.get(SPARK_APPLICATION)["spec"]["suspend"], cluster.granted()) == (True, [1, 2])
    cluster.delete_pods()
    cluster.state("SUSPENDED")
    assert cluster.admitted() == ["urgent"]
    assert (
        cluster.get(SPARK_APPLICATION)["spec"]
        == merged(app(driver=own), {"spec": both(nodeSelector={"disk": "fast"})})["spec"]
    )


def test_with_no_queue_it_is_a_gang_of_yunikorns():
    given = app({"queue": None}, suspend=None, batchScheduler="yunikorn", batchSchedulerOptions={"queue": "root.a"})
    scene = scenes.Scene([yunikorn.config(yunikorn.leaf("a")), scenes.node("n"), given]).at(60)
    pods = {pod["metadata"]["name"]: pod for pod in scene.live_pods()}
    groups = json.loads(pods["j-driver-0"]["metadata"]["annotations"]["yunikorn.apache.org/task-groups"])
    assert [(each["name"], each["minMember"]) for each in groups] == [("spark-driver", 1), ("spark-executor", 2)]
    assert [pod["spec"]["schedulerName"] for pod in pods.values()] == ["yunikorn"] * 3


@pytest.mark.parametrize(("policy", "starts"), [("Allow", [180, 360, 540]), ("Forbid", [180, 420])])
def test_a_scheduled_application_passes_its_queue_on(policy, starts):
    spec = {"schedule": "@every 3m", "concurrencyPolicy": policy, "template": app(suspend=None)["spec"]}
    scheduled = job_kinds.manifest(SCHEDULED_SPARK_APPLICATION, "often", spec, run_for="4m")
    report = bayplan.simulate([*CLUSTER, scheduled], at="590s")
    assert [(job.kind, job.queue, job.started) for job in report.jobs] == [
        ("SparkApplication", "team", at) for at in starts
    ]
    assert [item.verdict for item in bayplan.explain([*CLUSTER, scheduled]).items] == ["fits"]


def test_with_no_queue_it_is_a_pod_group_of_volcanos():
    options = {"batchScheduler": "volcano", "batchSchedulerOptions": {"queue": "small"}}
    given = [scenes.node("n"), app({"queue": None}, suspend=None, **options)]
    for cpus, pods in (("3", 3), ("2", 0)):  # its minimum is the driver, and its minResources are those of all three
        queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "small"}}
        assert len(scenes.Scene([*given, queue | {"spec": {"capability": {"cpu": cpus}}}]).at(60).live_pods()) == pods


def test_with_no_queue_what_makes_no_pods_is_noted():
    (note,) = bayplan.simulate([*CLUSTER, app({"queue": None}, mode="client")]).notes
    assert "SparkApplication default/j: no pods are made for it: spec.mode" in note


def test_one_that_kueue_0_19_charged_less_runs_on_and_is_charged_in_full_once_it_needs_a_pod():
    large = {"memory": "8g", "cores": 2}
    cluster = Spark(app(**both(**large)))
    cluster.size = {"cpu": "2", "memory": "9011Mi"}
    cluster.start()
    workload = json.loads(json.dumps(cluster.workload()))
    grants = workload["status"]["admission"]["podSetAssignments"]
    for pod_set, grant in zip(workload["spec"]["podSets"], grants, strict=True):
        pod_set["template"]["spec"]["containers"][0]["resources"]["requests"] = {"memory": "8Gi"}
        grant["resourceUsage"] = {"memory": f"{8 * grant['count']}Gi", jobs.GPU: str(grant["count"])}
        del grant["flavors"]["cpu"]
    cluster.store.objects[kinds.WORKLOAD][f"ml/{workload['metadata']['name']}"] = workload
    cluster.restart()
    cluster.play(HOUR)
    assert (len(cluster.running()), cluster.evictions) == (3, [])

    cluster.delete_pods("j-exec-2")
    cluster.state("RUNNING", 1)
    cluster.make("executor", 3)
    cluster.delete_pods()
    cluster.state("SUSPENDED")
    cluster.play(HOUR / 20)
    assert cluster.evictions == ["PodsExceedQuota"]
    assert cluster.workload()["status"]["admission"]["podSetAssignments"][1]["resourceUsage"]["cpu"] == "4"


def test_a_bad_pod_template_is_refused():
    with pytest.raises(bayplan.InputError, match=r"spec\.driver.*nodeName: expected"):
        bayplan.simulate([*CLUSTER, app({"queue": None}, driver={"template": {"spec": {"nodeName": 3}}})])


def test_with_no_queue_and_a_kube_scheduler_it_is_a_coscheduling_pod_group():
    given = app({"queue": None}, suspend=None, batchScheduler="kube-scheduler")
    scene = scenes.Scene([scenes.node("n"), given]).at(60)
    (group,) = scene.all(coscheduling.POD_GROUP)
    assert (group["metadata"]["name"], group["spec"]) == ("j-pg", {"minMember": 1, "minResources": {"cpu": "3"}})
    assert [pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] for pod in scene.live_pods()] == ["j-pg"] * 3
    assert scenes.Scene([scenes.node("n", cpus=2), given]).at(60).live_pods() == []
