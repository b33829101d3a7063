import asyncio
import json
import signal
import subprocess
import sys

import pytest

from bayplan.install.pods import LEADER, POD_VARIABLE
from bayplan.kube.client import connect
from bayplan.kube.errors import ApiError
from bayplan.kube.fence import FENCE
from bayplan.live.standby import FEW
from bayplan.objects import kinds
from tests.live.site import REPLICAS
from tests.support import jobs

PATIENT = {"leaseDuration": "120s", "renewDeadline": "100s", "retryPeriod": "40s"}


def lists_of(proxy, plural):
    found = (each for each in proxy.requests if each.path.endswith(f"/v1/{plural}") and not each.is_watch)
    return [each for each in found if each.query["limit"] != "1"]


def test_a_standby_that_has_fallen_behind_catches_up_before_it_decides(site, second, monkeypatch):
    def labelled():
        return [
            each["metadata"]["name"] for each in site.plane.api("GET", f"{REPLICAS}?labelSelector={LEADER}")["items"]
        ]

    for name in ("first", "second"):
        site.plane.api("POST", REPLICAS, jobs.pod(name, schedulerName="other"))
    site.create([jobs.pod(f"other-{index}", schedulerName="other") for index in range(FEW + 1)])
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue())
    for replica, name, line in ((second, "first", "loaded the cluster"), (site.scheduler, "second", "standing by")):
        monkeypatch.setenv(POD_VARIABLE, name)
        replica.start(jobs.kueue_configuration(leaderElection=PATIENT | {"retryPeriod": "200ms"}))
        replica.wait_for_log(line)
    site.until(lambda: labelled() == ["first"])

    site.proxy.silence_watches()
    site.create(jobs.job("early"), jobs.pod("lone"))
    site.until_running("early", 1)
    site.until(lambda: site.node_of("lone"))
    assert site.proxy.writes == []
    second.process.terminate()
    assert second.process.wait(120) == 0

    site.create(jobs.job("late"))
    site.until_waiting("late", "Resources")
    site.finish("early")
    site.until_running("late", 1)
    site.until(lambda: labelled() == ["second"])
    # The server does not promise the bookmark that spares a second list.
    relisted = [each["kind"] for each in site.scheduler.log if each["message"].startswith("cannot catch up")]
    assert len(lists_of(site.proxy, "pods")) == 1 + relisted.count("Pod")
    assert not [each for each in site.proxy.writes if each.path.endswith("/jobs/early")]


def test_a_leader_that_was_stopped_past_its_deadline_writes_nothing_more(site, second):
    site.create(jobs.nodes(1), jobs.pod("lone"))
    stopped = []

    def stop_at_the_binding(request):
        if request.path.endswith("/binding") and not stopped:
            stopped.append(second.process.send_signal(signal.SIGSTOP))

    second.proxy.before.append(stop_at_the_binding)
    second.proxy.answer(429, when=lambda request: request.path.endswith("/binding"), times=None)
    second.start(jobs.kueue_configuration(leaderElection={"leaseDuration": "5s", "renewDeadline": "4s"}))
    # A stall of the machine can cost it so short a lease before it gets that far.
    site.until(lambda: stopped or (second.process.poll() is not None and second.start()))
    site.scheduler.start(jobs.kueue_configuration(leaderElection=PATIENT))
    site.until(lambda: site.node_of("lone"))

    before = len(second.proxy.writes)
    second.process.send_signal(signal.SIGCONT)
    assert second.process.wait(120) == 1
    assert len(second.proxy.writes) == before
    assert second.log[-1]["reason"] == "it was not renewed in time"
    (binding,) = (each for each in second.proxy.writes if each.path.endswith("/binding"))
    assert float(binding.query["timeout"].removesuffix("s")) <= 5


def test_a_write_is_fenced_as_it_goes_to_the_socket(site):
    answers = [9.0]  # enough for the start of the request, and no more

    async def write():
        async with connect(site.proxy.kubeconfig) as client:
            FENCE.set(answers.pop)
            await client.send("GET", kinds.NODE.path())
            await client.send("POST", kinds.NODE.path(), json.dumps(jobs.node("late")).encode())

    with pytest.raises(ApiError, match="pop from empty list"):
        asyncio.run(write())
    assert not site.all("Node")


STUCK = """
import asyncio, functools, pathlib, sys, time
from bayplan.kube.client import connect
from bayplan.live.election import once_elected
from bayplan.model.settings import Election
from bayplan.web.pulse import Pulse

async def stuck():
    time.sleep(300)

async def main():
    election = Election("stuck", "default", 120_000, 100_000, 50)
    await once_elected(functools.partial(connect, pathlib.Path(sys.argv[1])), election, Pulse(0.2), stuck)

asyncio.run(main())
"""


def test_a_stuck_leader_does_not_go_on_renewing(cluster):
    ended = subprocess.run(
        [sys.executable, "-c", STUCK, cluster.kubeconfig], capture_output=True, text=True, timeout=90
    )
    assert (ended.returncode, ended.stderr) == (1, "lost the lease; exiting\n")
