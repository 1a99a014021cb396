"""What the world shows to each agent alone. It lasts one tick, and is not state."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, Ints, in_order, locate, read_only
from .errors import Breach
from .rows import pick
from .view import freeze


class Observations:
    def __init__(self) -> None:
        self._tables: list[tuple[Ints, Array | list[Any]]] = []

    def add(self, ids: Ints, values: Array | Sequence[Any]) -> None:
        if len(ids) != len(values):
            raise Breach(f"observe got {len(ids)} agents and {len(values)} observations")
        table: Any = values
        if not isinstance(values, np.ndarray):
            table = [freeze(value, "ctx.observation") for value in values]
        elif values.flags.writeable:
            table = read_only(values.copy())
        if not in_order(ids):
            order = ids.argsort(kind="stable")
            ids, table = ids[order], pick(table, order)
        self._tables.append((ids, table))

    @functools.cached_property
    def _places(self) -> dict[int, tuple[Any, int]]:
        return {
            id: (table, row) for ids, table in self._tables for row, id in enumerate(ids.tolist())
        }

    def of(self, id: int) -> Any:
        """One agent's, or None."""
        place = self._places.get(id)
        return place[0][place[1]] if place else None

    def of_all(self, wanted: Ints) -> Any:
        """A row for each of these agents: an array if one array holds them all, or else a list."""
        if not self._tables:
            return None
        if len(self._tables) == 1:
            ids, table = self._tables[0]
            found, rows = locate(ids, wanted)
            if len(found) == len(wanted):
                return table if len(rows) == len(ids) else pick(table, rows)
        each = [self.of(id) for id in wanted.tolist()]
        return (
            np.array(each)
            if all(isinstance(row, np.ndarray | np.generic) for row in each)
            else each
        )
