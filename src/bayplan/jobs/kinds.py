"""The registry of the kinds of job that have an object of their own to queue."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from bayplan.jobs.base import JobKind
from bayplan.objects.meta import Encoded, Kind, Meta

JOB_KINDS: dict[Kind, JobKind] = {}
RELATED_KINDS: dict[Kind, Callable[[Encoded], Any]] = {}
"""Kinds that jobs take their templates from, with their readers."""


def register(module: str) -> None:
    """Adds the `JobKind`s in the module's `KINDS`. Other modules build their tables from these as they are imported."""
    for each in import_module(module).KINDS:
        JOB_KINDS[each.kind] = each
        RELATED_KINDS.update(each.related)


register("bayplan.jobs.batch")
register("bayplan.jobs.jobset")
register("bayplan.jobs.kubeflow")
register("bayplan.jobs.trainjob")
register("bayplan.jobs.rayjob")
register("bayplan.jobs.raycluster")


def frameworks() -> list[str]:
    return list(dict.fromkeys(each.framework for each in JOB_KINDS.values()))


def is_related(kind: Kind, job: Meta) -> bool:
    """Whether the job that owns this one looks it up in `Related`."""
    if JOB_KINDS[kind].read_by_owner:
        return True
    owner = job.controller
    return owner is not None and any(
        each.reads_children and each.kind.name == owner.kind for each in JOB_KINDS.values()
    )
