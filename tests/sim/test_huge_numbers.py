"""The largest times and amounts that the API server takes."""

import pytest

import bayplan
from bayplan.objects.times import parse_time, spell_time
from tests.support.scenes import GPU, Scene, explained, flavor, job, node, pod, queue

LONGEST = 2**31 - 1  # seconds, or 68 years
LARGEST = 2**63 - 1


def long_line():
    long = [job(f"long-{index}", 8, limit=LONGEST) for index in range(125)]
    return [node("n"), flavor(), *queue(), *queue("other"), *long, job("behind", 8, queue="other")]


@pytest.mark.slow
def test_a_start_past_the_year_9999_is_told_as_that():
    assert "It should start after the year 9999, behind default/long-124" in Scene(long_line()).at(1).reason("behind")
    start = explained(long_line())["behind"].start
    assert (start.time, start.in_seconds) == ("9999-12-31T23:59:59Z", 125 * LONGEST)


@pytest.mark.slow
def test_a_simulation_stops_where_timestamps_end():
    report = bayplan.simulate(long_line())
    starts = [each.started for each in report.jobs if each.started is not None]
    assert starts == [index * LONGEST for index in range(118)]
    assert "the simulation stops early, since timestamps end with the year 9999" in report.notes


@pytest.mark.parametrize(
    ("given", "spelt"),
    [("0001-01-01T00:00:00+10:00", "0001-01-01T00:00:00Z"), ("9999-12-31T23:59:59-10:00", "9999-12-31T23:59:59Z")],
)
def test_any_timestamp_that_is_read_can_be_spelt(given, spelt):
    assert spell_time(parse_time(given)) == spelt


def sized(body, resource, amount):
    spec = body["spec"].get("template", body)["spec"]
    spec["containers"] = [{"name": name, "image": "job", "resources": {"limits": {resource: amount}}} for name in "ab"]
    return body


def limited(body, seconds):
    body["spec"]["activeDeadlineSeconds"] = seconds
    return body


HUGE = {
    **{f"job of {each}": sized(job("huge", pods=1000), each, str(LARGEST)) for each in ("cpu", "memory", GPU)},
    **{f"pod of {each}": sized(pod("huge"), each, str(LARGEST)) for each in ("cpu", "memory", GPU)},
    "bound pod": sized(pod("huge", nodeName="m"), "memory", "1e300"),
    "job's deadline": limited(job("huge", 8, 2), LARGEST),
    "pod's deadline": limited(pod("huge", 8), LONGEST),
    "grace period": job("huge", 8, limit=5, terminationGracePeriodSeconds=LARGEST),
    "node": node("huge", gpus=LARGEST, cpus=LARGEST),
}


@pytest.mark.parametrize("huge", HUGE.values(), ids=HUGE)
def test_a_huge_number_stops_nobody(huge):
    scene = Scene([node("m"), node("n"), flavor(), *queue(gpus=str(LARGEST)), huge, job("small", 0), job("next", 8, 2)])
    assert "small" in scene.at(10).running()
    assert scene.dump()
