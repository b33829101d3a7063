"""`explain`'s answer, for a person."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from bayplan.cli.terminal import NO_NODES, console, hanging, plain
from bayplan.controllers.explain.answers import Explanation, deciding_reasons, remedies_of
from bayplan.objects.words import listed

_MOST_ANSWERS = 30
_STYLES = {"never": "bold red", "not now": "bold yellow", "fits": "bold green"}
_LABEL = 9


def show_answer(answers: Sequence[Explanation], *, at: str | None, everything: bool, nodeless: bool = False) -> None:
    out = console()
    if at:
        out.print(f"At {plain(at)} into the simulation:\n")
    alike: dict[object, list[Explanation]] = {}
    for item in answers:
        same = (item.kind, item.namespace, item.queue, item.verdict, item.reasons, item.feasible_nodes, item.start)
        alike.setdefault(same, []).append(item)
    groups = list(alike.values())
    for items in groups if everything else groups[:_MOST_ANSWERS]:
        _show(out, items, everything)
        out.print()
    if not answers:
        out.print("Nothing waits.")
    elif len(answers) > 1:
        counts = Counter(item.verdict for item in answers)
        out.print(f"In all: {', '.join(f'{count:,} {verdict}' for verdict, count in counts.most_common())}.")
    if not everything and (left := sum(map(len, groups[_MOST_ANSWERS:]))):
        hanging(out, "", f"{left:,} are not shown: use --all, -n NAMESPACE or KIND/NAME.", indent=0)
    if nodeless:
        out.print(f"Note: {NO_NODES}.")


def _show(out: Console, items: list[Explanation], everything: bool) -> None:
    item = items[0]
    title = plain(f"{item.kind} {item.namespace}/{item.name}{f', in queue {item.queue}' if item.queue else ''}: ")
    out.print(Text.assemble((title, "bold"), (item.verdict, _STYLES.get(item.verdict, ""))))

    def row(label: str, text: str) -> None:
        hanging(out, label, text, width=_LABEL, style="dim")

    never = item.verdict == "never"
    main = deciding_reasons(item)
    for reason in main:
        row("NUMA" if reason.layer == "numa" else reason.layer, reason.message)
    for reason in (reason for reason in item.reasons if reason not in main):
        row("also", f"{reason.message}{' (for the moment)' if never and not reason.lasting else ''}")
    if remedies := remedies_of(main):
        row("to fix" if never else "sooner", "; ".join(remedies))
    if item.feasible_nodes:
        row("fits on" if item.start else "runs on", listed(item.feasible_nodes, 8))
    if item.start:
        row("start", item.start.message)
    if others := [other.name for other in items[1:]]:
        row("likewise", listed(others, len(others) if everything else 5))
