import pytest

from bayplan.objects.errors import FieldError
from bayplan.objects.meta import decode_at


@pytest.mark.parametrize(
    ("data", "expected"), [(b"{}", 7), (b'{"spec": {}}', 7), (b'{"spec": {"size": 0, "other": true}}', 0)]
)
def test_a_nested_field_has_its_default_only_where_it_is_missing(data, expected):
    assert decode_at(data, "spec.size", int, 7) == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{}", "spec: is required"),
        (b'{"spec": {}}', "spec.size: is required"),
        (b'{"spec": {"size": "big"}}', "spec.size: expected int, got str"),
        (b'{"spec": []}', "spec: expected object, got array"),
    ],
)
def test_a_nested_field_is_named_in_errors(data, message):
    with pytest.raises(FieldError) as caught:
        decode_at(data, "spec.size", int)
    assert str(caught.value) == message
