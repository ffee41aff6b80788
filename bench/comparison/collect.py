"""Plans the launches that some measures need, and runs them in alternation."""
from __future__ import annotations

import datetime
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import applications, callgrind, measures as m, micro
from .judge import Judge
from .launch import Failed, Launcher, Missing
from .measures import Measure, Side
from .results import Results, Series

Source = Callable[[Launcher, str, str, list[Side]], Iterator[Series]]
EXTRA_ROUNDS = 3  # for measures whose sides have not yet met in one regime

# The source of each setting that is not am-bench's, and the most rounds that are worth their time.
SOURCES: dict[str, tuple[Source, int]] = {
    m.CALLGRIND: (callgrind.run_callgrind, 1),
    m.EIGHT_RANKS: (micro.run_suite, 1),
    m.BFS: (applications.run_search, 1),
    m.MULTIPLY: (applications.run_multiply, 2),
    m.SOLVER: (applications.run_solver, sys.maxsize),
    m.SLOW_LINK: (applications.run_slow_link, 1),
}


@dataclass(frozen=True)
class Launch:
    batch: str  # peers take turns batch by batch, so that their samples are close in time
    program: str
    setting: str

    def source(self) -> tuple[Source, int]:
        if self.program in (m.PERFTEST, m.OTHER_PERFTEST):
            return micro.run_perftest, sys.maxsize
        return SOURCES.get(self.setting, (micro.run_suite, sys.maxsize))

    def rounds(self, asked: int) -> int:
        """Long batches take fewer turns, which shortens a full run."""
        is_long = self.batch == "suite" or self.batch not in m.GROUPS
        return min(self.source()[1], (asked + 1) // 2 if is_long else asked)


def plan(measures: list[Measure]) -> dict[Launch, list[Side]]:
    launches: dict[Launch, list[Side]] = {}
    group_of = {measure.name: name for name, group in m.GROUPS.items() for measure in group}
    for measure in measures:
        batch = f"{measure.ours.test} by size" if measure.sizes else group_of[measure.name]
        for side in measure.sides():
            for program in side.programs:
                sides = launches.setdefault(Launch(batch, program, side.setting), [])
                if replace(side, programs=()) not in sides:
                    sides.append(replace(side, programs=()))
    return launches


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def run_round(launcher: Launcher, launches: dict[Launch, list[Side]], title: str,
              abandoned: set[Launch]) -> None:
    results = launcher.results
    for index, (launch, sides) in enumerate(launches.items(), 1):
        if launch in abandoned:
            continue
        show_progress(f"{title}, {index} of {len(launches)}: {launch.batch}, {launch.program}, "
                      f"{launch.setting}")
        try:
            for series in launch.source()[0](launcher, launch.program, launch.setting, sides):
                results.add(series)
            continue
        except Missing as reason:
            if str(reason) not in results.missing:
                results.missing.append(str(reason))
        except Failed as reason:
            results.failures.append(str(reason))
        except (LookupError, TypeError, ValueError) as error:
            results.failures.append(f"{launch.program} ({launch.setting}) printed something "
                                    f"unexpected: {error!r}")
        abandoned.add(launch)


def parts_of(measure: Measure) -> list[Measure]:
    """A sweep as the smallest sweeps that can be judged, so that only its gaps are run again."""
    width = 2 if measure.basis is m.Basis.STEP else 1
    return [replace(measure, sizes=measure.sizes[first:first + width])
            for first in range(len(measure.sizes) - width + 1)] or [measure]


def collect(launcher: Launcher, measures: list[Measure], rounds: int) -> None:
    abandoned: set[Launch] = set()
    launches = plan(measures)
    for done in range(rounds):
        due = [item for item in launches.items() if done < item[0].rounds(rounds)]
        # Every other round runs backwards, so that no program always follows the same one.
        run_round(launcher, dict(due[::-1] if done % 2 else due), f"Round {done + 1} of {rounds}",
                  abandoned)
    for _ in range(EXTRA_ROUNDS):
        judge = Judge(launcher.results)
        unpaired = [part for measure in measures for part in parts_of(measure)
                    if judge.verdict(part).unpaired]
        run_round(launcher, plan(unpaired), "Extra round", abandoned)


def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    caches = [f"L{(index / 'level').read_text().strip()} {(index / 'size').read_text().strip()}"
              for index in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
              if (index / "size").exists() and "Instruction" not in (index / "type").read_text()]
    return {"Processor": (model.group(1) if model else platform.machine())
            + (", in a virtual machine" if " hypervisor" in cpuinfo else ""),
            "CPUs": str(len(os.sched_getaffinity(0))),
            "Caches": ", ".join(caches),
            "Memory": f"{memory / 2 ** 30:.0f} GiB",
            "Load before the run": f"{os.getloadavg()[0]:.1f}",
            "System": f"Linux {platform.release()}, {' '.join(platform.libc_ver())}"}


def new_results(measures: list[Measure]) -> Results:
    return Results(datetime.date.today().isoformat(), describe_machine(),
                   [measure.name for measure in measures])
