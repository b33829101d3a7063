"""The ConfigMap that keeps what has been learned of run times."""

import msgspec

from bayplan.model.run_times import MOST_NAMES, RunTimes
from bayplan.objects.bodies import found_at
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Encoded, Json, Kind, Wire, decode

NAME = "bayplan-run-times"
RUN_TIMES = Kind("ConfigMap", "v1", "configmaps", True, f"metadata.name={NAME}")
VERSION = "1"


class _Data(Wire, frozen=True):
    version: str = ""
    run_times: str = ""


class _ConfigMap(Wire, frozen=True):
    data: _Data = _Data()


def is_run_times(body: Json) -> bool:
    named = body["apiVersion"], body["kind"], found_at(body, ("metadata", "name"))
    return named == (RUN_TIMES.api_version, RUN_TIMES.name, NAME)


def read_run_times(data: Encoded) -> RunTimes:
    """Raises FieldError."""
    given = decode(data, _ConfigMap).data
    if given.version != VERSION:
        raise FieldError("data.version", f"must be {VERSION}")
    try:
        found = msgspec.json.decode(given.run_times, type=RunTimes)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FieldError("data.runTimes", f"cannot be read: {error}") from None
    if max(len(found.users), len(found.queues)) > MOST_NAMES:
        raise FieldError("data.runTimes", f"is above the limit of {MOST_NAMES:,} users or queues")
    return found


def run_times_manifest(run_times: RunTimes, namespace: str) -> Json:
    return {
        "apiVersion": RUN_TIMES.api_version,
        "kind": RUN_TIMES.name,
        "metadata": {"name": NAME, "namespace": namespace},
        "data": {"version": VERSION, "runTimes": msgspec.json.encode(run_times).decode()},
    }
