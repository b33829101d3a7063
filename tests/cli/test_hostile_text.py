"""What users wrote reaches the terminal as text, from every command that reads files."""

import json

import pytest
from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.objects.reports import write_report
from tests.cli.test_numa import admit
from tests.support import numa
from tests.support.scenes import flavor, job, node, pod, queue
from tests.support.yunikorn import config, leaf, task

HOSTILE = "[red]\x1b]0;x\x07\x9b2J\u202e\x7f\r[/]"


def hostile_objects():
    gated = job("gated")
    gated["metadata"]["uid"] = "1"  # as stored with no webhooks, which would refuse the gate
    gated["spec"]["suspend"] = True
    gated["metadata"]["annotations"]["kueue.x-k8s.io/admission-gated-by"] = HOSTILE
    return [
        node("n1", taints=[{"key": "k", "value": HOSTILE, "effect": "NoSchedule"}]),
        flavor(),
        *queue(admissionChecksStrategy={"admissionChecks": [{"name": HOSTILE}]}),
        config(leaf("a")),
        gated,
        job("picky", nodeSelector={HOSTILE: HOSTILE}),
        pod("lone", schedulingGates=[{"name": HOSTILE}]),
        task("app", user=HOSTILE),
        {"apiVersion": "v1", "kind": HOSTILE, "metadata": {"name": HOSTILE}},
    ]


def check(result):
    assert result.exit_code == 0, result.output
    assert all(character.isprintable() or character == "\n" for character in result.stdout + result.stderr)
    assert "[red]" in result.stdout  # it was shown, and not taken for markup


def invoke(arguments, objects):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return CliRunner().invoke(app, [*arguments, "-f", "-"], input=text, env={"COLUMNS": "300"}, catch_exceptions=False)


@pytest.mark.parametrize(
    "command",
    [
        *("simulate --all", "simulate -o json", "simulate --compare-without job/picky"),
        *(f"{name}{output}" for name in ("explain", "jobs", "queues") for output in ("", " -o json", " -o yaml")),
    ],
)
def test_objects(command):
    check(invoke(command.split(), hostile_objects()))


@pytest.mark.parametrize("output", ["table", "json"])
def test_numa_admit(tmp_path, output):
    check(admit(tmp_path, [numa.pod(2, name=HOSTILE)], "-o", output))


def test_numa_show():
    fleet = NumaCache()
    fleet.set_report(numa.empty_report())
    fleet.add("n", "seat", numa.shape(3, 1), HOSTILE)
    report = write_report(fleet.predicted_report("n"))
    check(invoke(["numa", "show"], [report | {"metadata": {"name": HOSTILE}}]))


def test_json_still_means_the_same():
    answer = json.loads(invoke(["explain", "-o", "json"], hostile_objects()).stdout)
    assert any(HOSTILE in reason["message"] for item in answer["items"] for reason in item["reasons"])
