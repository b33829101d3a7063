import json
import re

import pytest

from bayplan.objects.documents import read_documents
from bayplan.objects.errors import FieldError
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.objects.crd import topology_definition
from bayplan.plugins.numa.objects.reports import write_report
from tests.support.numa import GPU, SHARED, STATIC_MEMORY, config, empty_report, foreign_topology, report_from, shape

# As the first release stored it. It must stay readable.
VERSION_1 = {
    "zones": [{"id": 0, "cpus": "0-3", "memory": {"memory": 4096}, "distances": [10]}],
    "sockets": ["0-3"],
    "cores": ["0,2", "1,3"],
    "caches": ["0-3"],
    "devices": [{"resource": GPU, "zones": "0", "count": 2, "used": 1}],
    "staticCpus": True,
    "cpuOptions": ["full-pcpus-only"],
    "reservedCpus": "0",
    "usedCpus": "1,3",
    "memory": [{"allocatable": {"memory": 3072}, "used": {"memory": 1024}, "blocks": 1, "group": "0"}],
    "pods": [
        {
            "uid": "u",
            "name": "ml/a",
            "cpus": "1,3",
            "devices": [1],
            "memory": [{"resource": "memory", "size": 1024, "zones": "0"}],
        }
    ],
}


def with_state(**changes):
    return foreign_topology() | {
        "attributes": [{"name": "bayplan.dev/state.v1", "value": json.dumps(VERSION_1 | changes)}]
    }


def test_the_stored_format_and_its_standard_fields():
    written = write_report(report_from(with_state()))
    assert json.loads(written["attributes"][2]["value"]) == VERSION_1
    assert written["zones"] == [
        {
            "name": "node-0",
            "type": "Node",
            "costs": [{"name": "node-0", "value": 10}],
            "resources": [
                {"name": "cpu", "capacity": "4", "allocatable": "3", "available": "1"},
                {"name": "memory", "capacity": "4Ki", "allocatable": "3Ki", "available": "2Ki"},
                {"name": GPU, "capacity": "2", "allocatable": "2", "available": "1"},
            ],
        }
    ]


def test_a_report_reads_back():
    fleet = NumaCache()
    fleet.set_report(empty_report(config("restricted", "align-by-socket", **STATIC_MEMORY), gpus=(0, 1, None)))
    fleet.add("n", "a", shape(20, 2, "40Gi"), "a")
    report = fleet.predicted_report("n")
    assert report.holders
    assert report_from(write_report(report)) == report


def test_another_exporters_amounts_survive_the_model():
    given = foreign_topology(free_gpus=(1, 4), free_cpus=(20, 32))
    report = report_from(given)
    assert [zone["resources"] for zone in write_report(report)["zones"]] == [z["resources"] for z in given["zones"]]
    assert report_from(write_report(report)) == report


def test_the_older_way_to_name_a_policy_and_a_later_version_of_the_state():
    later = [{"name": "bayplan.dev/state.v2", "value": "?"}]
    report = report_from(foreign_topology() | {"attributes": later, "topologyPolicies": ["SingleNUMANodePodLevel"]})
    assert (report.policies.topology, report.policies.scope, report.holders) == ("single-numa-node", "pod", None)


def test_no_allocatable_cpus_means_that_none_are_pinned():
    given = foreign_topology(free_cpus=(0, 0))
    for zone in given["zones"]:
        zone["resources"][0]["allocatable"] = "0"
    assert not report_from(given).policies.static_cpus


def one_zone(name="node-0", size="4"):
    resource = {"name": "cpu", "capacity": size, "allocatable": size, "available": size}
    return foreign_topology() | {"zones": [{"name": name, "type": "Node", "resources": [resource]}]}


REFUSED = {
    "an unknown policy": (foreign_topology(policy="strict"), "attributes[topologyManagerPolicy]: must be one of"),
    "no zones": (foreign_topology() | {"zones": []}, "zones: must have 1 to 64 of type Node"),
    "a zone with no number": (one_zone("left"), "zones[0].name: must be unique and like node-0"),
    "no quantity": (one_zone(size="many"), "zones[0].resources[cpu]: 'many' is not a quantity"),
    "a billion CPUs": (one_zone(size="1G"), "limit of 8192 CPUs"),
    "a state that is cut short": (
        foreign_topology() | {"attributes": [{"name": "bayplan.dev/state.v1", "value": '{"zones": ['}]},
        "attributes[bayplan.dev/state.v1]: ",
    ),
    "cores that overlap": (with_state(cores=["0-2", "1,3"]), "cores: does not agree"),
    "a pod with CPUs that are free": (with_state(usedCpus=""), "pods: does not agree"),
    "a device in no zone": (with_state(devices=[{"resource": GPU, "zones": "5", "count": 1}]), "devices: does not"),
}


@pytest.mark.parametrize(("topology", "message"), REFUSED.values(), ids=REFUSED)
def test_a_bad_report(topology, message):
    with pytest.raises(FieldError, match=re.escape(message)):
        report_from(topology)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the standard CRD is not beside the checkout")
def test_the_crd_has_the_fields_of_the_standard_one():
    def outline(schema):
        fields = {
            k: outline(v)
            for k, v in schema.get("properties", {}).items()
            if k not in ("apiVersion", "kind", "metadata")
        }
        return schema.get("type"), schema.get("required"), fields, "items" in schema and outline(schema["items"])

    def versions(crd):
        return [(v["name"], v["storage"], outline(v["schema"]["openAPIV3Schema"])) for v in crd["spec"]["versions"]]

    (standard,) = read_documents([SHARED / "data/crds/topology.node.k8s.io_noderesourcetopologies.yaml"])
    assert topology_definition()["spec"]["names"] == standard.body["spec"]["names"]
    assert versions(topology_definition()) == versions(standard.body)
