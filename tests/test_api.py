import subprocess
import sys
from datetime import timedelta

import pytest

import bayplan
import bayplan.api
from tests.support.scenes import flavor, job, node, queue

INPUT = [node("n1"), flavor(), *queue(), job("a", 8, runs=60), job("b", 8, runs=60)]


def test_import_and_help_load_none_of_the_scheduler():
    code = "import sys, bayplan, bayplan.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"bayplan.api", "numpy", "aiohttp", "yaml", "kubernetes", "grpc"} & set(loaded)


def test_the_public_names():
    assert bayplan.__all__ == bayplan.api.__all__
    assert all(getattr(bayplan, name) is getattr(bayplan.api, name) for name in bayplan.__all__)
    with pytest.raises(AttributeError):
        bayplan.simulate(INPUT).duration = 0


def test_snapshots_come_in_the_order_asked_for():
    report = bayplan.simulate(INPUT, at=["5m", 0, timedelta(seconds=90), 0])
    seen = [(each.at, each.running, each.waiting) for each in report.snapshots]
    assert seen == [(300, 0, 0), (0, 1, 1), (90, 1, 0), (0, 1, 1)]


@pytest.mark.parametrize(
    ("changes", "nodes", "started", "longest"),
    [
        pytest.param({"compare": node("n2")}, 2, 2, 0, id="a node is added"),
        pytest.param({"compare": node("n1", gpus=16)}, 1, 2, 0, id="a node is replaced"),
        pytest.param({"compare": node("big", gpus=16), "compare_without": "nodes"}, 1, 2, 0, id="nodes are swapped"),
        pytest.param({"compare": queue(gpus=4), "compare_without": "queues"}, 1, 0, None, id="queues are swapped"),
        pytest.param({"compare_without": ["job/a"]}, 1, 1, 0, id="a job is left out"),
    ],
)
def test_what_if(changes, nodes, started, longest):
    report = bayplan.simulate(INPUT, **changes)
    other = report.alternative
    assert report.total.waits.longest == 60
    assert (other.nodes, other.total.started, getattr(other.total.waits, "longest", None)) == (nodes, started, longest)
    assert other.notes == ()


@pytest.mark.slow
def test_the_example_shows_what_it_promises():
    calls = []
    report = bayplan.simulate(example=True, progress=lambda *figures: calls.append(figures))
    assert [queue.name for queue in report.queues] == ["language", "speech", "vision"]
    assert [(each.name, each.state) for each in report.jobs if each.state != "finished"] == [("one-big-node", "never")]
    assert report.total.evictions and report.total.backfilled and report.total.usage[0].borrowed
    assert calls[-1][:2] == (29, 30)
