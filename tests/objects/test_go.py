import pytest

from bayplan.objects import go
from bayplan.objects.errors import FieldError


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        (r"^team-[[:alpha:]]+\z", "team-ml", True),
        (r"^team-[[:^digit:]]+$", "team-7", False),
        (r"^kube-system$", "kube-system\n", False),
        (r"\Qa.b\E", "a-b", False),
        (r"(?<name>ml)-(?i)DEV", "ml-dev", True),
        (r"^\pL+$", "żółw", True),
        (r"^\w+$", "żółw", False),
        (r"^(a+)+$", "a" * 60 + "b", False),
    ],
)
def test_a_pattern_matches_as_in_go(pattern, text, found):
    assert bool(go.pattern(pattern).search(text)) is found


@pytest.mark.parametrize("pattern", [r"(a)\1", "a(?=b)", "(a", r"a\Z"])
def test_a_pattern_that_go_refuses_is_refused_quietly(pattern, capfd):
    with pytest.raises(FieldError, match=r"is not a regular expression: \w"):
        go.pattern(pattern)
    assert not capfd.readouterr().err
