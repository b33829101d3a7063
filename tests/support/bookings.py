"""Reservation objects as admins write them."""

from datetime import UTC, datetime, timedelta

TIME_ZERO = datetime(2026, 1, 1, tzinfo=UTC)


def stamp(seconds, since=TIME_ZERO):
    return (since + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def reservation(start, end, name="window", *, since=TIME_ZERO, **spec):
    """`start` and `end` are seconds from `since`."""
    spec = {"start": stamp(start, since), "end": stamp(end, since), **spec}
    return {"apiVersion": "bayplan.dev/v1alpha1", "kind": "Reservation", "metadata": {"name": name}, "spec": spec}
