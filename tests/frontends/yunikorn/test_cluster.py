"""YuniKorn's queues and pods on a real API server, under the shipped role."""

import json
from contextlib import suppress

import yaml
from prometheus_client.parser import text_string_to_metric_families

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks
from tests.support import jobs
from tests.support.controlplane import ApiError
from tests.support.scheduler import bayplan, condition
from tests.support.tenants import as_tenant
from tests.support.unedited import refusal
from tests.support.web import get
from tests.support.yunikorn import DOMAIN, config, gang_marks, leaf, marked

USER = f"{DOMAIN}user.info"
HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/bayplan"


def pod(name, queue="a", app=None, scheduler="yunikorn", **marks):
    made = jobs.pod(name, schedulerName=scheduler)
    made["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1", "memory": "1Gi"}}
    marked(made["metadata"], app or name, queue, **marks)
    return made


def placed(site):
    return {each["metadata"]["name"] for each in site.all("Pod") if "nodeName" in each["spec"]}


def why(site, name):
    return condition(site.get("Pod", name), "PodScheduled").get("message", "")


def cpus(stage, queue, field="allocatedResource"):
    return stage.of_partition(f"queue/{queue}").get(field, {}).get("vcore", 0) / 1000


def test_a_spark_gang_holds_room_for_its_executors_and_a_restart_keeps_each_pods_share(stage, site):
    stage.configure(config(leaf("a", most=4)))
    stage.start(site)
    marks = gang_marks(timeout=600, driver=1, executor=2)
    site.create(jobs.nodes(2), pod("driver", app="spark", task_group_name="driver", **marks))
    site.until(lambda: placed(site) == {"driver"})
    site.create(pod("one"))
    site.until(lambda: "one" in placed(site))
    site.create(pod("two"))
    site.until(lambda: "root.a" in why(site, "two"))
    assert placed(site) == {"driver", "one"}
    assert len(site.all("Pod")) == 3  # no placeholders
    assert cpus(stage, "root.a") == 4

    site.create([pod(f"executor-{index}", "none", "spark", task_group_name="executor") for index in (1, 2)])
    site.until(lambda: placed(site) == {"driver", "one", "executor-1", "executor-2"})
    site.until_seen("Pod")
    spark = stage.of_partition("application/spark")
    assert (spark["applicationState"], spark["queueName"]) == ("Running", "root.a")
    assert site.get("Pod", "executor-1")["metadata"]["annotations"]["bayplan.dev/application-queue"] == "root.a"
    assert spark["usedResource"] == {"vcore": 3000, "memory": 3 * 2**30, "pods": 3}
    assert [(each["taskGroupName"], each["replaced"]) for each in spark["placeholderData"]] == [
        ("driver", 1),
        ("executor", 2),
    ]

    site.create(pod("three"))
    site.scheduler.stop()
    stage.start(site)
    assert (cpus(stage, "root.a"), cpus(stage, "root.a", "pendingResource")) == (4, 2)
    site.delete("Pod", "executor-1", gracePeriodSeconds=0)
    site.until(lambda: len(placed(site)) == 4)
    site.until_quiet(1)
    assert len(placed(site) & {"two", "three"}) == 1
    assert {"driver", "executor-2", "one"} < placed(site)
    assert (cpus(stage, "root.a"), cpus(stage, "root.a", "pendingResource")) == (4, 1)


