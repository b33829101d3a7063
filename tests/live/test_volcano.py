"""Volcano's kinds on an API server.

With BAYPLAN_VOLCANO, a checkout of Volcano, they are on its own CRDs. With BAYPLAN_VOLCANO_CONTROLLER too, which is its
controller manager, that makes the PodGroups and pods. Its webhooks do not run, so each Job here has their defaults.
"""

import json
import os
import subprocess
from collections import Counter

import msgspec
import pytest
import yaml

import bayplan
from bayplan.frontends.volcano import keys
from bayplan.frontends.volcano.jobs import read_job
from bayplan.install.rights import grant, installation
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import at, reference_to
from tests.live.test_job_kinds import REAL_CRDS, operators  # noqa: F401
from tests.operators.crds import minimal_crds
from tests.support import jobs, scenes, volcano
from tests.support.scheduler import BAYPLAN, condition

NAMES = ("bayplan", "volcano")
CONTROLLER = os.environ.get("BAYPLAN_VOLCANO_CONTROLLER")
needs_controller = pytest.mark.skipif(not CONTROLLER, reason="Volcano's controller is not at hand")


def crds():
    if volcano.SOURCE:
        return "\n---\n".join(path.read_text() for path in volcano.SOURCE.glob("config/crd/*/bases/*.yaml"))
    if (real := REAL_CRDS / "scheduling.volcano.sh_podgroups.yaml").exists():
        return f"{minimal_crds([keys.QUEUE, keys.JOB])}\n---\n{real.read_text()}"
    made = json.loads(minimal_crds([keys.QUEUE, keys.JOB, keys.POD_GROUP]))
    del made["items"][-1]["spec"]["versions"][0]["subresources"]
    return json.dumps(made)


def defaulted(job):
    spec = read_job(msgspec.json.encode(job)).spec
    pairs = zip(job["spec"]["tasks"], spec.tasks, strict=True)
    tasks = [given | {"name": task.name, "minAvailable": task.minimum} for given, task in pairs]
    own = {
        "schedulerName": "volcano",
        "queue": spec.queue,
        "minAvailable": spec.min_available,
        "maxRetry": spec.max_retry,
    }
    return job | {"spec": job["spec"] | own | {"tasks": tasks}}


class Cluster:
    def __init__(self, site, api):
        self.site, self.api = site, api

    def create(self, *objects):
        for body in objects:
            kind = next(kind for kind in (keys.QUEUE, keys.JOB, keys.POD_GROUP) if kind.name == body["kind"])
            self.api.submit(kind, defaulted(body) if kind is keys.JOB else body)

    def group(self, name):
        return next((g for g in self.api.get(keys.POD_GROUP, "")["items"] if scenes.owner(g) == name), {})

    def state(self, name):
        """The group's phase, how many pods it has, and how many of them are bound."""
        group = self.group(name)
        own = at(group, "metadata", "name")
        pods = [
            pod for pod in self.site.all("Pod") if own and at(pod, "metadata", "annotations", keys.GROUP_NAME) == own
        ]
        return at(group, "status", "phase"), len(pods), sum("nodeName" in pod["spec"] for pod in pods)

    def until(self, predicate, what=None):
        return self.site.until(lambda: self._play() or predicate(), what)

    def until_state(self, name, *expected):
        self.until(
            lambda: self.state(name) == expected, lambda: f"{expected}, but {self.state(name)} {self.group(name)}"
        )

    def until_why(self, name, words):
        self.until(
            lambda: words in condition(self.group(name), "Unschedulable").get("message", ""), lambda: self.group(name)
        )

    def _play(self):
        """The least of what the job controller does."""
        for job in () if CONTROLLER else self.api.get(keys.JOB, "")["items"]:
            meta, spec = job["metadata"], job["spec"]
            name, owned = f"{meta['name']}-{meta['uid']}", {"ownerReferences": [reference_to(job)]}
            if not (group := self.group(meta["name"])):
                group = volcano.pod_group(name, spec["minAvailable"], queue=spec["queue"])
                self.api.submit(keys.POD_GROUP, group | {"metadata": {"name": name} | owned})
            phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in self.site.all("Pod")}
            for task in spec["tasks"] if at(group, "status", "phase") not in (None, "Pending") else ():
                due = all(phases.get(f"{meta['name']}-{x}-0") == "Running" for x in at(task, "dependsOn", "name") or ())
                for pod in {
                    f"{meta['name']}-{task['name']}-{n}" for n in range(task["replicas"] * due)
                } - phases.keys():
                    own = {"name": pod, "annotations": {keys.GROUP_NAME: name, keys.TASK: task["name"]}} | owned
                    self.api.submit(
                        kinds.POD, {"metadata": own, "spec": task["template"]["spec"] | {"schedulerName": "volcano"}}
                    )


