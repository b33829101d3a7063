"""Moving jobs that agree to it, so that a waiting one can start."""

import random
import re

import pytest

from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.scheduler.moves import defragment
from bayplan.scheduler.moves.movers import MOST_MOVES
from tests.support.audit import Audit
from tests.support.random_scenes import movable
from tests.support.scenes import HOST, Scene, explained, flavor, job, node, owner, pod, queue, together, true
from tests.support.seeds import SEEDS

HOUR = 3600


def scattered(*sizes, mark=movable, gpus=1000, **fields):
    """For each node, the GPUs of the jobs that are left on it at 500 s. They are named as in `n0a`."""
    objects = [flavor(), *queue(gpus=gpus), *queue("fillers")]
    for index, own in enumerate(sizes):
        name, at = f"n{index}", 10 * index
        objects += [node(name), job(f"wall{index}", 8, queue="fillers", on=name, ends=at + 1)]
        objects.append(job(f"filler{index}", 8 - sum(own), queue="fillers", on=name, at=at + 2, ends=500))
        objects += [mark(job(name + "abcdefgh"[n], size, at=at + 3, **fields)) for n, size in enumerate(own)]
    return objects


def budget(allowed):
    meta, status = {"name": "few"}, {"disruptionsAllowed": allowed}
    body = {"metadata": meta, "spec": {"selector": {}}, "status": status}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", **body}


BIG = job("big", 8, at=1000)


@pytest.mark.parametrize(
    ("sizes", "waiting", "moved"),
    [
        pytest.param([[1, 1], [3], [1, 1]], BIG, ["n1a"], id="one job and not two"),
        pytest.param([[5], [2, 2], [5], [6]], BIG, ["n1a", "n1b"], id="two, where one would have no place"),
        pytest.param([[1], [1, 1], [1], [1, 1]], job("big", 8, 2, at=1000), ["n0a", "n2a"], id="for a gang"),
        pytest.param([[4, 2, 1], [6]], job("big", 3, at=1000), ["n0b"], id="only what is in the way"),
        pytest.param([[1], [1]], pod("big", 8, at=1000), ["n1a"], id="for a pod"),
        pytest.param([[5], [5], [5]], BIG, [], id="none has a place"),
        pytest.param([[1], [1]], job("big", 8, 2, at=1000), [], id="it would not fit anyway"),
    ],
)
def test_as_few_move_as_possible_and_all_run_again(sizes, waiting, moved):
    scene = Scene([*scattered(*sizes), waiting])
    before = scene.at(900).nodes()
    after = scene.at(1000).nodes()
    assert sorted(scene.evictions) == sorted(name for name in before if after[name] != before[name]) == moved
    assert ("big" in after) is bool(moved)
    assert scene.at(99 * HOUR).nodes() == after


def test_a_move_frees_no_quota():
    assert not Scene([*scattered([1], [1], gpus=9), BIG]).at(2000).evictions


def test_a_moved_run_is_not_charged_and_its_job_is_told():
    scene = Scene([*scattered([1], [1], limit=2000, runs=9000), BIG]).at(2999)
    conditions = {each["type"]: each for each in scene.workload("n1a")["status"]["conditions"]}
    assert "Moved to make room for job default/big" in conditions["Evicted"]["message"]
    assert "Preempted" not in conditions
    assert scene.running() == {"big": 1, "n1a": 1}
    assert scene.at(3000).running() == {"big": 1}


def test_min_run_time_puts_a_move_off():
    scene = Scene([*scattered([1], [1]), BIG], min_run_time=HOUR * 1000).at(2 * HOUR)
    assert (scene.starts["big"], scene.evictions) == ([HOUR + 3], ["n0a"])


def test_a_disruption_budget_is_never_broken():
    scene = Scene([*scattered([1, 1], [1, 1]), budget(1), BIG]).at(2000)
    assert not scene.evictions
    scene.store.patch(kinds.DISRUPTION_BUDGET, "default/few", {"status": {"disruptionsAllowed": 2}})
    assert "big" in scene.at(2001).running()


@pytest.mark.parametrize("labels", [{"app": "x"}, {"kueue.x-k8s.io/queue-name": "team"}], ids=["lone", "queued"])
def test_a_pod_with_no_controller_never_moves(labels):
    pods = [movable(pod(f"p{n}", 1, at=10 * n + 3, labels=labels)) for n in range(2)]
    objects = [each for each in scattered([1], [1]) if each["metadata"]["name"] not in ("n0a", "n1a")]
    scene = Scene([*objects, *pods, BIG]).at(2000)
    assert (scene.nodes(), scene.evictions) == ({"p0": ["n0"], "p1": ["n1"]}, [])


