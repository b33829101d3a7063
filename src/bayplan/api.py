"""The Python API. Import these names from `bayplan`."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bayplan.configuration import read_configuration
from bayplan.controllers.explain.answers import Explanation, Reason, Start
from bayplan.controllers.frontends.registry import wrap_bare
from bayplan.history.locations import is_database
from bayplan.history.traces import Trace, read_trace
from bayplan.jobs.names import subject_named
from bayplan.model.clock import SECOND, Millis
from bayplan.model.faults import Stage
from bayplan.model.settings import Settings
from bayplan.objects.documents import Document, parse_documents, printable, read_documents
from bayplan.objects.errors import InputError
from bayplan.objects.times import parse_duration
from bayplan.sim.collector import collecting_rarely
from bayplan.sim.direct import DirectSimulation, plays_directly
from bayplan.sim.explanation import Explainer
from bayplan.sim.extension import Extension
from bayplan.sim.journal import Journal
from bayplan.sim.names import without
from bayplan.sim.quota_totals import nodes_without_quota, sized_objects
from bayplan.sim.replay import BATCH_SETTINGS, Replay
from bayplan.sim.report import JobReport, QueueReport, Report, Snapshot, Use, WaitGroup, Waits
from bayplan.sim.reporting import Reporter
from bayplan.sim.scenario import Scenario
from bayplan.sim.simulation import Simulation
from bayplan.sim.survey import Survey

__all__ = [
    "Answer",
    "Explanation",
    "InputError",
    "JobReport",
    "QueueReport",
    "Reason",
    "Report",
    "Snapshot",
    "Start",
    "Trace",
    "Use",
    "WaitGroup",
    "Waits",
    "explain",
    "simulate",
]

EXAMPLE = Path(__file__).with_name("example.yaml")

File: TypeAlias = str | PathLike[str]
Source: TypeAlias = File | Mapping[str, Any]
Sources: TypeAlias = Source | Iterable[Source]
Time: TypeAlias = str | float | timedelta
Progress: TypeAlias = Callable[[int, int, float], None]


class Answer(Struct, frozen=True, kw_only=True):
    items: tuple[Explanation, ...]
    nodes: int  # with none, quota alone decided
    notes: tuple[str, ...]


@collecting_rarely()
def simulate(
    files: Sources = (),
    *,
    trace: File | Trace | None = None,
    example: bool = False,
    kubeconfig: File | None = None,
    context: str | None = None,
    config: File | None = None,
    at: Time | Iterable[Time] = (),
    objects: bool = False,
    compare: Sources = (),
    compare_without: str | Iterable[str] = (),
    compare_config: File | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run the scheduler in virtual time, to the latest of `at` or until nothing more can change. Raises InputError.

    `files` are paths or manifests as dicts. With none and no `example`, or with `kubeconfig` or `context`, a cluster
    is read, and with no `config` its install's settings too.
    `trace` is a file of past jobs to replay on those nodes and queues; given alone, it gets a cluster made for it.
    A database of `bayplan record`, by its path or URL, brings its own.
    Each of `at` (a duration such as "30d", seconds or a timedelta) gives a snapshot, with its objects if `objects`.
    The `compare` arguments ask for a second run, `Report.alternative`: with these objects added or replaced, without
    "nodes", "queues" or "KIND/NAME", and with another configuration. `progress` is called often with the jobs
    started, the jobs in all, and the seconds simulated.
    """
    moments = [_millis(each) for each in ([at] if isinstance(at, str | int | float | timedelta) else at)]
    files = _listed(files)
    alone = trace is not None and not (files or example) and kubeconfig is None and context is None
    trace = trace if trace is None or isinstance(trace, Trace) else Trace(trace)
    defaults = BATCH_SETTINGS if alone and trace and not is_database(fspath(trace.path)) else None
    what_if = _what_if(compare, compare_without, compare_config, defaults)
    if alone:
        given, (settings, warnings) = _Input([], [], None), _settings(config, defaults)
    else:
        given, settings, warnings = _read(files, example, kubeconfig, context, config)
    own, replay = given.files, None
    if trace is not None:
        own = list(own)
        replay = Replay(trace, read_trace(trace), own, given.cluster)
        own, given = [*own, *replay.nodes], given._replace(cluster=replay.cluster)
    elif what_if:
        own = list(own)
    scenario_of = replay.scenario if replay else Scenario

    def run(scenario: Scenario, settings: Settings, warnings: list[str]) -> Report:
        report = _run(scenario, settings, warnings, moments, objects, progress)
        return replay.completed(report) if replay else report

    scenario = scenario_of(own, settings=settings, now=given.now, lenient=given.cluster)
    sized = sized_objects(scenario)
    warnings = [*warnings, *nodes_without_quota((each.body for each in given.cluster), sized)]
    if not what_if:
        return run(scenario, settings, warnings)
    other_settings, other_warnings = what_if.config or (settings, [])
    own, cluster = without([list(own), given.cluster], what_if.unwanted)
    other = scenario_of(own, settings=other_settings, now=scenario.epoch, lenient=cluster, changes=what_if.changes)
    other_warnings = [*other_warnings, *nodes_without_quota(sized, sized_objects(other))]
    return replace(run(scenario, settings, warnings), alternative=run(other, other_settings, other_warnings))


