"""What AM_TRACE adds to each event."""
from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator

from .launch import Command, Failed, Launcher
from .measures import Side
from .results import Series

SAMPLES = 9
MESSAGES = 100000  # so that a sample pays for several blocks of the file
EVENTS_A_MESSAGE = 2  # the send and the handler call


def message_times(launcher: Launcher, side: Side, directory: str) -> list[float]:
    """The ranks take turns, so a message's time is the sum of what both spend on it."""
    words = launcher.ranks(2, launcher.built("am-bench"), "--json", "--samples", str(SAMPLES),
                           "--iterations", str(MESSAGES), f"instructions/{side.method}")
    report = launcher.report(Command(words, {"AM_TRACE": directory}), recorded=not directory)
    return [sample["value"] for sample in report["results"][0]["samples"]]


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
                     [(each - plain) / EVENTS_A_MESSAGE for each in traced])
