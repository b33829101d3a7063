"""Shares of cards through HAMi's annotations and node lock. The test plays its device plugin, when it chooses to."""

import time

import pytest

from bayplan.objects import kinds
from bayplan.objects.bodies import annotation
from bayplan.sandbox.errors import SandboxError
from bayplan.sim.hami_device_plugin import allocate
from tests.live.test_autoscaling import as_scheduler
from tests.support import hami, jobs
from tests.support.hami import ALLOCATED, GPU, LOCK, PHASE, given, registered, sharing
from tests.support.scheduler import condition, holds


@pytest.fixture
def site(site):
    """No pod starts before it has its cards, and each binding is checked as it is stored."""

    def audit(request):
        if request.path.endswith("/binding") and request.succeeded:
            site.violations += hami.overcommitted_cards(site.all("Node"), site.all("Pod"))
            if len(starting(site)) > 1:
                site.violations.append("two pods wait for the device plugin at once")

    site.kubelets.admits = lambda pod: annotation(pod, PHASE) == "success"
    site.proxy.after.append(audit)
    return site


def starting(site):
    return [each for each in site.all("Pod") if annotation(each, PHASE) == "allocating"]


def lock(site):
    return annotation(site.get("Node", "n1"), LOCK)


def serve(site, pods):
    for _ in range(pods):
        (pod,) = site.until(lambda: starting(site))
        answer = allocate(site.get("Node", "n1"), pod, site.all("Pod"))
        assert (answer.rejection, answer.pod["metadata"]["uid"], answer.unlocks) == (None, pod["metadata"]["uid"], True)
        site.patch("Pod", pod["metadata"]["name"], metadata={"annotations": answer.annotations})
        site.patch("Node", "n1", metadata={"annotations": {LOCK: None}})


def is_lock(request):
    return request.method == "PATCH" and request.path.endswith("/nodes/n1")


def test_shared_pods_are_bound_charged_and_preempted_with_restarts_in_the_middle(site):
    def charged():
        used = site.get("ClusterQueue", "team").get("status", {}).get("flavorsUsage")
        return used and used[0]["resources"][0]["total"]

    site.create(registered(jobs.node("n1")), jobs.flavor(), jobs.job_priority("high", 9))
    site.create(jobs.queue(gpus=2, preemption={"withinClusterQueue": "LowerPriority"}))
    site.create(sharing(jobs.job("gang", 3, priority="high"), memory=4000, cores=10))
    killed = site.proxy.on_reply(lambda _: site.scheduler.kill(), when=is_lock, drop=True)  # locked, and not bound
    site.scheduler.start()
    site.until(lambda: killed.hits)
    serve(site, 1)
    site.until(lambda: starting(site))
    site.scheduler.kill()  # bound, and not allocated
    site.create(sharing(jobs.job("low", 1), percent=50))
    site.until(lambda: site.workload("low"))
    serve(site, 3)
    site.until_running("gang", 3)
    site.until_running("low", 1)
    assert [given(each) for each in site.pods("gang")] == [[[("n1-0", 4000, 10)]]] * 3
    site.until_equal(charged, "1250m")

    # Quota is left for three quarters of a card, but no card is.
    site.kubelets.hold()
    site.create(sharing(jobs.job("vip", 1, priority="high"), memory=12000))
    site.until(lambda: holds(site.workload("low"), "Evicted"))
    site.scheduler.kill()  # the victim is still on its card
    site.create(sharing(jobs.job("late", 1), memory=8000))
    site.until(lambda: site.reason("late"))
    site.kubelets.release()
    serve(site, 1)
    site.until_running("vip", 1)
    assert given(site.pods("vip")[0]) == [[("n1-1", 12000, 0)]]
    site.until(lambda: "the most free is 4,000 MiB, on n1" in site.reason("low"))
    site.until_equal(charged, "1500m")
    site.until(lambda: all(each["metadata"]["labels"].get("hami.io/vgpu-node") for each in site.pods("gang")))
    assert (len(site.pods("gang")), site.nodes_of("late"), lock(site)) == (3, [], "")


def test_hamis_own_pods_and_locks_are_respected_and_a_lock_is_undone(site):
    def reason(name):
        return condition(site.get("Pod", name), "PodScheduled").get("message", "")

    now = int(time.time())
    chosen = {"hami.io/vgpu-node": "n1", "hami.io/vgpu-time": str(now), ALLOCATED: "n1-0,NVIDIA,12000,0:;"}
    theirs = f"{time.strftime('%FT%TZ', time.gmtime(now))},{site.namespace},theirs"
    site.create(hami.annotated(registered(jobs.node("n1"), 1), {LOCK: theirs}), jobs.node("plain"))
    site.create(sharing(jobs.pod("theirs", schedulerName="hami-scheduler"), chosen, memory=12000))
    site.create(sharing(jobs.pod("big"), memory=8000), sharing(jobs.pod("small"), memory=4000))
    site.create(sharing(jobs.pod("uncounted"), cards=None, memory=1))
    site.scheduler.start()
    site.until(lambda: "needs 8,000 MiB" in reason("big") and f"for no {GPU}" in reason("uncounted"))
    assert (lock(site), site.node_of("small")) == (theirs, None)

    # Its binding is refused, so the lock that was taken for it is given back.
    refusing = site.proxy.answer(400, when=lambda request: request.path.endswith("/small/binding"), times=None)
    site.patch("Node", "n1", metadata={"annotations": {LOCK: None}})
    site.until(lambda: refusing.hits)
    site.delete("Pod", "small")
    site.until(lambda: not lock(site))
    site.proxy.drop_reply(when=lambda request: request.path.endswith("/big/binding"))
    site.delete("Pod", "theirs")
    serve(site, 1)
    site.until(lambda: site.get("Pod", "big")["status"]["phase"] == "Running" and not lock(site))

    locking = "PATCH", site.path("Node", "plain"), {"metadata": {"annotations": {LOCK: theirs}}}
    assert "only on a node that has" in as_scheduler(site.plane)(*locking)


def test_a_pods_owner_cannot_edit_its_record_and_hamis_settings_are_reported(site):
    def as_owner(*words):
        try:
            return site.plane.kubectl("--as=ada", "-n", site.namespace, *words)
        except SandboxError as error:
            return str(error)

    here = "-n", site.namespace
    site.plane.kubectl("create", "role", "edit", "--verb=get,patch", "--resource=pods", *here)
    site.plane.kubectl("create", "rolebinding", "edit", "--role=edit", "--user=ada", *here)
    config = kinds.CONFIG_MAP.path(site.namespace)
    site.plane.api("POST", config, hami.device_config("memoryFactor: 1024"))
    try:
        site.create(registered(jobs.node("n1"), 1), sharing(jobs.pod("p"), memory=4))
        site.scheduler.start()
        serve(site, 1)
        site.until(lambda: site.events("hami-scheduler-device", "NotHonoured") and site.events("p", "NotHonoured"))
    finally:
        site.plane.api("DELETE", config)
    site.until(lambda: site.get("Pod", "p")["metadata"].get("labels"))
    assert "annotated" in as_owner("annotate", "pod/p", "note=mine")
    assert "record the cards" in as_owner("annotate", "pod/p", "--overwrite", f"{ALLOCATED}=n1-0,NVIDIA,1,0:;")
    assert "record the cards" in as_owner("label", "pod/p", "hami.io/vgpu-node-")
    site.patch("Pod", "p", metadata={"annotations": {ALLOCATED: "n1-0,NVIDIA,5,0:;"}})  # as an admin
