"""One line in the registry makes a plugin filter nodes, reserve for a gang's pods and explain its refusals."""

from collections import Counter

import bayplan
from bayplan.model.refusals import Code, Refusal
from bayplan.plugins import registry
from bayplan.plugins.base import Plugin
from benchmarks import stalls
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


class DriverVersion(Plugin):
    """Keeps GPU pods off nodes with an old driver. A real filter would add a code of its own, with its `wording`."""

    node_labels = ("driver",)

    def __init__(self):
        self.too_old = set()

    def set_node(self, name, node):
        self.too_old.discard(name)
        if node and int(node.labels.get("driver", 0)) < 550:
            self.too_old.add(name)

    def concerns(self, pod):
        return stalls.GPU in dict(pod.shape.requests)

    def filter(self, pod, nodes):
        return (node for node in nodes if node not in self.too_old)

    def refusals(self, pod, nodes):
        old = self.too_old.intersection(nodes)
        return [Refusal(Code.NODE_SELECTOR, "driver 550 or later", count=len(old))] if old else []


def register(monkeypatch, plugin):
    monkeypatch.setattr(registry, "PLUGINS", (*registry.PLUGINS, plugin))


def test_a_waiting_job_starts_when_a_label_that_a_filter_reads_changes(monkeypatch):
    register(monkeypatch, DriverVersion)
    site = stalls.Site(3)
    site.submit("train", stalls.pod_set("train", 1))
    assert not site.settle()
    site.engine.set_node(stalls.node(2, driver="560"))
    assert [each.admission.grants[0].nodes for each in site.settle()] == [("n2",)]


def test_a_gang_is_spread_and_the_next_job_is_told_why_it_waits(monkeypatch):
    register(monkeypatch, OnePodPerNode)
    given = [*jobs.nodes(3), jobs.flavor(), *jobs.queue(gpus=12), jobs.job("a", 3, 1), jobs.job("b", 1, 1)]
    report = bayplan.simulate(given, at="1s", objects=True)
    pods = [each for each in report.snapshots[0].objects if each["kind"] == "Pod"]
    assert Counter(pod["spec"]["nodeName"] for pod in pods) == {"n1": 1, "n2": 1, "n3": 1}
    first, second = report.jobs
    assert (first.state, second.state) == ("running", "waiting")
    assert "it has a pod" in second.reasons[0].message
