"""Work grows in step with the input, and a search that takes too many steps holds nobody up."""

import random
import sys

import pytest

from bayplan.model import steps
from bayplan.model.refusals import Code
from bayplan.placement.cluster import Cluster
from bayplan.placement.rule_bounds import RuleBounds
from bayplan.placement.table import NodeTable
from bayplan.scheduler import cycle
from bayplan.scheduler.decisions import Admit, Preempt
from bayplan.scheduler.explain.verdicts import judge
from bayplan.scheduler.fit.offers import Search
from bayplan.scheduler.queue.known_misses import KnownMisses
from bayplan.scheduler.queue.order import turn_in
from benchmarks import stalls
from benchmarks.stalls import HOSTNAME, Site, node, pod_set
from tests.support import seating
from tests.support.scenes import GPU


def python_calls(action):
    count = 0

    def note(frame, event, arg):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: calls.append(1) or real(*args, **more))
    return calls


@pytest.mark.parametrize("name", [name for name in stalls.CASES if "distinct" not in name and name != "relabelling"])
def test_three_times_the_input_takes_about_three_times_the_work(name):
    size = 30 if name == "fair-order" else 16
    small, large = (python_calls(stalls.CASES[name][0](size * times)) for times in (1, 3))
    assert large < 4 * small


@pytest.mark.parametrize("name", ["distinct-memory", "distinct-cpu-full-nodes"])
def test_a_backlog_of_distinct_shapes_takes_few_searches(name, monkeypatch):
    event = stalls.CASES[name][0](800)
    searches = calls_of(monkeypatch, Search, "run")
    event()
    assert 0 < len(searches) < 400


@pytest.mark.parametrize("seed", range(3))
def test_known_misses_change_no_decision(seed, monkeypatch):
    def play():
        site, rng, log, running = Site(4, 2, (12, 16, 40)[seed]), random.Random(seed), [], []
        for index in range(60):
            own = pod_set(
                "job", rng.choice([2, 4]), cpu=rng.randrange(1000, 40_000), memory=rng.randrange(1, 300) << 30
            )
            site.submit(f"j{index}", own, queue=rng.randrange(2), priority=int(rng.random() < 0.1))
        for _ in range(12):
            for decision in site.settle():
                log.append((type(decision), decision.workload.key, decision.admission.grants[0].nodes))
                running += [decision.workload.key] * isinstance(decision, Admit)
                for victim, _ in getattr(decision, "victims", ()):
                    site.engine.release(victim.key)
            site.engine.forget(running.pop(rng.randrange(len(running))))
        return log

    searches = calls_of(monkeypatch, Search, "run")
    decisions, fewer = play(), len(searches)
    monkeypatch.setattr(KnownMisses, "find", lambda *_: None)
    assert play() == decisions
    assert fewer < len(searches) - fewer


@pytest.mark.parametrize("seed", range(4))
def test_a_gang_that_its_rules_rule_out_has_no_plan(seed, monkeypatch):
    rng, proofs, real = random.Random(seed), 0, RuleBounds.too_tight

    def pod():
        rules = {"affinity": seating.term, "anti_affinity": seating.term, "spread": seating.spread}
        chosen = rng.sample(sorted(rules), rng.choice([0, 1, 1, 2]))
        own = {kind: rules[kind](rng.choice([HOSTNAME, "zone"]), app=rng.choice("aab")) for kind in chosen}
        return seating.made(rng.choice([1, 2, 4]), labels={"app": rng.choice("aab")}, **own)

    for _ in range(40):
        zones = [{"zone": zone} if zone != "-" else {} for zone in rng.choices("xxyz-", k=5)]
        floor = seating.Floor(*(seating.machine(f"n{n}", **zone) for n, zone in enumerate(zones)))
        for index in range(rng.randrange(4)):
            floor.engine.add_pod(f"p{index}", pod(), f"n{rng.randrange(5)}", f"p{index}")
        sets = [seating.pods(pod(), rng.randint(1, 5)) for _ in range(rng.randint(1, 2))]
        bounds = floor.node_cache.cluster.rule_bounds([(each.pod, each.count) for each in sets])
        proofs += real(bounds)
        with monkeypatch.context() as patch:
            patch.setattr(RuleBounds, "too_tight", lambda _: False)
            unaided = floor.plan(*sets)
        assert floor.plan(*sets) == unaided
    assert proofs > 5


def test_the_fair_order_serves_the_application_that_uses_least(monkeypatch):
    heads, real = [], cycle.Cycle.run

    def run(self, eq_classes):
        (head,) = eq_classes
        turn = turn_in(head.queue.leaf, self._cache)
        heads.append(head is min(head.queue.ready, key=lambda each: turn(each.first)))
        real(self, eq_classes)

    monkeypatch.setattr(cycle.Cycle, "run", run)
    stalls.fair_order(30)()
    assert heads == [True] * 90


