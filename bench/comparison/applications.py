"""Samples from the example applications and their peers."""
from __future__ import annotations

import os
import re
import statistics
from collections.abc import Iterator

from . import measures as m
from .launch import Command, Launcher, Missing, installed, script
from .measures import Side
from .micro import hosts_script, mpi_over_tcp, need_ucx, ping_now
from .results import Series

PDGEMM_BLOCKS = 128, 256
ROOTS = 64
SLOW_ROOTS = 16  # for searches that go top-down all the way
PATH_ROOTS = 8
GAP_DELTAS = 1, 2
GAP_THREADS = {"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "true"}
SLOW_LINK_MBIT = 4000
PLANNING_LENGTH = 60  # FFTW takes minutes over its first plan
SOLVERS = {m.OPEN_MPI: "bench/solver-openmpi", m.MPICH: "bench/solver-mpich"}


def numbers_after(label: str, text: str) -> list[float]:
    found = [float(number) for number in re.findall(rf"{label}\s*([\d.e+-]+)", text)]
    if not found:
        raise ValueError(f"no line says '{label}'")
    return found


def run_search(launcher: Launcher, program: str, setting: str,
               sides: list[Side]) -> Iterator[Series]:
    """Each program's mean time for a search, on a graph of its own making."""
    for side in sides:
        scale = str(side.size)
        if program == m.LIBAM:
            words = launcher.ranks(2, launcher.built("am-bfs"), "--json", "--scale", scale)
            if side.method != m.SEARCH.method:
                words += [f"--{side.method}", "--roots", str(SLOW_ROOTS)]
            words += ["--roots", "1"] if side.test == "memory" else []
            report = launcher.report(Command(words))
            if side.test == "memory":
                yield Series(program, setting, side.test, side.method, side.size, "B/edge",
                             [report["peak_bytes_per_edge"]])
                continue
            seconds = report["bfs_mean_time"]
        elif program == m.GRAPH500:
            words = [*launcher.mpi(m.OPEN_MPI), launcher.peer(program, "--graph500"), scale]
            text = launcher.first_errors(Command(words, {"SKIP_VALIDATION": "1"}), "Time for BFS",
                                         SLOW_ROOTS)
            seconds = statistics.mean(numbers_after(" is", text))
        else:
            words = [launcher.peer(program, "--gap"), "-g", scale, "-n", str(ROOTS)]
            text = launcher.output(Command(words, GAP_THREADS))
            seconds = numbers_after("Average Time:", text)[0]
        yield Series(program, setting, side.test, side.method, side.size, "ms", [seconds * 1e3])


def run_shortest_paths(launcher: Launcher, program: str, setting: str,
                       sides: list[Side]) -> Iterator[Series]:
    side = sides[0]
    scale, roots = str(side.size), str(PATH_ROOTS)
    if program == m.LIBAM:
        words = launcher.ranks(2, launcher.built("am-bfs"), "--json", "--sssp", "--scale", scale,
                               "--roots", roots)
        seconds = launcher.report(Command(words))["sssp_mean_time"]
    elif program == m.GRAPH500:
        reference = installed(launcher.peer(program, "--graph500") + "_sssp")
        command = Command([*launcher.mpi(m.OPEN_MPI), reference, scale],
                          {"SKIP_VALIDATION": "1", "SKIP_BFS": "1"})
        text = launcher.first_errors(command, "Time for SSSP", PATH_ROOTS)
        seconds = statistics.mean(numbers_after(" is", text))
    else:
        gap = installed(os.path.join(os.path.dirname(launcher.peer(program, "--gap")), "sssp"))
        texts = (launcher.output(Command([gap, "-g", scale, "-n", roots, "-d", str(delta)],
                                         GAP_THREADS)) for delta in GAP_DELTAS)
        seconds = min(numbers_after("Average Time:", text)[0] for text in texts)
    yield Series(program, setting, side.test, side.method, side.size, "ms", [seconds * 1e3])


def run_transform(launcher: Launcher, program: str, setting: str,
                  sides: list[Side]) -> Iterator[Series]:
    side = sides[0]
    if program == m.LIBAM:
        start, words = launcher.ranks(2), [launcher.built("am-fft")]
    else:
        start = launcher.mpi(m.OPEN_MPI)
        words = [launcher.built("bench/fftw-mpi"), "--wisdom", str(launcher.build / "fftw.wisdom")]
    environment = {}
    if setting == m.FFT_SLOW_LINK:
        need_ucx(launcher)
        start = [script("bench/slow-link.sh"), "--at", str(SLOW_LINK_MBIT), *start,
                 hosts_script(launcher), "place", "1"]
        environment = ({"AM_UCX_DEVICES": "eth0"} if program == m.LIBAM
                       else mpi_over_tcp(m.OPEN_MPI, "eth0"))
    command = Command([*start, *words, "--json", "--log2-size", str(side.size)], environment,
                      PLANNING_LENGTH)
    yield Series(program, setting, side.test, side.method, side.size, "ms",
                 [launcher.report(command)["time"] * 1e3])


def run_multiply(launcher: Launcher, program: str, setting: str,
                 sides: list[Side]) -> Iterator[Series]:
    side = sides[0]
    if program == m.LIBAM:
        methods = {"": launcher.ranks(2, launcher.built("am-matmul"))}
    elif program == m.OPENBLAS:
        methods = {"": [launcher.built("bench/dgemm")]}
    else:
        start = [*launcher.mpi(m.OPEN_MPI), launcher.built("bench/pdgemm")]
        methods = {f"block {block}": [*start, "--block", str(block)] for block in PDGEMM_BLOCKS}
    threads = {"OPENBLAS_NUM_THREADS": "2" if program == m.OPENBLAS else "1"}
    for method, words in methods.items():
        words += ["--json", "--size", str(side.size), "--repeat", "2"]
        rates = launcher.report(Command(words, threads))["gflops"]
        yield Series(program, setting, side.test, method, side.size, "GFLOP/s",
                     [max(rates) if isinstance(rates, list) else rates])


def run_solver(launcher: Launcher, program: str, setting: str,
               sides: list[Side]) -> Iterator[Series]:
    """It is an MPI program even when libam does its exchanges, and then either MPI may start it."""
    mpi = program
    if program == m.LIBAM:
        mpi = m.OPEN_MPI if launcher.paths[m.OPEN_MPI] else m.MPICH
    side = sides[0]
    words = [*launcher.mpi(mpi), launcher.built(SOLVERS[mpi]), "--size", str(side.size)]
    before = ping_now(launcher)
    text = launcher.output(Command(words + ([] if program == m.LIBAM else ["--mpi"])))
    yield Series(program, setting, side.test, side.method, side.size, "us",
                 numbers_after("microseconds_per_iteration:", text)[:1],
                 [[before, ping_now(launcher)]])


def run_slow_link(launcher: Launcher, program: str, setting: str,
                  sides: list[Side]) -> Iterator[Series]:
    need_ucx(launcher)
    hosts_script(launcher)
    for side in sides:
        launcher.built(f"am-{side.method}")
        words = [script("bench/slow-link.sh"), str(launcher.build), side.method]
        shares = numbers_after(r"round_\d+_hidden:", launcher.output(Command(words)))
        yield Series(program, setting, side.test, side.method, side.size, "%",
                     [100 * max(0, share) for share in shares])


def run_placements(launcher: Launcher, program: str, setting: str,
                   sides: list[Side]) -> Iterator[Series]:
    need_ucx(launcher)
    hosts_script(launcher)
    probe = Command([launcher.built("am-tune"), "--place", "--trace", os.devnull])
    with launcher.started(probe) as tune:
        if "needs Scotch" in tune.communicate()[1]:
            raise Missing("am-tune was built without Scotch")
    text = launcher.output(Command([script("bench/placement.sh"), str(launcher.build)]))
    for side in sides:
        yield Series(program, setting, side.test, side.method, side.size, "ms",
                     [us / 1e3 for us in numbers_after(f"{side.test}_{side.method}_us:", text)])
