"""Commands that read a cluster judge by the settings of its install."""

import json

import pytest

import bayplan
from bayplan.install.parts import configuration_map
from bayplan.objects import kinds
from bayplan.objects.documents import dump_yaml, parse_documents
from tests.support import jobs, scheduler
from tests.support.controlplane import ControlPlane, wait_until, write_kubeconfig
from tests.support.scenes import node, pod, priorities
from tests.support.tenants import account

PATIENT = json.dumps(jobs.settings(preemption={"minRunTime": "1h"}))


@pytest.fixture(scope="module")
def plane():
    """An install in `batch` with no pods and no webhooks, a tenant's lookalike of its ConfigMap, and a full node."""
    printed = scheduler.bayplan("manifests", "-n", "batch", "--config=-", stdin=PATIENT)
    wanted = ("CustomResourceDefinition", "Namespace", "ClusterRole", "ClusterRoleBinding", "ConfigMap")
    items = [each.body for each in parse_documents(printed.encode(), "manifests") if each.body["kind"] in wanted]
    more = [configuration_map("default", "nonsense"), node("n1"), *priorities(5), pod("old", 6, nodeName="n1")]
    with ControlPlane() as plane:
        plane.install_crds(dump_yaml(items))
        plane.kubectl("create", "-f", "-", stdin=dump_yaml(more))
        yield plane


def start_and_notes(kubeconfig, **options):
    answer = bayplan.explain(pod("new", 8, priority=5), kubeconfig=kubeconfig, **options)
    return answer.items[0].start.when, [note.split(",")[0] for note in answer.notes]


def kubeconfig_of(plane, name, role):
    token = account(plane, "default", name)
    plane.kubectl("create", "clusterrolebinding", name, f"--clusterrole={role}", f"--serviceaccount=default:{name}")
    wait_until(
        lambda: "nodes" in plane.kubectl("auth", "can-i", "--list", f"--as=system:serviceaccount:default:{name}")
    )
    return write_kubeconfig(plane.dir / name, plane.cluster, {"token": token})


def test_a_queue_admin_gets_the_installs_answer(plane):
    assert start_and_notes(kubeconfig_of(plane, "admin", "bayplan-queue-admin")) == ("at", [])


def test_a_given_configuration_comes_first(plane, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(jobs.settings()))
    assert start_and_notes(plane.kubeconfig, config=config) == ("now", [])


def test_one_who_may_not_read_them_is_told(plane):
    role = plane.api("GET", kinds.CLUSTER_ROLE.path(name="bayplan-queue-admin"))
    rules = [rule for rule in role["rules"] if "resourceNames" not in rule]
    plane.api("POST", kinds.CLUSTER_ROLE.path(), {"metadata": {"name": "reader"}, "rules": rules})
    told = ["you may not read the settings of an install", "you may not read Cluster Autoscaler's status"]
    told.append("you may not read the record of recent run times")
    assert start_and_notes(kubeconfig_of(plane, "reader", "reader")) == ("now", told)
