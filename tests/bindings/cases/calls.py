"""Calls, their arguments and their exceptions."""
import array
import collections
import ctypes
import gc
import mmap
import pickle
import random
import sys
import threading
import tracemalloc
from typing import Any
from unittest import mock

import libam
import numpy as np

from . import after, before, raises

Point = collections.namedtuple("Point", "x y")


def echo_of(job: libam.Job) -> "libam.Function[..., Any]":
    return job.handler(lambda value: value, name="echo")


def random_value(rng: random.Random, depth: int) -> Any:
    size = rng.choice([0, 1, 40, 250, 16383, 16384, 70000])
    kind = rng.randrange(11 if depth else 7)
    if kind < 7:
        return [None, rng.random() < .5, rng.choice([1, -1]) * 2**rng.randrange(70) - 1,
                rng.random(), "é" * size, rng.randbytes(size), bytearray(size)][kind]
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return [tuple(items), items, dict(enumerate(items)), Point(items, 1)][kind - 7]


def test_values_come_back_as_they_were(job: libam.Job) -> None:
    echo, rng = echo_of(job), random.Random(job.rank)
    edges = [2**63, -2**63, 2**63 - 1, "\ud800", float("inf"), tuple(range(33)), (((((1,),),),),),
             np.float32(2), np.str_("a"), {1}, range(3), int]
    for value in edges + [random_value(rng, 5) for _ in range(150)]:
        assert repr(echo(after(job), value)) == repr(value)
    loop: list[Any] = []
    loop.append(loop)
    back = echo(after(job), loop)
    assert back[0] is back


def test_arguments_of_every_form(job: libam.Job) -> None:
    @job.handler
    def report(*args: Any, **kwargs: Any) -> Any:
        return job.source, args, kwargs

    assert report(after(job)) == (job.rank, (), {})
    assert report(job.rank, *range(99), rank=1, b=[]) == \
        (job.rank, tuple(range(99)), {"rank": 1, "b": []})
    assert job.lookup("report").call(after(job), a=1).result()[2] == {"a": 1}
    with raises(ValueError, f"no rank {job.size}"):
        report(job.size)
    with raises(TypeError, "must be a rank"):
        job.lookup("report")("one")  # type: ignore[arg-type]
    with raises(TypeError, "pickle"):
        report(after(job), np.zeros(9999), threading.Lock())
    with raises(libam.Error, "already registered"):
        job.handler(print, name="report")
    with raises(libam.Error, "only a handler"):
        job.source


def test_buffers_travel_without_pickle(job: libam.Job) -> None:
    echo = echo_of(job)
    job.barrier()
    with mock.patch("pickle.dumps", side_effect=AssertionError("pickled")):
        for size in 0, 6, 300000:
            grid = np.arange(size, dtype="i2").reshape(2, 3, -1) if size else np.zeros((2, 3, 0))
            for each in grid, grid.T, grid[:, ::2], grid.ravel(), np.array(1.5), grid > 2:
                back = echo(after(job), each)
                assert back.dtype == each.dtype and np.array_equal(back, each)
                assert back.flags.writeable and back.flags.aligned
            for buffer in bytes(size), bytearray(size), array.array("d", range(size)):
                back = echo(after(job), (1, buffer))[1]
                assert type(back) is type(buffer) and back == buffer
        with mmap.mmap(-1, 20000) as mapped:
            mapped[-1] = 7
            assert echo(after(job), mapped)[-1] == 7
        assert echo(after(job), memoryview(b"abcd")[::2]) == b"ac"
        assert echo(after(job), (ctypes.c_int * 2)(3, 4)).tolist() == [3, 4]
        job.quiesce()


def test_unusual_arrays_keep_their_meaning(job: libam.Job) -> None:
    echo = echo_of(job)
    masked = np.ma.masked_less([1, 2], 2)  # type: ignore[no-untyped-call]
    for each in (np.array([(1, "a")] * 5000, [("O", ">i4"), ("s", "U2")]), np.array([{}, None]),
                 np.arange(6).astype("M8[s]").reshape(2, 3).T, masked):
        assert repr(echo(after(job), each)) == repr(each)
    nested = {"a": [np.arange(100000), np.ones((2, 2)).T]}
    sizes = []

    def measured(*args: Any, dumps: Any = pickle.dumps, **kwargs: Any) -> Any:
        sizes.append(len(pickled := dumps(*args, **kwargs)))
        return pickled

    with mock.patch("pickle.dumps", measured):
        assert repr(echo(after(job), nested)) == repr(nested) and max(sizes) < 1000
    with raises(TypeError, "Python objects"):
        echo(after(job), memoryview(np.array([None])))  # type: ignore[arg-type]


def test_calls_run_in_order_whatever_their_kind(job: libam.Job) -> None:
    seen: list[int] = []

    @job.handler
    def take(number: int, ballast: Any) -> None:
        assert not isinstance(ballast, np.ndarray) or (ballast == number).all()
        seen.append(number)

    rng, larges = random.Random(job.rank), [np.zeros(50001), job.allocate(50001).array]
    ways: list[Any] = [take.batch] * 20 + [take.send] * 5 + [take.call]
    for number in range(20000):
        if number % 500 == 0:
            large = rng.choice(larges)
            large[:] = number  # it is the caller's again after each call
        rng.choice(ways)(after(job), number, None if number % 500 else large)
    job.quiesce()
    assert seen == list(range(20000))


