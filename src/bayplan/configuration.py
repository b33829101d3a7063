"""The `--config` file: Kueue's Configuration, bayplan's own Settings, or both."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from bayplan.frontends.kueue.configuration import VERSIONS, apply_configuration
from bayplan.frontends.kueue.configuration_process import NO_LISTENER, address_at
from bayplan.frontends.volcano.keys import VOLCANO
from bayplan.jobs.kinds import frameworks
from bayplan.model.clock import Millis
from bayplan.model.settings import BESIDE_KUEUE_LEASE, YUNIKORN, Settings, Strategy
from bayplan.objects.documents import Document, parse_documents, printable, read_documents
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Json, decode_at
from bayplan.objects.strict import DurationWithDays, Name, StrictWire, decode_strictly, duration_at

_VERSIONS = {"Configuration": VERSIONS, "Settings": ("bayplan.dev/v1alpha1",)}
BLANK: dict[str, Json] = {kind: {"apiVersion": versions[0], "kind": kind} for kind, versions in _VERSIONS.items()}
_KUEUE_KEY = "controller_manager_config.yaml"

_Length: TypeAlias = DurationWithDays | Literal[0] | None  # YAML reads an unquoted 0 as a number
_Share: TypeAlias = Annotated[float, Meta(gt=0, le=1, extra={"must be": "a share of the nodes, above 0 and up to 1"})]


class _Preemption(StrictWire, frozen=True):
    min_run_time: _Length = None
    evict_foreign_pods: bool | None = None
    trusted_namespaces: tuple[Name, ...] = ()


class _Holding(StrictWire, frozen=True):
    enabled: bool = True
    after: _Length = None
    cap: _Share | None = None
    estimates: bool | None = None


class OwnSettings(StrictWire, frozen=True):
    """None leaves the model's default."""

    api_version: str
    kind: str
    scheduler_names: Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None
    beside_kueue: bool | None = None
    hami: bool | None = None
    placement: Literal["Pack", "Spread"] | None = None
    repair_timeout: _Length = None
    pods_timeout: _Length = None
    volume_timeout: _Length = None
    dashboard_address: str = NO_LISTENER
    yunikorn_address: str = NO_LISTENER
    yunikorn_namespace: Name | None = None
    preemption: _Preemption = _Preemption()
    holding: _Holding = _Holding()


def read_configuration(path: Path | None, defaults: Settings | None = None) -> tuple[Settings, list[str]]:
    """The settings, and a warning for each field that is not honoured. Raises InputError."""
    return settings_from(configuration_documents(path) if path else (), defaults)


def settings_from(documents: Iterable[Document], defaults: Settings | None = None) -> tuple[Settings, list[str]]:
    settings, warnings = defaults or Settings(), []
    sources: dict[str, str] = {}
    for document in documents:
        kind = document.body["kind"]
        with document.blamed():
            _check_header(document.body)
            if kind in sources:
                raise FieldError("", f"only one may be given, and there is one at {sources[kind]}")
            sources[kind] = document.source
            if kind == "Settings":
                settings = _apply_own(document.body, settings)
            else:
                settings, remarks = apply_configuration(document.body, settings, frameworks())
                warnings = [document.describe(remark) for remark in remarks]
    return _with_own_lease(settings), warnings


def _with_own_lease(settings: Settings) -> Settings:
    """Beside Kueue, whatever `leaderElection` names: that may be Kueue's own Configuration."""
    if not (settings.beside_kueue and settings.election):
        return settings
    return replace(settings, election=replace(settings.election, name=BESIDE_KUEUE_LEASE, namespace=settings.namespace))


def beside_kueue(documents: Iterable[Document]) -> list[Document]:
    """The documents, with `besideKueue` set."""
    found = list(documents)
    own = next((each for each in found if each.body["kind"] == "Settings"), None)
    body = (own.body if own else BLANK["Settings"]) | {"besideKueue": True}
    return [*(each for each in found if each is not own), Document(own.source if own else "--beside-kueue", body)]


def configuration_documents(path: Path) -> list[Document]:
    """Raises InputError, also for an empty file: a failed export must not pass for a wish for the defaults."""
    if not (documents := list(_unwrapped(path))):
        raise InputError(printable(f"{path}: is empty; give a Configuration or Settings, or no file"))
    return documents


def _unwrapped(path: Path) -> Iterator[Document]:
    for document in read_documents([path]):
        if document.body["kind"] != "ConfigMap":
            yield document
            continue
        with document.blamed():
            data = decode_at(msgspec.json.encode(document.body), "data", dict[str, str], {})
        files = {key: text for key, text in data.items() if key.endswith((".yaml", ".yml", ".json"))}
        if not files:
            raise document.error(FieldError("data", f"has no configuration file, such as {_KUEUE_KEY}"))
        for key, text in files.items():
            yield from parse_documents(text.encode(), f"{document.source}: data[{key}]")


def _check_header(body: Json) -> None:
    if body["kind"] not in _VERSIONS:
        raise FieldError("kind", "must be Configuration, Settings, or a ConfigMap that holds them")
    if body["apiVersion"] not in (versions := _VERSIONS[body["kind"]]):
        raise FieldError("apiVersion", f"must be {' or '.join(versions)}, not {body['apiVersion']!r}")


def _apply_own(body: Json, settings: Settings) -> Settings:
    own = decode_strictly(msgspec.json.encode(body), OwnSettings)
    given = {
        "scheduler_names": own.scheduler_names and tuple(dict.fromkeys(own.scheduler_names)),
        "beside_kueue": own.beside_kueue,
        "hami": own.hami,
        "strategy": own.placement and Strategy(own.placement),
        "repair_timeout": _millis("repairTimeout", own.repair_timeout),
        "pods_timeout": _millis("podsTimeout", own.pods_timeout),
        "volume_timeout": _millis("volumeTimeout", own.volume_timeout),
        "dashboard_address": address_at("dashboardAddress", own.dashboard_address),
        "yunikorn_address": address_at("yunikornAddress", own.yunikorn_address),
        "yunikorn_namespace": own.yunikorn_namespace,
        "min_run_time": _millis("preemption.minRunTime", own.preemption.min_run_time),
        "evict_foreign_pods": own.preemption.evict_foreign_pods,
        "trusted_namespaces": frozenset(own.preemption.trusted_namespaces),
        "hold_after": _millis("holding.after", own.holding.after),
        "hold_cap": own.holding.cap,
        "hold_by_estimates": own.holding.estimates,
    }
    if given["pods_timeout"] == 0:
        raise FieldError("podsTimeout", "must be more than 0, or no job's pods could be created in time")
    if given["volume_timeout"] == 0:
        raise FieldError("volumeTimeout", "must be more than 0, or no volume could be provisioned in time")
    settings = replace(settings, **{name: value for name, value in given.items() if value is not None})
    for name in (YUNIKORN, VOLCANO):
        if settings.beside_kueue and name in settings.scheduler_names:
            raise FieldError("besideKueue", f"does not go with {name} among the schedulerNames")
    if settings.yunikorn_address and not settings.as_yunikorn:
        raise FieldError("yunikornAddress", "needs yunikorn among the schedulerNames")
    if settings.beside_kueue:  # it reserves nothing, so it keeps no run times
        settings = replace(settings, hold_by_estimates=False)
    return settings if own.holding.enabled else replace(settings, hold_after=None)


def _millis(name: str, length: _Length) -> Millis | None:
    return None if length is None else duration_at(name, str(length))
