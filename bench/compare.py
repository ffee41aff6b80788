#!/usr/bin/env python3
"""Runs libam and its peers in alternation, and prints each ratio beside its target."""
from __future__ import annotations

import argparse
import datetime
import difflib
import json
import os
import re
import shutil
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

from comparison import collect, machine, manual, measures as m, page, table
from comparison.judge import Judge, Verdict
from comparison.launch import SOURCE, Launcher
from comparison.processes import adopt_orphans
from comparison.results import BadInput, Results, load

EXIT_RUN_FAILED, EXIT_BAD_INPUT = 1, 2
DEFAULT_OUTPUT = Path("bench-results.json")
PEER_OPTIONS = {
    "--openmpi": (m.OPEN_MPI, "Open MPI's launcher"),
    "--mpich": (m.MPICH, "MPICH's launcher"),
    "--ucx-perftest": (m.OTHER_PERFTEST, "a ucx_perftest to run besides the one on PATH"),
    "--graph500": (m.GRAPH500, "graph500_reference_bfs, built with Open MPI; its _sssp twin "
                   "lies beside it"),
    "--gap": (m.GAP, "the GAP benchmark suite's bfs; its sssp lies beside it"),
}


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10000000:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to 10000000")
    return int(text)


def version() -> str:
    header = (SOURCE / "am/am.h").read_text()
    return ".".join(re.findall(r"#define AM_VERSION_\w+ (\d+)", header))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="`make bench BENCH_FLAGS='...'` fills in the build and the "
        "launchers. Exit status: 0 whether or not targets are met, 1 if a program failed, 2 for "
        "bad usage.")
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help="measures or groups (default: all)")
    add("--version", action="version", version=f"%(prog)s {version()}")
    add("--list", action="store_true", help="show the groups and their measures")
    add("--quick", action="store_true", help="the headline measures, in a few seconds")
    add("--rounds", type=positive, default=5, metavar="N", help="turns each program takes (5)")
    add("--seconds", type=positive, default=570, metavar="N",
        help="the run's length, unless its first round takes over three quarters of that (570)")
    add("--samples", type=positive, default=3, metavar="N", help="samples in each turn (3)")
    add("--sample-us", type=positive, default=3000, metavar="N", help="a sample's length (3000)")
    add("--patience", type=positive, default=10, metavar="N", help="seconds after which a short "
        "program counts as hung; longer ones get more in proportion (10)")
    add("--output", type=Path, metavar="FILE", help="save the samples as JSON, and a page of plots "
        f"beside them (default: {DEFAULT_OUTPUT}, for a run of everything)")
    add("--render", type=Path, metavar="FILE", help="report on saved samples, running nothing")
    add("--docs", type=Path, metavar="DIR", help="rewrite the figures of the manual in DIR, and "
        "those of the README beside it")
    add("--ping", type=positive, metavar="NS", help="use only the regime near this ping")
    add("--every-size", action="store_true", help="print a sweep's every size, not its worst")
    add("--json", action="store_true", help="print the table as JSON")
    add("--build", type=Path, default=SOURCE / "build", metavar="DIR", help="the build tree")
    for option, (program, text) in PEER_OPTIONS.items():
        add(option, dest=program, metavar="PATH", help=text)
    return parser.parse_intermixed_args()


def choose(names: list[str]) -> list[m.Measure]:
    known = {**m.GROUPS, **{name: [measure] for name, measure in m.MEASURES.items()}}
    chosen = set()
    for name in filter(None, ",".join(names).lower().split(",")):
        if name not in known:
            hint = "".join(f"did you mean {near}? "
                           for near in difflib.get_close_matches(name, known, 1))
            raise BadInput(f"no measure or group is named '{name}'; {hint}--list shows them")
        chosen.update(known[name])
    return [measure for measure in m.MEASURES.values() if measure in chosen or not chosen]


def find_peers(arguments: argparse.Namespace) -> dict[str, str]:
    paths = {m.PERFTEST: shutil.which("ucx_perftest") or "",
             m.OPEN_MPI: shutil.which("mpiexec.openmpi") or "",
             m.MPICH: shutil.which("mpiexec.mpich") or ""}
    for option, (program, _) in PEER_OPTIONS.items():
        given = vars(arguments)[program]
        if given is not None:
            paths[program] = shutil.which(os.path.expanduser(given)) or ""
        if given and not paths[program]:
            raise BadInput(f"{option}: {given} is not a program")
    return paths


