"""Nothing of a job is kept once it is deleted, but for the dashboard's bounded list of what ended last."""

from bayplan.objects import kinds
from tests.support import jobs
from tests.support.retained import mentions
from tests.support.turnover import Turnover
from tests.support.wire import Wire


def test_nothing_is_kept_of_short_jobs_with_long_limits():
    turnover, uids = Turnover(), set()

    def note(kind, old, new):
        if new and "short-" in new["metadata"]["name"]:
            uids.add(new["metadata"]["uid"])

    turnover.store.listen(note)
    turnover.wave()
    beyond = (turnover.controller.engine._state.ended, turnover.store)
    assert len(uids) == 3 * turnover.ended == 150
    assert mentions(turnover.metrics, {"stays"}, beyond=beyond)
    assert mentions(turnover.metrics, {"short-", *uids}, beyond=beyond) == []


def test_nothing_is_kept_of_a_queue_that_only_a_deleted_job_named():
    wire = Wire(jobs.job("lost", queue="misspelt"), checked=False)
    wire.run(1)
    assert mentions(wire.controller, {"misspelt"})
    wire.delete(kinds.JOB, "lost")
    wire.delete(kinds.WORKLOAD, wire.all(kinds.WORKLOAD)[0]["metadata"]["name"])
    wire.run(1)
    wire.controller.statuses.flush()
    while wire.controller.has_chores:
        wire.controller.next_chore()
    assert mentions(wire.controller, {"misspelt"}) == []
