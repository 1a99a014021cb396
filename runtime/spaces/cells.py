"""Numbered cells, each with neighbours and occupants: what a grid and a network have in common."""

import bisect
import functools
import operator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Bools, Ints, all_below, read_only
from ..rng import Rng
from ..streams import Streams
from ..view import query
from . import loops
from .table import Table, group, nothing, whole_numbers

MAX_CELLS = 100_000_000
_REMEMBERED = 1 << 22  # the most cells held in remembered neighbourhoods, per radius
_TRIES = 64  # at finding an empty cell by luck, before listing them all


class Stencils(NamedTuple):
    """Cell c's neighbours are `c + steps[starts[s] : starts[s + 1]]`, where s is `of[c]`."""

    of: Ints
    starts: Ints
    steps: Ints


class _Around(dict[int, tuple[int, ...]]):
    held = 0


class Cells(Table, kw_only=True):
    #: The most agents in one cell, or None for any number.
    capacity: int | None = None

    where = Table._get
    place = Table._put

    def __post_init__(self) -> None:
        if self.capacity is not None and operator.index(self.capacity) < 1:
            raise ValueError("capacity must be 1 or more, or None for no limit")
        if self.size > MAX_CELLS:
            raise ValueError(f"{self.size:,} cells are more than the limit of {MAX_CELLS:,}")
        super().__post_init__()
        self._size = self.size
        self._forget_neighbourhoods()

    @property
    def size(self) -> int:
        """How many cells there are. They are numbered from 0."""
        raise NotImplementedError

    def _find_around(self, cell: int, radius: int) -> tuple[int, ...]:
        raise NotImplementedError

    def _make_stencils(self, radius: int) -> Stencils:
        raise NotImplementedError

    def _forget_neighbourhoods(self) -> None:
        self._around: dict[int, _Around] = {}
        self._stencils: dict[int, Stencils] = {}

    # One at a time

    @query
    def around(self, cell: int, radius: int = 1) -> tuple[int, ...]:
        """The other cells within `radius` steps of this one, in order."""
        try:
            return self._around[radius][cell]
        except KeyError:
            pass
        cell, radius = self._cell(_whole(cell)), _radius(radius)
        known = self._around.get(radius)
        if known is None or known.held > _REMEMBERED:
            known = self._around[radius] = _Around()
        found = known[cell] = self._find_around(cell, radius)
        known.held += len(found)
        return found

    @query
    def at(self, cell: int) -> tuple[int, ...]:
        """The agents in a cell, in order."""
        if here := self._occupants.get(cell):
            return tuple(here)
        if type(cell) is not int or not 0 <= cell < self._size:
            self._cell(_whole(cell))
        return ()

    @query
    def neighbours(self, id: int, radius: int = 1) -> list[int]:
        """The agents in the cells around an agent's own, in order of cell."""
        return self._near(id, radius)

    def _near_one(self, id: int, radius: int) -> list[int]:
        cells = self.around(self._get(id), radius)
        return list(chain.from_iterable(filter(None, map(self._occupants.get, cells))))

    @query
    def has_room(self, cell: int) -> bool:
        return len(self._occupants.get(self._cell(cell), ())) < (self.capacity or np.inf)

    @query
    def random_empty(self, rng: Rng) -> int | None:
        """One of the empty cells, each as likely, or None if there are none."""
        occupants = self._occupants
        if len(occupants) == self.size:
            return None
        for _ in range(_TRIES):
            if (cell := rng.below(self.size)) not in occupants:
                return cell
        empty = self.empty()
        return int(empty[rng.below(len(empty))])

    # A column at a time

    @query
    def counts(self, ids: Ints | None = None) -> Ints:
        """For each cell, how many agents are in it: of all, or of these."""
        self._settle()
        cells = self._values if ids is None else self._get(np.asarray(ids))
        return np.bincount(cells, minlength=self._size)

    @query
    def empty(self) -> Ints:
        """The empty cells, in order."""
        if "empty" not in self._of_columns:
            self._of_columns["empty"] = (self.counts() == 0).nonzero()[0]
        return read_only(self._of_columns["empty"])

    @query
    def total_around(self, cells: Ints, layer: Array, radius: int = 1) -> Array:
        """For each cell, the sum over the cells around it of `layer`, a number for every cell."""
        return loops.total_around(
            *self._stencils_for(radius), self._cells(cells), self._layer(layer)
        )

    @query
    def choose_around(
        self,
        cells: Ints,
        rng: Streams,
        radius: int = 1,
        *,
        prefer: Array | None = None,
        but: Ints | None = None,
    ) -> Ints:
        """For each cell, a random one around it, or else itself: `rng.choice(around or [cell])`.

        `prefer` scores every cell: only the best are drawn from, and never one below 0. `but`
        rules out one cell for each.
        """
        chosen = self._cells(cells)
        scores = nothing() if prefer is None else self._layer(prefer)
        barred = _barred(chosen, rng, but)
        loops.choose_around(*self._stencils_for(radius), chosen, rng, scores, barred)
        return chosen

    @query
    def choose_at(self, cells: Ints, rng: Streams, *, but: Ints | None = None) -> Ints:
        """For each cell, a random agent in it, or -1. `but` rules out one agent for each."""
        chosen = self._cells(cells)
        (starts, order), skips = self._by_cell(), _barred(chosen, rng, but)
        if but is not None:
            places = np.full(len(order) + 1, -1)  # the spare one is for the absent
            places[order] = np.arange(len(order))
            skips = places[self._rows_or_absent(skips)]
        loops.choose_at(starts, self._ids[order], chosen, rng, skips)
        return chosen

    @query
    def neighbour_pairs(self, ids: Ints, radius: int = 1) -> tuple[Ints, Ints]:
        """`neighbours` for many: `others[i]` is a neighbour of agent `ids[rows[i]]`."""
        cells, stencils = self._get(np.asarray(ids)), self._stencils_for(radius)
        starts, order = self._by_cell()
        counts = loops.total_around(*stencils, cells, np.diff(starts))
        others = np.empty(counts.sum(), np.int64)
        loops.gather_around(*stencils, cells, starts, self._ids[order], others)
        return np.arange(len(cells)).repeat(counts), others

    def take(self, cells: Ints, rng: Streams) -> Ints:
        """Remove a random agent from each cell in turn. Gives their ids, and -1 for none."""
        self._of_columns = {}
        taken = self._cells(cells)
        _barred(taken, rng, None)
        starts, order = self._by_cell()
        loops.take(starts, starts[1:].copy(), self._ids[order], taken, rng)
        self.remove(taken)
        return taken

    def scatter(self, ids: Ints, rng: Streams) -> Bools:
        """Put each agent in turn in a random empty cell, which frees its old one for the next.

        Gives those that found one. It is an error if an agent new to the space finds none.
        """
        self._of_columns = {}
        ids, counts = whole_numbers("ids", ids), self.counts()
        _barred(ids, rng, None)
        rows = self._rows_or_absent(ids)
        if np.bincount(rows + 1)[1:].max(initial=0) > 1:
            raise ValueError("scatter was given an agent twice")
        cells = np.append(self._values, -1)[rows]
        moved = np.zeros(len(ids), np.bool_)
        loops.scatter(counts, (counts == 0).nonzero()[0], cells, rng, moved)
        if len(ids) and cells.min() < 0:
            raise ValueError(f"no cell is empty for agent {ids[cells.argmin()]}")
        self._write(ids, cells)
        self._forget()
        return moved

    # Checks and indexes

    def _cell(self, cell: Any) -> int:
        if not 0 <= (number := operator.index(cell)) < self._size:
            raise self._no_cell(cell)
        return number

    def _cells(self, given: Any) -> Ints:
        cells = whole_numbers("cells", given)
        if not all_below(cells, self._size):
            raise self._no_cell(cells[cells.view(np.uint64).argmax()])
        return cells

    def _no_cell(self, cell: object) -> IndexError:
        name = type(self).__name__
        return IndexError(f"the {name} has no cell {cell}; its {self.size:,} are numbered from 0")

    def _layer(self, given: Array) -> Array:
        layer = np.asarray(given)
        if layer.shape != (self.size,):
            raise ValueError(
                f"a layer has a number for each of {self.size} cells, not {layer.shape}"
            )
        return layer.astype(np.float64 if layer.dtype.kind == "f" else np.int64)

    def _fit(self, id: int, value: Any) -> int:
        cell = self._cell(value)
        if self.capacity and not self.has_room(cell) and self._by_id.get(id) != cell:
            raise ValueError(f"cell {cell} is full; check `has_room` first")
        return cell

    def _fit_all(self, ids: Ints, values: Array) -> Ints:
        cells = self._cells(values)
        if self.capacity:
            last = len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1]
            rows = self._rows_or_absent(ids)
            staying = np.delete(self._values, rows[rows >= 0])
            counts = np.bincount(np.concatenate([staying, cells[last]]))
            if counts.max() > self.capacity:
                raise ValueError(
                    f"cell {counts.argmax()} would hold {counts.max()} agents, and has room for "
                    f"{self.capacity}; `batch.claim` settles who gets it"
                )
        return cells

    @functools.cached_property
    def _occupants(self) -> dict[int, list[int]]:
        self._settle()
        occupants: dict[int, list[int]] = {}
        for id, cell in zip(self._ids.tolist(), self._values.tolist(), strict=True):
            if cell in occupants:
                occupants[cell].append(id)
            else:
                occupants[cell] = [id]
        return occupants

    def _changed(self, id: int, old: int | None, new: int | None) -> None:
        if (occupants := vars(self).get("_occupants")) is None:
            return
        if new is not None:
            bisect.insort(occupants.setdefault(new, []), id)
        if old is not None:
            here = occupants[old]
            del here[bisect.bisect_left(here, id)]
            if not here:
                del occupants[old]

    def _forget(self) -> None:
        super()._forget()
        vars(self).pop("_occupants", None)

    def _by_cell(self) -> tuple[Ints, Ints]:
        """Cell c holds the agents in rows `order[starts[c] : starts[c + 1]]`."""
        if "by cell" not in self._of_columns:
            self._settle()
            self._of_columns["by cell"] = group(self._values, self._size)
        return self._of_columns["by cell"]  # type: ignore[no-any-return]

    def _stencils_for(self, radius: int) -> Stencils:
        if radius not in self._stencils:
            self._stencils[radius] = self._make_stencils(_radius(radius))
        return self._stencils[radius]

    def _stencils_like(self, models: list[int], of: Ints, radius: int) -> Stencils:
        """Stencils from the neighbourhoods of some cells, each of which stands for its like."""
        steps, starts = [], [0]
        for cell in models:
            steps.append(np.array(self._find_around(cell, radius), np.int64) - cell)
            starts.append(starts[-1] + len(steps[-1]))
            if starts[-1] * len(models) > MAX_CELLS * max(len(steps), len(models) // 100):
                raise ValueError(f"radius {radius} reaches too many cells for a column query")
        return Stencils(of, np.array(starts, np.int64), np.concatenate([nothing(), *steps]))


def _whole(number: Any) -> Any:
    """A remembered answer for 1 is found under 1.0 too, so a fresh query must take it as well."""
    return int(number) if isinstance(number, (float, np.floating)) and number % 1 == 0 else number


def _radius(radius: Any) -> int:
    if (steps := operator.index(_whole(radius))) < 0:
        raise ValueError("a radius must be 0 or more")
    return steps


def _barred(column: Ints, rng: Streams, but: Ints | None) -> Ints:
    """`but` as a column, which is empty for None. Kernels check no bounds, so this does."""
    barred = nothing() if but is None else whole_numbers("but", but)
    if len(rng) != len(column) or (but is not None and len(barred) != len(column)):
        raise ValueError(
            f"{len(column)} rows need as many generators and exceptions; "
            "pick some generators with `rng[mask]`"
        )
    return barred
