"""What the dashboard's API says of a simulated cluster, to an operator and to a tenant."""

import asyncio
import json
from contextlib import nullcontext, suppress

import pytest

from bayplan.controllers.controller import Controller
from bayplan.controllers.events import Events
from bayplan.controllers.explain.steps import finish
from bayplan.kube.callers import Refused
from bayplan.model.settings import Settings
from bayplan.objects.times import parse_time
from bayplan.scheduler.engine import Engine
from bayplan.web.dashboard import waiting
from bayplan.web.dashboard.board import VIEWS
from bayplan.web.dashboard.routes import Dashboard
from bayplan.web.exposition import exposition
from bayplan.web.own_metrics import own_gauges
from tests.support import pod_groups, scenes, yunikorn
from tests.support.controlplane import free_port, wait_until
from tests.support.dashboard import AT, OneNamespace, ask, campus, stopped, team, within
from tests.support.scenes import GPU, job
from tests.support.tenants import hushed
from tests.support.web import get


def ahead(page, time):
    return (parse_time(time) - parse_time(page["now"])) // 1000


def names(items):
    return [item["name"] for item in items]


def cells(page):
    return [cell for domain in page["domains"] for cell in domain["nodes"]]


@pytest.fixture(scope="module")
def cluster():
    return stopped(campus(), AT)


def test_the_summary(cluster):
    page = ask(cluster, "summary")
    assert [page[key] for key in ("live", "nodes", "running", "waiting", "holds")] == [False, 3, 2, 3, 1]
    assert next(iter(page["resources"].items())) == (GPU, {"size": 12, "used": 6, "held": 6})
    assert page["longestWaitSeconds"] == 1100


def test_queues_show_borrowing_and_shares(cluster):
    rows = {row["name"]: row for row in ask(cluster, "queues")["items"]}
    gpus = next(each for each in rows["bio"]["resources"] if each["resource"] == GPU)
    assert (gpus["used"], gpus["quota"], gpus["borrowed"], rows["bio"]["weightedShare"]) == ("6", "4", "2", 125)
    assert names(ask(cluster, "queues", search="ML/")["items"]) == ["lab", "ml", "team"]


def test_waiting_jobs_come_in_order_with_reasons_and_forecasts(cluster):
    told = [
        (row["name"], row["position"], row["reasons"][0]["code"], row["start"]["when"], row["start"]["inSeconds"])
        for row in ask(cluster, "waiting")["items"]
    ]
    assert told == [
        ("late", 0, "RoomHeld", "at", 4200),
        ("large", 0, "Quota", "at", 2400),
        ("wide", 1, "NodeSize", "never", None),
    ]


PAGES = {
    "one queue": ({"queue": "ml"}, 2, ["large", "wide"]),
    "a search": ({"search": "/LA"}, 2, ["late", "large"]),
    "a page": ({"offset": 1, "limit": 1}, 3, ["large"]),
    "past the end": ({"offset": 9}, 3, []),
}


@pytest.mark.parametrize(("given", "total", "expected"), PAGES.values(), ids=PAGES)
def test_waiting_jobs_are_filtered_and_paged(cluster, given, total, expected):
    page = ask(cluster, "waiting", **given)
    assert (page["total"], names(page["items"])) == (total, expected)


def test_a_forecast_that_runs_out_of_time_says_how_far_it_got(cluster, monkeypatch):
    monkeypatch.setattr(waiting, "FORECAST_SECONDS", -1)
    page = ask(cluster, "waiting", search="large")
    assert [(row["start"], row["startsAfter"]) for row in page["items"]] == [(None, page["now"])]
    assert ask(cluster, "timeline")["forecastUntil"] == page["now"]


def test_the_map_goes_from_racks_to_numa_nodes(cluster):
    page = ask(cluster, "nodes")
    assert [(each["path"], names(each["nodes"])) for each in page["domains"]] == [
        (["rack-9"], ["n1", "n2"]),
        (["rack-10"], ["n3"]),
    ]
    assert [(cell["used"], cell.get("held", 0), cell["promised"]) for cell in cells(page)] == [
        (4, 0, True),
        (2, 2, True),
        (0, 4, True),
    ]
    assert sorted(zone["resources"][GPU]["used"] for zone in cells(page)[1]["numa"]) == [0, 2]
    assert [(hold["job"], hold["nodes"], ahead(page, hold["start"])) for hold in page["holds"]] == [
        ("ml/large", 3, 2400)
    ]


