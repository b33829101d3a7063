"""The annotation by which a user keeps a job or pod out of its queue, as Slurm's `scontrol hold` does."""

from bayplan.model.refusals import Code, Refusal
from bayplan.objects.meta import Kind, Meta

HOLD = "bayplan.dev/hold"
HELD = "Held"  # the reason of the eviction that takes back quota from a job that has not started


def is_held(meta: Meta) -> bool:
    """Any value but "false" holds, so that a slip such as "yes" starts nothing."""
    return meta.annotations.get(HOLD, "false").strip().lower() != "false"


def hold_on(kind: Kind, meta: Meta) -> Refusal | None:
    return Refusal(Code.JOB_HELD, f"{kind.name.lower()}/{meta.name}", where=meta.namespace) if is_held(meta) else None
