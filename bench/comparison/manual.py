"""Writes a run's figures into docs/performance.md and the README."""
from __future__ import annotations

import re
from pathlib import Path

from . import plots, table
from .causes import CAUSES
from .judge import DISTANT, NEAR, Judge, Verdict
from .measures import GROUPS, LIBAM, MEASURES, Basis, Measure
from .results import BadInput

FIGURES = re.compile(r"(<!-- figures: written by bench/compare.py --docs -->\n).*"
                     r"(<!-- end of figures -->)", re.DOTALL)
README_SWEEPS = "sweep-latency", "sweep-bandwidth-read"
HEADLINES = ["latency", "rate", "batched-both", "notify-window", "barrier", "tcp-latency",
             "tcp-bandwidth"]
HEADLINE_APPLICATIONS = ["bfs-top-down", "sssp", "fft", "multiply-pdgemm"]
# What the manual shows. Any other measure appears only if it misses its target.
SECTIONS = {
    "Within one host": [
        "latency", "latency-ring", "rate", "rate-working", "batched", "batched-both", "packed",
        "sweep-latency", "sweep-bandwidth", "notify-window", "sweep-put-bandwidth", "fetch-add",
        "barrier", "allreduce", "sweep-alltoall", "shared", "calls-1", "calls-4", "calls-16"],
    "Over TCP": ["tcp-latency", "tcp-rate", "tcp-batched", "tcp-bandwidth", "sweep-tcp",
                 "ucx-tcp-bandwidth", "sweep-tcp-ucx", "ofi-latency", "sweep-ofi"],
    "Crossings of the wire": [measure.name for measure in GROUPS["wire"]],
    "Costs and applications": [
        "instructions", "longest-poll", "longest-try", "tracing", "flood", "idle", "bfs", "bfs-gap",
        "bfs-top-down", "sssp", "sssp-gap", "fft", "fft-slow-link", "multiply-pdgemm",
        "hidden-multiply", "hidden-bfs", "place-halo"],
}


def peers_text(verdicts: list[Verdict]) -> str:
    programs = (verdict.theirs.program for verdict in verdicts if verdict.theirs)
    return " or ".join(dict.fromkeys(name.removeprefix("other ") for name in programs
                                     if name != LIBAM))


def cell(verdict: Verdict | None) -> str:
    if not verdict or not verdict.ours:
        return "not sampled"
    figures = " / ".join(table.median_text(each) for each in (verdict.ours, verdict.theirs) if each)
    if verdict.measure.sizes:
        figures += f" at {table.size_text(verdict.ours.size)}"
        figures += ", of those sampled" if verdict.unpaired else ""
    score = table.score_text(verdict)
    return f"**{score}** ({figures})" if score else figures


def target_cell(verdicts: list[Verdict]) -> str:
    missed = any(verdict.met() is False for verdict in verdicts)
    return table.target_text(verdicts[0]) + (", missed" if missed else "")


def figures_table(judge: Judge, names: list[str], with_targets: bool) -> list[str]:
    """Near and distant cores get a column each, if any of the measures tells them apart."""
    measures = [MEASURES[name] for name in names if name in judge.results.measures]
    measures = [measure for measure in measures if judge.verdict(measure).ours]
    placed = any(judge.by_placement(measure) for measure in measures)
    rows = [["Measure", "Peer", *(["Near cores", "Distant cores"] if placed else ["libam / peer"]),
             "Target"]]
    for measure in measures:
        verdicts, each = judge.verdicts(measure), judge.by_placement(measure)
        cells = [each.get(NEAR), each.get(DISTANT)] if placed else [verdicts[0]]
        rows.append([measure.title + (", at its worst size" if measure.sizes else ""),
                     peers_text(verdicts), *map(cell, cells),
                     target_cell(verdicts) if with_targets else ""])
    return [table.markdown(rows)] if measures else []


def headline_figures(judge: Judge) -> list[str]:
    return [*figures_table(judge, HEADLINES, False), table.placements_text(judge),
            *figures_table(judge, HEADLINE_APPLICATIONS, False)]


def shortfall(measure: Measure, missed: list[Verdict]) -> str:
    worst = (min if measure.at_least else max)(missed, key=lambda verdict: verdict.score or 0)
    figure = cell(worst) if measure.basis is Basis.VALUE else table.score_text(worst)
    if measure.sizes:
        figure += f" at worst, missing at {worst.misses} of {len(measure.sizes)} sizes"
    return (f"- {measure.title}: {figure}, where the target is {table.target_text(worst)}. "
            f"{CAUSES.get(measure.name, '')}").rstrip()


def shortfalls(judge: Judge) -> list[str]:
    """The missed targets that the tables do not show, and those whose cause is known."""
    shown = {name for names in SECTIONS.values() for name in names} - CAUSES.keys()
    lines = [shortfall(measure, missed) for name, measure in MEASURES.items()
             if name in judge.results.measures and name not in shown
             and (missed := [each for each in judge.verdicts(measure) if each.met() is False])]
    return ["### Where libam falls short", "\n".join(lines)] if lines else []


def setup_text(judge: Judge) -> str:
    results = judge.results
    facts = [f"{name}: {results.machine[name]}" for name in ("Processor", "CPUs", "System")
             if name in results.machine]
    lines = [f"Measured on {results.date}.", *(f"{fact}." for fact in facts),
             f"Libraries: {'; '.join(results.versions.values())}.", table.placements_text(judge)]
    if results.failures:
        lines.append(f"{len(results.failures)} of the run's launches failed, so some rows may lack "
                     "a contender.")
    return "\n".join(filter(None, lines))


def all_figures(judge: Judge) -> list[str]:
    parts = [setup_text(judge)]
    for heading, names in SECTIONS.items():
        if figures := figures_table(judge, names, True):
            parts += [f"### {heading}", *figures]
    return parts + shortfalls(judge)


def with_figures(path: Path, parts: list[str]) -> str:
    text = path.read_text(encoding="utf-8")
    if not FIGURES.search(text):
        raise BadInput(f"{path} has lost the comments that mark its figures")
    return FIGURES.sub(lambda match: "\n".join([match[1], "\n\n".join(parts), "", match[2]]), text)


def check(docs: Path) -> None:
    """Finds out before a long run what would stop refresh after it."""
    plots.new_figure(1, 1)
    for path in docs / "performance.md", docs / "../README.md":
        if not path.is_file():
            raise BadInput(f"--docs: there is no {path}")
        with_figures(path, [])


def refresh(judge: Judge, docs: Path) -> None:
    if not set(README_SWEEPS) <= set(judge.results.measures):
        raise BadInput("the manual's figures need a full run; these results lack the sweeps")
    texts = {
        "performance.svg": plots.sweeps_svg(judge, [MEASURES[name] for name in README_SWEEPS]),
        "performance.md": with_figures(docs / "performance.md", all_figures(judge)),
        "../README.md": with_figures(docs / "../README.md", headline_figures(judge)),
    }
    for name, text in texts.items():
        (docs / name).write_text(text, encoding="utf-8")
