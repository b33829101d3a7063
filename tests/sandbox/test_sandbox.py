"""A newcomer's session, from the lines that the command prints."""

import http.client
import json
import os
import re
import signal
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from tests.sandbox.command import Command
from tests.support import jobs
from tests.support.scheduler import BAYPLAN

_LOOPBACK = "0100007F"


class Session:
    def __init__(self, command):
        self.command = command
        command.until(lambda: "Ctrl-C" in command.output)
        self.said = dict(re.findall(r"^  (dashboard|kubeconfig|kubectl) {2,}(\S+)$", command.output, re.MULTILINE))
        self.lines = re.findall(r"^  ((?:\.|kubectl|bayplan) \S.*)$", command.output, re.MULTILINE)

    def shell(self, line, stdin=None):
        script = f"{self.lines[0]} && {line}"
        done = subprocess.run(["sh", "-c", script], env=self.command.env, input=stdin, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def items(self, what):
        return json.loads(self.shell(f"kubectl get {what} -o json"))["items"]

    def until_phases(self, job, *phases):
        def found():
            return tuple(pod["status"]["phase"] for pod in self.items(f"pods -A -l job-name={job}"))

        self.command.until(lambda: found() == phases)

    def submit(self, name, run_for, priority):
        """Eight GPUs, which is one node's, in a queue that has that many of its own."""
        job = jobs.job(name, 1, 8, "gpus", priority=priority)
        job["metadata"] |= {"namespace": "language", "annotations": {"bayplan.dev/run-for": run_for}}
        job["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "a100-6"}
        self.shell("kubectl create -f -", json.dumps(job))


def get(connection, path):
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def listeners(pids):
    """The addresses of their TCP listeners and UDP sockets, as /proc spells them."""
    # Unlike readlink, this does not mind a descriptor that has just been closed.
    sockets = {Path(os.path.realpath(fd)).name for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    for table in ("tcp", "tcp6", "udp", "udp6"):
        path = Path("/proc/net", table)
        for row in map(str.split, path.read_text().splitlines()[1:] if path.exists() else ()):
            if f"socket:[{row[9]}]" in sockets and not int(row[2].replace(":", ""), 16):  # it has no peer
                yield row[1]


def test_a_session_from_the_first_job_to_the_death_of_a_part(tmp_path):
    """One test, since a start takes most of the time. It is started as kubectl starts a plugin."""
    with Command(tmp_path, "--nodes=8", "--taint-gpus", command=BAYPLAN.with_name("kubectl-bayplan")) as command:
        session = Session(command)
        _, first_job, look, busy_day, explain = session.lines
        session.shell(first_job)
        closed_to_others(session)
        an_urgent_job_preempts(session)
        session.until_phases("hello", "Succeeded", "Succeeded")
        assert "job-hello" in session.shell(look)
        only_pods_with_gpus_get_past_the_taint(session)
        session.shell(busy_day)
        command.until(lambda: "one-big-node" in session.shell(explain))
        the_plugin_works(session)
        assert "after: 10s" in session.shell("kubectl -n bayplan-system get configmap bayplan -o yaml")

        children = command.children()
        (etcd,) = (pid for pid, line in children.items() if "--listen-client-urls" in line)
        os.kill(etcd, signal.SIGKILL)
        assert command.until_nothing_is_left(children) == 1
        assert "error: etcd was killed by signal 9" in command.output


def closed_to_others(session):
    kubeconfig, dashboard = Path(session.said["kubeconfig"]), urlsplit(session.said["dashboard"])
    assert kubeconfig.parent.stat().st_mode & 0o077 == 0
    assert get(http.client.HTTPConnection(dashboard.netloc), "/")[0] == 200

    # Only the API server, the webhooks and the dashboard: etcd has no port at all.
    pids, found = [session.command.process.pid, *session.command.children()], set()
    session.command.until(lambda: found.update(listeners(pids)) or len(found) >= 3)  # a busy table is read in pieces
    assert [address.split(":")[0] for address in found] == [_LOOPBACK] * 3

    cluster = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    assert get(http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, context=tls), "/version")[0] == 401


def only_pods_with_gpus_get_past_the_taint(session):
    session.shell("kubectl run web --image=nginx --labels=job-name=web,kueue.x-k8s.io/queue-name=user-queue")
    session.until_phases("web", "Running")
    found = {
        (pod["spec"]["nodeName"].rpartition("-")[0], jobs.GPU in [each["key"] for each in pod["spec"]["tolerations"]])
        for pod in session.items("pods")
    }
    assert found == {("a100", True), ("no-gpu", False)}


def the_plugin_works(session):
    listed = json.loads(session.shell("kubectl bayplan -n vision --context=bayplan-sandbox jobs -o json"))["items"]
    assert {job["namespace"] for job in listed} == {"vision"}
    assert session.shell("kubectl __complete bayplan -n vision ex").split()[0] == "explain"
    assert session.shell("kubectl bayplan jobs --help").startswith("Usage: kubectl bayplan jobs")


def an_urgent_job_preempts(session):
    def holders():
        return session.shell("kubectl get noderesourcetopology a100-6 -o json | bayplan numa show -f -")

    session.submit("patient", "1h", "spare-time")
    session.until_phases("patient", "Running")
    session.command.until(lambda: "language/patient-" in holders())
    session.submit("hasty", "0s", "urgent")
    session.until_phases("hasty", "Succeeded")
    session.shell("kubectl delete job -n language patient")
    session.until_phases("patient")
    session.command.until(lambda: "language/patient-" not in holders())
