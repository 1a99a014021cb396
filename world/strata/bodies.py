"""Bodies: their columns, what living costs them, and how they grow."""

from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...runtime.arrays import Array, Bools, Floats, Ints, ordinals
from ...runtime.jit import kernel, portable
from .genome import COST, GENES, LIFESPAN, RESERVE, UPKEEP, gene, next_organ
from .land import HEAT, SHELTER, TOXIN

#: The vitals, each in [0, 1]. A fifth column is the energy put into the next organ so far.
VITALS = ("energy", "water", "temperature", "integrity")
ENERGY, HYDRATION, TEMPERATURE, INTEGRITY, BUD = range(5)
#: Whole numbers. LOAD is a material's class plus 1, or 0. WOUND is the cause of the latest harm.
CELL, FACING, ORGAN_SET, LOAD, AGE, NEXT_BROOD, WOUND = range(7)

CAUSES = ("", "starvation", "thirst", "old age", "poison", "cold", "heat", "collapse")
LIVING, STARVATION, THIRST, OLD_AGE, POISON, COLD, HOT, COLLAPSE = range(8)

FOUNDER_VITALS = (0.7, 0.7, 0.5, 1.0, 0.0)
BASAL_ENERGY, BASAL_WATER = 0.0035, 0.005
LONGEVITY_COST = 1e-6  # energy a tick, for each tick of lifespan
CONDUCTION = 0.04
SHIVERING, SWEATING = 0.008, 0.008  # for each unit of temperature below or above the middle
TOLERANCE, EXPOSURE = 0.25, 0.1
FUMES, FUMES_ABOVE = 0.01, 0.3
HEALING, HEALING_ENERGY = 0.003, 0.3
COLLAPSE_HARM = 0.5

GROWTH = 0.05  # the most that one round of development spends
ADULT_AGE, BROOD_TICKS = 260, 100
WELL_FED, DOWRY = 0.7, 0.4  # what a parent needs of energy, water and integrity; what it gives
CELLS_PER_BODY = 4  # a region that is fuller has no births


