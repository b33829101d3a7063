"""The table of a job's states: its page shows it, jobs follow it, and an illegal move is an error."""

from pathlib import Path

import pytest

from bayplan.controllers.job.state import JobState
from bayplan.controllers.job.state_machine import FROM_ANY_STATE, TABLE, IllegalTransitionError, State, Step, Timer
from bayplan.frontends.kueue.workload_status import Eviction
from tests.support.scenes import Scene, flavor, job, node, priorities, queue

PAGE = (Path(__file__).parents[2] / "docs/job-states.md").read_text()


def test_the_diagram_is_the_table():
    rows = {state: row.transitions for state, row in TABLE.items()} | {"any": FROM_ANY_STATE}
    arrows = [f"{old} --> {new}: {event}" for old, moves in rows.items() for event, new in moves.items()]
    drawn = PAGE.partition("stateDiagram-v2\n")[2].partition("```")[0].splitlines()
    assert sorted(line.strip() for line in drawn) == sorted(["[*] --> pending", *arrows])


def test_the_page_has_the_writes_and_timers_of_every_state():
    for state in State:
        (line,) = (line for line in PAGE.splitlines() if line.startswith(f"| **{state}** |"))
        assert line.endswith(f"| {', '.join(TABLE[state].steps)} | {', '.join(TABLE[state].timers)} |")
    assert [name for name in (*Step, *Timer) if f"\n| `{name}` |" not in PAGE] == []


def test_a_victim_goes_round_and_finishes(monkeypatch):
    path, on = [State.PENDING], JobState._on

    def noting(self, event):
        on(self, event)
        if self.job and self.job.metadata.name == "low" and self.state is not path[-1]:
            path.append(self.state)

    monkeypatch.setattr(JobState, "_on", noting)
    cluster = [node("n1"), flavor(), *queue(preemption={"withinClusterQueue": "LowerPriority"}), *priorities(1)]
    Scene([*cluster, job("low", 8, runs=100), job("high", 8, runs=10, at=5, priority=1)]).at(500)
    start = ["pending", "assumed", "admitted"]
    assert path == [*start, "evicting", "evicted", "releasing", *start, "finished"]


def test_a_job_that_was_never_admitted_cannot_be_evicted():
    scene = Scene([node("n1"), flavor(), *queue(), job("big", 8, 2)]).at(10)
    (waiting,) = scene.simulation.controller.registry.jobs.values()
    with pytest.raises(IllegalTransitionError):
        waiting.evict(Eviction("Preempted", ""))
