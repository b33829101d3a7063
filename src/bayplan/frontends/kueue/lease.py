"""The Lease that Kueue's controller holds while it admits."""

from contextlib import suppress

from bayplan.model.clock import SECOND
from bayplan.objects.conditions import moment
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import Kind, Object, Wire

LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases", namespaced=True)
KUEUE_LEASE = "c1f6bfd2.kueue.x-k8s.io"

# Without leader election a running bayplan leaves no sign of itself. So whoever wants to know puts a new value in the
# first of these annotations, and a bayplan that is admitting copies it to the second.
ROLL_CALL = "bayplan.dev/roll-call"
ANSWER = "bayplan.dev/roll-call-answer"

OUR_HOLDERS = "bayplan_"  # Kueue's start with the name of their pod, which has no underscore
_CLOCK_SKEW = 60  # seconds by which the holder's clock may be behind ours


class _Spec(Wire, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 15
    renew_time: str | None = None


class Lease(Object, frozen=True):
    spec: _Spec = _Spec()

    @property
    def ours(self) -> bool:
        return self.spec.holder_identity.startswith(OUR_HOLDERS)


class Tenure:
    """How long one lease is still held. Clocks differ, so it is timed from when a renewal was seen."""

    def __init__(self) -> None:
        self.lease: Lease | None = None
        self._ends = 0.0

    def observe(self, lease: Lease, *, steady: float, wall: float) -> None:
        """Both are the time in seconds: on a monotonic clock, and since 1970."""
        old, self.lease, spec = self.lease, lease, lease.spec
        if old and old.spec == spec:
            return
        left: float = spec.lease_duration_seconds if spec.holder_identity else 0
        if not old:
            with suppress(FieldError):
                left = min(left, moment(spec.renew_time, "") / SECOND + left + _CLOCK_SKEW - wall)
        self._ends = steady + left

    def left(self, steady: float) -> float:
        return max(0, self._ends - steady)
