import pytest

from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.sim.journal import Journal
from bayplan.sim.reporting import Reporter
from bayplan.sim.simulation import Simulation
from tests.support.random_scenes import random_scene
from tests.support.scenes import flavor, job, node, queue, scenario
from tests.support.seeds import SEEDS


@pytest.mark.parametrize("seed", range(SEEDS))
def test_clearing_finished_jobs_away_changes_no_report(seed):
    objects, settings = random_scene(seed, preemption=True, limits=True, rules=True)
    reports = []
    for keep in (True, False):
        simulation = Simulation(scenario(objects), settings, keep_finished=keep)
        journal = Journal(simulation)
        simulation.run()
        reports.append(Reporter(simulation, journal, journal.last_change).report())
    assert reports[0] == reports[1]


def test_only_what_is_live_is_kept():
    jobs = [job("done", 1, 2, runs=5), job("expired", 99, ends=5), job("running")]
    simulation = Simulation(scenario([node("n1"), flavor(), *queue(), *jobs]), Settings(), keep_finished=False)
    simulation.run(10_000)
    assert list(simulation.store.objects[kinds.JOB]) == ["default/running"]
    assert list(simulation.store.objects[kinds.POD]) == ["default/running-0"]
    assert len(simulation.controller.registry.jobs) == 1
