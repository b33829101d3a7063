import pytest

import bayplan
from bayplan.frontends.kueue import labels
from bayplan.objects import kinds
from tests.support.scenes import GPU, Scene, flavor, job, node, priorities, queue

CLUSTER = [node("n"), flavor(), *priorities(9), *queue(gpus=4, preemption={"withinClusterQueue": "LowerPriority"})]
WORK = {"name": "work", "container": {"image": "none", "resources": {"limits": {GPU: 1}}}}


def workflow(main, *others, **spec):
    """Each of its pods runs for ten seconds."""
    templates = [{"name": "main"} | main, *others, WORK]
    spec = {"entrypoint": "main", "templates": templates, "podMetadata": {"labels": {labels.QUEUE: "team"}}} | spec
    meta = {"name": "w", "annotations": {"bayplan.dev/run-for": "10s"}}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": meta, "spec": spec}


def step(name="s", template="work", **fields):
    return {"name": name, "template": template, **fields}


def dag(*tasks):
    return {"dag": {"tasks": list(tasks)}}


def starts(*objects):
    report = bayplan.simulate([*CLUSTER, *objects])
    return sorted(each.started for each in report.jobs if each.kind == "Pod"), report.notes


PAIR = {"name": "pair", "steps": [[step()], [step()]]}
STARTS = {
    "one pod": (workflow({"script": {"image": "none"}}), [0]),
    "steps": (workflow({"steps": [[step()], [step("a"), step("b")], [step()]]}), [0, 10, 10, 20]),
    "a diamond": (
        workflow(
            dag(
                step("d", depends="b && c.Succeeded"),
                step("a"),
                step("b", dependencies=["a"]),
                step("c", "pair"),
            ),
            PAIR,
        ),
        [0, 0, 10, 10, 20],
    ),
    "more than the quota": (workflow({"steps": [[step(withSequence={"count": "6"})]]}), [0, 0, 0, 0, 10, 10]),
    "the Workflow's parallelism": (workflow({"steps": [[step(withItems=[1, 2, 3])]]}, parallelism=2), [0, 0, 10]),
    "a template's counts its branches": (
        workflow({"steps": [[step(template="pair", withItems=[1, 2, 3])]], "parallelism": 2}, PAIR),
        [0, 0, 10, 10, 20, 30],
    ),
    "a pause": (
        workflow({"steps": [[step(template="nap")], [step()]]}, {"name": "nap", "suspend": {"duration": "1m"}}),
        [60],
    ),
    "an empty loop": (workflow({"steps": [[step(withItems=[])], [step()]]}), [0]),
}


@pytest.mark.parametrize(("given", "times"), STARTS.values(), ids=STARTS)
def test_each_pod_is_queued_once_those_before_it_have_succeeded(given, times):
    assert starts(given) == (times, ())


def test_parameters_reach_a_pods_queue_and_size():
    patch = "containers: [{name: main, resources: {limits: {nvidia.com/gpu: '{{inputs.parameters.gpus}}'}}}]"
    sized = WORK | {"name": "sized", "inputs": {"parameters": [{"name": "gpus"}]}, "podSpecPatch": patch}
    sized["metadata"] = {"labels": {labels.QUEUE: "{{workflow.parameters.queue}}"}}
    loop = step(template="sized", withItems=[{"n": 2}, {"n": 3}])
    loop["arguments"] = {"parameters": [{"name": "gpus", "value": "{{item.n}}"}]}
    given = workflow({"steps": [[loop]]}, sized, arguments={"parameters": [{"name": "queue", "value": "other"}]})
    scene = Scene([*CLUSTER, *queue("other"), given]).at(1)
    admissions = [each["status"]["admission"] for each in scene.all(kinds.WORKLOAD)]
    assert [(a["clusterQueue"], a["podSetAssignments"][0]["resourceUsage"][GPU]) for a in admissions] == [
        ("other", "2"),
        ("other", "3"),
    ]
    assert [each["name"] for each in scene.live_pods()[0]["spec"]["containers"]] == ["wait", "main"]


@pytest.mark.parametrize(("policy", "times"), [("OnError", [0, 25, 35]), ("OnFailure", [0])])
def test_an_evicted_pod_is_an_error_that_only_some_policies_retry(policy, times):
    given = workflow({"steps": [[step()], [step()]]}, retryStrategy={"limit": 1, "retryPolicy": policy})
    found, notes = starts(given, job("urgent", gpus=4, at=5, runs=20, priority=9))
    assert (found, ["w-work-0 was evicted" in note for note in notes]) == (times, [True] * (policy == "OnFailure"))


def test_a_deadline_ends_it_and_explain_judges_its_first_pods():
    given = workflow({"steps": [[step()], [step()], [step()]]}, activeDeadlineSeconds=15)
    found, (note,) = starts(given)
    assert (found, "reached its activeDeadlineSeconds" in note) == ([0, 10], True)
    assert [(item.name, item.verdict) for item in bayplan.explain([*CLUSTER, given]).items] == [("w-work-0", "fits")]


LEFT_OUT = {
    "spec.templates[0].steps[0][0].when: depends on": workflow({"steps": [[step(when="{{x}} == 1")]]}),
    "spec.templates[0].dag.tasks[1].depends: depends on": workflow(dag(step("a"), step(depends="a.Failed"))),
    "spec.templates[0]: calls itself": workflow({"steps": [[step(template="main")]]}),
    "spec.workflowTemplateRef: names a template": workflow({}, workflowTemplateRef={"name": "t"}),
    "spec.templates[0]: its pod depends on {{x}}": workflow({"script": {}, "nodeSelector": {"a": "{{x}}"}}),
    "status: it has begun": workflow(WORK) | {"status": {"phase": "Running"}},
}


@pytest.mark.parametrize("reason", LEFT_OUT)
def test_one_whose_course_cannot_be_told_is_left_out_by_name(reason):
    found, (note,) = starts(LEFT_OUT[reason])
    assert (found, f"Workflow default/w: is left out: {reason}" in note) == ([], True)


BAD = {
    "there is no template named 'gone'": workflow({"steps": [[step(template="gone")]]}),
    "depends on itself": workflow(dag(step("a", depends="a"))),
    "more than the limit of 10,000": workflow({"steps": [[step(withSequence={"count": 10**9})]]}),
    "needs one of container": workflow({}),
    "podSpecPatch: must be one map": workflow({"script": {}, "podSpecPatch": "a: ["}),
    "resources": workflow({"container": {"resources": {"limits": {"cpu": "many"}}}}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_one_is_refused(message):
    with pytest.raises(bayplan.InputError, match=message):
        starts(BAD[message])
