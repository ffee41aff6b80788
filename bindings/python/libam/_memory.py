"""Registered arrays, and one-sided access to other ranks' arrays."""
from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _core
from ._arrays import as_output, convert, lendable, number_type, numpy

if TYPE_CHECKING:
    from ._arrays import Array
    from ._job import Job

AtomicOp = Literal["add", "and", "or", "xor", "swap", "cas", "fetch", "min", "max"]
_BITWISE = {"and": 1, "or": 2, "xor": 3}
_ANY_KIND = {"swap": 4, "cas": 5, "fetch": 6}
ATOMIC_OPS = {  # am_atomic_op_t, by NumPy's kind
    "i": {"add": 0, **_BITWISE, **_ANY_KIND, "min": 7, "max": 8},
    "u": {"add": 0, **_BITWISE, **_ANY_KIND, "min": 9, "max": 10},
    "f": {"add": 11, **_ANY_KIND},
}


class Key(NamedTuple):
    """What another rank needs to reach an array. It can be an argument or a result."""

    rank: int
    dtype: Any
    shape: tuple[int, ...]
    token: bytes


class Memory:
    """An array that other ranks can reach, until it is released or the job is finalized.

    Views of the array stay valid after that, and keep their contents.
    """

    __module__ = "libam"

    def __init__(self, job: Job, region: _core.Region, dtype: Any, shape: tuple[int, ...],
                 lent: Array | None) -> None:
        self._job, self._region, self._lent = job, region, lent
        self.key = Key(job.rank, dtype, shape, region.key)

    @property
    def array(self) -> Array:
        """A view of the memory."""
        if self._lent is not None:
            return self._lent
        view: Array = numpy().ndarray(self.key.shape, self.key.dtype, self._region.view())
        return view

    def share(self) -> list[Remote]:
        """Collective on the job: every rank's array, by rank."""
        return [Remote(self._job, key) for key in self._job.allgather_objects(self.key)]

    def release(self) -> None:
        """From now on, other ranks' access fails."""
        self._region.release()

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Remote:
    """Some rank's array. Indices count elements, as if it were flat.

    put, get and atomic wait until they have finished. Their start_ forms return a future, and
    borrow their array until it is done.
    """

    __module__ = "libam"

    def __init__(self, job: Job, key: Key) -> None:
        if not isinstance(key, Key):
            raise TypeError(f"{key!r} is not the key of a Memory")
        self._job, self._handle = job, job._import(key.token)
        self.rank, self.dtype, self.shape = key.rank, key.dtype, key.shape
        self.size = math.prod(key.shape)

    def __repr__(self) -> str:
        return f"<libam.Remote {self.dtype} {self.shape} on rank {self.rank}>"

    def _offset(self, index: int, count: int) -> int:
        first = operator.index(index)
        first += self.size if first < 0 else 0
        if not 0 <= first <= self.size - count:
            raise IndexError(f"{count} elements at {index} do not fit in an array of {self.size}")
        offset: int = first * self.dtype.itemsize
        return offset

    def _transfer(self, index: int, array: Any, is_put: bool, waits: bool) -> Any:
        return self._job._transfer(self._handle, self._offset(index, array.size), lendable(array),
                                   is_put, waits)

    def _fillable(self, out: Array) -> Any:
        return as_output(out, getattr(out, "shape", (-1,)), self.dtype)

    def put(self, index: int, data: Any) -> None:
        """Writes data from the index on."""
        self._transfer(index, convert(data, self.dtype), True, True)

    def start_put(self, index: int, data: Any) -> _core.Future[None]:
        future: _core.Future[None] = self._transfer(index, convert(data, self.dtype), True, False)
        return future

    def get(self, index: int, out: Array) -> None:
        """Fills out with the elements from the index on."""
        self._transfer(index, self._fillable(out), False, True)

    def start_get(self, index: int, out: Array) -> _core.Future[None]:
        future: _core.Future[None] = self._transfer(index, self._fillable(out), False, False)
        return future

    def _atomic(self, index: int, op: AtomicOp, operand: Any, expected: Any, waits: bool) -> Any:
        kind, size = number_type(self.dtype)
        ops = ATOMIC_OPS.get(kind, {})
        if op not in ops:
            raise ValueError(f"{self.dtype} has no atomic {op!r}; it has {list(ops)}")
        return self._job._atomic(self._handle, self._offset(index, 1), kind, size, ops[op], operand,
                                 expected, waits)

    def atomic(self, index: int, op: AtomicOp, operand: Any = 0, *, expected: Any = 0) -> Any:
        """Returns the element's old value. "cas" stores operand if that equals expected."""
        return self._atomic(index, op, operand, expected, True)

    def start_atomic(self, index: int, op: AtomicOp, operand: Any = 0, *,
                     expected: Any = 0) -> _core.Future[Any]:
        future: _core.Future[Any] = self._atomic(index, op, operand, expected, False)
        return future

    def _span(self, where: int | slice) -> tuple[int, int]:
        if not isinstance(where, slice):
            return where, 1
        span = range(*where.indices(self.size))
        if span.step != 1:
            raise IndexError("a slice of a remote array cannot have a step")
        return span.start, len(span)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, where: int | slice) -> Any:
        index, count = self._span(where)
        out = numpy().empty(count, self.dtype)
        self.get(index, out)
        return out if isinstance(where, slice) else out[0]

    def __setitem__(self, where: int | slice, data: Any) -> None:
        index, count = self._span(where)
        self.put(index, numpy().broadcast_to(convert(data, self.dtype).reshape(-1), count))
