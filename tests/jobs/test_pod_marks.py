import msgspec
import pytest

from bayplan.frontends.kueue import labels
from bayplan.jobs import pod_marks as marks
from bayplan.jobs.pod import Member
from bayplan.objects.pod_facts import read_pod
from tests.support import jobs, serving

PARENTS = [serving.deployment("a", 2), serving.stateful_set("a", 2), serving.leader_worker_set("a", 2)]


@pytest.mark.parametrize("parent", PARENTS, ids=lambda parent: parent["kind"])
def test_a_parent_hands_its_queue_down_once(parent):
    marked = marks.mark_parent(parent)
    assert {each["metadata"]["labels"][labels.QUEUE] for each in marks.parent_templates(marked)} == {"team"}
    assert marks.mark_parent(marked) == marked != parent
    assert marks.mark_pod(jobs.pod("p"), parent)["metadata"]["labels"][labels.QUEUE] == "team"


@pytest.mark.parametrize("marked_by", ["statefulset", "leaderworkerset.x-k8s.io/leaderworkerset"])
def test_a_stateful_set_that_is_already_marked_is_not_restarted(marked_by):
    parent = serving.stateful_set("a", 2)
    parent["spec"]["template"]["metadata"]["annotations"] = {marks.PARENT: marked_by}
    assert marks.mark_parent(parent) == parent


def test_a_role_has_the_name_that_kueue_gives_it():
    spec = {"containers": [{"name": "c", "resources": {"requests": {}}}]}
    data = msgspec.json.encode({"metadata": {"name": "p"}, "spec": spec})
    assert Member(read_pod(data), data).role == "a9f06f3a"
