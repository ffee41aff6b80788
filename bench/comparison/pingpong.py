"""Samples from libfabric's fi_pingpong."""
from __future__ import annotations

import os
import shutil
from collections.abc import Iterator

from . import micro
from .launch import Command, Launcher, Missing
from .measures import Side
from .results import Series

ITERATIONS = 5000
# The second is how libam has ofi_rxm run, and is often the faster.
METHODS = {"rxm": "0", "passthru": "1"}


def latency_ns(launcher: Launcher, size: int, passthru: str) -> float:
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
    test = ["fi_pingpong", "-p", "tcp", "-e", "rdm", "-d", "lo", "-S", str(size),
            "-I", str(ITERATIONS)]
    environment = {"FI_OFI_RXM_ENABLE_PASSTHRU": passthru}
    launcher.record(Command([*test, "127.0.0.1"], environment))
    port = micro.free_port()
    with launcher.started(Command(["taskset", "-c", cpus[len(cpus) // 2], *test, "-B", port],
                                  environment)):
        micro.await_listener(port)
        client = Command(["taskset", "-c", cpus[0], *test, "-P", port, "127.0.0.1"], environment,
                         length=1)
        names, values = launcher.output(client, recorded=False).splitlines()[-2:]
    return 1e3 * float(dict(zip(names.split(), values.split()))["usec/xfer"])


def run_pingpong(launcher: Launcher, program: str, setting: str,
                 sides: list[Side]) -> Iterator[Series]:
    if not shutil.which("fi_pingpong"):
        raise Missing("there is no fi_pingpong on PATH (Debian: libfabric-bin)")
    versions = launcher.output(Command(["fi_info", "--version"]), recorded=False).splitlines()
    launcher.results.versions[program] = versions[1].replace(":", "")
    before = micro.ping_now(launcher)
    for side in sides:
        for method, passthru in METHODS.items():
            value = latency_ns(launcher, side.size, passthru)
            after = micro.ping_now(launcher)
            yield Series(program, setting, side.test, method, side.size, "ns", [value],
                         [[before, after]])
            before = after
