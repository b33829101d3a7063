"""Objects as Kueue and the kubelet write them, through a database, to `usage` and a replay."""

import csv
import json
import sqlite3
from contextlib import closing, nullcontext

import alembic.command
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import bayplan
from bayplan.history import database, schema
from bayplan.history.past import Period, period_of
from bayplan.history.records import updated
from bayplan.history.sightings import WirePod
from bayplan.history.store import Listing
from bayplan.history.usage import read_usage
from bayplan.history.yunikorn import Hierarchy, task_of
from bayplan.model.clock import HOUR
from bayplan.objects.errors import InputError
from bayplan.objects.meta import decode
from bayplan.objects.times import spell_time
from tests.support import jobs
from tests.support.postgres import postgres
from tests.support.recorded import VERSIONS, History, at, command, encoded, setting, workload


@pytest.fixture
def history(tmp_path):
    made = History(tmp_path / "history.db")
    yield made
    made.database.close()


AGAIN = {"requeued": 3, "past": 2, "evictions": 1}
LIFE = [  # it runs from 1 to 3 and from 5 to 6, and again from 7 to 10
    (0, {}),
    (1, {"started": 1}),
    (2.9, {"started": 1, "evicted": 2.9, "evictions": 1}),
    (3, {"released": 3, "evicted": 2.9, **AGAIN}),
    (5, {"started": 5, **AGAIN}),
    (6, {"released": 6, "evicted": 6, "requeued": 3, "past": 3, "evictions": 2}),
    (7, {"started": 7, "requeued": 3, "past": 3, "evictions": 2}),
    (10, {"started": 7, "requeued": 3, "past": 3, "evictions": 2, "ended": 10}),
]


@given(st.lists(st.integers(0, len(LIFE) - 1)), st.booleans())
def test_whichever_states_are_missed_repeated_or_late_the_totals_are_the_same(order, old):
    states = [(at(hours), workload(old=old, **state)) for hours, state in LIFE]
    record = None
    for now, seen in (*(states[index] for index in order), states[-1]):
        record = updated(record, seen, now)
    lengths = [(run.outcome, (run.ended - run.started) / HOUR) for run in record.runs]
    assert lengths[-1] == ("succeeded", 3)
    assert sum(length for outcome, length in lengths if outcome == "evicted") == 3
    assert len(record.evictions) == 2
    assert all(one.ended <= later.started for one, later in zip(record.runs, record.runs[1:], strict=False))


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        pytest.param(LIFE, (1, 48, 24, 2, 1), id="three runs"),
        pytest.param([(4, {})], (1, 0, 0, 0, None), id="still waiting"),
        pytest.param([(4, {"started": 1})], (1, 24, 0, 0, 1), id="still running"),
        pytest.param(
            [(1, {"started": 1}), (3, {"started": 1, "gone": True}), (9, None)], (1, 16, 0, 0, 1), id="deleted"
        ),
        pytest.param(
            [(1, {"started": 1}), (2, {"started": 1, "done": 1}), (4, {"started": 1, "done": 2, "ended": 4})],
            (1, 16, 0, 0, 1),
            id="a pod finishes early",
        ),
        pytest.param(
            [(1, {"started": 1}), (2, {"started": 1, "pods": 3}), (3, {"released": 3, "evicted": 3, **AGAIN})],
            (1, 20, 20, 1, 1),
            id="grows, and is evicted",
        ),
        pytest.param(
            [
                (2, {"started": 1, "ended": 2, "why": "WorkloadSliceReplaced"}),
                (3, {"uid": "slice", "pods": 4, "created": 2, "started": 2, "ended": 3}),
            ],
            (1, 24, 0, 0, 1),
            id="grows by a slice",
        ),
        pytest.param(
            [(1, {"started": 1}), (2, {"started": 1, "evicted": 2}), (3, {"released": 3, "evicted": 2})],
            (1, 16, 16, 1, 1),
            id="a Kueue that keeps no counts",
        ),
    ],
)
def test_jobs_gpu_hours_lost_hours_evictions_and_wait(history, states, expected):
    for hours, state in states:
        fields = {key: value for key, value in (state or {}).items() if key != "gone"}
        seen = [] if state is None else [workload(**fields)]
        for _ in range(2):
            history.see(hours, *seen, gone="gone" in (state or {}))
    assert history.total() == expected


