"""After any run of changes, a cluster answers as the slow reference does, and as one that was just loaded."""

import random

import pytest

from bayplan.model.node import Effect, Node, Taint, Toleration
from bayplan.model.pod import HostPort, NodeTerm, Pod, PodTerm, Shape, Spread
from bayplan.model.quantity import amounts
from bayplan.model.selectors import NOTHING, Operator, Requirement
from bayplan.model.settings import Strategy
from bayplan.placement import block_minima, pod_index
from bayplan.placement.cluster import Cluster
from tests.placement.reference import Reference, ranked
from tests.support.seeds import SEEDS

NAMES = [f"n{number}" for number in range(9)]
NAMESPACES = ["default", "team"]
VALUES = ["1", "2", "3"]


def some(rng, chance, make):
    return tuple(make(rng) for _ in range(2) if rng.random() < chance)


def labels(rng, *keys):
    return {key: rng.choice(VALUES) for key in keys if rng.random() < 0.85}


def requirement(rng, *keys):
    operator = rng.choice([Operator.IN, Operator.IN, Operator.NOT_IN, Operator.EXISTS, Operator.DOES_NOT_EXIST])
    listed = rng.randint(1, 2) if operator in (Operator.IN, Operator.NOT_IN) else 0
    return Requirement(rng.choice(keys), operator, tuple(rng.sample(VALUES, listed)))


def selector(rng):
    return NOTHING if rng.random() < 0.05 else some(rng, 0.7, lambda rng: requirement(rng, "app", "tier"))


def node_term(rng):
    by_label = rng.choice([requirement(rng, "zone", "rack"), Requirement("rack", Operator.GREATER, ("1",))])
    by_name = Requirement("metadata.name", rng.choice([Operator.IN, Operator.NOT_IN]), (rng.choice(NAMES),))
    return NodeTerm((by_label,) * (rng.random() < 0.8), (by_name,) * (rng.random() < 0.3))


def pod_term(rng):
    scope = rng.choice([NOTHING, NOTHING, (), (requirement(rng, "env"),)])
    return PodTerm(selector(rng), rng.choice(["host", "zone", "rack"]), (rng.choice(NAMESPACES),), scope)


def spread(rng):
    required, affinity, taints = (rng.random() < 0.6 for _ in range(3))
    key = rng.choice(["host", "zone", "rack"])
    return Spread(selector(rng), key, rng.randint(1, 2), required, rng.choice([1, 1, 3]), affinity, taints)