def test_a_configuration_changes_under_load_and_a_broken_one_changes_nothing(stage, site):
    stage.configure(config(leaf("a", most=2), leaf("b")))
    stage.start(site)
    site.create(jobs.nodes(2), [pod(f"a{index}", app="busy") for index in range(6)], pod("b0", "b"))
    site.until(lambda: len(placed(site)) == 3)
    stage.configure(config(leaf("a", most=4)))
    site.until(lambda: len(placed(site)) == 5)
    assert stage.of_partition("queue/root.b")["status"] == "Draining"
    site.create(pod("b1", "b"))
    site.until(lambda: "root.b" in why(site, "b1"))

    broken = config(leaf("a", guaranteed=9, most=5))
    assert "root.a" in refusal(stage.configure, broken)
    hooks = stage.plane.api("GET", HOOKS)["webhooks"]
    stage.plane.api("PATCH", HOOKS, {"webhooks": []})  # as when it is stored while no webhook answers
    try:
        site.until(lambda: stored(stage, broken))
    finally:
        stage.plane.api("PATCH", HOOKS, {"webhooks": hooks})
    site.until(lambda: not stage.ask("scheduler/healthcheck")["Healthy"])
    events = "/api/v1/namespaces/yunikorn/events"
    (event,) = site.until(lambda: stage.plane.api("GET", events)["items"])
    assert "root.a" in event["message"]
    assert "the last good one stays in force" in event["message"]
    assert cpus(stage, "root.a", "maxResource") == 4
    assert len(placed(site)) == 5

    site.delete("Pod", "b0", gracePeriodSeconds=0)
    stage.configure(config(leaf("a", most=5)))
    site.until(lambda: cpus(stage, "root.a") == 5 and stage.ask("scheduler/healthcheck")["Healthy"])


def stored(stage, config_map):
    with suppress(ApiError):
        stage.configure(config_map)
        return True


def test_pods_are_routed_and_their_submitter_is_recorded_and_cannot_be_forged(stage, site):
    stage.configure(config(leaf("a"), data={"admissionController.filtering.bypassNamespaces": "^default$"}))
    stage.start(site)
    ordinary = jobs.pod("web", schedulerName="default-scheduler")
    site.create(jobs.nodes(1), ordinary, pod("job", scheduler="default-scheduler"))
    site.until(lambda: "job" in placed(site))
    web = site.get("Pod", "web")
    assert web["spec"]["schedulerName"] == "yunikorn"
    assert web["metadata"]["labels"][f"{DOMAIN}app-id"] == f"yunikorn-{site.namespace}-autogen"
    me = json.loads(web["metadata"]["annotations"][USER])["user"]
    assert stage.of_partition("application/job")["user"] == me
    passed_by = stage.plane.api("POST", "/api/v1/namespaces/default/pods?dryRun=All", ordinary)
    assert passed_by["spec"]["schedulerName"] == "default-scheduler"

    assert "may not submit work as another user" in refusal(site.create, pod("forged", user="sue"))
    forged = {"annotations": {USER: json.dumps({"user": "sue"})}}
    assert "cannot be changed" in refusal(site.patch, "Pod", "job", metadata=forged)
    tenant = as_tenant(site)
    for moved in ({"labels": {"queue": "root.b"}}, {"annotations": {"bayplan.dev/gang-seat": "1"}}):
        assert "once the pod is bound" in refusal(tenant.patch, "Pod", "job", metadata=moved)
    tenant.patch("Pod", "job", metadata={"labels": {"colour": "red"}})

    template = pod("batch", scheduler="default-scheduler")
    job = jobs.job("batch", queue=None, suspend=False)
    job["spec"]["template"] = {"metadata": template["metadata"], "spec": template["spec"]}
    site.create(job)
    site.until_running("batch", 1)
    assert stage.of_partition("application/batch")["user"] == me  # and not the job controller


def test_a_queue_takes_back_its_guarantee_and_a_hard_gang_that_times_out_fails(stage, site):
    stage.configure(config(leaf("p", most=2, queues=[leaf("a"), leaf("b", 1, preemption_delay="1s")]), leaf("c")))
    stage.start(site)
    site.create(jobs.nodes(1), pod("a1", "p.a"), pod("a2", "p.a"))
    site.until(lambda: len(placed(site)) == 2)
    site.create(pod("sure", "p.b"))
    site.until(lambda: "sure" in placed(site))
    site.until_equal(lambda: len(placed(site) & {"a1", "a2"}), 1)  # the victim ends before it is removed

    site.create(pod("hard", "c", task_group_name="all", **gang_marks("Hard", timeout=1, all=7)))
    site.until(lambda: site.get("Pod", "hard")["status"]["phase"] == "Failed")
    assert site.get("Pod", "hard")["status"]["reason"] == "ResourceReservationTimeout"


