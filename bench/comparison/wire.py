"""Counts how often an operation crosses a long wire in sequence."""
from __future__ import annotations

import math
import os
from collections.abc import Iterator

from . import micro
from .launch import Launcher, Missing
from .measures import Side
from .results import Series

ITERATIONS = 2
EARLY = 0.15  # of a crossing: what ranks that are not quite in step can take off a count


def crossings_in(nanoseconds: float) -> float:
    """Rounds down to a half, because the processors' work only ever adds to the time."""
    return math.floor(2 * (nanoseconds / 1e6 / micro.WIRE_DELAY_MS + EARLY)) / 2


def run_crossings(launcher: Launcher, program: str, setting: str,
                  sides: list[Side]) -> Iterator[Series]:
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise Missing("the long wire needs /dev/net/tun, which this user cannot open")
    command = micro.bench_command(launcher, program, setting)
    command.words += ["--json", "--samples", "1", "--iterations", str(ITERATIONS),
                      *micro.selections(sides)]
    command.length = 1 + len(sides) / 3
    for result in launcher.report(command)["results"]:
        yield Series(program, setting, result["test"], result["method"], result["size"],
                     "crossings", [crossings_in(result["median"])])
