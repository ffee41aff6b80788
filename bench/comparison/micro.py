"""Samples from am-bench, its MPI twins and ucx_perftest."""
from __future__ import annotations

import itertools
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from . import measures as m
from .launch import Command, Failed, Launcher, Missing, script
from .measures import Side
from .results import Series

TWINS = {m.OPEN_MPI: "am-bench-openmpi", m.MPICH: "am-bench-mpich"}
DEVICES = {m.TWO_HOSTS: "eth0", m.LONG_WIRE: "wire", m.OFI_WIRE: "wire"}
WIRE_DELAY_MS = 20
UCX_TRANSPORTS = {m.UCX_SHARED: "sm,self", m.UCX_TCP: "tcp,self"}
# ucx_perftest runs for about a tenth of a second: the most messages, and the most bytes, in that.
PERFTEST_WORK = {m.UCX_SHARED: (400000, 1000 * m.MIB), m.UCX_TCP: (8000, 300 * m.MIB)}
PERFTEST_START_S = 5
# A sample over TCP must fill and drain the sockets many times, and one with threads must span many
# of the scheduler's turns.
LONGER_SAMPLES = {m.UCX_TCP: 10, m.TWO_HOSTS: 10, m.OFI_TCP: 10, m.CALLING_THREADS: 10}
USUAL_METHODS = 3
SAMPLE_OVERHEAD_US = 20000  # for filling and checking the buffers, and for the pings
SHORT_PROGRAM_US = 2e6  # the samples that a short program's time limit leaves ample room for


def hosts_script(launcher: Launcher) -> str:
    hosts = script("tests/hosts/hosts.sh")
    try:
        launcher.output(Command([hosts, "up", "1", "true"]), recorded=False)
    except Failed as error:
        raise Missing("this user cannot make network namespaces") from error
    return hosts


def need_transport(launcher: Launcher, settings: dict[str, str]) -> None:
    try:
        launcher.output(Command([launcher.built("am-bench"), "--iterations", "1", "barrier"],
                                settings), recorded=False)
    except Failed as error:
        raise Missing(f"libam's {settings['AM_TRANSPORT']} transport does not start here; am-info "
                      "says why") from error


def need_ucx(launcher: Launcher) -> None:
    need_transport(launcher, {"AM_TRANSPORT": "ucx", "AM_UCX_DEVICES": "lo"})


def ofi_command(launcher: Launcher, setting: str) -> Command:
    bench = launcher.built("am-bench")
    settings = {"AM_TRANSPORT": "ofi", "FI_PROVIDER": "tcp", "AM_OFI_DEVICE": "lo"}
    need_transport(launcher, settings)
    if setting == m.OFI_TCP:
        return Command(launcher.ranks(2, bench), settings)
    hosts = hosts_script(launcher)
    return Command([*two_hosts(hosts, setting), *launcher.ranks(2, hosts, "place", "1", bench)],
                   settings | {"AM_OFI_DEVICE": DEVICES[setting]})


def pair_and_bystander(launcher: Launcher, *words: str) -> list[str]:
    """Ranks 0 and 1 are timed while rank 2 sleeps. amrun binds none if it lacks a core for each."""
    cpus = sorted(os.sched_getaffinity(0))
    bind = f'exec taskset -c $((PMI_RANK ? {cpus[-1]} : {cpus[0]})) "$@"'
    binder = ["sh", "-c", bind, "sh"] if len(cpus) < 3 else []
    return launcher.ranks(3, *binder, *words, "--partner", "1")


def two_hosts(hosts: str, setting: str) -> list[str]:
    wire = [sys.executable, script("bench/long_wire.py"), str(WIRE_DELAY_MS)]
    return [hosts, "up", "2", *(wire if DEVICES[setting] == "wire" else [])]


def libam_command(launcher: Launcher, setting: str) -> Command:
    bench = launcher.built("am-bench")
    if setting == m.THREADS:
        return Command([bench, "--threads", "2"])
    if setting in (m.ONE_HOST, m.CALLING_THREADS, m.EIGHT_RANKS):
        return Command(launcher.ranks(8 if setting == m.EIGHT_RANKS else 2, bench))
    if setting == m.SHARED_MODE:
        return Command(launcher.ranks(2, bench), {"AM_THREADS": "shared"})
    if setting == m.PROGRESS_THREAD:
        return Command(launcher.ranks(2, "--bind", "none", bench))
    if setting == m.THREE_RANKS:
        return Command(pair_and_bystander(launcher, bench))
    if setting in (m.OFI_TCP, m.OFI_WIRE):
        return ofi_command(launcher, setting)
    need_ucx(launcher)
    if setting in UCX_TRANSPORTS:
        return Command(launcher.ranks(2, bench), {"AM_TRANSPORT": "ucx", "AM_UCX_DEVICES": "lo",
                                                  "UCX_TLS": UCX_TRANSPORTS[setting]})
    hosts = hosts_script(launcher)
    if setting in DEVICES:
        return Command([*two_hosts(hosts, setting), *launcher.ranks(2, hosts, "place", "1", bench)],
                       {"AM_UCX_DEVICES": DEVICES[setting]})
    return Command([hosts, "up", "2", *pair_and_bystander(launcher, hosts, "place", "2", bench)])


