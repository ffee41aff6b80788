"""Registered memory, teams and collectives."""
import gc
import random
from typing import Any

import libam
import numpy as np

from . import after, before, raises


def test_puts_and_gets_match_a_local_array(job: libam.Job) -> None:
    rng = random.Random(job.rank)
    for memory in job.allocate((300, 1000), "i4"), job.register(np.zeros((300, 1000), "i4")):
        remote, model = memory.share()[after(job)], np.zeros(300000, "i4")
        assert (remote.rank, remote.shape, len(remote)) == (after(job), (300, 1000), 300000)
        for turn in range(40):
            first = rng.randrange(len(model))
            where = slice(first, first + rng.randrange(2**rng.randrange(19)))
            model[where] = data = np.arange(2 * len(model[where]))[::2] + turn
            if turn % 2:
                remote[where] = data
            else:
                remote.start_put(first, data).result()
            assert remote[first] == model[first] and np.array_equal(remote[where], model[where])
        remote[-3:] = model[-3:] = 7
        remote.start_get(0, whole := np.empty((1000, 300), "i4")).result()
        assert np.array_equal(whole.ravel(), model)
        assert np.array_equal(job.allgather(model)[before(job)], memory.array.ravel())
        with raises(IndexError, "do not fit"):
            remote.put(299999, [1, 2])
        with raises(TypeError, "float64"):
            remote.put(0, [0.5])
        with raises(OverflowError, "int32"):
            remote[0] = 2**31
        with raises(ValueError, "contiguous"):
            remote.get(0, whole.T)


def test_atomics_follow_their_type(job: libam.Job) -> None:
    for dtype in "i4", "u4", "i8", "u8", "f4", "f8":
        memory = job.allocate(2, dtype)
        remotes = memory.share()
        adds = [remotes[0].start_atomic(0, "add", 2) for _ in range(50)]
        olds = job.allgather([each.result() for each in adds])
        assert sorted(olds.ravel()) == list(range(0, 100 * job.size, 2))
        word = remotes[after(job)]
        assert word.atomic(1, "cas", 5, expected=1) == 0 and word.atomic(1, "cas", 6) == 0
        assert word.atomic(1, "swap", 3) == 6 and word.atomic(1, "fetch") == 3
        if dtype[0] == "f":
            with raises(ValueError, "no atomic 'max'"):
                word.atomic(1, "max", 1)
            continue
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        assert word.atomic(1, "xor", 6) == 3 and word.atomic(1, "or", 2) == 5
        assert word.atomic(1, "and", 4) == 7 and word.atomic(1, "max", most) == 4
        assert word.atomic(1, "min", least) == most and word[1] == least


def test_a_key_travels_and_a_put_ends_a_wait(job: libam.Job) -> None:
    memory = job.allocate(1, "M8[D]")
    remote = job.remote(job.handler(lambda: memory.key, name="key")(after(job)))
    remote[0] = day = np.datetime64("2001-02-03")
    assert job.wait_until(lambda: memory.array[0] == day)


def test_views_outlive_their_memory(job: libam.Job) -> None:
    with job.allocate(1 << 19) as released:
        kept = job.allocate(5)
        remote = released.share()[after(job)]
        views = [released.array[::3], kept.array]
        views[0][:] = views[1][:] = 4
        job.barrier()
    job.barrier()
    with raises(libam.Error, "released"):
        remote[0] = 1
    with raises(libam.Error, "released"):
        released.array
    job.finalize()
    with raises(libam.Error, "finalized"):
        remote[0]
    del released, kept, remote
    gc.collect()
    for view in views:
        view += 1
        assert (view == 5).all()


def test_unsafe_arrays_are_refused(job: libam.Job) -> None:
    with raises(TypeError, "object"):
        job.allocate(1, object)
    with raises(TypeError, "object"):
        job.register(np.array([None]))
    with raises(ValueError, "writable"):
        job.register(np.frombuffer(b"constant"))
    with raises(TypeError, "object"):
        job.allgather([None])
    with raises(libam.Error, "more than this host has"):
        job.allocate(1 << 57)
    growing = bytearray(8)
    with job.register(np.frombuffer(growing)), raises(BufferError):
        growing.extend(bytes(1 << 20))


def check_collectives(team: libam.Team, length: int, own: Any) -> None:
    rank, size, last = team.rank, team.size, team.size - 1
    everyones = np.random.default_rng(length).integers(1, 4, (size, size, length)).astype(own.dtype)
    mine = own[:size * length].reshape(size, length)
    mine[:] = everyones[rank]
    assert np.array_equal(team.allreduce(mine), everyones.sum(0))
    assert np.array_equal(team.exscan(mine), everyones[:rank].sum(0))
    assert np.array_equal(team.allgather(mine.T), everyones.transpose(0, 2, 1))
    assert np.array_equal(team.alltoall(mine), everyones[:, rank])
    reduced, gathered = team.reduce(mine, "min", last), team.gather(mine, last)
    if rank == last:
        assert gathered is not None and np.array_equal(gathered, everyones)
        assert np.array_equal(reduced, everyones.min(0))
    else:
        assert reduced is None and gathered is None
    team.scatter(mine if rank == last else None, part := np.empty(length, own.dtype), last)
    assert np.array_equal(part, everyones[last, rank])
    assert team.allreduce(mine, "max", out=mine) is mine and np.array_equal(mine, everyones.max(0))
    mine[:] = rank
    team.broadcast(mine, last)
    assert (mine == last).all()
    rows, counts = team.alltoallv(np.full((size * rank, length), rank), [rank] * size)
    assert list(counts) == list(range(size)) and rows.shape == (sum(counts), length)
    assert (rows.T == np.repeat(range(size), counts)).all()


def test_collectives_match_numpy(job: libam.Job) -> None:
    half = job.split(job.rank % 2, key=-job.rank)
    assert half and list(half.members) == list(range(job.rank % 2, job.size, 2))[::-1]
    assert job.split(None) is None and job.split_by_host().size == job.size
    for team in job, half:
        for length, dtype in (0, "f8"), (1, "i1"), (5, "u2"), (20000, "f4"):
            check_collectives(team, length, job.allocate(job.size * length, dtype).array)
        total = team.allreduce(2**40)
        assert type(total) is int and total == team.size << 40
        assert team.allreduce(1 << team.rank, "or") == 2**team.size - 1
        assert team.allgather_objects({job.rank}) == [{rank} for rank in team.members]
        assert team.broadcast_object([team.rank] * 9999, team.size - 1) == [team.size - 1] * 9999
    with raises(ValueError, "no operation 'mean'"):
        job.allreduce(1, "mean")  # type: ignore[arg-type]
    with raises(TypeError, "integers, or floats"):
        job.allreduce(1j)
    with raises(ValueError, "does not divide"):
        job.alltoall(np.zeros(job.size + 1) if job.size > 1 else 0)
    with raises(libam.Error, "root"):
        job.broadcast(np.zeros(1), job.size)
