import pytest

from bayplan.cli.terminal import console, plain


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        pytest.param("naïve 学习 job", "naïve 学习 job", id="letters of any script stay"),
        pytest.param("\x1b[2Jgone", r"\x1b[2Jgone", id="an escape sequence"),
        pytest.param("a\r\nb", r"a\r\nb", id="a line break"),
        pytest.param("a\u202eb", r"a\u202eb", id="a direction mark"),
    ],
)
def test_plain(text, shown):
    assert plain(text) == shown


def test_markup_and_emoji_codes_stay_text(capsys):
    console().print("[red]job[/red] :fire:")
    assert capsys.readouterr().out == "[red]job[/red] :fire:\n"