def test_a_job_that_goes_in_a_gap_ends_where_it_was_last_seen_unless_another_recorder_knows_better(history):
    history.see(2, workload(started=1))
    finished, listed = workload(started=1, ended=4), next(VERSIONS)
    history.see(2, workload("newer than the list"))
    history.see(6, since=5, listings=[Listing("Workload", frozenset(), listed)])
    usage = history.usage()
    assert (usage.total.gpu_hours, usage.total.estimated_jobs, usage.total.jobs_waiting[-1]) == (8, 1, 1)
    assert [(gap.since, gap.seconds) for gap in usage.gaps] == [("2026-03-01T02:00:00Z", 3 * 3600)]
    assert "1 gap" in command("usage", "--db", history.path).stdout
    history.see(6, finished, since=1.5)
    usage = history.usage()
    assert (usage.total.gpu_hours, usage.total.estimated_jobs, usage.gaps) == (24, 0, [])


def test_periods_add_up(history):
    for hours, state in LIFE:
        history.see(hours, workload(**state))
    halves = period_of(None, "2026-03-01T06:30+01:00"), period_of("2026-03-01 05:30", "2026-03-02")
    rows = [history.usage(period=each).total for each in halves]
    assert [(row.gpu_hours, row.evictions, row.started) for row in rows] == [(20, 1, 1), (28, 1, 0)]
    assert sum(rows[0].gpus_in_use) / len(rows[0].gpus_in_use) * 5.5 == pytest.approx(20, abs=0.01)
    assert not history.usage(period=period_of("2026-04-01", None)).items
    with pytest.raises(InputError, match="--since yesterday: give a date"):
        period_of("yesterday", None)


def test_names_stay_text(history, tmp_path):
    names = ["=cmd|' /C calc'!A0", "<script>alert(1)</script>", "\x1b[2Jada", 'a,"b"\nc']
    history.see(2, *(workload(f"j{index}", started=1, user=name) for index, name in enumerate(names)))
    usage = "usage", "--db", history.path, "--by", "user"
    assert "\x1b" not in command(*usage, "--html", tmp_path / "usage.html").stdout
    assert "<script" not in (tmp_path / "usage.html").read_text()
    header, *rows = csv.reader(command(*usage, "-o", "csv").stdout.splitlines())
    assert header[:3] == ["name", "jobs", "gpu_hours"]
    assert [row[1:3] for row in rows] == [["1", "8"]] * 4
    assert f"'{names[0]}" in [row[0] for row in rows]
    assert {row["name"] for row in json.loads(command(*usage, "-o", "json").stdout)["items"]} == set(names)


def test_a_replay_has_the_nodes_quotas_and_tolerations_of_the_time(history):
    tainted = jobs.node("n1", gpus=16) | {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}
    history.see(0, tainted, jobs.flavor(), *jobs.queue(gpus=8))
    tolerant = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    history.see(5, workload("a", started=1, ended=2, **tolerant), workload("b", started=4, ended=5, **tolerant))
    history.see(6, jobs.cluster_queue(gpus=16), workload("never"))

    def waits(**flags):
        report = bayplan.simulate(trace=bayplan.Trace(history.path, **flags))
        return [(job.name, job.recorded_wait / 3600, job.wait / 3600) for job in report.jobs], " ".join(report.notes)

    found, notes = waits()
    assert found == [("a", 1, 0), ("b", 4, 1)]
    assert "left out 1 job that never started" in notes
    assert waits(gpus=16)[0] == [("a", 1, 0), ("b", 4, 0)]
    assert waits(gpus=16, nodes=2)[0] == found
    more = bayplan.simulate(trace=history.path, compare=jobs.cluster_queue(gpus=16)).alternative
    assert [job.wait for job in more.jobs] == [0, 0]

    history.see(9, *(workload(name, created=7, started=8, ended=9, **tolerant) for name in "cd"))
    assert "quotas changed (2026-03-01T06:00:00Z)" in waits()[1]
    assert waits(until="2026-03-01T06:00")[0] == found
    assert waits(since="2026-03-01T06:30")[0] == [("c", 1, 0), ("d", 1, 0)]


QUEUES_YAML = """
partitions:
- name: default
  placementrules: [{name: tag, value: namespace, create: true, parent: {name: fixed, value: root.Labs}}]
  queues:
  - name: root
    submitacl: "*"
    queues:
    - {name: Labs, parent: true, resources: {max: {nvidia.com/gpu: 4}}}
"""


