"""`bayplan reserve`, as an admin runs it."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.objects.errors import InputError
from tests.support.bookings import reservation
from tests.support.scenes import flavor, job, node, pod, queue

HOUR = 3600
LAB = [flavor(), *queue(), node("a", rack="r1"), node("b", rack="r2"), pod("lone", on="a")]
LAB += [job("endless", 3, on="a"), job("ends", 4, on="a", limit=HOUR), job("next", 4, on="a", at=5, limit=2 * HOUR)]


def reserve(words, objects=LAB):
    dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    arguments = ["reserve", *words.split(), "-f", "-", "--at", "1m"]
    return CliRunner().invoke(app, arguments, input=dump, catch_exceptions=False, env={"COLUMNS": "200"})


def test_it_prints_the_object_and_what_that_costs_whom():
    result = reserve("window --start 119m --duration 2h -l rack=r1")
    assert yaml.safe_load(result.stdout) == reservation(2 * HOUR, 4 * HOUR, nodeSelector={"rack": "r1"})
    assert result.stderr.splitlines() == [
        "1 node is reserved for maintenance, from 2026-01-01T02:00:00Z to 2026-01-01T04:00:00Z: a",
        "Stopped at the start, if still running: 2",
        "  Job default/endless (queue team, 1 pod) is requeued",
        "  Pod default/lone (no queue, 1 pod) is deleted",
        "Waiting, and delayed: 1",
        "  default/next (queue team) starts 3h later, and not at 2026-01-01T01:00:00Z",
        "Conflicts: none",
    ]


def test_a_count_takes_the_node_that_costs_nothing():
    assert (
        reserve("window --start now --end 2026-01-02T01:00:00+01:00 --nodes 1").stderr.splitlines()[0].endswith(": b")
    )


def test_with_no_node_to_have_it_prints_no_object():
    result = reserve("a-new-one --start 1h --end 2h -l rack=r1", [*LAB, reservation(0, 9 * HOUR)])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "1 node is in Reservation window at the same time: a" in result.stderr


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("w --start 2h --end 1h", "--end: must be after the start"),
        ("w --start 2h", "either --end or --duration"),
        ("w --start 2026-03-01T10:00 --duration 1h", "--start: .* with a zone"),
        ("w --start 2h --duration long", "--duration: 'long' is not a duration"),
        ("w --start 2h --end 3h --lead x", "--lead: must be a duration"),
        ("w --start 2h --end 3h -l rack!=r1", "is not KEY=VALUE"),
        ("w --start 2025-01-01T00:00:00Z --duration 1h", "already"),
        ("Big --start 2h --end 3h", "lower-case"),
    ],
)
def test_bad_flags_are_named(words, problem):
    with pytest.raises(InputError, match=problem):
        reserve(words)
