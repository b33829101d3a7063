"""A job from a cluster's history, and the batch Job that stands for it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from bayplan.frontends.kueue import labels
from bayplan.frontends.users import USER_INFO, spell_user
from bayplan.model.clock import SECOND, Millis
from bayplan.model.quantity import Amounts, spell
from bayplan.model.queues import User
from bayplan.objects import kinds
from bayplan.objects.meta import Json, decode
from bayplan.objects.times import RUN_FOR

_JOB_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,50}[a-z0-9])?")


class TraceJob(Struct, frozen=True, gc=False, kw_only=True):
    name: str  # any text, and it may repeat
    user: str = ""
    queue: str  # a LocalQueue's name
    namespace: str = "default"
    submitted: Millis = 0  # from time 0
    run_for: Millis | None = None  # from each start; None: until its limit, or for ever
    limit: Millis | None = None  # each run is stopped at it, rounded up to a second
    pods: int = 1
    requests: Amounts = ()  # of each pod
    priority: int = 0
    placement: bytes = b""  # more fields of its pods' spec, as JSON
    recorded_wait: Millis | None = None  # these two are for the report alone
    recorded_queue: str = ""

    @property
    def ask(self) -> object:
        """Equal for jobs that the scheduler can tell apart only by name, user and time."""
        return self.queue, self.namespace, self.limit, self.pods, self.requests, self.priority, self.placement


class Traced(NamedTuple):
    """A trace's job with the name and uid of its Job."""

    job: TraceJob
    name: str
    uid: str
    at: Millis  # from time 0

    def manifest(self, scheduler: str) -> Json:
        """The Job as the webhook would leave it."""
        job = self.job
        annotations = {} if job.run_for is None else {RUN_FOR: f"{job.run_for}ms"}
        if job.user:
            annotations[USER_INFO] = spell_user(User(job.user, (job.user,)))
        sizes = {resource: spell(resource, amount) for resource, amount in job.requests}
        pod: Json = {
            "schedulerName": scheduler,
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "job", "resources": {"limits": sizes}}],
        }
        if job.placement:
            pod |= decode(job.placement, Json)
        if job.priority:
            pod["priority"] = job.priority
        spec: Json = {"suspend": True, "parallelism": job.pods, "completions": job.pods, "template": {"spec": pod}}
        if job.limit:
            spec["activeDeadlineSeconds"] = -(-job.limit // SECOND)
        meta = {"name": self.name, "namespace": job.namespace, "uid": self.uid, "labels": {labels.QUEUE: job.queue}}
        return {
            "apiVersion": kinds.JOB.api_version,
            "kind": kinds.JOB.name,
            "metadata": meta | {"annotations": annotations},
            "spec": spec,
        }


def job_names(jobs: Iterable[TraceJob], taken: Iterable[str]) -> Iterator[str]:
    """A valid and unique Job name for each: its own where that will do."""
    used = set(taken)
    for number, job in enumerate(jobs, 1):
        name = job.name if _JOB_NAME.fullmatch(job.name) else f"row-{number}"
        while name in used:
            name = f"{name}-{number}"
        used.add(name)
        yield name
