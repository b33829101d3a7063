"""The test plays Cluster Autoscaler."""

import asyncio
import json
from contextlib import closing
from copy import deepcopy
from http.client import HTTPSConnection

import pytest

from bayplan.controllers.autoscaling.marks import KEEPERS, KEPT, NOT_GROWN
from bayplan.controllers.autoscaling.placeholder_pods import placeholder
from bayplan.kube.client import connect
from bayplan.migrate.cluster import Cluster
from bayplan.migrate.removal.changes import Changes
from bayplan.migrate.removal.command import let_nodes_go
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.pod_facts import read_pod
from tests.support import autoscalers, jobs, scenes
from tests.support.controlplane import wait_until
from tests.support.scheduler import condition

HOME = "bayplan-system"


@pytest.fixture
def autoscaled(site):
    path = kinds.CONFIG_MAP.path("kube-system")
    name = site.plane.api("POST", path, autoscalers.status())["metadata"]["name"]
    yield site
    site.plane.api("DELETE", f"{path}/{name}")


def notes(site, kind, name):
    return site.get(kind, name)["metadata"].get("annotations", {})


def test_a_declined_job_gives_back_its_quota_and_its_node_and_stays_so_after_a_restart(autoscaled):
    site = autoscaled
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("train", 2))
    site.scheduler.start()
    site.until(lambda: len(autoscalers.unschedulable(site.pods("train"))) == 2 and KEPT in notes(site, "Node", "n1"))
    site.create(autoscalers.answer(site.pods("train")[0]))
    assert "max node group size reached" in site.until_waiting("train", "PoolDidNotGrow")
    site.until(lambda: not notes(site, "Node", "n1") and NOT_GROWN in notes(site, "ResourceFlavor", "a"))
    site.scheduler.stop()
    site.create(jobs.job("next", 3))
    site.scheduler.start()
    site.until_waiting("next", "PoolDidNotGrow")
    assert condition(site.workload("train"), "Evicted")["reason"] == "NodesNotProvisioned"
    site.create(jobs.node("n2"))
    assert site.until_running("train", 2) == ["n1", "n2"]


def a_placeholder():
    zones = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}
    affinity = scenes.together("p", scenes.HOST, "podAntiAffinity")
    affinity["nodeAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": zones}
    tolerations = [{"operator": "Exists"}, {"key": "pool", "value": "a", "effect": "NoSchedule"}]
    real = read_pod(json.dumps(scenes.pod("p", affinity=affinity, tolerations=tolerations)).encode())
    return placeholder("placeholder-a-0", "a", "team/job", real.pod, Settings())


def as_scheduler(plane):
    """Gives what the API server says to the scheduler's own account in a dry run, or nothing if it allows it."""
    path = f"{kinds.ACCOUNT.path(HOME, 'bayplan')}/token"
    token = plane.api("POST", path, {"spec": {}})["status"]["token"]

    def refusal(method, path, body):
        sort = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": sort}
        with closing(HTTPSConnection("127.0.0.1", plane.port, context=plane._tls)) as connection:
            connection.request(method, f"{path}?dryRun=All", json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.read().decode() if reply.status >= 400 else ""

    return refusal


def test_the_scheduler_may_create_only_placeholders_and_change_only_its_own_annotations(site):
    good, refusal, pods = a_placeholder(), as_scheduler(site.plane), kinds.POD.path(HOME)
    container = good["spec"]["containers"][0]
    changes = [
        {"nodeName": "n1"},
        {"hostPID": True},
        {"serviceAccountName": "bayplan"},
        {"automountServiceAccountToken": True},
        {"schedulerName": "default-scheduler"},
        {"volumes": [{"name": "host", "emptyDir": {}}]},
        {"initContainers": [container | {"name": "first"}]},
        {"containers": [container | {"image": "busybox"}]},
        {"containers": [container | {"command": ["true"]}]},
        {"containers": [container | {"securityContext": {"allowPrivilegeEscalation": True}}]},
        {
            "containers": [
                container | {"securityContext": container["securityContext"] | {"capabilities": {"add": ["CHOWN"]}}}
            ]
        },
    ]
    bad = [good | {"spec": good["spec"] | change} for change in changes]
    bad.append(good | {"metadata": {"name": "other", "namespace": HOME}})
    wait_until(lambda: "only placeholder" in refusal("POST", pods, bad[0]), "the policy")
    assert refusal("POST", pods, good) == ""
    assert [body for body in bad if "only placeholder" not in refusal("POST", pods, body)] == []
    elsewhere = deepcopy(good)
    elsewhere["metadata"]["namespace"] = site.namespace
    assert "cannot create" in refusal("POST", site.path("Pod"), elsewhere)

    site.create(jobs.nodes(1), jobs.flavor())
    for path, key in ((site.path("Node", "n1"), KEEPERS[0]), (site.path("ResourceFlavor", "a"), NOT_GROWN)):
        assert refusal("PATCH", path, {"metadata": {"annotations": {key: "true"}}}) == ""
        for field in ("annotations", "labels"):
            assert "may change only" in refusal("PATCH", path, {"metadata": {field: {"other": "true"}}})
    assert "may change only" in refusal("PATCH", site.path("Node", "n1"), {"spec": {"unschedulable": True}})


def test_uninstall_takes_placeholders_and_its_own_marks_away(site):
    marked = jobs.node("n1")
    marked["metadata"]["annotations"] = dict.fromkeys(KEEPERS, "true") | {KEPT: KEEPERS[1]}
    flavor = jobs.flavor()
    flavor["metadata"]["annotations"] = {NOT_GROWN: "{}"}
    site.create(marked, flavor)
    site.plane.api("POST", kinds.POD.path(HOME), a_placeholder())

    async def remove():
        async with connect(site.plane.kubeconfig) as client:
            await let_nodes_go(Changes(Cluster(client), print, real=True), Settings())

    asyncio.run(remove())
    assert (notes(site, "Node", "n1"), notes(site, "ResourceFlavor", "a")) == ({KEEPERS[0]: "true"}, {})
    assert site.plane.api("GET", kinds.POD.path(HOME))["items"] == []
