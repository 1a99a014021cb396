"""Names for the NumPy arrays that models declare."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def locate(ids: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Which entries of `wanted` are among the sorted `ids`, and where they stand there."""
    if len(ids) == len(wanted) and (ids is wanted or not np.count_nonzero(ids != wanted)):
        everyone = np.arange(len(ids))
        return everyone, everyone
    if not len(ids):
        return ids, ids
    rows = ids.searchsorted(wanted)
    found = (ids.take(rows, mode="clip") == wanted).nonzero()[0]
    return found, rows[found]


def ordinals(owners: Ints) -> Ints:
    """For sorted `owners`, how many earlier entries have the same owner."""
    return np.arange(len(owners)) - owners.searchsorted(owners)


def in_order(ids: Ints) -> bool:
    return len(ids) < 2 or not np.count_nonzero(ids[1:] < ids[:-1])  # quicker than `any`


def joined(parts: Sequence[Any]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def stable_order(words: Words) -> Ints:
    """A stable argsort of hashes. Sorting them with the row in their low bits is far quicker."""
    if len(words) < 512:
        return words.argsort(kind="stable")
    low = np.uint64((1 << len(words).bit_length()) - 1)
    tagged = words & ~low | np.arange(len(words), dtype=np.uint64)
    tagged.sort()
    order = (tagged & low).view(np.int64)
    close = ((tagged[1:] ^ tagged[:-1]) <= low).nonzero()[0]  # the dropped bits decide these
    if (words[order[close]] > words[order[close + 1]]).any():
        order = order[words[order].argsort(kind="stable")]  # nearly sorted, so this is quick
    return order
