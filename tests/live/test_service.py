from tests.support import jobs
from tests.support.scheduler import own_crds


def test_changes_missed_on_a_cut_or_expired_watch_are_caught_up(site):
    site.create(jobs.nodes(1), jobs.flavor(), jobs.queue(), jobs.job("a"), jobs.job("b"))
    site.scheduler.start()
    site.until_running("a", 1)
    site.proxy.silence_watches()
    site.finish("a")
    site.proxy.cut_watches()
    site.until_running("b", 1)

    site.proxy.silence_watches()
    site.delete("Job", "b")
    site.delete("Node", "n1")
    site.create(jobs.node("n2", 8), jobs.job("c", gpus=8))
    site.until(lambda: not site.workload("b") and not site.pods("b"))
    expired = set()
    site.proxy.answer(410, when=lambda r: r.is_watch and r.path not in expired and not expired.add(r.path), times=None)
    site.proxy.cut_watches()
    assert site.until_running("c", 1) == ["n2"]
    site.until_sound()
    site.create(jobs.job("d"))
    site.until_waiting("d", "Resources")
    site.until_sound()
    site.scheduler.wait_for_log("listing again")


def test_crds_may_come_after_the_start_and_the_api_server_may_restart(site_without_crds):
    site = site_without_crds
    site.create(jobs.nodes(3), jobs.pod("lone"), jobs.job("early"))
    site.scheduler.start()
    site.until(lambda: site.node_of("lone"))
    site.plane.install_crds(own_crds())
    site.create(jobs.flavor(), jobs.queue())
    site.until_running("early", 1)

    site.restart_apiserver()
    site.create(jobs.job("late"), jobs.job("last"))
    site.until_running("late", 1)
    site.until_waiting("last", "Resources")
    site.until_sound()
    assert sum(write.path.endswith("/binding") and write.succeeded for write in site.proxy.writes) == 3


def test_nothing_is_decided_until_all_is_loaded_and_sigterm_ends_it_cleanly(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train"), jobs.pod("lone"))
    listing = site.proxy.answer(500, when=lambda request: request.path.endswith("/workloads"), times=None)
    site.scheduler.start()
    site.until(lambda: listing.hits >= 3)
    assert site.proxy.writes == []
    site.proxy.before.clear()
    site.until_running("train", 1)

    process, site.scheduler.process = site.scheduler.process, None
    process.terminate()
    assert process.wait(120) == 0
    log = site.scheduler.log
    assert all(line.keys() >= {"time", "level", "message"} for line in log)
    assert [line["job"] for line in log if line["message"] == "admitted"] == [f"{site.namespace}/train"]
    assert log[-1]["message"] == "stopped"
