"""What the recorder keeps in memory, and when it marks a gap. Its informers are fed as their reflectors would."""

import asyncio
import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from bayplan.history import recorder as module
from bayplan.history.database import Database
from bayplan.history.past import Period
from bayplan.history.usage import read_usage
from bayplan.objects.times import spell_time
from tests.support import claims, hami, jobs
from tests.support.retained import mentions

START = 1_800_000_000_000


class Fed:
    def __init__(self, database):
        self.now, self.version, self._path = START, 1, database.name
        self.recorder = module.Recorder(SimpleNamespace(server="none"), database, "yunikorn")
        for watch in self.recorder._needed:
            watch.informer.listing()
            watch.informer.listed("1")
            watch.informer.reflector.version = "1"

    def come_and_go(self, name):
        user = {"yunikorn.apache.org/user.info": json.dumps({"user": name})}
        for watch, body in ((self.recorder._owners[0], jobs.job(name)), (self.recorder._jobs[0], jobs.workload(name))):
            self.version += 1
            body["metadata"] |= {"uid": name + body["kind"], "resourceVersion": str(self.version), "annotations": user}
            watch.informer.changed(json.dumps(body).encode())
            watch.informer.deleted(json.dumps(body).encode())

    def see(self, body, *, gone=False, age=0):
        self.version += 1
        recorder, name = self.recorder, body["metadata"]["name"]
        watch = next(each for each in recorder._needed if each.kind.name == body["kind"])
        meta = {"uid": name, "resourceVersion": str(self.version), "creationTimestamp": spell_time(START - age * 1000)}
        body["metadata"] |= meta | ({"namespace": "default"} if watch.kind.namespaced else {})
        (watch.informer.deleted if gone else watch.informer.changed)(json.dumps(body).encode())

    def write(self, seconds_later):
        self.now += seconds_later * 1000
        asyncio.run(self.recorder._write())
        return read_usage(self._path, "user", Period())


@pytest.fixture
def fed(tmp_path, monkeypatch):
    with closing(Database(str(tmp_path / "history.db"), create=True)) as database:
        database.upgrade()
        made = Fed(database)
        monkeypatch.setattr(module, "_now", lambda: made.now)
        yield made


def test_nothing_of_a_job_stays_in_memory_once_it_has_gone(fed):
    fed.come_and_go("mayfly")
    assert mentions(fed.recorder, ["mayfly"], beyond=[fed.recorder._database])
    assert [row.name for row in fed.write(1).items] == ["mayfly"]
    assert not mentions(fed.recorder, ["mayfly"], beyond=[fed.recorder._database])


def test_a_long_time_with_no_database_is_a_gap_and_not_a_growing_list(fed, monkeypatch):
    monkeypatch.setattr(module, "MOST_UNWRITTEN", 5)
    fed.write(0)
    for number in range(3):
        fed.come_and_go(f"mayfly-{number}")
    fed.recorder._bound_memory()
    assert not mentions(fed.recorder, ["mayfly"], beyond=[fed.recorder._database])
    assert [gap.seconds for gap in fed.write(30).gaps] == [30]


def test_a_night_asleep_is_a_gap_until_the_watches_deliver_again(fed):
    fed.write(0)
    assert not fed.write(5).gaps
    fed.write(8 * 3600)
    for watch in fed.recorder._jobs:
        watch.informer.reflector.version = "2"
    assert [gap.seconds for gap in fed.write(5).gaps] == [8 * 3600 + 5]


def test_claimed_shares_count_by_the_fraction_until_their_pods_end(fed):
    quarter = claims.share_template("10Gi")
    for body in (jobs.node("a", 0), claims.device_class(), claims.shared_cards("a", 2), quarter):
        fed.see(body)
    notebook = jobs.pod("notebook", 0, nodeName="a", resourceClaims=claims.claiming("10gi"))
    under_kueue = jobs.workload("servers")  # which charges a whole GPU for each share
    (pod_set,) = under_kueue["spec"]["podSets"]
    pod_set |= {"count": 2, "template": {"spec": jobs.pod_spec(0, resourceClaims=claims.claiming("10gi"))}}
    grant = {"name": pod_set.get("name", "main"), "count": 2, "resourceUsage": {jobs.GPU: "2"}}
    admitted = {"type": "Admitted", "status": "True", "lastTransitionTime": spell_time(START)}
    under_kueue["status"] = {"admission": {"podSetAssignments": [grant]}, "conditions": [admitted]}
    fed.see(notebook)
    fed.see(under_kueue)
    fed.write(1)
    fed.see(quarter, gone=True)
    fed.now = START + 4 * 3600 * 1000
    fed.see(notebook, gone=True)
    fed.see(under_kueue, gone=True)
    assert fed.write(0).total.gpu_hours == 3
    assert not mentions(fed.recorder, ["notebook", "servers"], beyond=[fed.recorder._database])


def test_a_size_under_hami_counts_by_the_cards_of_its_node(fed):
    fed.see(hami.registered(jobs.node("small"), devmem=8000))
    fed.see(hami.registered(jobs.node("large"), devmem=16000))
    notebook = hami.sharing(jobs.pod("notebook", nodeName="large"), memory=4000)
    resources = notebook["spec"]["containers"][0]["resources"]
    resources["requests"] = resources["limits"]  # as the API server defaults them
    fed.see(notebook)
    fed.now = START + 4 * 3600 * 1000
    fed.see(notebook, gone=True)
    assert fed.write(0).total.gpu_hours == 1
