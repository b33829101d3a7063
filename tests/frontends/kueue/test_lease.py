import msgspec
import pytest

from bayplan.frontends.kueue.lease import Lease, Tenure
from bayplan.objects.times import spell_time

NOW = 1_800_000_000


def lease(renewed, holder="kueue"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": spell_time((NOW + renewed) * 1000)}
    return msgspec.convert({"spec": spec}, Lease)


# What is seen at which second, and how long it is still held at second 10.
CASES = {
    "just renewed": ({0: lease(0)}, 5),
    "released": ({0: lease(0), 5: lease(5, "")}, 0),
    "left long ago": ({0: lease(-3600)}, 0),
    "by a clock that is half a minute slow": ({0: lease(-30)}, 5),
    "by a clock that is an hour slow, and seen to be renewed": ({0: lease(-3600), 2: lease(-3598)}, 7),
    "by a clock that is fast": ({0: lease(3600)}, 5),
    "seen again unchanged": ({0: lease(0), 9: lease(0)}, 5),
}


@pytest.mark.parametrize(("seen", "left"), CASES.values(), ids=CASES)
def test_a_lease_is_timed_from_when_it_was_seen_to_be_renewed(seen, left):
    tenure = Tenure()
    for second, each in seen.items():
        tenure.observe(each, steady=second, wall=NOW + second)
    assert tenure.left(10) == left
