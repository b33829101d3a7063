"""The promises, on seeded random clusters that are too small for their jobs."""

import re

import pytest
from msgspec.structs import replace

from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.scheduler.reservations.backfill import Backfill
from bayplan.scheduler.reservations.future import Future
from tests.support.audit import Audit, assignment
from tests.support.bookings import stamp
from tests.support.random_scenes import random_scene
from tests.support.scenes import GPU, Scene, explained, node, owner, true
from tests.support.seeds import SEEDS

MOMENTS = range(25, 3000, 150)
EVERYTHING = {"preemption": True, "strict": True, "rules": True}
MIXES = {
    "plain": {},
    "preempting": EVERYTHING | {"moves": True},
    "backfilling": EVERYTHING | {"limits": True, "queue_limits": True},
    "giving-way": EVERYTHING | {"giving_way": True},
    "all": EVERYTHING
    | {"limits": True, "numa": True, "giving_way": True, "moves": True, "queue_limits": True, "booked": True},
    "booked": EVERYTHING | {"booked": True},
}
SHARING = ("dra", "hami")
MIXES |= {through: MIXES["all"] | {"shares": through} for through in SHARING}
LEFT_OUT = SHARING if SEEDS <= 3 else ()  # of a short run, where one test holds several promises for them
each_seed = pytest.mark.parametrize("seed", range(SEEDS))
each_mix = pytest.mark.parametrize("mix", [mix for mix in MIXES if mix not in LEFT_OUT])
each_timed_mix = pytest.mark.parametrize(
    "mix", [mix for mix in ("plain", "backfilling", "all", *SHARING) if mix not in LEFT_OUT]
)


@each_seed
@each_mix
def test_admitted_means_it_runs(mix, seed):
    scene = Scene(*random_scene(seed, **MIXES[mix]))
    for moment in MOMENTS:
        Audit(scene.at(moment)).check_admitted_means_running()


@each_seed
@pytest.mark.parametrize("mix", SHARING)
def test_no_card_or_quota_is_overcommitted_by_shares_across_restarts(mix, seed):
    scene = Scene(*random_scene(seed, **MIXES[mix]))

    def after_each_write(kind, old, new):
        if new and (kind.name == "ResourceClaim" or (kind is kinds.POD and new["spec"].get("nodeName"))):
            assert not Audit(scene).overcommitted_cards()

    scene.store.listen(after_each_write)
    for moment in MOMENTS[::2]:
        Audit(scene.at(moment)).check_admitted_means_running()
        scene.simulation.restart()


@each_seed
@pytest.mark.parametrize("mix", ["booked", "all"])
def test_booked_nodes_run_only_their_queues_work_and_a_count_is_kept(mix, seed):
    objects, settings = random_scene(seed, **MIXES[mix])
    scene = Scene([*objects, node("spare", pool="a")], settings)
    for moment in range(0, 2400, 50):
        if moment == 750:
            lost = scene.status(kinds.RESERVATION, "paper")["nodes"][0]
            scene.store.delete(kinds.NODE, lost)
            for each in scene.all(kinds.POD):
                if each["spec"].get("nodeName") == lost:
                    scene.store.delete(kinds.POD, key_of(each))
        placed, taken = scene.at(moment).nodes(), []
        queues = {owner(each): each["spec"]["queueName"] for each in scene.all(kinds.WORKLOAD)}
        active = [
            each
            for each in scene.all(kinds.RESERVATION)
            if each["spec"]["start"] <= stamp(moment) < each["spec"]["end"]
        ]
        for each in active:
            taken += (booked := each["status"].get("nodes", []))
            there = {name for name, nodes in placed.items() if set(nodes) & set(booked)}
            assert {queues.get(name) for name in there} <= set(each["spec"].get("clusterQueues", ()))
        assert len(taken) == len(set(taken))
        for each in (each for each in active if "nodes" in each["spec"]):
            nodes = {body["metadata"]["name"] for body in scene.all(kinds.NODE)}
            others = {
                n for body in scene.all(kinds.RESERVATION) if body is not each for n in body["status"].get("nodes", ())
            }
            assert set(each["status"]["nodes"]) <= nodes
            assert (
                min(each["spec"]["nodes"], len(nodes - others)) <= len(each["status"]["nodes"]) <= each["spec"]["nodes"]
            )


