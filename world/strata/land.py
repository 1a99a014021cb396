"""Regions: what their cells hold, and how one is made from its seed.

Cells are numbered through all regions, row by row: `(region * h + y) * w + x`.
"""

from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...runtime.arrays import Array, Floats, Ints, Words
from ...runtime.hashing import derive_all, split
from ...runtime.jit import portable
from ...runtime.rng import Rng
from ...runtime.streams import Streams

#: The fields, each in [0, 1]. Each has a fixed source in every cell, in percent.
NUTRIENT, WATER, HEAT, TOXIN = range(4)
#: A cell's ground, in percent. Spoil is dug-out material: its class plus 1, or 0 for none.
CAVITY, STRAIN, SHELTER, SPOIL = range(4)

#: The material classes, softest first. Sums over them always run in this order.
MATERIALS = ("humus", "sand", "fibre", "ice", "clay", "salt", "stone", "ore")
HUMUS, ICE, SALT = map(MATERIALS.index, ("humus", "ice", "salt"))
HARDNESS = np.array([0.1, 0.15, 0.3, 0.4, 0.5, 0.6, 0.9, 1.0])
DENSITY = np.array([0.3, 0.6, 0.1, 0.35, 0.65, 0.7, 0.8, 1.0])
INSULATION = np.array([25, 10, 50, 15, 40, 10, 30, 5])  # percent of a shelter
MAX_UNITS = 100  # of one material in one cell

SIDES = ("north", "east", "south", "west")
NORTH, EAST, SOUTH, WEST = range(4)
CLOSED = -1

#: A region's physical constants, with their bounds. Rates are per tick.
CONSTANTS = {
    "nutrient_spread": (0.001, 0.003),
    "water_spread": (0.005, 0.015),
    "heat_spread": (0.05, 0.15),
    "toxin_spread": (0.002, 0.008),
    "regrowth": (0.008, 0.012),
    "evaporation": (0.005, 0.02),
    "seasons": (0.02, 0.1),
    "gravity": (0.7, 1.3),
    "ripening": (0.002, 0.01),
}
REGROWTH, EVAPORATION, SEASONS, GRAVITY, RIPENING = range(4, 9)
DRIFT = 0.25  # how far a new region's constants stray from its parent's, as a share of the bounds

PATCH_CELLS = 2  # about how wide a patch of food or water is
CLIMATE_CELLS = 6
FERTILE, WET, POISONED, HOLLOW = 0.4, 0.35, 0.04, 0.08  # shares of a region's cells


class Land(msgspec.Struct):
    """All regions. The whole world is hashed every tick, so cells are stored narrow."""

    seeds: Words  # [region]
    constants: NDArray[np.float32]  # [region, constant]
    links: Ints  # [region, side]: the region beyond, or CLOSED
    readiness: Floats  # [region, side]: a closed border can be opened at 1
    fields: NDArray[np.float32]  # [field, cell]
    sources: NDArray[np.int8]  # [field, cell]
    ground: NDArray[np.int8]  # [cell, layer]
    materials: NDArray[np.int8]  # [cell, class]

    @classmethod
    def nowhere(cls) -> Self:
        return cls(*(np.zeros(0, np.int8) for _ in cls.__struct_fields__))  # type: ignore[arg-type]

    @classmethod
    def in_a_row(cls, seeds: list[int], w: int, h: int) -> Self:
        """Regions from west to east, each open to the next."""
        land = cls._joined([_region(seed, _constants(seed, None), w, h) for seed in seeds])
        land.links[:-1, EAST] = np.arange(1, len(seeds))
        land.links[1:, WEST] = np.arange(len(seeds) - 1)
        return land

    def opened(self, region: int, side: int, w: int, h: int) -> Self:
        """This land with a new region beyond a border. Its seed owes nothing to its number."""
        seed, new = split(int(self.seeds[region]), "beyond", side), len(self.seeds)
        land = self._joined([self, _region(seed, _constants(seed, self.constants[region]), w, h)])
        land.links[region, side], land.links[new, (side + 2) % 4] = new, region
        land.readiness[region, side] = 0.0
        return land

    def neighbours(self, w: int, h: int) -> Array:
        """For each cell and side, the next cell, which may lie in another region, or CLOSED."""
        table = np.empty((len(self.seeds), h, w, 4), np.int32)
        y, x = np.indices((h, w))
        home = np.arange(len(self.seeds))[:, np.newaxis, np.newaxis]
        for side, (to_x, to_y) in enumerate([(x, y - 1), (x + 1, y), (x, y + 1), (x - 1, y)]):
            inside = (to_x % w == to_x) & (to_y % h == to_y)
            region = np.where(inside, home, self.links[home, side])
            cell = (region * h + to_y % h) * w + to_x % w
            table[..., side] = np.where(region == CLOSED, CLOSED, cell)
        return table.reshape(-1, 4)

    @classmethod
    def _joined(cls, parts: "list[Land]") -> Self:
        def join(name: str) -> Array:
            axis = int(name in ("fields", "sources"))
            return np.concatenate([getattr(part, name) for part in parts], axis)

        return cls(*map(join, cls.__struct_fields__))


