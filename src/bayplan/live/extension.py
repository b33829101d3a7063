"""Storing an admin's extension of a time limit. It goes in the Workload's status, which tenants cannot write."""

import msgspec

from bayplan.frontends.kueue.workload_status import StatusEdit
from bayplan.frontends.kueue.workloads import StoredWorkload, read_workload
from bayplan.kube.client import Client
from bayplan.kube.errors import ApiError
from bayplan.live.clock import now
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.conditions import since
from bayplan.objects.errors import InputError
from bayplan.objects.meta import Meta

_TRIES = 5


async def store_extension(client: Client, seen: StoredWorkload, seconds: int, time_limit: Millis) -> None:
    """Only if the Workload is still in the run that was `seen`. Raises InputError."""
    meta = seen.metadata
    for left in reversed(range(_TRIES)):
        try:
            body = await client.get(kinds.WORKLOAD, meta.namespace, meta.name)
            stored = read_workload(msgspec.json.encode(body)) if body else None
            if not (body and stored) or _run_of(stored) != _run_of(seen):
                raise InputError(f"Workload {meta.key} has changed meanwhile, so nothing was extended")
            moment = max(now(), *map(since, stored.conditions))  # facts that seem older than the admission are ignored
            status = StatusEdit(stored, moment).extend(seconds, time_limit)
            await client.update(kinds.WORKLOAD, body | {"status": status}, "status")
            return
        except ApiError as error:
            if error.status != 409 or not left:
                raise InputError(f"cannot write the status of Workload {meta.key}: {error}") from None


async def raise_deadline(client: Client, job: Meta, time_limit: Millis) -> None:
    """Raises InputError."""
    seconds = time_limit // SECOND
    patch = {"metadata": {"uid": job.uid}, "spec": {"activeDeadlineSeconds": seconds}}
    try:
        await client.patch(kinds.JOB, job.namespace, job.name, patch)
    except ApiError as error:
        todo = f"set activeDeadlineSeconds of Job {job.key} to {seconds} yourself"
        raise InputError(f"the extension is stored, but {todo}: {error}") from None


def _run_of(stored: StoredWorkload) -> object:
    ended = stored.finished or bool(stored.evicted) or not stored.active
    return stored.metadata.uid, stored.admission and stored.admission.at, ended, stored.facts.extension_seconds
