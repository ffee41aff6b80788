"""usage: joiner.py [comm]   Joins through the launcher or mpi4py, and leaves finalizing to exit."""
import sys

import libam


def check(job: libam.Job) -> None:
    ask = job.handler(lambda: job.rank, name="ask")
    assert [ask(rank) for rank in range(job.size)] == list(range(job.size))
    sys.stdout.write(f"joined as {job.rank} of {job.size}\n")


if sys.argv[1:] == ["comm"]:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    try:
        libam.Job(world, window="plenty" if world.rank == 1 else "1M")
    except libam.Error as error:
        sys.stdout.write(f"{error}\n")
    backwards = world.Split(0, -world.rank)
    with libam.Job(backwards) as job:
        assert job.rank == backwards.rank
        backwards.Free()
        check(job)
    with libam.Job(world.Split(world.rank % 2)) as half:
        assert half.allgather_objects(world.rank) == list(range(world.rank % 2, world.size, 2))
else:
    check(libam.Job())
