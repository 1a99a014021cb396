"""What a body senses, and the wiring that hides which number is which."""

from typing import Self

import msgspec
import numpy as np

from ...runtime.arrays import Array, Bools, Floats, Ints
from ...runtime.channels import Endowment, Legend, disguise
from ...runtime.jit import kernel
from ...runtime.rng import Rng
from .actions import ACTIONS
from .bodies import (
    AGE,
    CELL,
    ENERGY,
    FACING,
    HYDRATION,
    INTEGRITY,
    LOAD,
    ORGAN_SET,
    TEMPERATURE,
    VITALS,
)
from .genome import (
    COMPASS,
    EAR,
    EYES,
    GROWN,
    HIGH,
    LIFESPAN,
    NOSE,
    PREFERRED,
    PROBE,
    TEMPERAMENT,
    WEIGHTS,
    express,
)
from .land import (
    CAVITY,
    CLOSED,
    HARDNESS,
    HEAT,
    NUTRIENT,
    SHELTER,
    SPOIL,
    STRAIN,
    TOXIN,
    WATER,
    softest,
)

CHANNELS = (
    *VITALS,
    *("age", "growth", "load", "company", "spoil", "shelter", "food here", "water here"),
    *("blocked", "food ahead", "water ahead", "heat ahead"),
    *("toxin here", "toxin ahead", "food left", "food right"),
    *("material", "cavity", "strain", "border"),
)
YEARS, GROWTH, LADEN, COMPANY, SPOIL_HERE, SHELTER_HERE, FOOD_HERE, WATER_HERE = range(4, 12)
WALL, FOOD_AHEAD, WATER_AHEAD, HEAT_AHEAD = range(12, 16)
TOXIN_HERE, TOXIN_AHEAD, FOOD_LEFT, FOOD_RIGHT = range(16, 20)
MATERIAL, CAVITY_HERE, STRAIN_HERE, BORDER = range(20, 24)

CROWD = 4  # this many others fill the channel
MAX_WARP = 2.0


class Wiring(msgspec.Struct):
    """By number: what each channel and action means, and each channel's disguise."""

    channels: Ints
    actions: Ints
    warps: Floats
    flipped: Bools

    @classmethod
    def draw(cls, rng: Rng, scramble: bool) -> Self:
        channels, actions = np.arange(len(CHANNELS)), np.arange(len(ACTIONS))
        rng.shuffle(channels)
        rng.shuffle(actions)
        most = MAX_WARP if scramble else 1.0
        warps = [rng.uniform(1.0, most) / rng.uniform(1.0, most) for _ in CHANNELS]
        flipped = [scramble and rng.chance(0.5) for _ in CHANNELS]
        return cls(channels, actions, np.array(warps), np.array(flipped))

    def legend(self) -> Legend:
        actions = list(ACTIONS)
        return Legend(
            tuple(CHANNELS[meaning] for meaning in self.channels.tolist()),
            tuple(actions[meaning] for meaning in self.actions.tolist()),
            tuple(self.warps.tolist()),
            tuple(self.flipped.tolist()),
        )

    def endowments(self, genomes: Array, told: list[bool]) -> list[Endowment]:
        """Signals come in order of number, since any fixed order would name them."""
        numbers = (self.channels < len(VITALS)).nonzero()[0]
        genes, vitals = express(genomes), self.channels[numbers]
        preferred = [
            disguise(wish, self.warps[number], self.flipped[number]).tolist()
            for wish, number in zip(genes[:, PREFERRED].T[vitals], numbers, strict=True)
        ]
        signals, legend = tuple(numbers.tolist()), self.legend()
        return [
            Endowment(signals, wishes, weights, sense, act, learn, forget, legend if tell else None)
            for wishes, weights, (sense, act, learn, forget), tell in zip(
                zip(*preferred, strict=True),
                map(tuple, genes[:, WEIGHTS][:, vitals].tolist()),
                genes[:, TEMPERAMENT].tolist(),
                told,
                strict=True,
            )
        ]


@kernel
def sense(
    vitals: Floats,
    marks: Array,
    fields: Array,
    ground: Array,
    materials: Array,
    beside: Array,
    readiness: Floats,
    at: tuple[int, ...],
    out: Floats,
) -> None:
    """Fill a row for each body, with `at` giving the number of each channel.

    What a body cannot sense is multiplied by 0: bodies differ, so branches would be mispredicted.
    """
    present, region_cells = np.zeros(len(ground), np.int32), len(ground) // len(readiness)
    for row in range(len(marks)):
        present[marks[row, CELL]] += 1
    for row in range(len(marks)):
        cell, facing, organs = int(marks[row, CELL]), int(marks[row, FACING]), marks[row, ORGAN_SET]
        out[row, at[ENERGY]] = vitals[row, ENERGY]
        out[row, at[HYDRATION]] = vitals[row, HYDRATION]
        out[row, at[TEMPERATURE]] = vitals[row, TEMPERATURE]
        out[row, at[INTEGRITY]] = vitals[row, INTEGRITY]
        out[row, at[YEARS]] = min(marks[row, AGE] / HIGH[LIFESPAN], 1.0)
        out[row, at[GROWTH]] = GROWN[organs]
        out[row, at[LADEN]] = marks[row, LOAD] > 0
        out[row, at[COMPANY]] = min(int(present[cell]) - 1, CROWD) / CROWD
        out[row, at[SPOIL_HERE]] = ground[cell, SPOIL] > 0
        out[row, at[SHELTER_HERE]] = int(ground[cell, SHELTER]) / 100
        out[row, at[FOOD_HERE]] = fields[NUTRIENT, cell]
        out[row, at[WATER_HERE]] = fields[WATER, cell]

        ahead = beside[cell, facing]
        left, right = beside[cell, (facing + 3) % 4], beside[cell, (facing + 1) % 4]
        clear, smells = np.float64(ahead != CLOSED), np.float64(organs & NOSE != 0)
        sees, hears = np.float64(organs & EYES != 0), np.float64(organs & EAR != 0)
        out[row, at[WALL]] = 1.0 - clear
        out[row, at[FOOD_AHEAD]] = clear * fields[NUTRIENT, ahead]
        out[row, at[WATER_AHEAD]] = clear * fields[WATER, ahead]
        out[row, at[HEAT_AHEAD]] = fields[HEAT, ahead if clear else cell]
        out[row, at[TOXIN_HERE]] = smells * fields[TOXIN, cell]
        out[row, at[TOXIN_AHEAD]] = smells * clear * fields[TOXIN, ahead]
        out[row, at[FOOD_LEFT]] = sees * (left != CLOSED) * fields[NUTRIENT, left]
        out[row, at[FOOD_RIGHT]] = sees * (right != CLOSED) * fields[NUTRIENT, right]
        softness = softest(materials, cell) + 1 if organs & PROBE else 0  # a search: worth a branch
        out[row, at[MATERIAL]] = softness / len(HARDNESS)
        out[row, at[CAVITY_HERE]] = hears * int(ground[cell, CAVITY]) / 100
        out[row, at[STRAIN_HERE]] = hears * int(ground[cell, STRAIN]) / 100
        ripeness = readiness[cell // region_cells, facing]
        out[row, at[BORDER]] = ripeness * (organs & COMPASS != 0)


@kernel
def scramble(shown: Floats, warps: Floats, flipped: Bools) -> None:
    for row in range(len(shown)):
        for number in range(len(warps)):
            shown[row, number] = disguise(shown[row, number], warps[number], flipped[number])