@pytest.fixture
def cluster_with_volcano(site, operators):  # noqa: F811
    role = next(each for each in installation(Settings(scheduler_names=NAMES)) if each["kind"] == "ClusterRole")
    rights = json.dumps(
        {"apiVersion": "v1", "kind": "List", "items": grant("volcano", role["rules"], "bayplan-system")}
    )
    site.plane.install_crds(f"{crds()}\n---\n{rights}")
    made = Cluster(site, operators)
    made.create(volcano.queue("root"), volcano.queue("default"))
    if CONTROLLER:
        site.plane.spawn("volcano", CONTROLLER, f"--kubeconfig={site.plane.kubeconfig}", "--leader-elect=false")
    site.scheduler.start(jobs.settings(schedulerNames=NAMES))
    yield made
    site.scheduler.stop()
    if CONTROLLER:
        process = site.plane.processes.pop("volcano")
        process.kill()
        process.wait()
    site.plane.kubectl("delete", "-f", "-", stdin=rights)


def test_jobs_are_admitted_before_their_pods_and_reclaimed_across_restarts(cluster_with_volcano, site, tmp_path):
    here = cluster_with_volcano
    site.create(jobs.nodes(2))
    site.kubelets.down.update(("n1", "n2"))
    tasks = [volcano.task("worker", 2, 3), volcano.task("launcher", 1, 1, after=["worker"])]
    here.create(volcano.queue("a", deserved=4), volcano.queue("b", deserved=4), volcano.queue("bad", capability="-1"))
    here.create(volcano.job("train", tasks=tasks, queue="a"))
    here.until_state("train", "Inqueue", 2, 2)

    # The launcher's GPU is still held after a restart, though the launcher does not exist.
    site.scheduler.stop()
    here.create(volcano.job("pair", 2, queue="a"), volcano.job("lost", queue="bad", networkTopology={"mode": "soft"}))
    site.scheduler.start()
    here.until_why("pair", "GPU")
    here.until_why("lost", "Queue bad is inactive: spec.capability[nvidia.com/gpu]: must not be negative")
    assert here.state("pair")[1] == 0
    here.until(lambda: site.events("lost", "NotHonoured"))
    config = site.scheduler._config
    (answer,) = bayplan.explain(name="vcjob/pair", kubeconfig=site.plane.kubeconfig, config=config).items
    assert (answer.kind, answer.verdict, answer.queue) == ("Job", "not now", "a")
    site.kubelets.down.clear()
    here.until_state("train", "Running", 3, 3)
    here.until(lambda: at(here.api.get(keys.QUEUE, "a"), "status", "allocated", jobs.GPU) == "7")
    here.api.delete(keys.JOB, "pair")
    here.api.delete(keys.POD_GROUP, at(here.group("pair"), "metadata", "name") or "pair")

    # Queue b takes its share back. Its Job gets no pods while the victims stop, and the victim gets no new ones.
    site.kubelets.hold()
    here.create(volcano.job("owed", 1, 4, queue="b"))
    here.until(lambda: sum("deletionTimestamp" in pod["metadata"] for pod in site.all("Pod")) == 3)
    here.until_state("train", "Pending", 3, 3)
    site.scheduler.kill()
    here.until_why("owed", "WaitingForVictims")
    assert here.state("owed")[1] == 0
    site.kubelets.release()
    here.until_state("owed", "Running", 1, 1)
    here.until_state("train", "Pending", 0, 0)

    # A PodGroup that another operator made.
    here.create(volcano.pod_group("other", 2, 4), volcano.pod_group("more", 2, 9))
    here.until_state("other", "Inqueue", 0, 0)
    here.until_why("more", "all nodes together have 8")
    hold = [BAYPLAN, "hold", "-n", site.namespace, "--kubeconfig", site.plane.kubeconfig]
    refused = subprocess.run([*hold, "podgroups.scheduling.x-k8s.io/more"], capture_output=True, text=True)
    assert refused.returncode and "there is no PodGroup more" in refused.stderr
    assert subprocess.check_output([*hold, "pg/more"], text=True).startswith("podgroup/more held")
    site.create(volcano.member("first", "other", 2))
    here.until_why("other", "GangIncomplete")
    site.create(volcano.member("second", "other", 2))
    here.until_state("other", "Running", 2, 2)
    for pod in ("first", "second"):
        site.kubelets.finish(site.namespace, pod)
    here.until_state("other", "Completed", 2, 2)
    site.until_quiet(1)


