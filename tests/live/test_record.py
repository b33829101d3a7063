"""`bayplan record` on a real API server, under its own role."""

import csv
import json
import sqlite3
import subprocess
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import datetime

import pytest

import bayplan
from bayplan.history.past import Period
from bayplan.history.usage import read_usage
from bayplan.install.recorder import RECORDER, recorder_role
from bayplan.objects.errors import InputError
from tests.support import jobs
from tests.support.controlplane import wait_until, write_kubeconfig
from tests.support.postgres import PASSWORD, postgres
from tests.support.proxy import Proxy
from tests.support.scheduler import BAYPLAN, condition, holds

RBAC = "/apis/rbac.authorization.k8s.io/v1"
USER_INFO = "yunikorn.apache.org/user.info"


class Recorder:
    def __init__(self, kubeconfig, location, log):
        self.location, self._log, self.process = str(location), log, None
        self._command = [BAYPLAN, "record", "--kubeconfig", kubeconfig, "--db", self.location]

    def start(self):
        self._starts = self.output.count('"recording"')
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def until_recording(self):
        self.until(lambda: self.output.count('"recording"') > self._starts)

    def until(self, predicate, what=""):
        def attempt():
            assert self.process.poll() is None, self.output
            with suppress(InputError):
                return predicate()

        wait_until(attempt, lambda: f"{what and what()}\n{self.output}", interval=0.2)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def output(self):
        return self._log.read_text() if self._log.exists() else ""

    def usage(self, by="queue"):
        return read_usage(self.location, by, Period())


@pytest.fixture
def recorders(site, tmp_path):
    """Makes recorders whose account has only the role that `manifests --recorder` prints."""
    api, accounts = site.plane.api, f"/api/v1/namespaces/{site.namespace}/serviceaccounts"
    api("POST", accounts, {"metadata": {"name": "recorder"}})
    token = api("POST", f"{accounts}/recorder/token", {"spec": {}})["status"]["token"]
    binding = {
        "metadata": {"name": RECORDER},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": RECORDER},
        "subjects": [{"kind": "ServiceAccount", "name": "recorder", "namespace": site.namespace}],
    }
    with ExitStack() as stack:
        for plural, body in (("clusterroles", recorder_role()), ("clusterrolebindings", binding)):
            api("POST", f"{RBAC}/{plural}", body)
            stack.callback(api, "DELETE", f"{RBAC}/{plural}/{RECORDER}")
        proxy = stack.enter_context(Proxy(site.plane))
        kubeconfig = write_kubeconfig(tmp_path / "recorder", proxy.cluster, {"token": token})
        made = []

        def make(location):
            made.append(Recorder(kubeconfig, location, tmp_path / f"recorder-{len(made)}.log"))
            stack.callback(made[-1].kill)
            made[-1].start()
            return made[-1]

        make.proxy = proxy
        yield make
        assert {request.method for request in proxy.requests} == {"GET"}


def seconds(workload, kind):
    return datetime.fromisoformat(condition(workload, kind)["lastTransitionTime"]).timestamp()


def counted(workloads):
    """By queue, from Workloads that have finished: jobs, evictions, and GPU-seconds in last runs and in earlier."""
    found = {}
    for each in workloads:
        status = each["status"]
        gpus = int(status["admission"]["podSetAssignments"][0]["resourceUsage"][jobs.GPU])
        found.setdefault(status["admission"]["clusterQueue"], Counter()).update(
            jobs=1,
            evictions=sum(tally["count"] for tally in status.get("schedulingStats", {}).get("evictions", ())),
            kept=gpus * (seconds(each, "Finished") - seconds(each, "Admitted")),
            lost=gpus * status.get("accumulatedPastExecutionTimeSeconds", 0),
        )
    # A Workload rounds each earlier run down to a second, and the victim has 4 GPUs.
    return {
        name: (
            sums["jobs"],
            sums["evictions"],
            pytest.approx(sums["kept"], abs=0.01),
            pytest.approx(sums["lost"] + 2 * sums["evictions"], abs=2.01 * sums["evictions"]),
        )
        for name, sums in found.items()
    }


def summed(recorder):
    return {
        row.name: (row.jobs, row.evictions, (row.gpu_hours - row.lost_gpu_hours) * 3600, row.lost_gpu_hours * 3600)
        for row in recorder.usage().items
    }