def host_port(rng):
    return HostPort(80, rng.choice(["TCP", "UDP"]), rng.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2"]))


def random_node(rng, name):
    size = {"cpu": rng.choice([7, 16]), "memory": rng.choice([11, 32]), "pods": rng.choice([3, 20])}
    size |= {"example.com/gpu": rng.choice([2, 8])} if rng.random() < 0.5 else {}
    taints = some(rng, 0.12, lambda rng: Taint(rng.choice("ab"), "", rng.choice(list(Effect))))
    return Node(name, amounts(size), labels(rng, "zone", "rack") | {"host": name}, taints, rng.random() < 0.1)


def random_pod(rng):
    shape = Shape(
        requests=amounts(
            {name: rng.randint(0, 3) for name in ("cpu", "memory", "example.com/gpu")[: rng.randint(0, 3)]}
        ),
        node_selector=(("zone", rng.choice(VALUES)),) * (rng.random() < 0.1),
        node_terms=some(rng, 0.1, node_term) or None,
        preferred_node_terms=some(rng, 0.1, lambda rng: (rng.randint(1, 100), node_term(rng))),
        tolerations=some(rng, 0.2, lambda rng: Toleration(rng.choice(["", "a", "b"]))),
        ports=some(rng, 0.1, host_port),
        affinity=some(rng, 0.1, pod_term),
        anti_affinity=some(rng, 0.08, pod_term),
        preferred_pod_terms=some(rng, 0.1, lambda rng: (rng.choice([-50, 7, 100]), pod_term(rng))),
        spread=some(rng, 0.2, spread),
    )
    return Pod(shape, rng.choice(NAMESPACES), labels(rng, "app", "tier"), rng.random() < 0.1)


def change(rng, pods, cluster, reference):
    roll, name = rng.random(), rng.choice(NAMES)
    if roll < 0.03 or not reference.nodes:
        reference.nodes[name] = random_node(rng, name)
        cluster.set_node(reference.nodes[name])
    elif roll < 0.04:
        reference.nodes.pop(name, None)
        cluster.remove_node(name)
    elif roll < 0.07:
        namespace = rng.choice(NAMESPACES)
        reference.namespaces[namespace] = labels(rng, "env")
        cluster.set_namespace(namespace, reference.namespaces[namespace] or None)
    elif rng.random() < len(reference.placed) / 24:
        cluster.remove(*reference.placed.pop(rng.randrange(len(reference.placed))))
    else:
        reference.placed.append((rng.choice(pods), name))
        cluster.add(*reference.placed[-1])


def restarted(rng, strategy, reference):
    cluster = Cluster(strategy)
    for pod, name in rng.sample(reference.placed, len(reference.placed)):
        cluster.add(pod, name)
    for node in rng.sample(list(reference.nodes.values()), len(reference.nodes)):
        cluster.set_node(node)
    for namespace, found in reference.namespaces.items():
        cluster.set_namespace(namespace, found)
    return cluster


@pytest.mark.parametrize("seed", range(2 * SEEDS))
@pytest.mark.slow
def test_caches_are_repaired(seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(pod_index, "_MOST_SELECTIONS", 2)
        monkeypatch.setattr(pod_index, "_MOST_COLUMNS", 1)
    if seed % 2:  # as on a large cluster
        monkeypatch.setattr(block_minima, "_BLOCK", 2)
        monkeypatch.setattr(block_minima, "_MOST_LOOKS", 3)
        monkeypatch.setattr(pod_index, "_SPARSE", 1)
    rng = random.Random(seed)
    strategy = Strategy.SPREAD if seed % 4 == 0 else Strategy.PACK
    cluster, reference = Cluster(strategy), Reference()
    for name in NAMES[:7]:
        reference.nodes[name] = random_node(rng, name)
        cluster.set_node(reference.nodes[name])
    pods = [random_pod(rng) for _ in range(12)]

    for _ in range(120):
        for _ in range(rng.choice([0, 1, 1, 2, 8])):
            change(rng, pods, cluster, reference)
        if rng.random() < 0.03:
            original, cluster = cluster, cluster.copy()
            for placed in reference.placed:
                original.remove(*placed)
        pod = rng.choice(pods)
        expected = reference.feasible(pod)
        fresh = restarted(rng, strategy, reference)

        assert cluster.feasible(pod) == expected
        assert [name for name in NAMES if cluster.fits(pod, name)] == expected
        assert cluster.suitable(pod.shape) == [name for name in NAMES if cluster.suits(pod.shape, name)]
        assert cluster.room_for(pod) >= len(expected)
        assert ranked(cluster, pod) == ranked(fresh, pod)
        assert sorted(ranked(cluster, pod)) == expected
        assert cluster.best(pod) == next(iter(ranked(fresh, pod)), None)
        assert cluster.refusals(pod) == fresh.refusals(pod)
        assert bool(cluster.refusals(pod)) == (len(expected) < len(reference.nodes) or not reference.nodes)
        repelled = (reference.selects(term, pod) for other, _ in reference.placed for term in other.shape.anti_affinity)
        assert cluster.repels(pod) == any(repelled)


def test_a_shape_catches_up_however_long_it_was_away():
    rng = random.Random(1)
    cluster, reference = Cluster(), Reference()
    for number in range(150):
        node = Node(f"n{number}", amounts({"cpu": 61, "memory": 97, "example.com/gpu": number % 9, "pods": 20}))
        reference.nodes[node.name] = node
        cluster.set_node(node)
    busy, rare = (Pod(Shape(amounts({"cpu": cpu, "memory": 5, "example.com/gpu": 1}))) for cpu in (9, 2))

    for absence in (0, 1, 4, 5, 30, 37, 38, 39, 74, 75, 76, 160):
        for _ in range(absence):
            reference.placed.append((busy, cluster.best(busy) or "n0"))
            cluster.add(*reference.placed[-1])
        assert ranked(cluster, rare) == ranked(restarted(rng, Strategy.PACK, reference), rare)
