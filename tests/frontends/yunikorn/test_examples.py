"""YuniKorn's own examples end as its documentation says."""

import json
from collections import Counter
from pathlib import Path

import pytest

import bayplan
from bayplan.controllers.frontends.registry import wrap_bare
from bayplan.objects.documents import read_documents
from tests.support.scenes import node

EXAMPLES = Path(__file__).parents[4] / "shared" / "data" / "yunikorn-examples"
pytestmark = pytest.mark.skipif(not EXAMPLES.is_dir(), reason="YuniKorn's examples are not at hand")

REFUSED = {
    "limit.yaml": "queue root.level1: limits[1].groups",
    "storage-class.yaml": "metadata.annotations[storageclass.kubernetes.io/is-default-class]",
    "driver.yaml": "metadata.annotations[",
    "executor.yaml": "metadata.name",
}
GROUPS = {"admin": "admin", "sue": "group-a", "kim": "group-b", "anonymous": "anonymous"}


@pytest.mark.slow
def test_every_file_is_read_but_four():
    for path in sorted(EXAMPLES.rglob("*.yaml")):
        if path.name in REFUSED:
            with pytest.raises(bayplan.InputError) as refused:
                bayplan.simulate([path])
            assert REFUSED[path.name] in str(refused.value)
        else:
            assert all(job.state == "running" or job.reasons for job in bayplan.simulate([path]).jobs), path


def applied(name, user=None, **times):
    """The file's objects, as the webhook leaves them when that user applies it."""
    bodies = [each.body for each in read_documents([EXAMPLES / "examples" / name], wrap_bare)]
    for body in (body for body in bodies if body["kind"] in ("Pod", "Job", "Deployment")):
        body["metadata"].setdefault("annotations", {}).update(
            {f"bayplan.dev/{k}-at": f"{v}s" for k, v in times.items()}
        )
        notes = body["spec"].get("template", body)["metadata"].setdefault("annotations", {})
        notes |= {"yunikorn.apache.org/user.info": json.dumps({"user": user, "groups": [GROUPS[user]]})} if user else {}
    return bodies


def running(*files, at=()):
    report = bayplan.simulate([body for file in files for body in file], at=at)
    return dict(Counter(job.queue for job in report.jobs if job.state == "running"))


@pytest.mark.parametrize(
    ("rule", "queues"),
    [
        ("fixed", {"root.last_resort": 1}),
        ("provided", {"root.developer.my_special_queue": 1}),
        ("tag", {"root.default": 1, "root.testing": 1}),
        ("username", {"root.finance_dot_test": 1}),
    ],
)
def test_placement(rule, queues):
    assert (
        running(applied(f"placements/{rule}/config.yaml"), applied(f"placements/{rule}/{rule}_example.yaml")) == queues
    )


def test_placement_by_group():
    files = [applied(f"authz/placement-rules/nginx-{user}.yaml", user) for user in GROUPS]
    system = ("root.system.high-priority", "root.system.low-priority")
    tenants = ("root.tenants.group-a.sue", "root.tenants.group-b.dev", "root.tenants.group-b.test")
    assert running(applied("authz/placement-rules/yunikorn-configs.yaml"), *files) == dict.fromkeys(system + tenants, 1)


@pytest.mark.parametrize(
    ("file", "user", "queues"),
    [(1, "sue", {"root.tenants.group-a": 1}), (2, "kim", {"root.tenants.group-b": 1}), (3, "anonymous", {})],
)
def test_access(file, user, queues):
    assert running(applied("authz/acl/yunikorn-configs.yaml"), applied(f"authz/acl/nginx-{file}.yaml", user)) == queues


def test_limits():
    files = [applied(f"authz/resource-limits/nginx-{user}.yaml", user) for user in ("admin", "sue")]
    expected = {"root.system": 1, "root.tenants.group-a": 3}
    assert running(applied("authz/resource-limits/yunikorn-configs.yaml"), *files) == expected


def test_priorities_and_their_fence():
    cluster = [node("n", 0, cpus=13), *applied("authz/priority/yunikorn-configs.yaml")]
    offsets = {"root.system.high-priority": 8, "root.system.normal-priority": 5}
    assert running(cluster, applied("authz/priority/system.yaml", "admin")) == offsets
    tenants = running(
        cluster, *(applied(f"authz/priority/nginx-{user}.yaml", user) for user in ("admin", "sue", "kim"))
    )
    assert tenants == {"root.system.normal-priority": 7, "root.tenants.group-a": 6}


@pytest.mark.parametrize(
    ("moment", "tenants"),
    [
        (50, {"low": 5}),
        (150, {"low": 2, "normal": 3}),
        (250, {"normal": 5}),
        (350, {"normal": 3, "high": 2}),
        (450, {"high": 5}),
        (550, {"high": 3, "normal": 2}),
    ],
)
@pytest.mark.slow
def test_preemption_step_by_step(moment, tenants):
    steps = {
        "yunikorn-configs": {},
        "low-priority-job-outside-fence": {},
        "low-priority-job": {"end": 200},
        "normal-priority-job": {"submit": 100, "end": 400},
        "high-priority-job": {"submit": 300},
        "normal-priority-job-with-9999-priority-class": {"submit": 500},
    }
    files = [applied(f"preemption/{name}.yaml", **times) for name, times in steps.items()]
    expected = {f"root.sandbox.tenants.tenant-{name}": pods for name, pods in tenants.items()}
    assert running([node("n")], *files, at=moment) == expected | {"root.sandbox.system.system-low": 5}
