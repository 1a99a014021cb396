"""What the land does by itself. No region reads another's cells or draws from its generator."""

import numpy as np

from ...runtime.arrays import Array, Bools
from ...runtime.jit import kernel, portable
from ...runtime.streams import Streams
from .land import (
    CAVITY,
    DENSITY,
    EVAPORATION,
    GRAVITY,
    HARDNESS,
    HEAT,
    NUTRIENT,
    REGROWTH,
    SEASONS,
    SHELTER,
    STRAIN,
    TOXIN,
    WATER,
)

# The fields are float32 throughout. A bare float among them would make Numba compute in float64
# where NumPy stays in float32, so every constant that `flow` uses is typed.
ZERO, ONE, FOUR, PERCENT = np.array([0, 1, 4, 0.01], np.float32)
TRACE = np.float32(1e-6)  # less counts as none, which also keeps slow subnormals out
SEEPAGE, WARMING, COOLING = np.array([0.05, 0.05, 0.003], np.float32)
DRY_GROWTH, BLIGHT = np.array([0.8, 0.001], np.float32)
FERMENTING, DECAY = np.array([0.04, 0.03], np.float32)

YEAR_TICKS = 400
SETTLE_TICKS = 8  # how often the ground settles and showers fall
SHOWER_CHANCE, SHOWER = 0.002, 0.4
SEEP_CHANCE, SEEP = 0.02, 4  # wet ground is hollowed out
CREEP = 0.04


def season(tick: int) -> float:
    """From 0 up to 1 at midsummer, down to -1 at midwinter, and back."""
    return abs((tick - YEAR_TICKS // 4) % YEAR_TICKS * 4 / YEAR_TICKS - 2) - 1


@portable
def _bounded(level: np.float32) -> np.float32:
    return ZERO if level < TRACE else ONE if level > ONE else level


@portable
def _diffuse(level: Array, rate: np.float32, w: int, out: Array) -> None:
    """Exchange with the four neighbours. At an edge a cell is its own neighbour: nothing leaks."""
    size = len(level)
    for start in range(0, size, w):
        row, to = level[start : start + w], out[start : start + w]
        above, below = level[max(start - w, 0) :], level[min(start + w, size - w) :]
        for x in range(w):
            around = (above[x] + below[x]) + (row[max(x - 1, 0)] + row[min(x + 1, w - 1)])
            to[x] = row[x] + rate * (around - FOUR * row[x])


@kernel
def flow(
    fields: Array, sources: Array, constants: Array, w: int, dt: np.float32, summer: np.float32
) -> None:
    """Let the fields diffuse and then react, for `dt` of a tick."""
    size = fields.shape[1] // len(constants)
    spread = np.empty((4, size), np.float32)
    for region in range(len(constants)):
        first, last = region * size, (region + 1) * size
        for field in range(4):
            _diffuse(fields[field, first:last], dt * constants[region, field], w, spread[field])
        regrowth, evaporation = constants[region, REGROWTH], constants[region, EVAPORATION]
        swing = summer * constants[region, SEASONS]
        food, water, heat, toxin = spread[NUTRIENT], spread[WATER], spread[HEAT], spread[TOXIN]

        # A loop for each field, so that the compiler can vectorise them.
        to, source = fields[NUTRIENT, first:last], sources[NUTRIENT, first:last]
        for i in range(size):
            growth = (
                regrowth * (DRY_GROWTH + water[i]) * (PERCENT * np.float32(source[i]) - food[i])
            )
            to[i] = _bounded(food[i] + dt * (growth - BLIGHT * toxin[i] * food[i]))
        to, source = fields[WATER, first:last], sources[WATER, first:last]
        for i in range(size):
            seepage = SEEPAGE * (PERCENT * np.float32(source[i]) - water[i])
            to[i] = _bounded(water[i] + dt * (seepage - evaporation * heat[i] * water[i]))
        to, source = fields[HEAT, first:last], sources[HEAT, first:last]
        for i in range(size):
            warming = WARMING * (PERCENT * np.float32(source[i]) + swing - heat[i])
            to[i] = _bounded(heat[i] + dt * (warming - COOLING * water[i]))
        to, source = fields[TOXIN, first:last], sources[TOXIN, first:last]
        for i in range(size):
            brewed = FERMENTING * PERCENT * np.float32(source[i]) * food[i]
            to[i] = _bounded(toxin[i] + dt * (brewed - DECAY * (ONE + water[i]) * toxin[i]))


@kernel
def settle(
    fields: Array, ground: Array, materials: Array, constants: Array, rngs: Streams, fallen: Bools
) -> None:
    """Showers fall, shelters wear, and cavities grow and strain. Marks those that fall in."""
    size = len(ground) // len(constants)
    for region in range(len(constants)):
        rng, gravity = rngs[region], np.float64(constants[region, GRAVITY])
        for cell in range(region * size, (region + 1) * size):
            luck, water = rng.random(), np.float64(fields[WATER, cell])
            cavity, strain = int(ground[cell, CAVITY]), int(ground[cell, STRAIN])
            shelter = max(int(ground[cell, SHELTER]) - 1, 0)
            if luck < SHOWER_CHANCE:
                fields[WATER, cell] = min(water + SHOWER, 1.0)
            if 1.0 - luck < SEEP_CHANCE * water:
                cavity = min(cavity + SEEP, 100)
            if cavity:
                weight, strength = 0.0, 1.0
                for material in range(len(DENSITY)):
                    weight += DENSITY[material] * materials[cell, material]
                    strength += HARDNESS[material] * materials[cell, material]
                strain += int(CREEP * gravity * cavity * weight / strength)
            if strain >= 100:
                fallen[cell] = True
                cavity = strain = shelter = 0
            ground[cell, CAVITY], ground[cell, STRAIN] = cavity, strain
            ground[cell, SHELTER] = shelter