def mpi_over_tcp(program: str, device: str) -> dict[str, str]:
    """The launcher believes that both ranks are local, so shared memory is ruled out by name."""
    over_tcp = {
        m.MPICH: {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": device},
        m.OPEN_MPI: {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self", "OMPI_MCA_osc": "pt2pt",
                     "OMPI_MCA_btl_tcp_if_include": device,
                     "PMIX_MCA_ptl_tcp_remote_connections": "1",
                     "PMIX_MCA_ptl_tcp_if_include": "switch"},
    }
    return over_tcp[program]


def mpi_command(launcher: Launcher, program: str, setting: str) -> Command:
    start = launcher.mpi(program)
    twin = launcher.built(TWINS[program])
    if setting == m.OFI_TCP:
        return Command([*start, twin], {"OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "ofi",
                                        "OMPI_MCA_mtl_ofi_provider_include": "tcp;ofi_rxm",
                                        "OMPI_MCA_btl": "self", "FI_TCP_IFACE": "lo"})
    if setting not in DEVICES:
        return Command([*start, twin])
    hosts = hosts_script(launcher)
    return Command([*two_hosts(hosts, setting), *start, hosts, "place", "1", twin],
                   mpi_over_tcp(program, DEVICES[setting]))


def bench_command(launcher: Launcher, program: str, setting: str) -> Command:
    return (libam_command(launcher, setting) if program == m.LIBAM
            else mpi_command(launcher, program, setting))


def selections(sides: list[Side]) -> list[str]:
    """TEST/METHOD:SIZES for each test and method. Sizes that have one value only are left out."""
    words = []
    ordered = sorted(sides, key=lambda side: (side.test, side.method, side.size))
    for (test, method), group in itertools.groupby(ordered, lambda side: (side.test, side.method)):
        sizes = ",".join(str(side.size) for side in group)
        words.append(test + (f"/{method}" if method else "")
                     + ("" if test in m.FIXED_SIZE else f":{sizes}"))
    return words


def run_suite(launcher: Launcher, program: str, setting: str,
              sides: list[Side]) -> Iterator[Series]:
    command = bench_command(launcher, program, setting)
    sample_us = launcher.sample_us * LONGER_SAMPLES.get(setting, 1)
    command.words += ["--json", "--samples", str(launcher.samples), "--sample-us", str(sample_us),
                      *selections(sides)]
    if all(side.size <= 4 * m.MIB for side in sides) and setting != m.EIGHT_RANKS:
        count = launcher.samples * sum(1 if side.method else USUAL_METHODS for side in sides)
        command.length = 1 + count * (sample_us + SAMPLE_OVERHEAD_US) / SHORT_PROGRAM_US
    if setting == m.CALLING_THREADS:
        command.length *= 3  # threads that queue for a lock can run ten times slower than expected
    report = launcher.report(command)
    launcher.results.versions[program] = report["library"]
    for result in report["results"]:
        samples = result["samples"]
        yield Series(program, setting, result["test"], result["method"], result["size"],
                     result["unit"], [sample["value"] for sample in samples],
                     [sample["ping_ns"] for sample in samples if "ping_ns" in sample])


def ping_now(launcher: Launcher) -> float:
    words = launcher.ranks(2, launcher.built("am-bench"), "--json", "--samples", "3",
                           "--sample-us", "200", "bare-latency")
    return float(launcher.report(Command(words, length=1), recorded=False)["results"][0]["median"])


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def await_listener(port: str) -> None:
    """Looks rather than connects, because the server takes its first caller for the client."""
    listening = re.compile(rf":{int(port):04X} 0+:0000 0A ")
    deadline = time.monotonic() + PERFTEST_START_S
    while not listening.search(Path("/proc/net/tcp").read_text()):
        if time.monotonic() > deadline:
            raise Failed("a peer's server did not start")
        time.sleep(0.01)


def perftest_value(launcher: Launcher, perftest: str, side: Side) -> float:
    environment = {"UCX_TLS": UCX_TRANSPORTS[side.setting], "UCX_NET_DEVICES": "lo"}
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
    most_messages, most_bytes = PERFTEST_WORK[side.setting]
    iterations = min(most_messages, most_bytes // side.size)
    test = ["-t", "ucp_am_lat" if side.test == "latency" else "ucp_am_bw", "-s", str(side.size),
            "-n", str(iterations), "-w", str(iterations // 10), "-f", "-v"]
    launcher.record(Command([perftest, "127.0.0.1", *test], environment))
    port = free_port()
    server = Command([perftest, "-p", port, "-c", cpus[len(cpus) // 2]], environment)
    with launcher.started(server):
        await_listener(port)
        client = Command([perftest, "127.0.0.1", "-p", port, "-c", cpus[0], *test], environment,
                         length=1)
        lines = [line.split(",") for line in launcher.output(client, recorded=False).splitlines()
                 if re.match(r" *(iterations|\d+),", line)]
    per_second = float(dict(zip(lines[0], lines[-1]))["overall_mr"])
    return 1e9 / per_second if side.test == "latency" else per_second * side.size / 1e9


def run_perftest(launcher: Launcher, program: str, setting: str,
                 sides: list[Side]) -> Iterator[Series]:
    if program == m.OTHER_PERFTEST and not launcher.paths.get(program):
        return
    perftest = launcher.peer(program, "--ucx-perftest")
    if program not in launcher.results.versions:
        info = launcher.output(Command([str(Path(perftest).with_name("ucx_info")), "-v"]), False)
        found = re.findall(r"\d+\.\d+\.\d+", info)
        launcher.results.versions[program] = " ".join(["UCX", *found[:1]])
    version = launcher.results.versions[program].removeprefix("UCX").strip()
    before = ping_now(launcher)
    for side in sides:
        value = perftest_value(launcher, perftest, side)
        after = ping_now(launcher)
        yield Series(program, setting, side.test, version, side.size,
                     "ns" if side.test == "latency" else "GB/s", [value], [[before, after]])
        before = after
