"""Answering single queries in bulk, when many actors ask the same of an unchanged space.

A compiled query for everyone costs a fraction of a Python one for each. The answers are the same
either way, so nothing here is state.
"""

from typing import Any

import numpy as np

from ..arrays import Ints

_CROWD = 16  # the fewest askers, and the most agents for each, that make it worth while
_MOST_ITEMS = 1 << 22


class Demand:
    """How often one question was asked since the space last changed."""

    __slots__ = ("asked", "expected", "found", "items", "slices")

    def __init__(self, before: "Demand | None") -> None:
        self.asked = self.found = 0
        #: A crowd that asked before the last change will likely ask again.
        self.expected = before.asked if before and len(before.items) < _MOST_ITEMS else 0
        self.items: list[Any] = []
        self.slices: dict[int, slice] = {}

    def is_high(self, agents: int) -> bool:
        return (
            max(self.asked, self.expected) >= max(_CROWD, agents // _CROWD)
            and self.found * agents <= _MOST_ITEMS * self.asked
        )

    def meet(self, ids: Ints, rows: Ints, items: list[Any]) -> None:
        """`items[i]` belongs to the answer for `ids[rows[i]]`, and `rows` is sorted."""
        bounds = rows.searchsorted(np.arange(len(ids) + 1)).tolist()
        self.items = items
        self.slices = dict(zip(ids.tolist(), map(slice, bounds, bounds[1:]), strict=True))
