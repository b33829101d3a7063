import os
import time

import msgspec
import pytest

from bayplan.agent import facts_file
from bayplan.agent.facts_file import FactsFile, keep_writing
from bayplan.objects.errors import InputError
from bayplan.plugins.numa.objects.facts import UnknownConfigError


class Failing:
    """Fails in one way, and ends the reader's loop at its second look."""

    def __init__(self, error):
        self.error, self.looks = error, iter([1])

    def stamps(self):
        return next(self.looks)

    def facts(self):
        raise self.error


@pytest.mark.parametrize("error", [InputError("half written"), UnknownConfigError("not mounted")])
def test_the_reporter_learns_whether_a_problem_puts_the_policies_in_doubt(error, tmp_path):
    file = tmp_path / "facts.json"
    with pytest.raises(StopIteration):
        keep_writing(Failing(error), file)
    os.utime(file, (2**33, 2**33))
    with pytest.raises(InputError, match=str(error)) as raised:
        FactsFile(file).facts()
    assert raised.type is type(error)


def test_facts_from_before_the_question_are_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(facts_file, "PATIENCE_SECONDS", 0)
    file = tmp_path / "facts.json"
    file.write_bytes(msgspec.json.encode({}))
    os.utime(file, (time.time() - 1,) * 2)
    with pytest.raises(InputError, match="the reader does not write it"):
        FactsFile(file).facts()