def explain(
    files: Sources = (),
    *,
    name: str | None = None,
    namespace: str | None = None,
    example: bool = False,
    kubeconfig: File | None = None,
    context: str | None = None,
    config: File | None = None,
    at: Time | None = None,
) -> Answer:
    """Say why pods and jobs wait, and when they will start. Nothing is written anywhere. Raises InputError.

    The input is as for `simulate`. `name` is KIND/NAME, as kubectl spells it. Without one the answer is for all that
    wait, or, where files with jobs or pods are given beside a cluster, for those. With `at`, the input is first
    simulated to that time.
    """
    subject = None if name is None else subject_named(name, groups=True)
    moment = None if at is None else _millis(at)
    given, settings, warnings = _read(files, example, kubeconfig, context, config)
    scenario = Scenario(given.files, settings=settings, now=given.now, lenient=given.cluster)
    explainer = Explainer(scenario, settings, at=moment, dated=given.now is not None)
    if subject:
        items = explainer.named(subject[0], namespace, subject[1])
    else:
        items = explainer.only(scenario.submitted) if given.now and scenario.submitted else explainer.everything()
    return Answer(
        items=tuple(item for item in items if namespace in (None, item.namespace)),
        nodes=explainer.nodes,
        notes=_notes(scenario, warnings, explainer.warnings),
    )


def survey(
    files: Sources, example: bool, kubeconfig: File | None, context: str | None, config: File | None, at: Time | None
) -> tuple[Survey, tuple[str, ...]]:
    """For `bayplan queues` and `bayplan jobs`, with the notes on their input. It is not part of the Python API."""
    moment = None if at is None else _millis(at)
    given, settings, warnings = _read(files, example, kubeconfig, context, config)
    scenario = Scenario(given.files, settings=settings, now=given.now, lenient=given.cluster)
    view = Survey(scenario, settings, at=moment, dated=given.now is not None)
    return view, _notes(scenario, warnings, view.warnings)


