"""`simulate` and `explain`, as a user runs them."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bayplan.api import EXAMPLE
from bayplan.cli.main import app
from tests.support.proxy import Proxy
from tests.support.scenes import flavor, job, node, pod, priorities, queue

BAYPLAN = Path(sys.executable).with_name("bayplan")
INPUT = [node("n1"), flavor(), *queue(), job("a", 8, runs=60), job("b", 8, runs=60), job("vast", 9)]


def listed(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def run(*arguments, given=None):
    data = listed(given) if isinstance(given, list) else given
    arguments = [*map(str, arguments), *(["-f", "-"] if data else [])]
    result = CliRunner().invoke(app, arguments, input=data, env={"COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def words(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_the_summary():
    said = words(run("simulate", given=INPUT).stdout)
    assert said.startswith("3 jobs on 1 node over 2m: 2 finished, 1 can never start. Mean use of the nodes: 100% of 8")
    assert "team 3 2 0s 1m 1m 1m 0" in said
    assert "default/vast: can never start - flavor any: needs 9 GPUs on one node" in said
    assert "To fix: add a node with 9 GPUs" in said


@pytest.mark.slow
def test_many_queues_with_long_names_fit_a_screen_or_two():
    names = [f"department-of-applied-and-theoretical-things-{n}" for n in range(40)]
    objects = [flavor(), *(body for name in names for body in queue(name, 1))]
    objects += [job(f"j{n}-{size}", size, queue=name, runs=9) for n, name in enumerate(names) for size in (1, 2)]
    lines = run("simulate", given=objects).stdout.splitlines()
    assert len(lines) < 130 and max(map(len, lines)) <= 80
    assert "These are the 12 of 40 queues that fared worst; --all shows the rest." in lines
    assert "quota alone decides" in words(" ".join(lines))


def test_json_has_a_line_for_each_time_in_the_order_given():
    result = run("simulate", "-o", "json", "--at", "5m", "--at", "0", given=[flavor(), *queue(), job("a", runs=60)])
    lines = [json.loads(line)["items"] for line in result.stdout.splitlines()]
    phases = [[body["status"]["phase"] for body in items if body["kind"] == "Pod"] for items in lines]
    assert phases == [["Succeeded"], ["Running"]]
    assert result.stderr == "note: the input has no Node, so quota alone decides\n"


def test_a_comparison_and_its_page(tmp_path):
    (more := tmp_path / "more.json").write_text(listed([node("n2")]))
    odd = pod("odd", nodeSelector={"<b>zone": "\x1b[2J"})
    secret = {"apiVersion": "v1", "kind": "<script>", "metadata": {"name": "x"}}
    result = run("simulate", "--compare", more, "--html", tmp_path / "page.html", given=[*INPUT, odd, secret])
    assert "longest wait 1m 0s -1m" in words(result.stdout)
    assert "\x1b" not in result.stdout and result.stderr.count("skipped") == 1
    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page and "&lt;script&gt;" in page and "&lt;b&gt;zone" in page
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", page)


def test_explaining_the_example():
    said = words(run("explain", "--example", "job", "one-big-node", "-n", "vision").stdout)
    assert "one-big-node, in queue gpus: never nodes flavor a100: needs 16 GPUs on one node" in said
    assert "to fix add a node with 16 GPUs, or ask for less per pod start It can never start" in said


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode(), id="as printed"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="CRLF with a BOM"),
        pytest.param(lambda text: text.encode("utf-16"), id="redirected by PowerShell"),
        pytest.param(lambda text: text.replace("---\n", "--- # next\n\n---\n").encode(), id="empty documents"),
    ],
)
@pytest.mark.slow
def test_the_example_saved_in_other_ways(save):
    assert run("example").stdout == EXAMPLE.read_text()
    answer = json.loads(run("explain", "-o", "json", given=save(EXAMPLE.read_text())).stdout)["items"]
    assert len(answer) == 30
    assert [item["name"] for item in answer if item["verdict"] == "never"] == ["one-big-node"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["simulate", "-f", "absent.yaml"], "absent.yaml: No such file or directory"),
        (["simulate", "--example", "--at", "5"], "--at: '5' is not a duration"),
        (["simulate", "--example", "--compare-without", "node/n9"], "the input has no such object"),
        (["explain"], "give -f PATH or --example"),
    ],
)
def test_bad_input_exits_with_2(arguments, said, tmp_path):
    env = {"KUBECONFIG": str(tmp_path / "none"), "HOME": str(tmp_path)}
    result = subprocess.run([BAYPLAN, *arguments], capture_output=True, text=True, cwd=tmp_path, env=env)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_closed_pipe_ends_it_quietly(output):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([BAYPLAN, "explain", "--example", "-o", output], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""


def test_a_terminal_shows_progress_and_ctrl_c_ends_it_quietly():
    screen, terminal = pty.openpty()
    command = [BAYPLAN, "simulate", "-f", "-"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    options = {"stdin": subprocess.PIPE, "stderr": terminal, "env": {"TERM": "xterm"}, "preexec_fn": heed}
    with subprocess.Popen(command, **options) as process:
        os.close(terminal)
        shown = b""
        while b"reading the input" not in shown:
            shown += os.read(screen, 4096)
        process.stdin.write(b"# more than a pipe holds, so this returns once the input is being read\n" * 2000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        process.stdin.close()  # Ctrl-C ends a pipeline's writer too
        with suppress(OSError):  # how a terminal says that its other end is closed
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert process.returncode == 130
    assert b"Traceback" not in shown


def test_a_cluster_is_only_read(fresh_control_plane, tmp_path):
    plane = fresh_control_plane
    plane.install_crds(run("manifests", "--crds").stdout)
    team = queue(preemption={"withinClusterQueue": "LowerPriority"})
    objects = [node("n1"), flavor(), *team, *priorities(5), job("vast", 9), pod("old", 6, nodeName="n1")]
    plane.kubectl("create", "-f", "-", stdin=listed(objects))
    plane.api("PATCH", "/api/v1/nodes/n1", {"spec": {"taints": None}})
    (config := tmp_path / "config.json").write_text(
        json.dumps({"apiVersion": "bayplan.dev/v1alpha1", "kind": "Settings", "preemption": {"evictForeignPods": True}})
    )
    with Proxy(plane) as proxy:
        live = ("--kubeconfig", proxy.kubeconfig, "--config", config)
        everything = json.loads(run("explain", *live, "-o", "json").stdout)["items"]
        asked = json.loads(run("explain", *live, "-o", "json", given=[pod("new", 8, priority=5)]).stdout)["items"]
        summary = run("simulate", *live, given=[job("fits", 2, runs=60)]).stdout
        assert proxy.writes == []
    assert [(item["name"], item["verdict"]) for item in everything] == [("vast", "never")]
    assert [(item["name"], item["start"]["evicts"]) for item in asked] == [("new", ["default/old"])]
    assert words(summary).startswith("3 jobs on 1 node over 1m: 1 finished, 1 still running, 1 can never start.")