def test_a_cluster_queue_limits_the_user_whom_the_webhook_recorded(stage, site):
    # Here the job controller acts as the admin, and it must be trusted to copy a template's user to its pods.
    stage.configure(config(leaf("a"), data={"admissionController.accessControl.systemUsers": "^admin$"}))
    queue, local_queue = jobs.queue()
    queue["metadata"]["annotations"] = {"bayplan.dev/limits": "[{users: [admin], maxapplications: 1}]"}
    site.create(jobs.nodes(2), jobs.flavor(), queue, local_queue)
    stage.start(site)
    site.create(jobs.job("first"))
    site.until_running("first", 1)
    second = jobs.job("second")
    second["metadata"]["annotations"] = {USER: json.dumps({"user": "sue"})}
    site.create(second)
    assert "user admin" in site.until_waiting("second", "MaxApplications")
    assert "cannot be changed" in refusal(site.patch, "Job", "second", metadata=second["metadata"])

    # Work that enters the queue later, or through a template, cannot be passed off as another's either.
    tenant, sues = as_tenant(site), second["metadata"]["annotations"]
    late = jobs.job("late", queue=None)
    late["metadata"]["annotations"] = sues
    tenant.create(late, jobs.job("nameless", queue=None))
    entering = {"labels": {labels.QUEUE: "team"}}
    for name in ("late", "nameless"):
        said = refusal(tenant.patch, "Job", name, metadata=entering)
        assert f"system:serviceaccount:{site.namespace}:tenant" in said and "as the work enters the queue" in said
    marks = {USER: sues[USER], pod_marks.TOTAL: "1", labels.WORKLOAD: "group"}
    member = jobs.pod("member", labels=entering["labels"] | {pod_marks.GROUP: "group"})
    member["metadata"]["annotations"] = marks
    own = tenant.plane.api("POST", site.path("Pod") + "?dryRun=All", member)["metadata"]["annotations"][USER]
    assert json.loads(own)["user"].endswith(":tenant")
    tenant.patch("Job", "late", metadata=entering | {"annotations": {USER: own}})
    site.until_running("late", 1)

    site.finish("first")
    site.until_running("second", 1)


