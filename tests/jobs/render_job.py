"""A made-up kind of job, whole in one file. Copy it to src/bayplan/jobs/ to start a real one."""

from bayplan.jobs.base import MANAGED_BY, JobKind
from bayplan.jobs.custom import CustomJob, Role, outcome_of, templates_at
from bayplan.objects.meta import Condition, Json, Kind, Wire, decode

RENDER_JOB = Kind("RenderJob", "example.com/v1", "renderjobs", namespaced=True)


class _Spec(Wire, frozen=True):
    frames: int
    renderer: Json


class _Status(Wire, frozen=True):
    rendering: int = 0
    conditions: tuple[Condition, ...] = ()


class _Object(Wire, frozen=True):
    spec: _Spec
    status: _Status = _Status()


class RenderJob(CustomJob):
    suspend_path = ("spec", "paused")

    def __init__(self, data):
        super().__init__(RENDER_JOB, data)
        found = decode(data, _Object)
        self.spec = found.spec
        self.active = bool(found.status.rendering)
        self.outcome = outcome_of(found.status.conditions, self.success)

    def roles(self):
        return [Role("renderer", self.spec.frames, ("spec", "renderer"), self.spec.renderer)]

    def running_status(self, old, sets):
        return {"rendering": sum(each.pods for each in sets.values())}


KINDS = [
    JobKind(
        RENDER_JOB,
        RenderJob,
        lambda manifest: templates_at(manifest, "spec.renderer"),
        RenderJob.suspend_path,
        MANAGED_BY,
        short_name="rj",
        advice=lambda gang: f"render {gang.count} frames at a time",
    )
]
