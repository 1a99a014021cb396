"""Names for the NumPy arrays that models declare, and finding things in columns of ids."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .jit import Kernel

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def any_of(mask: Bools) -> bool:
    """On a short mask, it takes a tenth of the time of NumPy's `any`."""
    return 1 in mask.tobytes()


def all_below(numbers: Ints, end: int) -> bool:
    """Whether each is from 0 to `end` - 1. Unsigned, a negative looks huge."""
    return not any_of(numbers.view(np.uint64) >= end)


def locate(ids: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Which entries of `wanted` are among the sorted `ids`, and where they stand there."""
    if len(ids) == len(wanted) and (ids is wanted or not any_of(ids != wanted)):
        everyone = np.arange(len(ids))
        return everyone, everyone
    if not len(ids):
        return ids, ids
    if Kernel.in_use:
        to_rows.compiled(read_only(ids), rows := wanted.astype(np.int64))
        found = (rows >= 0).nonzero()[0]
    else:
        rows = ids.searchsorted(wanted)
        found = (ids.take(rows, mode="clip") == wanted).nonzero()[0]
    return found, rows[found]


@Kernel
def to_rows(ids: Ints, wanted: Ints) -> int:
    """Replace each of `wanted` by its place in the sorted `ids`, or -1. Counts the absent."""
    size, absent = len(ids), 0
    first = ids[0] if size else 0
    span = ids[-1] - first + 1 if size else 0
    # For many, an index by id beats a search. Its gaps are not cleared, since each row is checked.
    indexed = size < span and size < 8 * len(wanted) and span < 64 * size
    index = np.empty(span if indexed else 0, np.int32)
    for row in range(size if indexed else 0):
        index[ids[row] - first] = row
    for i in range(len(wanted)):
        id, row, left = wanted[i], 0, size
        if span == size:
            row = id - first
        elif indexed:
            row = index[id - first] if first <= id <= ids[-1] else -1
        else:
            while left > 1:  # no branch depends on the data, so none is mispredicted
                half = left >> 1
                row += half * (ids[row + half] <= id)
                left -= half
        found = 0 <= row < size and ids[row] == id
        wanted[i] = row if found else -1
        absent += not found
    return absent


def ordinals(owners: Ints) -> Ints:
    """For sorted `owners`, how many earlier entries have the same owner."""
    if not any_of(owners[1:] == owners[:-1]):
        return np.zeros(len(owners), np.int64)
    return np.arange(len(owners)) - owners.searchsorted(owners)


def in_order(ids: Ints) -> bool:
    return len(ids) < 2 or not any_of(ids[1:] < ids[:-1])


def joined(parts: Sequence[Any]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
