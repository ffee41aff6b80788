"""Cases that need a launch of their own."""
import os
import signal
import sys

import libam

from . import raises


def test_death(job: libam.Job) -> None:
    """On three ranks, with --keep-going."""
    die = job.handler(lambda: os.kill(os.getpid(), signal.SIGKILL), name="die")
    ask = job.handler(lambda: job.rank, name="ask")
    job.barrier()
    if job.rank == 0:
        fatal, later = die.call(2), job.lookup("never").call(2)
        with raises(libam.PeerError, "rank 2"):
            fatal.result()
        assert isinstance(later.exception(0), libam.PeerError) and not job.is_alive(2)
        with raises(libam.PeerError, "rank 2"):
            job.poll()
        with raises(libam.PeerError, "rank 2"):
            ask.send(2)
        job.wait(0.5)  # rank 1 has given up quiescing by now, and serves from am_finalize
        assert ask(1) == 1
    with raises(libam.PeerError, "rank 2"):
        job.finalize()
    print("survived")


def test_one_rank_raises(job: libam.Job) -> None:
    if job.rank == 0:
        raise LookupError("only this rank gives up")
    job.wait()


def test_one_rank_exits(job: libam.Job) -> None:
    if job.rank == 0:
        sys.exit(7)
    job.wait_until(lambda: False)


def test_one_rank_aborts(job: libam.Job) -> None:
    if job.rank == 0:
        print("last words", end="")
        job.abort(9)
    job.wait_until(lambda: False)
