"""While a task awaits anything of a job, its event loop polls that job and sleeps on it."""
from __future__ import annotations

import asyncio
import os
from collections.abc import Generator
from typing import Any, TypeVar

from . import _core

T = TypeVar("T")
LONGEST_SLEEP = 0.05  # another thread may take the wake-up


class Pump:
    running: dict[tuple[_core.Job, asyncio.AbstractEventLoop], Pump] = {}

    def __init__(self, job: _core.Job, loop: asyncio.AbstractEventLoop) -> None:
        self.job, self.loop = job, loop
        self.waiters: dict[asyncio.Future[None], None] = {}  # a set that keeps its order
        self.next_step: asyncio.Handle | None = None
        self.descriptor = -1

    def add(self, waiter: asyncio.Future[None]) -> None:
        self.waiters[waiter] = None
        if self.next_step is None or isinstance(self.next_step, asyncio.TimerHandle):
            self.schedule(self.loop.call_soon(self.step))

    def remove(self, waiter: asyncio.Future[None]) -> None:
        del self.waiters[waiter]
        if self.waiters:
            return
        del self.running[self.job, self.loop]
        self.schedule(None)
        if self.descriptor >= 0:
            self.loop.remove_reader(self.descriptor)
            os.close(self.descriptor)

    def schedule(self, step: asyncio.Handle | None) -> None:
        if self.next_step:
            self.next_step.cancel()
        self.next_step = step

    def step(self) -> None:
        self.schedule(self.loop.call_soon(self.step))
        try:
            descriptor = self.job._step()
        except Exception as exception:
            self.report(exception)
            return
        if descriptor < 0:
            return
        if self.descriptor < 0:
            self.descriptor = os.dup(descriptor)  # finalizing closes the original
            self.loop.add_reader(self.descriptor, self.step)
        self.schedule(self.loop.call_later(LONGEST_SLEEP, self.step))

    def report(self, exception: Exception) -> None:
        """The task that has waited longest counts as the one that polled."""
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_exception(RuntimeError(exception) if isinstance(exception, StopIteration)
                                     else exception)
                return
        if not self.job.closed:
            self.loop.call_exception_handler({"message": "in a handler", "exception": exception})


async def poll_until(job: _core.Job, waiter: asyncio.Future[None]) -> None:
    key = job, waiter.get_loop()
    pump = Pump.running.get(key) or Pump.running.setdefault(key, Pump(*key))
    pump.add(waiter)
    try:
        await waiter
    finally:
        pump.remove(waiter)


async def serve(job: _core.Job) -> None:
    await poll_until(job, asyncio.get_running_loop().create_future())


def awaiting(job: _core.Job, future: _core.Future[T]) -> Generator[Any, None, T]:
    if not future.done():
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()

        def wake() -> None:
            if not waiter.done():
                waiter.set_result(None)

        def on_done(_: object) -> None:
            if asyncio._get_running_loop() is loop:
                wake()
            elif not loop.is_closed():
                loop.call_soon_threadsafe(wake)

        future.add_done_callback(on_done)
        yield from poll_until(job, waiter).__await__()
    return future.result()
