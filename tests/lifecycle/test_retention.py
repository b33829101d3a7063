"""Nothing of a job is kept once it is deleted, but for the dashboard's bounded list of what ended last."""

from tests.support.retained import mentions
from tests.support.turnover import Turnover


def test_nothing_is_kept_of_short_jobs_with_long_limits():
    turnover, uids = Turnover(), set()

    def note(kind, old, new):
        if new and "short-" in new["metadata"]["name"]:
            uids.add(new["metadata"]["uid"])

    turnover.store.listen(note)
    turnover.wave()
    beyond = (turnover.controller.engine.ended, turnover.store)
    assert len(uids) == 3 * turnover.ended == 150
    assert mentions(turnover.metrics, {"stays"}, beyond=beyond)
    assert mentions(turnover.metrics, {"short-", *uids}, beyond=beyond) == []