@pytest.mark.parametrize("restart", [False, True])
def test_one_job_moves_only_so_often(restart):
    wanted = [job(f"big{n}", 8, at=1000 + 100 * n, runs=10, on=f"n{n % 2}") for n in range(2)]
    wanted += [job(f"big{n}", 8, at=(n + 1) * 2 * HOUR, runs=10, on=f"n{n % 2}") for n in range(2, 6)]
    scene = Scene([*scattered([1], []), *wanted])
    for moment in range(0, 20 * HOUR, HOUR // 2):
        scene.at(moment)
        if restart:
            scene.simulation.restart()
    assert scene.starts["n0a"][:3] == [3, 1000, 1000 + HOUR]
    assert scene.evictions == ["n0a"] * MOST_MOVES


def test_a_move_delays_no_reservation():
    """Moved, a job would start its limit anew, and `wide` needs every node."""
    wide = job("wide", 8, 3, queue="fillers", at=100, limit=60)
    scene = Scene([*scattered([1], [1], [1], limit=2 * HOUR), wide, job("big", 8, at=1000, limit=60)]).at()
    assert scene.starts["wide"] == [2 * HOUR + 23]
    assert scene.starts["big"][0] > 2 * HOUR


def test_a_job_that_could_not_start_again_is_not_moved():
    scene = Scene([*scattered([1], [1], limit=9 * HOUR), job("big", 8, at=1000, limit=60)]).at(900)
    scene.store.patch(kinds.CLUSTER_QUEUE, "team", {"metadata": {"annotations": {"bayplan.dev/max-time-limit": "1h"}}})
    assert not scene.at(2000).evictions


def test_nothing_is_searched_when_nothing_is_movable(monkeypatch):
    monkeypatch.setattr(defragment, "Movers", None)
    scene = Scene([*scattered([1], [1], mark=lambda body: body), BIG]).at(2000)
    assert not true(scene.workload("big"), "Admitted")


def test_explain_says_when_moves_would_help():
    unmarked = Scene(scattered([1], [1], mark=lambda body: body)).at(900).dump()
    hint = explained([*unmarked, job("big", 8)])["big"].reasons[-1]
    assert (hint.code, hint.remedy) == ("MovesWouldHelp", 'have default/n1a annotated with bayplan.dev/movable: "true"')
    assert "MovesWouldHelp" not in str(explained([*unmarked, job("big", 8, 2)]))
    marked = Scene(scattered([1], [1])).at(900).dump()
    assert explained([*marked, job("big", 8)])["big"].start.message == "It can start now, by moving default/n1a."


def fragmented(seed):
    """Small jobs that end one by one, and big ones that then want whole nodes."""
    rng = random.Random(seed)
    objects = [flavor("a", pool="a"), *queue(gpus={"a": rng.choice((36, 99))}), *queue("other", {"a": 99})]
    objects += [node(f"n{n}", pool="a", zone=f"z{n // 2}") for n in range(5)]
    for n in range(22):
        name, more = f"s{n}", {"runs": 200 if n % 2 else 9000, "limit": rng.choice((None, 3000, 3000))}
        if rng.random() < 0.2:
            more["affinity"] = rng.choice((together(name, "zone"), together(name, HOST, "podAntiAffinity")))
        small = job(name, rng.choice((1, 1, 2, 3)), rng.choice((1, 1, 1, 2)), at=n, **more)
        objects.append(movable(small) if rng.random() < 0.9 else small)
    for n in range(5):
        size = rng.choice((6, 8, 8)), rng.choice((1, 1, 2))
        objects.append(job(f"big{n}", *size, queue=rng.choice(("team", "other")), at=300 + 90 * n, runs=150, limit=150))
    return objects, Settings(hold_after=rng.choice((0, 600_000)))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_move_is_in_vain_and_a_restart_changes_none(seed):
    steady, restarted = (Scene(*fragmented(seed)) for _ in range(2))
    owed = []

    def note(kind, old, new):
        evicted = old and new and not true(old, "Evicted") and true(new, "Evicted")
        if evicted and (waiting := re.match(r"Moved to make room for job default/(\w+)", evicted["message"])):
            owed.append((owner(new), waiting[1], steady.simulation.elapsed / 1000))

    steady.store.listen(note, kinds.WORKLOAD)
    for moment in range(250, 1000, 90):
        assert restarted.at(moment).nodes() == steady.at(moment).nodes()
        Audit(steady).check_admitted_means_running()
        restarted.simulation.restart()
    assert all(at in steady.starts[moved] and at in steady.starts[waiting] for moved, waiting, at in owed)
    assert owed or seed
