"""The benchmarks' bookkeeping. Nothing is timed here."""

import json

import pytest

from bayplan.model.node import Node
from bayplan.model.pod import Pod, Shape
from bayplan.model.quantity import amounts
from bayplan.model.workload import PodSet, Workload
from benchmarks import churn
from benchmarks.all import parts_named, run, store
from benchmarks.shared import medians


def test_medians_reach_into_counts_and_hide_no_violation():
    runs = [
        {"who": "a", "rate": 9, "violations": 0, "writes": {"bind": 1}},
        {"who": "a", "rate": 1, "violations": 2, "writes": {"bind": 3, "retry": 4}},
        {"who": "a", "rate": 2, "violations": 0, "writes": {"bind": 2, "retry": 5}},
    ]
    assert medians(runs) == {"who": "a", "rate": 2, "violations": 2, "writes": {"bind": 2, "retry": 4}}


def test_a_part_that_is_rerun_leaves_the_others_figures(tmp_path):
    path = tmp_path / "results.json"
    for name, figure in (("month", 1), ("scale", 2), ("month", 3)):
        store(path, name, {"figure": figure})
    assert json.loads(path.read_text()) == {"month": {"figure": 3}, "scale": {"figure": 2}}


def test_a_name_stands_for_its_parts():
    assert parts_named("quiet") == ["quiet-pod", "quiet-backlog"]
    assert parts_named("race-jobs") == ["race-jobs"]


def test_in_churn_nothing_is_held_for_a_large_pod():
    def arrival(name, gpus, at, runs):
        return Workload(name, name, (PodSet("main", Pod(Shape(amounts({churn.GPU: gpus})))),), queued_at=at), runs

    hour, nodes = churn.HOUR, [Node("n", amounts({churn.GPU: 8, "pods": 110}))]
    stream = [arrival("first", 1, 0, 2 * hour), arrival("large", 8, 1, hour), arrival("late", 1, hour, 2 * hour)]
    assert churn.play(nodes, stream, end=9 * hour) == {"first": 0, "late": hour, "large": 3 * hour}


SMALL = {
    "aligned --nodes 4 --repeat 1": ("rejected", 0),
    "backfill --nodes 8 --days 1": ("holding", "backfill"),
    "dashboard --nodes 10": ("holds", 2),
    "month --nodes 64 --days 1 --jobs 30": ("jobs", 30),
    "racks --nodes 64 --gang 8": ("case", "unconstrained"),
    "sharing pairs --nodes 6 --seeds 1": ("policy", "first fit"),
    "stalls relabelling --scale 0.002": ("decisions", 4),
    "turnover --jobs 50": ("jobs", 50),
    "victims --nodes 8 --gang 2 --repeat 1": ("victims", 16),
}


@pytest.mark.parametrize("command", SMALL)
def test_an_offline_benchmark_runs_at_a_small_size(command):
    field, value = SMALL[command]
    assert run(command, None)[-1][field] == value
