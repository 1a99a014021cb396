"""A rectangle of square cells."""

import operator
from typing import Any

import numpy as np

from ..arrays import Ints
from ..view import query
from .cells import Cells, Stencils

# Past so many cells an agent, or such a radius, a query for all costs more than it saves.
_SPARSE, _WIDE = 64, 8


class Grid(Cells):
    """Cell `y * width + x` is at (x, y), so a layer such as grass is a flat array of `size`."""

    width: int
    height: int
    #: Whether opposite edges join.
    torus: bool = False
    #: Whether a step may be diagonal (Moore's neighbourhood) or not (von Neumann's).
    diagonal: bool = True

    def __post_init__(self) -> None:
        if operator.index(self.width) < 1 or operator.index(self.height) < 1:
            raise ValueError("width and height must be 1 or more")
        super().__post_init__()
        self._inner_steps: dict[int, list[int]] = {}  # by radius, for cells far from an edge

    @property
    @query
    def size(self) -> int:
        return self.width * self.height

    @query
    def cell(self, x: Any, y: Any) -> Any:
        """The cell at (x, y), for numbers or for columns. On a torus they wrap."""
        column, row = x % self.width, y % self.height
        if not self.torus:
            outside = (column != x) | (row != y)
            if outside is True or (outside is not False and outside.any()):
                raise IndexError(f"({x}, {y}) is outside the {self.width} by {self.height} Grid")
        return row * self.width + column

    @query
    def xy(self, cell: Any) -> tuple[Any, Any]:
        """Where a cell is, or a column of cells."""
        y, x = divmod(self._cells(cell) if np.ndim(cell) else self._cell(cell), self.width)
        return x, y

    def _near_all(self, radius: int) -> tuple[Ints, list[int]] | None:
        if self.size > _SPARSE * len(self) or radius > _WIDE:
            return None
        rows, others = self.neighbour_pairs(self.ids, radius)
        return rows, others.tolist()

    def _find_around(self, cell: int, radius: int) -> tuple[int, ...]:
        y, x = divmod(cell, self.width)
        inner = radius <= x < self.width - radius and radius <= y < self.height - radius
        if inner and (steps := self._inner_steps.get(radius)):
            return tuple([cell + step for step in steps])
        found: list[int] = []
        for row in self._span(y, radius, self.height):
            rise = min(abs(row - y), self.height - abs(row - y)) if self.torus else abs(row - y)
            columns = self._span(x, radius if self.diagonal else radius - rise, self.width)
            found += map((row * self.width).__add__, columns)
        found.remove(cell)
        if inner:
            self._inner_steps[radius] = [other - cell for other in found]
        return tuple(found)

    def _span(self, centre: int, reach: int, length: int) -> range | list[int]:
        """The places along one axis within `reach` of `centre`, in order."""
        low, end = centre - reach, centre + reach + 1
        if not self.torus or (low >= 0 and end <= length):
            return range(max(low, 0), min(end, length))
        if end - low >= length:
            return range(length)
        return [*range(end % length), *range(low % length, length)]

    def _make_stencils(self, radius: int) -> Stencils:
        """All cells far from an edge share a stencil, so a large grid needs no more of them."""
        (xs, of_x), (ys, of_y) = _alike(self.width, radius), _alike(self.height, radius)
        models = np.add.outer(ys * self.width, xs).ravel().tolist()
        return self._stencils_like(models, np.add.outer(of_y * len(xs), of_x).ravel(), radius)


def _alike(length: int, radius: int) -> tuple[Ints, Ints]:
    """Along one axis: the places that differ by an edge's nearness, and which each is like."""
    places = np.arange(length)
    places[radius : max(length - radius, 0)] = radius
    return np.unique(places, return_inverse=True)
