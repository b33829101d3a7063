"""The engine's promises on seeded random trees of YuniKorn's queues. The books are kept here, from the pods alone."""

import random
from collections import Counter, defaultdict

import pytest

from bayplan.objects import kinds
from tests.support.scenes import Scene, node, priorities
from tests.support.seeds import SEEDS
from tests.support.yunikorn import config, gang_marks, leaf, task

each_seed = pytest.mark.parametrize("seed", range(SEEDS))
MOMENTS = range(7, 300, 30)
USERS = ("sue", "kim", "bob")


class Tree:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.queues, self.leaves, self.pods, self.gangs = {}, [], {}, {}
        self.nodes = {f"n{n}": rng.randint(2, 6) for n in range(rng.randint(1, 4))}
        self.objects = [config(*(self._queue(name, 12, 12) for name in "ab")), *priorities(1, 2)]
        self.objects += [node(name, cpus=cpus) for name, cpus in self.nodes.items()]
        for number in range(14):
            self._application(f"app{number}", gang=rng.random() < 0.4)

    def _queue(self, path, most, spare):
        rng = self.rng
        own = rng.choice((None, rng.randint(min(3, most), most)))
        guaranteed = rng.randint(0, min(spare, own or most)) or None
        made = leaf(
            path.rpartition(".")[2],
            guaranteed,
            own,
            priority_offset=rng.choice((0, 0, 5)),
            application_sort_policy=rng.choice(("fifo", "fair")),
            preemption_policy=rng.choice(("default", "default", "fence")),
        )
        if path.count(".") < 2 and rng.random() < 0.6:
            share = (guaranteed or min(spare, own or most)) // 2
            made["queues"] = [self._queue(f"{path}.{name}", own or most, share) for name in "xy"]
        else:
            self.leaves.append(path)
            made["maxapplications"] = rng.choice((0, 0, 2))
            if rng.random() < 0.4:
                made["limits"] = [{"users": ["*"], "maxresources": {"vcore": rng.randint(2, 3)}}]
        self.queues[path] = made
        return made

    def _application(self, name, *, gang):
        rng = self.rng
        queue, user, count = rng.choice(self.leaves), rng.choice(USERS), rng.randint(1, 4)
        shared = {"app": name, "user": user, "at": rng.randrange(200), "runs": rng.randint(20, 150)}
        shared |= {"priority": rng.choice((None, 1, 2))}
        if gang:
            self.gangs[name] = count
            shared |= {"task_group_name": "all", **gang_marks(timeout=100_000, all=count)}
        for n in range(count):
            cpus = 1 if gang else rng.randint(1, 2)
            self.pods[f"{name}-{n}"] = (name, queue, user, cpus)
            self.objects.append(task(f"{name}-{n}", queue, cpus=cpus, **shared))

    def breaches(self, placed):
        """`placed` gives each pod's node."""
        used, applications = Counter(), defaultdict(set)
        for pod, where in placed.items():
            name, queue, user, cpus = self.pods[pod]
            above = [queue.rsplit(".", up)[0] for up in range(queue.count(".") + 1)]
            used.update(dict.fromkeys([where, (queue, user), *above], cpus))
            applications[queue].add(name)
        bounds = dict(self.nodes)
        for path, queue in self.queues.items():
            bounds |= {path: queue["resources"]["max"]["vcore"]} if "max" in queue["resources"] else {}
            bounds |= {
                (path, user): each["maxresources"]["vcore"] for each in queue.get("limits", ()) for user in USERS
            }
        crowded = [
            path for path, names in applications.items() if 0 < self.queues[path]["maxapplications"] < len(names)
        ]
        return crowded + [key for key, most in bounds.items() if used[key] > most]


def placed(scene):
    live = (each for each in scene.all(kinds.POD) if each["status"]["phase"] in ("Pending", "Running"))
    return {each["metadata"]["name"]: each["spec"]["nodeName"] for each in live if "nodeName" in each["spec"]}


@each_seed
@pytest.mark.slow
def test_every_maximum_and_limit_holds_at_every_write_and_gangs_are_whole(seed):
    tree = Tree(seed)
    scene = Scene(tree.objects)

    def audit(kind, old, new):
        assert not tree.breaches(placed(scene))

    scene.store.listen(audit)
    for moment in MOMENTS:
        counts = Counter(tree.pods[pod][0] for pod in placed(scene.at(moment)))
        assert all(counts[name] in (0, size) for name, size in tree.gangs.items())


@each_seed
def test_nothing_waits_which_fits_and_every_wait_has_a_reason(seed):
    tree = Tree(seed)
    scene = Scene(tree.objects, hold_after=None)
    for moment in MOMENTS:
        present = placed(scene.at(moment))
        for pod in (each for each in scene.dump() if each["kind"] == "Pod" and each["status"]["phase"] == "Pending"):
            name = pod["metadata"]["name"]
            in_gang = tree.pods[name][0] in tree.gangs
            assert in_gang or all(tree.breaches(present | {name: where}) for where in tree.nodes)
            assert any(map(str.isdigit, pod["status"]["conditions"][0]["message"]))


@each_seed
@pytest.mark.slow
def test_a_restart_changes_no_decision(seed):
    steady, restarted = Scene(Tree(seed).objects), Scene(Tree(seed).objects)
    for moment in MOMENTS:
        assert placed(restarted.at(moment)) == placed(steady.at(moment))
        restarted.simulation.restart()


@each_seed
def test_every_eviction_is_followed_by_its_preemptors_start(seed):
    scene, awaited = Scene(Tree(seed).objects), []

    def note(kind, old, new):
        for condition in new["status"].get("conditions", ()) if kind is kinds.POD and new else ():
            if condition["type"] == "DisruptionTarget":
                preemptor = condition["message"].partition("default/")[2].partition(",")[0]
                awaited.append((preemptor if "-" in preemptor else f"{preemptor}-0", scene.simulation.elapsed / 1000))

    scene.store.listen(note)
    scene.at(10_000)
    assert all(scene.starts.get(preemptor) == [moment] for preemptor, moment in awaited)
