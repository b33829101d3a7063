import csv
import random

import pytest
from typer.testing import CliRunner

import bayplan
from bayplan import InputError, Trace
from bayplan.cli.main import app
from tests.support.scenes import GPU, flavor, job, node, pod, queue

HEADER = "name,user,queue,submit,wait,runtime,limit,gpus,cpus,nodes\n"
ROWS = ("a,ann,red,1000,0,100,100,6,,", "b,bob,blue,1001,500,100,100,8,,", "c,ann,red,1002,900,200,200,2,,")


@pytest.fixture
def trace(tmp_path):
    def trace(*rows, header=HEADER, **options):
        (path := tmp_path / "trace.csv").write_text(header + "\n".join(rows or ROWS))
        return Trace(path, **options)

    return trace


def command(*arguments):
    result = CliRunner().invoke(app, ["simulate", *map(str, arguments)], env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def starts(report):
    return {job.name: job.started for job in report.jobs}


def test_swf_is_one_pool_with_backfill_behind_a_reservation_made_at_once(trace):
    jobs = {1: (0, 100, 6, 100), 2: (1, 50, 8, 50), 3: (2, 10, 2, 500), 4: (3, 500, 2, 60), 5: (4, 1, 9, 1)}
    rows = [
        f"{n} {at} -1 {run} 1 -1 -1 {size} {limit} -1 1 {n} 1 -1 {n} -1 -1 -1"
        for n, (at, run, size, limit) in jobs.items()
    ]
    result = command("--trace", trace(*rows, header="; MaxProcs: 8\n").path, "-o", "csv")
    assert [line.split(",")[:8] for line in result.stdout.splitlines()] == [
        ["name", "user", "queue", "gpus", "submitted", "started", "ended", "state"],
        ["1", "1", "trace", "0", "0", "0", "100", "finished"],
        ["2", "2", "trace", "0", "1", "100", "150", "finished"],
        ["3", "3", "trace", "0", "2", "150", "160", "finished"],
        ["4", "4", "trace", "0", "3", "3", "63", "finished"],
        ["5", "5", "trace", "0", "4", "", "", "never"],
    ]
    assert "one pool of 8 CPUs (from the trace's header)" in result.stderr


def test_strict_fifo_is_first_come_first_served(trace):
    rng, rows, running, now, submitted = random.Random(1), [], [], 0, 0
    for number in range(200):
        submitted, run, gpus = submitted + rng.choice([0, 0, 7]), rng.randrange(30), rng.randint(1, 8)
        now = max(now, submitted)
        while gpus + sum(size for end, size in running if end > now) > 8:
            now += 1
        running.append((now + run, gpus))
        rows.append(f"{200 - number},,,{submitted},{now - submitted},{run},,{gpus},,")
    report = bayplan.simulate(trace=trace(*rows, gpus=8, strict_fifo=True))
    assert [job.wait for job in report.jobs] == [job.recorded_wait for job in report.jobs] != [0] * 200


def test_with_no_size_the_pool_is_the_recorded_peak(trace):
    report = bayplan.simulate(trace=trace().path)
    assert (report.total.usage[0].capacity, report.origin) == (8, 1000)
    assert "8 GPUs (the most that the trace has in use at once" in report.notes[0]


def test_recorded_waits_stand_beside_the_simulated(trace, tmp_path):
    report = bayplan.simulate(trace=trace())
    assert [(g.by, g.name, g.jobs, g.recorded.longest, g.simulated.longest) for g in report.recorded] == [
        ("all", "all", 3, 900, 198),
        ("queue", "red", 2, 900, 198),
        ("queue", "blue", 1, 500, 99),
        ("user", "ann", 2, 900, 198),
        ("user", "bob", 1, 500, 99),
        ("size", "2 GPUs", 1, 900, 198),
        ("size", "5-8 GPUs", 2, 500, 99),
    ]
    said = " ".join(command("--trace", trace().path, "--html", tmp_path / "report.html").stdout.split())
    assert "user ann 2 7m30s -> 1m39s 0s -> 0s 15m -> 3m18s" in said
    assert all(f"Mean wait by {by}" in (tmp_path / "report.html").read_text() for by in ("queue", "user", "size"))


def test_a_comparison_fits_the_jobs_to_each_cluster(trace):
    report = bayplan.simulate(trace=trace(gpus=16, nodes=4), compare_without=["node/node-3", "node/node-4"])
    assert (starts(report), starts(report.alternative)) == ({"a": 0, "b": 1, "c": 100}, {"a": 0, "b": 100, "c": 200})
    report = bayplan.simulate(trace=trace(), compare=[flavor(), *queue(gpus=16)])
    assert (report.recorded[0].simulated_mean, report.alternative.recorded[0].simulated_mean) == (99, 0)


NODES = [node("big", gpus=0, cpus=128), *(node(f"n{n}", cpus=32) for n in range(8))]
GANGS = {
    "one node": ("8,,", 1),
    "its own number of nodes": ("8,,2", 2),
    "as few pods as fit": ("12,,", 2),
    "GPUs that do not divide among its nodes": ("9,,2", 3),
    "more CPUs than a GPU node has": ("8,64,1", 2),
    "CPUs that the largest node holds": (",100,", 1),
    "more pods, where large nodes are few": (",256,", 8),
}


@pytest.mark.parametrize(("size", "pods"), GANGS.values(), ids=GANGS)
def test_totals_become_equal_pods_that_fit(trace, size, pods):
    (ran,) = bayplan.simulate(NODES, trace=trace(f"j,,,0,,10,,{size}")).jobs
    gpus, cpus, _ = (int(part or 0) for part in size.split(","))
    assert (ran.state, ran.pods, ran.gpus, ran.cpus) == ("finished", pods, gpus, cpus)


def test_gpus_are_the_clusters_own_kind_and_uncounted_cpus_are_said(trace):
    amd = node("amd")
    amd["status"]["allocatable"] = {"amd.com/gpu": "8", "pods": "9"}
    report = bayplan.simulate([amd], trace=trace("j,,,0,,10,,8,4,"))
    assert [use.resource for use in report.total.usage] == ["amd.com/gpu"] != [GPU]
    assert "1 of 1 jobs run without their CPUs, which the cluster does not count" in report.notes


@pytest.mark.parametrize("routes", [{"blue": "green"}, {"*": "default/green"}])
def test_queues_are_matched_by_name_or_by_flag(trace, routes):
    cluster = [flavor(), *queue("red"), *queue("green")]
    assert [job.queue for job in bayplan.simulate(cluster, trace=trace(queues=routes)).jobs] == ["red", "green", "red"]
    with pytest.raises(InputError, match="no queue for the jobs in blue; give --queue"):
        bayplan.simulate(cluster, trace=trace())


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([node("n")], {"gpus": 8}, "already has Nodes"),
        ([flavor(), *queue()], {"strict_fifo": True}, "set queueingStrategy"),
        ([], {"gpus": 9, "nodes": 2}, "do not divide"),
        ([], {"gpus": 0}, "from 1 to"),
        ([], {"queues": {"rde": "trace"}}, "did you mean red"),
        ([], {"columns": {"submit": "x"}}, "did you mean submitted"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused(trace, files, options, message):
    with pytest.raises(InputError, match=message):
        bayplan.simulate(files, trace=trace(**options))


def test_every_simulation_says_what_its_jobs_asked_for():
    named = job("named", 4, runs=5)
    named["metadata"]["annotations"]["yunikorn.apache.org/user.info"] = '{"user": "ann"}'
    for objects in (False, True):
        report = bayplan.simulate(
            [node("n"), flavor(), *queue(), named, job("vast", 9), pod("lone", 1)], at="2d", objects=objects
        )
        assert {job.name: (job.user, job.gpus, job.run_time) for job in report.jobs} == {
            "named": ("ann", 4, 5),
            "vast": ("default", 9, None),
            "lone": ("default", 1, 2 * 86400),
        }


def test_csv_keeps_names_as_text_and_replays_as_itself(trace, tmp_path):
    first = command(
        "--trace", trace(*ROWS, '"=1+1,\x1b",@eve,,1003.5,,0.25,,1,,').path, "--gpus", 8, "-o", "csv"
    ).stdout
    assert list(csv.reader(first.splitlines()))[-1][:5] == ["'=1+1,\\x1b", "'@eve", "trace", "1", "1003.5"]
    (again := tmp_path / "again.csv").write_text(first)
    second = command("--trace", again, "--gpus", 8, "-o", "csv").stdout
    assert [row[:-1] for row in csv.reader(second.splitlines())] == [row[:-1] for row in csv.reader(first.splitlines())]
