"""Objects as Kueue writes them, and a history that has recorded them."""

import json
from itertools import count

from typer.testing import CliRunner

from bayplan.cli.main import app
from bayplan.history import store
from bayplan.history.database import Database
from bayplan.history.past import Period
from bayplan.history.sightings import read_setting, read_workload
from bayplan.history.store import Batch, Seen, Span
from bayplan.history.usage import read_usage
from bayplan.model.clock import HOUR
from bayplan.objects.meta import Kind
from bayplan.objects.times import parse_time, spell_time
from tests.support import jobs

START = parse_time("2026-03-01T00:00:00Z")
USER_INFO = "yunikorn.apache.org/user.info"
VERSIONS = count(1)


def at(hours):
    return START + round(hours * HOUR)


def encoded(body, uid=None, created=0):
    meta = {"uid": uid or body["kind"] + body["metadata"]["name"], "resourceVersion": str(next(VERSIONS))}
    meta |= {"creationTimestamp": spell_time(at(created))}
    return json.dumps(body | {"metadata": body["metadata"] | meta}).encode()


def workload(
    name="train", *, pods=2, created=0, started=None, released=None, evicted=None, requeued=None, ended=None,
    past=0, evictions=0, done=0, why="Succeeded", uid=None, user="", queue="team", old=False,
    namespace="ml", gpus=None, **spec,
):  # fmt: skip
    """Of pods with 4 GPUs. Times are hours."""
    conditions = [
        {"type": kind, "status": status, "reason": reason, "lastTransitionTime": spell_time(at(hours))}
        for kind, status, reason, hours in (
            ("Admitted", "True", "Admitted", started),
            ("Admitted", "False", "NoReservation", released),
            ("Evicted", "True", "Preempted", evicted),
            ("Requeued", "True", "Preempted", requeued),
            ("Finished", "True", why, ended),
        )
        if hours is not None
    ]
    status = {"conditions": conditions, "reclaimablePods": [{"name": "main", "count": done}]}
    status[f"accumulatedPast{'Exexcution' if old else 'Execution'}TimeSeconds"] = round(past * 3600)
    if evictions:
        status["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": evictions}]}
    if started is not None:
        grant = {"name": "main", "count": pods, "resourceUsage": {jobs.GPU: gpus or str(4 * pods)}}
        status["admission"] = {"clusterQueue": queue, "podSetAssignments": [grant]}
    owner = {"kind": "Job", "name": name, "uid": f"job-{name}", "controller": True}
    notes = {USER_INFO: json.dumps({"user": user})} if user else {}
    meta = {"name": f"job-{name}", "namespace": namespace, "ownerReferences": [owner], "annotations": notes}
    pod_set = {"name": "main", "count": pods, "template": {"spec": jobs.pod_spec(4, **spec)}}
    body = {"kind": "Workload", "metadata": meta, "spec": {"queueName": queue, "podSets": [pod_set]}, "status": status}
    return read_workload(encoded(body, uid, created))


def setting(body):
    if body["kind"] == "LocalQueue":
        body["metadata"]["namespace"] = "ml"
    return read_setting(Kind(body["kind"], body["apiVersion"], "", namespaced=False), encoded(body))


class History:
    def __init__(self, path):
        self.path, self.database = str(path), Database(str(path), create=True)
        self.database.upgrade()

    def see(self, hours, *objects, gone=False, since=0, listings=(), cluster="c1"):
        span = Span(f"from {since}", cluster, "", at(since), at(hours))
        seen = [Seen(setting(each) if isinstance(each, dict) else each, at(hours), gone) for each in objects]
        store.write(self.database, Batch(seen, {}, list(listings), span, cluster))

    def usage(self, by="queue", period=None):
        return read_usage(self.path, by, period or Period())

    def total(self):
        row = self.usage().total
        return row.jobs, row.gpu_hours, row.lost_gpu_hours, row.evictions, row.mean_wait and row.mean_wait / 3600


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
