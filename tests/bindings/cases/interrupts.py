"""Ctrl-C in every kind of wait, on two ranks. The second stays outside libam until it is told."""
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

import libam
import numpy as np

from . import raises


def interrupt(job: libam.Job, wait: Callable[[], object],
              meanwhile: Callable[[], object] = lambda: None) -> None:
    """The signal comes from a Python thread, so the wait must release the GIL too."""
    absent, told = Path("absent"), Path("told")
    if job.rank:
        absent.touch()
        while not told.exists():
            time.sleep(0.002)
        absent.unlink()
        told.unlink()
        meanwhile()
        return
    while not absent.exists():
        time.sleep(0.002)
    with raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        wait()
    told.touch()
    while told.exists():
        time.sleep(0.002)


def test_ctrl_c_ends_every_wait(job: libam.Job) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    length = job.handler(len)
    remote = job.register(np.zeros(1, "i8")).share()[1]
    allocated = job.allocate(4 << 20).array

    def flood() -> None:
        while True:
            length.send(1, bytes(10000))

    def flush() -> None:
        length.send(1, "x" * 16000)
        job.handler(lambda: length.send(1, bytes(32 << 20)), name="owe")(0)
        job.flush()

    waits: list[Callable[[], object]] = [
        job.wait, lambda: job.wait_until(lambda: False), lambda: length(1, ""), flood, flush,
        lambda: length.send(1, np.zeros(4 << 20)), lambda: length.send(1, allocated),
        lambda: remote.atomic(0, "add", 1)]
    for wait in waits:
        interrupt(job, wait)
        job.quiesce()
        job.barrier()
    # An interrupted collective goes on, so the others still get their result.
    collectives: list[Callable[[], object]] = [job.barrier, job.quiesce,
                                               lambda: job.allreduce(np.ones(1 << 20))]
    for wait in collectives:
        interrupt(job, wait, wait)
        job.quiesce()
    assert length(1 - job.rank, bytes(99999)) == 99999 and remote[0] == 1
    job.quiesce()
    interrupt(job, job.finalize, job.quiesce)
    assert not job.closed


def test_ctrl_c_in_a_handler_reaches_both_ranks(job: libam.Job) -> None:
    stop = job.handler(lambda: signal.raise_signal(signal.SIGINT), name="stop")
    if job.rank:
        with raises(KeyboardInterrupt):
            job.wait_until(lambda: False)
    else:
        with raises(libam.RemoteError, "KeyboardInterrupt"):
            stop(1)
