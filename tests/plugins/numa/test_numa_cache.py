import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.numa.cache import NumaCache
from bayplan.plugins.numa.objects.reports import write_report
from bayplan.plugins.numa.states import Fit
from tests.support.numa import GPU, STATIC_MEMORY, config, container, empty_report, foreign_topology, report_from, shape


def cache_of(*reports):
    numa = NumaCache()
    for report in reports or [empty_report()]:
        numa.set_report(report)
    return numa


def report_with(configuration=None, **pods):
    """What the agent reports once these pods have started, each with its name for a uid."""
    numa = cache_of(empty_report(configuration))
    for uid, wanted in pods.items():
        numa.add("n", uid, wanted, uid)
    return numa.predicted_report("n")


def free_cpus(numa):
    return tuple(amount // 1000 for amount in numa.judge("n", shape(99)).zones)


def free_gpus(numa):
    return numa.judge("n", shape("500m", 99)).zones


def test_a_refusal_has_the_numbers():
    numa = cache_of(report_with(a=shape(6), b=shape(10)))
    assert numa.judge("n", shape(12)) == Refusal(Code.NUMA, "cpu", 12000, 8000, 1, zones=(8000, 6000), preemptible=True)
    assert not numa.judge("n", shape(17)).preemptible
    assert isinstance(numa.emptied().judge("n", shape(12)), Fit)


@pytest.mark.parametrize(
    ("report", "wanted", "subject"),
    [
        (empty_report(config("none", "full-pcpus-only")), shape(3), "SMTAlignmentError: needs 3 CPUs, but only whole"),
        (report_with(a=shape(2, 2), b=shape(14)), shape(4, 1), "and the NUMA nodes must be the same"),
    ],
)
def test_other_refusals_are_in_the_kubelets_terms(report, wanted, subject):
    refusal = cache_of(report).judge("n", wanted)
    assert (refusal.code, subject in refusal.subject) == (Code.KUBELET, True)


def test_scores_put_alignment_first_and_whole_free_zones_second():
    lenient = config("best-effort")
    started, fresh, split = (
        cache_of(report_with(lenient, **pods)).judge("n", shape(8)).score
        for pods in ({"a": shape(2)}, {}, {"a": shape(10), "b": shape(10)})
    )
    assert started > fresh > split


def test_what_concerns_the_fleet_follows_its_reports():
    numa = NumaCache()
    assert not numa.concerns(shape(2))
    numa.set_report(empty_report(config(cpuManagerPolicy="none")))
    assert [numa.concerns(s) for s in (shape(2), shape("500m", 1))] == [False, True]
    numa.set_report(empty_report())
    assert [numa.concerns(s) for s in (shape(2), shape("500m"))] == [True, False]
    numa.remove_report("n")
    assert not numa.concerns(shape(2))
    assert numa.judge("n", shape(99)) == Fit()


def test_nodes_in_one_state_share_their_verdicts():
    numa = cache_of(empty_report(node="a"), empty_report(node="b", memoryGiPerNUMA=31))
    for node in "ab":
        numa.add(node, node, shape(4), None)
    assert numa.judge("a", shape(20)) is numa.judge("b", shape(20))


def test_a_pod_is_counted_once_before_and_after_its_report():
    numa = cache_of()
    numa.add("n", "a", shape(4), "a")
    numa.add("n", "slot", shape(2), None)
    for report in (empty_report(), report_with(a=shape(4)), report_with(a=shape(4))):
        numa.set_report(report)
        assert free_cpus(numa) == (8, 16)


def test_the_report_outranks_the_replay():
    numa = cache_of()
    numa.add("n", "a", shape(4), "a")
    numa.set_report(report_with(unknown=shape(12), a=shape(4)))
    assert free_cpus(numa) == (2, 12)
    numa.remove("n", "a")
    assert free_cpus(numa) == (2, 16)


def test_a_stale_report_does_not_bring_back_a_pod_that_has_left():
    numa = cache_of()
    numa.add("n", "a", shape(4), "a")
    numa.remove("n", "a")
    for _ in range(2):
        numa.set_report(report_with(a=shape(4)))
        assert free_cpus(numa) == (14, 16)


def test_a_pod_that_the_report_has_dropped_is_not_replayed():
    numa = cache_of(report_with(a=shape(4)))
    numa.add("n", "a", shape(4), "a")
    numa.set_report(empty_report())
    assert free_cpus(numa) == (14, 16)


def test_a_late_report_counts_the_pods_bound_before_it():
    numa = NumaCache()
    numa.set_report(report_with(a=shape(10)), [(uid, shape(10), uid, False) for uid in "ab"])
    assert free_cpus(numa) == (4, 6)


def test_a_slot_makes_way_for_news_or_becomes_a_misfit():
    numa = cache_of()
    numa.add("n", "slot", shape(10), None)
    numa.set_report(report_with(a=shape(10)))
    assert (free_cpus(numa), numa.misfits("n")) == ((4, 6), [])
    numa.set_report(report_with(a=shape(10), b=shape(10)))
    assert numa.misfits("n") == ["slot"]


def test_pods_are_bound_one_at_a_time_and_the_kubelet_does_not_see_slots():
    numa = cache_of()
    numa.add("n", "first", shape(10), None)
    numa.add("n", "second", shape(12), None)
    assert isinstance(numa.begin_binding("n", "second", "uid"), Fit)
    assert (free_cpus(numa), numa.ready_for("n")) == ((2, 6), False)
    numa.end_binding("n", "second")
    assert numa.ready_for("n")
    assert numa.predicted_report("n") == report_with(uid=shape(12))


def test_a_binding_that_the_kubelet_would_reject_is_refused():
    numa = cache_of()
    numa.add("n", "slot", shape(10), None)
    numa.set_report(report_with(a=shape(10), b=shape(10)))
    assert numa.begin_binding("n", "slot", "uid").code is Code.NUMA
    assert numa.ready_for("n")


@pytest.mark.parametrize(
    ("configuration", "wanted"),
    [
        pytest.param(config("none"), shape(2, 1), id="a device from either zone"),
        pytest.param(config(**STATIC_MEMORY), shape(2, init=[container(2, memory="9Gi")]), id="init memory"),
    ],
)
def test_an_outcome_in_doubt_waits_for_the_report(configuration, wanted):
    numa = cache_of(empty_report(configuration))
    numa.add("n", "a", wanted, "a")
    numa.set_report(empty_report(configuration))
    assert not numa.ready_for("n")
    impatient = numa.copy()
    impatient.stop_waiting("n")
    assert (impatient.ready_for("n"), numa.ready_for("n")) == (True, False)
    numa.set_report(report_with(configuration, a=wanted))
    assert numa.ready_for("n")


def test_a_pod_that_leaves_while_another_is_on_its_way_puts_that_one_in_doubt():
    numa = cache_of(report_with(old=shape(12)))
    numa.add("n", "old", shape(12), "old")
    numa.add("n", "new", shape(4), "new")
    token = numa.remove("n", "old")
    assert not numa.ready_for("n")
    numa.restore("n", "old", token)
    assert numa.ready_for("n")


@pytest.mark.parametrize("seen_to_end", [True, False])
def test_the_doubt_outlasts_the_report_that_drops_the_pod_that_left(seen_to_end):
    numa = cache_of(report_with(old=shape(12)))
    numa.add("n", "old", shape(12), "old")
    numa.add("n", "new", shape(4), "new")
    if seen_to_end:
        numa.remove("n", "old")
    numa.set_report(report_with())
    assert not numa.ready_for("n")
    numa.set_report(report_with(new=shape(4)))
    assert numa.ready_for("n")


def test_a_pod_bound_beside_a_terminating_one_is_in_doubt():
    numa = cache_of(report_with(old=shape(12)))
    numa.add("n", "old", shape(12), "old")
    numa.add("n", "new", shape(4), None)
    numa.begin_binding("n", "new", "new", ["old"])
    numa.end_binding("n", "new")
    assert not numa.ready_for("n")


@pytest.mark.parametrize(
    ("wanted", "leaving", "hinges"),
    [
        pytest.param(shape(4, 1, init=[container(6)]), ["cpus"], True, id="its init container would leave the GPUs"),
        pytest.param(shape(4, 1, init=[container(6)]), ["cpus", "gpus"], True, id="the CPUs may be let go first"),
        pytest.param(shape(4, 1, init=[container(6)]), ["gpus"], False, id="too little is freed to draw it"),
        pytest.param(shape(4, 1, init=[container(6, 1)]), ["cpus"], False, id="its init container has a GPU too"),
        pytest.param(shape(4, 1), ["cpus", "gpus"], False, id="one container"),
    ],
)
def test_more_room_can_get_a_pod_rejected(wanted, leaving, hinges):
    pods = {"gpus": shape(2, 2), "cpus": shape(10)}
    numa = cache_of(report_with(**pods))
    for uid, each in pods.items():
        numa.add("n", uid, each, uid)
    numa.add("n", "new", wanted, None)
    assert (numa.misfits("n"), numa.hinges_on("n", "new", leaving)) == ([], hinges)


sizes = st.tuples(st.integers(1, 12), st.sampled_from([None, 1]), st.sampled_from(["1Gi", "12Gi", "36Gi"]))


@given(st.sampled_from(["best-effort", "restricted"]), st.lists(sizes, min_size=1, max_size=6), sizes, st.data())
def test_a_what_if_is_undone_exactly(policy, pods, intruder, data):
    numa = cache_of(empty_report(config(policy, **STATIC_MEMORY)))
    for number, size in enumerate(pods):
        numa.add("n", number, shape(*size), f"uid-{number}")
        if data.draw(st.booleans()):
            numa.set_report(report_from(write_report(numa.predicted_report("n"))))
    before = numa.predicted_report("n")
    victims = data.draw(st.lists(st.integers(0, len(pods) - 1), unique=True))
    tokens = [(victim, numa.remove("n", victim)) for victim in victims]
    numa.add("n", "intruder", shape(*intruder), None)
    numa.remove("n", "intruder")
    for victim, token in reversed(tokens):
        numa.restore("n", victim, token)
    assert numa.predicted_report("n") == before


def test_victims_can_be_spared_in_any_order():
    numa = cache_of()
    for name in "abc":
        numa.add("n", name, shape(6, 1), name)
    before = numa.predicted_report("n")
    for name, token in [(name, numa.remove("n", name)) for name in "abc"]:
        numa.restore("n", name, token)
    assert numa.predicted_report("n") == before


def amounts_only(*free):
    return report_from(foreign_topology(free_gpus=free))


class TestAnotherExporter:
    def test_pods_take_the_lowest_zone_that_fits_and_free_it(self):
        numa = cache_of(amounts_only(4, 4))
        for name in "xy":
            numa.add("n", name, shape(2, 3), name)
        assert numa.judge("n", shape(2, 2)) == Refusal(Code.NUMA, GPU, 2, 1, 1, zones=(1, 1), preemptible=True)
        numa.remove("n", "x")
        assert free_gpus(numa) == (4, 1)

    def test_a_pod_is_counted_on_top_until_the_amounts_show_it(self):
        numa = cache_of(amounts_only(4, 4))
        numa.add("n", "x", shape("500m", 3), "x")
        for report in (amounts_only(4, 4), amounts_only(1, 4), amounts_only(1, 4)):
            numa.set_report(report)
            assert free_gpus(numa) == (1, 4)
        numa.remove("n", "x")
        assert free_gpus(numa) == (4, 4)

    def test_usage_that_was_there_all_along_covers_no_new_pod(self):
        numa = cache_of(amounts_only(1, 4))
        numa.add("n", "x", shape("500m", 3), "x")
        for report in (amounts_only(1, 4), amounts_only(1, 1)):
            numa.set_report(report)
            assert free_gpus(numa) == (1, 1)
        numa.remove("n", "x")
        assert free_gpus(numa) == (1, 4)

    @pytest.mark.parametrize("report_first", [True, False])
    def test_a_pod_that_was_running_is_found_in_its_zone(self, report_first):
        numa = NumaCache()
        numa.set_report(amounts_only(4, 1), [] if report_first else [("x", shape("500m", 3), "x", True)])
        if report_first:
            numa.add("n", "x", shape("500m", 3), "x", started=True)
        assert free_gpus(numa) == (4, 1)
        numa.remove("n", "x")
        assert free_gpus(numa) == (4, 4)

    def test_a_printed_report_says_who_holds_what(self):
        numa = cache_of(amounts_only(3, 4))
        for name in "xy":
            numa.add("n", name, shape(2, 3), name)
        again = cache_of(report_from(write_report(numa.predicted_report("n"))))
        again.add("n", "y", shape(2, 3), "y")
        again.remove("n", "y")
        assert free_gpus(again) == (0, 4)

    def test_pinned_memory_is_freed_with_its_pod(self):
        own = report_with(config(**STATIC_MEMORY), x=shape(2, memory="20Gi"))
        topology = write_report(own)
        numa = cache_of(report_from(topology | {"attributes": topology["attributes"][:2]}))
        numa.add("n", "x", shape(2, memory="20Gi"), "x", started=True)
        numa.remove("n", "x")
        assert numa.predicted_report("n").usage == numa.emptied().predicted_report("n").usage


def test_a_new_machine_under_the_same_name_replays_the_allocations():
    numa = cache_of()
    numa.add("n", "a", shape(4, 1), "a")
    numa.set_report(replace(empty_report(gpus=(1,)), node="n"))
    assert (free_cpus(numa), free_gpus(numa)) == ((14, 12), (0, 0))
