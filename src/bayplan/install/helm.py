"""A copy of the Helm chart, with other defaults for some of its values."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path

from bayplan.objects.documents import dump_yaml

CHART = Path(__file__).parent.with_name("chart")


def chart_files(defaults: Mapping[str, object]) -> dict[str, str]:
    """The text of each file, by its path. Each of `defaults` names the one line of values.yaml that has that key."""
    paths = (each for each in sorted(CHART.rglob("*")) if each.is_file())
    files = {each.relative_to(CHART).as_posix(): each.read_text(encoding="utf-8") for each in paths}
    lines = files["values.yaml"].splitlines(keepends=True)  # edited as text, to keep the comments
    for key, value in defaults.items():
        ((index, indent),) = ((i, found[1]) for i, line in enumerate(lines) if (found := re.match(f"( *){key}:", line)))
        lines[index] = textwrap.indent(dump_yaml([{key: value}]), indent)
    return files | {"values.yaml": "".join(lines)}
