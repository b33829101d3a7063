"""Gangs that only a packing search can allocation, and gangs that nothing can."""

from collections import Counter

from tests.support import jobs
from tests.support.serving import member


def test_a_gang_of_two_sizes_fills_its_nodes_and_a_wide_job_is_told_how_to_run(site):
    sizes = {"a": 4, "b": 4, "c": 3, "d": 3, "e": 3, "f": 3}
    site.create(jobs.nodes(2, 10), jobs.flavor(), jobs.queue(), jobs.job("wide", 9, 4))
    site.create([member(name, len(sizes), gpus) for name, gpus in sizes.items()])
    site.scheduler.start()
    site.until(lambda: all(map(site.node_of, sizes)))
    taken = Counter(site.node_of(name) for name, gpus in sizes.items() for _ in range(gpus))
    assert list(taken.values()) == [10, 10]
    site.until(lambda: 'job-min-parallelism: "4"' in site.reason("wide"))
