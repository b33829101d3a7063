"""The two ConfigMaps: `yunikorn-configs` overrides `yunikorn-defaults`, key by key."""

import gzip
import io
import zlib
from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct

from bayplan.frontends.yunikorn import keys
from bayplan.frontends.yunikorn.config import Config
from bayplan.frontends.yunikorn.queues_yaml import default_config, read_config
from bayplan.frontends.yunikorn.wire import LARGEST_TEXT
from bayplan.objects import go
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Object, decode
from bayplan.objects.strict import suggestion

NAMES = (keys.DEFAULTS_MAP, keys.CONFIGS_MAP)

Patterns: TypeAlias = tuple[go.Pattern, ...]

_FILTERING = "admissionController.filtering."
_ACCESS = "admissionController.accessControl."
_NOT_HONOURED = {
    "service.volumeBindTimeout": "set volumeTimeout in bayplan's own configuration",
    "service.enableConfigHotRefresh": "changes always apply at once",
}


class ConfigMap(Object, frozen=True):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}


class Admission(Struct, frozen=True):
    """The admission controller's settings. An empty `process` or `label` matches every namespace."""

    process: Patterns
    bypass: Patterns
    label: Patterns
    no_label: Patterns
    unique_ids: bool
    bypass_auth: bool
    trust_controllers: bool
    system_users: Patterns
    external_users: Patterns
    external_groups: Patterns


class Service(Struct, frozen=True):
    """All that the two ConfigMaps say."""

    config: Config
    admission: Admission
    gangs: bool
    cluster_id: str
    warnings: tuple[str, ...]  # those of `config` too
    entries: dict[str, str]  # merged, without the queues


def read_config_map(data: Encoded) -> ConfigMap:
    return decode(data, ConfigMap)


def service_of(maps: Mapping[str, ConfigMap]) -> Service:
    """`maps` is by name. Raises FieldError."""
    entries = _Entries(maps)
    key = entries.queues_key
    text = entries.texts.pop(key, "")
    try:
        config = read_config(text) if text else default_config()
    except FieldError as error:
        raise FieldError(f"data[{key}]", str(error)) from None
    admission = entries.admission()
    gangs = not entries.flag("service.disableGangScheduling", False)
    entries.warn_of_the_rest()
    warnings = (*(f"data[{key}]: {warning}" for warning in config.warnings), *entries.warnings)
    cluster_id = entries.texts.get("service.clusterId", "mycluster")
    return Service(config, admission, gangs, cluster_id, warnings, entries.texts)


def admission_of(maps: Mapping[str, ConfigMap]) -> Admission:
    """The admission controller's settings, which apply even if the queues are refused. Raises FieldError."""
    return _Entries(maps).admission()


def queues_source(maps: Mapping[str, ConfigMap]) -> str:
    """The name of the ConfigMap whose queues count."""
    key = _Entries(maps).queues_key
    return next((name for name in reversed(NAMES) if name in maps and key in _texts(maps[name])), keys.CONFIGS_MAP)


def _texts(found: ConfigMap) -> dict[str, str]:
    texts = dict(found.data)
    for key, packed in found.binary_data.items():
        name, _, extension = key.rpartition(".")
        if extension.lower() != "gz":
            raise FieldError(f"binaryData[{key}]", "must be compressed with gzip, and its name must end in .gz")
        try:
            unpacked = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(LARGEST_TEXT + 1)
            texts[name] = unpacked.decode()
        except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
            raise FieldError(f"binaryData[{key}]", f"is not text compressed with gzip: {error}") from None
        if sum(map(len, texts.values())) > LARGEST_TEXT:
            raise FieldError(f"binaryData[{key}]", f"unpacks to more than the limit of {LARGEST_TEXT // 2**20} MiB")
    return texts


class _Entries:
    """As in YuniKorn, a setting that cannot be read is no error: its default holds."""

    def __init__(self, maps: Mapping[str, ConfigMap]) -> None:
        self.texts = {key: text for name in NAMES if name in maps for key, text in _texts(maps[name]).items()}
        self.queues_key = f"{self.texts.get('service.policyGroup', 'queues')}.yaml"
        self.warnings: list[str] = []
        self._read: list[str] = []

    def admission(self) -> Admission:
        return Admission(
            self._patterns(f"{_FILTERING}processNamespaces"),
            self._patterns(f"{_FILTERING}bypassNamespaces", "^kube-system$"),
            self._patterns(f"{_FILTERING}labelNamespaces"),
            self._patterns(f"{_FILTERING}noLabelNamespaces"),
            self.flag(f"{_FILTERING}generateUniqueAppId", False),
            self.flag(f"{_ACCESS}bypassAuth", False),
            self.flag(f"{_ACCESS}trustControllers", True),
            self._patterns(f"{_ACCESS}systemUsers", "^system:serviceaccount:kube-system:"),
            self._patterns(f"{_ACCESS}externalUsers"),
            self._patterns(f"{_ACCESS}externalGroups"),
        )

    def flag(self, key: str, default: bool) -> bool:
        self._read.append(key)
        value = go.boolean(self.texts.get(key, str(default)))
        if value is None:
            self.warnings.append(f"data[{key}]: must be true or false, so the default holds")
        return default if value is None else value

    def _patterns(self, key: str, default: str = "") -> Patterns:
        self._read.append(key)
        try:
            return _compiled(self.texts.get(key, default))
        except FieldError as error:
            self.warnings.append(f"data[{key}]: {error}, so the default holds")
            return _compiled(default)

    def warn_of_the_rest(self) -> None:
        for key in self.texts:
            if key in _NOT_HONOURED and not go.boolean(self.texts[key]):
                self.warnings.append(f"data[{key}]: has no effect; {_NOT_HONOURED[key]}")
            elif key.startswith((_FILTERING, _ACCESS)) and key not in self._read:
                self.warnings.append(f"data[{key}]: has no effect{suggestion(key, self._read)}")
            elif key.lower().endswith((".yaml", ".yml")):
                self.warnings.append(f"data[{key}]: has no effect; the queues are read from {self.queues_key}")


def _compiled(text: str) -> Patterns:
    return tuple(go.pattern(part.strip()) for part in text.split(",") if part.strip())
