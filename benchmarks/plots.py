"""Draw the docs' plots from the figures that benchmarks.all has stored: python -m benchmarks.plots"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.shared import RESULTS, Json

INK = "#7d8590"  # the background is the page's, so this must show on white and on black
COLOURS = {
    "bayplan": "#2f81f7",
    "kube-scheduler": "#9ea7b3",
    "kube-scheduler-packing": "#d29922",
    "first fit": "#9ea7b3",
}
LABELS = {"kube-scheduler-packing": "kube-scheduler, MostAllocated"}
STYLE = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "ytick.labelcolor": INK,
    "axes.edgecolor": INK,
    "svg.fonttype": "none",  # text stays text, which keeps the files small
    "svg.hashsalt": "bayplan",  # the same figures give the same bytes
}


class Panel(NamedTuple):
    title: str
    value: Callable[[Json], float]
    spelling: str = "{:,.0f}"


class Plot(NamedTuple):
    part: str  # the first word of its parts' names
    group: str  # the field that tells groups of bars apart
    bar: str  # and the bars of a group
    panels: list[Panel]
    only: Json = {}


PLOTS = [
    Plot(
        "race",
        "load",
        "who",
        [
            Panel("Pods bound per second", lambda result: result["pods_per_s"]),
            Panel("Peak memory, MiB", lambda result: result["peak_mib"]),
        ],
    ),
    Plot(
        "packing",
        "trace",
        "who",
        [
            Panel("GPUs allocated", lambda result: result["gpus_allocated_percent"], "{:.1f}%"),
            Panel("8-GPU pods placed", lambda each: each["eight_gpu_pods_placed"] / each["eight_gpu_pods"], "{:.1%}"),
        ],
        only={"seed": 42},  # the one that all three schedulers run
    ),
    Plot(
        "churn",
        "trace",
        "policy",
        [
            Panel("Mean wait of 8-GPU pods, s", lambda result: result["eight_gpu_mean_wait_s"]),
            Panel(
                "8-GPU pods that waited", lambda each: each["eight_gpu_pods_waited"] / each["eight_gpu_pods"], "{:.1%}"
            ),
        ],
    ),
]


def draw_panel(axes: Axes, plot: Plot, panel: Panel, results: Iterable[Json]) -> None:
    """Where several seeds were run, a bar is their mean."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        values[result[plot.bar]][result[plot.group]].append(panel.value(result))
    groups = list(dict.fromkeys(group for by_group in values.values() for group in by_group))
    height = 0.8 / len(values)
    for place, who in enumerate(who for who in COLOURS if who in values):
        positions = [groups.index(group) - 0.4 + (place + 0.5) * height for group in values[who]]
        lengths = [mean(each) for each in values[who].values()]
        bars = axes.barh(positions, lengths, 0.88 * height, color=COLOURS[who], label=LABELS.get(who, who))
        axes.bar_label(bars, fmt=panel.spelling, padding=4)
    axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold")
    axes.set_yticks(range(len(groups)), groups)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.set_xticks([])
    axes.margins(x=0.27)
    axes.tick_params(length=0, pad=6)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_plot(plot: Plot, results: list[Json], path: Path) -> None:
    bars = len({(result[plot.group], result[plot.bar]) for result in results})
    figure = Figure(figsize=(7.2, 0.8 + 0.26 * bars), layout="constrained")
    for axes, panel in zip(figure.subplots(ncols=len(plot.panels), sharey=True), plot.panels, strict=True):
        draw_panel(axes, plot, panel, results)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def draw(path: Path) -> None:
    """Beside the file, each plot that it has figures for."""
    stored = json.loads(path.read_text())
    for plot in PLOTS:
        parts = (part for name, part in stored.items() if name.partition("-")[0] == plot.part)
        if results := [each for part in parts for each in part["results"] if plot.only.items() <= each.items()]:
            with matplotlib.rc_context(STYLE):
                draw_plot(plot, results, path.with_name(f"{plot.part}.svg"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FILE", help="the plots go beside it")
    draw(parser.parse_args().results)
