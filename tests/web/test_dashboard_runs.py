"""What the dashboard's API says of runs: on the timeline, in the plan, and on a job's page."""

import json

import pytest

import bayplan
from bayplan.kube.callers import Refused
from bayplan.objects import kinds
from bayplan.objects.times import parse_time
from tests.support import claims, pod_groups, scenes, volcano, yunikorn
from tests.support.bookings import reservation
from tests.support.dashboard import ask, stopped, team
from tests.support.dashboard_runs import DAY, LONG, NOW, bio, ml, played
from tests.support.job_kinds import job_set
from tests.support.queues import manifest
from tests.support.scenes import GPU, job


@pytest.fixture(scope="module")
def scene():
    return played()


@pytest.fixture(scope="module")
def cluster(scene):
    return scene.simulation.controller


def dump_of(scene):
    return json.loads(json.dumps(list(scene.simulation.objects())))


def seconds(time):
    return time and (parse_time(time) - parse_time("2026-01-01T00:00:00Z")) // 1000


def lone_pod(name):
    """It is stored already, so no webhook routes it to a front end."""
    return scenes.pod(name, schedulerName="bayplan") | {"status": {"phase": "Pending"}}


def rows(controller, side="past", **given):
    return ask(controller, "timeline", **given)[side]["items"]


# The timeline

ENDS = {
    "done": ("ended", "Succeeded", 3000),
    "crashes": ("failed", "Failed", 300),
    "deleted": ("stopped", "Deleted", 1200),
    "overruns": ("stopped", "TimeLimit", 600),
    "too-long": ("stopped", "TimeLimit", 900),
    "victim": ("stopped", "Preempted", 2400),
}


def test_each_past_run_says_how_it_ended(cluster):
    told = {row["name"]: (row["state"], row["reason"], seconds(row["end"])) for row in rows(cluster) if row["reason"]}
    assert told == ENDS


def test_after_a_restart_finished_workloads_say_the_same_even_without_their_jobs(scene):
    dump = [each for each in dump_of(scene) if (each["kind"], each["metadata"]["name"]) != ("Job", "crashes")]
    over = [row for row in rows(stopped(dump, None)) if row["reason"]]
    told = {row["name"]: (row["state"], row["reason"], seconds(row["end"])) for row in over}
    assert told.items() >= {(name, ENDS[name]) for name in ("done", "crashes", "overruns")}
    assert {(row["kind"], row["requests"][GPU]) for row in over} == {("Job", 1)}


def test_a_wait_has_neither_an_earlier_run_nor_the_future_in_it():
    """`often` is evicted twice."""
    queue = team("ml", 8, preemption={"withinClusterQueue": "LowerPriority"})
    urgent = [ml(f"urgent-{at}", 8, at=at, runs=runs, limit=runs, priority=9) for at, runs in ((100, 50), (400, 70))]
    objects = [scenes.node("n"), scenes.flavor(), *scenes.priorities(9), *queue, ml("often", 8, limit=9000), *urgent]
    assert [row["waitSeconds"] for row in rows(stopped(objects, 430), "planned")] == [30]
    assert [row["waitSeconds"] for row in rows(stopped(objects, 500), job="ml/often")] == [70, 50, 0]


def test_estimates_are_told_from_firm_times(cluster):
    planned = {row["name"]: row["range"] for row in rows(cluster, "planned")}
    assert [name for name, known in planned.items() if known] == ["hopeful"]
    running = {row["name"]: row for row in rows(cluster) if row["state"] == "running"}
    assert [(name, row["end"]) for name, row in running.items() if row["estimatedEnd"]] == [("endless", None)]


def test_a_window_has_only_the_starts_within_it(cluster):
    page = ask(cluster, "timeline", seconds=600)
    assert [[row["name"] for row in page[side]["items"]] for side in ("past", "planned")] == [["endless"], ["victim"]]
    assert [sum(page[side]["counts"]) for side in ("past", "planned")] == [1, 1]
    assert page["outside"] == 12


def test_one_distant_start_does_not_stretch_the_window(cluster):
    assert seconds(ask(cluster, "timeline")["until"]) < DAY
    assert seconds(ask(cluster, "timeline", job=f"ml/{LONG}2")["until"]) > 3 * DAY


