"""Teams, and collectives on arrays and objects."""
from __future__ import annotations

import array
import math
import operator
import pickle
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _core
from ._arrays import as_input, as_output, lendable, number_type, numpy
from ._blocking import interruptibly

if TYPE_CHECKING:
    from ._arrays import Array

T = TypeVar("T")
Op = Literal["sum", "prod", "min", "max", "and", "or", "xor"]
OPS = {name: number for number, name in enumerate("sum prod min max and or xor".split())}
NO_TEAM, BY_HOST = -1, -2


def _unwrap(result: Any, data: Any) -> Any:
    """A Python number gives one back."""
    return result.item() if isinstance(data, (int, float)) else result


class Team:
    """Some of a job's ranks. All members make the same calls in the same order, and each waits.

    A call takes anything that NumPy can make an array of, with one type on every member, and
    returns a new array unless it is given out.
    """

    __module__ = "libam"
    rank: int
    size: int
    members: Sequence[int]  # their ranks in the job
    _job: _core.Job
    _handle: object

    def __init__(self) -> None:
        raise TypeError("a team comes from split")

    def split(self, colour: int | None, key: int = 0) -> Team | None:
        """Members of one colour form a team, ordered by key. With None, a member joins none."""
        if colour is not None and colour < 0:
            raise ValueError(f"the colour {colour} is negative")
        return self._make_team(NO_TEAM if colour is None else colour, key)

    def split_by_host(self, key: int = 0) -> Team:
        """One team for each host."""
        team = self._make_team(BY_HOST, key)
        assert team
        return team

    def _make_team(self, colour: int, key: int) -> Team | None:
        colour, key = operator.index(colour), operator.index(key)
        self.barrier()  # so that the long part of the wait runs handlers on this thread
        made = interruptibly(self._job._split, self._handle, colour, key)
        if made is None:
            return None
        team = object.__new__(Team)
        team._job, team._handle, team.members = self._job, made[0], tuple(made[1])
        team.rank, team.size = team.members.index(self._job.rank), len(team.members)
        return team

    def barrier(self) -> None:
        """Returns once all members have called it."""
        self._job._collective("barrier", self._handle)

    def start_barrier(self) -> _core.Future[None]:
        """barrier without the wait."""
        future: _core.Future[None] = self._job._collective("barrier", self._handle, waits=False)
        return future

    def broadcast(self, data: Array, root: int = 0) -> None:
        """Fills the array, on every other member, with the root's."""
        if self.rank == root:
            data = numpy().require(as_input(data), requirements="W")
        elif not isinstance(data, numpy().ndarray):
            raise TypeError("broadcast fills a NumPy array; broadcast_object takes anything")
        filled = as_output(data, data.shape, data.dtype)
        self._job._collective("broadcast", self._handle, None, lendable(filled), root)

    def _reduce(self, name: str, mine: Any, out: Any, op: Op, root: int = 0) -> None:
        if op not in OPS:
            raise ValueError(f"there is no operation {op!r}; use one of {', '.join(OPS)}")
        self._job._collective(name, self._handle, mine, out, root, OPS[op], number_type(mine.dtype))

    def allreduce(self, data: Any, op: Op = "sum", *, out: Array | None = None) -> Any:
        """op over all members, element by element. out may be data."""
        mine = as_input(data)
        result = as_output(out, mine.shape, mine.dtype)
        self._reduce("allreduce", mine, result, op)
        return _unwrap(result, data)

    def reduce(self, data: Any, op: Op = "sum", root: int = 0, *, out: Array | None = None) -> Any:
        """The same on the root, and None elsewhere."""
        mine = as_input(data)
        result = as_output(out, mine.shape, mine.dtype) if self.rank == root else None
        self._reduce("reduce", mine, result, op, root)
        return None if result is None else _unwrap(result, data)

    def exscan(self, data: Any, op: Op = "sum") -> Any:
        """op over the members before this one. The first gets zeros."""
        mine = as_input(data)
        result = numpy().zeros(mine.shape, mine.dtype)
        self._reduce("exscan", mine, result, op)
        return _unwrap(result, data)

    def allgather(self, data: Any, *, out: Array | None = None) -> Array:
        """The members' arrays, which have one shape, along a new first axis."""
        mine = as_input(data)
        result: Array = as_output(out, (self.size, *mine.shape), mine.dtype)
        self._job._collective("allgather", self._handle, lendable(mine), lendable(result))
        return result

    def gather(self, data: Any, root: int = 0) -> Array | None:
        """The same on the root, and None elsewhere."""
        mine = as_input(data)
        result: Array = as_output(None, (self.size * (self.rank == root), *mine.shape), mine.dtype)
        self._job._collective("gather", self._handle, lendable(mine), lendable(result), root)
        return result if self.rank == root else None

    def scatter(self, data: Any, out: Array, root: int = 0) -> None:
        """Fills out with the root's data[rank]. The other members' data is ignored."""
        if not isinstance(out, numpy().ndarray):
            raise TypeError("scatter fills a NumPy array")
        parts = as_input(data) if self.rank == root else None
        shape, dtype = (out.shape, out.dtype) if parts is None else (parts.shape[1:], parts.dtype)
        self._job._collective("scatter", self._handle, None if parts is None else lendable(parts),
                              lendable(as_output(out, shape, dtype)), root)

    def alltoall(self, data: Any, *, out: Array | None = None) -> Array:
        """Cuts the first axis into a part for each member. Returns the parts that came here."""
        parts = as_input(data)
        if not parts.ndim or len(parts) % self.size:
            raise ValueError(f"the shape {parts.shape} does not divide among {self.size} members")
        result: Array = as_output(out, parts.shape, parts.dtype)
        self._job._collective("alltoall", self._handle, lendable(parts), lendable(result))
        return result

    def alltoallv(self, data: Any, counts: Sequence[int] | Array) -> tuple[Array, Array]:
        """The same, with counts[i] rows for member i. Also returns how many came from each."""
        parts, going = as_input(data), [operator.index(count) for count in counts]
        if not parts.ndim or len(going) != self.size or min(going) < 0 or sum(going) != len(parts):
            raise ValueError("counts must have an entry for each member, and add up to len(data)")
        coming = self.alltoall(going)
        result = as_output(None, (int(coming.sum()), *parts.shape[1:]), parts.dtype)
        row = parts.itemsize * math.prod(parts.shape[1:])
        self._job._collective("alltoallv", self._handle, lendable(parts), lendable(result),
                              in_sizes=tuple(row * count for count in going),
                              out_sizes=tuple(row * count for count in coming.tolist()))
        return result, coming

    def broadcast_object(self, value: T, root: int = 0) -> T:
        """The root's value, by pickle."""
        pickled = bytearray(pickle.dumps(value, 5) if self.rank == root else b"")
        size = array.array("q", [len(pickled)])
        self._job._collective("broadcast", self._handle, None, size, root)
        pickled = pickled or bytearray(size[0])
        self._job._collective("broadcast", self._handle, None, pickled, root)
        result: T = value if self.rank == root else pickle.loads(pickled)
        return result

    def allgather_objects(self, value: T) -> list[T]:
        """Every member's value, by pickle."""
        pickled = pickle.dumps(value, 5)
        sizes = array.array("q", [0] * self.size)
        self._job._collective("allgather", self._handle, array.array("q", [len(pickled)]), sizes)
        joined = memoryview(bytearray(sum(sizes)))
        self._job._collective("allgatherv", self._handle, pickled, joined, out_sizes=tuple(sizes))
        return [pickle.loads(joined[end - size:end]) for size, end in zip(sizes, accumulate(sizes))]
