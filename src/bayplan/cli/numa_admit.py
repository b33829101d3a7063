"""`bayplan numa admit`."""

import heapq
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from rich.table import Table
from rich.text import Text

from bayplan.agent.sysfs import read_machine
from bayplan.cli.terminal import console, note, plain, print_json
from bayplan.controllers.frontends.registry import wrap_bare
from bayplan.model.clock import Millis
from bayplan.model.numa import Machine, ZoneSet
from bayplan.model.pod import Shape
from bayplan.objects.defaulting import (
    Defaults,
    LimitRangeObject,
    MissingReference,
    PriorityClassObject,
    RuntimeClassObject,
)
from bayplan.objects.documents import Document, read_documents
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Json, T, decode
from bayplan.objects.pod_facts import FINISHED_PHASES
from bayplan.objects.pods import PodObject
from bayplan.objects.shapes import pod_of
from bayplan.objects.times import timing_of
from bayplan.plugins.numa.bitsets import bitset, members, spell_list
from bayplan.plugins.numa.devices import pools_of
from bayplan.plugins.numa.kubelet import Admitted, Grant, Kubelet, Rejected
from bayplan.plugins.numa.node import RunningNode
from bayplan.plugins.numa.objects.config import read_setup

_DEVICES = re.compile(r"([\w.-]+/[\w.-]+)=(.*)", re.ASCII)


class _Arrival(Struct, frozen=True):
    name: str
    namespace: str
    shape: Shape
    starts: Millis
    ends: Millis | None


def admit_pods(files: list[str], sysfs: Path, config: Path, devices: list[str], *, as_json: bool) -> None:
    machine = with_devices(read_machine(sysfs), devices)
    setup = read_setup(config, machine)
    outcomes = list(_play(RunningNode(Kubelet(machine, setup.policies), setup.allocatable), _arrivals(files)))
    if as_json:
        print_json({"items": [_item(machine, *outcome) for outcome in outcomes]})
    else:
        console().print(_table(machine, outcomes))


def with_devices(machine: Machine, flags: list[str]) -> Machine:
    places = {str(zone.id): index for index, zone in enumerate(machine.zones)}
    devices: list[tuple[str, ZoneSet]] = []
    for flag in flags:
        if not (found := _DEVICES.fullmatch(flag)):
            raise InputError(f"--devices: {flag!r} is not like nvidia.com/gpu=0,0,1,1")
        for device in found[2].split(","):
            nodes = [] if device.strip().lower() == "none" else [node.strip() for node in device.split("+")]
            if unknown := [node for node in nodes if node not in places]:
                raise InputError(f"--devices: {found[1]}: the NUMA nodes are {', '.join(places)}, not {unknown[0]!r}")
            devices.append((found[1], bitset(places[node] for node in nodes)))
    return replace(machine, devices=pools_of(devices))


def _arrivals(files: list[str]) -> list[_Arrival]:
    defaults, pods, skipped = Defaults(), [], set()
    for document in read_documents(files, wrap_bare):
        match document.body["kind"]:
            case "Pod":
                pods.append(document)
            case "LimitRange":
                limits = _typed(document, LimitRangeObject)
                defaults.limit_ranges[limits.metadata.key] = limits
            case "RuntimeClass":
                runtime = _typed(document, RuntimeClassObject)
                defaults.runtime_classes[runtime.metadata.name] = runtime
            case "PriorityClass":
                priority = _typed(document, PriorityClassObject)
                defaults.priority_classes[priority.metadata.name] = priority
            case other:
                skipped.add(other)
    if skipped:
        note(f"only pods are admitted; skipped {', '.join(sorted(skipped))}")
    return sorted((_arrival(document, defaults) for document in pods), key=lambda arrival: arrival.starts)


def _typed(document: Document, into: type[T]) -> T:
    with document.blamed():
        return decode(msgspec.json.encode(document.body), into)


