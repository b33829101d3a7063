import msgspec
import pytest

from bayplan.model.pod import NodeTerm
from bayplan.model.selectors import matches
from bayplan.objects.errors import FieldError
from bayplan.objects.meta import decode
from bayplan.objects.selectors import LabelSelector, NodeSelectorTerm, node_term_of, selector_of


def read(manifest):
    return selector_of(decode(msgspec.json.encode(manifest), LabelSelector))


def expression(operator, *values):
    return {"matchExpressions": [{"key": "app", "operator": operator, "values": values}]}


def test_an_absent_selector_matches_nothing_and_an_empty_one_everything():
    assert (matches(selector_of(None), {}), matches(read({}), {})) == (False, True)


def test_two_spellings_are_one_selector():
    assert read({"matchLabels": {"app": "web"}}) == read(expression("In", "web", "web"))


ERRORS = {
    "a misspelt field": ({"matchLabel": {}}, "matchLabel"),
    "an operator for nodes only": (expression("Gt", "1"), "matchExpressions[0].operator"),
    "In with no values": (expression("In"), "matchExpressions[0].values"),
    "Exists with a value": (expression("Exists", "web"), "matchExpressions[0].values"),
}


@pytest.mark.parametrize(("manifest", "field"), ERRORS.values(), ids=ERRORS)
def test_errors_name_the_field(manifest, field):
    with pytest.raises(FieldError) as raised:
        read(manifest)
    assert raised.value.field == field


def test_a_node_term_with_an_invalid_value_matches_no_node():
    assert node_term_of(decode(msgspec.json.encode(expression("NotIn", "a b")), NodeSelectorTerm)) == NodeTerm()
