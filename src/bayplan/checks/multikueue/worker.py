"""The connection to one worker cluster, and this manager's objects there."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from bayplan.checks.multikueue.copies import workload_name_of
from bayplan.frontends.kueue.labels import ORIGIN
from bayplan.frontends.kueue.statuses import Health
from bayplan.kube.client import Client, connect_with
from bayplan.kube.errors import ApiError, backoff
from bayplan.kube.informer import Change, Informer, as_json
from bayplan.kube.inline_access import inline_access
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.bodies import key_of
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Json, Kind

KUBECONFIG_FOLDER = Path("/etc/multikueue/kubeconfigs")
_STEADY_SECONDS = 60  # a connection that lasts this long starts the backoff afresh

_log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        name: str,
        source: bytes | Path | Health,
        settings: Settings,
        on_health: Callable[[str], None],
        on_change: Callable[[str], None],
        on_ready: Callable[[], None],
    ) -> None:
        """`on_change` is given the key of a Workload whose copy or job has changed."""
        self.source = source
        self.health = source if isinstance(source, Health) else None  # None until the first try ends
        self.informers: dict[Kind, Informer[Json]] = {}
        self.job_keys: dict[str, tuple[Kind, str]] = {}  # by the key of the Workload
        self._name = name
        self._settings = settings
        self._on_health = on_health
        self._on_change = on_change
        self._on_ready = on_ready
        self._connection: tuple[Client, asyncio.TaskGroup] | None = None

    @property
    def reachable(self) -> bool:
        return bool(self.health and self.health.active and self._connection)

    def informer(self, kind: Kind) -> Informer[Json]:
        """A kind is watched from when it is first needed. Raises ApiError."""
        if not self._connection:
            raise ApiError(0, "NoAnswer", "the worker is not connected")
        if kind not in self.informers:
            client, tasks = self._connection
            ours = {"labelSelector": f"{ORIGIN}={self._settings.multi_kueue.origin}"}
            self.informers[kind] = informer = Informer(client, kind, as_json, ours)
            informer.on_change.append(lambda change: self._changed(kind, change))
            informer.on_error.append(lambda error: self._failed(kind, error))
            informer.on_ready.append(self._listed if kind == kinds.WORKLOAD else self._on_ready)
            tasks.create_task(informer.run())
        return self.informers[kind]

    async def run(self) -> None:
        failures = 0
        while not isinstance(source := self.source, Health):
            began = time.monotonic()
            try:
                await self._connect(source)
            except* InputError as faults:
                self._report(Health(False, "BadKubeConfig", str(faults.exceptions[0])))
            except* ApiError as faults:
                self._report(Health(False, "ClientConnectionFailed", str(faults.exceptions[0])))
            except* Exception:
                _log.exception("cannot make sense of a worker's answer", extra={"worker": self._name})
                self._report(Health(False, "ClientConnectionFailed", "its answers are not those of Kubernetes"))
            if isinstance(source, bytes) and self.health and self.health.reason == "BadKubeConfig":
                return  # only a new Secret can mend it
            failures = 1 if time.monotonic() - began > _STEADY_SECONDS else failures + 1
            await asyncio.sleep(backoff(failures))

    async def _connect(self, source: bytes | Path) -> None:
        """Ends only by raising."""
        kubeconfig = source if isinstance(source, bytes) else await asyncio.to_thread(read_kubeconfig, source)
        rate, burst = self._settings.requests_per_second, self._settings.request_burst
        try:
            async with connect_with(inline_access(kubeconfig), rate, burst) as client, asyncio.TaskGroup() as tasks:
                self._connection = client, tasks
                self.informer(kinds.WORKLOAD)
                try:
                    await asyncio.Event().wait()
                finally:
                    self._connection = None
        finally:
            self.informers, self.job_keys = {}, {}

    def _listed(self) -> None:
        if problem := self.informers[kinds.WORKLOAD].problem:
            raise ApiError(0, "Unusable", problem)
        self._report(Health(True, "Active", "Connected"))

    def _failed(self, kind: Kind, error: ApiError) -> None:
        """A worker may allow only some kinds of job. Any other failure ends the connection."""
        if kind == kinds.WORKLOAD or not (error.status == 403 and self.informers[kind].problem):
            raise error

    def _changed(self, kind: Kind, change: Change[Json]) -> None:
        if kind == kinds.WORKLOAD:
            self._on_change(change.key)
        elif name := workload_name_of(change.latest):
            key = key_of(change.latest, name)
            if change.new:
                self.job_keys[key] = kind, change.key
            else:
                self.job_keys.pop(key, None)
            self._on_change(key)

    def job(self, workload_key: str) -> Json | None:
        if not (found := self.job_keys.get(workload_key)):
            return None
        job = self.informer(found[0]).items.get(found[1])
        return job if job and key_of(job, workload_name_of(job)) == workload_key else None

    def _report(self, health: Health) -> None:
        if health != self.health:
            level = logging.INFO if health.active else logging.WARNING
            _log.log(level, "a worker's state changed", extra={"worker": self._name, "state": health.message})
            self.health = health
            self._on_health(self._name)


def read_kubeconfig(path: Path, folder: Path = KUBECONFIG_FOLDER) -> bytes:
    """Raises InputError."""
    try:
        if not (path := path.resolve()).is_relative_to(folder.resolve()):
            raise InputError(f"a kubeconfig with locationType Path must be under {folder}")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the kubeconfig: {error}") from None
