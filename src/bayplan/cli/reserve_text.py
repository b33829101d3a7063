"""`bayplan reserve`: its flags as a Reservation, and that object's cost as text."""

import re
from collections.abc import Sequence

import msgspec

from bayplan.cli import terminal
from bayplan.frontends.bookings import purpose, read_reservation
from bayplan.model.booking import Booking
from bayplan.model.clock import SECOND, Millis
from bayplan.objects import kinds
from bayplan.objects.bodies import manifest
from bayplan.objects.errors import FieldError, InputError
from bayplan.objects.meta import Json
from bayplan.objects.strict import SUBDOMAIN
from bayplan.objects.times import parse_duration, parse_time, spell_time
from bayplan.objects.words import listed, nodes, pods, roughly
from bayplan.sim.booking_cost import Cost

_MOST_SHOWN = 20
_LABEL = re.compile(r"\s*([^\s=!]+)\s*==?\s*([^\s=]*)\s*")
_FLAGS = {"spec.end": "--end", "spec.lead": "--lead", "spec.nodes": "--nodes", "spec.nodeSelector": "--selector"}


def reservation_of(
    name: str,
    now: Millis,
    start: str,
    end: str | None,
    duration: str | None,
    selectors: Sequence[str],
    count: int | None,
    queues: Sequence[str],
    lead: str | None,
) -> tuple[Json, Booking]:
    """The object, and what it books apart from its nodes. Raises InputError."""
    if len(name) > 253 or not re.fullmatch(SUBDOMAIN, name):
        raise InputError("NAME may have only lower-case letters, digits, '-' and '.', and at most 253 of them")
    if (end is None) == (duration is None):
        raise InputError("give either --end or --duration")
    first = _moment("--start", start, now)
    try:
        last = _moment("--end", end, now) if end is not None else first + parse_duration(duration or "")
    except ValueError as error:
        raise InputError(f"--duration: {error}") from None
    named = [each.strip() for given in queues for each in given.split(",")]
    more = {"nodeSelector": _labels(selectors), "nodes": count, "clusterQueues": named, "lead": lead}
    times = {"start": spell_time(first // SECOND * SECOND), "end": spell_time(last // SECOND * SECOND)}
    body = manifest(kinds.RESERVATION, name, spec=times | {key: value for key, value in more.items() if value})
    try:
        request = read_reservation(msgspec.json.encode(body)).request
    except FieldError as error:
        raise InputError(f"{_FLAGS.get(error.field, error.field)}: {error.problem}") from None
    assert request
    if request.booking.end <= now:
        raise InputError(f"it would end at {times['end']}, and it is {spell_time(now // SECOND * SECOND)} already")
    return body, request.booking


def _moment(flag: str, text: str, now: Millis) -> Millis:
    try:
        if "-" in text or ":" in text:
            return parse_time(text.strip().upper())
        return now if text == "now" else now + parse_duration(text)
    except ValueError:
        examples = "a timestamp with a zone (2026-01-31T09:00:00Z), a duration from now (36h, 2d), or now"
        raise InputError(f"{flag}: {text!r} is not {examples}") from None


def _labels(selectors: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in (each for given in selectors for each in given.split(",")):
        if not (found := _LABEL.fullmatch(text)):
            raise InputError(f"--selector: {text!r} is not KEY=VALUE")
        if labels.setdefault(found[1], found[2]) != found[2]:
            raise InputError(f"--selector: no node can have two values of {found[1]}")
    return labels


def show_cost(booking: Booking, cost: Cost, *, everything: bool) -> None:
    out = terminal.console(stderr=True)

    def section(title: str, lines: Sequence[str]) -> None:
        shown = lines if everything else lines[:_MOST_SHOWN]
        rest = [f"and {len(lines) - len(shown):,} more; --all lists them"] if len(shown) < len(lines) else []
        terminal.hanging(out, "", f"{title}: {f'{len(lines):,}' if lines else 'none'}", indent=0)
        for line in (*shown, *rest):
            terminal.hanging(out, "", line)

    if cost.nodes:
        times = f"from {spell_time(booking.start)} to {spell_time(booking.end)}"
        names = listed(cost.nodes, len(cost.nodes) if everything else _MOST_SHOWN)
        have = nodes(len(cost.nodes), "is", "are")
        terminal.hanging(out, "", f"{have} reserved for {purpose(booking.queues)}, {times}: {names}", indent=0)
        stopped = [
            f"{each.kind} {each.namespace}/{each.name} ({_queue(each.queue)}, {pods(each.pods)}) is "
            + ("deleted" if each.deleted else "requeued")
            for each in cost.requeues
        ]
        section("Stopped at the start, if still running", stopped)
        delayed = [
            f"{each.name} ({_queue(each.queue)}) starts "
            + ("at an unknown time" if each.after is None else f"{roughly(each.after - each.before)} later")
            + f", and not at {spell_time(each.before // SECOND * SECOND)}"
            for each in cost.delays
        ]
        section("Waiting, and delayed", delayed)
    section("Conflicts", [each.message for each in cost.conflicts])


def _queue(name: str | None) -> str:
    return f"queue {name}" if name else "no queue"
