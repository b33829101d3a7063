"""`queues` and `jobs`, as a user runs them."""

import json

import pytest
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.controllers.explain import steps
from bayplan.objects.errors import InputError
from tests.support.jobs import kueue_configuration, local_queue
from tests.support.queues import manifest
from tests.support.scenes import GPU, flavor, groups, job, node, pod, priorities, queue

LAB = [
    node("n1", 16),
    flavor(),
    *priorities(5),
    *queue("team", 4, cohortName="lab"),
    *queue("lender", 4, cohortName="lab"),
    *queue("closed", 4, stopPolicy="Hold"),
    job("done", 1, runs=1),
    job("borrower", 6, at=2),
    job("first", 4, at=10),
    job("second", 3, at=20),
    job("urgent", 4, at=30, priority=5),
    job("shut-out", queue="closed"),
    job("lost", queue="nowhere"),
]


def run(objects, *arguments):
    given = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    result = CliRunner().invoke(app, [*map(str, arguments), "-f", "-"], input=given, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def items(objects, *arguments):
    return json.loads(run(objects, *arguments, "-o", "json"))["items"]


def lines(objects, *arguments):
    return [" ".join(line.split()) for line in run(objects, *arguments).splitlines()]


@pytest.mark.parametrize("step", [2, 1000])
def test_jobs_are_in_order_with_their_waits_and_reasons(monkeypatch, step):
    monkeypatch.setattr(steps, "STEP", step)
    listed = [
        (
            each["name"],
            each["state"],
            each["positionInClusterQueue"],
            each["waitSeconds"],
            [reason["code"] for reason in each["reasons"][:1]],
        )
        for each in items(LAB, "jobs", "--at", "1m")
    ]
    assert listed == [
        ("lost", "Pending", None, 60, ["MissingReference"]),
        ("shut-out", "Pending", 0, 60, ["QueueInactive"]),
        ("urgent", "Pending", 0, 30, ["Quota"]),
        ("first", "Pending", 1, 50, ["Quota"]),
        ("second", "Pending", 2, 40, ["Quota"]),
        ("borrower", "Admitted", None, 0, []),
    ]


FILTERS = {
    "a ClusterQueue": (["-q", "closed"], ["shut-out"]),
    "a cohort, with what has finished": (["-q", "lab", "--all"], ["urgent", "first", "second", "borrower", "done"]),
    "a LocalQueue that does not exist": (["-q", "nowhere"], ["lost"]),
    "an empty queue": (["-q", "lender"], []),
    "another namespace": (["-n", "other"], []),
}


@pytest.mark.parametrize(("flags", "names"), FILTERS.values(), ids=FILTERS)
def test_filters(flags, names):
    assert [each["name"] for each in items(LAB, "jobs", "--at", "1m", *flags)] == names


@pytest.mark.parametrize("command", ["jobs", "queues"])
def test_a_misspelt_queue_is_refused(command):
    with pytest.raises(InputError, match=r"no LocalQueue, ClusterQueue or Cohort lendr.*lender"):
        run(LAB, command, "-q", "lendr")


def test_jobs_that_have_no_workload_yet_have_positions():
    objects = [flavor(), *priorities(5), *queue(), job("a"), job("b", priority=5)]
    assert [(each["name"], each["positionInLocalQueue"]) for each in items(objects, "jobs")] == [("b", 0), ("a", 1)]


def test_a_local_queue_that_has_used_less_goes_first(tmp_path):
    config = tmp_path / "config.yaml"
    sharing = {"usageHalfLifeTime": "1h", "usageSamplingInterval": "1m"}
    config.write_text(json.dumps(kueue_configuration(admissionFairSharing=sharing)))
    objects = [
        flavor(),
        *priorities(5),
        *queue("team", 4, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"}),
        local_queue("idle", "team"),
        job("running", 4, runs=600),
        job("heavy-user", 4, at=1, priority=5),
        job("newcomer", 4, at=2, queue="idle"),
    ]
    before, after = (items(objects, "jobs", "--config", config, "--at", at) for at in ("5m", "11m"))
    assert [(each["name"], each["positionInClusterQueue"]) for each in before[:2]] == [
        ("newcomer", 0),
        ("heavy-user", 1),
    ]
    assert [each["name"] for each in after if each["state"] == "Admitted"] == ["newcomer"]


def test_the_tree_has_quota_usage_borrowing_shares_and_counts():
    def gpus(row):
        found = (each for each in row["resources"] if each["resource"] == GPU)
        return [each[key] for each in found for key in ("quota", "used", "borrowed")]

    tree = [
        (row["kind"], row["name"], row["depth"], row["pending"], row["admitted"], row["weightedShare"], gpus(row))
        for row in items(LAB, "queues", "--at", "1m", "-q", "lab")
    ]
    assert tree == [
        ("Cohort", "lab", 0, 3, 1, None, ["8", "6", "0"]),
        ("ClusterQueue", "lender", 1, 0, 0, 0, ["4", "0", "0"]),
        ("LocalQueue", "lender", 2, 0, 0, None, []),
        ("ClusterQueue", "team", 1, 3, 1, 250, ["4", "6", "2"]),
        ("LocalQueue", "team", 2, 3, 1, None, []),
    ]


def test_the_tables():
    tree, listed = lines(LAB, "queues", "--at", "1m"), lines(LAB, "jobs", "--at", "1m")
    assert any(line.startswith("team 3 1 250 any ") for line in tree)
    assert any(line.endswith(f"any {GPU} 6 4 2 0") for line in tree)
    assert any(line.startswith("ClusterQueue closed is inactive.") and "stopped" in line for line in tree)
    assert any(line.startswith("team 0 default/team job/urgent Pending 5 30s Quota: ") for line in listed)


def test_what_is_borrowed_is_lent_in_the_nearest_cohort_and_in_proportion():
    def lending(borrowed):
        objects = [
            *(node("n", 64), flavor(), manifest("Cohort", name="side", parentName="all", resourceGroups=groups(2))),
            *queue("team", 0, cohortName="side"),
            *queue("near", 6, cohortName="side"),
            *queue("far", 12, cohortName="all"),
            *queue("tight", 12, {"lendingLimit": 4}, cohortName="all"),
            job("borrower", borrowed),
        ]
        rows = ((row["name"], each) for row in items(objects, "queues", "--at", "1m") for each in row["resources"])
        lent = {name: each["lent"] for name, each in rows if each["resource"] == GPU and each["lent"] != "0"}
        return lent, lines(objects, "queues", "--at", "1m")[-1]

    assert lending(4) == (
        {"near": "3"},
        "Cohort side lends 1 GPU of flavor any from its own quota to the queues under it.",
    )
    assert lending(16)[0] == {"near": "6", "far": "6", "tight": "2"}


def test_what_runs_outside_any_queue_is_listed_by_namespace():
    other = pod("c", 0, schedulerName="other", nodeName="n1") | {"status": {"phase": "Running"}}
    other["metadata"]["namespace"] = "web"
    objects = [*LAB, pod("a", 1), pod("b", 2), pod("too-big", 64), other]
    assert lines(objects, "queues", "--at", "1m")[-4:] == [
        "Outside any queue:",
        "NAMESPACE PODS REQUESTS",
        "default 2 4 CPUs, 2Gi of memory, 3 GPUs",
        "web 1 2 CPUs, 1Gi of memory",
    ]
    shown = json.loads(run(objects, "queues", "--at", "1m", "-n", "web", "-o", "json"))["unqueued"]
    assert shown == [{"namespace": "web", "pods": 1, "requests": {"cpu": "2", "memory": "1Gi"}}]
