"""Victims for gangs that cannot be placed one pod after another."""

from bayplan.jobs.jobset import JOB_SET
from tests.support import job_kinds
from tests.support.scenes import GPU, Scene, flavor, job, node, priorities, queue

TEAM = [*priorities(9), flavor(), *queue(preemption={"withinClusterQueue": "LowerPriority"})]


def role(name, pods, gpus, **fields):
    made = job_kinds.replicated(name, pods, **fields)
    made["template"]["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: gpus}}
    return made


def job_set(name, *roles, urgent=True, exclusive=None):
    made = job_kinds.manifest(JOB_SET, name, {"replicatedJobs": list(roles)}, submit_at="5s" if urgent else "0s")
    made["metadata"]["labels"] |= {"kueue.x-k8s.io/priority-class": "p9"} if urgent else {}
    made["metadata"]["annotations"] |= {job_kinds.EXCLUSIVE: exclusive} if exclusive else {}
    return made


def test_a_gang_that_fits_only_when_packed_evicts_for_that():
    nodes = [node(f"n{index}", 10) for index in range(2)]
    gang = job_set("vip", role("large", 2, 4), role("small", 4, 3))
    scene = Scene([*TEAM, *nodes, job("a", 10), job("b", 10), gang]).at(10)
    assert (sorted(scene.evictions), scene.starts["vip"]) == (["a", "b"], [5])


def test_stages_that_never_overlap_evict_for_the_larger_one():
    gang = job_set("vip", role("first", 1, 8), role("second", 1, 8, **job_kinds.after(first="Complete")))
    scene = Scene([*TEAM, node("n0"), job("a", 8), gang]).at(10)
    assert (scene.evictions, scene.starts["vip"]) == (["a"], [5])


def test_an_exclusive_domain_is_cleared_of_its_holder_though_it_has_room():
    nodes = [node(f"n{index}", rack=f"r{index // 2}") for index in range(4)]
    holders = [job_set(name, role("w", 1, 1), urgent=False, exclusive="rack") for name in "ab"]
    scene = Scene([*TEAM, *nodes, *holders, job_set("vip", role("w", 2, 8), exclusive="rack")]).at(10)
    assert (scene.evictions, scene.starts["vip"]) == (["b"], [5])
