import json

import pytest

from bayplan.frontends.kueue import labels
from bayplan.frontends.kueue.configuration import apply_configuration
from bayplan.install.webhook_rules import webhook_configurations
from bayplan.jobs.kinds import frameworks
from bayplan.model.selectors import matches
from bayplan.model.settings import NAMESPACE_NAME, Settings
from bayplan.objects.errors import InputError
from bayplan.objects.meta import decode
from bayplan.objects.selectors import LabelSelector, selector_of
from tests.support.jobs import kueue_configuration

ALL = {"manageJobsWithoutQueueName": True}
OPT_IN = {"managedJobsNamespaceSelector": {"matchLabels": {"batch": "yes"}}}
QUEUED = {labels.QUEUE: "team"}


def hooks(configuration):
    settings, _ = apply_configuration(kueue_configuration(**configuration), Settings(), frameworks())
    return [hook for each in webhook_configurations(settings, None, "us") for hook in each["webhooks"]]


def selects(selector, marks):
    return matches(selector_of(decode(json.dumps(selector).encode(), LabelSelector)), marks)


# The configuration, the resource, its namespace, its labels, and whether it is refused while bayplan is down.
WHILE_DOWN = {
    "a queued job": ({}, "jobs", "ml", QUEUED, True),
    "a queued pod": ({}, "pods", "ml", QUEUED, True),
    "an ordinary job": ({}, "jobs", "ml", {}, False),
    "an ordinary pod": ({}, "pods", "ml", {}, False),
    "a queue": ({}, "localqueues", "ml", {}, False),
    "a kind that is off": ({"integrations": {"frameworks": ["batch/job"]}}, "pods", "ml", QUEUED, False),
    "a job where all jobs are queued": (ALL, "jobs", "ml", {}, True),
    "a pod where all jobs are queued": (ALL, "pods", "ml", {}, False),
    "a job in a namespace that opted in": (OPT_IN, "jobs", "batch", {}, True),
    "a pod that would be queued in a namespace that opted in": (ALL | OPT_IN, "pods", "batch", {}, True),
    "a job in a namespace that did not": (ALL | OPT_IN, "jobs", "ml", {}, False),
    **{
        f"{name} in {namespace}": (ALL | OPT_IN, "pods", namespace, marks, False)
        for name, marks in (("a queued pod", QUEUED), ("a pod", {}))
        for namespace in ("kube-system", "bayplan-system")
    },
}


@pytest.mark.parametrize(
    ("configuration", "resource", "namespace", "marks", "refused"), WHILE_DOWN.values(), ids=WHILE_DOWN
)
def test_only_queued_work_fails_closed(configuration, resource, namespace, marks, refused):
    place = {NAMESPACE_NAME: namespace, "batch": "no" if namespace == "ml" else "yes"}
    assert refused == any(
        hook["failurePolicy"] == "Fail"
        and any(resource in rule["resources"] for rule in hook["rules"])
        and selects(hook["namespaceSelector"], place)
        and selects(hook["objectSelector"], marks)
        for hook in hooks(configuration)
    )


def test_no_rule_can_stop_a_deletion():
    for hook in hooks(ALL | OPT_IN):
        operations = {operation for rule in hook["rules"] for operation in rule["operations"]}
        assert operations <= {"CREATE", "UPDATE"}
        if "UPDATE" in operations:
            assert hook["matchConditions"][0]["expression"].startswith("!has(object.metadata.deletionTimestamp) && ")


@pytest.mark.parametrize("url", ["hooks:9443", "http://hooks", "https://hooks:port", "https://hooks/mutate", ""])
def test_a_url_that_the_api_server_could_not_call_is_refused(url):
    with pytest.raises(InputError, match="--webhook-url"):
        webhook_configurations(Settings(), url, "us")
