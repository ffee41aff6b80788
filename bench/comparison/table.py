"""Verdicts as rows of text, for a terminal, Markdown or the page."""
from __future__ import annotations

import math

from .judge import Figure, Judge, Verdict
from .measures import GROUPS, LIBAM, Basis

HEADINGS = ["Measure", "libam", "Beside", "Ratio", "Target", "Result", "Ping"]
LEGEND = ("Figures are medians, with half the distance between the quartiles. A ratio above 1 is "
          "in libam's favour, unless it is one of times. A sweep shows its worst size.")


def number(value: float) -> str:
    """Three significant digits, never with an exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def size_text(size: int) -> str:
    for shift, unit in (20, "MiB"), (10, "KiB"):
        if size >= 1 << shift:
            return f"{size / (1 << shift):g} {unit}"
    return f"{size} B"


def median_text(figure: Figure) -> str:
    value, unit = figure.median, figure.unit
    if unit == "ns" and value >= 1e4:
        value, unit = (value / 1e6, "ms") if value >= 1e7 else (value / 1e3, "us")
    return f"{number(value)} {unit}"


def figure_text(figure: Figure | None) -> str:
    if figure is None:
        return ""
    if figure.samples == 1 or figure.median <= 0:
        return median_text(figure)
    return f"{median_text(figure)} ±{(figure.high - figure.low) / 2 / figure.median:.0%}"


def peer_text(verdict: Verdict) -> str:
    theirs = verdict.theirs
    if theirs is None:
        return ""
    if verdict.measure.basis is Basis.STEP:
        return f"{figure_text(theirs)} at {size_text(theirs.size)}"
    if theirs.program == LIBAM:
        return figure_text(theirs)
    return f"{figure_text(theirs)} {theirs.program.removeprefix('other ')} {theirs.method}".strip()


def target_text(verdict: Verdict) -> str:
    measure = verdict.measure
    suffix = "" if measure.basis is Basis.VALUE else "x"
    if measure.at_least is not None:
        return f"≥ {measure.at_least:g}{suffix}"
    return "" if measure.at_most is None else f"≤ {measure.at_most:g}{suffix}"


def result_text(verdict: Verdict) -> str:
    if verdict.score is None:
        return "unpaired" if verdict.unpaired else "no peer" if verdict.ours else "not run"
    text = {True: "met", False: "MISSED", None: ""}[verdict.met()]
    if verdict.misses:
        text += f" at {verdict.misses} of {len(verdict.measure.sizes)} sizes"
    return f"{text} (some unpaired)".strip() if verdict.unpaired else text


def row(verdict: Verdict) -> list[str]:
    measure = verdict.measure
    title, ratio = measure.title, ""
    if measure.sizes and verdict.ours:
        title += f": {size_text(verdict.ours.size)}"
    if verdict.score is not None and measure.basis is not Basis.VALUE:
        # A near miss must not be rounded to its target.
        places = 3 if round(verdict.score, 2) in (measure.at_least, measure.at_most) else 2
        ratio = f"{verdict.score:.{places}f}x" + ("" if measure.basis is Basis.SPEED else " time")
    return [title, figure_text(verdict.ours), peer_text(verdict), ratio, target_text(verdict),
            result_text(verdict), f"{verdict.ping:.0f} ns" if verdict.ping else ""]


def verdicts_by_group(judge: Judge) -> dict[str, list[Verdict]]:
    groups = {name: [judge.verdict(measure) for measure in measures
                     if measure.name in judge.results.measures]
              for name, measures in GROUPS.items()}
    return {name: verdicts for name, verdicts in groups.items() if verdicts}


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)


def for_terminal(judge: Judge, every_size: bool) -> str:
    rows = [HEADINGS]
    for verdicts in verdicts_by_group(judge).values():
        for verdict in verdicts:
            expands = every_size and verdict.measure.sizes
            rows += map(row, judge.at_each_size(verdict.measure) if expands else [verdict])
    return aligned(rows)


def markdown(rows: list[list[str]]) -> str:
    used = [any(column[1:]) for column in zip(*rows)]
    rows = [rows[0], ["---"] * len(used), *rows[1:]]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|").replace("<", "&lt;")
                                       for cell, keep in zip(cells, used) if keep) + " |"
                     for cells in rows)
