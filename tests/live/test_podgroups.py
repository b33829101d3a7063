"""The PodGroups of scheduler-plugins and of Kubernetes, on a real API server."""

import re

import pytest
from msgspec.structs import replace

from bayplan.frontends.podgroups.coscheduling import POD_GROUP, SCHEDULER_NAME
from bayplan.frontends.podgroups.kubernetes import POD_GROUPS, WORKLOAD
from bayplan.install.rights import grant
from tests.live.test_job_kinds import REAL_CRDS, operators  # noqa: F401
from tests.operators.crds import minimal_crds
from tests.support import jobs
from tests.support.pod_groups import LABEL, native_group, pod_group
from tests.support.scheduler import bayplan, condition, holds

ELASTIC_QUOTA = replace(POD_GROUP, name="ElasticQuota", plural="elasticquotas")
pytestmark = pytest.mark.usefixtures("operators")  # which removes the CRDs


def submit(site, kind, body):
    site.plane.api("POST", kind.path(site.namespace), body | {"apiVersion": kind.api_version})


def stored(site, kind, name):
    return site.plane.api("GET", kind.path(site.namespace, name))


def until_told(site, pod, code):
    site.until(lambda: condition(site.get("Pod", pod), "PodScheduled").get("message", "").startswith(f"{code}:"))


def unqueued_job(name, pods, **spec):
    template = {"metadata": {"labels": {LABEL: name}}, "spec": jobs.pod_spec(4, schedulerName=SCHEDULER_NAME, **spec)}
    return jobs.job(name, pods, queue=None, suspend=False, backoffLimit=0, template=template)


def test_coscheduling_gangs_start_whole_preempt_whole_and_outlive_restarts(site):
    real = REAL_CRDS / f"{POD_GROUP.group}_{POD_GROUP.plural}.yaml"
    site.plane.install_crds(minimal_crds([ELASTIC_QUOTA]))
    submit(site, ELASTIC_QUOTA, {"kind": ELASTIC_QUOTA.name, "metadata": {"name": "quota"}})
    site.create(jobs.nodes(3), jobs.pod_priority("high", 100), unqueued_job("low", 3))
    site.scheduler.start(jobs.settings(schedulerNames=["bayplan", SCHEDULER_NAME]))
    until_told(site, site.until(lambda: site.pods("low"))[0]["metadata"]["name"], "MissingReference")
    site.plane.install_crds(real.read_text() if real.exists() else minimal_crds([POD_GROUP]))

    site.proxy.on_reply(lambda _: site.scheduler.kill(), when=lambda request: request.path.endswith("/binding"))
    submit(site, POD_GROUP, pod_group("low", 3))
    site.until_running("low", 3)
    status = {"phase": "Running", "running": 3, "occupiedBy": f"{site.namespace}/low"}
    site.until_equal(lambda: stored(site, POD_GROUP, "low").get("status"), status)

    site.kubelets.hold()
    submit(site, POD_GROUP, pod_group("high", 2))
    site.create(unqueued_job("high", 2, priorityClassName="high"))
    site.until(lambda: sum("deletionTimestamp" in each["metadata"] for each in site.all("Pod")) == 3)
    site.scheduler.kill()
    site.kubelets.release()
    site.until_running("high", 2)
    site.until(lambda: len(site.pods("low")) == 3)
    until_told(site, site.pods("low")[0]["metadata"]["name"], "GangDoesNotFit")
    assert not site.nodes_of("low")

    access = ("podgroup/low", "-n", site.namespace, "--kubeconfig", site.plane.kubeconfig)
    assert bayplan("hold", *access).startswith("podgroup/low held")
    until_told(site, site.pods("low")[0]["metadata"]["name"], "JobHeld")
    site.plane.kubectl("-n", site.namespace, "label", "podgroups.scheduling.x-k8s.io/low", "sweep=a")
    assert bayplan("release", "podgroups", "-l", "sweep=a", *access[1:]) == "podgroup/low released\n"

    site.finish("high")
    site.until_running("low", 3)  # its evictions did not count against its backoffLimit
    site.until_equal(lambda: stored(site, POD_GROUP, "high")["status"]["phase"], "Finished")
    site.until(lambda: site.events("quota", "NotHonoured"))


