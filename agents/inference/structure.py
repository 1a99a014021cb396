"""A model's shape without its numbers, and the checks that refuse a malformed model."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...runtime.arrays import Floats
from ...traces.errors import UsageError

MAX_POLICIES = 1_000_000  # that are weighed at once
MAX_DEPTH = 32
MAX_BEAM = 1000
MAX_ITERATIONS = 256
LARGEST = 1e30  # of any count, preference or precision; the smallest count is its inverse
_TOLERANCE = 1e-4  # on a sum of probabilities, as arrays often come in 32 bits

Indices = tuple[int, ...]


class Table(NamedTuple):
    """One array of A or of B."""

    outcomes: int
    factors: Indices
    controls: Indices
    learned: bool


class Structure(NamedTuple):
    """All that decides which steps a model takes. Models that share it share their programs."""

    A: tuple[Table, ...]
    B: tuple[Table, ...]
    controls: Indices  # how many actions each has
    timed: tuple[bool, ...]  # whether each C has a row for each step
    habits: int  # the length of E, or 0
    depth: int
    beam: int | None
    iterations: int
    terms: tuple[bool, bool, bool]  # utility, state gain, parameter gain
    forgets: bool

    def shape(self, table: Table) -> Indices:
        """As pymdp has it."""
        states = [self.B[f].outcomes for f in table.factors]
        return (table.outcomes, *states, *(self.controls[c] for c in table.controls))


def _floats(name: str, given: Any) -> Floats:
    try:
        return np.array(given, np.float64, order="C")
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be a rectangular array of numbers") from None


def numbers(name: str, given: Any, low: float = 0.0, high: float = LARGEST) -> Floats:
    """A private, read-only copy."""
    array = _floats(name, given)
    if not array.size:
        raise UsageError(f"{name} is empty: its shape is {array.shape}")
    if not (array.min() >= low and array.max() <= high):
        at = np.argwhere(~((array >= low) & (array <= high)))[0].tolist()
        raise UsageError(
            f"{name}{at or ''} is {array[tuple(at)]}, but must be from {low:g} to {high:g}"
        )
    array.flags.writeable = False
    return array


def _range(setting: str) -> tuple[float, float]:
    return -LARGEST if setting.startswith("C") else 0.0, 1.0 if setting == "forgetting" else LARGEST


def setting(name: str, given: Any) -> Floats:
    return numbers(name, given, *_range(name))


def side_by_side(settings: Sequence[tuple[str, Any, Indices]], rows: Indices) -> Floats:
    """Named values of some shape, each for all agents or for each, as one table.

    A mind passes a dozen at every tick, so they are checked one by one only to name a bad one.
    """
    columns, low, high = _columns(tuple((name, shape) for name, _, shape in settings))
    table = np.empty((*rows, len(low)))
    for (name, given, shape), column in zip(settings, columns, strict=True):
        array = _floats(name, given)
        if array.shape not in (shape, (*rows, *shape)):
            raise UsageError(f"{name} has shape {array.shape}, not {(*rows, *shape)}")
        table[..., column] = array.reshape(-1, math.prod(shape))
    if not ((low <= table) & (table <= high)).all():
        for name, given, _ in settings:
            setting(name, given)
    return table


@functools.lru_cache(maxsize=32)
def _columns(shapes: tuple[tuple[str, Indices], ...]) -> tuple[list[slice], Floats, Floats]:
    """Where each setting stands in a row, and the least and the most for each place."""
    sizes = [math.prod(shape) for _, shape in shapes]
    low, high = np.repeat([_range(name) for name, _ in shapes], sizes, axis=0).T.copy()
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return list(itertools.starmap(slice, ends)), low, high


def listed(name: str, given: Any, count: int | None, each: str) -> Sequence[Any]:
    if not (isinstance(given, list | tuple) or getattr(given, "dtype", None) == "O"):
        raise UsageError(f"{name} must be a list with an entry for each {each}")
    if len(given) != count and (count is not None or not len(given)):
        raise UsageError(
            f"{name} has {len(given)} entries, but needs {count or 'some'}: one for each {each}"
        )
    return list(given)


def indices(name: str, given: Any, below: int, each: str) -> Indices:
    whole = isinstance(given, list | tuple | range | np.ndarray) and all(
        isinstance(i, int | np.integer) and 0 <= i < below for i in given
    )
    if not whole or len(set(given)) < len(given):
        raise UsageError(f"{name} is {given}, but must list different {each}s, 0 to {below - 1}")
    return tuple(map(int, given))


def whole(name: str, value: Any, most: int) -> int:
    if not (isinstance(value, int | np.integer) and 1 <= value <= most):
        raise UsageError(f"{name} is {value!r}, but must be a whole number from 1 to {most:,}")
    return int(value)


def check_shape(name: str, array: Floats, axes: Sequence[tuple[int | None, str]]) -> None:
    """Each axis is a size, or None for any, and what it stands for."""
    shape = "(" + ", ".join(meaning if size is None else str(size) for size, meaning in axes) + ")"
    if array.ndim != len(axes):
        raise UsageError(
            f"{name} has shape {array.shape}, but needs {len(axes)} axes, with shape {shape}: "
            + "; ".join(meaning for _, meaning in axes)
        )
    for axis, (size, meaning) in enumerate(axes):
        if size not in (None, array.shape[axis]):
            raise UsageError(
                f"axis {axis} of {name} is for {meaning}, so the shape must be {shape}, "
                f"not {array.shape}"
            )


def _totals(array: Floats) -> Floats:
    totals: Floats = np.add.accumulate(array)[-1]  # unlike a sum, it has only one order
    return totals


def _column(name: str, wrong: Any) -> tuple[str, Indices]:
    at = tuple(np.argwhere(wrong)[0].tolist())
    return f"{name}[{', '.join([':', *map(str, at)])}]", at


def check_probabilities(name: str, array: Floats) -> None:
    totals = _totals(array)
    if (wrong := abs(totals - 1.0) > _TOLERANCE).any():
        column, at = _column(name, wrong)
        raise UsageError(f"{name} must sum to 1 along axis 0, but {column} sums to {totals[at]:g}")


def mean_of(name: str, counts: Floats, stated: Floats | None) -> Floats:
    """The probabilities that some counts stand for, which any that are stated must agree with."""
    totals = _totals(counts)
    if (wrong := totals < 1 / LARGEST).any():
        raise UsageError(
            f"{_column('p' + name, wrong)[0]} has no counts, so no outcome is possible"
        )
    mean = counts / totals
    if stated is None:
        return numbers(name, mean)
    check_shape(f"p{name}", counts, [(n, f"the same as in {name}") for n in stated.shape])
    if (off := (abs(mean - stated) > _TOLERANCE).any(axis=0)).any():
        raise UsageError(
            f"{_column(name, off)[0]} is not in proportion to its counts in p{name}; "
            f"scale {name} to make the counts, or give None for {name}"
        )
    return stated


def check_policies(actions: int, depth: int, beam: int | None) -> None:
    every = math.prod([actions] * depth)
    weighed = every if beam is None else min(every, beam * actions * actions)
    if weighed > MAX_POLICIES or every > 1 << 53:
        raise UsageError(
            f"{actions} actions to depth {depth} make {every:,} policies, which is too many "
            f"({MAX_POLICIES:,} can be weighed at once, out of 2^53); lower `policy_len` or set a "
            "narrow `beam`"
        )
