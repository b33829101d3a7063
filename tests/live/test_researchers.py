"""A researcher's commands, under a token that has only the roles that bayplan ships for one."""

import json
import os
import subprocess

import pytest
import yaml
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.controllers.explain.report_types import NODE_REPORT, NODE_VIEWER, QUEUE_REPORT
from bayplan.frontends.kueue import labels
from bayplan.frontends.users import USER_INFO
from bayplan.install.crds import custom_resource_definitions
from bayplan.install.rights import installation
from bayplan.install.roles import roles
from bayplan.jobs import pod_marks
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.errors import InputError
from tests.support import jobs, yunikorn
from tests.support.controlplane import write_kubeconfig
from tests.support.scheduler import BAYPLAN
from tests.support.tenants import account, hushed

OTHER = "researchers-neighbour"
SCHEDULERS = ("bayplan", "yunikorn")


@pytest.fixture
def installed(site):
    names = {kind.name for kind in (QUEUE_REPORT, NODE_REPORT)}
    parts = [crd for crd in custom_resource_definitions() if crd["spec"]["names"]["kind"] in names]
    parts += [role for role in roles(Settings()) if role["metadata"]["name"] in ("bayplan-user", NODE_VIEWER)]
    both = installation(Settings(scheduler_names=SCHEDULERS, yunikorn_namespace=OTHER))
    parts += [each for each in both if each["metadata"]["name"] == "bayplan-yunikorn"]
    site.plane.api("POST", kinds.NAMESPACE.path(), {"metadata": {"name": OTHER}})
    manifests = json.dumps({"apiVersion": "v1", "kind": "List", "items": parts})
    site.plane.install_crds(manifests)
    yield
    site.scheduler.stop()
    for kind in (kinds.JOB, kinds.WORKLOAD, kinds.LOCAL_QUEUE, kinds.POD):
        site.plane.api("DELETE", kind.path(OTHER), {"propagationPolicy": "Background", "gracePeriodSeconds": 0})
    site.plane.kubectl("delete", "-f", "-", stdin=manifests)


