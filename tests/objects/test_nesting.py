import json

from hypothesis import given
from hypothesis import strategies as st

from bayplan.objects.nesting import CUT_AT, deeper_than, shallowed

TEXT = st.text('[]{}"\\n', max_size=5)
VALUES = st.recursive(TEXT | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=12)


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(VALUES, st.integers(0, 4))
def test_brackets_in_text_do_not_count(value, levels):
    assert deeper_than(json.dumps(value).encode(), levels) == (depth(value) > levels)


def test_only_what_is_too_deep_is_cut():
    deep = b'{"]\\"": [' * 5000 + b"]}" * 5000
    value = json.loads(shallowed(b'{"a": %s, "b": ["{"], "c": %s}' % (deep, deep)))
    assert (depth(value), value["b"], value["a"]) == (CUT_AT, ["{"], value["c"])