@each_seed
def test_nothing_waits_which_fits(seed):
    objects, settings = random_scene(seed, preemption=seed % 2)
    scene = Scene(objects, replace(settings, hold_after=None))
    for moment in MOMENTS:
        audit = Audit(scene.at(moment))
        assert not [owner(pod) for pod in audit.waiting_pods() if audit.fitting(pod["spec"])]
        for workload in audit.waiting_jobs():
            pod_set = workload["spec"]["podSets"][0]
            for flavor in audit.accounts[workload["spec"]["queueName"]][1]:
                assert not audit.could_start(workload, flavor, pod_set.get("minCount", pod_set["count"]))


@each_seed
def test_no_job_waits_for_a_placeholder(seed):
    objects, settings = random_scene(2 * seed, preemption=seed % 2, giving_way=True)
    scene = Scene(objects, replace(settings, hold_after=None))
    for moment in MOMENTS:
        audit = Audit(scene.at(moment))
        placeholders = {name for name in scene.running() if name.startswith("filler")}
        for workload in audit.waiting_jobs():
            pod_set = workload["spec"]["podSets"][0]
            for flavor in audit.accounts[workload["spec"]["queueName"]][1]:
                assert not audit.could_start(workload, flavor, pod_set.get("minCount", pod_set["count"]), placeholders)


@each_seed
@each_mix
@pytest.mark.slow
def test_a_restart_changes_no_decision(mix, seed):
    steady, restarted = (Scene(*random_scene(seed, **MIXES[mix])) for _ in range(2))
    for moment in MOMENTS:
        assert restarted.at(moment).nodes() == steady.at(moment).nodes()
        restarted.simulation.restart()
    assert (restarted.starts, sorted(restarted.evictions)) == (steady.starts, sorted(steady.evictions))


@each_seed
@each_mix
@pytest.mark.slow
def test_printed_output_read_back_carries_on_the_same(mix, seed):
    objects, settings = random_scene(seed, **MIXES[mix])
    first = Scene(objects, settings).at(1510)  # everything has been submitted
    second = Scene(first.dump(), settings)
    for later in (0, 200, 1000):
        assert second.at(later).nodes() == first.at(1510 + later).nodes()


@each_seed
@each_mix
@pytest.mark.slow
def test_every_wait_has_a_reason_with_numbers(mix, seed):
    objects, settings = random_scene(seed, **MIXES[mix])
    scene = Scene(objects, settings)
    for moment in (425, 1025, 1825):
        items = explained(scene.at(moment).dump(), settings)
        audit = Audit(scene)
        waiting = {*map(owner, audit.waiting_jobs()), *(pod["metadata"]["name"] for pod in audit.waiting_pods())}
        assert waiting <= items.keys()
        for name in waiting:
            code, _, words = scene.reason(name).partition(": ")
            assert code in [reason.code for reason in items[name].reasons]
            assert items[name].verdict != "fits"
            assert code == "BehindInQueue" or re.search(r"\b\d+(\b|[hms])", words.partition(". It")[0])


@each_seed
@each_mix
@pytest.mark.slow
def test_every_eviction_is_followed_by_its_preemptors_start(mix, seed):
    scene = Scene(*random_scene(seed, **MIXES[mix]))
    owed, bound = [], set()

    def note(kind, old, new):
        if kind is kinds.POD and old and new and new["spec"].get("nodeName") and not old["spec"].get("nodeName"):
            bound.add((owner(new), scene.simulation.elapsed / 1000))
        for mark in ("Preempted", "DisruptionTarget"):
            if (
                old
                and new
                and true(new, mark)
                and not true(old, mark)
                and "Reservation" not in true(new, mark)["message"]
            ):
                preemptor = re.search(r"for (?:job|pod) default/(\w+)", true(new, mark)["message"])[1]
                owed.append((preemptor, scene.simulation.elapsed / 1000))

    scene.store.listen(note)
    scene.at()
    assert not set(owed) - bound


@each_seed
def test_when_nodes_are_lost_no_repair_is_in_vain_and_decisions_stop(seed):
    objects, settings = random_scene(seed, **MIXES["giving-way"])
    for each in objects:
        each["metadata"].get("annotations", {}).pop("bayplan.dev/run-for", None)
    scene, owed = Scene(objects, settings), set()

    def note(kind, old, new):
        if kind is kinds.POD and new and new["spec"].get("nodeName") and not (old and old["spec"].get("nodeName")):
            owed.discard(owner(new))
        for mark in ("Preempted", "DisruptionTarget"):
            if old and new and true(new, mark) and not true(old, mark):
                owed.add(re.search(r"for (?:job|pod) default/(\w+)", true(new, mark)["message"])[1])

    scene.store.listen(note)
    for moment, lost in ((725, "n0"), (1525, "n1")):
        scene.at(moment).store.delete(kinds.NODE, lost)
        for each in scene.all(kinds.POD):
            if each["spec"].get("nodeName") == lost:
                scene.store.delete(kinds.POD, key_of(each))
        scene.at(moment + 1)
        assert not owed
    Audit(scene.at(2500)).check_admitted_means_running()
    settled = (scene.nodes(), len(scene.evictions))
    assert (scene.at(100_000).nodes(), len(scene.evictions)) == settled


