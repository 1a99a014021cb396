"""What a mind wants just now. Preferences follow need: a change in a signal is worth what it takes
off the cost of that signal's shortfall."""

import numpy as np

from ...runtime.arrays import Array, Floats, Ints
from ...runtime.jit import kernel, portable

#: What each change is taken to be worth, as a distance along the signal.
SIZES = (-0.16, -0.1, 0.0, 0.03, 0.25)
URGENCY = 1.5  # how much faster than its size a shortfall's cost grows
STORE = 0.62  # a signal that is wanted above this is a store, of which more is no harm
CONTENT = 0.28  # keeps preferences mild when nothing is needed
#: What an opening is worth, and each scene while there is none, as shares of a needed leap.
PROMISE = 0.32
WANDERLUST = (0.0, 0.055, 0.11)


@portable
def _cost(level: float, goal: float, change: float) -> float:
    off = max(goal - min(level, goal) - change, 0.0) if goal > STORE else abs(goal - level - change)
    return off * (1.0 + URGENCY * off)


@kernel
def prefer(
    readings: Array,
    signals: Ints,
    upward: Array,
    preferred: Floats,
    weights: Floats,
    closed: Floats,
    strength: float,
    openings: Floats,
    changes: Floats,
    scenes: Floats,
) -> None:
    """Fill in the log preferences: for each signal's opening and change, and for the scene."""
    needs = np.empty(signals.shape[1])
    for i in range(len(signals)):
        most = sought = 0.0
        for k in range(len(needs)):
            level, goal = np.float64(readings[i, signals[i, k]]), preferred[i, k]
            if not upward[i, k]:
                level, goal = 1.0 - level, 1.0 - goal
            as_it_is = _cost(level, goal, 0.0) * weights[i, k]
            for change, size in enumerate(SIZES):
                changes[k, i, change] = as_it_is - _cost(level, goal, size) * weights[i, k]
            needs[k] = max(changes[k, i, -1], 0.0)
            most, sought = max(most, needs[k]), max(sought, needs[k] * closed[i, k])
        scale = strength / (most + CONTENT)
        for k in range(len(needs)):
            openings[k, i, 0], openings[k, i, 1] = 0.0, scale * PROMISE * needs[k]
            for change in range(len(SIZES)):
                changes[k, i, change] *= scale
        for scene, lure in enumerate(WANDERLUST):
            scenes[i, scene] = scale * sought * lure
