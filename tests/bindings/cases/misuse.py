"""Whatever a program does, it gets an exception and not a crash."""
import contextlib
import copy
import gc
import os
import pickle
import random
import sys
from typing import Any

import libam
import numpy as np

from . import raises

# These wait for ever on one rank, or end it.
LEFT_OUT = {"abort", "wait", "wait_until", "serve", "finalize", "lookup", "lookup_array", "close"}


class Finalizer:
    """Ends the job in the middle of whatever converts it."""

    def __init__(self, job: libam.Job) -> None:
        self.job = job

    def __index__(self) -> int:
        self.job.finalize()
        return 0

    def __reduce__(self) -> Any:
        return int, (self.__index__(),)


def objects_of(job: libam.Job) -> list[Any]:
    memory, function = job.allocate(8, "i8"), job.handler(lambda *args: args, name="any")
    return [job, job.split(0), memory, job.register(np.zeros(8)), job.remote(memory.key), function,
            job.array_handler("i2")(len), function.call(0)]


def call_at_random(rng: random.Random, objects: list[Any], handed: list[Any]) -> None:
    values = [0, 0, 0, 1, -1, 8, 2**31, 2**63, -2**70, 0.5, float("nan"), None, "add", "i8", "\0",
              b"ab", [1], (), np.zeros(8, "i8"), np.zeros((2, 4)).T, np.zeros(5000), len, object,
              np.array([None]), np.frombuffer(b"12345678", "i8"), *handed]
    target = rng.choice(objects)
    name = rng.choice([name for name in dir(target) if name not in LEFT_OUT and name[0] != "_" or
                       name in ("__call__", "__getitem__", "__setitem__", "__init__", "__repr__")])
    with contextlib.suppress(Exception):
        getattr(target, name)(*rng.choices(values, k=rng.randrange(4)))


def test_random_calls_never_crash(_: libam.Job) -> None:
    """On one rank."""
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    for seed in range(300 if os.environ.get("LIBAM_TEST_LONG") else 12):
        rng, job = random.Random(seed), libam.Job()
        objects = objects_of(job)
        handed = [objects[2].key, objects[2].array, *objects[4:]]
        inside = job.handler(lambda: call_at_random(rng, objects, handed), name="inside")
        for turn in range(600):
            call_at_random(rng, objects, handed + [Finalizer(job)] * (turn > 400))
            with contextlib.suppress(Exception):
                inside(0)
        with contextlib.suppress(Exception):
            job.finalize()
        assert job.closed
        for _turn in range(100):
            call_at_random(rng, objects, handed)
    gc.collect()
    sys.unraisablehook = hook


def test_objects_cannot_be_forged(job: libam.Job) -> None:
    for kind in libam.Future, libam.Function, libam.ArrayFunction, libam.Team:
        with raises(TypeError):
            kind()
    for each in objects_of(job):
        with raises(TypeError):
            pickle.dumps(each)
        with contextlib.suppress(TypeError):
            copy.copy(each)
    blank = libam.Job.__new__(libam.Job)
    calls: list[Any] = [blank.poll, blank.wait, blank.quiesce, lambda: blank.allocate(1)]
    for call in calls:
        with raises(libam.Error, "has not started"):
            call()
    with raises(libam.Error, "starts only once"):
        libam.Job.__init__(job)
    key = job.allocate(1).key
    with raises(libam.Error, "key"):
        job.remote(key._replace(token=key.token[:-1]))
    with raises(libam.Error, "am_get"):
        job.remote(key._replace(shape=(1 << 20,)))[:]
    with raises(libam.Error, "did you mean AM_WINDOW"):
        libam.Job(windo="1M")


def test_a_child_of_fork_keeps_its_views_but_not_the_job(job: libam.Job) -> None:
    view = job.allocate(1).array
    view[0] = 7
    if not (child := os.fork()):
        try:
            job.poll()
        except libam.Error as error:
            os._exit(int(view[0]) if "parent" in str(error) else 1)
        os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
