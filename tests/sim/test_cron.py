from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

import bayplan
from bayplan.objects import kinds
from bayplan.objects.times import parse_time, spell_time
from bayplan.sim import cron as stand_in
from bayplan.sim.cron_schedules import parse_schedule
from tests.support.scenes import Scene, explained, flavor, job, node, queue

HOUR = 3600
CLUSTER = [node("n1"), flavor(), *queue()]


def cron(schedule="@hourly", runs=600, gpus=1, **spec):
    made = job("unused", gpus, runs=runs)
    template = {"metadata": {key: made["metadata"][key] for key in ("labels", "annotations")}, "spec": made["spec"]}
    spec |= {"schedule": schedule, "jobTemplate": template}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c"}, "spec": spec}


RUNS = {
    "steps": ("*/20 9 * * *", None, "01-01T00:00", ["01-01T09:00", "01-01T09:20", "01-01T09:40", "01-02T09:00"]),
    "a start and a step": ("50/5 0 * * *", None, "01-01T00:00", ["01-01T00:50", "01-01T00:55", "01-02T00:50"]),
    "names": ("0 6 * FEB sat,Mon-tue", None, "01-01T00:00", ["02-02T06:00", "02-03T06:00", "02-07T06:00"]),
    "either day": ("0 0 3 * 1", None, "01-01T00:00", ["01-03T00:00", "01-05T00:00", "01-12T00:00"]),
    "a step restricts the day": ("0 0 */10 * 1", None, "01-01T00:00", ["01-05T00:00", "01-11T00:00"]),
    "weekly": ("@weekly", None, "01-01T00:00", ["01-04T00:00", "01-11T00:00"]),
    "a period": ("@every 1h30m", None, "01-01T00:10", ["01-01T01:40", "01-01T03:10"]),
    "a skipped hour": ("30 2 * * *", "Europe/Paris", "03-28T00:00", ["03-28T01:30", "03-30T00:30"]),
    "a repeated hour": ("30 2 * * *", "Europe/Paris", "10-25T00:00", ["10-25T00:30", "10-25T01:30", "10-26T01:30"]),
}


@pytest.mark.parametrize(("text", "zone", "start", "expected"), RUNS.values(), ids=RUNS)
def test_a_schedule_gives_its_runs(text, zone, start, expected):
    schedule, found = parse_schedule(text, ZoneInfo(zone) if zone else UTC), []
    moment = since = parse_time(f"2026-{start}:00Z")
    for _ in expected:
        found.append(spell_time(moment := schedule.after(moment))[5:16])
    assert found == expected
    assert schedule.latest(since, moment + 1000) == moment
    assert schedule.latest(moment, moment + 1000) is None


LIVES = {
    "each hour": (cron(), [(1, "finished"), (2, "finished"), (3, "finished"), (4, "running")]),
    "in its zone": (cron("0 8 * * *", timeZone="Asia/Kolkata"), [(2.5, "finished")]),
    "suspended": (cron(suspend=True), []),
    "a day that never comes": (cron("0 0 30 2 *"), []),
    "side by side": (cron(runs=9000), [(1, "finished"), (2, "running"), (3, "running"), (4, "running")]),
    "forbidden, so late": (cron(runs=9000, concurrencyPolicy="Forbid"), [(1, "finished"), (3.5, "running")]),
    "too late": (
        cron(runs=9000, concurrencyPolicy="Forbid", startingDeadlineSeconds=60),
        [(1, "finished"), (4, "running")],
    ),
    "a waiting Job forbids too": (cron(gpus=9, concurrencyPolicy="Forbid"), [(1, "never")]),
}


@pytest.mark.parametrize(("given", "expected"), LIVES.values(), ids=LIVES)
def test_it_follows_its_schedule_up_to_the_time_given(given, expected):
    report = bayplan.simulate([*CLUSTER, given], at=4 * HOUR + 60)
    assert [(each.submitted / HOUR, each.state) for each in report.jobs] == expected


def test_a_replaced_job_gives_back_its_room():
    scene = Scene([*CLUSTER, cron(runs=9000, gpus=8, concurrencyPolicy="Replace")]).at(3 * HOUR + 1)
    assert scene.running() == {"c-29453940": 1}
    assert (len(scene.all(kinds.JOB)), len(scene.all(kinds.WORKLOAD)), len(scene.all(kinds.POD))) == (1, 1, 1)


def test_a_printed_simulation_goes_on_where_it_stopped():
    printed = Scene([*CLUSTER, cron(runs=9000, concurrencyPolicy="Forbid")]).at(2.5 * HOUR).dump()
    assert list(Scene(printed).at(HOUR + 1).running()) == ["c-29453940"]


def test_with_no_end_it_runs_once():
    report = bayplan.simulate([*CLUSTER, cron()])
    assert [each.submitted for each in report.jobs] == [HOUR]
    assert report.notes == ("CronJob default/c: without --at it makes one Job",)
    assert [each.verdict for each in explained([*CLUSTER, cron(gpus=9)]).values()] == ["never"]


def test_runs_are_limited(monkeypatch):
    monkeypatch.setattr(stand_in, "MOST_RUNS", 3)
    report = bayplan.simulate([*CLUSTER, cron("* * * * *")], at="100000h")
    assert (len(report.jobs), "first 3 runs only" in report.notes[0]) == (3, True)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (cron("0 0 * *"), "spec.schedule: .* is not five fields"),
        (cron("0 0 * * 7"), "day of the week must be .* from 0 to 6"),
        (cron("*/0 * * * *"), "the minute must be"),
        (cron("TZ=UTC 0 0 * * *"), "set spec.timeZone"),
        (cron(timeZone="Mars/Olympus"), "spec.timeZone: .* not a known zone"),
        (cron(concurrencyPolicy="forbid"), "spec.concurrencyPolicy"),
        (cron(timezone="UTC"), "did you mean timeZone"),
        (cron(gpus="0.5"), r"spec.jobTemplate.spec.template.spec.containers\[0\].*whole number"),
    ],
)
def test_a_bad_one_is_refused(given, said):
    with pytest.raises(bayplan.InputError, match=said):
        bayplan.simulate([given])
