"""An Event outlasts an API server that is down."""

import pytest

from bayplan.controllers.controller import Controller
from bayplan.controllers.event_retries import LIFETIME, PAUSE
from bayplan.controllers.events import Events
from bayplan.controllers.writes import Failure
from bayplan.model.settings import Settings
from bayplan.objects import kinds
from bayplan.objects.meta import Meta
from bayplan.scheduler.engine import Engine


@pytest.mark.parametrize(
    ("status", "age", "again"), [(0, 0, True), (429, 0, True), (503, 0, True), (403, 0, False), (503, LIFETIME, False)]
)
def test_an_event_is_written_again_after_a_pause_unless_it_was_refused_or_is_old(status, age, again):
    controller = Controller(Engine.empty(Settings()), Events())
    controller.context.events.record(kinds.JOB, Meta("train", "ml"), "Preempted", "Why", 0)
    controller.advance(age)
    controller.failed(errand := controller.next_chore(), Failure(status, "down"))
    assert controller.next_chore() is None
    assert controller.next_alarm() == (PAUSE if again else None)
    controller.advance(age + PAUSE)
    assert controller.next_chore() == (errand if again else None)
    assert not controller.has_chores
