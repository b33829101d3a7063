"""What `migrate --revert` leaves for Kueue's job reconcilers, of work that began under bayplan."""

import json

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from tests.live.test_field_owners import RELEASED
from tests.live.test_pods import until_running
from tests.support import jobs, serving
from tests.support.kueue import admit_by_put, apply_status, owners_of
from tests.support.scheduler import bayplan

QUEUED = {labels.QUEUE: "team"}


def revert(site, folder):
    site.scheduler.stop()
    saved = {"leaseName": "none", "controllers": [], "removed": [], "definitions": {}}
    (record := folder / "record.json").write_text(json.dumps({"version": 1, "source": "kueue", "saved": saved}))
    said = bayplan("migrate", "--revert", "--record", record, "--kubeconfig", site.plane.kubeconfig, "-o", "json")
    return json.loads(said)["findings"]


def test_kueue_finds_running_work_marked_and_has_no_waiting_pod_to_delete(site, tmp_path):
    site.plane.install_crds(json.dumps(serving.LEADER_WORKER_SET_CRD))
    leaders = serving.LeaderWorkerOperator(site)
    site.create(jobs.nodes(4), jobs.flavor(), jobs.queue(gpus=10))
    site.plane.api("POST", leaders.path, marks.mark_parent(serving.leader_worker_set("llm", 1)))
    site.scheduler.start()
    try:
        site.until(lambda: leaders.step() and len(site.all("Pod")) == 3)
        site.create(marks.mark_parent(serving.stateful_set("db", 2, 1)), jobs.pod("alone", 1, QUEUED))
        site.create(serving.member("member-0", 2, 1), serving.member("member-1", 2, 1))
        until_running(site, 8)
        gated = jobs.pod("gated", 1, QUEUED, schedulingGates=[{"name": marks.GATE}])
        waiting = [jobs.pod("waits", 1, QUEUED), serving.member("half", 2, 1, group="incomplete")]
        site.create([marks.mark_pod(pod) for pod in (*waiting, gated)])
        site.until(lambda: len(site.all("Workload")) == 6)
        site.scheduler.stop()
        site.create(jobs.workload("old"))
        admit_by_put(site.plane, site.path("Workload", "old"), 4)

        found = revert(site, tmp_path)

        pods = {pod["metadata"]["name"]: pod["metadata"] for pod in site.all("Pod")}
        workloads = {each["metadata"]["name"].split("-")[0]: each for each in site.all("Workload")}
        cautioned = {each["subject"].rpartition("/")[2] for each in found if each["topic"] == "Caution"}
        assert cautioned == {name for name, meta in pods.items() if marks.MANAGED not in meta["labels"]}
        assert cautioned == {"waits", "half"}
        assert not any(each["metadata"]["name"].startswith("pod-waits") for each in site.all("Workload"))
        held = {name for name, meta in pods.items() if meta.get("finalizers") == [marks.MANAGED]}
        assert held == {"alone", "member-0", "member-1", "gated"}
        for name, kind, role, total in (
            ("db-0", "statefulset", "main", "2"),
            ("db-1", "statefulset", "main", "2"),
            ("llm-0", "leaderworkerset", "leader", "3"),
            ("llm-0-2", "leaderworkerset", "worker", "3"),
        ):
            group = workloads[kind]["metadata"]["name"]
            expected = {marks.GROUP: group, labels.PREBUILT: group, marks.ROLE: role, marks.TOTAL: total}
            assert pods[name]["annotations"].items() >= (expected | {marks.SERVING: "true"}).items()
        for workload in workloads.values():
            assert "bayplan" not in owners_of(workload, "conditions")
        for name in ("old", "group"):
            released = apply_status(site.plane, site.path("Workload", name), "kueue-admission", RELEASED)
            assert "admission" not in released["status"]
    finally:
        site.plane.api("DELETE", leaders.path)
        for pod in site.all("Pod"):
            site.patch("Pod", pod["metadata"]["name"], metadata={"finalizers": None})


def test_admitted_pods_have_kueues_labels_and_a_stopped_job_loses_them(site):
    site.create(jobs.nodes(2), jobs.flavor(), jobs.queue(), jobs.job("train"), jobs.pod("alone", 1, QUEUED))
    before = site.get("Job", "train")["spec"]["template"]
    site.scheduler.start()
    expected = {labels.CLUSTER_QUEUE: "team", labels.LOCAL_QUEUE: "team", labels.POD_SET: "main"}
    for pod in until_running(site, 2).values():
        assert pod["metadata"]["labels"].items() >= expected.items()
    site.patch_workload("train", spec={"active": False})
    site.until_waiting("train", "Inactive")
    assert site.get("Job", "train")["spec"]["template"] == before