MAPS = {
    "a rack": ({"domain": "rack-10"}, ["n3"]),
    "only a whole rack's name": ({"domain": "rack-1"}, []),
    "a search": ({"search": "N2"}, ["n2"]),
    "where a job runs": ({"job": "bio/dock"}, ["n2"]),
    "where a job has a reservation": ({"job": "ml/large"}, ["n1", "n2", "n3"]),
    "a page": ({"offset": 1, "limit": 1}, ["n2"]),
}


@pytest.mark.parametrize(("given", "expected"), MAPS.values(), ids=MAPS)
def test_the_map_is_filtered_and_paged(cluster, given, expected):
    assert names(cells(ask(cluster, "nodes", **given))) == expected


def test_without_a_topology_nodes_are_grouped_by_zone_and_flavor():
    zoned = scenes.node("a", pool="spot", **{"topology.kubernetes.io/zone": "east"})
    page = ask(stopped([zoned, scenes.node("b"), scenes.flavor("spot", pool="spot")], None), "nodes", resource="cpu")
    assert [(each["path"], each["nodes"][0]["size"]) for each in page["domains"]] == [([], 64), (["east", "spot"], 64)]


def test_a_node_tells_who_is_on_it(cluster):
    page = ask(cluster, "node", name="n2")
    told = [
        (each["job"], each["state"], each["requests"][GPU], len(each.get("numa", ()))) for each in page["occupants"]
    ]
    assert (page["policy"], told) == ("best-effort", [("bio/dock", "running", 2, 1), ("ml/large", "held", 4, 0)])


def spans(page, side):
    return {
        (row["name"], row["state"], ahead(page, row["start"]), row["end"] and ahead(page, row["end"]))
        for row in page[side]["items"]
    }


def test_the_timeline_has_past_and_planned_starts(cluster):
    page = ask(cluster, "timeline")
    assert spans(page, "past") == {
        ("fold", "running", -1200, 2400),
        ("dock", "running", -1200, 2400),
        ("done", "ended", -1200, -1140),
    }
    assert spans(page, "planned") == {("large", "planned", 2400, 4200), ("late", "planned", 4200, 11400)}
    assert [sum(page[side]["counts"]) for side in ("past", "planned")] == [3, 2]
    near = ask(cluster, "timeline", seconds=600)
    assert (near["past"]["total"], near["planned"]["total"], near["outside"]) == (0, 0, 5)


def test_a_dump_s_finished_workloads_are_on_the_timeline():
    scene = scenes.Scene(campus())
    scene.simulation.run(AT * 1000)
    page = ask(stopped(json.loads(json.dumps(list(scene.simulation.objects()))), None), "timeline", search="done")
    assert spans(page, "past") == {("done", "ended", -1200, -1140)}


def contested():
    """ml/first evicts bio/secret, and so starts before ml/second."""
    reclaiming = {"cohortName": "lab", "preemption": {"reclaimWithinCohort": "Any"}}
    running = within("bio", job("secret", 8, runs=900, limit=900))
    return [scenes.node("n"), scenes.flavor(), *team("ml", 8, **reclaiming), *team("bio", 0, cohortName="lab"), running]


def test_an_evicted_job_is_shown_as_stopped():
    page = ask(stopped([*contested(), within("ml", job("first", 8, at=100, limit=60))], 120), "timeline", queue="bio")
    assert (spans(page, "past"), spans(page, "planned")) == (
        {("secret", "stopped", -120, -20)},
        {("secret", "planned", 40, 840)},
    )


def test_yunikorn_s_queues_and_pods_and_pods_with_no_queue():
    gang = yunikorn.task(
        "member", "a", app="gang", at=1, **yunikorn.gang_marks(timeout=900, workers=2), task_group_name="workers"
    )
    objects = [scenes.node("n", cpus=4), yunikorn.config(yunikorn.leaf("a", 1, 2)), yunikorn.task("first", cpus=2)]
    lone = scenes.pod("lone", 0, cpus=3, at=3) | {"status": {"phase": "Pending"}}  # stored, so no webhook routes it
    objects += [gang, yunikorn.task("second", at=2), lone]
    controller = stopped(objects, 10, scheduler_names=("bayplan", "yunikorn"))
    row = ask(controller, "queues")["items"][-1]
    assert (row["kind"], row["name"], row["admitted"], row["pending"]) == ("YuniKornQueue", "root.a", 1, 2)
    told = [
        (r["kind"], r["name"], r["queue"], r["position"], r["reasons"][0]["code"])
        for r in ask(controller, "waiting")["items"]
    ]
    assert told == [
        ("Pod", "lone", None, 0, "Resources"),
        ("Application", "gang", "root.a", 0, "QueueMaximum"),
        ("Pod", "second", "root.a", 1, "QueueMaximum"),
    ]


