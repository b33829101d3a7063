"""Terminal output that all commands share. What users wrote is shown as text, never obeyed."""

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """Style with `rich.text.Text` or `style=`: markup in strings is off."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str) -> str:
    """Spell out what a terminal would act on or hide, such as escapes, line breaks and direction marks."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
