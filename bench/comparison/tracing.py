"""What AM_TRACE adds to each event of a stream, in which either rank has one for each message."""
from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator

from .launch import Command, Failed, Launcher
from .measures import Side
from .results import Series

SAMPLES = 9
MESSAGES = 100000  # so that a sample pays for several blocks of the file


def message_times(launcher: Launcher, side: Side, directory: str) -> list[float]:
    words = launcher.ranks(2, launcher.built("am-bench"), "--json", "--samples", str(SAMPLES),
                           "--iterations", str(MESSAGES), f"rate/{side.method}:{side.size}")
    report = launcher.report(Command(words, {"AM_TRACE": directory}), recorded=not directory)
    return [1000 / sample["value"] for sample in report["results"][0]["samples"]]


def run_traced(launcher: Launcher, program: str, setting: str,
               sides: list[Side]) -> Iterator[Series]:
    for side in sides:
        plain = statistics.median(message_times(launcher, side, ""))
        with tempfile.TemporaryDirectory(prefix="am-bench-") as directory:
            traced = message_times(launcher, side, directory)
            trace = launcher.report(Command([launcher.built("am-trace"), "--json", directory]),
                                    recorded=False)
        if trace["complete_ranks"] != 2 or trace["messages"] < SAMPLES * MESSAGES:
            raise Failed("the trace does not hold all that was timed")
        yield Series(program, setting, side.test, side.method, side.size, "ns",
                     [each - plain for each in traced])
