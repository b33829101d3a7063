"""`bayplan extend`, on files. tests/live/test_time.py stores an extension."""

import json

import pytest

from bayplan.objects.errors import InputError
from tests.cli.test_listings import lines, run
from tests.support.scenes import flavor, job, node, pod, queue

RUNNING = [job("train", 8, limit=3600), job("endless", 4), pod("lone", 4)]
LAB = [node("a"), node("b"), flavor(), *queue(), *RUNNING, job("next", 8, at=1, limit=60), job("huge", 99, at=1)]


def test_it_says_whom_an_extension_delays():
    assert lines(LAB, "extend", "job/train", "--by", "90m", "--at", "10m") == [
        "default/train could run until 2026-01-01T02:30:00Z.",
        "DELAYED FROM TO BY",
        "default/next 2026-01-01T01:00:00Z 2026-01-01T02:30:00Z 1h30m",
        "Nothing is changed without --apply.",
    ]
    answer = json.loads(run(LAB, "extend", "job/train", "--by", "1s", "--at", "10m", "-o", "json"))
    assert [(each["name"], each["bySeconds"]) for each in answer["delays"]] == [("default/next", 1)]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("job/next --by 1h", "Job default/next is not running"),
        ("job/endless --by 1h", "has no time limit"),
        ("pod/lone --by 1h", "is not running in a ClusterQueue"),
        ("job/trian --by 1h", "did you mean train"),
        ("job/train --by soon", "--by: 'soon' is not a duration"),
        ("job/train --by 0", "must be above zero"),
        ("job/train --by 1h --apply", "neither -f nor --at"),
    ],
)
def test_what_cannot_be_extended_is_refused(arguments, error):
    with pytest.raises(InputError, match=error):
        run(LAB, "extend", *arguments.split(), "--at", "10m")
