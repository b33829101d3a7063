"""Pods that have no Workload, as the recorder counts them."""

from bayplan.history.past import Period
from bayplan.history.usage import read_usage
from tests.history.test_recorder import fed  # noqa: F401
from tests.support import jobs, volcano


def test_a_gang_is_one_job_whichever_scheduler_it_names(fed):  # noqa: F811
    def owned(kind, name, controller=True):
        return {"apiVersion": "v1", "kind": kind, "name": name, "uid": f"uid-{name}", "controller": controller}

    grouped, of_volcano = "scheduling.k8s.io/group-name", {"ownerReferences": [owned("Job", "mpi")]}
    of_volcano["annotations"] = {grouped: "mpi-uid-mpi", "volcano.sh/queue-name": "research"}
    pairs = [
        ("scheduler-plugins-scheduler", {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}, {}),
        ("bayplan", {}, {"schedulingGroup": {"podGroupName": "native"}}),
        ("volcano", {"annotations": {grouped: "bare"}}, {}),
        ("volcano", of_volcano, {}),
    ]
    pods = [each for each in pairs for _ in range(2)]
    pods += [("own-name", {"ownerReferences": [owned("SparkApplication", "pi")]}, {})]
    pods += [("own-name", {"ownerReferences": [owned("SparkApplication", "pi", False), owned("Pod", "driver")]}, {})]
    fed.see(volcano.pod_group("bare", 2, queue="etl"))
    for number, (scheduler, meta, spec) in enumerate(pods):
        pod = jobs.pod(f"p{number}", 1, nodeName="a", schedulerName=scheduler, **spec)
        fed.see(pod | {"metadata": pod["metadata"] | meta})
    fed.write(0)
    fed.write(36)
    rows = read_usage(fed.recorder._database.name, "queue", Period()).items
    expected = {"(none)": (3, 0.06), "research": (1, 0.02), "etl": (1, 0.02)}
    assert {row.name: (row.jobs, row.gpu_hours) for row in rows} == expected


def test_a_volcano_job_has_waited_since_its_group_was_made(fed):  # noqa: F811
    owned = {"ownerReferences": [{"apiVersion": "v1", "kind": "Job", "name": "j", "uid": "j", "controller": True}]}
    group = volcano.pod_group("j-j", 1)
    group["metadata"] |= owned
    pod = jobs.pod("p", 1, nodeName="a", schedulerName="volcano")
    pod["metadata"] |= owned | {"annotations": {"scheduling.k8s.io/group-name": "j-j"}}
    fed.see(group, age=600)
    fed.see(pod)
    fed.write(0)
    fed.see(group, gone=True)
    fed.see(pod | {"status": {"phase": "Succeeded"}})
    fed.write(10)
    (row,) = read_usage(fed.recorder._database.name, "queue", Period()).items
    assert (row.name, row.median_wait) == ("default", 600)