def test_yunikorn_applications_go_where_its_rules_say_and_are_replayed_under_its_maxima(history):
    config = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "yunikorn-configs", "namespace": "yunikorn"},
    }
    config = setting(config | {"data": {"queues.yaml": QUEUES_YAML}})

    def pod(name, app, namespace, created, started, ended):
        body = jobs.pod(name, 2, {"applicationId": app}, nodeName="n1", schedulerName="yunikorn")
        body["metadata"]["namespace"] = namespace
        body["status"] = {
            "phase": "Succeeded",
            "startTime": spell_time(at(started)),
            "containerStatuses": [{"state": {"terminated": {"finishedAt": spell_time(at(ended))}}}],
        }
        task = task_of(decode(encoded(body, created=created), WirePod))
        queue = Hierarchy([config.body]).queue_of(task.sighting.description, task.user, None)
        return replace(task.sighting, description=replace(task.sighting.description, queue=queue))

    history.see(0, jobs.node("n1", gpus=16), config)
    history.see(9, pod("a1", "a", "ml", 0, 0, 2), pod("a2", "a", "ml", 0, 0, 2), pod("b", "b", "bio", 1, 3, 4))
    history.see(9, pod("a3", "a", "ml", 8, 8, 9))  # the id is used again
    rows = [(row.name, row.jobs, row.gpu_hours) for row in history.usage().items]
    assert rows == [("root.labs.ml", 2, 10), ("root.labs.bio", 1, 2)]
    report = bayplan.simulate(trace=history.path)
    assert [(job.name, job.gpus, job.wait / 3600) for job in report.jobs] == [("a", 4, 0), ("b", 2, 1), ("a", 2, 0)]


def test_the_migrations_make_the_schema(history):
    with history.database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.FORMAT_TABLE})
        assert context.get_current_revision() == str(schema.FORMAT)
        assert not compare_metadata(context, schema.metadata)


@pytest.fixture(params=["file", pytest.param("server", marks=pytest.mark.slow)])
def location(request, tmp_path):
    with postgres() if request.param == "server" else nullcontext() as server:
        yield server.url if server else tmp_path / "old.db"


def test_a_history_in_whole_gpus_is_read_as_it_is_and_upgraded_for_writing(location, monkeypatch):
    upgrade = alembic.command.upgrade
    with monkeypatch.context() as earlier:
        earlier.setattr(alembic.command, "upgrade", lambda config, _: upgrade(config, "1"))
        earlier.setattr(database, "FORMAT", 1)
        history = History(location)
        history.see(3, workload(started=1, ended=3))
    with closing(history.database):
        assert history.total()[:2] == (1, 16)
        with pytest.raises(InputError, match="has format 1; `bayplan record` upgrades it"):
            history.see(4)
        history.database.upgrade()
        history.see(4, workload("notebooks", pods=3, started=2, ended=4, gpus="750m"))
        assert history.total()[:2] == (2, 17.5)
    report = bayplan.simulate(trace=history.path)
    assert sorted(job.gpus for job in report.jobs) == [3, 8]
    assert any("1 job that claimed or shared cards" in note for note in report.notes)


def test_what_is_not_this_clusters_history_is_refused_and_left_alone(history, tmp_path):
    with pytest.raises(InputError, match="nothing has been recorded yet"):
        history.usage()
    history.see(1, workload())
    with pytest.raises(InputError, match="another cluster"):
        history.see(2, cluster="c2")
    with closing(sqlite3.connect(history.path)) as connection, connection:
        connection.execute(f"UPDATE {schema.FORMAT_TABLE} SET version_num = '99'")
    for use in (
        history.usage,
        history.database.upgrade,
        lambda: history.see(2),
        lambda: bayplan.simulate(trace=history.path),
    ):
        with pytest.raises(InputError, match="a later bayplan wrote this history in format 99"):
            use()
    (text := tmp_path / "notes.txt").write_text("notes\n" * 100)
    with pytest.raises(InputError, match="not a database"):
        History(text)
    assert text.read_text() == "notes\n" * 100
    with pytest.raises(InputError, match="no such file"):
        read_usage(str(tmp_path / "missing.db"), "queue", Period())
    assert not (tmp_path / "missing.db").exists()


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://ada:hunter2@/db?host={folder}",
        "postgres://ada@/db?host={folder}&password=hunter2",
        "postgresql://ada:x@hunter2@/db?host={folder}",
        "postgresql://ada:hunter2/db",
        "postgresql:/ada:hunter2@db",
        "mysql://ada:hunter2@/db",
        "dbname=db password=hunter2",
    ],
)
def test_a_password_is_never_shown(location, tmp_path):
    """The socket's folder is empty, so no server is reached."""
    location = location.format(folder=tmp_path)
    for use in (lambda: read_usage(location, "queue", Period()), lambda: bayplan.simulate(trace=location)):
        with pytest.raises(InputError) as refused:
            use()
        assert "hunter2" not in str(refused.value)
