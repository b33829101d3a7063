"""Replay the KTH SP2 trace and draw the README's plot: python -m benchmarks.trace_plot kth-sp2.swf.gz"""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import bayplan
from benchmarks.plots import COLOURS, INK, STYLE

_WIDTH = 0.38


def draw(report: bayplan.Report) -> Figure:
    groups = [group for group in report.recorded if group.by in ("all", "size")]
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.subplots()
    sides = (
        ("recorded", COLOURS["first fit"], -_WIDTH / 2, [group.recorded_mean / 3600 for group in groups]),
        ("bayplan", COLOURS["bayplan"], _WIDTH / 2, [group.simulated_mean / 3600 for group in groups]),
    )
    for label, colour, shift, hours in sides:
        bars = axes.bar([place + shift for place in range(len(groups))], hours, _WIDTH, label=label, color=colour)
        axes.bar_label(bars, fmt="{:.1f}", padding=2)
    axes.set_xticks(range(len(groups)), [group.name.replace(" ", "\n") for group in groups], color=INK)
    axes.set_title(f"Mean wait in hours, by size of job, over {groups[0].jobs:,} jobs", loc="left")
    axes.set_yticks([])
    axes.margins(y=0.1)
    axes.tick_params(length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "trace.svg")
    arguments = parser.parse_args()
    report = bayplan.simulate(trace=arguments.trace)
    if not report.recorded:
        parser.error("the trace has no recorded waits")
    with matplotlib.rc_context(STYLE):
        draw(report).savefig(arguments.out, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
