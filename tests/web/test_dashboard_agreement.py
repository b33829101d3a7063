"""On seeded random clusters, the dashboard's API says what `explain`, `jobs`, `queues` and `nodes` say."""

import json
import random
from collections import Counter

import msgspec
import pytest

from bayplan.controllers.explain.answers import deciding_reasons
from bayplan.controllers.explain.row_types import State, by_model
from bayplan.controllers.explain.steps import finish
from bayplan.jobs.names import subject_named
from bayplan.model.quantity import exact
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.sim.survey import Survey
from bayplan.web.dashboard.board import VIEWS
from bayplan.web.own_metrics import own_gauges
from tests.frontends.podgroups.test_promises import random_groups
from tests.frontends.volcano.test_promises import cluster as volcano_cluster
from tests.support import scenes
from tests.support.dashboard import ask
from tests.support.random_scenes import random_scene
from tests.support.scenes import GPU
from tests.support.seeds import SEEDS
from tests.support.tenants import hushed

FEATURES = {
    "limits": {"limits": True, "strict": True, "booked": True},
    "preemption": {"preemption": True, "rules": True, "numa": True},
    "moves": {"moves": True, "limits": True, "giving_way": True, "preemption": True},
    "dra": {"shares": "dra", "limits": True},
    "hami": {"shares": "hami", "limits": True, "preemption": True},
}
AILMENTS = (
    {"unschedulable": True},
    {"taints": [{"key": "repair", "effect": "NoSchedule"}]},
    {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
)
FIRM = ("limit", "evicted")
TENANTS = ("east", "west")


def troubled(seed, objects):
    """With a node or two out of use, a job on hold, and the work spread over two namespaces."""
    rng = random.Random(seed)
    for node in rng.sample([each for each in objects if each["kind"] == "Node"], rng.randint(0, 2)):
        node["spec"] = rng.choice(AILMENTS)
    rng.choice([each for each in objects if each["kind"] == "Job"])["metadata"]["annotations"]["bayplan.dev/hold"] = (
        "true"
    )
    for name in TENANTS:
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    for each in objects:
        if each["kind"] in ("LocalQueue", "ResourceClaimTemplate"):
            yield from (each | {"metadata": each["metadata"] | {"namespace": name}} for name in TENANTS)
        else:
            yield hushed(rng.choice(TENANTS), each) if each["kind"] in ("Job", "Pod") else each


CASES = [(name, seed) for name in FEATURES for seed in range(0, SEEDS, 3 if "shares" in FEATURES[name] else 1)]
RARE = [("moves", 17), ("moves", 20)]  # a reservation that will evict a placeholder; a deactivated job


@pytest.fixture(scope="module", params=list(dict.fromkeys([*CASES, *RARE])), ids=str)
def survey(request):
    """What the commands print."""
    name, seed = request.param
    objects, settings = random_scene(seed, **FEATURES[name])
    at = random.Random(seed).choice((700, 1100, 1500))
    return Survey(scenes.scenario(troubled(seed, objects), settings), settings, at=at * 1000)


def printed(value):
    return json.loads(msgspec.json.encode(value))


def waiting_rows(survey, **given):
    items = ask(survey.controller, "waiting", limit=200, **given)["items"]
    return {(row["kind"], row["namespace"], row["name"]): row for row in items}


def test_waiting_is_explain(survey):
    rows, answers = waiting_rows(survey), {(each.kind, each.namespace, each.name): each for each in survey.everything()}
    # A pod that an admitted job has yet to get a node for is explained, but is in no queue.
    assert [key for key in answers.keys() ^ rows.keys() if key[0] != "Pod" or key in rows] == []
    for key, row in rows.items():
        answer, deciding = printed(answers[key]), printed(deciding_reasons(answers[key]))
        assert [row[field] for field in ("verdict", "start", "feasibleNodes")] == [
            answer[field] for field in ("verdict", "start", "feasibleNodes")
        ]
        assert row["reasons"][: row["deciding"]] == deciding
        assert sorted(map(str, row["reasons"])) == sorted(map(str, answer["reasons"]))
        assert set(row["remedies"]) == {each["remedy"] for each in deciding} - {None}


def test_waiting_is_jobs(survey):
    rows = waiting_rows(survey)
    fields = {"queue": "clusterQueue", "localQueue": "localQueue", "position": "positionInClusterQueue"}
    fields |= {"priority": "priority", "state": "state", "start": "start"}
    jobs = printed(survey.jobs(None, None, {State.PENDING, State.HELD, State.INACTIVE}))
    for job in jobs:
        row = rows[job["kind"], job["namespace"], job["name"]]
        assert {ours: row[ours] for ours in fields} == {ours: job[theirs] for ours, theirs in fields.items()}
        assert job["waitSeconds"] == (row["waitSeconds"] if row["state"] == "Pending" else None)
    assert len(jobs) == sum(row["localQueue"] is not None for row in rows.values())

    summary, longest = ask(survey.controller, "summary"), waiting_rows(survey, order="wait")
    waits = sorted((row["waitSeconds"] for row in rows.values() if row["state"] == "Pending"), reverse=True)
    assert [row["waitSeconds"] for row in longest.values()][: len(waits)] == waits
    active = sum(row["state"] != "Inactive" for row in rows.values())
    assert (summary["waiting"], summary["longestWaitSeconds"]) == (active, max(waits, default=0))
    running = survey.jobs(None, None, {State.ADMITTED, State.RESERVED, State.EVICTING})
    assert summary["running"] == len(running) + sum(row.pods for row in survey.unqueued(None))


def test_queues_are_queues(survey):
    page = ask(survey.controller, "queues")
    assert [page["items"], page["unqueued"]] == printed([survey.queues(None, None), survey.unqueued(None)])
    for row in page["items"]:
        if row["kind"] != "Cohort":
            given = {"localQueue": f"{row['namespace']}/{row['name']}"} if row["namespace"] else {"queue": row["name"]}
            waiting = ask(survey.controller, "waiting", **given)
            assert waiting["total"] - waiting["inactive"] == row["pending"]


def test_all_that_is_borrowed_is_lent_by_somebody_who_may(survey):
    balance = Counter()  # by cohort, flavor and resource
    for row in survey.queues(None, None):
        for each in row.resources:
            quota, used, borrowed, lent = map(exact, (each.quota, each.used, each.borrowed, each.lent))
            assert lent <= min(max(0, quota - used), exact(each.lending_limit or each.quota))
            balance[row.parent, each.flavor, each.resource] += borrowed - lent
            if row.kind == "Cohort":
                balance[row.name, each.flavor, each.resource] -= borrowed - lent + exact(each.lent_within)
    assert set(balance.values()) == {0}


def test_the_summary_the_map_and_the_metrics_are_nodes(survey):
    rows, summary = survey.node_rows(), ask(survey.controller, "summary")
    assert summary["models"] == printed(by_model(rows))
    cells = [cell for domain in ask(survey.controller, "nodes")["domains"] for cell in domain["nodes"]]
    for row, cell in zip(rows, cells, strict=True):
        free = cell["size"] - cell["used"]
        told = cell["name"], cell["size"], max(0, free), max(0, free - cell.get("held", 0) - cell.get("unusable", 0))
        assert told == pytest.approx((row.name, row.gpus, row.free_gpus, row.available_gpus))
        assert ask(survey.controller, "node", name=row.name)["reasons"] == printed(row.reasons)
    unusable = sum(cell.get("unusable", 0) for cell in cells)
    assert sum(each["gpus"] for each in summary["outOfUse"]) == pytest.approx(unusable)

    gauges = finish(own_gauges(survey.controller, survey.controller.context.now))
    readings = {(each.name, *each.labels.values()): each.value for gauge in gauges for each in gauge.samples}
    for model in by_model(rows):
        assert readings["bayplan_available_gpus", model.model] == model.available_gpus
    assert readings["bayplan_unusable_resources", GPU] == summary["resources"][GPU].get("unusable", 0)


def test_a_tenant_gets_the_same_of_its_own_and_no_name_of_the_other(survey):
    own = {key: (row["position"], row["verdict"]) for key, row in waiting_rows(survey).items() if key[1] == "east"}
    assert {key: (row["position"], row["verdict"]) for key, row in waiting_rows(survey, tenant="east").items()} == own
    asked = [(view, {}) for view in VIEWS if view not in ("node", "job")]
    for view, given in (*asked, *(("node", {"name": row.name}) for row in survey.node_rows())):
        assert "west" not in json.dumps(ask(survey.controller, view, "east", **given))


def test_a_job_s_page_is_explain_and_jobs(survey):
    states = {State.ADMITTED: "running", State.RESERVED: "checks", State.EVICTING: "stopping"}
    for job in survey.jobs(None, None, set(State))[:12]:
        name = f"{job.namespace}/{job.name}"
        page = ask(survey.controller, "job", job=name, kind=job.kind)
        assert (page["queue"], page["localQueue"], page["priority"]) == (
            job.cluster_queue,
            job.local_queue,
            job.priority,
        )
        [answer, *_] = answers = printed(survey.named(kinds.JOB, job.namespace, job.name))
        if waiting := page["waiting"]:
            assert sorted(map(str, waiting["reasons"])) == sorted(map(str, answer["reasons"]))
            assert (waiting["start"], waiting["state"]) == (answer["start"], job.state)
            assert job.state is not State.PENDING or waiting["waitSeconds"] == job.wait_seconds
            named = {*answer["start"]["behind"], *answer["start"]["evicts"]}
            assert named <= {each["name"] for each in page["waitsFor"]}
        elif job.state is State.FINISHED:
            assert page["state"] in ("ended", "failed", "stopped") and answer["verdict"] == "finished"
        else:
            assert (page["state"], page["run"]["waitSeconds"]) == (states[job.state], job.wait_seconds)
            assert {pod["name"] for pod in page["waitingPods"]} == {each["name"] for each in answers} - {job.name}
            if answer["verdict"] == "running":
                assert {node["name"] for node in page["nodes"]["items"]} == set(answer["feasibleNodes"])
        if job.namespace == "east":
            assert "west" not in json.dumps(ask(survey.controller, "job", "east", job=name))


def test_the_timeline_is_explain_and_jobs(survey):
    page = ask(survey.controller, "timeline", limit=200)
    starts = {(each.namespace, each.name): each.start for each in survey.everything()}
    planned = {(row["namespace"], row["name"]): (row["start"], bool(row["range"])) for row in page["planned"]["items"]}
    assert planned == {key: (start.time, start.when == "estimated") for key, start in starts.items() if start.time}
    going = (
        row for side in ("past", "planned") for row in page[side]["items"] if row["state"] in ("running", "planned")
    )
    waits = {(row["namespace"], row["name"]): row["waitSeconds"] for row in going if row["kind"] == "Job"}
    jobs = survey.jobs(None, None, {State.PENDING, State.ADMITTED, State.RESERVED, State.EVICTING})
    assert waits == {(job.namespace, job.name): job.wait_seconds for job in jobs if not job.start or job.start.time}


def test_the_plan_is_nodes_now_has_the_map_s_reservations_and_never_overfills_a_node(survey):
    page, nodes = ask(survey.controller, "plan", limit=200), {row.name: row for row in survey.node_rows() if row.gpus}
    assert sorted(name for row in page["items"] for name in row["names"]) == sorted(nodes)
    assert page["used"] == pytest.approx(sum(row.gpus - row.free_gpus for row in nodes.values()))
    for row in page["items"]:
        used = sum(bar["amount"] for bar in row["bars"] if bar["state"] != "reserved")
        assert {(nodes[name].gpus, nodes[name].free_gpus) for name in row["names"]} == {
            (row["size"], round(row["size"] - used, 3))
        }
        for start in (bar["start"] for bar in row["bars"] if bar["state"] == "reserved" and not bar["estimated"]):
            firm = (bar for bar in row["bars"] if bar["state"] != "stopping" and not bar["estimated"])
            then = (bar for bar in firm if bar["start"] <= start and (bar["ends"] not in FIRM or start < bar["end"]))
            assert round(sum(bar["amount"] for bar in then), 3) <= row["size"]
    by_pods = ask(survey.controller, "plan", resource="pods")
    holds = {(each["job"], each["start"], each["nodes"]) for each in ask(survey.controller, "nodes")["holds"]}
    assert {(each["job"], each["start"], each["nodes"]) for each in by_pods["holds"]} == holds


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("front_end", ["volcano", "podgroups"])
def test_other_schedulers_gangs_and_queues_are_as_the_commands_have_them(front_end, seed):
    objects, at = (
        (volcano_cluster(random.Random(seed)), 80) if front_end == "volcano" else (random_groups(seed)[0], 500)
    )
    survey = Survey(scenes.scenario(objects), Settings(), at=at * 1000)
    test_the_summary_the_map_and_the_metrics_are_nodes(survey)
    assert ask(survey.controller, "queues")["items"] == printed(survey.queues(None, None))
    rows, jobs = waiting_rows(survey), printed(survey.jobs(None, None, {State.PENDING}))
    for job in jobs:
        row, fields = rows[job["kind"], job["namespace"], job["name"]], ("state", "start", "waitSeconds", "priority")
        assert [row[field] for field in fields] == [job[field] for field in fields]
        kind, name = subject_named(f"{job['kind']}/{job['name']}", groups=True)
        [answer, *_] = printed(survey.named(kind, job["namespace"], name))
        assert (row["verdict"], row["start"]) == (answer["verdict"], answer["start"])
        assert sorted(map(str, row["reasons"])) == sorted(map(str, answer["reasons"]))
    for job in survey.jobs(None, None, {State.ADMITTED}):
        page = ask(survey.controller, "job", job=f"{job.namespace}/{job.name}", kind=job.kind)
        assert (page["state"], page["priority"]) == ("running", job.priority)
        assert (page["run"] and page["run"]["waitSeconds"]) == job.wait_seconds
