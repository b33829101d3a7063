"""What is learned of run times, on a real API server."""

import json

from bayplan.objects.run_times import NAME, RUN_TIMES
from tests.support import jobs
from tests.support.controlplane import ApiError

PATH = f"{RUN_TIMES.path('bayplan-system')}/{NAME}"


def test_run_times_are_stored_and_a_restart_goes_on_from_them(site):
    def runs_stored():
        try:
            stored = json.loads(site.plane.api("GET", PATH)["data"]["runTimes"])
        except ApiError:
            return 0
        return stored["users"].get(f"namespace {site.namespace}", [0] * 5)[4]

    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("first", gpus=1), jobs.job("second", gpus=1))
    site.scheduler.start()
    site.until_running("first", 1)
    site.finish("first")
    site.until_equal(runs_stored, 1)

    site.scheduler.kill()
    site.create(jobs.job("third", gpus=1))
    site.until_running("third", 1)
    site.finish("second")
    site.until_equal(runs_stored, 2)
    site.until_sound()
