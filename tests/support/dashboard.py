"""A small cluster that has something of everything that the dashboard shows."""

from bayplan.plugins.numa.objects.reports import write_report
from tests.support import numa, scenes
from tests.support.queues import manifest

AT = 1200  # seconds


def within(namespace, body):
    return body | {"metadata": body["metadata"] | {"namespace": namespace}}


def team(name, gpus, **spec):
    queue, local_queue = scenes.queue(name, gpus, **spec)
    local_queue["metadata"]["name"] = "team"
    return [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, queue, within(name, local_queue)]


def campus():
    """At `AT`, bio has borrowed, and holds n1 and half of n2. All three nodes are held for ml/large, from 3600 s."""
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": scenes.HOST}]
    return [
        manifest("Topology", name="racks", levels=levels),
        manifest("ResourceFlavor", name="any", nodeLabels={"pool": "a"}, topologyName="racks"),
        scenes.node("n1", 4, 16, pool="a", rack="rack-9"),
        scenes.node("n2", 4, 16, pool="a", rack="rack-9"),
        scenes.node("n3", 4, 16, pool="a", rack="rack-10"),
        write_report(numa.empty_report(numa.config("best-effort"), "n2")),
        *team("ml", 12, cohortName="lab"),
        *team("bio", 4, cohortName="lab"),
        within("bio", scenes.job("fold", 4, runs=3600, limit=3600, on="n1")),
        within("bio", scenes.job("dock", 2, runs=3600, limit=3600, on="n2")),
        within("ml", scenes.job("done", 1, runs=60, limit=600, on="n3")),
        within("ml", scenes.job("large", 4, 3, at=100, limit=1800)),
        within("bio", scenes.job("late", 1, at=1000, limit=7200)),
        within("ml", scenes.job("wide", 5, at=1100)),
    ]