def test_lone_pods_and_yunikorn_s_gangs_say_how_they_ended():
    def member(app):
        return yunikorn.task(app, app=app, **yunikorn.gang_marks(workers=1), task_group_name="workers")

    lone = [lone_pod(name) for name in ("good", "bad", "gone")]
    config = yunikorn.config(yunikorn.leaf("a"))
    objects = [scenes.node("n"), config, *lone, *map(member, ("good-gang", "bad-gang", "gone-gang"))]
    scene = scenes.Scene(objects, scheduler_names=("bayplan", "yunikorn")).at(10)
    for sort in ("", "-gang"):
        scene.store.patch(kinds.POD, f"default/good{sort}", {"status": {"phase": "Succeeded"}})
        scene.store.patch(kinds.POD, f"default/bad{sort}", {"status": {"phase": "Failed"}})
        scene.store.delete(kinds.POD, f"default/gone{sort}")
    controller = scene.at(20).simulation.controller
    assert {(row["kind"], row["name"], row["state"]) for row in rows(controller)} == {
        (kind, name + sort, state)
        for kind, sort in (("Pod", ""), ("Application", "-gang"))
        for name, state in (("good", "ended"), ("bad", "failed"), ("gone", "stopped"))
    }
    for name in ("bad", "bad-gang"):
        page = ask(controller, "job", job=f"default/{name}")
        assert (page["state"], page["nodes"]["items"]) == ("failed", [{"name": "n"}])
        assert [each["event"] for each in page["history"]] == ["submitted", "started", "failed"]


# The plan


def bars(page):
    return {
        ",".join(row["names"]): [(bar["job"], bar["state"], bar["ends"], seconds(bar["end"])) for bar in row["bars"]]
        for row in page["items"]
    }


def test_the_plan_has_what_runs_and_what_is_reserved_on_each_node(cluster):
    page = ask(cluster, "plan", seconds=2 * NOW)
    assert bars(page) == {
        "contested": [("ml/urgent", "running", "limit", 4200), ("ml/victim", "reserved", "limit", 9000)],
        "ends": [],
        "firm": [("bio/secret", "running", "limit", 7200)],
        "idle-1,idle-2": [],
        "lent": [],
        "off": [],
        "open": [("ml/endless", "running", "estimate", seconds(rows(cluster, job="ml/endless")[0]["estimatedEnd"]))],
        "slow": [(f"ml/{LONG}1", "running", "limit", 3 * DAY + NOW)],
    }
    marked = {row["names"][0]: row["reservations"] + row["closed"] for row in page["items"]}
    assert {name: marks for name, marks in marked.items() if marks} == {
        "ends": ["repairs"],
        "lent": ["deadline"],
        "off": ["it is cordoned"],
    }
    each_half_hour = {level: values[::30] for level, values in page["levels"].items()}
    assert each_half_hour == {
        "limit": [22, 14, 8, 8],
        "estimate": [8, 0, 0, 0],
        "reserved": [0, 8, 8, 0],
        "booked": [0, 8, 0, 0],
        "maintenance": [0, 0, 8, 8],
        "closed": [8, 8, 8, 8],
    }


def test_a_run_has_no_end_until_runs_have_been_learned_from_and_a_reservation_behind_it_is_an_estimate():
    objects = [scenes.node("n"), scenes.flavor(), *scenes.queue(), job("short", runs=900), job("open", 4)]
    objects.append(job("next", 8, at=1, limit=60))
    assert bars(ask(stopped(objects, 800), "plan", search="open"))["n"] == [
        ("default/open", "running", "never", None),
        ("default/short", "running", "never", None),
    ]
    page = ask(stopped(objects, 1000), "plan")
    [run, hold] = page["items"][0]["bars"]
    assert (run["ends"], hold["estimated"], hold["start"]) == ("estimate", True, run["end"])
    assert set(page["levels"]) == {"estimate", "reservedByEstimate"}


def test_many_nodes_are_summed_by_domain_and_alike_ones_share_a_row():
    zone = "topology.kubernetes.io/zone"
    nodes = [scenes.node(f"n{number}", **{zone: f"z{number // 40}"}) for number in range(80)]
    controller = stopped([*nodes, scenes.flavor(), *scenes.queue(), job("wide", 8, 3, limit=900)], 10)
    page = ask(controller, "plan")
    told = [(row["domain"], row["nodes"], row["size"], row["levels"].get("limit", [0])[0]) for row in page["items"]]
    assert (page["rows"], told) == ("domains", [(["z0"], 40, 320, 24), (["z1"], 40, 320, 0)])
    page = ask(controller, "plan", domain="z0")
    assert sorted((row["nodes"], len(row["names"]), len(row["bars"])) for row in page["items"]) == [
        (3, 3, 1),
        (37, 8, 0),
    ]
    assert [ask(controller, "plan", **given)["nodes"] for given in ({"job": "default/wide"}, {"resource": "x"})] == [
        3,
        0,
    ]
    assert [len(ask(controller, "plan", rows="nodes", offset=offset)["items"]) for offset in (0, 2, 9)] == [3, 1, 0]


