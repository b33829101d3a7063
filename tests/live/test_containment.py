"""`bayplan run` with an exception injected at each place, each for an object of its own."""

import sys

from prometheus_client.parser import text_string_to_metric_families

from bayplan.model.faults import Stage
from tests.support import injection, jobs
from tests.support.controlplane import free_port
from tests.support.scheduler import condition, holds
from tests.support.web import get

NO_WORKLOAD = ("intake", "ask", "request")
NEVER_ADMITTED = ("submit", "search", "seats", "decision", "admission")
TOO_LARGE = ("verdict", "reason")
ADMITTED = ("tend", "timer")
PODS = ("pod", "binding", "group")


def test_the_others_are_admitted_and_the_process_lives(site):
    port, dashboard, scheduler = free_port(), free_port(), site.scheduler
    validating, scheduler.command = scheduler.command, [sys.executable, "-P", injection.__file__, "run"]

    def metrics():
        families = text_string_to_metric_families(get(port, "/metrics", token=site.plane.token).text)
        return {(each.name, each.labels.get("stage")): each.value for family in families for each in family.samples}

    site.create(jobs.nodes(5), jobs.flavor(), jobs.queue(gpus=18), jobs.queue("bad-status"))
    site.create([jobs.job(f"bad-{place}", gpus=1) for place in (*NO_WORKLOAD, *NEVER_ADMITTED, *ADMITTED, "written")])
    site.create([jobs.job(f"bad-{place}", gpus=gpus) for gpus, place in enumerate(TOO_LARGE, 21)])
    labels = {"group": {"kueue.x-k8s.io/queue-name": "team"}}
    site.create([jobs.pod(f"bad-{place}", 1, labels.get(place)) for place in PODS])
    scheduler.start(
        jobs.kueue_configuration(metrics={"bindAddress": f"0.0.0.0:{port}"}),
        jobs.settings(dashboardAddress=f"0.0.0.0:{dashboard}"),
    )
    site.create(jobs.job("good", gpus=1), jobs.job("bad-metrics", gpus=1), jobs.job("waits", gpus=20))
    site.until_running("good", 1)
    site.until_running("bad-metrics", 1)
    site.until_waiting("waits", "QuotaLimit")

    for place in (*NO_WORKLOAD, *NEVER_ADMITTED, *TOO_LARGE, *ADMITTED, *PODS, "written"):
        stage = injection.PLACES[place].stage
        said = f"it is set aside after a fault in bayplan while {stage} (Injected), and will be tried again"
        site.until_equal(lambda place=place: site.events(f"bad-{place}", "SetAside"), [said])
    for place in (*NEVER_ADMITTED, *TOO_LARGE, *ADMITTED):
        site.until(lambda place=place: holds(site.workload(f"bad-{place}"), "SetAside"))
        assert holds(site.workload(f"bad-{place}"), "Admitted") == (place in ADMITTED)
    for place in PODS:
        site.until_equal(
            lambda place=place: condition(site.get("Pod", f"bad-{place}"), "PodScheduled").get("reason"), "SetAside"
        )
    site.until(lambda: all(metrics()["bayplan_faults_total", stage] for stage in Stage))
    site.until(lambda: metrics()["bayplan_set_aside", None] >= len(NEVER_ADMITTED))
    site.until_equal(lambda: get(dashboard, "/dashboard/v1/waiting", token=site.plane.token).status, 500)
    site.create(jobs.job("late", gpus=1))
    site.until_running("late", 1)
    assert scheduler.starts == 1
    tracebacks = [each["stage"] for each in scheduler.log if "exception" in each and "listener" not in each]
    assert sorted(tracebacks) == sorted(Stage)  # one line of code raises them all

    # A release without the faults takes them all up, and clears their conditions.
    for place in (*NO_WORKLOAD, *NEVER_ADMITTED[1:]):
        site.delete("Job", f"bad-{place}")
    scheduler.command = validating
    scheduler.kill()
    for name in ("bad-submit", "bad-tend"):
        site.until_running(name, 1)
        site.until(lambda name=name: not holds(site.workload(name), "SetAside"))
    site.until_waiting("bad-verdict", "QuotaLimit")
    site.until(lambda: not holds(site.workload("bad-verdict"), "SetAside"))
