"""The ConfigMap in which HAMi's chart keeps the names of its resources and their defaults."""

from msgspec import Struct

from bayplan.model.hami import GPU, GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENT, GPU_PRIORITY
from bayplan.objects.errors import FieldError
from bayplan.objects.limits import UnreadableError
from bayplan.objects.meta import Encoded, Json, Kind, Meta, Object, Wire, decode
from bayplan.objects.yaml_values import yaml_to_json

NAME = "hami-scheduler-device"
DEVICE_CONFIG = Kind("ConfigMap", "v1", "configmaps", True, f"metadata.name={NAME}")
_FILE = "device-config.yaml"

MEMORY_FACTOR, DEFAULT_MEMORY, DEFAULT_CORES = "memoryFactor", "defaultMemory", "defaultCores"

# By setting, the values that bayplan behaves as, and what it does in place of any other.
_ASSUMED: dict[str, tuple[tuple[object, ...], str]] = {
    "resourceCountName": ((GPU,), f"only a pod that asks for {GPU} is given cards"),
    "resourceMemoryName": ((GPU_MEMORY,), f"memory is asked for as {GPU_MEMORY}"),
    "resourceMemoryPercentageName": ((GPU_MEMORY_PERCENT,), f"a percentage is asked for as {GPU_MEMORY_PERCENT}"),
    "resourceCoreName": ((GPU_CORES,), f"cores are asked for as {GPU_CORES}"),
    "resourcePriorityName": ((GPU_PRIORITY,), f"a priority is given as {GPU_PRIORITY}"),
    MEMORY_FACTOR: ((0, 1), f"{GPU_MEMORY} is taken as MiB"),
    DEFAULT_MEMORY: ((0,), "a container that gives no memory gets all of a card's"),
    DEFAULT_CORES: ((0,), f"a share with no {GPU_CORES} has no cores set aside"),
    "defaultGPUNum": ((1,), f"bayplan's webhook gives one card to a container with a size and no {GPU}"),
    "gpuCorePolicy": (("", "default"), "bayplan's webhook does not pass it to the pods that it routes"),
    "runtimeClassName": (("",), "bayplan's webhook does not add it to the pods that it routes"),
    "overwriteEnv": ((False,), "bayplan's webhook does not hide the cards from the containers that it routes"),
}


class DeviceConfig(Struct, frozen=True):
    metadata: Meta
    not_honoured: dict[str, str]  # a sentence for each setting, or for the file if it cannot be read


class _ConfigMap(Object, frozen=True):
    data: dict[str, str] = {}


class _File(Wire, frozen=True):
    nvidia: Json | None = None


def read_device_config(data: Encoded) -> DeviceConfig:
    found = decode(data, _ConfigMap)
    try:
        first = next(yaml_to_json(found.data.get(_FILE, "").encode()), None)
        given = (decode(first.json, _File).nvidia if first else None) or {}
    except (FieldError, UnreadableError) as error:
        return DeviceConfig(found.metadata, {_FILE: f"{_FILE} cannot be read, so HAMi's defaults are assumed: {error}"})
    sentences = {
        name: f"HAMi's {name}: {str(given[name])[:64]} is not honoured: {instead}"
        for name, (assumed, instead) in _ASSUMED.items()
        if given.get(name) not in (None, *assumed)
    }
    return DeviceConfig(found.metadata, sentences)
