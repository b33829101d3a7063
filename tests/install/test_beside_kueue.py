import pytest

from bayplan.configuration import beside_kueue, settings_from
from bayplan.controllers.scopes import scopes
from bayplan.frontends.kueue.lease import KUEUE_LEASE
from bayplan.install import whole
from bayplan.install.pods import usual_values
from bayplan.objects.documents import Document
from bayplan.objects.errors import InputError
from tests.support import jobs

# Kueue's own Configuration names its lease.
GIVEN = beside_kueue([Document("file", jobs.kueue_configuration(leaderElection={"resourceName": KUEUE_LEASE}))])


@pytest.fixture(scope="module")
def objects():
    return whole.inside(GIVEN, None, usual_values("1"), visible=False)


def granted(objects):
    """The group, resource and verb of each right that the scheduler's account has on the whole cluster."""
    bindings = (each for each in objects if each["kind"] == "ClusterRoleBinding")
    bound = {each["roleRef"]["name"] for each in bindings if each["subjects"][0]["name"] == "bayplan"}
    roles = (each for each in objects if each["kind"] == "ClusterRole" and each["metadata"]["name"] in bound)
    rules = [rule for role in roles for rule in role["rules"]]
    return {
        (rule["apiGroups"][0], name, verb) for rule in rules for name in rule["resources"] for verb in rule["verbs"]
    }


def test_nothing_of_kueues_is_installed_or_taken(objects):
    assert not [each for each in objects if each["metadata"]["name"].endswith("kueue.x-k8s.io")]
    assert not [each for each in objects if each["metadata"]["name"].startswith("kueue")]
    assert settings_from(GIVEN)[0].election.name != KUEUE_LEASE


def test_only_new_pods_are_sent_to_a_webhook_and_it_fails_open(objects):
    hooks = [hook for each in objects for hook in each.get("webhooks", ())]
    assert {
        (hook["failurePolicy"], *rule["resources"], *rule["operations"]) for hook in hooks for rule in hook["rules"]
    } == {("Ignore", "pods", "CREATE")}
    assert all(hook["objectSelector"] for hook in hooks)


def test_it_may_read_what_it_watches_and_change_no_job_or_queue(objects):
    rights = granted(objects)
    assert {(kind.group, kind.plural, "watch") for kind in scopes(settings_from(GIVEN)[0])} <= rights
    assert not [kind for kind, namespace in scopes(settings_from(GIVEN)[0]).items() if namespace == "bayplan-system"]
    writes = {right for right in rights if right[2] not in ("get", "list", "watch")}
    assert {(name, verb) for group, name, verb in writes if group in ("kueue.x-k8s.io", "batch", "apps")} == {
        *(("workloads", "patch"), ("workloads/status", "patch"), ("admissionchecks/status", "patch"))
    }
    assert not [right for right in writes if right[2] == "delete"]


def test_it_does_not_go_with_yunikorn():
    with pytest.raises(InputError, match="besideKueue"):
        settings_from(beside_kueue([Document("file", jobs.settings(schedulerNames=["yunikorn"]))]))
