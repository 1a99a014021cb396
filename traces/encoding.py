"""MessagePack, with arrays and columns as little-endian bytes inside it."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

#: A list of values or, if it is numeric and longer than SHORT, an array.
Column: TypeAlias = Any

ARRAY = "$array"
SHORT = 256

_WIDTHS = [(np.dtype(f"<i{size}"), 1 << (8 * size - 1)) for size in (1, 2, 4, 8)]


@functools.cache
def _little_endian(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], str]:
    little = dtype.newbyteorder("<")
    return little, little.str


def array_to_map(array: NDArray[Any]) -> dict[str, Any]:
    little, name = _little_endian(array.dtype)
    data = np.ascontiguousarray(array, little).data
    return {ARRAY: name, "shape": array.shape, "data": data}


def is_array(raw: object) -> bool:
    return isinstance(raw, dict) and ARRAY in raw


def array_from_map(raw: dict[str, Any]) -> NDArray[Any]:
    """A read-only array over the stored bytes."""
    return np.frombuffer(raw["data"], raw[ARRAY]).reshape(raw["shape"])


pack = msgspec.msgpack.Encoder(enc_hook=array_to_map).encode
unpack = msgspec.msgpack.Decoder().decode


def to_column(values: Sequence[Any] | NDArray[Any]) -> Column:
    """The one stored form of a column: integers take the narrowest type that holds them."""
    if not isinstance(values, np.ndarray):
        return values
    if len(values) <= SHORT:
        return values.tolist()
    if values.dtype.kind == "i":
        reach = max(int(values.max()), -1 - int(values.min()))
        values = values.astype(next(dtype for dtype, bound in _WIDTHS if reach < bound), copy=False)
    return array_to_map(values)


def whole_column(numbers: list[int]) -> Column:
    return numbers if len(numbers) <= SHORT else to_column(np.array(numbers, np.int64))


def to_gaps(ids: NDArray[np.int64]) -> Column:
    """Sorted ids as the steps between them, which are nearly all the same and so compress."""
    gaps = ids.copy()
    np.subtract(ids[1:], ids[:-1], gaps[1:])
    return to_column(gaps)


def column_list(column: Column) -> list[Any]:
    values: list[Any] = array_from_map(column).tolist() if is_array(column) else column
    return values


def column_array(column: Column, dtype: type = np.int64) -> NDArray[Any]:
    return np.array(array_from_map(column) if is_array(column) else column, dtype)


def from_gaps(column: Column) -> NDArray[np.int64]:
    return column_array(column).cumsum()
