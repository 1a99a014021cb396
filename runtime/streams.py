"""Many generators at once: one per agent, each drawing what it would draw alone."""

from collections.abc import Callable
from typing import Any, overload

import numpy as np

from .arrays import Array, Bools, Floats, Ints, Words
from .hashing import derive_all, word_of
from .jit import Kernel, Lent
from .rng import RECORD, Rng

_ALL = np.empty(0, np.int64)


class _Patience:
    """Loading Numba takes as long as some 100,000 draws do without it, and the bits are the same.

    So a process that draws little, such as a `show`, never loads it.
    """

    draws_left = 50_000

    @classmethod
    def allows(cls, draws: int) -> bool:
        cls.draws_left -= draws
        return cls.draws_left >= 0


def _vectorised(draw: Callable[..., Any], gives: type, *takes: type) -> Callable[..., Array]:
    """The loops draw from the whole column, in `rows` unless that is empty. A row may repeat."""

    def none(streams: Any, rows: Ints, out: Array) -> None:
        for i in range(len(out)):
            out[i] = draw(streams[rows[i] if len(rows) else i])

    def one(streams: Any, rows: Ints, out: Array, a: Array) -> None:
        for i in range(len(out)):
            out[i] = draw(streams[rows[i] if len(rows) else i], a[i])

    def two(streams: Any, rows: Ints, out: Array, a: Array, b: Array) -> None:
        for i in range(len(out)):
            out[i] = draw(streams[rows[i] if len(rows) else i], a[i], b[i])

    loops: list[Callable[..., None]] = [none, one, two]
    loop = loops[len(takes)]
    loop.__qualname__ = f"{draw.__name__}_loop"  # names its file in the kernel cache
    compiled = Kernel(loop)

    def call(streams: "Streams", *args: Any) -> Array:
        out: Array = np.empty(len(streams), gives)
        columns: list[Array] = []
        for arg, dtype in zip(args, takes, strict=True):
            shape = (len(out), np.shape(arg)[-1]) if draw is Rng.weighted else out.shape
            columns.append(np.empty(shape, dtype))
            np.copyto(columns[-1], arg)
        by_hand = not Kernel.in_use and _Patience.allows(len(out))
        rows = _ALL if streams._rows is None else streams._rows
        (loop if by_hand else compiled)(streams._whole or streams, rows, out, *columns)
        return out

    return call


_below = _vectorised(Rng.below, np.int64, np.int64)
_between = _vectorised(Rng.between, np.int64, np.int64, np.int64)
_random = _vectorised(Rng.random, np.float64)
_uniform = _vectorised(Rng.uniform, np.float64, np.float64, np.float64)
_chance = _vectorised(Rng.chance, np.bool_, np.float64)
_weighted = _vectorised(Rng.weighted, np.int64, np.float64)
_normal = _vectorised(Rng.normal, np.float64, np.float64, np.float64)
_exponential = _vectorised(Rng.exponential, np.float64, np.float64)
_gamma = _vectorised(Rng.gamma, np.float64, np.float64, np.float64)
_binomial = _vectorised(Rng.binomial, np.int64, np.int64, np.float64)
_poisson = _vectorised(Rng.poisson, np.int64, np.float64)


class Streams(Lent):
    """A column of generators. A draw gives one value from each; parameters may be columns too.

    `streams[mask]` draws from some alone, and `streams[i]` is one `Rng`, in a kernel as well.
    """

    __slots__ = ("_repeats", "_rows", "_seeds", "_states", "_whole")

    def __init__(self, seeds: Words) -> None:
        self._seeds = seeds
        self._states = seeds.copy()
        self._rows: Ints | None = None
        self._whole: Streams | None = None  # that these were picked from
        self._repeats = False  # whether a row may have been picked twice

    def __len__(self) -> int:
        return len(self._seeds)

    @overload
    def __getitem__(self, which: int) -> Rng: ...
    @overload
    def __getitem__(self, which: Array | slice) -> "Streams": ...
    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, int | np.integer):
            row = which if self._rows is None else self._rows[which]
            return _Member(int(self._seeds[which]), self._states, int(row))
        some = Streams.__new__(Streams)
        some._seeds, some._states = self._seeds[which], self._states
        some._rows = (np.arange(len(self)) if self._rows is None else self._rows)[which]
        some._whole = self._whole or self
        some._repeats = self._repeats or np.asarray(which).dtype.kind in "iu"
        return some

    def split(self, *names: str | int) -> "Streams":
        seeds = self._seeds
        for name in names:
            seeds = derive_all(seeds, word_of(name))
        return Streams(seeds)

    def lend(self) -> Any:
        if self._repeats and len(np.unique(self._rows)) < len(self):  # type: ignore[arg-type]
            raise ValueError(
                "a kernel or a space was given one generator twice, and would draw the same from "
                "both; give a kernel the whole column and the rows, and use `rng[rows[i]]` there"
            )
        return (self._states if self._rows is None else self._states[self._rows]).view(RECORD)

    def reclaim(self, lent: Any) -> None:
        if self._rows is not None:
            self._states[self._rows] = lent["state"]

    def memory(self) -> tuple[object, Any]:
        return self._states, self._rows

    def below(self, n: int | Array) -> Ints:
        return _below(self, n)

    def between(self, low: int | Array, high: int | Array) -> Ints:
        return _between(self, low, high)

    def random(self) -> Floats:
        return _random(self)

    def uniform(self, low: float | Array, high: float | Array) -> Floats:
        return _uniform(self, low, high)

    def chance(self, probability: float | Array) -> Bools:
        return _chance(self, probability)

    def weighted(self, weights: Array) -> Ints:
        """An index for each, from one row of weights for all or from a row for each."""
        return _weighted(self, weights)

    def normal(self, mean: float | Array = 0.0, deviation: float | Array = 1.0) -> Floats:
        return _normal(self, mean, deviation)

    def exponential(self, mean: float | Array = 1.0) -> Floats:
        return _exponential(self, mean)

    def gamma(self, shape: float | Array, scale: float | Array = 1.0) -> Floats:
        return _gamma(self, shape, scale)

    def binomial(self, n: int | Array, probability: float | Array) -> Ints:
        return _binomial(self, n, probability)

    def poisson(self, mean: float | Array) -> Ints:
        return _poisson(self, mean)


class _Member(Rng):
    """One generator of a column, whose state stays in the column."""

    __slots__ = ("_row", "_states")

    def __init__(self, seed: int, states: Words, row: int) -> None:
        self.seed, self._states, self._row = seed, states, row

    def memory(self) -> tuple[object, Any]:
        return self._states, [self._row % len(self._states)]

    @property
    def state(self) -> int:
        return int(self._states[self._row])

    @state.setter
    def state(self, state: int) -> None:
        self._states[self._row] = state
