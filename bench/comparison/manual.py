"""Writes a run's figures into docs/performance.md and the README."""
from __future__ import annotations

import re
from pathlib import Path

from . import plots, table
from .causes import CAUSES, UNKNOWN_CAUSE
from .judge import Judge, Verdict
from .measures import MEASURES
from .page import setup_rows
from .results import BadInput

FIGURES = re.compile(r"(<!-- figures: written by bench/compare.py --docs -->\n).*"
                     r"(<!-- end of figures -->)", re.DOTALL)
README_SWEEPS = "sweep-latency", "sweep-bandwidth-read"
HEADLINES = {
    "latency": "8-byte latency",
    "rate": "8-byte message rate",
    "batched": "The same with `AM_BATCH`",
    "notify": "1 MiB `am_put_notify`, beside messages",
    "notify-window": "The same, beside `MPI_Put` on a shared window",
    "barrier": "Barrier",
    "bfs-top-down": "Graph500 BFS at scale 20, `--top-down`",
    "multiply-pdgemm": "Multiply at 4096",
}


def headline_figures(judge: Judge) -> list[str]:
    rows = [["Measure", "libam", "Peer", "Speed ratio"]]
    for name, title in HEADLINES.items():
        verdict = judge.verdict(MEASURES[name])
        if verdict.ours and verdict.theirs and verdict.score:
            rows.append([title, table.median_text(verdict.ours),
                         f"{table.median_text(verdict.theirs)}, {verdict.theirs.program}",
                         f"{verdict.score:.{1 if verdict.score < 10 else 0}f}x"])
    return [table.markdown(rows)]


def shortfalls(verdicts: list[Verdict]) -> list[str]:
    rows = [[f"`{verdict.measure.name}`", verdict.measure.title,
             CAUSES.get(verdict.measure.name, UNKNOWN_CAUSE)]
            for verdict in verdicts if verdict.met() is False]
    if not rows:
        return []
    return ["### Missed targets", table.markdown([["Name", "Measure", "Why"], *rows])]


def all_figures(judge: Judge) -> list[str]:
    groups = table.verdicts_by_group(judge)
    parts = [table.markdown(setup_rows(judge.results)), table.LEGEND]
    for name, group in groups.items():
        parts += [f"### {name.capitalize()}",
                  table.markdown([table.HEADINGS, *map(table.row, group)])]
    return parts + shortfalls([verdict for group in groups.values() for verdict in group])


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
