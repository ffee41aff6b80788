"""Phases, threads and asyncio."""
import asyncio
import random
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import libam
import numpy as np

from . import after, raises


def test_phases_do_not_leak(job: libam.Job) -> None:
    phase, ran, rng = 0, 0, random.Random(job.rank)
    everyone = job.split(0)
    assert everyone

    @job.handler
    def check(sent_in: int, ballast: Any) -> None:
        nonlocal ran
        assert sent_in <= phase
        ran += 1

    enders: list[Callable[[], object]] = [job.barrier, job.quiesce, everyone.barrier,
                                          lambda: job.allreduce(1)]
    for phase in range(400):
        for rank in range(job.size):
            check.send(rank, phase, bytes(20000 * (phase % 16 == 0)))
        if rng.random() < 0.1:
            time.sleep(0.0002)
        enders[phase % len(enders)]()
    job.quiesce()
    assert ran == 400 * job.size


def test_each_phase_may_have_new_handlers(job: libam.Job) -> None:
    seen: list[int] = []
    for phase in range(60):
        take = job.handler(lambda sent, own=phase: seen.append(sent - own), name=f"{phase // 3}")
        take.send(after(job), phase)
        if phase % 2:
            job.quiesce()
        else:
            job.wait_until(lambda: len(seen) > phase)
            job.barrier()
        take.close()
    assert seen == [0] * 60


def test_a_wait_sends_batches_and_times_out(job: libam.Job) -> None:
    got: list[int] = []
    answer = job.handler(got.append)
    ask = job.handler(lambda number: answer.batch(job.source, number), name="ask")
    assert job.wait(0) == 0 and job.wait(timeout=0.01) == 0 and job.poll() == 0
    assert not job.wait_until(lambda: False, 0.01)
    with raises(ValueError, "timeout of -1"):
        job.wait(-1)
    job.barrier()
    ask.batch(after(job), 1)
    while not got:
        assert job.wait() > 0
    ask.batch(after(job), 2)
    job.flush()
    assert job.wait_until(lambda: got == [1, 2])


def test_threads_call_at_once(job: libam.Job) -> None:
    @job.handler
    def add(a: Any, b: int) -> Any:
        if b % 16 == 0:
            time.sleep(0.0001)  # another thread gets the GIL in the middle of a handler
        return a + b

    remote = job.allocate(1, "i8").share()[0]

    def work(thread: int) -> None:
        for i in range(100):
            assert add(after(job), thread, i) == thread + i
            add.batch(job.rank, 0, 1)
            remote.atomic(0, "add", 1)
            if i % 10 == 0:
                assert (add(after(job), np.full(90000, thread), i) == thread + i).all()
                job.flush()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    sys.setswitchinterval(usual)
    job.quiesce()
    assert remote[0] == 300 * job.size


def test_finalizing_ends_other_threads_waits(job: libam.Job) -> None:
    def wait_for_ever() -> None:
        with raises(libam.Error, "finalized"):
            started.set()
            job.wait_until(lambda: False)

    started = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(wait_for_ever)
        started.wait()
        job.finalize()
        waiter.result()


def test_futures_work_under_asyncio(job: libam.Job) -> None:
    @job.handler
    def invert(number: int) -> float:
        return 1 / number

    remote = job.allocate(1).share()[after(job)]

    async def main() -> None:
        told = asyncio.Event()
        tell = job.handler(told.set)
        calls = [invert.call(rank, 2**i) for i in range(20) for rank in range(job.size)]
        assert await asyncio.gather(*calls) == [2**-i for i in range(20) for _ in range(job.size)]
        with raises(ZeroDivisionError):
            await invert.call(after(job), 0)
        await remote.start_put(0, 2.5)
        assert await remote.start_atomic(0, "fetch") == 2.5

        late = job.lookup("late").call(job.rank)
        with raises(asyncio.TimeoutError):  # so the loop runs its timers meanwhile
            await asyncio.wait_for(late, 0.01)
        job.handler(lambda: 3, name="late")
        assert await late == 3

        await job.start_barrier()
        server = asyncio.create_task(job.serve())
        await asyncio.sleep(0.01)
        tell.batch(after(job))
        await told.wait()
        invert.send(job.rank, 0)
        with raises(ZeroDivisionError):
            await server
        await job.start_quiesce()
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(main())
    with raises(TypeError, "coroutine"):
        job.handler(main)
