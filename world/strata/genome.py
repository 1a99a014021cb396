"""Genomes and organs.

A genome is a row of percentages, each of which picks a value between a gene's bounds. It holds no
list of organs, only a priority for each, and the plan follows from those and the prerequisites.
So every row is a valid genome, and neither mutation nor recombination needs a repair step.
"""

import numpy as np

from ...runtime.arrays import Array, Floats
from ...runtime.jit import portable
from ...runtime.streams import Streams

#: Each organ: those that it needs first, the energy that it costs, and its upkeep per tick.
ORGANS: dict[str, tuple[tuple[str, ...], float, float]] = {
    "nose": ((), 0.10, 0.0001),
    "eyes": ((), 0.15, 0.0002),
    "claws": ((), 0.10, 0.0001),
    "pouch": (("claws",), 0.10, 0.0001),
    "hands": (("pouch",), 0.15, 0.0002),
    "probe": (("claws",), 0.10, 0.0001),
    "ear": (("probe",), 0.15, 0.0002),
    "compass": (("eyes", "ear"), 0.25, 0.0003),
}
#: A body's organs are a set of these bits.
BITS = {name: 1 << organ for organ, name in enumerate(ORGANS)}
NOSE, EYES, CLAWS, POUCH, HANDS, PROBE, EAR, COMPASS = BITS.values()
NEEDS = np.array([sum(BITS[name] for name in needs) for needs, _, _ in ORGANS.values()])
COST = np.array([cost for _, cost, _ in ORGANS.values()])


def _over_sets(amounts: list[float]) -> Floats:
    """For each set of organs, the sum of its members' amounts."""
    sums = np.zeros(1)
    for amount in amounts:
        sums = np.concatenate([sums, sums + amount])
    return sums


UPKEEP = _over_sets([upkeep for _, _, upkeep in ORGANS.values()])
GROWN = _over_sets([1.0] * len(ORGANS)) / len(ORGANS)

GENES = {
    "preferred_energy": (0.75, 0.95),
    "preferred_water": (0.7, 0.9),
    "preferred_temperature": (0.45, 0.55),
    "preferred_integrity": (0.9, 1.0),
    "energy_weight": (0.7, 1.3),
    "water_weight": (0.7, 1.3),
    "temperature_weight": (0.2, 0.6),
    "integrity_weight": (0.6, 1.2),
    "sense_precision": (0.5, 1.5),
    "action_precision": (0.5, 1.5),
    "learning_rate": (0.5, 1.5),
    "forgetting_rate": (0.5, 1.5),
    "reserve": (0.55, 0.8),  # energy above it is surplus
    "lifespan": (600.0, 1000.0),
    **{f"{name}_priority": (0.0, 1.0) for name in ORGANS},
}
PREFERRED, WEIGHTS, TEMPERAMENT = slice(0, 4), slice(4, 8), slice(8, 12)
RESERVE, LIFESPAN, PRIORITY = 12, 13, 14
LOW, HIGH = (np.array(bounds) for bounds in zip(*GENES.values(), strict=True))
STEP = (HIGH - LOW) / 100

FOUNDER_SPREAD = 30  # percent either side of the middle
MUTATION_CHANCE, MUTATION = 0.1, 15


def express(genomes: Array) -> Floats:
    """The values of all the genes."""
    values: Floats = LOW + STEP * genomes
    return values


@portable
def gene(genomes: Array, row: int, which: int) -> float:
    value: float = LOW[which] + STEP[which] * genomes[row, which]
    return value


@portable
def next_organ(genomes: Array, row: int, organs: int) -> int:
    """The most wanted of the organs that a body lacks and could grow, or -1 if it has them all."""
    best, highest = -1, -1
    for organ in range(len(NEEDS)):
        priority = int(genomes[row, PRIORITY + organ])
        if not organs >> organ & 1 and organs & NEEDS[organ] == NEEDS[organ] and priority > highest:
            best, highest = organ, priority
    return best


def plan(genome: Array) -> list[str]:
    """The organs in the order in which this genome grows them."""
    names, organs = [], 0
    while (organ := next_organ(genome[np.newaxis], 0, organs)) >= 0:
        names.append(list(ORGANS)[organ])
        organs |= 1 << organ
    return names


def founders(rngs: Streams) -> Array:
    return _varied(np.full((len(rngs), len(GENES)), 50), FOUNDER_SPREAD * _draws(rngs))


def offspring(mothers: Array, fathers: Array, rngs: Streams) -> Array:
    """Each gene comes from either parent, and now and then shifts a little."""
    crossed = np.where(_draws(rngs) < 0, mothers, fathers)
    mutated = np.abs(_draws(rngs)) < MUTATION_CHANCE
    return _varied(crossed, MUTATION * _draws(rngs) * mutated)


def _draws(rngs: Streams) -> Floats:
    """A number in [-1, 1) for each gene of each genome."""
    return 2.0 * np.stack([rngs.random() for _ in GENES], axis=1) - 1.0


def _varied(genomes: Array, shifts: Floats) -> Array:
    varied: Array = np.clip(genomes + shifts.astype(np.int64), 0, 100)
    return varied.astype(np.int8)
