import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bayplan.model.refusals import Code, Refusal
from bayplan.plugins.numa.fleet import Fit, Fleet
from bayplan.plugins.numa.objects.reports import write_report
from tests.support.numa import GPU, STATIC_MEMORY, config, container, empty_report, foreign_topology, report_from, shape


def fleet_of(*reports):
    fleet = Fleet()
    for report in reports or [empty_report()]:
        fleet.set_report(report)
    return fleet


def report_with(configuration=None, **pods):
    """What the agent reports once these pods have started, each with its name for a uid."""
    fleet = fleet_of(empty_report(configuration))
    for uid, wanted in pods.items():
        fleet.add("n", uid, wanted, uid)
    return fleet.predicted_report("n")


def free_cpus(fleet):
    return tuple(amount // 1000 for amount in fleet.judge("n", shape(99)).zones)


def free_gpus(fleet):
    return fleet.judge("n", shape("500m", 99)).zones


def test_a_refusal_has_the_numbers():
    fleet = fleet_of(report_with(a=shape(6), b=shape(10)))
    assert fleet.judge("n", shape(12)) == Refusal(
        Code.NUMA, "cpu", 12000, 8000, 1, zones=(8000, 6000), preemptible=True
    )
    assert not fleet.judge("n", shape(17)).preemptible
    assert isinstance(fleet.emptied().judge("n", shape(12)), Fit)


@pytest.mark.parametrize(
    ("report", "wanted", "subject"),
    [
        (empty_report(config("none", "full-pcpus-only")), shape(3), "SMTAlignmentError: needs 3 CPUs, but only whole"),
        (report_with(a=shape(2, 2), b=shape(14)), shape(4, 1), "and the NUMA nodes must be the same"),
    ],
)
def test_other_refusals_are_in_the_kubelets_terms(report, wanted, subject):
    refusal = fleet_of(report).judge("n", wanted)
    assert (refusal.code, subject in refusal.subject) == (Code.KUBELET, True)


def test_scores_put_alignment_first_and_whole_free_zones_second():
    lenient = config("best-effort")
    started, fresh, split = (
        fleet_of(report_with(lenient, **pods)).judge("n", shape(8)).score
        for pods in ({"a": shape(2)}, {}, {"a": shape(10), "b": shape(10)})
    )
    assert started > fresh > split


def test_what_concerns_the_fleet_follows_its_reports():
    fleet = Fleet()
    assert not fleet.concerns(shape(2))
    fleet.set_report(empty_report(config(cpuManagerPolicy="none")))
    assert [fleet.concerns(s) for s in (shape(2), shape("500m", 1))] == [False, True]
    fleet.set_report(empty_report())
    assert [fleet.concerns(s) for s in (shape(2), shape("500m"))] == [True, False]
    fleet.remove_report("n")
    assert not fleet.concerns(shape(2))
    assert fleet.judge("n", shape(99)) == Fit()


def test_nodes_in_one_state_share_their_verdicts():
    fleet = fleet_of(empty_report(node="a"), empty_report(node="b", memoryGiPerNUMA=31))
    for node in "ab":
        fleet.add(node, node, shape(4), None)
    assert fleet.judge("a", shape(20)) is fleet.judge("b", shape(20))


def test_a_pod_is_counted_once_before_and_after_its_report():
    fleet = fleet_of()
    fleet.add("n", "a", shape(4), "a")
    fleet.add("n", "slot", shape(2), None)
    for report in (empty_report(), report_with(a=shape(4)), report_with(a=shape(4))):
        fleet.set_report(report)
        assert free_cpus(fleet) == (8, 16)


def test_the_report_outranks_the_replay():
    fleet = fleet_of()
    fleet.add("n", "a", shape(4), "a")
    fleet.set_report(report_with(unknown=shape(12), a=shape(4)))
    assert free_cpus(fleet) == (2, 12)
    fleet.remove("n", "a")
    assert free_cpus(fleet) == (2, 16)


def test_a_stale_report_does_not_bring_back_a_pod_that_has_left():
    fleet = fleet_of()
    fleet.add("n", "a", shape(4), "a")
    fleet.remove("n", "a")
    for _ in range(2):
        fleet.set_report(report_with(a=shape(4)))
        assert free_cpus(fleet) == (14, 16)


def test_a_pod_that_the_report_has_dropped_is_not_replayed():
    fleet = fleet_of(report_with(a=shape(4)))
    fleet.add("n", "a", shape(4), "a")
    fleet.set_report(empty_report())
    assert free_cpus(fleet) == (14, 16)


def test_a_late_report_counts_the_pods_bound_before_it():
    fleet = Fleet()
    fleet.set_report(report_with(a=shape(10)), [(uid, shape(10), uid, False) for uid in "ab"])
    assert free_cpus(fleet) == (4, 6)


def test_a_slot_makes_way_for_news_or_becomes_a_misfit():
    fleet = fleet_of()
    fleet.add("n", "slot", shape(10), None)
    fleet.set_report(report_with(a=shape(10)))
    assert (free_cpus(fleet), fleet.misfits("n")) == ((4, 6), [])
    fleet.set_report(report_with(a=shape(10), b=shape(10)))
    assert fleet.misfits("n") == ["slot"]


def test_pods_are_bound_one_at_a_time_and_the_kubelet_does_not_see_slots():
    fleet = fleet_of()
    fleet.add("n", "first", shape(10), None)
    fleet.add("n", "second", shape(12), None)
    assert isinstance(fleet.begin_binding("n", "second", "uid"), Fit)
    assert (free_cpus(fleet), fleet.ready_for("n")) == ((2, 6), False)
    fleet.end_binding("n", "second")
    assert fleet.ready_for("n")
    assert fleet.predicted_report("n") == report_with(uid=shape(12))


def test_a_binding_that_the_kubelet_would_reject_is_refused():
    fleet = fleet_of()
    fleet.add("n", "slot", shape(10), None)
    fleet.set_report(report_with(a=shape(10), b=shape(10)))
    assert fleet.begin_binding("n", "slot", "uid").code is Code.NUMA
    assert fleet.ready_for("n")


@pytest.mark.parametrize(
    ("configuration", "wanted"),
    [
        pytest.param(config("none"), shape(2, 1), id="a device from either zone"),
        pytest.param(config(**STATIC_MEMORY), shape(2, init=[container(2, memory="9Gi")]), id="init memory"),
    ],
)
def test_an_outcome_in_doubt_waits_for_the_report(configuration, wanted):
    fleet = fleet_of(empty_report(configuration))
    fleet.add("n", "a", wanted, "a")
    fleet.set_report(empty_report(configuration))
    assert not fleet.ready_for("n")
    impatient = fleet.copy()
    impatient.stop_waiting("n")
    assert (impatient.ready_for("n"), fleet.ready_for("n")) == (True, False)
    fleet.set_report(report_with(configuration, a=wanted))
    assert fleet.ready_for("n")


def test_a_pod_that_leaves_while_another_is_on_its_way_puts_that_one_in_doubt():
    fleet = fleet_of(report_with(old=shape(12)))
    fleet.add("n", "old", shape(12), "old")
    fleet.add("n", "new", shape(4), "new")
    token = fleet.remove("n", "old")
    assert not fleet.ready_for("n")
    fleet.restore("n", "old", token)
    assert fleet.ready_for("n")


@pytest.mark.parametrize("seen_to_end", [True, False])
def test_the_doubt_outlasts_the_report_that_drops_the_pod_that_left(seen_to_end):
    fleet = fleet_of(report_with(old=shape(12)))
    fleet.add("n", "old", shape(12), "old")
    fleet.add("n", "new", shape(4), "new")
    if seen_to_end:
        fleet.remove("n", "old")
    fleet.set_report(report_with())
    assert not fleet.ready_for("n")
    fleet.set_report(report_with(new=shape(4)))
    assert fleet.ready_for("n")


def test_a_pod_bound_beside_a_terminating_one_is_in_doubt():
    fleet = fleet_of(report_with(old=shape(12)))
    fleet.add("n", "old", shape(12), "old")
    fleet.add("n", "new", shape(4), None)
    fleet.begin_binding("n", "new", "new", ["old"])
    fleet.end_binding("n", "new")
    assert not fleet.ready_for("n")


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
    fleet = fleet_of(report_with(**pods))
    for uid, each in pods.items():
        fleet.add("n", uid, each, uid)
    fleet.add("n", "new", wanted, None)
    assert (fleet.misfits("n"), fleet.hinges_on("n", "new", leaving)) == ([], hinges)


sizes = st.tuples(st.integers(1, 12), st.sampled_from([None, 1]), st.sampled_from(["1Gi", "12Gi", "36Gi"]))


@given(st.sampled_from(["best-effort", "restricted"]), st.lists(sizes, min_size=1, max_size=6), sizes, st.data())
def test_a_what_if_is_undone_exactly(policy, pods, intruder, data):
    fleet = fleet_of(empty_report(config(policy, **STATIC_MEMORY)))
    for number, size in enumerate(pods):
        fleet.add("n", number, shape(*size), f"uid-{number}")
        if data.draw(st.booleans()):
            fleet.set_report(report_from(write_report(fleet.predicted_report("n"))))
    before = fleet.predicted_report("n")
    victims = data.draw(st.lists(st.integers(0, len(pods) - 1), unique=True))
    tokens = [(victim, fleet.remove("n", victim)) for victim in victims]
    fleet.add("n", "intruder", shape(*intruder), None)
    fleet.remove("n", "intruder")
    for victim, token in reversed(tokens):
        fleet.restore("n", victim, token)
    assert fleet.predicted_report("n") == before


def test_victims_can_be_spared_in_any_order():
    fleet = fleet_of()
    for name in "abc":
        fleet.add("n", name, shape(6, 1), name)
    before = fleet.predicted_report("n")
    for name, token in [(name, fleet.remove("n", name)) for name in "abc"]:
        fleet.restore("n", name, token)
    assert fleet.predicted_report("n") == before


def amounts_only(*free):
    return report_from(foreign_topology(free_gpus=free))


class TestAnotherExporter:
    def test_pods_take_the_lowest_zone_that_fits_and_free_it(self):
        fleet = fleet_of(amounts_only(4, 4))
        for name in "xy":
            fleet.add("n", name, shape(2, 3), name)
        assert fleet.judge("n", shape(2, 2)) == Refusal(Code.NUMA, GPU, 2, 1, 1, zones=(1, 1), preemptible=True)
        fleet.remove("n", "x")
        assert free_gpus(fleet) == (4, 1)

    def test_a_pod_is_counted_on_top_until_the_amounts_show_it(self):
        fleet = fleet_of(amounts_only(4, 4))
        fleet.add("n", "x", shape("500m", 3), "x")
        for report in (amounts_only(4, 4), amounts_only(1, 4), amounts_only(1, 4)):
            fleet.set_report(report)
            assert free_gpus(fleet) == (1, 4)
        fleet.remove("n", "x")
        assert free_gpus(fleet) == (4, 4)

    def test_usage_that_was_there_all_along_covers_no_new_pod(self):
        fleet = fleet_of(amounts_only(1, 4))
        fleet.add("n", "x", shape("500m", 3), "x")
        for report in (amounts_only(1, 4), amounts_only(1, 1)):
            fleet.set_report(report)
            assert free_gpus(fleet) == (1, 1)
        fleet.remove("n", "x")
        assert free_gpus(fleet) == (1, 4)

    @pytest.mark.parametrize("report_first", [True, False])
    def test_a_pod_that_was_running_is_found_in_its_zone(self, report_first):
        fleet = Fleet()
        fleet.set_report(amounts_only(4, 1), [] if report_first else [("x", shape("500m", 3), "x", True)])
        if report_first:
            fleet.add("n", "x", shape("500m", 3), "x", started=True)
        assert free_gpus(fleet) == (4, 1)
        fleet.remove("n", "x")
        assert free_gpus(fleet) == (4, 4)

    def test_a_printed_report_says_who_holds_what(self):
        fleet = fleet_of(amounts_only(3, 4))
        for name in "xy":
            fleet.add("n", name, shape(2, 3), name)
        again = fleet_of(report_from(write_report(fleet.predicted_report("n"))))
        again.add("n", "y", shape(2, 3), "y")
        again.remove("n", "y")
        assert free_gpus(again) == (0, 4)

    def test_pinned_memory_is_freed_with_its_pod(self):
        own = report_with(config(**STATIC_MEMORY), x=shape(2, memory="20Gi"))
        topology = write_report(own)
        fleet = fleet_of(report_from(topology | {"attributes": topology["attributes"][:2]}))
        fleet.add("n", "x", shape(2, memory="20Gi"), "x", started=True)
        fleet.remove("n", "x")
        assert fleet.predicted_report("n").usage == fleet.emptied().predicted_report("n").usage


def test_a_new_machine_under_the_same_name_replays_the_allocations():
    fleet = fleet_of()
    fleet.add("n", "a", shape(4, 1), "a")
    fleet.set_report(replace(empty_report(gpus=(1,)), node="n"))
    assert (free_cpus(fleet), free_gpus(fleet)) == ((14, 12), (0, 0))
