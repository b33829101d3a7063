"""`maximumExecutionTimeSeconds`, which counts whole seconds over all of a Workload's runs."""

from bayplan.model.clock import SECOND, Millis


def time_left(limit: int | None, seconds_run: int) -> Millis | None:
    return max(1, limit - seconds_run) * SECOND if limit else None


def seconds_run_after(run: Millis, seconds_run: int, limit: int | None, *, deactivated: bool = False) -> int:
    """The seconds used once a run of this length has been stopped."""
    ran = seconds_run + max(0, run) // SECOND
    if limit and ran >= limit:  # whoever reactivates it grants the whole time again
        return 0 if deactivated else limit - 1
    return ran


def ran_out(limit: int | None) -> str:
    return f"its time limit of {limit} seconds ran out"