class Researcher:
    def __init__(self, site, folder):
        self._site, self._subject = site, f"--serviceaccount={site.namespace}:ann"
        token = account(site.plane, site.namespace, "ann")
        self.kubeconfig = write_kubeconfig(folder / "ann", site.plane.cluster, {"token": token})
        config = yaml.safe_load(self.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = site.namespace
        self.kubeconfig.write_text(json.dumps(config))

    def bind(self, binding, role):
        self._site.plane.kubectl(
            "create", binding, "ann", f"--clusterrole={role}", self._subject, "-n", self._site.namespace
        )

    def __call__(self, command):
        """What it prints, or its error."""
        result = CliRunner().invoke(app, [*command.split(), "--kubeconfig", str(self.kubeconfig)])
        if result.exception and not isinstance(result.exception, InputError):
            raise result.exception
        assert "hush-" not in result.output
        return f"error: {result.exception}" if result.exception else result.stdout

    def items(self, command):
        return {each["name"]: each for each in json.loads(self(f"{command} -o json"))["items"]}


def member(name, group, total):
    made = jobs.pod(name, labels={labels.QUEUE: "team", pod_marks.GROUP: group})
    made["metadata"]["annotations"] = {pod_marks.TOTAL: str(total)}
    return made


@pytest.mark.usefixtures("installed")
def test_a_researchers_day(site, tmp_path):
    site.create(jobs.node("n1"), jobs.node("n2") | {"spec": {"unschedulable": True}}, jobs.flavor(), jobs.queue(gpus=4))
    site.plane.api("POST", kinds.LOCAL_QUEUE.path(OTHER), jobs.local_queue())
    for name in ("runs", "waits"):
        site.plane.api("POST", kinds.JOB.path(OTHER), hushed(OTHER, jobs.job(name, limit=3600, priority="high")))
    site.create(jobs.job_priority("high", 9))
    train = jobs.job("train", limit=600)
    train["metadata"]["annotations"] = {USER_INFO: '{"user": "ann"}'}
    task = jobs.pod("driver", gpus=9, schedulerName="yunikorn")
    yunikorn.marked(task["metadata"], "spark")
    site.create(train, jobs.job("huge", gpus=5), member("m0", "pair", 2), member("m1", "pair", 2), task)
    site.create(member("half", "unfinished", 2))
    ann = Researcher(site, tmp_path)
    assert "you may not list" in ann("jobs")
    ann.bind("rolebinding", "bayplan-user")
    site.until(lambda: "No jobs" in ann("jobs"))
    assert "NotSeen" in ann("explain job/train -o json")

    site.scheduler.start(jobs.settings(schedulerNames=SCHEDULERS, yunikornNamespace=OTHER))
    site.until(lambda: (row := ann.items("jobs").get("train")) and row["start"]["when"] == "at")
    rows = ann.items("jobs")
    assert {name: (row["kind"], row["state"]) for name, row in rows.items()} == {
        **dict.fromkeys(("train", "huge"), ("Job", "Pending")),
        **dict.fromkeys(("m0", "half"), ("Pod", "Pending")),
        "spark": ("Application", "Pending"),
    }
    assert (rows["train"]["positionInClusterQueue"], rows["train"]["positionInLocalQueue"]) == (1, 0)
    assert list(ann.items("jobs -u ann -t pending -q team")) == ["train"]
    told = " ".join(ann("explain job/train").split())
    assert "needs 4 GPUs of quota; ClusterQueue team has 0 free" in told
    assert "sooner free or add quota for 4 GPUs" in told
    assert "It should start at about" in told
    assert "of queue team" in told
    answers = ann.items("explain")
    assert {name: each["verdict"] for name, each in answers.items()} == {
        **dict.fromkeys(("train", "half"), "not now"),
        **dict.fromkeys(("huge", "m0", "driver"), "never"),
    }
    assert ann.items("explain pod/m1") == {"m0": answers["m0"]}
    assert "team 4 1 a nvidia.com/gpu 4 4 0" in " ".join(ann("queues -q team").split())
    assert rows["spark"]["localQueue"] in ann.items("queues")
    assert "you may not" in ann(f"jobs -n {OTHER}")
    assert "hush-" not in json.dumps(site.plane.api("GET", QUEUE_REPORT.path(site.namespace)))

    assert f"you lack the role {NODE_VIEWER}" in ann("nodes")
    ann.bind("clusterrolebinding", NODE_VIEWER)
    try:
        site.until(lambda: "Cordoned" in ann("nodes"))
        assert {name: row["freeGpus"] for name, row in ann.items("nodes").items()} == {"n1": 0, "n2": 4}
        as_admin = CliRunner().invoke(app, ["nodes", "--kubeconfig", str(site.plane.kubeconfig)])
        assert (as_admin.stdout, "reported" in as_admin.stderr) == (ann("nodes"), False)
    finally:
        site.plane.api("DELETE", kinds.CLUSTER_ROLE_BINDING.path(name="ann"))

    command = [BAYPLAN, "jobs", "--watch", "-u", "ann", "-o", "json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"KUBECONFIG": str(ann.kubeconfig)}
    ) as watch:
        try:
            states = (json.loads(line)["items"][0]["state"] for line in watch.stdout)
            assert next(states) == "Pending"
            assert ann("hold job/train") == "job/train held\n"
            assert "Held" in states
        finally:
            watch.kill()
    assert "you may not patch pod/m0" in ann("hold pod/m1")
    assert ann.items("explain job/train")["train"]["reasons"][0]["code"] == "JobHeld"
    site.plane.api("DELETE", kinds.JOB.path(OTHER), {"propagationPolicy": "Background"})
    site.create(jobs.job("later"))
    site.until_running("later", 1)
    assert ann.items("explain job/later")["later"]["verdict"] == "running"
    assert ann(f"release jobs -l {labels.TIME_LIMIT}") == "job/train released\n"
    site.finish("later")
    site.until_running("train", 1)