def test_a_stream_of_jobs_is_recorded_through_kills_and_replayed(site, recorders, tmp_path):
    def until_run_for_a_second(job):
        site.until_running(job, 1)
        began = seconds(site.workload(job), "Admitted")
        site.until(lambda: datetime.now().timestamp() > began + 1)

    def finish(job):
        until_run_for_a_second(job)
        site.finish(job)
        site.until(lambda: holds(site.workload(job), "Finished"))

    def restart(*some):
        for each in some:
            each.start()
        for each in some:
            each.until_recording()

    preempting = {"preemption": {"withinClusterQueue": "LowerPriority"}}
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue("vision", 4, **preempting), jobs.queue("speech", 4))
    site.create(jobs.job_priority("high", 100))
    site.scheduler.start()
    with postgres() as server:
        # Two share the server, and race to make its tables.
        everyone = on_file, first, second = [recorders(each) for each in (tmp_path / "h.db", server.url, server.url)]
        for each in everyone:
            each.until_recording()
        named = jobs.job("named", gpus=2, queue="speech")
        named["metadata"]["annotations"] = {USER_INFO: json.dumps({"user": "=ada"})}
        site.create(jobs.job("victim", queue="vision"), named, jobs.job("waits", gpus=3, queue="speech"))
        until_run_for_a_second("victim")
        for each in everyone:
            each.until(lambda each=each: each.usage().total.started == 2)

        # Unseen: an eviction, a whole job, and the victim's second start.
        for each in everyone:
            each.kill()
        site.create(jobs.job("urgent", queue="vision", priority="high"))
        finish("urgent")
        site.until_running("victim", 1)
        restart(*everyone)

        # Seen, by recorders that lose their watches, their database or their lives meanwhile.
        server.stop()
        site.create(jobs.job("urgent-2", queue="vision", priority="high"))
        finish("named")
        recorders.proxy.expire_watches()
        finish("urgent-2")
        first.until(lambda: "cannot write" in first.output)
        server.start()
        on_file.kill()
        second.kill()
        finish("victim")
        restart(on_file)
        finish("waits")

        expected = counted(site.all("Workload"))
        assert [expected["vision"][0], expected["vision"][1], expected["speech"][0]] == [3, 2, 2]
        for each in (on_file, first):
            each.until(lambda each=each: summed(each) == expected, lambda each=each: (summed(each), expected))
            each.process.terminate()
            assert each.process.wait() == 0
            assert summed(each) == expected
            assert each.usage().gaps
            assert {row.name: row.jobs for row in each.usage("user").items} == {"=ada": 1, site.namespace: 4}
            report = bayplan.simulate(trace=each.location)
            assert report.nodes == 2
            assert Counter((job.queue, job.state) for job in report.jobs) == {
                ("vision", "finished"): 3,
                ("speech", "finished"): 2,
            }
            assert report.recorded[0].jobs == 5

        command = [BAYPLAN, "usage", "--db", server.url, "-o", "csv"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        header, *rows = csv.reader(done.stdout.splitlines())
        assert header[:3] == ["name", "jobs", "gpu_hours"]
        assert {row[0]: (int(row[1]), float(row[2]) * 3600) for row in rows} == {
            name: (count, pytest.approx(kept + lost, abs=0.01))
            for name, (count, _, kept, lost) in summed(first).items()
        }
        assert "gap" in done.stderr
        with pytest.raises(InputError, match="password authentication failed") as refused:
            read_usage(server.url.replace(PASSWORD, f"{PASSWORD}-x"), "queue", Period())
    for text in (done.stdout, done.stderr, str(refused.value), first.output, second.output, *report.notes):
        assert PASSWORD not in text
    assert "may not" not in on_file.output


def test_pods_of_yunikorn_are_recorded_where_kueue_is_missing_and_rights_are_short(site, recorders, tmp_path):
    def pod(name, app):
        labels = {"applicationId": app, "queue": "root.ml"}
        return jobs.pod(name, 2, labels, schedulerName="yunikorn", nodeName="n1")

    def outcomes():
        with closing(sqlite3.connect(recorder.location)) as connection:
            return sorted(connection.execute("SELECT name, outcome FROM records"))

    recorders.proxy.answer(404, when=lambda request: "kueue.x-k8s.io" in request.path, times=None)
    recorders.proxy.answer(403, when=lambda request: request.path.endswith("/configmaps"), times=None)
    site.create(jobs.nodes(1, gpus=8), pod("a-1", "a"), pod("a-2", "a"), pod("b-1", "b"), pod("c-1", "c"))
    recorder = recorders(tmp_path / "h.db")
    recorder.until_recording()
    assert "no Workloads of Kueue" in recorder.output
    assert "may not list configmaps" in recorder.output
    for name in ("a-1", "a-2"):
        site.kubelets.finish(site.namespace, name)
    site.delete("Pod", "b-1", gracePeriodSeconds=0)
    seen = [("a", "succeeded"), ("a", "succeeded"), ("b", "deleted")]
    recorder.until(lambda: outcomes() == [*seen, ("c", "")], outcomes)

    recorder.kill()
    site.delete("Pod", "c-1", gracePeriodSeconds=0)
    recorder.start()
    recorder.until(lambda: outcomes() == [*seen, ("c", "vanished")], outcomes)
    usage = recorder.usage()
    assert [(row.name, row.jobs, row.estimated_jobs) for row in usage.items] == [("root.ml", 3, 1)]
    assert "configmaps" in usage.notes[0]
    report = bayplan.simulate(trace=recorder.location)
    assert sorted((job.name, job.gpus, job.state) for job in report.jobs) == [
        ("a", 4, "finished"),
        ("b", 2, "finished"),
        ("c", 2, "finished"),
    ]

    recorder.kill()
    recorders.proxy.answer(403, when=lambda request: request.path.endswith("/pods"), times=None)
    recorder.start()
    assert recorder.process.wait() == 2
    assert "bayplan manifests --recorder" in recorder.output.splitlines()[-1]
