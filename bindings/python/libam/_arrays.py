"""Checks and conversions for NumPy, which is imported only when it is needed."""
from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    Array = NDArray[Any]


@cache
def numpy() -> Any:
    try:
        import numpy
    except ImportError as error:
        raise ImportError("this part of libam needs NumPy: pip install numpy") from error
    return numpy


def plain_dtype(dtype: DTypeLike) -> Any:
    made = numpy().dtype(dtype)
    if made.hasobject or not made.itemsize or made.shape:
        raise TypeError(f"libam needs elements that are plain bytes of one size, not {made}")
    return made


def lendable(array: Any) -> Any:
    """The same memory as something that has a buffer format, which dates lack."""
    return array.reshape(-1).view("u1") if array.dtype.kind in "mMV" else array


def as_input(data: Any) -> Any:
    np = numpy()
    array = np.asarray(memoryview(data) if isinstance(data, bytes) else data, order="C")
    if array.dtype.hasobject:
        raise TypeError("this is no array of numbers; calls and the *_object collectives take "
                        "any object")
    return array


def convert(data: Any, dtype: Any) -> Any:
    """A contiguous array of the type. Floats do not become integers, and nothing wraps around."""
    np = numpy()
    if dtype.names and not isinstance(data, (np.ndarray, np.generic)):
        return np.array(data, dtype)
    array = as_input(data)
    if array.dtype == dtype or not array.size:
        return array.astype(dtype, copy=False)
    if array.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if int(array.min()) < limits.min or int(array.max()) > limits.max:
            raise OverflowError(f"a value does not fit in {dtype}")
        return array.astype(dtype)
    return array.astype(dtype, casting="same_kind")


def as_output(out: Array | None, shape: tuple[int, ...], dtype: Any) -> Any:
    np = numpy()
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or out.dtype != dtype or out.shape != shape:
        raise ValueError(f"out must be an array of {dtype} with the shape {shape}")
    if not out.flags.c_contiguous or not out.flags.writeable:
        raise ValueError("an array that libam fills must be contiguous and writable")
    return out


def number_type(dtype: Any) -> tuple[str, int]:
    return dtype.kind if dtype.isnative else "V", dtype.itemsize


def record_fields(dtype: Any) -> tuple[tuple[str, int, int], ...]:
    fields = [dtype.fields[name][:2] for name in dtype.names] if dtype.names else [(dtype, 0)]
    return tuple((*number_type(each), offset) for each, offset in fields)


def record_converter(dtype: Any) -> Callable[..., Any]:
    def to_records(*values: Any) -> Any:
        count = len(dtype.names or [dtype])
        if len(values) not in (1, count):
            raise TypeError(f"a record of {dtype} takes {count} values, not {len(values)}")
        records = convert(values[0] if len(values) == 1 else values, dtype)
        return lendable(records) if records.size else None

    return to_records
