"""Whose turn it is to write."""

from bayplan.controllers import writes
from bayplan.controllers.outbox import MOST_LOOKS, Lane, Outbox, Subject
from bayplan.objects import kinds
from bayplan.objects.meta import Meta


class Writer(Subject):
    def next_write(self):
        return writes.delete(kinds.POD, Meta("last", "default"))


def write_for(subject, lane):
    return subject.next_write()


def behind_a_crowd(lane):
    outbox, last = Outbox(), Writer()
    for subject in (*(Subject() for _ in range(2 * MOST_LOOKS)), last):
        outbox.want(subject, lane)
    return outbox, last


def test_chores_that_need_no_write_are_looked_at_a_few_at_a_time():
    outbox, last = behind_a_crowd(Lane.REASON)
    assert [outbox.take(Lane.REASON, 0, write_for) for _ in range(2)] == [None, None]
    assert outbox.take(Lane.REASON, 0, write_for)[0] is last


def test_an_urgent_write_is_found_in_one_call():
    outbox, last = behind_a_crowd(Lane.ROUTINE)
    assert outbox.take(Lane.ROUTINE, 0, write_for)[0] is last
