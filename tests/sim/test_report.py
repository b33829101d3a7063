import pytest

import bayplan
from bayplan.sim.meter import Meter
from tests.support.scenes import GPU, flavor, job, node, pod, priorities, queue

CLUSTER = [node("n1"), flavor()]


def by_name(items):
    return {item.name: item for item in items}


def test_waits_and_usage_of_jobs_that_run_in_turn():
    report = bayplan.simulate([*CLUSTER, *queue(gpus=8), *(job(f"j{n}", 8, runs=10) for n in range(10))])
    (team,) = report.queues
    assert (report.duration, team.jobs, team.started, team.backfilled) == (100, 10, 10, 0)
    assert team.waits == bayplan.Waits(p50=40, p90=80, p99=90, longest=90)
    gpus, cpus, _ = team.usage
    assert (gpus.resource, gpus.capacity, gpus.mean, gpus.peak, gpus.borrowed) == (GPU, 8, 8, 8, 0)
    assert (cpus.mean, report.total.usage[1].capacity) == (2, 64)
    assert (team.waiting[0], team.waiting[-1]) == (9, 0)


def test_a_borrower_loses_its_work_to_the_lender():
    queues = [
        *queue("lender", 6, cohortName="lab", preemption={"reclaimWithinCohort": "Any"}),
        *queue("borrower", 2, cohortName="lab"),
    ]
    jobs = [job("big", 8, queue="borrower", runs=60), job("own", 6, queue="lender", at=30, runs=10)]
    report = bayplan.simulate([*CLUSTER, *queues, *jobs])
    borrower = by_name(report.queues)["borrower"]
    assert (report.duration, borrower.evictions, borrower.usage[0].lost) == (100, 1, 8 * 30)
    assert borrower.usage[0].borrowed == report.total.usage[0].borrowed == pytest.approx(6 * 0.9)
    assert by_name(report.jobs)["big"].ended == 100


def test_pods_with_no_queue_are_counted_apart():
    report = bayplan.simulate([*CLUSTER, *priorities(9), pod("low", 8), pod("high", 8, at=20, runs=5, priority=9)])
    (unqueued,) = report.queues
    assert (unqueued.name, unqueued.started, unqueued.evictions, unqueued.usage[0].lost) == ("(no queue)", 2, 1, 160)


def test_a_short_job_that_passes_a_large_one_is_backfilled():
    jobs = [
        job("first", 6, runs=3600, limit=3600),
        job("large", 8, at=1, runs=60),
        job("short", 2, at=900, runs=60, limit=60),
    ]
    report = bayplan.simulate([*CLUSTER, *queue(), *jobs])
    assert (report.total.backfilled, report.total.evictions) == (1, 0)
    assert [each.started for each in report.jobs] == [0, 3600, 900]


@pytest.mark.parametrize(
    ("body", "state", "code"),
    [
        pytest.param(job("a", 9), "never", "NodeSize", id="larger than any node"),
        pytest.param(job("a", queue="typo"), "never", "MissingReference", id="its queue does not exist"),
        pytest.param(job("a", 8, at=1), "waiting", "Resources", id="behind a job that never ends"),
        pytest.param(job("a", 8, at=1, ends=9), "expired", None, id="withdrawn while it waited"),
        pytest.param(job("a", 1), "running", None, id="never ends"),
    ],
)
def test_how_a_job_is_left(body, state, code):
    found = by_name(bayplan.simulate([*CLUSTER, *queue(), job("endless", 4), body]).jobs)["a"]
    assert (found.state, next((reason.code for reason in found.reasons), None)) == (state, code)


def test_a_meter_shares_a_step_between_the_parts_that_it_spans():
    meter = Meter(100, 200)
    meter.add(4, 0, 125)
    meter.add(2, 125, None)
    assert (meter.series(2), meter.mean(), meter.mean(above=3), meter.peak()) == ([3, 2], 2.5, 0.25, 4)