def extension(
    name: str,
    namespace: str | None,
    by: str,
    files: Sources,
    kubeconfig: File | None,
    context: str | None,
    config: File | None,
    at: Time | None,
) -> tuple[Extension, tuple[str, ...]]:
    """For `bayplan extend`, with the notes on its input. It is not part of the Python API."""
    (kind, name), length = subject_named(name), _millis(by, "--by")
    if not length:
        raise InputError("--by: must be above zero")
    moment = None if at is None else _millis(at)
    given, settings, warnings = _read(files, False, kubeconfig, context, config)
    scenario = Scenario(given.files, settings=settings, now=given.now, lenient=given.cluster)
    explainer = Explainer(scenario, settings, at=moment)
    found = explainer.extension(kind, namespace, name, -(-length // SECOND))
    return found, _notes(scenario, warnings, explainer.warnings)


class _Input(NamedTuple):
    files: Iterable[Document]
    cluster: list[Document]
    now: Millis | None  # set where a cluster was read


def _read(
    files: Sources, example: bool, kubeconfig: File | None, context: str | None, config: File | None
) -> tuple[_Input, Settings, list[str]]:
    """With the settings and their warnings. Where a cluster is read with no `config`, they are its install's."""
    settings, warnings = _settings(config)
    sources = [*([EXAMPLE] if example else []), *_listed(files)]
    if sources and kubeconfig is None and context is None:
        return _Input(_documents(sources), [], None), settings, warnings
    # These are slow to import, and files do not need them.
    from bayplan.kube.client import on_cluster
    from bayplan.kube.installed import installed_settings
    from bayplan.kube.snapshot import read_cluster

    documents, path = list(_documents(sources)), None if kubeconfig is None else Path(kubeconfig)
    try:
        if config is None:
            settings, warnings = on_cluster(path, context, installed_settings)
        cluster, left_out = on_cluster(path, context, lambda client: read_cluster(client, settings))
    except InputError as error:
        if kubeconfig is None and context is None:
            raise InputError(f"{error} (to work without a cluster, give -f PATH or --example)") from None
        raise
    return _Input(documents, cluster, int(time.time()) * SECOND), settings, [*warnings, *left_out]


class _WhatIf(NamedTuple):
    changes: list[Document]
    unwanted: list[str]
    config: tuple[Settings, list[str]] | None  # with its warnings


def _what_if(
    compare: Sources, unwanted: str | Iterable[str], config: File | None, defaults: Settings | None
) -> _WhatIf | None:
    """How a second run differs from the first, if one is asked for."""
    settings = None if config is None else _settings(config, defaults)
    found = _WhatIf(list(_documents(compare)), [unwanted] if isinstance(unwanted, str) else list(unwanted), settings)
    if compare and not found.changes:
        raise InputError("the files to compare have no objects")
    return found if any(found) else None


def _listed(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | PathLike | Mapping) else list(sources)


def _documents(sources: Sources) -> Iterator[Document]:
    for index, source in enumerate(_listed(sources)):
        if isinstance(source, Mapping):
            yield from parse_documents(msgspec.json.encode(dict(source)), f"<object {index + 1}>", wrap_bare)
        else:
            yield from read_documents([source if isinstance(source, str) else Path(source)], wrap_bare)


def _settings(config: File | None, defaults: Settings | None = None) -> tuple[Settings, list[str]]:
    return read_configuration(None if config is None else Path(config), defaults)


def _millis(moment: Time, flag: str = "--at") -> Millis:
    seconds = moment.total_seconds() if isinstance(moment, timedelta) else moment
    try:
        return parse_duration(seconds if isinstance(seconds, str) else f"{seconds:.3f}s")
    except ValueError as error:
        raise InputError(printable(f"{flag}: {error}")) from None


def _notes(scenario: Scenario, *warnings: list[str]) -> tuple[str, ...]:
    """A bad object from a cluster is noticed by the scenario and again by the controller."""
    said = {note.removeprefix("cluster: ") for note in scenario.notes}
    rest = (printable(warning) for source in warnings for warning in source)
    return tuple(dict.fromkeys([*scenario.notes, *(warning for warning in rest if warning not in said)]))


def _run(
    scenario: Scenario,
    settings: Settings,
    warnings: list[str],
    moments: list[Millis],
    objects: bool,
    progress: Progress | None,
) -> Report:
    if not objects and plays_directly(scenario, settings):
        direct = DirectSimulation(scenario, settings)
        faults = direct.controller.engine.faults
        try:
            report = _play(direct, direct.journal, scenario, warnings, moments, objects, progress)
        except InputError:
            raise
        except Exception as error:
            faults.record(Stage.READING, "the direct path", error)
        if not faults.firsts:
            return report
        # Only the controllers can set the one job aside that bayplan fails on, and the direct path skips them.
        warnings = [*warnings, f"{faults.firsts[0]}; the simulation was run again on the full path"]
    full = Simulation(scenario, settings, keep_finished=objects)
    return _play(full, Journal(full), scenario, warnings, moments, objects, progress)


def _play(
    simulation: Simulation,
    journal: Journal,
    scenario: Scenario,
    warnings: list[str],
    moments: list[Millis],
    objects: bool,
    progress: Progress | None,
) -> Report:
    def tell() -> None:
        if progress:
            progress(journal.started, max(scenario.jobs, len(journal.lives)), simulation.elapsed / SECOND)

    def snapshot(moment: Millis | None) -> Snapshot:
        simulation.run(moment, tell)
        return Snapshot(
            at=simulation.elapsed / SECOND,
            running=sum(life.running for life in journal.lives.values()),
            waiting=sum(1 for _ in simulation.waiting()),
            objects=tuple(simulation.objects()) if objects else (),
        )

    taken = {moment: snapshot(moment) for moment in sorted(set(moments))}
    snapshots = tuple(taken[moment] for moment in moments) or (snapshot(None),)
    report = Reporter(simulation, journal, simulation.store.now if moments else journal.last_change).report()
    faults = list(map(str, simulation.controller.engine.faults.firsts))
    notes = _notes(scenario, warnings, simulation.notes, simulation.controller.context.warnings, faults)
    return replace(report, snapshots=snapshots, notes=notes)