class Bodies(msgspec.Struct):
    """A row for each living agent, in order of id."""

    ids: Ints
    vitals: Floats
    marks: NDArray[np.int32]
    genomes: NDArray[np.int8]

    @classmethod
    def blank(cls, ids: Ints) -> Self:
        count = len(ids)
        marks = np.zeros((count, WOUND + 1), np.int32)
        marks[:, NEXT_BROOD] = ADULT_AGE
        vitals = np.tile(FOUNDER_VITALS, (count, 1))
        return cls(ids, vitals, marks, np.zeros((count, len(GENES)), np.int8))

    def rows(self, ids: Ints) -> Ints:
        """Where these living agents stand. A table beats a search, since ids lie close together."""
        if not len(ids):
            return ids
        first = self.ids[0]
        table = np.empty(self.ids[-1] - first + 1, np.int64)
        table[self.ids - first] = np.arange(len(self.ids))
        rows: Ints = table[ids - first]
        return rows

    def add(self, more: Self) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, np.concatenate([getattr(self, name), getattr(more, name)]))

    def remove(self, rows: Ints) -> None:
        keep = np.delete(np.arange(len(self.ids)), rows)
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name).take(keep, axis=0))

    def regions(self, region_cells: int) -> Ints:
        return self.marks[:, CELL].astype(np.int64) // region_cells

    def hurt(self, which: Bools, amount: float, cause: int) -> None:
        self.vitals[which, INTEGRITY] = np.maximum(self.vitals[which, INTEGRITY] - amount, 0.0)
        self.marks[which, WOUND] = cause

    def ready_to_breed(self, region_cells: int) -> Ints:
        """The rows of the well-fed adults that their regions have room for, eldest first."""
        vitals, marks = self.vitals, self.marks
        least = np.minimum(
            np.minimum(vitals[:, ENERGY], vitals[:, HYDRATION]), vitals[:, INTEGRITY]
        )
        rows = ((least >= WELL_FED) & (marks[:, AGE] >= marks[:, NEXT_BROOD])).nonzero()[0]
        regions = self.regions(region_cells)
        rows = rows[regions[rows].argsort(kind="stable")]
        room = max(region_cells // CELLS_PER_BODY, 2) - np.bincount(regions)
        return np.sort(rows[ordinals(regions[rows]) < room[regions[rows]]])

    def mates(self, rows: Ints, luck: Floats, region_cells: int) -> Ints:
        """For each of these, another adult of its region, or itself if there is none."""
        regions = self.regions(region_cells)
        adult = self.marks[:, AGE] >= ADULT_AGE
        adult[rows] = True
        pool = adult.nonzero()[0]
        keys = np.sort(regions[pool] << 32 | pool)
        home = regions[rows] << 32
        first, own, end = (keys.searchsorted(key) for key in (home, home | rows, home + (1 << 32)))
        count = end - first
        chosen = first + (own - first + 1 + (luck * (count - 1)).astype(np.int64)) % count
        mates: Ints = keys[chosen] & 0xFFFF_FFFF
        return mates


@portable
def unit(level: float) -> float:
    return min(max(level, 0.0), 1.0)


@kernel
def metabolise(
    vitals: Floats, marks: Array, genomes: Array, fields: Array, ground: Array, fates: Ints
) -> None:
    """Age every body by a tick. Its fate is LIVING, or the cause of its death."""
    for row in range(len(vitals)):
        cell, lifespan = marks[row, CELL], gene(genomes, row, LIFESPAN)
        temperature, integrity = vitals[row, TEMPERATURE], vitals[row, INTEGRITY]
        bare = 1.0 - 0.01 * np.float64(ground[cell, SHELTER])
        temperature += CONDUCTION * bare * (np.float64(fields[HEAT, cell]) - temperature)
        temperature += CONDUCTION * (1.0 - bare) * (0.5 - temperature)
        fever = temperature - 0.5
        burned = BASAL_ENERGY + LONGEVITY_COST * lifespan + UPKEEP[marks[row, ORGAN_SET]]
        energy = vitals[row, ENERGY] - (burned + SHIVERING * max(-fever, 0.0))
        water = vitals[row, HYDRATION] - (BASAL_WATER + SWEATING * max(fever, 0.0))

        fumes = np.float64(fields[TOXIN, cell])
        if abs(fever) > TOLERANCE:
            integrity -= EXPOSURE * (abs(fever) - TOLERANCE)
            marks[row, WOUND] = HOT if fever > 0.0 else COLD
        elif integrity > 0.0 and energy > HEALING_ENERGY:
            integrity += HEALING
        if fumes > FUMES_ABOVE and integrity > 0.0:
            integrity -= FUMES * fumes
            marks[row, WOUND] = POISON

        marks[row, AGE] += 1
        vitals[row, ENERGY], vitals[row, HYDRATION] = unit(energy), unit(water)
        vitals[row, TEMPERATURE], vitals[row, INTEGRITY] = unit(temperature), unit(integrity)
        if integrity <= 0.0:
            fates[row] = marks[row, WOUND]
        elif energy <= 0.0:
            fates[row] = STARVATION
        elif water <= 0.0:
            fates[row] = THIRST
        else:
            fates[row] = OLD_AGE if marks[row, AGE] >= lifespan else LIVING


@kernel
def grow(vitals: Floats, marks: Array, genomes: Array) -> None:
    """Spend each body's surplus on the next organ in its plan."""
    for row in range(len(vitals)):
        surplus = vitals[row, ENERGY] - gene(genomes, row, RESERVE)
        organ = next_organ(genomes, row, int(marks[row, ORGAN_SET])) if surplus > 0.0 else -1
        if organ >= 0:
            owed = COST[organ] - vitals[row, BUD]
            spent = min(min(surplus, GROWTH), owed)
            vitals[row, ENERGY] -= spent
            vitals[row, BUD] += spent
            if spent == owed:
                marks[row, ORGAN_SET] |= 1 << organ
                vitals[row, BUD] = 0.0
