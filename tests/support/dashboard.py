"""A small cluster that has something of everything that the dashboard shows, and ways to ask the dashboard."""

import asyncio
import json
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from bayplan.api import survey
from bayplan.cli.options import moment_of
from bayplan.model.settings import Settings
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.sim.survey import Survey
from bayplan.web.access import Sight
from bayplan.web.dashboard.board import VIEWS, Board
from bayplan.web.dashboard.routes import Dashboard
from tests.support import claims, hami, numa, pod_groups, scenes, volcano
from tests.support.controlplane import free_port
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


def shared_cards():
    """A controller whose nodes have DRA's shareable cards, a MIG card, and HAMi's cards of which one is unhealthy."""

    def claiming(namespace, name, template, pods=1, on="dra"):
        return within(namespace, scenes.job(name, 0, pods, on=on, resourceClaims=claims.claiming(template), limit=3600))

    templates = claims.share_template("10Gi"), claims.share_template("40Gi"), claims.partition_template(20)
    objects = [
        *(scenes.flavor(), claims.device_class(), *team("ml", 8), *team("bio", 8)),
        *(within(namespace, each) for each in templates for namespace in ("ml", "bio")),
        *(scenes.node("dra", 0, **{"nvidia.com/gpu.product": "A100"}), claims.shared_cards("dra", 2)),
        *(scenes.node("mig", 0, **{"nvidia.com/gpu.product": "A100"}), claims.partitioned_card("mig")),
        hami.registered(scenes.node("hami"), [{}, {}, {"health": False}]),
        *(claiming("ml", "whole", "40gi"), claiming("ml", "half", "mig-20", on="mig")),
        *(claiming("ml", "notebook", "10gi"), claiming("bio", "fold", "10gi", 2), claiming("bio", "late", "10gi", 6)),
        within("bio", hami.sharing(scenes.job("serve", on="hami"), memory=4000)),
    ]
    return stopped(objects, 60, device_resources={"gpu": scenes.GPU})


def other_front_ends():
    """A controller with Volcano's queues and Jobs, and a PodGroup. One of each waits."""
    objects = [
        *(scenes.node("n"), volcano.queue("lab", capability=6), volcano.queue("a.b", parent="lab", deserved=2)),
        *(volcano.job("first", 6, queue="a.b"), volcano.job("second", 2, queue="a.b", at=1)),
        *(pod_groups.pod_group("gang", 2), *pod_groups.members("gang", 2, 2, at=2)),
    ]
    return stopped(objects, 60)


def stopped(objects, at, **settings):
    """The controller of a simulation that has run for `at` seconds, or with None of a dump."""
    return Survey(scenes.scenario(objects), Settings(**settings), at=at and at * 1000).controller


def example():
    """The controller behind `bayplan dashboard --example`."""
    return survey((), True, None, None, None, moment_of(None, True))[0].controller


class OneNamespace(Sight):
    def __init__(self, namespace):
        super().__init__(everything=False)
        self._namespace = namespace

    async def namespaces(self, candidates):
        return frozenset(candidates) & {self._namespace}


def ask(controller, view, tenant=None, **given):
    """One answer of the API, with its forecast. A `tenant` may see only the namespace of that name."""

    async def answer():
        board, query = Board(controller, None), VIEWS[view].read({key: str(value) for key, value in given.items()})
        sight = OneNamespace(tenant) if tenant else Sight(everything=True)
        while True:
            page = json.loads(await board.answer(view, query, sight))
            if page.get("forecastTime", True):
                return page
            await asyncio.sleep(0.01)

    with ThreadPoolExecutor(1) as pool:  # Playwright may have this thread's event loop
        return pool.submit(asyncio.run, answer()).result()


@contextmanager
def served(controller, history=None):
    """Serves a controller that has stopped from a thread, which costs less than a process. Gives the origin."""
    port, listening = free_port(), Future()

    async def serve():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        with suppress(asyncio.CancelledError):
            await Dashboard(controller, None, history).serve(
                ("127.0.0.1", port), None, lambda: listening.set_result((loop, task))
            )

    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, serve()).add_done_callback(lambda _: listening.cancel())
        loop, task = listening.result()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            loop.call_soon_threadsafe(task.cancel)
