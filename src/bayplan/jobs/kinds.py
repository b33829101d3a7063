"""The registry of the kinds of job that have an object of their own to queue."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from bayplan.jobs.base import JobKind
from bayplan.objects.meta import Encoded, Kind, Meta, Owner

JOB_KINDS: dict[Kind, JobKind] = {}
RELATED_KINDS: dict[Kind, Callable[[Encoded], Any]] = {}
"""Kinds that jobs take their templates from, with their readers."""
IN_PLACE_OF: dict[Kind, Kind] = {}
"""Kinds that share a CRD's name with another. Each is read only where the other is not served."""
SAME_SCHEMA: dict[str, str] = {}
"""Older API versions whose objects the API server hands out unchanged in the version that is read."""


def register(module: str) -> None:
    """Adds the `JobKind`s in the module's `KINDS`. Other modules build their tables from these as they are imported."""
    for each in import_module(module).KINDS:
        JOB_KINDS[each.kind] = each
        RELATED_KINDS.update(each.related)
        SAME_SCHEMA.update(dict.fromkeys(each.older_versions, each.kind.api_version))
        if each.in_place_of:
            IN_PLACE_OF[each.kind] = each.in_place_of


register("bayplan.jobs.batch")
register("bayplan.jobs.jobset")
register("bayplan.jobs.kubeflow")
register("bayplan.jobs.trainjob")
register("bayplan.jobs.rayjob")
register("bayplan.jobs.raycluster")
register("bayplan.jobs.rayservice")
register("bayplan.jobs.spark")
register("bayplan.jobs.appwrapper")


def frameworks() -> list[str]:
    return list(dict.fromkeys(each.framework for each in JOB_KINDS.values()))


def owner_of(meta: Meta) -> Owner | None:
    """The object's controller. Where that is a pod, as for a Spark executor, a job that also owns it comes first."""
    owner = meta.controller
    if owner and owner.kind == "Pod":
        jobs = {kind.name for kind in JOB_KINDS}
        return next((each for each in meta.owner_references if each.kind in jobs), owner)
    return owner


def is_related(kind: Kind, job: Meta) -> bool:
    """Whether the job that owns this one looks it up in `Related`."""
    owners = (each.kind.name for each in JOB_KINDS.values() if each.reads_children)
    return JOB_KINDS[kind].read_by_owner or ((owner := job.controller) is not None and owner.kind in owners)


def versions_of(kind: Kind) -> list[Kind]:
    return [kind, *(other for other, usual in IN_PLACE_OF.items() if usual is kind)]


class Index:
    """Finds the kind that an object or a reference names: at its own version, or else at the usual one."""

    def __init__(self, known: Iterable[Kind]) -> None:
        known = sorted(known, key=lambda kind: not kind.selector)  # a whole kind wins over some of its objects
        self._kinds = {(kind.group, kind.name): kind for kind in known if kind not in IN_PLACE_OF}
        self._kinds |= {(kind.api_version, kind.name): kind for kind in known}

    def get(self, api_version: str, name: str) -> Kind | None:
        return self._kinds.get((api_version, name)) or self._kinds.get((api_version.rpartition("/")[0], name))