OTHERS = {"ml": ("bio", "fold", "dock", "late"), "bio": ("ml", "large", "wide", "done"), "none": ("ml", "bio")}


@pytest.mark.parametrize("tenant", OTHERS)
@pytest.mark.parametrize("view", [view for view in VIEWS if view != "job"])  # which is tested with its own page
def test_a_tenant_is_told_no_other_namespace_s_names(cluster, view, tenant):
    given = {"name": "n2"} if view == "node" else {}
    told = json.dumps(ask(cluster, view, tenant, **given))
    assert [name for name in OTHERS[tenant] if f'{name}"' in told or f"{name}/" in told] == []


def test_a_tenant_still_gets_reasons_and_totals(cluster):
    [late] = ask(cluster, "waiting", "bio")["items"]
    assert late["reasons"][0]["message"].startswith("capacity is reserved for work in another namespace, which starts")
    assert late["start"]["behind"] == ["bio/fold", "work in another namespace"]
    rows = ask(cluster, "queues", "bio")["items"]
    assert [(row["name"], row["pending"]) for row in rows] == [("lab", 3), ("bio", 1), ("team", 1)]
    assert cells(ask(cluster, "nodes", "bio", job="ml/large")) == []


def test_a_tenant_is_not_told_whom_it_will_evict():
    scene = scenes.Scene(contested())
    scene.simulation.run(100_000)
    dump = [*json.loads(json.dumps(list(scene.simulation.objects()))), within("ml", job("first", 8))]
    [first] = ask(stopped(dump, None), "waiting", "ml")["items"]
    assert first["start"]["message"] == "It can start now, by evicting work in another namespace."


BAD = {
    "a limit in words": ("waiting", {"limit": "few"}, 400, "limit"),
    "too many rows": ("waiting", {"limit": 201}, 400, "200 at most"),
    "a negative offset": ("queues", {"offset": -1}, 400, "offset"),
    "another path's parameter": ("queues", {"queue": "ml"}, 400, "takes only: search, offset, limit"),
    "a long search": ("nodes", {"search": "x" * 601}, 400, "600"),
    "an unknown node": ("node", {"name": "n9"}, 404, "no node"),
}


@pytest.mark.parametrize(("view", "given", "status", "text"), BAD.values(), ids=BAD)
def test_a_bad_request_is_told_why(cluster, view, given, status, text):
    with pytest.raises(Refused, match=text) as refusal:
        ask(cluster, view, **given)
    assert refusal.value.status == status


def test_a_standby_has_the_page_but_no_data():
    port, idle = free_port(), Controller(Engine.empty(Settings()), Events())

    def statuses():
        with suppress(ConnectionRefusedError):
            return [get(port, path, tls=False).status for path in ("/", "/dashboard/v1/summary")]

    async def visit():
        server = asyncio.create_task(Dashboard(idle, lambda: 0).serve(("127.0.0.1", port), nullcontext))
        found = await asyncio.to_thread(wait_until, statuses)
        server.cancel()
        await asyncio.wait([server])
        return found

    assert asyncio.run(visit()) == [200, 503]


def test_what_runs_outside_any_queue_is_shown_to_those_who_may_see_its_namespace():
    pods = [hushed(namespace, scenes.pod("server")) for namespace in ("bio", "ml")]
    spaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in ("bio", "ml")]
    controller = stopped([scenes.node("n"), scenes.flavor(), *scenes.queue(), job("queued"), *spaces, *pods], 1)
    rows = ask(controller, "queues")["unqueued"]
    assert [(row["namespace"], row["pods"], row["requests"][GPU]) for row in rows] == [("bio", 1, "1"), ("ml", 1, "1")]
    assert ask(controller, "queues", "ml")["unqueued"] == rows[1:]

    gauges = finish(own_gauges(controller, 0))
    text = asyncio.run(exposition(gauges, controller, OneNamespace("ml"))).decode()
    assert f'bayplan_unqueued_resources{{namespace="ml",resource="{GPU}"}} 1.0' in text and "bio" not in text


def test_a_pod_group_that_lacks_pods_waits_as_one_job():
    objects = [scenes.node("n"), pod_groups.pod_group("gang", 3), *pod_groups.members("gang", 2, 1)]
    controller = stopped(objects, 60)
    [row] = ask(controller, "waiting")["items"]
    assert (row["kind"], row["name"], row["pods"], row["requests"][scenes.GPU]) == ("PodGroup", "gang", 2, 2)
    assert row["reasons"][0]["code"] == "GangIncomplete"
    assert ask(controller, "job", job="default/gang")["waiting"] == row
