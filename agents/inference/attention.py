"""How a mind turns raw channels into outcomes: which channel to watch for each of its signals.

A model over every channel would take more trials than a short life has. So for each signal the
mind compares the readings from just before it jumped with those from when the same action did
nothing, and watches the one channel that tells them apart best. That channel is the signal's cue.
"""

import numpy as np

from ...runtime.arrays import Array, Floats, Ints
from ...runtime.jit import kernel, portable

#: A signal's change in one tick. The ends are jumps.
CHANGES = ("plunge", "fall", "steady", "rise", "leap")
STIR, JUMP = 0.016, 0.08
#: What the outer channels did: nothing, or some moved, or a cue moved though no signal jumped.
SCENES = ("same", "shifted", "new")
SHIFT = 0.03
#: What a tick with each scene leaves of its boredom with an action that did nothing.
RELIEF = (0.35, 0.35, 0.1)

#: Kept for each signal and channel: the mean reading before a miss and before a jump, and how far
#: readings stray from those means, squared.
MISSED, JUMPED, SCATTER = range(3)
#: Kept for each signal: the cue's channel and the action of the last jump, each -1 until there has
#: been one, and how many misses and jumps stand behind the means.
CUE, CAUSE, MISSES, JUMPS = range(4)

TRIALS = 24  # older ones fade
FLOOR = 0.01  # on the scatter, so that a still channel does not seem decisive


@portable
def _cued(means: Array, cue: int, readings: Array) -> int:
    """1 if the cue reads more as it does before a jump than as it does before a miss."""
    if cue < 0:
        return 0
    value = np.float64(readings[cue])
    return int(
        abs(value - np.float64(means[JUMPED, cue])) < abs(value - np.float64(means[MISSED, cue]))
    )


@portable
def _compare(means: Array, focus: Array, jumped: int, before: Array, outer: Array) -> None:
    """Count one trial, and choose the cue afresh."""
    trials = min(int(focus[MISSES + jumped]) + 1, TRIALS)
    focus[MISSES + jumped] = trials
    both, best = int(focus[MISSES]) + int(focus[JUMPS]), 0.0
    for channel in range(len(before)):
        value, mean = np.float64(before[channel]), np.float64(means[jumped, channel])
        moved = mean + (value - mean) / trials
        scatter = np.float64(means[SCATTER, channel])
        scatter += ((value - mean) * (value - moved) - scatter) / both
        means[jumped, channel], means[SCATTER, channel] = moved, scatter
        gap = moved - np.float64(means[1 - jumped, channel])
        if focus[JUMPS] and outer[channel] and gap * gap > best * (scatter + FLOOR):
            focus[CUE], best = channel, gap * gap / (scatter + FLOOR)


@kernel
def attend(
    now: Array,
    before: Array,
    signals: Ints,
    upward: Array,
    acted: Ints,
    learning: bool,
    means: Array,
    focus: Array,
    boredom: Array,
    states: Floats,
    outcomes: Floats,
) -> None:
    """Fill in the outcomes: each signal's cue, each signal's change, and the scene.

    A trial can change how the last tick's cue should have been read, and then the belief in that
    opening, among `states`, is revised before the model learns from it.
    """
    count = signals.shape[1]
    outer, steps = np.empty(now.shape[1], np.bool_), np.empty(now.shape[1])
    for i in range(len(now)):
        if acted[i] < 0:
            outcomes[i, :] = -1.0
            continue
        for channel in range(len(steps)):
            steps[channel] = np.float64(now[i, channel]) - np.float64(before[i, channel])
            outer[channel] = True
        for k in range(count):
            outer[signals[i, k]] = False
        fresh, jumps, scene = boredom[i, acted[i]] < 0.5, 0, 0
        for channel in range(len(steps)):
            scene |= int(outer[channel] and abs(steps[channel]) > SHIFT)
        for k in range(count):
            step = steps[signals[i, k]] if upward[i, k] else -steps[signals[i, k]]
            level = int(step >= -JUMP) + int(step >= -STIR) + int(step > STIR) + int(step > JUMP)
            jumped, cause, cue = int(abs(step) > JUMP), focus[i, k, CAUSE], int(focus[i, k, CUE])
            jumps += jumped
            scene = 2 if cue >= 0 and abs(steps[cue]) > SHIFT else scene
            cued = _cued(means[i, k], cue, before[i])
            if learning and (jumped or (fresh and (cause < 0 or cause == acted[i]))):
                focus[i, k, CAUSE] = acted[i] if jumped else cause
                _compare(means[i, k], focus[i, k], jumped, before[i], outer)
                cue = int(focus[i, k, CUE])
                if _cued(means[i, k], cue, before[i]) != cued:
                    states[i, 2 * k], states[i, 2 * k + 1] = cued, 1 - cued
            outcomes[i, k], outcomes[i, count + k] = _cued(means[i, k], cue, now[i]), level
        outcomes[i, 2 * count] = scene = 0 if jumps else scene
        for action in range(boredom.shape[1]):
            left = np.float64(boredom[i, action]) * RELIEF[scene]
            boredom[i, action] = left + int(action == acted[i] and scene < 2 and not jumps)
