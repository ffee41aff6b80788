"""How values and exceptions travel, for all that the extension does not write itself."""
from __future__ import annotations

import array
import pickle
import sys
import traceback
from typing import Any, NoReturn

from ._arrays import numpy
from ._errors import ERR_PEER, Error, PeerError, RemoteError

PICKLED, NDARRAY, BYTES, BYTEARRAY, ARRAY, VIEW = range(6)
Packed = tuple[tuple[Any, ...], tuple[Any, ...]]  # a description, and contiguous buffers

_ALWAYS_PICKLED = {list, dict, set, tuple, str, int}
_NATIVE_FORMATS = set("cbBhHiIlLqQnNfd?")


def _pack_ndarray(value: Any) -> Packed:
    dtype = value.dtype
    name = dtype.str if dtype.isbuiltin == 1 else dtype
    if value.flags.c_contiguous:
        order, block = "C", value
    elif value.flags.f_contiguous:
        order, block = "F", value.T
    else:
        order, block = "C", value.copy()
    if dtype.kind in "mMV":  # dates have no buffer format
        block = block.reshape(-1).view("u1")
    return (NDARRAY, name, value.shape, order), (block,)


def _pack_view(view: memoryview) -> Packed:
    if "O" in "".join(view.format.split(":")[::2]):
        raise TypeError("this buffer holds Python objects, and cannot be pickled")
    form = view.format.lstrip("@<" if sys.byteorder == "little" else "@>")
    is_typed = form in _NATIVE_FORMATS and memoryview(bytes(8)).cast(form).itemsize == view.itemsize
    description = (VIEW, form, view.shape) if is_typed and view.nbytes else (VIEW,)
    return description, (view if view.c_contiguous else view.tobytes(),)


def _as_view(value: Any) -> memoryview | None:
    """Subclasses of the known buffers, and NumPy's scalars, are more than their bytes."""
    np = sys.modules.get("numpy")
    if isinstance(value, (bytes, bytearray, array.array)) or \
            np and isinstance(value, (np.ndarray, np.generic)):
        return None
    try:
        return memoryview(value)
    except TypeError:
        return None


def pack(value: Any) -> Packed:
    kind = type(value)
    if kind not in _ALWAYS_PICKLED:
        np = sys.modules.get("numpy")
        if np and kind is np.ndarray and value.itemsize and not value.dtype.hasobject:
            return _pack_ndarray(value)
        if kind is bytes or kind is bytearray:
            return (BYTES if kind is bytes else BYTEARRAY,), (value,)
        if kind is array.array:
            return (ARRAY, value.typecode), (value,)
        if (view := _as_view(value)) is not None:
            return _pack_view(view)
    inner: list[pickle.PickleBuffer] = []  # the arrays inside it stay out of the pickle
    pickled = pickle.dumps(value, 5, buffer_callback=inner.append)
    return (PICKLED,), (pickled, *[each.raw() for each in inner]) if inner else (pickled,)


def unpack(description: tuple[Any, ...], buffers: tuple[Any, ...]) -> Any:
    how, block = description[0], buffers[0]
    if how == PICKLED:
        return pickle.loads(block, buffers=buffers[1:])
    if how == NDARRAY:
        return numpy().ndarray(description[2], description[1], block, 0, None, description[3])
    if how == ARRAY:
        values = array.array(description[1])
        values.frombytes(block)
        return values
    if how == VIEW:
        return memoryview(block).cast(*description[1:]) if description[1:] else memoryview(block)
    return bytes(block) if how == BYTES else bytearray(block)


def array_maker(letter: str) -> tuple[Any, Any]:
    return numpy().empty, numpy().dtype(letter)


def error_for(status: int, text: str) -> Error:
    return (PeerError if status == ERR_PEER else Error)(text, status)


def report_exception(exception: BaseException) -> tuple[str, bytes]:
    lines = traceback.format_exception(type(exception), exception, exception.__traceback__)
    try:  # sys.exit and Ctrl-C are not meant for the caller
        return "".join(lines), pickle.dumps(exception if isinstance(exception, Exception) else None)
    except Exception:
        return "".join(lines), pickle.dumps(None)


def raise_reported(rank: int, report: tuple[str, bytes]) -> NoReturn:
    remote = RemoteError(f"on rank {rank}:\n{report[0].rstrip()}", rank)
    try:
        exception = pickle.loads(report[1])
    except Exception:
        exception = None
    if isinstance(exception, Exception):
        raise exception from remote
    raise remote
