"""On a large cluster the best node is found block by block, and is the one that a full pass finds."""

import random
from unittest import mock

import pytest

from bayplan.model.node import Node
from bayplan.model.pod import Pod, PodTerm, Shape, Spread
from bayplan.model.quantity import amounts
from bayplan.model.selectors import NOTHING, Operator, Requirement
from bayplan.model.settings import Strategy
from bayplan.placement import block_minima
from bayplan.placement.cluster import Cluster

GPU = "example.com/gpu"


def cluster_of(nodes, strategy=Strategy.PACK):
    cluster = Cluster(strategy)
    for index in range(nodes):
        name, size = f"n{index:05}", {"cpu": 16 << index % 2, GPU: 4 * (index % 3), "pods": 20}
        cluster.set_node(Node(name, amounts(size), {"host": name, "zone": f"z{index % 5}"}))
    return cluster


def pod_of(app):
    own = (Requirement("app", Operator.IN, (str(app),)),)
    rules = [
        {},
        {"node_selector": (("zone", "z1"),)},
        {"anti_affinity": (PodTerm(own, "host", ("default",), NOTHING),)},
        {"spread": (Spread(own, "zone", 1, True),)},
    ]
    return Pod(Shape(amounts({"cpu": 1 + app % 7, GPU: app % 3}), **rules[app % 4]), "default", {"app": str(app)})


@pytest.mark.parametrize("strategy", Strategy)
@pytest.mark.slow
def test_blocks_agree_with_a_full_pass_until_the_cluster_is_full(strategy, monkeypatch):
    monkeypatch.setattr(block_minima, "_BLOCK", 7)
    rng, cluster, placed, refused = random.Random(1), cluster_of(150, strategy), [], 0
    for _ in range(2000):
        pod = pod_of(rng.randrange(30))
        best = cluster.best(pod)
        assert best == next((node for tier in cluster.tiers(pod) for node in tier), None)
        if best:
            placed.append((pod, best))
            cluster.add(pod, best)
        refused += not best
        if len(placed) > 1 and rng.random() < 0.3:
            cluster.remove(*placed.pop(rng.randrange(len(placed))))
    assert refused


def test_a_pod_looks_at_few_of_many_nodes(monkeypatch):
    monkeypatch.setattr(block_minima, "_BLOCK", 64)
    cluster, apps, pods = cluster_of(5000), 12, 600
    with mock.patch.object(
        block_minima.BlockMinima, "level", autospec=True, side_effect=block_minima.BlockMinima.level
    ) as full_pass:
        for index in range(pods):
            pod = pod_of(index % apps)
            cluster.add(pod, cluster.best(pod))
    assert apps <= full_pass.call_count < pods / 20
