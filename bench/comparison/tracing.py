"""What AM_TRACE adds to each event."""
from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator
from typing import Any

from .judge import REGIME_WIDTH
from .launch import Command, Failed, Launcher
from .measures import Side
from .results import Series

SAMPLES = 5
MESSAGES = 100000  # so that a sample pays for several blocks of the file
EVENTS_A_MESSAGE = 2  # the send and the handler call
ATTEMPTS = 4  # for the cores to stay where they are from one launch to the next


def samples(launcher: Launcher, side: Side, directory: str) -> Any:
    """The ranks take turns, so a message's time is the sum of what both spend on it."""
    words = launcher.ranks(2, launcher.built("am-bench"), "--json", "--samples", str(SAMPLES),
                           "--iterations", str(MESSAGES), f"instructions/{side.method}")
    report = launcher.report(Command(words, {"AM_TRACE": directory}), recorded=not directory)
    return report["results"][0]["samples"]


def traced_samples(launcher: Launcher, side: Side) -> Any:
    with tempfile.TemporaryDirectory(prefix="am-bench-") as directory:
        traced = samples(launcher, side, directory)
        trace = launcher.report(Command([launcher.built("am-trace"), "--json", directory]),
                                recorded=False)
    if trace["complete_ranks"] != 2 or trace["messages"] < SAMPLES * MESSAGES:
        raise Failed("the trace does not hold all that was timed")
    return traced


def are_alike(one: Any, other: Any) -> bool:
    pings = [*one["ping_ns"], *other["ping_ns"]]
    return bool(max(pings) <= REGIME_WIDTH * min(pings))


def run_traced(launcher: Launcher, program: str, setting: str,
               sides: list[Side]) -> Iterator[Series]:
    for side in sides:
        series = Series(program, setting, side.test, side.method, side.size, "ns", [])
        plain = []
        for _ in range(ATTEMPTS):
            plain += samples(launcher, side, "")
            for traced in traced_samples(launcher, side):
                if alike := [each["value"] for each in plain if are_alike(each, traced)]:
                    added = traced["value"] - statistics.median(alike)
                    series.values.append(added / EVENTS_A_MESSAGE)
                    series.pings.append(traced["ping_ns"])
            if series.values:
                yield series
                break
