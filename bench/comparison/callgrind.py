"""Counts what one 8-byte send and its dispatch cost outside the benchmark's own code."""
from __future__ import annotations

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .launch import Command, Failed, Launcher, installed
from .measures import Side
from .results import Series

MESSAGES = 20000  # several laps of a ring, so that wrapping and credit are in the count
OBSERVER = re.compile(r"\bam/trace/")
ALLOCATOR = re.compile(r"(malloc|calloc|realloc|aligned_alloc|memalign|posix_memalign)\b")


def tally(profile: str, program: str) -> Counter[str]:
    """Reads a profile in which neither names nor positions are compressed."""
    totals: Counter[str] = Counter()
    events: list[str] = []
    own_code = follows_call = False
    function = callee = source = ""
    for line in profile.splitlines():
        key, _, value = line.partition("=")
        if line.startswith("events:"):
            events = line.split()[1:]
        elif key == "ob":
            own_code = Path(value).name == program
        elif key in ("fl", "fi", "fe"):
            source = value
        elif key == "fn":
            function = value
        elif key == "cfn":
            callee = value
        elif key == "calls":
            calls = int(value.split()[0])
            totals["messages"] += calls if own_code and callee.split("@")[0] == "am_send" else 0
            totals["allocations"] += calls if ALLOCATOR.match(callee) else 0
            follows_call = True
        elif line[:1].isdigit():
            # The line after a call holds the callee's cost, which is counted where it arises.
            if not own_code and not follows_call:
                costs = dict(zip(events, map(int, line.split()[1:])))
                totals["instructions"] += costs.get("Ir", 0)
                totals["located"] += source.endswith("am/msg/send.c")
                if OBSERVER.search(source):
                    totals["observer-instructions"] += costs.get("Ir", 0)
                # Reading the clock enters the kernel only under valgrind, which hides the vDSO.
                if "clock_gettime" not in function:
                    totals["system-calls"] += costs.get("sysCount", 0)
            follows_call = False
    return totals


def run_callgrind(launcher: Launcher, program: str, setting: str,
                  sides: list[Side]) -> Iterator[Series]:
    for method in sorted({side.method for side in sides}):
        with tempfile.TemporaryDirectory(prefix="am-bench-") as directory:
            launcher.output(Command(launcher.ranks(
                2, installed("valgrind"), "--quiet", "--tool=callgrind", "--collect-atstart=no",
                "--toggle-collect=counted_sends*", "--toggle-collect=counted_polls*",
                "--collect-systime=yes", "--compress-strings=no", "--compress-pos=no",
                "--callgrind-out-file=%q{PROFILES}/%p", launcher.built("am-bench"),
                "--samples", "1", "--iterations", str(MESSAGES), f"instructions/{method}"),
                {"PROFILES": directory}))
            totals: Counter[str] = Counter()
            for path in Path(directory).iterdir():
                totals += tally(path.read_text(errors="replace"), "am-bench")
        if totals["messages"] < MESSAGES or not totals["instructions"]:
            raise Failed("callgrind saw no calls from am-bench into libam.so; it needs the shared "
                         "library and an am-bench that is not stripped")
        # Without debugging information, callgrind cannot tell which file an instruction is from.
        by_file = ["observer-instructions"] if totals["located"] else []
        for test in "instructions", "system-calls", "allocations", *by_file:
            yield Series(program, setting, test, method, 8, "a message",
                         [totals[test] / totals["messages"]])
