import asyncio
import itertools

import pytest

from bayplan.web import pacing
from bayplan.web.pacing import Pacer


class Work:
    """Each run gives its own number, once it is let go."""

    def __init__(self, *, held=False):
        self.runs, self.held = 0, held

    def __call__(self):
        self.runs += 1
        while self.held:
            yield
        return self.runs


def test_all_who_look_share_one_run_and_the_loop_goes_on_meanwhile():
    async def scene():
        pacer, work = Pacer(still=True), Work(held=True)
        viewers = [asyncio.create_task(pacer.result("key", work)) for _ in range(5)]
        await pacer.result("another", Work())
        viewers.pop().cancel()
        work.held = False
        return await asyncio.gather(*viewers, pacer.result("key", work))

    assert asyncio.run(scene()) == [1] * 5


def test_slow_work_gives_the_last_result_while_the_next_is_made(monkeypatch):
    monkeypatch.setattr(pacing, "FRESH", 0)
    monkeypatch.setattr(pacing, "THRIFT", 0)
    monkeypatch.setattr(pacing, "LINGER", 3600)

    async def scene():
        pacer, work = Pacer(still=False), Work(held=True)
        told = [await pacer.latest("key", work, 0)]
        work.held = False
        await pacer.result("key", work)
        work.held = True
        while work.runs < 2:
            told.append(await pacer.latest("key", work, 0))
            await asyncio.sleep(0)
        work.held = False
        return [each for each, _ in itertools.groupby([*told, await pacer.result("key", work)])]

    assert asyncio.run(scene()) == [None, 1, 2]


def test_a_fault_is_not_remembered():
    def faulty():
        yield
        raise KeyError

    async def scene():
        pacer = Pacer(still=True)
        with pytest.raises(KeyError):
            await pacer.result("key", faulty)
        return await pacer.result("key", Work())

    assert asyncio.run(scene()) == 1