@each_seed
def test_no_victim_could_have_been_spared(seed):
    """One job at a time comes to a full cluster, so that whoever is evicted was evicted for it."""
    objects, settings = random_scene(seed, preemption=True, lone=False)
    jobs = [each for each in objects if each["kind"] == "Job"]
    for index, each in enumerate(jobs):
        each["metadata"]["annotations"] |= {"bayplan.dev/submit-at": f"{index + 1}s", "bayplan.dev/run-for": "1h"}
    scene, behind = Scene(objects, settings), Scene(objects, settings)
    for index, each in enumerate(jobs):
        name = each["metadata"]["name"]
        before = Audit(behind.at(index))
        scene.at(index + 1)
        evicted = [w for w in scene.all(kinds.WORKLOAD) if f"for job default/{name} " in str(w.get("status"))]
        victims = {owner(workload) for workload in evicted}
        for victim in victims if name in scene.running() else ():
            workload, granted = scene.workload(name), assignment(scene.workload(name))
            spared = before.could_start(workload, granted["flavors"][GPU], granted["count"], victims - {victim})
            assert not spared


@each_seed
@each_mix
@pytest.mark.slow
def test_with_no_new_input_decisions_stop(mix, seed):
    objects, settings = random_scene(seed, **MIXES[mix] | {"limits": False})
    for each in objects:
        each["metadata"].get("annotations", {}).pop("bayplan.dev/run-for", None)
    scene = Scene(objects, settings).at(2300)  # the last Reservation has ended
    settled = (scene.nodes(), len(scene.evictions))
    assert (scene.at(100_000).nodes(), len(scene.evictions)) == settled


@each_seed
@pytest.mark.parametrize("shares", [each for each in (None, *SHARING) if each not in LEFT_OUT])
def test_no_backfilled_job_delays_a_reservation(shares, seed):
    """Priorities are removed, since work that outranks a reservation may delay it.

    So may a lender its borrower's, and any queued job that of a pod with no queue.
    """
    objects, settings = random_scene(
        seed, limits=True, strict=True, rules=True, numa=seed % 2, moves=True, shares=shares
    )
    for each in objects:
        each.get("spec", {}).pop("priorityClassName", None)
        each["metadata"].get("labels", {}).pop("kueue.x-k8s.io/priority-class", None)
    scene = Scene(objects, settings)
    promised = {}
    for moment in range(5, 3000, 50):
        for reservation in scene.at(moment).simulation.controller.engine._state.reservations.current():
            if not (reservation.borrows or reservation.workload.untrusted):
                start = (reservation.start - scene.simulation.epoch) / 1000
                promised.setdefault(reservation.workload.name.partition("/")[2], start)
    scene.at()
    assert not {name: start for name, start in promised.items() if scene.starts[name][0] > start}


@each_seed
@each_timed_mix
@pytest.mark.slow
def test_with_exact_run_times_each_forecast_is_the_start(mix, seed):
    objects, settings = random_scene(seed, **MIXES[mix] | {"limits": True})
    scene = Scene(objects, settings).at(1510)
    items = explained(scene.dump(), settings)
    scene.at()
    for name, item in items.items():
        start = next((moment - 1510 for moment in scene.starts.get(name, ()) if moment > 1510), None)
        assert item.start.in_seconds == start, name


@each_seed
@each_timed_mix
@pytest.mark.slow
def test_the_short_cuts_of_reserving_change_no_decision(mix, seed, monkeypatch):
    quick = Scene(*random_scene(seed, **MIXES[mix] | {"limits": True})).at()
    begin, play = Future.__init__, Backfill._play
    monkeypatch.setattr(Future, "__init__", lambda self, txn, cache, whole: begin(self, txn, cache, whole=True))
    monkeypatch.setattr(Backfill, "first_delayed", lambda *asked: play(*asked, None))
    monkeypatch.setattr(Backfill, "_may_fit", lambda *_: True)
    plain = Scene(*random_scene(seed, **MIXES[mix] | {"limits": True})).at()
    assert (quick.starts, quick.evictions) == (plain.starts, plain.evictions)
    assert [each["spec"].get("nodeName") for each in quick.all(kinds.POD)] == [
        each["spec"].get("nodeName") for each in plain.all(kinds.POD)
    ]
