"""Verdicts as rows of text, for a terminal, Markdown or the page."""
from __future__ import annotations

import math

from .judge import DISTANT, DISTANT_PING_NS, NEAR, Figure, Judge, Verdict, placement_of
from .measures import GROUPS, LIBAM, Basis

HEADINGS = ["Measure", "libam", "Beside", "Ratio", "Target", "Result", "Cores, ping"]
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
    return f"{value:g}" if unit == "crossings" else f"{number(value)} {unit}"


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
    suffix = {Basis.VALUE: "", Basis.EXTRA: " ns"}.get(measure.basis, "x")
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


def score_text(verdict: Verdict) -> str:
    measure = verdict.measure
    if verdict.score is None or measure.basis is Basis.VALUE:
        return ""
    if measure.basis is Basis.EXTRA:
        return f"{verdict.score:+.1f} ns"
    places = 1 if verdict.score >= 10 else 2
    # A near miss must not be rounded to its target.
    if round(verdict.score, places) in (measure.at_least, measure.at_most):
        places += 1
    return f"{verdict.score:.{places}f}x" + ("" if measure.basis is Basis.SPEED else " time")


def placements_text(judge: Judge) -> str:
    """Says which placements the comparisons had, and names one that they lacked."""
    pings: dict[str, list[float]] = {NEAR: [], DISTANT: []}
    for verdicts in verdicts_by_group(judge).values():
        for ping in filter(None, (verdict.ping for verdict in verdicts)):
            pings[placement_of(ping)].append(ping)
    sentences = []
    for name, limit in (NEAR, "under"), (DISTANT, "at least"):
        ends = [f"{pick(pings[name]):.0f}" for pick in (min, max) if pings[name]]
        sentences.append(
            f"Between {name} cores a cache line took {' to '.join(dict.fromkeys(ends))} ns." if ends
            else f"Nothing was compared on {name} cores, where a cache line takes {limit} "
                 f"{DISTANT_PING_NS} ns.")
    return " ".join(sentences) if any(pings.values()) else ""


def row(verdict: Verdict) -> list[str]:
    measure = verdict.measure
    title = measure.title
    if measure.sizes and verdict.ours:
        title += f": {size_text(verdict.ours.size)}"
    cores = f"{placement_of(verdict.ping)}, {verdict.ping:.0f} ns" if verdict.ping else ""
    return [title, figure_text(verdict.ours), peer_text(verdict), score_text(verdict),
            target_text(verdict), result_text(verdict), cores]


def verdicts_by_group(judge: Judge) -> dict[str, list[Verdict]]:
    groups = {name: [verdict for measure in measures if measure.name in judge.results.measures
                     for verdict in judge.verdicts(measure)]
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
            placed = judge.placements()[placement_of(verdict.ping)] if verdict.ping else judge
            rows += map(row, placed.at_each_size(verdict.measure) if expands else [verdict])
    return "\n".join(filter(None, [aligned(rows), placements_text(judge)]))


def markdown(rows: list[list[str]]) -> str:
    used = [any(column[1:]) for column in zip(*rows)]
    rows = [rows[0], ["---"] * len(used), *rows[1:]]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|").replace("<", "&lt;")
                                       for cell, keep in zip(cells, used) if keep) + " |"
                     for cells in rows)