class TestRelabelling:
    def test_a_label_that_nothing_selects_costs_no_search_and_no_column(self, monkeypatch):
        site = Site(4)
        site.submit("large", pod_set("large", 9))
        site.settle()
        tables, searches = calls_of(monkeypatch, NodeTable, "__init__"), calls_of(monkeypatch, Search, "run")
        site.engine.set_node(node(2, checked="yes"))
        assert not site.settle() and not searches
        site.submit("picky", pod_set("picky", 1, node_selector=(("checked", "yes"),)))
        (admitted,) = site.settle()
        assert admitted.admission.grants[0].nodes == ("n2",)
        assert not tables

    def test_a_label_that_a_waiting_job_selects_starts_it(self):
        site = Site(4)
        site.submit("picky", pod_set("picky", 1, node_selector=(("checked", "yes"),)))
        assert not site.settle()
        site.engine.set_node(node(2, checked="yes"))
        assert [each.admission.grants[0].nodes for each in site.settle()] == [("n2",)]

    def test_a_cordon_keeps_the_packing_costs(self):
        cluster, pod = Cluster(), seating.made()
        for name in "ab":
            cluster.set_node(seating.machine(name))
        assert cluster.best(pod) == "a"
        costs = cluster._free
        cluster.set_node(stalls.Node("a", (("cpu", 64), (GPU, 8), ("pods", 110)), cordoned=True))
        assert cluster.best(pod) == "b"
        assert cluster._free is costs


class TestBudgets:
    def crowded(self, monkeypatch, first_steps):
        """A preempting gang, whose search takes about 100 steps, and a small job in another queue."""
        site = Site(12, queues=2)
        for index in range(12):
            site.submit(f"j{index}", pod_set("small", 8))
        site.settle()
        monkeypatch.setattr(steps, "FIRST_STEPS", first_steps)
        monkeypatch.setattr(steps, "STEPS_PER_POD", 0)
        site.submit("gang", pod_set("gang", 4, 12, anti_affinity=stalls.term(HOSTNAME)), priority=1)
        site.submit("other", pod_set("other", 0), queue=1)
        return site

    def run_timers(self, site):
        decisions = []
        for _ in range(10):
            if (moment := site.engine.view.retry_at) is None:
                return decisions
            decisions += site.engine.schedule(moment)
        raise AssertionError("the scheduler never comes to rest")

    def test_a_search_that_runs_out_goes_on_after_the_other_queues(self, monkeypatch):
        site = self.crowded(monkeypatch, 20)
        assert [each.workload.key for each in site.settle()] == ["other"]
        verdict = site.engine.view.why_waiting("gang")
        assert (verdict.refusals[0].code, verdict.never) == (Code.SEARCH_LIMIT, False)
        (decision,) = self.run_timers(site)
        assert isinstance(decision, Preempt) and len(decision.victims) == 12

    def test_after_its_last_turn_it_waits_for_a_change(self, monkeypatch):
        site = self.crowded(monkeypatch, 1)
        site.settle()
        assert not self.run_timers(site) and not site.engine.busy
        assert not site.engine.view.why_waiting("gang").never
        monkeypatch.setattr(steps, "FIRST_STEPS", 1000)
        site.engine.forget("j0")
        assert not site.engine.schedule(site.engine.view.now)
        assert [len(each.victims) for each in self.run_timers(site)] == [11]

    def test_a_cycle_of_many_searches_leaves_heads_for_the_next(self, monkeypatch):
        monkeypatch.setattr(cycle, "MOST_WORK", 0)
        monkeypatch.setattr(cycle, "WORK_PER_HEAD", 0)
        site = Site(5, queues=40)
        for index in range(40):
            site.submit(f"j{index}", pod_set("small", 1), queue=index)
        assert [each.workload.key for each in site.engine.schedule(0, 1)] == [f"j{n}" for n in range(cycle.FEW_HEADS)]
        assert len(site.settle()) == 40 - cycle.FEW_HEADS


def test_classes_that_share_a_verdict_get_their_own_numbers():
    site = Site(2, gpus=16)
    site.submit("running", pod_set("running", 6, 2, memory=200 << 30))
    site.settle()
    for index in range(24):
        site.submit(f"w{index}", pod_set("waiting", 4 + index % 2, memory=(1 + 25 * index) << 30))
    site.settle()
    cache = site.engine._cache
    for workload in site.engine.view.pending():
        assert site.engine.view.why_waiting(workload.key) == judge(cache, workload)
