"""Plots as SVG text. This is the only module that needs matplotlib."""
from __future__ import annotations

import importlib
import io
import re
from dataclasses import replace
from typing import Any

from .judge import Figure, Judge, Regime, Verdict, placement_of
from .measures import LIBAM, MPICH, OPEN_MPI, PERFTEST, Basis, Measure, Side
from .results import BadInput
from .table import number, size_text

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, SKY, ORANGE, GREEN, VERMILION = "#0072b2", "#56b4e9", "#e69f00", "#009e73", "#d55e00"
GREY = "#999999"


def new_figure(width: float, height: float) -> Any:
    try:
        matplotlib = importlib.import_module("matplotlib")
    except ImportError as error:
        raise BadInput("plots need matplotlib (Debian: python3-matplotlib)") from error
    matplotlib.rcParams.update({
        "svg.fonttype": "none", "svg.hashsalt": "libam", "font.size": 9, "axes.titlesize": 10,
        "axes.titlelocation": "left", "axes.spines.top": False, "axes.spines.right": False,
        "axes.axisbelow": True, "grid.color": "#e6e6e6", "legend.frameon": False})
    return importlib.import_module("matplotlib.figure").Figure((width, height),
                                                               constrained_layout=True)


def as_svg(figure: Any) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", metadata=no_metadata)
    svg = text.getvalue()
    svg = re.sub(r"(\d\.\d\d)\d{4}\b", r"\1", svg[svg.index("<svg"):])  # a hundredth of a point
    return re.sub(r"\s*\n\s*", " ", svg).replace("> <", ">\n<").strip() + "\n"


def curve(judge: Judge, side: Side, sizes: tuple[int, ...], regime: Regime | None) -> list[Figure]:
    return [figure for size in sizes if (figure := judge.best(replace(side, size=size), regime))]


def draw_sweep(axes: Any, judge: Judge, measure: Measure) -> None:
    ours = measure.ours
    lines = [(f"{LIBAM}, {ours.method or 'best method'}", ours, BLUE, "o")]
    if measure.also_plotted:
        lines.append((f"{LIBAM}, {measure.also_plotted}",
                      replace(ours, method=measure.also_plotted), SKY, "d"))
    lines += [(OPEN_MPI, ours.by(OPEN_MPI), ORANGE, "s"), (MPICH, ours.by(MPICH), GREEN, "^"),
              (PERFTEST, ours.by(PERFTEST), GREY, "v")]
    regime = next(iter(judge.regimes_for(measure)), None)  # one for the whole plot
    for label, side, colour, marker in lines:
        points = curve(judge, side, measure.sizes, regime)
        if not points:
            continue
        sizes = [max(point.size, 0.5) for point in points]  # no bytes are drawn left of one byte
        axes.plot(sizes, [point.median for point in points], label=label, color=colour,
                  marker=marker, markersize=3, markevery=1 + len(points) // 12, linewidth=1.2,
                  zorder=3 if side is ours else 2)
        axes.fill_between(sizes, [point.low for point in points], [point.high for point in points],
                          color=colour, alpha=0.2, linewidth=0)
        is_time = points[0].unit == "ns"
        axes.set_ylabel(f"{points[0].unit} ({'lower' if is_time else 'higher'} is better)")
        axes.set_yscale("linear" if points[0].unit == "GB/s" else "log")
    axes.set_xscale("log")
    ticks = [size for size in (0, 8, 128, 2 << 10, 32 << 10, 512 << 10, 4 << 20)
             if size >= measure.sizes[0]]
    axes.set_xticks([max(size, 0.5) for size in ticks], [size_text(size) for size in ticks])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.grid()
    axes.set_title(measure.title + (f" (ping {regime.ping:.0f} ns)" if regime else ""))
    if axes.lines:
        axes.legend(loc="upper left")


def sweeps_svg(judge: Judge, measures: list[Measure]) -> str:
    """Side by side."""
    figure = new_figure(5 * len(measures), 3.3)
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures):
        draw_sweep(axes, judge, measure)
    return as_svg(figure)


def ratios_svg(verdicts: list[Verdict]) -> str:
    """Bars of libam's speed over its peer's, with a tick at each target."""
    figure = new_figure(10, 0.9 + 0.22 * len(verdicts))
    axes = figure.subplots()
    for position, verdict in enumerate(verdicts):
        measure, score = verdict.measure, max(verdict.score or 0, 1e-3)
        speed = score if measure.basis is Basis.SPEED else 1 / score
        target = measure.at_least or (1 / measure.at_most if measure.at_most else None)
        colour = {True: BLUE, False: VERMILION, None: GREY}[verdict.met()]
        axes.barh(position, speed - 1, left=1, color=colour, height=0.7)
        if target:
            axes.plot(target, position, "k|", markersize=11, markeredgewidth=1.5)
        axes.annotate(f"{number(speed)}x", (max(speed, target or 1, 1), position), (5, 0),
                      textcoords="offset points", va="center")
    axes.set_yticks(range(len(verdicts)), [
        verdict.measure.title + (f" ({placement_of(verdict.ping)})" if verdict.ping else "")
        for verdict in verdicts])
    axes.set_ylim(len(verdicts) - 0.4, -0.6)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}x")
    axes.axvline(1, color="black", linewidth=0.6)
    axes.grid(axis="x")
    axes.set_xlabel("libam's speed over its peer's. A tick is a target: blue meets it, red misses "
                    "it, grey has none.")
    return as_svg(figure)