def _arrival(document: Document, defaults: Defaults) -> _Arrival:
    try:
        defaults.apply(document.body)
        pod = _typed(document, PodObject)
        name = pod.metadata.name or document.body.get("metadata", {}).get("generateName")
        if not name or not pod.spec.containers:
            raise FieldError("spec.containers" if name else "metadata.name", "is required")
        timing, made = timing_of(pod.metadata.annotations), pod_of(pod)
    except FieldError as error:
        raise document.error(error) from None
    except MissingReference as error:
        raise document.error(FieldError("spec", f"{error} in the input")) from None
    ends = [timing.end_at, None if timing.run_for is None else timing.submit_at + timing.run_for]
    if pod.status.phase in FINISHED_PHASES:
        ends.append(timing.submit_at)
    end = min((end for end in ends if end is not None), default=None)
    return _Arrival(str(name), made.namespace, made.shape, timing.submit_at, end)


def _play(node: RunningNode, arrivals: list[_Arrival]) -> Iterator[tuple[_Arrival, Admitted | Rejected]]:
    """At one moment, pods end before others start."""
    endings: list[tuple[Millis, int]] = []
    for number, arrival in enumerate(arrivals):
        while endings and endings[0][0] <= arrival.starts:
            node.end(heapq.heappop(endings)[1])
        yield arrival, node.start(number, arrival.shape)
        if arrival.ends is not None:
            heapq.heappush(endings, (arrival.ends, number))


def _ids(machine: Machine, zones: ZoneSet) -> list[int]:
    return [machine.zones[index].id for index in members(zones)]


def _device_zones(machine: Machine, grant: Grant) -> dict[str, list[int]]:
    """A device near several NUMA nodes is listed with the first, and one with no affinity is not listed."""
    found: dict[str, list[int]] = {}
    for pool, count in zip(machine.devices, grant.devices, strict=True):
        if count:
            found[pool.resource] = sorted(found.get(pool.resource, []) + _ids(machine, pool.zones)[:1] * count)
    return found


def _item(machine: Machine, arrival: _Arrival, outcome: Admitted | Rejected) -> Json:
    grants = outcome.grants if isinstance(outcome, Admitted) else ()
    error = outcome.error if isinstance(outcome, Rejected) else None
    return {
        "name": arrival.name,
        "namespace": arrival.namespace,
        "admitted": error is None,
        "reason": error and error.reason,
        "message": error and str(error),
        "cpusets": {grant.container: spell_list(grant.cpus) for grant in grants if grant.cpus},
        "deviceNUMA": {grant.container: _device_zones(machine, grant) for grant in grants if any(grant.devices)},
        "memoryNUMA": {grant.container: _ids(machine, grant.memory) for grant in grants if grant.memory},
    }


def _table(machine: Machine, outcomes: list[tuple[_Arrival, Admitted | Rejected]]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("POD", overflow="fold")
    table.add_column("VERDICT", no_wrap=True)
    table.add_column("DETAIL", overflow="fold")
    for arrival, outcome in outcomes:
        name = plain(arrival.name if arrival.namespace == "default" else f"{arrival.namespace}/{arrival.name}")
        if isinstance(outcome, Rejected):
            table.add_row(name, Text(plain(outcome.error.reason), "red"), plain(str(outcome.error)))
        else:
            details = "\n".join(plain(_describe(machine, grant)) for grant in outcome.grants)
            table.add_row(name, Text("Admitted", "green"), details)
    return table


def _describe(machine: Machine, grant: Grant) -> str:
    parts = [f"CPUs {spell_list(grant.cpus)}" if grant.cpus else "shared CPUs"]
    if grant.memory:
        parts.append(f"memory on NUMA {spell_list(bitset(_ids(machine, grant.memory)))}")
    for resource, ids in _device_zones(machine, grant).items():
        parts.append(f"{resource} on NUMA {','.join(map(str, ids))}" if ids else resource)
    return f"{grant.container}: {'; '.join(parts)}"
