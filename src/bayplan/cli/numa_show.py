"""`bayplan numa show`."""

from collections.abc import Iterator
from pathlib import Path
from string import ascii_letters

import msgspec
from rich.text import Text
from rich.tree import Tree

from bayplan.agent.processes import Processes, pid_of
from bayplan.agent.sysfs import read_machine
from bayplan.cli.numa_admit import with_devices
from bayplan.cli.numa_exec import store_in
from bayplan.cli.terminal import console, plain
from bayplan.controllers.frontends.registry import wrap_bare
from bayplan.model.numa import CpuSet, Holder, Holding, Policies, Report, ZoneSet
from bayplan.model.quantity import CPU, counts_bytes, spell
from bayplan.objects.documents import read_documents
from bayplan.objects.errors import InputError
from bayplan.objects.kinds import NODE_TOPOLOGY
from bayplan.plugins.numa.bitsets import bitset, members, spell_list, union
from bayplan.plugins.numa.kubelet import idle
from bayplan.plugins.numa.objects.config import read_setup
from bayplan.plugins.numa.objects.reports import read_report, zone_resources

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red")
_KEY = "Each group of marks is a core:  . free   - reserved   # in use   a letter: its holder"


def show_machines(
    files: list[str], sysfs: Path, kubelet_dir: Path | None, config: Path | None, devices: list[str], state: Path | None
) -> None:
    if devices and (files or kubelet_dir):
        raise InputError("--devices cannot be used with -f or --kubelet-dir, which tell the devices themselves")
    if files:
        reports = list(_reports(files))
        if not reports:
            raise InputError(f"the input has no {NODE_TOPOLOGY.name}")
    elif kubelet_dir:
        from bayplan.agent.kubelet_process import Host
        from bayplan.agent.observer import Observer

        observer = Observer(sysfs, kubelet_dir, config or kubelet_dir / "config.yaml", Host())
        reports = [observer.facts().report("this node", {}, None)]
    else:
        reports = [_this_machine(sysfs, config, devices, state)]
    terminal = console()
    for report in reports:
        terminal.print(_Drawing(report).tree())
    terminal.print(_KEY, style="dim", soft_wrap=True)


def _reports(files: list[str]) -> Iterator[Report]:
    for document in read_documents(files, wrap_bare):
        if document.body["kind"] == NODE_TOPOLOGY.name:
            with document.blamed():
                yield read_report(msgspec.json.encode(document.body))


def _this_machine(sysfs: Path, config: Path | None, devices: list[str], state_dir: Path | None) -> Report:
    """Its holders are the calls of `numa exec`."""
    machine = with_devices(read_machine(sysfs), devices)
    policies = read_setup(config, machine).policies if config else Policies(static_cpus=True)
    store = store_in(state_dir)
    state = store.load()
    holders = tuple(
        Holder(pod, Holding(state.held_by(pod)), f"process {pid_of(pod)}")
        for pod, _ in Processes(store).containers()
        if state and pod in state.assigned
    )
    usage = msgspec.structs.replace(idle(machine, policies), cpus=union(holder.holding.cpus for holder in holders))
    return Report("this machine", machine, policies, usage, holders)


def _size(resource: str, amount: int) -> str:
    return f"{amount / 2**30:.1f}".removesuffix(".0") + "Gi" if counts_bytes(resource) else spell(resource, amount)


class _Drawing:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._machine = report.machine
        self._holders = [
            (Text(ascii_letters[n] if n < len(ascii_letters) else "#", _COLOURS[n % len(_COLOURS)]), holder)
            for n, holder in enumerate(report.holders or ())
        ]

    def tree(self) -> Tree:
        report, machine, policies = self._report, self._machine, self._report.policies
        facts = [f"{machine.cpus.bit_count()} CPUs", f"policy {policies.topology}", f"{policies.scope} scope"]
        if report.holders is None:
            facts.append("CPU ids and cores are not reported")
        root = Tree(Text.assemble((plain(report.node), "bold"), f": {', '.join(facts + sorted(policies.cpu_options))}"))
        branches: dict[str, Tree] = {}
        for index, zone in enumerate(machine.zones):
            sockets = spell_list(bitset(n for n, socket in enumerate(machine.sockets) if socket & zone.cpus))
            if sockets not in branches:
                branches[sockets] = root.add(f"socket {sockets}" if sockets else "no socket")
            self._zone(branches[sockets], index)
        for pool, used in zip(machine.devices, report.usage.devices, strict=True):
            if not pool.zones:
                root.add(plain(f"{pool.resource}: {pool.count - used} of {pool.count} free, with no affinity"))
        if self._holders:
            branch = root.add("holders")
            for mark, holder in self._holders:
                branch.add(Text.assemble(mark, plain(f" {holder.name or holder.uid}: {self._held(holder.holding)}")))
        return root

    def _zone(self, parent: Tree, index: int) -> None:
        zone, sizes = self._machine.zones[index], zone_resources(self._report, index)
        distances = f" (distances {' '.join(map(str, zone.distances))})" if len(zone.distances) > 1 else ""
        free = f": {sizes[CPU].available // 1000} of {sizes[CPU].allocatable // 1000} CPUs free" if CPU in sizes else ""
        branch = parent.add(f"NUMA node {zone.id}{distances}{free}")
        for number, cache in enumerate(self._machine.caches or [zone.cpus]):
            if cpus := cache & zone.cpus:
                label = f"L3 cache {number}, " if self._machine.caches else ""
                branch.add(Text.assemble(f"{label}CPUs {spell_list(cpus)}\n", self._cores(cpus)))
        for resource, size in zone.memory:
            if resource not in sizes:
                branch.add(plain(f"{resource}: {_size(resource, size)}"))
        for resource, one in sizes.items():
            if resource != CPU:
                amounts = f"{_size(resource, one.available)} of {_size(resource, one.allocatable)}"
                branch.add(plain(f"{resource}: {amounts} free"))

    def _cores(self, cpus: CpuSet) -> Text:
        cores = (members(core & cpus) for core in self._machine.cores if core & cpus)
        return Text(" ").join(Text.assemble(*map(self._mark, core)) for core in cores)

    def _mark(self, cpu: int) -> Text:
        for mark, holder in self._holders:
            if holder.holding.cpus >> cpu & 1:
                return mark
        if self._report.usage.cpus >> cpu & 1:
            return Text("#")
        return Text("-" if self._report.policies.reserved_cpus >> cpu & 1 else ".", "dim")

    def _held(self, holding: Holding) -> str:
        parts = [f"CPUs {spell_list(holding.cpus)}"] if holding.cpus else []
        pools = zip(self._machine.devices, holding.devices, strict=False)
        parts += [f"{count} {pool.resource}{self._on(pool.zones)}" for pool, count in pools if count]
        parts += [f"{_size(b.resource, b.size)} {b.resource}{self._on(b.zones)}" for b in holding.memory if b.size]
        return "; ".join(parts)

    def _on(self, zones: ZoneSet) -> str:
        ids = bitset(self._machine.zones[index].id for index in members(zones))
        return f" on NUMA {spell_list(ids)}" if zones else ""