def as_from_a_newer_server(data):
    """This API server drops the two fields, so a pod's hostname stands for them."""
    data = re.sub(rb'"hostname":"group-(\w+)"', rb'"schedulingGroup":{"podGroupName":"\1"}', data)
    return re.sub(rb'"hostname":"workload-(\w+)"', rb'"workloadRef":{"name":"\1","podGroup":"all"}', data)


def stand_in(kind):
    """The API server lets no CRD serve a version of scheduling.k8s.io, so the proxy sends those requests elsewhere."""
    return replace(kind, api_version=kind.api_version.replace(kind.group, "scheduling.example.com"))


def serve_like_a_newer_server(site):
    """bayplan gets, in the stand-in group, the rights that its manifests give it in the real one."""
    site.plane.install_crds(minimal_crds(map(stand_in, (POD_GROUPS[0], WORKLOAD))))
    site.proxy.reroute = lambda path: re.sub(r"scheduling.k8s.io(?=/v1(beta|alpha))", "scheduling.example.com", path)
    site.proxy.rewrite = as_from_a_newer_server
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    rules = site.plane.api("GET", f"{rbac}/clusterroles/bayplan")["rules"]
    rules = [each | {"apiGroups": ["scheduling.example.com"]} for each in rules if WORKLOAD.group in each["apiGroups"]]
    for body in grant("stand-in-groups", rules, "bayplan-system"):
        site.plane.api("POST", f"{rbac}/{body['kind'].lower()}s", body)


def test_kubernetes_own_groups_on_crds_of_their_shape(site):
    serve_like_a_newer_server(site)
    kind = stand_in(POD_GROUPS[0])
    submit(site, kind, native_group("bad", 1) | {"spec": {"schedulingPolicy": {}}})
    submit(site, kind, native_group("foreign", 1, parentCompositePodGroupName="parent"))
    site.create(jobs.pod("of-foreign", hostname="group-foreign", schedulerName="other"))
    submit(site, kind, native_group("g", 2, parentCompositePodGroupName="parent"))
    site.create(jobs.nodes(2), jobs.pod("busy", nodeName="n1"), jobs.pod("of-bad", hostname="group-bad"))
    site.create([jobs.pod(f"g{n}", hostname="group-g") for n in range(2)])
    site.scheduler.start()

    until_told(site, "of-bad", "Invalid")
    site.until(lambda: site.events("bad", "Invalid") and site.events("g", "NotHonoured"))
    said = site.until(lambda: condition(stored(site, kind, "g"), "PodGroupInitiallyScheduled"))
    assert (said["reason"], said["message"].partition(":")[0]) == ("Unschedulable", "GangDoesNotFit")
    site.kubelets.finish(site.namespace, "busy")
    site.until(lambda: holds(stored(site, kind, "g"), "PodGroupInitiallyScheduled"))
    assert {site.node_of("g0"), site.node_of("g1")} == {"n1", "n2"}

    spec = {"podGroups": [{"name": "all", "policy": {"gang": {"minCount": 2}}}]}
    submit(site, stand_in(WORKLOAD), {"kind": "Workload", "metadata": {"name": "w"}, "spec": spec})
    site.create(jobs.pod("w0", 0, hostname="workload-w"))
    until_told(site, "w0", "GangIncomplete")
    site.create(jobs.pod("w1", 0, hostname="workload-w"))
    site.until(lambda: site.node_of("w0") and site.node_of("w1"))
    assert "status" not in stored(site, kind, "foreign") and not site.events("foreign", "NotHonoured")