# A job's page


def events(page):
    return [(seconds(each["time"]), each["event"], each.get("preemptor")) for each in page["history"]]


def test_a_waiting_job_has_its_rivals_its_reserved_nodes_and_its_earlier_run(cluster):
    page = ask(cluster, "job", job="ml/victim")
    assert [page["waiting"]] == ask(cluster, "waiting", job="ml/victim")["items"]
    rivals = [(each["name"], each["relation"], seconds(each["run"]["end"])) for each in page["waitsFor"]]
    assert (page["state"], page["evictions"], rivals) == ("waiting", 1, [("ml/urgent", "behind", 4200)])
    nodes = page["nodes"]
    assert (nodes["state"], seconds(nodes["start"]), nodes["items"][0]["name"]) == ("reserved", 4200, "contested")
    assert events(page) == [(0, "submitted", None), (0, "started", None), (2400, "stopped", "ml/urgent")]


def test_after_a_restart_the_last_eviction_is_still_in_the_history(scene):
    page = ask(stopped(dump_of(scene), None), "job", job="ml/victim")
    assert events(page) == [(0, "submitted", None), (2400, "stopped", "ml/urgent")]


@pytest.mark.parametrize("name", ["done", "crashes", "deleted", "overruns"])
def test_a_job_that_is_over_has_its_nodes_and_its_end(cluster, name):
    page, (state, _, end) = ask(cluster, "job", job=f"ml/{name}"), ENDS[name]
    assert (page["kind"], page["state"], page["requests"][GPU]) == ("Job", state, 1)
    assert (page["nodes"]["state"], page["nodes"]["items"]) == ("ran", [{"name": "ends"}])
    assert events(page) == [(0, "submitted", None), (0, "started", None), (end, state, None)]


def test_a_job_that_has_the_name_of_an_earlier_one_keeps_their_runs_apart():
    scene = scenes.Scene([scenes.node("n"), scenes.flavor(), *scenes.queue(), job("again", runs=5)]).at(10)
    scene.store.delete(kinds.JOB, "default/again")
    second = job("again")
    second["metadata"]["namespace"] = "default"
    scene.at(20).store.create(kinds.JOB, second)
    page = ask(scene.at(30).simulation.controller, "job", job="default/again")
    assert page["state"] == "running"
    assert [(each["event"], "earlier" in each) for each in page["history"]] == [
        ("started", True),
        ("ended", True),
        ("submitted", False),
        ("started", False),
    ]


def test_any_kind_of_job_and_any_of_their_pods_has_a_page():
    lone, config = lone_pod("twin"), yunikorn.config(yunikorn.leaf("a", None, 1))
    tasks = [yunikorn.task(f"task-{number}", app="app") for number in (1, 2)]
    objects = [scenes.node("n"), scenes.flavor(), *scenes.queue(), job_set("set"), job("twin", 2, 2), lone, config]
    controller = stopped([*objects, *tasks], 10, scheduler_names=("bayplan", "yunikorn"))

    def told(name, **given):
        page = ask(controller, "job", job=f"default/{name}", **given)
        waiting = [pod["name"] for pod in page["waitingPods"]]
        return page["kind"], page["state"], page["nodes"]["total"], page["otherKinds"], page["partOf"], waiting

    assert told("set") == ("JobSet", "running", 1, [], None, [])
    assert told("twin") == ("Job", "running", 1, ["Pod"], None, [])
    assert told("twin", kind="Pod") == ("Pod", "running", 1, ["Job"], None, [])
    assert told("twin-0") == ("Pod", "running", 1, [], "default/twin", [])
    assert told("app") == ("Application", "running", 1, [], None, ["task-2"])
    assert told("task-2") == ("Pod", "waiting", 0, [], None, [])


