"""An admin rehearses on a dump of a cluster that Kueue ran, long ago."""

import json
import signal
from uuid import NAMESPACE_DNS, uuid5

import pytest
from typer.testing import CliRunner

import bayplan
from bayplan.cli.main import app
from bayplan.objects import kinds
from bayplan.objects.bodies import holds, manifest
from bayplan.objects.errors import InputError
from bayplan.sandbox.dump import Dump
from tests.sandbox.command import Command
from tests.sandbox.test_sandbox import Session
from tests.support import claims, hami, jobs


def saved(path, objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return str(path)


def stored(objects):
    """What a cluster holds a minute after these were submitted, with uids as an API server makes them."""
    items = bayplan.simulate(objects, at="1m", objects=True).snapshots[0].objects
    text = json.dumps(items)
    for uid in (each["metadata"]["uid"] for each in items):
        text = text.replace(uid, str(uuid5(NAMESPACE_DNS, uid)))
    return json.loads(text)


def test_running_work_keeps_its_place_and_the_configuration_counts(tmp_path):
    work = [jobs.job("runs", 2, 4), jobs.job("waits", 1, 4)]
    for each in work:
        each["spec"]["template"]["spec"]["containers"][0]["command"] = ["sleep", "1"]
    cluster = stored([*jobs.nodes(3), jobs.flavor(), *jobs.queue(gpus=8), *work])
    placed = {each["metadata"]["name"]: each["spec"]["nodeName"] for each in cluster if each["kind"] == "Pod"}
    strays = [manifest(kinds.SECRET, "worker", "default"), manifest(kinds.COHORT, "bad", spec={"parentName": 3})]
    unlabelled = jobs.job("new", 1, 4)
    unlabelled["metadata"]["labels"], unlabelled["spec"]["suspend"] = {}, False
    config = jobs.kueue_configuration(manageJobsWithoutQueueName=True, metrics={}, namespace="kueue-system")
    files = ["-f", saved(tmp_path / "dump.json", [*cluster, *strays]), "-f", saved(tmp_path / "new.json", [unlabelled])]

    with Command(tmp_path, *files, "--config", saved(tmp_path / "config.json", [config])) as command:
        session = Session(command)
        for said in ("has its own namespace, metrics", "does not read them: 1 Secret", "Cohort bad: left out: "):
            assert said in command.output
        assert "status is left out" not in command.output
        assert "waits" in session.shell("bayplan explain")
        assert {each["metadata"]["name"]: each["spec"]["suspend"] for each in session.items("jobs")} == {
            "runs": False,
            "waits": True,
            "new": True,
        }

        what_if = 'bayplan simulate --kubeconfig "$KUBECONFIG" --at 1m -f - 2>&1'
        assert "nodes from 12 to 16, quota 8" in session.shell(what_if, json.dumps(jobs.node("bought")))

        session.shell("kubectl apply --server-side --force-conflicts -f -", json.dumps(jobs.cluster_queue(gpus=12)))
        session.until_phases("waits", "Running")
        pods = [each for each in session.items("pods") if each["metadata"]["name"].startswith("runs")]
        assert {each["metadata"]["name"]: each["spec"]["nodeName"] for each in pods} == placed
        assert {each["status"]["phase"] for each in pods} == {"Running"}
        assert [holds(each, "Admitted") for each in session.items("workloads")] == [
            False,
            True,
            True,
        ]  # new, runs, waits

        session.shell("kubectl delete job runs")  # its pods and its Workload know their owner's new uid
        command.until(lambda: len(session.items("workloads,pods")) == 3)

        # The second pod is bound only once the stand-in for HAMi's device plugin has released the lock.
        gang = hami.sharing(jobs.job("shares", 2), percent=50)
        gang["spec"]["template"]["spec"]["tolerations"] = [{"operator": "Exists"}]
        shared = [hami.registered(jobs.node("shared"), 1), gang]
        session.shell(f"kubectl create -f {saved(tmp_path / 'shared.json', shared)}")
        session.until_phases("shares", "Running", "Running")
        bound = session.items("pods -l job-name=shares")
        assert [each["metadata"]["annotations"][hami.PHASE] for each in bound] == ["success"] * 2

        session.shell("kubectl create -f -", json.dumps(claims.shared_cards("bought", 1)))
        assert session.items("resourceslices")[0]["spec"]["devices"][0]["allowMultipleAllocations"]
        children = command.children()
        command.process.send_signal(signal.SIGINT)
        assert command.until_nothing_is_left(children) == 0


def test_what_a_dump_lacks_is_added(tmp_path):
    cluster = stored([jobs.flavor(), *jobs.queue(gpus=8), jobs.job_priority("low", 7), jobs.job("a", priority="low")])
    dump = Dump([saved(tmp_path / "dump.json", [e for e in cluster if e["kind"] != "WorkloadPriorityClass"])])
    (node,), (priority,) = dump.bodies(kinds.NODE), dump.bodies(kinds.WORKLOAD_PRIORITY_CLASS)
    assert node["metadata"]["labels"].items() >= jobs.flavor()["spec"]["nodeLabels"].items()
    assert node["status"]["allocatable"]["nvidia.com/gpu"] == "8"
    assert (priority["metadata"]["name"], priority["value"]) == ("low", 7)
    assert "quota alone decides" in dump.notes[0]


def test_mistakes_are_named_before_anything_starts(tmp_path):
    secrets = saved(tmp_path / "secrets.json", [manifest(kinds.SECRET, "a", "default")])
    misspelt = saved(tmp_path / "config.json", [jobs.settings(placment="Pack")])
    for flags, said in (
        (["-f", secrets], "no object that bayplan reads"),
        (["-f", secrets, "--nodes=2"], "do not go with -f"),
        (["--config", misspelt], "did you mean placement"),
    ):
        with pytest.raises(InputError, match=said):
            CliRunner().invoke(app, ["sandbox", *flags], catch_exceptions=False)
