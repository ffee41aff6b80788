"""One rank's part in the job."""
from __future__ import annotations

import atexit
import math
import operator
import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, overload

from . import _core
from ._arrays import as_output, lendable, numpy, plain_dtype, record_converter, record_fields
from ._blocking import interruptibly
from ._errors import ERR_PEER, Error, PeerError
from ._memory import Key, Memory, Remote
from ._team import Team

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import ParamSpec

    from ._arrays import Array

    P = ParamSpec("P")

R = TypeVar("R")
_COROUTINE_FLAGS = 0x80 | 0x200  # inspect has them, but takes long to import
_open_jobs: dict[Job, bool] = {}  # whether to finalize it at exit


def _name_of(function: Callable[..., Any], name: str | None) -> str:
    if not callable(function):
        raise TypeError(f"{function!r} is not callable; give a name as name=...")
    if getattr(getattr(function, "__code__", None), "co_flags", 0) & _COROUTINE_FLAGS:
        raise TypeError("a handler cannot be a coroutine; it may start one with create_task")
    if name is None and not hasattr(function, "__name__"):
        raise TypeError(f"{function!r} has no name; give one as name=...")
    return function.__name__ if name is None else name


class Job(_core.Job, Team):  # type: ignore[misc]  # here, rank and size are read-only
    """Joins the job that the launcher started, or makes one of an mpi4py communicator.

    Settings come on top of the environment's, as in Job(window="1M"). A job is also the team of all
    its ranks.
    """

    __module__ = "libam"

    def __init__(self, comm: Any = None, **settings: str | int) -> None:
        self._job, self._handle = self, None
        if any(name.lower().removeprefix("am_") == "threads" for name in settings):
            raise ValueError("any thread may use a Job, so it has no setting for threads")
        pairs = tuple((name, str(value)) for name, value in settings.items())
        if comm is None:
            interruptibly(self._join, pairs)
        else:
            self._join_communicator(comm, pairs)
        self.members = range(self.size)
        _open_jobs[self] = True

    def _join_communicator(self, comm: Any, settings: tuple[tuple[str, str], ...]) -> None:
        if not hasattr(comm, "Is_inter") or not comm or comm.Is_inter():
            raise TypeError(f"{comm!r} is not an intracommunicator of mpi4py")
        exchanged = False

        def allgather(mine: bytes) -> bytes:
            nonlocal exchanged
            exchanged = True
            parts = comm.allgather(mine)
            if None in parts:
                raise PeerError(f"rank {parts.index(None)} could not start", ERR_PEER)
            return b"".join(parts)

        try:
            self._join(settings, allgather, comm.Get_rank(), comm.Get_size())
        except Exception:
            if not exchanged:  # the others are waiting for this one
                comm.allgather(None)
            raise

    @overload
    def handler(self, function: Callable[P, R], *, name: str | None = None) -> _core.Function[P, R]:
        ...

    @overload
    def handler(self, *, name: str) -> Callable[[Callable[P, R]], _core.Function[P, R]]:
        ...

    def handler(self, function: Any = None, *, name: str | None = None) -> Any:
        """A decorator that serves the function, by default under its own name."""
        if function is None:
            return lambda given: self.handler(given, name=name)
        return self._function(_name_of(function, name), function)

    def lookup(self, name: str) -> _core.Function[..., Any]:
        """A function that other ranks serve, or that this one will."""
        return self._function(name, None)

    def _records(self, name: str, dtype: Any, handler: Any) -> _core.ArrayFunction:
        layout = dtype if dtype.names is None else f"{dtype.descr}"
        return self._array_function(f"{name}[{layout}]", handler, record_converter(dtype),
                                    dtype.itemsize, record_fields(dtype))

    def array_handler(self, dtype: DTypeLike, *, name: str | None = None
                      ) -> Callable[[Callable[[Array], object]], _core.ArrayFunction]:
        """A decorator for a function that takes a batch of records, from one rank, as one array."""
        if callable(dtype) and not isinstance(dtype, type):
            raise TypeError("array_handler needs the records' type, as in array_handler('int64')")
        element, view = plain_dtype(dtype), numpy().frombuffer
        return lambda function: self._records(_name_of(function, name), element,
                                              lambda block: function(view(block, element)))

    def lookup_array(self, name: str, dtype: DTypeLike) -> _core.ArrayFunction:
        """An array handler that other ranks serve."""
        return self._records(name, plain_dtype(dtype), None)

    def allocate(self, shape: int | Iterable[int], dtype: DTypeLike = float) -> Memory:
        """A zeroed array. Ranks on this host map it, which makes it the fastest kind."""
        lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if min(lengths, default=0) < 0:
            raise ValueError(f"the shape {lengths} has a negative length")
        element = plain_dtype(dtype)
        region = self._allocate(math.prod(lengths) * element.itemsize)
        return Memory(self, region, element, lengths, None)

    def register(self, array: Array) -> Memory:
        """Lets other ranks reach a contiguous, writable array of the caller's."""
        if not isinstance(array, numpy().ndarray):
            raise TypeError("register takes a NumPy array; numpy.frombuffer makes one of a buffer")
        as_output(array, array.shape, plain_dtype(array.dtype))
        return Memory(self, self._register(lendable(array)), array.dtype, array.shape, array)

    def remote(self, key: Key) -> Remote:
        """The array of a key that has come in a message."""
        return Remote(self, key)

    def quiesce(self) -> None:
        """Collective: returns once every message and operation of the job has finished."""
        self._collective("quiesce", None)

    def start_quiesce(self) -> _core.Future[None]:
        """quiesce without the wait. Until it is done, only handlers may start anything."""
        future: _core.Future[None] = self._collective("quiesce", None, waits=False)
        return future

    def flush(self) -> None:
        """Returns once all that this rank has sent needs no further call from it."""
        self._check_may_wait()
        interruptibly(self._flush)

    async def serve(self) -> None:
        """Runs handlers under asyncio, until it is cancelled."""
        from . import _asyncio
        await _asyncio.serve(self)

    def finalize(self) -> None:
        """Collective: quiesces, and leaves the job. A second call does nothing."""
        self._check_may_wait()
        if self.closed:
            return
        _open_jobs[self] = False
        failure = None
        try:
            self.quiesce()  # so that the long part of the wait runs handlers on this thread
        except Exception as exception:
            if self._is_quiescing:  # a handler's, and the other ranks may never come
                raise
            failure = exception
        try:
            interruptibly(self._finalize)
        except Error:
            if not failure:
                raise
        finally:
            _open_jobs.pop(self, None)
        if failure:
            raise failure

    def abort(self, status: int = 1) -> NoReturn:
        """Ends the whole job with this exit status."""
        for stream in sys.stdout, sys.stderr:
            if stream and not stream.closed:
                stream.flush()
        self._abort(status)

    def __enter__(self) -> Job:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        """After an exception the other ranks may never come, so the launcher must end them."""
        if exception is None or isinstance(exception, SystemExit) and not exception.code:
            self.finalize()
        elif not self.closed:
            _open_jobs[self] = False


@atexit.register
def _finalize_at_exit() -> None:
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):  # an exception ends the program
        return
    for job, is_wanted in reversed(list(_open_jobs.items())):
        try:
            if is_wanted:
                job.finalize()
        except BaseException as exception:  # Python would print it, and exit with 0
            sys.excepthook(type(exception), exception, exception.__traceback__)
            job.abort()


def _disown_in_child() -> None:
    while _open_jobs:
        _open_jobs.popitem()[0]._disown()


os.register_at_fork(after_in_child=_disown_in_child)
