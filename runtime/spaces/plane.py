"""Continuous space in two dimensions, with queries by radius.

A query looks only in the bins next to its own, and a bin is at least as wide as the radius.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Floats, Ints
from ..jit import kernel, portable
from ..view import query
from .table import Table, group

_MAX_BINS = 1 << 12  # along an axis
_MARGIN = 1 + 1e-9  # of a bin over the radius, so that rounding hides no neighbour

#: A neighbour's id, the way to it along each axis, and its distance.
Near = tuple[int, float, float, float]


class Pairs(NamedTuple):
    """`others[i]` is at (`dx[i]`, `dy[i]`) from the agent in row `rows[i]` of those who asked.

    Each row's neighbours come in order of id, as from `near`, with other rows' in between.
    """

    rows: Ints
    others: Ints
    dx: Floats
    dy: Floats
    distance: Floats


class _Bins:
    """The agents of each bin, kept up to date through single changes."""

    def __init__(self, plane: "Plane", across: int, down: int) -> None:
        self.shape = across, down, plane.torus
        self.scale = across / plane.width, down / plane.height
        self.held: dict[int, dict[int, tuple[int, float, float]]] = {}
        self.blocks: dict[int, list[tuple[int, float, float]]] = {}
        for id, point in plane._by_id.items():
            self.move(id, None, point)

    def of(self, x: float, y: float) -> int:
        (across, down, _), (per_x, per_y) = self.shape, self.scale
        return _bin(y, per_y, down) * across + _bin(x, per_x, across)

    def move(self, id: int, old: Any, new: Any) -> None:
        self.blocks.clear()
        if old is not None:
            del self.held[self.of(*old)][id]
        if new is not None:
            self.held.setdefault(self.of(*new), {})[id] = id, new[0], new[1]

    def block(self, x: float, y: float) -> list[tuple[int, float, float]]:
        """Everyone in the bin of a point and in those next to it, in order of id."""
        if (centre := self.of(x, y)) not in self.blocks:
            (across, down, torus), held = self.shape, self.held
            found = self.blocks[centre] = []
            for row in range(*_beside(centre // across, down, torus)):
                for column in range(*_beside(centre % across, across, torus)):
                    if here := held.get(row % down * across + column % across):
                        found += here.values()
            found.sort()
        return self.blocks[centre]


class Plane(Table):
    """A point is (x, y), from (0, 0) to (width, height). Many are an array of two columns."""

    width: float
    height: float
    #: Whether opposite edges join. Points then wrap, and the way between two is the shorter.
    torus: bool = False

    where = Table._get
    place = Table._put

    def __post_init__(self) -> None:
        if not (1e-100 < self.width < 1e100 and 1e-100 < self.height < 1e100):
            raise ValueError("width and height must be above 0, and finite")
        self.width, self.height = float(self.width), float(self.height)
        super().__post_init__()

    @query
    def near(self, id: int, radius: float) -> list[Near]:
        """The others within `radius` of an agent, in order, each as (id, dx, dy, distance)."""
        return self._near(id, radius)

    @query
    def near_point(self, point: tuple[float, float], radius: float) -> list[Near]:
        x, y = self._fit(-1, point)
        return self._within(x, y, radius, -1)

    @query
    def pairs(self, ids: Ints, radius: float) -> Pairs:
        """`near` for many agents at once."""
        finest, askers = self._bins_for(radius), self._rows(ids)
        # Each bin costs a little, so they start coarse, and are refined if agents crowd them.
        most, bins = 2 * math.isqrt(len(askers)) + 1, np.empty(len(self._ids), np.int64)
        while True:
            across, down = shape = min(finest[0], most), min(finest[1], most)
            _bin_all(self._values, across / self.width, down / self.height, across, down, bins)
            starts, order = group(bins[askers], across * down)
            crowds = starts[1:] - starts[:-1]
            if shape == finest or (crowds * crowds).sum() <= 2 * across * down:
                break
            most *= 2
        runs = np.empty((6 * len(bins), 3), np.int64)
        count, room = _find_runs(bins, starts, across, down, self.torus, runs)
        whole, real = np.empty((2, room + 1), np.int64), np.empty((3, room + 1))
        askers, sizes = (
            askers[order],
            (self.width, self.height, *self._far(), radius * radius + 0.0),
        )
        points = self._values.take(askers, axis=0)
        n = _sift(self._ids, self._values, askers, order, points, runs[:count], sizes, whole, real)
        return Pairs(whole[0, :n], whole[1, :n], real[0, :n], real[1, :n], np.sqrt(real[2, :n]))

    def _far(self) -> tuple[float, float]:
        """Along each axis, the distance beyond which the other way round is shorter."""
        return (self.width / 2, self.height / 2) if self.torus else (math.inf, math.inf)

    def _near_one(self, id: int, radius: float) -> list[Near]:
        x, y = self._get(id)
        return self._within(x, y, radius, id)

    def _near_all(self, radius: float) -> tuple[Ints, list[Near]]:
        rows, *columns = self.pairs(self.ids, radius)
        order = group(rows, len(self))[1]
        return rows[order], list(zip(*(cells[order].tolist() for cells in columns), strict=True))

    def _within(self, x: float, y: float, radius: float, but: int) -> list[Near]:
        shape = self._bins_for(radius)
        if (bins := self._bins.get(shape)) is None:
            bins = self._bins[shape] = _Bins(self, *shape)
        width, height, limit, found = self.width, self.height, radius * radius, []
        # `_offset`, written out: two calls for each candidate would double the cost.
        far_x, far_y = self._far()
        for id, dx, dy in bins.block(x, y):
            dx -= x
            dy -= y
            if not -far_x <= dx <= far_x:
                dx -= math.copysign(width, dx)
            if not -far_y <= dy <= far_y:
                dy -= math.copysign(height, dy)
            if (square := dx * dx + dy * dy) <= limit and id != but:
                found.append((id, dx, dy, math.sqrt(square)))
        return found

    def _bins_for(self, radius: float) -> tuple[int, int]:
        return _bins_along(self.width, radius), _bins_along(self.height, radius)

    @functools.cached_property
    def _bins(self) -> dict[tuple[int, int], _Bins]:
        return {}

    def _changed(self, id: int, old: Any, new: Any) -> None:
        for bins in self._bins.values():
            bins.move(id, old, new)

    def _forget(self) -> None:
        super()._forget()
        self._bins.clear()

    def _no_values(self) -> Array:
        return np.empty((0, 2))

    def _fit(self, id: int, value: Any) -> tuple[float, float]:
        x, y = map(float, value)
        if self.torus:  # twice, since a tiny negative number rounds up to the far edge
            x, y = x % self.width % self.width, y % self.height % self.height
        if not (0 <= x <= self.width and 0 <= y <= self.height):
            raise self._outside(value)
        return x + 0.0, y + 0.0

    def _fit_all(self, ids: Ints, values: Array) -> Array:
        if (row := _wrap(values, self.width, self.height, self.torus)) >= 0:
            raise self._outside(values[row])
        return values

    def _outside(self, point: Any) -> ValueError:
        x, y = point
        return ValueError(f"({x}, {y}) is outside the {self.width:g} by {self.height:g} Plane")


@functools.lru_cache(maxsize=64)
def _bins_along(length: float, radius: float) -> int:
    """Rounded down to three binary digits, so that agents with many radii share a few indexes."""
    if not radius >= 0:
        raise ValueError("a radius must be 0 or more")
    count = max(int(length / max(radius * _MARGIN, length / _MAX_BINS)), 1)
    spare = max(count.bit_length() - 3, 0)
    return count >> spare << spare


@portable
def _bin(place: float, scale: float, count: int) -> int:
    return min(int(place * scale), count - 1)


@portable
def _beside(centre: int, count: int, torus: bool) -> tuple[int, int]:
    """The range of bins next to one along an axis, each once. On a torus it may pass the ends."""
    if torus and count >= 3:
        return centre - 1, centre + 2
    return max(centre - 1, 0), min(centre + 2, count)


@portable
def _offset(way: float, length: float, far: float) -> float:
    return way - length if way > far else way + length if way < -far else way


@kernel
def _wrap(points: Floats, width: float, height: float, torus: bool) -> int:
    """Bring points onto the plane, in place. Gives the first row that is outside it, or -1."""
    for row in range(len(points)):
        for axis in range(2):
            place, length = points[row, axis], height if axis else width
            if torus and not 0 <= place < length and abs(place) < math.inf:
                place = place % length % length
            if not 0 <= place <= length:
                return row
            points[row, axis] = place + 0.0
    return -1


@kernel
def _bin_all(points: Floats, per_x: float, per_y: float, across: int, down: int, out: Ints) -> None:
    for j in range(len(out)):
        out[j] = _bin(points[j, 1], per_y, down) * across + _bin(points[j, 0], per_x, across)


@kernel
def _find_runs(
    bins: Ints, starts: Ints, across: int, down: int, torus: bool, runs: Ints
) -> tuple[int, int]:
    """For each agent, the runs of askers in the bins beside it, as (its row, first, end).

    Bins in a line are one run, and a bin across the edge is another. Gives how many runs there
    are, and their total length.
    """
    count = length = 0
    for j in range(len(bins)):
        own = bins[j] // across
        low, high = _beside(bins[j] - own * across, across, torus)
        above, below = _beside(own, down, torus)
        for part in range(2 if low < 0 or high > across else 1):
            left = max(low, 0) if part == 0 else across - 1 if low < 0 else 0
            right = min(high, across) if part == 0 else left + 1
            for row in range(above, below):
                line = (row + down if row < 0 else row - down if row >= down else row) * across
                first, end = starts[line + left], starts[line + right]
                runs[count, 0], runs[count, 1], runs[count, 2] = j, first, end
                count, length = count + (end > first), length + end - first
    return count, length


@kernel
def _sift(
    ids: Ints,
    points: Floats,
    askers: Ints,
    rows: Ints,
    places: Floats,
    runs: Ints,
    sizes: tuple[float, float, float, float, float],
    whole: Ints,
    real: Floats,
) -> int:
    """Each agent in order of id finds the askers that see it, so no row needs sorting.

    Every candidate is written, and the next overwrites a miss: a branch would be mispredicted.
    """
    width, height, far_x, far_y, limit = sizes
    n = np.uint64(0)
    for run in range(len(runs)):
        j = runs[run, 0]
        id, x, y = ids[j], points[j, 0], points[j, 1]
        for k in range(np.uint64(runs[run, 1]), np.uint64(runs[run, 2])):
            dx = _offset(x - places[k, 0], width, far_x)
            dy = _offset(y - places[k, 1], height, far_y)
            square = dx * dx + dy * dy
            whole[0, n], whole[1, n] = rows[k], id
            real[0, n], real[1, n], real[2, n] = dx, dy, square
            n += np.uint64((square <= limit) & (askers[k] != j))
    return int(n)