def run(arguments: argparse.Namespace, measures: list[m.Measure]) -> Results:
    if not (arguments.build / "am-bench").is_file():
        raise BadInput(f"{arguments.build} has no am-bench; build first, or give --build")
    output = arguments.output
    if output and (output.is_dir() or not os.access(output.parent, os.W_OK)):
        raise BadInput(f"cannot write {output}")
    results = Results(datetime.date.today().isoformat(), machine.describe(),
                      [measure.name for measure in measures])
    results.machine["Sampling"] = (f"--rounds {arguments.rounds} --samples {arguments.samples} "
                                   f"--sample-us {arguments.sample_us}")
    launcher = Launcher(arguments.build.resolve(), find_peers(arguments), results,
                        arguments.samples, arguments.sample_us, arguments.patience)
    adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start = time.monotonic()
    try:
        cut = collect.collect(launcher, measures, arguments.rounds, arguments.seconds)
        ending = f"; the time allowed fewer rounds of {', '.join(cut)}" if cut else ""
    except KeyboardInterrupt:
        results.failures.append("interrupted; these are the samples taken until then")
        ending = "; interrupted"
    results.machine["Duration"] = f"{time.monotonic() - start:.0f} s{ending}"
    collect.show_progress("")
    if output:
        results.save(output)
    return results


def as_json(verdict: Verdict) -> dict[str, object]:
    return {"libam": verdict.ours and asdict(verdict.ours),
            "peer": verdict.theirs and asdict(verdict.theirs), "score": verdict.score,
            "met": verdict.met(), "unpaired": verdict.unpaired, "ping_ns": verdict.ping}


def print_table(judge: Judge, arguments: argparse.Namespace) -> None:
    if not arguments.json:
        print(table.for_terminal(judge, arguments.every_size))
        for reason in judge.results.missing:
            print(f"Left out: {reason}")
        return
    print(json.dumps({
        measure.name: {
            **as_json(judge.verdict(measure)),
            "at_least": measure.at_least, "at_most": measure.at_most,
            **{name: as_json(verdict) for name, verdict in judge.by_placement(measure).items()}}
        for measure in map(m.MEASURES.__getitem__, judge.results.measures)}, indent=2))


def write_page(judge: Judge, samples: Path) -> None:
    path = samples.with_name(samples.name.removesuffix(".json") + ".html")
    try:
        path.write_text(page.html_page(judge), encoding="utf-8")
        print(f"The samples are in {samples}, and the plots in {path}", file=sys.stderr)
    except BadInput as reason:
        print(f"The samples are in {samples}, for --render later: {reason}", file=sys.stderr)


def compare(arguments: argparse.Namespace) -> int:
    if arguments.list:
        print(table.aligned([[group, measure.name, measure.title]
                             for group, measures in m.GROUPS.items() for measure in measures]))
        return 0
    names = arguments.measures + (m.QUICK if arguments.quick else [])
    measures = choose(names)
    if arguments.docs:
        manual.check(arguments.docs)
    if arguments.render:
        results = load(arguments.render)
        results.measures = [each.name for each in measures if each.name in results.measures]
        page_beside = None if names else arguments.render  # a part must not replace the whole
    else:
        arguments.output = arguments.output or (None if names else DEFAULT_OUTPUT)
        results = run(arguments, measures)
        page_beside = arguments.output
    judge = Judge(results, arguments.ping)
    print_table(judge, arguments)
    sys.stdout.flush()
    for failure in results.failures:
        print(f"Failed: {failure}", file=sys.stderr)
    if page_beside:
        write_page(judge, page_beside)
    if arguments.docs:
        manual.refresh(judge, arguments.docs)
    return EXIT_RUN_FAILED if results.failures and not arguments.render else 0


def main() -> int:
    try:
        return compare(parse_arguments())
    except (BadInput, OSError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT if isinstance(error, BadInput) else EXIT_RUN_FAILED


if __name__ == "__main__":
    sys.exit(main())
