import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayplan.plugins.numa.bitsets import members, parse_list, spell_list


@pytest.mark.parametrize(
    ("text", "ids"), [("", []), ("\n", []), ("0-2,8\n", [0, 1, 2, 8]), ("3, 1", [1, 3]), ("0-1,1-2", [0, 1, 2])]
)
def test_reading_a_list(text, ids):
    assert members(parse_list(text)) == ids


@pytest.mark.parametrize("text", ["3-1", "a", "1,,2", "-1", "0-99999999"])
def test_a_bad_list(text):
    with pytest.raises(ValueError, match=r"not a list|past the limit"):
        parse_list(text)


@given(st.integers(0, 2**300))
def test_a_list_reads_back(bits):
    assert parse_list(spell_list(bits)) == bits
