"""Exceptions at random moments and places leave the books right, and no job stuck once they stop."""

import pkgutil
import random

import pytest

from bayplan.controllers.containment import LONGEST_BACKOFF
from bayplan.scheduler.promises import check_usage
from tests.scheduler.test_promises import MIXES
from tests.support.audit import Audit
from tests.support.injection import PLACES, Injected
from tests.support.random_scenes import random_scene
from tests.support.scenes import Scene
from tests.support.seeds import SEEDS

FUNCTIONS = [
    *(place.function for name, place in PLACES.items() if name not in ("request", "metrics", "dashboard", "store")),
    "plugins.numa.plugin.NumaPlugin.reserve",
    "scheduler.node_cache.NodeCache.best",
    "scheduler.cycle.Cycle._confirm",
    "scheduler.queue.manager.prospect",
    "scheduler.engine.repair",
    "controllers.job.steps.QueuedJob.next_write",
    "controllers.pod.state.TrackedPod.next_write",
]


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("mix", ["backfilling", "giving-way"])
def test_all_is_well_again_once_the_faults_stop(monkeypatch, mix, seed):
    rng = random.Random(seed)

    def flaky(original):
        def call(*arguments, **named):
            if rng.random() < 0.02:
                raise Injected
            return original(*arguments, **named)

        return call

    scene = Scene(*random_scene(seed, **MIXES[mix]), validating=False)
    engine = scene.simulation.controller.engine
    for function in FUNCTIONS:
        owner, _, attribute = f"bayplan.{function}".rpartition(".")
        monkeypatch.setattr(owner := pkgutil.resolve_name(owner), attribute, flaky(getattr(owner, attribute)))
    for moment in range(25, 1000, 75):
        scene.at(moment)
        check_usage(engine._cache)
    assert engine.faults.counts.total()
    rng.random = lambda: 1
    Audit(scene.at(1000 + LONGEST_BACKOFF / 1000)).check_admitted_means_running()
    assert not engine._cache.aside
    assert not engine._cache.leaving
    allocs = {
        alloc.owner for node in engine._cache.node_cache.cluster.nodes for alloc in engine._cache.node_cache.on(node)
    }
    assert allocs <= engine._cache.runs.keys()