def test_pod_groups_and_volcano_s_jobs_have_pages_with_or_without_pods():
    group = [pod_groups.pod_group("group", 2), *pod_groups.members("group", 2, 4)]
    objects = [scenes.node("n"), *group, volcano.queue("default"), volcano.job("later", 2, 4, at=5)]
    controller = stopped(objects, 10, scheduler_names=("bayplan", "scheduler-plugins-scheduler", "volcano"))
    running, waiting = (ask(controller, "job", job=f"default/{name}") for name in ("group", "later"))
    assert (running["kind"], running["state"], running["nodes"]["items"][0]["pods"]) == ("PodGroup", "running", 2)
    assert [waiting["waiting"]] == ask(controller, "waiting")["items"]
    assert (waiting["pods"], [each["name"] for each in waiting["waitsFor"]]) == (2, ["default/group"])


def test_a_job_that_waits_for_a_check_has_explain_s_reasons(monkeypatch):
    monkeypatch.setattr("bayplan.sim.checks._pending", lambda _: False)  # the check never answers
    check = manifest("AdmissionCheck", name="budget", controllerName="example.com/budget")
    queue = scenes.queue(admissionChecksStrategy={"admissionChecks": [{"name": "budget"}]})
    dump = dump_of(scenes.Scene([scenes.node("n"), scenes.flavor(), check, *queue, job("j")]).at(10))
    page, (answer,) = ask(stopped(dump, None), "job", job="default/j"), bayplan.explain(dump, name="job/j").items
    assert (page["state"], [each["message"] for each in page["checks"]]) == ("checks", [answer.reasons[0].message])


def test_a_running_job_has_its_shares_of_cards():
    quarter = job("small", 0, resourceClaims=claims.claiming("10gi"))
    cards = [claims.device_class(), claims.shared_cards("n", 1), claims.share_template("10Gi")]
    controller = stopped([scenes.node("n", 0), scenes.flavor(), *scenes.queue(), *cards, quarter], 10)
    [node] = ask(controller, "job", job="default/small")["nodes"]["items"]
    assert [card["share"] for card in node["cards"]] == [0.25]
    [row] = ask(controller, "plan")["items"]
    assert (row["size"], row["used"], [bar["amount"] for bar in row["bars"]]) == (1, 0.25, [0.25])


# Tenants


@pytest.mark.parametrize("name", ["bio/secret", "bio/secret-0", "bio/nothing", "ml/nothing"])
def test_another_namespace_s_job_is_refused_as_one_that_does_not_exist(cluster, name):
    with pytest.raises(Refused, match="no job of that name") as refusal:
        ask(cluster, "job", "ml", job=name)
    assert refusal.value.status == 404


def test_a_tenant_s_plan_and_timeline_do_not_depend_on_the_names_sizes_or_times_of_others_jobs():
    def seen(*others):
        objects = [scenes.node("n"), scenes.flavor(), *team("ml", 8), *team("bio", 8), ml("own", 2, limit=900), *others]
        controller = stopped(objects, 100)
        asked = [{}, {"search": "one"}, {"job": "bio/one"}]
        return [ask(controller, view, "ml", **given) for view in ("plan", "timeline") for given in asked]

    whole = seen(bio("one", 4, limit=DAY))
    assert whole == seen(bio("two", 1, at=50, limit=600), bio("three", 3))
    assert bars(whole[0])["n"] == [(None, "hidden", "unknown", None), ("ml/own", "running", "limit", 900)]


def test_a_tenant_is_not_told_who_evicted_its_job_or_whose_end_it_waits_for():
    reclaiming = {"cohortName": "lab", "preemption": {"reclaimWithinCohort": "Any"}}
    objects = [scenes.node("n"), scenes.flavor(), *team("bio", 8, **reclaiming), *team("ml", 0, cohortName="lab")]
    controller = stopped([*objects, ml("own", 8, limit=900), bio("secret", 8, at=100, limit=900)], 200)
    assert events(ask(controller, "job", job="ml/own"))[-1] == (100, "stopped", "bio/secret")
    page = ask(controller, "job", "ml", job="ml/own")
    assert page["waitsFor"] == [{"name": "work in another namespace", "relation": "behind", "run": None}]
    told = json.dumps([page, ask(controller, "timeline", "ml"), ask(controller, "plan", "ml")])
    assert page["history"][-1]["reason"] == "Preempted"
    assert "bio" not in told and "secret" not in told


def test_a_booked_node_that_is_out_of_use_counts_once_in_the_plan():
    cordoned = scenes.node("n1") | {"spec": {"unschedulable": True}}
    objects = [scenes.flavor(), *scenes.queue(), cordoned, scenes.node("n2"), reservation(600, 1200)]
    levels = ask(stopped(objects, 1), "plan")["levels"]
    assert (max(levels["closed"]), max(levels["maintenance"])) == (8, 8)
