"""usage: mpirun -n 2 python3 beside_mpi4py.py [SCALE]

Times libam's Python binding and mpi4py in the same two processes, taking turns. Large arrays are
also timed through libam's C calls, by ctypes, whose own cost is below 1% there.
"""
from __future__ import annotations

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import libam
import numpy as np
from mpi4py import MPI

SCALE = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
ROUNDS = 11
LARGE = 4 << 20
Case = Callable[[int], None]

world = MPI.COMM_WORLD
job = libam.Job()
rank, other = job.rank, 1 - job.rank
word, small_array, large_array = bytearray(8), np.ones(1), np.ones(LARGE, "u1")


def compare(title: str, count: int, cases: dict[str, Case]) -> None:
    count = max(1, int(count * SCALE))
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, case in cases.items():
            world.Barrier()
            start = time.perf_counter()
            case(count)
            world.Barrier()
            times[name].append((time.perf_counter() - start) / count * 1e9)
    if rank == 0:
        print(f"{title}: the median in ns, and as a ratio to the first row")
        for name, own in times.items():
            ratio = statistics.median(a / b for a, b in zip(own, next(iter(times.values()))))
            print(f"  {name:44}{statistics.median(own):12.1f}{ratio:8.3f}")


def mpi_ping_pong(send: Any, receive: Any, value: Any) -> Case:
    def ask(count: int) -> None:
        for _ in range(count // 2):
            send(value, other)
            receive(value, other)

    def answer(count: int) -> None:
        for _ in range(count // 2):
            receive(value, other)
            send(value, other)

    return answer if rank else ask


def mpi_pickled_ping_pong(count: int) -> None:
    send, receive = world.send, world.recv
    if rank:
        for _ in range(count // 2):
            send(receive(None, 0), 0)
    else:
        for i in range(count // 2):
            send(i, 1)
            receive(None, 1)


@job.handler
def echo(value: Any) -> Any:
    return value


@job.handler
def drop(value: Any) -> None:
    pass


@job.array_handler("int64")
def drop_all(values: Any) -> None:
    pass


def calls(function: Any, value: Any, each: int = 1) -> Case:
    def case(count: int) -> None:
        for _ in range(0 if rank else count // each):
            function(1, value)
        job.quiesce()

    return case


def mpi_stream(value: Any) -> Case:
    def case(count: int) -> None:
        move: Any = world.Recv if rank else world.Send
        for _ in range(count):
            move(value, other)

    return case


def mpi_persistent_stream(count: int) -> None:
    make: Any = world.Recv_init if rank else world.Send_init
    requests = [make(bytearray(8), other) for _ in range(64)]
    for _ in range(count // 64):
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
    for request in requests:
        request.Free()


class InC:
    """A second job of the same ranks, without the binding."""

    def __init__(self) -> None:
        pointer = ctypes.c_void_p
        self.lib = lib = ctypes.CDLL(libam._core.__file__)  # it brings libam's symbols along
        self.am, self.id, base, memory = pointer(), ctypes.c_uint64(), pointer(), pointer()
        self.size, self.counter = ctypes.c_size_t(LARGE), (ctypes.c_char * 128)()
        self.data, remotes = pointer(large_array.ctypes.data), (pointer * 2)()
        assert lib.am_init(ctypes.byref(self.am), None) == 0
        # am_rank ignores the arguments after its first, so it serves as an empty handler.
        assert lib.am_register(self.am, b"drop", lib.am_rank, None, ctypes.byref(self.id)) == 0
        assert lib.am_mem_alloc(self.am, self.size, ctypes.byref(base), ctypes.byref(memory)) == 0
        assert lib.am_mem_share(self.am, memory, remotes) == 0
        self.remote = pointer(remotes[other])

    def repeat(self, start: Callable[[], Any]) -> Case:
        def case(count: int) -> None:
            for _ in range(0 if rank else count):
                assert start() == 0 and self.lib.am_counter_wait(self.am, self.counter) == 0
            assert self.lib.am_quiesce(self.am) == 0

        return case


def compare_large_arrays() -> None:
    c = InC()
    lib, am, zero = c.lib, c.am, ctypes.c_size_t(0)
    remote = job.allocate(LARGE, "u1").share()[other]
    compare("A 4 MiB array as a message", 50, {
        "C am_send": c.repeat(lambda: lib.am_send(am, 1, c.id, c.data, c.size, 0)),
        "C am_send_zc": c.repeat(lambda: lib.am_send_zc(am, 1, c.id, c.data, c.size, 0, c.counter)),
        "libam send": calls(drop.send, large_array),
        "mpi4py Send": mpi_stream(large_array)})
    compare("A 4 MiB put", 50, {
        "C am_put": c.repeat(lambda: lib.am_put(am, c.remote, zero, c.data, c.size, 0, c.counter)),
        "libam put": calls(lambda _, array: remote.put(0, array), large_array)})
    compare("A 4 MiB get", 50, {
        "C am_get": c.repeat(lambda: lib.am_get(am, c.data, c.remote, zero, c.size, 0, c.counter)),
        "libam get": calls(lambda _, array: remote.get(0, array), large_array)})
    assert lib.am_finalize(am) == 0


compare("Half a round trip of 8 bytes", 20000, {
    "mpi4py Send and Recv of a bytearray": mpi_ping_pong(world.Send, world.Recv, word),
    "mpi4py Send and Recv of an array": mpi_ping_pong(world.Send, world.Recv, small_array),
    "mpi4py send and recv of an int": mpi_pickled_ping_pong,
    "libam call with an int": calls(echo, 1000, 2),
    "libam call with a bytearray": calls(echo, word, 2),
    "libam call with an array": calls(echo, small_array, 2)})
compare("A stream of 8-byte messages", 128000, {
    "mpi4py Send and Recv": mpi_stream(word),
    "mpi4py Startall of 64": mpi_persistent_stream,
    "libam send": calls(drop.send, 1000),
    "libam batch": calls(drop.batch, 1000),
    "libam batch, to an array handler": calls(drop_all.batch, 1000),
    "libam batch of 64, to an array handler": calls(drop_all.batch, np.arange(64), 64)})
compare_large_arrays()
job.finalize()