@portable
def softest(materials: Array, cell: int) -> int:
    """The class that digging reaches next, or -1 at bedrock."""
    found = -1
    for material in range(len(HARDNESS) - 1, -1, -1):  # no early exit, which would be mispredicted
        found = material if materials[cell, material] > 0 else found
    return found


def _constants(seed: int, parent: Array | None) -> list[float]:
    rng, constants = Rng(split(seed, "constants")), []
    for k, (low, high) in enumerate(CONSTANTS.values()):
        if parent is None:
            constants.append(rng.uniform(low, high))
        else:
            strayed = float(parent[k]) + (high - low) * rng.uniform(-DRIFT, DRIFT)
            constants.append(min(max(strayed, low), high))
    return constants


def _region(seed: int, constants: list[float], w: int, h: int) -> Land:
    def top(name: str, share: float) -> Floats:
        """1 at the peaks of a noise, falling to 0.6 at the edge of `share` of the cells; else 0."""
        rank = _ranks(_noise(split(seed, name), w, h, PATCH_CELLS)) / share
        return np.where(rank < 1.0, 1.0 - 0.4 * rank, 0.0)

    # A poisoned patch is as rich as any other, and so reads as food.
    venom = top("venom", POISONED) * (w * h * POISONED >= 1)
    fertility = np.maximum(top("fertility", FERTILE), venom)
    warmth = 0.2 + 0.6 * _noise(split(seed, "warmth"), w, h, CLIMATE_CELLS)
    sources = np.stack([fertility, top("springs", WET), warmth, venom])
    ground = np.zeros((w * h, 4), np.int8)
    ground[:, CAVITY] = (50 * top("cavities", HOLLOW)).astype(np.int8)
    layers = [_noise(split(seed, "material", name), w, h, CLIMATE_CELLS) for name in MATERIALS]
    return Land(
        seeds=np.array([seed], np.uint64),
        constants=np.array([constants], np.float32),
        links=np.full((1, 4), CLOSED),
        readiness=np.zeros((1, 4)),
        fields=sources.astype(np.float32),
        sources=(100 * sources).astype(np.int8),
        ground=ground,
        materials=np.maximum(12 * np.stack(layers, axis=1) - 4, 0).astype(np.int8),
    )


def _noise(seed: int, w: int, h: int, scale: int) -> Floats:
    """Random heights in [0, 1) on a lattice `scale` cells apart, blended linearly between."""
    across, down = w // scale + 2, h // scale + 2
    knots = Streams(derive_all(seed, np.arange(across * down, dtype=np.uint64))).random()
    heights = knots.reshape(down, across)
    for size in (h, w):
        knot, past = np.divmod(np.arange(size), scale)
        blend = ((past + 0.5) / scale)[:, np.newaxis]
        heights = (heights[knot] * (1.0 - blend) + heights[knot + 1] * blend).T
    return heights.ravel()


def _ranks(heights: Floats) -> Floats:
    """The share of cells that are higher. Patches cut by rank are never missing from a region."""
    ranks = np.empty(len(heights))
    ranks[(-heights).argsort(kind="stable")] = np.arange(len(heights)) / len(heights)
    return ranks