def test_the_rest_api_the_metrics_and_the_listing_tell_the_same_story(stage, site):
    limits = [{"users": ["sue"], "maxresources": {"vcore": 2}}, {"groups": ["ml"], "maxapplications": 3}]
    rules = [{"name": "provided", "filter": {"type": "deny", "users": ["bob", "eve"]}}]
    trusting = {"admissionController.accessControl.bypassAuth": "true"}
    tree = leaf("team", most=8, queues=[leaf("a", 1, 4, limits=limits, priority_offset=5)])
    stage.configure(given := config(tree, placementrules=rules, data=trusting, preemption={"enabled": False}))
    stage.start(site)
    sues = [pod(f"s{index}", "team.a", "etl", user="sue", groups=["ml"]) for index in range(3)]
    site.create(sues, pod("lost", "team.a", user="bob"))
    site.until(lambda: all(why(site, name) for name in ("lost", "s0", "s1", "s2")))
    site.create(jobs.nodes(2))  # so the reason of the pod that still waits has to be rewritten
    site.until(lambda: len(placed(site)) == 2 and any("user sue" in why(site, f"s{index}") for index in range(3)))
    site.until(lambda: sum(each["status"]["phase"] == "Running" for each in site.all("Pod")) == 2)
    site.until_seen("Pod")

    assert stage.ask("clusters")[0]["partition"] == "default"
    (partition,) = stage.ask("partitions")
    assert partition["applications"] == {"Running": 1, "Rejected": 1, "total": 2}
    assert (partition["totalNodes"], partition["totalContainers"], partition["preemptionEnabled"]) == (2, 2, False)
    root = stage.of_partition("queues")
    queue = root["children"][0]["children"][0]
    assert root["maxResource"] == partition["capacity"]["capacity"]
    assert queue == stage.of_partition("queue/root.team.a")
    assert {key: queue[key] for key in ("headroom", "absUsedCapacity", "runningApps", "currentPriority")} == {
        "headroom": {**queue["headroom"], "vcore": 2000},
        "absUsedCapacity": {"vcore": 50},
        "runningApps": 1,
        "currentPriority": 5,
    }
    assert "children" not in stage.of_partition("queue/root.team")
    assert stage.of_partition("queue/root.team?subtree")["children"] == [queue]

    (etl,) = stage.of_partition("queue/root.team.a/applications")
    assert [etl] == stage.of_partition("applications/active?status=Running")
    assert etl == stage.of_partition("queue/root.team.a/application/etl")
    assert [each["applicationState"] for each in etl["stateLog"]] == ["New", "Accepted", "Running"]
    assert "user sue" in etl["requests"][0]["allocationLog"][0]["message"]
    (lost,) = stage.of_partition("applications/rejected")
    assert lost["rejectedMessage"] in why(site, "lost")
    nodes = stage.of_partition("nodes")
    assert sum(len(node.get("allocations", ())) for node in nodes) == 2
    assert stage.of_partition("node/n2") == nodes[1]

    (sue,) = stage.of_partition("usage/users")
    assert sue == stage.of_partition("usage/user/sue")
    assert sue["groups"] == {"etl": "ml"}
    own = sue["queues"]["children"][0]["children"][0]
    assert own["resourceUsage"]["vcore"] == own["maxResources"]["vcore"] == 2000
    assert stage.of_partition("usage/group/ml")["applications"] == ["etl"]
    assert stage.of_partition("placementrules") == [
        {"name": "provided", "parameters": {"create": "false"}, "filter": {"type": "deny", "userList": ["bob", "eve"]}}
    ]

    as_json = stage.ask("config", headers={"Accept": "application/json"})["Partitions"][0]
    assert (as_json["Queues"][0]["SubmitACL"], as_json["Preemption"]) == ("*", {"Enabled": False})
    echoed = yaml.safe_load(stage.ask("config"))
    assert echoed.pop("extra") == trusting
    for text in (given["data"]["queues.yaml"], yaml.safe_dump(echoed)):
        assert stage.ask("validate-conf", body=text) == {"allowed": True}
    verdict = stage.ask("validate-conf", body=config(leaf("a b"))["data"]["queues.yaml"])
    assert (verdict["allowed"], "a b" in verdict["reason"]) == (False, True)

    for status, path, options in (
        (404, "partition/other/queues", {}),
        (404, "partition/default/queue/root.none", {}),
        (404, "partition/default/application/none", {}),
        (404, "partition/default/usage/user/bob", {}),
        (404, "events/batch", {}),
        (400, "partition/default/queue/a%20b", {}),
        (400, "partition/default/applications/old", {}),
        (400, "partition/default/applications/active?status=old", {}),
        (403, "clusters", {"headers": {"Host": "example.com"}}),
        (405, "config", {"body": "{}"}),
        (413, "validate-conf", {"body": " " * (2**20 + 1)}),
    ):
        assert stage.ask(path, **options)["status_code"] == status, path

    for text in (stage.ask("metrics"), get(stage.metrics, "/metrics", tls=False).text):
        families = text_string_to_metric_families(text)
        found = {(one.name, *sorted(one.labels.values())): one.value for family in families for one in family.samples}
        assert found["yunikorn_queue_resource", "allocated", "root.team", "vcore"] == 2000
        assert found["yunikorn_queue_app", "root.team.a", "running"] == 1
        assert found["yunikorn_scheduler_application_submission_total", "rejected"] == 1

    listed = bayplan("queues", "--kubeconfig", stage.plane.kubeconfig, "--queue", "root.team", "-o", "json")
    *_, row = json.loads(listed)["items"]
    assert (row["name"], row["admitted"]) == ("root.team.a", 1)
    assert [(each["quota"], each["used"], each["borrowingLimit"]) for each in row["resources"]] == [("1", "2", "3")]
