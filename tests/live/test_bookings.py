"""Reservation objects on a real API server."""

import subprocess
from datetime import UTC, datetime

import pytest

from tests.support import jobs
from tests.support.bookings import reservation, stamp
from tests.support.controlplane import ApiError
from tests.support.scheduler import BAYPLAN, condition, holds

HOUR = 3600


def status(site, name="window"):
    return site.get("Reservation", name).get("status", {})


def test_a_maintenance_window_drains_requeues_and_reopens_across_a_restart(site):
    now = datetime.now(UTC)
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("old", gpus=1, limit=9 * HOUR, backoffLimit=0))
    site.scheduler.start()
    site.until_running("old", 1)
    command = [BAYPLAN, "reserve", "window", "--start", "1h", "--duration", "1h", "--kubeconfig", site.plane.kubeconfig]
    assert f"Job {site.namespace}/old" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    for bad in ({"end": stamp(0, now)}, {"lead": "soon"}, {"nodes": 0}, {"start": "tomorrow"}):
        body = reservation(HOUR, 2 * HOUR, since=now)
        with pytest.raises(ApiError, match=f"spec.{next(iter(bad))}"):
            site.create(body | {"spec": body["spec"] | bad})

    site.create(reservation(HOUR, 2 * HOUR, since=now), reservation(0, HOUR, "typo", since=now, clusterQueues=["tean"]))
    site.create(jobs.job("long", gpus=1), jobs.job("short", gpus=1, limit=600))
    site.until_running("short", 1)
    assert "reserved for maintenance by Reservation window" in site.until_waiting("long", "NodesReserved")
    site.until_equal(lambda: [each["name"] for each in status(site).get("requeues", ())], ["old"])
    site.until_equal(lambda: condition(site.get("Reservation", "typo"), "Ready").get("reason"), "UnknownQueue")
    site.finish("short")
    site.until(lambda: holds(site.workload("short"), "Finished"))

    # The start comes while the scheduler is down.
    site.scheduler.kill()
    site.patch("Reservation", "window", spec={"start": stamp(0, now)})
    site.delete("Reservation", "typo")
    site.until_waiting("old", "NodesReserved")
    assert (site.pods("old"), status(site)["phase"]) == ([], "Active")
    assert not site.workload("old")["status"].get("accumulatedPastExecutionTimeSeconds")

    site.patch("Reservation", "window", spec={"end": stamp(2, datetime.now(UTC))})
    assert site.until_running("old", 1) == site.until_running("long", 1) == ["n1"]
    site.until_equal(lambda: status(site)["phase"], "Ended")
    site.until_sound()


def test_a_team_keeps_its_count_when_a_node_is_lost_across_a_restart(site):
    site.create(jobs.nodes(4), jobs.flavor(), jobs.queue(), jobs.queue("paper"), jobs.job("first"))
    site.scheduler.start()
    assert site.until_running("first", 1) == ["n1"]
    site.create(reservation(0, HOUR, since=datetime.now(UTC), nodes=2, clusterQueues=["paper"]))
    site.until_equal(lambda: status(site).get("nodes"), ["n2", "n3"])
    site.create(jobs.job("second"), jobs.job("third"))
    assert site.until_running("second", 1) == ["n4"]
    site.until_waiting("third", "NodesReserved")

    site.scheduler.kill()
    site.delete("Node", "n2")
    site.until_equal(lambda: status(site).get("nodes"), ["n1", "n3"])
    site.until_waiting("first", "NodesReserved")
    site.create(jobs.job("deadline", 2, queue="paper"))
    assert site.until_running("deadline", 2) == ["n1", "n3"]
    assert site.nodes_of("second") == ["n4"]
    site.until_sound()
