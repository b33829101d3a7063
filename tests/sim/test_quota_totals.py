"""A what-if that adds nodes and no quota says so."""

import pytest

import bayplan
from tests.support import jobs

CLUSTER = [*jobs.nodes(2), jobs.flavor(), *jobs.queue(gpus=8), jobs.job("a", 2), jobs.job("b")]
MORE = jobs.node("new")
IN_A_COHORT = jobs.cohort("all", resourceGroups=jobs.cluster_queue(gpus=4)["spec"]["resourceGroups"])
CHANGES = {
    "a node": ([MORE], [], "nvidia.com/gpu: nodes from 8 to 12, quota 8"),
    "larger nodes in place of the old": ([jobs.node("big", 16)], ["nodes"], "nodes from 8 to 16, quota 8"),
    "a node and less quota": ([MORE, jobs.cluster_queue(gpus=6)], [], "nodes from 8 to 12, quota 6"),
    "a node and a queue's quota": ([MORE, jobs.cluster_queue(gpus=12)], [], None),
    "a node and a cohort's quota": ([MORE, IN_A_COHORT], [], None),
    "the same nodes again": (jobs.nodes(2), [], None),
}


@pytest.mark.parametrize(("added", "removed", "said"), CHANGES.values(), ids=CHANGES)
def test_a_comparison(added, removed, said):
    report = bayplan.simulate(CLUSTER, compare=added, compare_without=removed)
    notes = [note for note in (*report.notes, *report.alternative.notes) if "adds nodes and no quota" in note]
    assert [said in note for note in notes] == ([True] if said else [])


def test_quota_that_covers_the_new_nodes_needs_no_note():
    assert bayplan.simulate([*jobs.nodes(2), jobs.flavor(), *jobs.queue(gpus=12)], compare=MORE).alternative.notes == ()