@needs_controller
def test_policies_and_deployments_under_the_real_controller(cluster_with_volcano, site):
    here = cluster_with_volcano
    site.create(jobs.nodes(2))
    policies = [{"event": "PodEvicted", "action": "RestartJob"}]
    here.create(volcano.job("train", 2, 3, policies=policies), volcano.queue("web", capability=2))
    here.until_state("train", "Running", 2, 2)
    site.delete("Pod", "train-worker-0")
    here.until(lambda: at(here.api.get(keys.JOB, "train"), "status", "retryCount") == 1)
    here.until(lambda: at(here.api.get(keys.JOB, "train"), "status", "state", "phase") == "Running")
    here.until_state("train", "Running", 2, 2)

    site.create(volcano.deployment("web", 3, {keys.MIN_MEMBER: "2"}, {keys.QUEUE_NAME: "web"}))
    replica_set = here.until(lambda: site.all("ReplicaSet"))[0]["metadata"]["name"]
    here.until_state(replica_set, "Running", 3, 2)
    assert here.group(replica_set)["spec"]["minMember"] == 2

    here.create(volcano.job("next", 2, 3))
    here.until_why("next", "GPU")
    for index in range(2):
        site.kubelets.finish(site.namespace, f"train-worker-{index}")
    here.until_state("next", "Running", 2, 2)
    assert at(here.api.get(keys.JOB, "train"), "status", "state", "phase") == "Completed"


@needs_controller
def test_the_stand_in_makes_the_real_controllers_pods_for_the_examples(cluster_with_volcano, site):
    def marks(pod):
        meta, spec = pod["metadata"], pod["spec"]
        return meta["name"], meta["annotations"][keys.TASK], spec["schedulerName"], spec.get("priorityClassName")

    examples = [body for path in volcano.examples() for body in yaml.safe_load_all(path.read_text()) if body]
    examples = [body for body in examples if (body["apiVersion"], body["kind"]) == (keys.JOB.api_version, "Job")]
    valid = [body for body in examples if not read_job(msgspec.json.encode(body)).problem]
    named = [
        body | {"metadata": {"name": f"j{number}"}, "spec": body["spec"] | {"queue": "default"}}
        for number, body in enumerate(valid)
    ]
    offline = volcano.Scene([*volcano.AMPLE_NODES, *named]).at(1).live_pods()
    site.create(volcano.AMPLE_NODES)
    cluster_with_volcano.create(*named)

    def running():
        return [pod for pod in site.all("Pod") if pod["status"]["phase"] == "Running"]

    site.until_equal(lambda: Counter(map(marks, running())), Counter(map(marks, offline)))
    assert len({scenes.owner(pod) for pod in offline}) == len(named) == 21
    real = {pod["metadata"]["name"]: pod["metadata"]["labels"] for pod in running()}
    for meta in (pod["metadata"] for pod in offline):
        assert real[meta["name"]] == meta["labels"] | {"volcano.sh/job-namespace": site.namespace}
