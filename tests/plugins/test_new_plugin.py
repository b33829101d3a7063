"""One line in the registry makes a plugin filter nodes, reserve for a gang's pods and explain its refusals."""

from collections import Counter

import pytest

import bayplan
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins import registry
from bayplan.plugins.base import Plugin
from tests.support import jobs


class OnePodPerNode(Plugin):
    def __init__(self):
        self.nodes = {}  # by allocation id

    def concerns(self, pod):
        return True

    def filter(self, pod, nodes):
        return (node for node in nodes if node not in self.nodes.values())

    def refusals(self, pod, nodes):
        taken = sum(node in self.nodes.values() for node in nodes)
        return [Refusal(Code.KUBELET, "it has a pod", count=taken, preemptible=True)] if taken else []

    def reserve(self, alloc, token):
        self.nodes[alloc.id] = alloc.node

    def unreserve(self, alloc):
        return self.nodes.pop(alloc.id, None)

    def emptied(self):
        return OnePodPerNode()

    def copy(self):
        twin = OnePodPerNode()
        twin.nodes = dict(self.nodes)
        return twin


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "PLUGINS", (*registry.PLUGINS, OnePodPerNode))


def test_a_gang_is_spread_and_the_next_job_is_told_why_it_waits():
    given = [*jobs.nodes(3), jobs.flavor(), *jobs.queue(gpus=12), jobs.job("a", 3, 1), jobs.job("b", 1, 1)]
    report = bayplan.simulate(given, at="1s", objects=True)
    pods = [each for each in report.snapshots[0].objects if each["kind"] == "Pod"]
    assert Counter(pod["spec"]["nodeName"] for pod in pods) == {"n1": 1, "n2": 1, "n3": 1}
    first, second = report.jobs
    assert (first.state, second.state) == ("running", "waiting")
    assert "it has a pod" in second.reasons[0].message
