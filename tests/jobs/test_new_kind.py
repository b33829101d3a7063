"""One file and one line of registration make a kind of job. Tables are built at import, so each case is a process."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from tests.jobs.render_job import RENDER_JOB
from tests.support import jobs
from tests.support.job_kinds import manifest, template

WITH_RENDER_JOB = """
from bayplan.jobs.kinds import register
register("tests.jobs.render_job")
from bayplan.cli.main import main
main()
"""
CONFIGURATION = {
    "apiVersion": "config.kueue.x-k8s.io/v1beta2",
    "kind": "Configuration",
    "integrations": {"frameworks": ["example.com/renderjob"]},
}


def bayplan(*arguments):
    command = [sys.executable, "-c", WITH_RENDER_JOB, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def saved(path, *objects):
    path.write_text("\n---\n".join(map(json.dumps, objects)))
    return path


def render_job(name, frames):
    return manifest(RENDER_JOB, name, {"paused": True, "frames": frames, "renderer": template()}, run_for="1m")


def test_it_is_queued_run_and_explained(tmp_path):
    cluster = [*jobs.nodes(1), jobs.flavor(), *jobs.queue(gpus=100)]
    given = saved(tmp_path / "all.yaml", *cluster, render_job("a", 3), render_job("b", 3), render_job("huge", 50))
    printed = json.loads(bayplan("simulate", "-f", given, "--at", "90s", "-o", "json"))["items"]
    done, running, huge = (each for each in printed if each["kind"] == "RenderJob")
    assert [each["type"] for each in done["status"]["conditions"]] == ["Succeeded"]
    assert (running["spec"]["paused"], running["status"]["rendering"]) == (False, 3)
    assert huge["spec"]["paused"]
    assert "render 4 frames at a time" in bayplan("explain", "rj/huge", "-f", given, "-o", "json")


def test_it_has_rights_and_webhooks_under_its_framework_name(tmp_path):
    config = saved(tmp_path / "config.yaml", CONFIGURATION)
    install = list(yaml.load_all(bayplan("manifests", "--config", config), yaml.CSafeLoader))

    def rules(kind, holders):
        found = (rule for each in install if each["kind"] == kind for one in holders(each) for rule in one["rules"])
        return [rule for rule in found if "renderjobs" in rule.get("resources", ())]

    roles = rules("ClusterRole", lambda role: [role] if role["metadata"]["name"] == "bayplan" else [])
    assert {"list", "watch", "patch"} <= {verb for rule in roles for verb in rule["verbs"]}
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert {tuple(rule["apiGroups"]) for rule in rules(kind, lambda each: each["webhooks"])} == {("example.com",)}
