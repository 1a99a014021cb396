"""Tensors with named axes, whose arithmetic is written down for `kernels.execute` to do later.

An axis that a tensor lacks costs it nothing. So a table that all agents share is worked on once,
and a belief that no action reaches is predicted once for all policies.
"""

import dataclasses
import enum
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from . import kernels


class Port(enum.IntEnum):
    """The arrays that a program reads and writes. The last two have one row, for all agents."""

    GIVEN = 0
    STATES = 1
    COUNTS = 2
    RESULT = 3
    MODEL = 4
    LITERALS = 5


class Axis(NamedTuple):
    name: str
    size: int


Axes = tuple[Axis, ...]


def size_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


@dataclasses.dataclass(eq=False)
class Buffer:
    size: int
    shared: bool


class Tensor(NamedTuple):
    """Row-major, with the agents' axis last if it has one."""

    buffer: Buffer
    axes: Axes
    version: int = 0

    def stride(self, axis: Axis | None) -> int:
        return size_of(self.axes[self.axes.index(axis) + 1 :]) if axis in self.axes else 0

    def renamed(self, old: Sequence[Axis], *new: Axis) -> "Tensor":
        """The same numbers, with neighbouring axes renamed, joined or split."""
        at = self.axes.index(old[0])
        assert self.axes[at : at + len(old)] == tuple(old) and size_of(old) == size_of(new)
        return self._replace(axes=self.axes[:at] + new + self.axes[at + len(old) :])


class Step(NamedTuple):
    code: int
    out: Tensor | None
    x: Tensor | None = None
    y: Tensor | None = None
    along: Axis | None = None  # the axis of the terms
    option: int = 0
    column: int = 0  # in a port


class Tape:
    """The steps so far, for `lanes` agents at a time. A repeated product or function is reused."""

    def __init__(self, lanes: int) -> None:
        self.agents = Axis("agent", lanes)
        self.steps: list[Step] = []
        self.literals: list[float] = []
        self._known: dict[object, Tensor] = {}

    def for_one(self, x: Tensor) -> Axes:
        """Its axes, less the agents'."""
        return tuple(axis for axis in x.axes if axis != self.agents)

    def literal(self, values: float | Array, *axes: Axis) -> Tensor:
        flat = np.ravel(values).astype(np.float64)
        key = (flat.tobytes(), axes)
        if key not in self._known:
            self._known[key] = self.load(Port.LITERALS, len(self.literals), axes)
            self.literals += flat.tolist()
        return self._known[key]

    def load(self, port: Port, column: int, axes: Axes = ()) -> Tensor:
        out = self._new(axes if port >= Port.MODEL else (*axes, self.agents))
        self.steps.append(Step(kernels.LOAD, out, option=port, column=column))
        return out

    def store(self, port: Port, column: int, x: Tensor, index: Tensor | None = None) -> None:
        """Write x to each agent's row, `index` times its own length past `column`."""
        x = self.arranged(x, [*self.for_one(x), self.agents])
        y = index or self.literal(0)
        self.steps.append(Step(kernels.STORE, None, x, y, option=port, column=column))

    def dot(
        self,
        x: Tensor,
        y: Tensor | float,
        over: Axis | None = None,
        axes: Sequence[Axis] | None = None,
    ) -> Tensor:
        """x * y, summed over one axis if given. Unless told, x's axes come first in the result."""
        y = y if isinstance(y, Tensor) else self.literal(y)
        kept = self._union([x, y], over) if axes is None else tuple(axes)
        return self._once(kernels.DOT, kept, x, y, over)

    def sum(self, x: Tensor, over: Axis) -> Tensor:
        return self.dot(x, 1.0, over)

    def arranged(self, x: Tensor, axes: Sequence[Axis]) -> Tensor:
        """x transposed, and repeated along any axes that it lacks."""
        return x if x.axes == tuple(axes) else self.dot(x, 1.0, axes=axes)

    def add(
        self, terms: Sequence[tuple[Tensor, Tensor | float]], axes: Sequence[Axis] | None = None
    ) -> Tensor:
        """The sum of some products, first to last."""
        pairs = [(x, y if isinstance(y, Tensor) else self.literal(y)) for x, y in terms]
        kept = self._union([t for pair in pairs for t in pair]) if axes is None else tuple(axes)
        if len(terms) == 1 and terms[0][1] == 1.0:
            return self.arranged(terms[0][0], kept)
        out = self._new(kept)
        for i, (x, y) in enumerate(pairs):
            self.steps.append(Step(kernels.DOT, out, x, y, option=i > 0))
        return out

    def complement(self, x: Tensor) -> Tensor:
        """1 - x."""
        return self.add([(x, -1.0), (self.literal(1), 1.0)])

    def each(self, function: int, x: Tensor) -> Tensor:
        return self._once(function, x.axes, x)

    def softmax(self, x: Tensor) -> Tensor:
        """Over its first axis."""
        return self._once(kernels.SOFTMAX, x.axes, x, None, x.axes[0])

    def take(self, x: Tensor, along: Axis, index: Tensor) -> Tensor:
        """x at an index, whose own axes stand where that axis stood. -1 reads as 0."""
        at = x.axes.index(along)
        own = tuple(axis for axis in index.axes if axis not in x.axes)
        kept = self._union([x._replace(axes=x.axes[:at] + own + x.axes[at:])], along)
        return self._once(kernels.TAKE, kept, x, index, along)

    def put(self, table: Tensor, along: Axis, index: Tensor, x: Tensor) -> Tensor:
        """The table with x at that index. The old table is gone."""
        self.steps.append(Step(kernels.PUT, table, x, index, along))
        return table._replace(version=table.version + 1)

    def best(self, x: Tensor, along: Axis, places: Axis) -> Tensor:
        """The indices of the largest along an axis, as many as there are places."""
        out = self._new((places, *self._union([x], along)))
        self.steps.append(Step(kernels.RANK, out, x, None, along, places.size))
        return out

    def draw(self, shares: Tensor, along: Axis, uniform: Tensor) -> Tensor:
        return self._once(
            kernels.DRAW, self._union([shares, uniform], along), shares, uniform, along
        )

    def _union(self, tensors: Sequence[Tensor], without: Axis | None = None) -> Axes:
        axes = dict.fromkeys(axis for t in tensors for axis in t.axes if axis != without)
        return tuple(sorted(axes, key=lambda axis: axis == self.agents))

    def _new(self, axes: Axes) -> Tensor:
        return Tensor(Buffer(size_of(axes), self.agents not in axes), axes)

    def _once(
        self, code: int, axes: Axes, x: Tensor, y: Tensor | None = None, along: Axis | None = None
    ) -> Tensor:
        key = (code, axes, x, y, along)
        if key not in self._known:
            self._known[key] = self._new(axes)
            self.steps.append(Step(code, self._known[key], x, y, along))
        return self._known[key]
