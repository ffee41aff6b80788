"""The results as one self-contained HTML page."""
from __future__ import annotations

from html import escape

from . import plots, table
from .judge import Judge
from .measures import Basis
from .results import Results

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2em 1em .2em 0; border-bottom: 1px solid #e6e6e6 }
.missed { color: #b34700 }
svg { max-width: 100%; height: auto }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 12px; background: #f5f5f5;
      padding: .4em; margin: .4em 0 }
"""


def html_table(rows: list[list[str]]) -> str:
    lines = ["<tr>" + "".join(f"<th>{escape(cell)}</th>" for cell in rows[0]) + "</tr>"]
    for cells in rows[1:]:
        missed = any(cell.startswith("MISSED") for cell in cells)
        lines.append(('<tr class="missed">' if missed else "<tr>")
                     + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>")
    return "<table>\n" + "\n".join(lines) + "\n</table>"


def setup_rows(results: Results) -> list[list[str]]:
    facts = {**results.machine, "Libraries": "; ".join(results.versions.values())}
    return [["Measured on", results.date], *([name, text] for name, text in facts.items())]


def html_page(judge: Judge) -> str:
    results = judge.results
    groups = table.verdicts_by_group(judge)
    verdicts = [verdict for group in groups.values() for verdict in group]
    ratios = [verdict for verdict in verdicts
              if verdict.measure.basis in (Basis.SPEED, Basis.TIME)
              and not verdict.measure.sizes and verdict.score]
    sweeps = list(dict.fromkeys(
        verdict.measure for verdict in verdicts
        if verdict.measure.sizes and verdict.measure.basis is not Basis.STEP))
    parts = ['<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
             '<meta name="viewport" content="width=device-width">',
             f"<title>libam benchmarks</title>\n<style>{STYLE}</style>",
             "<h1>libam beside its peers</h1>", html_table(setup_rows(results))]
    if ratios:
        parts += ["<h2>Ratios</h2>", plots.ratios_svg(ratios)]
    if sweeps:
        parts += ["<h2>By size</h2>", "<p>Lines are medians, and bands reach the quartiles. Each "
                  "MPI point is that MPI's best method at that size.</p>"]
        parts += [plots.sweeps_svg(judge, sweeps[i:i + 2]) for i in range(0, len(sweeps), 2)]
    parts += ["<h2>Figures</h2>", f"<p>{escape(table.LEGEND)} {table.placements_text(judge)}</p>"]
    for name, group in groups.items():
        parts += [f"<h3>{name.capitalize()}</h3>",
                  html_table([table.HEADINGS, *map(table.row, group)])]
    for heading, lines in (("Failed", results.failures), ("Left out", results.missing),
                           ("Commands", results.commands)):
        if lines:
            parts += [f"<h2>{heading}</h2>", *(f"<pre>{escape(line)}</pre>" for line in lines)]
    return "\n".join([*parts, "</html>\n"])