def test_handlers_call_on(job: libam.Job) -> None:
    ended: list[int] = []

    @job.handler
    def hop(left: int, load: Any) -> None:
        if left:
            (hop.batch if left % 2 else hop.send)(after(job), left - 1, load)
        else:
            hop_count.call(after(job), load).add_done_callback(lambda f: ended.append(f.result()))

    hop_count = job.handler(len)
    job.barrier()
    hop.send(after(job), 30, [0])
    hop.send(after(job), 30, np.zeros(50000))
    job.wait_until(lambda: len(ended) == 2)
    assert sorted(ended) == [1, 50000]


class Picky(Exception):
    def __init__(self, one: int, two: int) -> None:  # so it cannot be unpickled
        super().__init__(f"picky {one}")


def test_exceptions_reach_the_caller_with_their_traceback(job: libam.Job) -> None:
    @job.handler
    def fail(how: str) -> Any:
        if how == "picky":
            raise Picky(1, 2)
        if how == "wait":
            job.barrier()
        return {"lock": threading.Lock()}[how]

    with raises(KeyError, "missing") as caught:
        fail(after(job), "missing")
    cause = caught[0].__cause__
    assert isinstance(cause, libam.RemoteError) and cause.rank == after(job)
    assert 'in fail\n    return {"lock": threading.Lock()}[how]' in str(cause)
    with raises(libam.RemoteError, "Picky: picky 1"):
        fail(after(job), "picky")
    with raises(libam.Error, "a handler cannot poll or wait"):
        fail(after(job), "wait")
    assert "cannot pickle" in str(fail.call(after(job), "lock").exception())
    assert "missing 1 required" in str(job.lookup("fail").call(after(job)).exception())

    job.barrier()
    fail.batch(after(job), "one way")
    with raises(KeyError, "one way"):
        job.quiesce()
    job.barrier()
    with mock.patch("sys.unraisablehook") as hook:
        fail.call(after(job), "dropped")
        job.quiesce()
    assert hook.call_args[0][0].exc_value.args == ("dropped",)


def test_an_exception_ends_a_wait_that_it_has_spoilt(job: libam.Job) -> None:
    job.handler(lambda: 1 / 0, name="fail").send(job.rank)
    never = job.lookup("late").call(job.rank)
    with raises(ZeroDivisionError):
        never.result()
    with raises(TimeoutError):
        never.result(timeout=0.01)
    late = job.handler(lambda: 3, name="late")
    assert never.result() == 3 and never.done()
    late.close()
    job.handler(lambda: 4, name="late")
    assert late(job.rank) == 4


def test_array_handlers_take_whole_batches(job: libam.Job) -> None:
    edge = np.dtype([("from", "i1"), ("to", "u8"), ("weight", "f4")])  # 13 bytes: runs are padded
    numbers: list[Any] = []
    edges: list[Any] = []
    take = job.array_handler("int64", name="take")(numbers.append)

    @job.array_handler(edge)
    def link(records: Any) -> None:
        assert job.source == before(job)
        edges.append(records)

    for i in range(5000):
        take.batch(after(job), i)
    take.batch(after(job), np.int32(5000))
    take.send(after(job), [])
    take.send(after(job), range(5001, 5004))
    take.batch(after(job), np.arange(5004, 90000, dtype="u4"))
    expected = [(-i, 2**64 - 1 - i, i / 2) for i in range(129)]
    for record in expected:
        link.batch(after(job), *record)
    link.send(after(job), np.int8(1), 2, 3)
    job.lookup_array("link", edge).send(after(job), np.zeros(2, edge))
    for kind, part, bad in [(OverflowError, "int8", (128, 0, 0)), (TypeError, "float", (.5, 0, 0)),
                            (OverflowError, "uint64", (0, -1, 0)), (TypeError, "3 values", (1, 2))]:
        with raises(kind, part):
            link.batch(after(job), *bad)
    with raises(OverflowError, "int64"):
        take.send(after(job), 2**63)
    with raises(OverflowError, "uint64"):
        job.lookup_array("take", "uint64").send(after(job), -1)
    with raises(TypeError, "float64"):
        take.send(after(job), np.ones(2))
    job.quiesce()
    assert np.array_equal(np.concatenate(numbers), np.arange(90000)) and len(numbers) < 100
    assert np.concatenate(edges).tolist() == expected + [(1, 2, 3), (0, 0, 0), (0, 0, 0)]

    job.lookup_array("take", "float64").send(after(job), 1)
    with raises(libam.Error, "take[float64]"):
        job.quiesce()
    job.array_handler("float64", name="take")(len)


def test_calls_leak_nothing(job: libam.Job) -> None:
    echo = echo_of(job)
    fail = job.handler(lambda value: 1 / 0, name="fail")
    take = job.array_handler("int64")(len)
    remote = job.allocate(4, "i8").share()[after(job)]
    large = np.zeros(3000)

    def used_after(rounds: int) -> tuple[int, int, int]:
        for i in range(rounds):
            echo(after(job), value=(1000 + i, "text", [1.5], large))
            fail.call(after(job), large).exception()
            take.batch(after(job), large.view("i8"))
            remote.put(0, [remote.atomic(1, "add", 1000)])
            job.allgather_objects(i)
        job.quiesce()
        gc.collect()
        sys._clear_type_cache()  # it keeps the names that C code has looked up
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(large), sys.getrefcount(job)

    used_after(20)
    tracemalloc.start()
    first, second = used_after(20), used_after(150)
    tracemalloc.stop()
    assert second[0] - first[0] < 150 * 24 and first[1:] == second[1:], (first, second)
