"""The compiled loops behind the column queries on cells. Their callers check all bounds.

A loop that is given `cells` and generators leaves its answers in `cells`.
"""

import numpy as np

from ..arrays import Array, Bools, Ints
from ..jit import kernel
from ..streams import Streams


@kernel
def total_around(of: Ints, starts: Ints, steps: Ints, cells: Ints, layer: Array) -> Array:
    totals = np.zeros(len(cells), layer.dtype)
    for i, cell in enumerate(cells):
        total = totals[i]
        for k in range(np.uint64(starts[of[cell]]), np.uint64(starts[of[cell] + 1])):
            total += layer[np.uint64(cell + steps[k])]  # unsigned, so no test for a negative
        totals[i] = total
    return totals


@kernel
def gather_around(
    of: Ints, starts: Ints, steps: Ints, cells: Ints, firsts: Ints, ids: Ints, out: Ints
) -> None:
    count = 0
    for cell in cells:
        for k in range(starts[of[cell]], starts[of[cell] + 1]):
            for place in range(firsts[cell + steps[k]], firsts[cell + steps[k] + 1]):
                out[count] = ids[place]
                count += 1


@kernel
def choose_around(
    of: Ints, starts: Ints, steps: Ints, cells: Ints, rng: Streams, scores: Array, barred: Ints
) -> None:
    options = np.empty(len(steps) + 1, np.int64)
    for i in range(len(cells)):
        cell, best, count = cells[i], 0.0, 0
        first, end = starts[of[cell]], starts[of[cell] + 1]
        bar = barred[i] if len(barred) else -1
        if len(scores) == 0 and bar < 0 and end > first:
            cells[i] = cell + steps[first + rng[i].below(end - first)]
            continue
        for k in range(first, end):
            options[count] = other = cell + steps[k]
            score = -1.0 if other == bar else float(scores[other]) if len(scores) else 0.0
            if score > best:
                options[0], best, count = other, score, 0
            count += score == best
        options[count] = cell
        cells[i] = options[rng[i].below(max(count, 1))]


@kernel
def choose_at(starts: Ints, ids: Ints, cells: Ints, rng: Streams, skips: Ints) -> None:
    """`skips` has a place in `ids` for each to pass over, which may be in another cell."""
    # Those with a choice are listed first, since a branch on it would be mispredicted.
    choosers, count = np.empty((len(cells) + 1, 4), np.int64), 0
    for i in range(len(cells)):
        first, end = starts[cells[i]], starts[cells[i] + 1]
        skip = skips[i] if len(skips) and first <= skips[i] < end else end
        options = end - first - (skip < end)
        choosers[count, 0], choosers[count, 1] = i, first
        choosers[count, 2], choosers[count, 3] = options, skip
        cells[i], count = -1, count + (options > 0)
    for k in range(count):
        i, first, options, skip = choosers[k, 0], choosers[k, 1], choosers[k, 2], choosers[k, 3]
        place = first + rng[i].below(options)
        cells[i] = ids[place + (place >= skip)]


@kernel
def take(starts: Ints, ends: Ints, ids: Ints, cells: Ints, rng: Streams) -> None:
    for i in range(len(cells)):
        cell = cells[i]
        cells[i] = -1
        if ends[cell] > starts[cell]:
            place = starts[cell] + rng[i].below(ends[cell] - starts[cell])
            ends[cell] -= 1
            cells[i], ids[place] = ids[place], ids[ends[cell]]


@kernel
def scatter(counts: Ints, empty: Ints, cells: Ints, rng: Streams, moved: Bools) -> None:
    left = len(empty)
    for i in range(len(cells)):
        if left:
            old, place = cells[i], rng[i].below(left)
            cells[i], moved[i] = empty[place], True
            if old >= 0:
                counts[old] -= 1
            if old >= 0 and counts[old] == 0:
                empty[place] = old
            else:
                left -= 1
                empty[place] = empty[left]
