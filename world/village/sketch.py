"""The map of the village: its places and paths, and each villager in the crowd where it stands."""

import collections
import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from ...runtime import maths
from ...runtime.arrays import Floats
from ...runtime.sketch import Area, Layer, Line, Markers, Shape, Sketch
from .land import FIELD, FOREST, RIVER, SMITHY, SOURCES, SQUARE, Place

if TYPE_CHECKING:
    from .village import Village

WIDTH, HEIGHT = 34.0, 25.0
WEST, NORTH = -16.0, -13.0
GOLDEN_ANGLE = 2.399963
CROWD_RADIUS, STUMP = 2.4, 0.2
TREES, FURROWS, MOST_LANES = 30, 7, 16
NEEDS = ("health", "hunger", "fatigue", "cold", "loneliness")
LEAVES = {"spring": "#4fb872", "summer": "#2f9659", "autumn": "#b5622f", "winter": "#6f9c94"}
GRASS = {"spring": "#6fd070", "summer": "#58b848", "autumn": "#b3a63e", "winter": "#a9c8ea"}
PATH, WATER, SHALLOWS = "#a8946f", "#3f8fd8", "#7db9e8"
SOIL, FURROW, CROP, SHADOW = "#7d6040", "#6a4f33", "#cdd24a", "#27543c"
ROOF, STONE, IRON = "#c2664f", "#b8ab94", "#6b7686"


def sketch(village: "Village", tick: int) -> Sketch:
    sky, places = village.sky(tick), village.places
    at = {name: (place.x - WEST, place.y - NORTH) for name, place in places.items()}

    def share(name: str) -> float:
        return places[name].stock / max(SOURCES[name].capacity * village.founders, 1e-9)

    homes = [name for name in places if name not in (SQUARE, SMITHY, *SOURCES)]
    size = min(0.75, 3 / math.sqrt(len(homes) + 1))
    areas = [
        _around(*at[SQUARE], 1.5, STONE, "Square"),
        _around(*at[SMITHY], 0.8, IRON, "Smithy", "house"),
        _around(*at[RIVER], 1.6, WATER, _stocked(RIVER, places[RIVER])),
        *_field(*at[FIELD], share(FIELD), _stocked(FIELD, places[FIELD])),
        *_forest(*at[FOREST], share(FOREST), LEAVES[sky.season], _stocked(FOREST, places[FOREST])),
        *(_around(*at[name], size, ROOF, "", "house") for name in homes),
    ]
    bank_x, bank_y = at[RIVER]
    river = [(x / 2, bank_y + 1.2 * maths.sin((x / 2 - bank_x) / 4)) for x in range(-2, 71)]
    paths = [Line([at[SQUARE], at[name]], PATH, 0.22) for name in SOURCES]
    paths += [Line([at[SQUARE], at[name]], PATH, 0.07) for name in homes[:MOST_LANES]]
    store = ", ".join(f"{amount:,} {good}" for good, amount in village.store.items())
    return Sketch(
        WIDTH,
        HEIGHT,
        _villagers(village, at),
        [Layer("meadow", _meadow(), GRASS[sky.season])],
        areas,
        [*paths, Line(river, SHALLOWS, 1.5), Line(river, WATER, 1.0)],
        caption=f"Day {sky.day}, {sky.season}{', night' * (sky.light < 0)}. In store: {store}",
    )


def _around(
    x: float, y: float, radius: float, colour: str, label: str = "", shape: Shape = "round"
) -> Area:
    return Area(x - radius, y - radius, 2 * radius, 2 * radius, label, colour, shape)


def _stocked(name: str, place: Place) -> str:
    return f"{name.title()}, {place.stock:,.0f} {SOURCES[name].good}"


def _field(x: float, y: float, share: float, label: str) -> list[Area]:
    left, top = x - 3.2, y - 3.0
    rows = [
        Area(left + 0.4, top + 0.45 + 0.78 * n, 5.6 * min(length, 1.0), 0.42, "", colour)
        for n in range(FURROWS)
        for colour, length in ((FURROW, 1.0), (CROP, share * FURROWS - n))
        if length > 0
    ]
    return [Area(left, top, 6.4, 6.0, label, SOIL), *rows]


def _forest(x: float, y: float, share: float, colour: str, label: str) -> list[Area]:
    trees = []
    for n in range(TREES):
        dx, dy = _spiral(n + 6, 0.62)
        east, south, size = x + 1.3 * dx, y + dy, 0.5 + 0.07 * (n % 4)
        if n < share * TREES:
            trees.append(_around(east + 0.08, south + 0.14, size, SHADOW))
            trees.append(_around(east, south, size, colour))
        else:
            trees.append(_around(east, south, STUMP, SOIL))
    return [*trees, _around(x, y - 4.3, 0, colour, label)]


def _villagers(village: "Village", at: dict[str, tuple[float, float]]) -> Markers:
    people = village.people
    crowds = collections.Counter(person.place for person in people.values())
    seen: collections.Counter[str] = collections.Counter()
    xs, ys = [], []
    for person in people.values():
        dx, dy = _spiral(seen[person.place], min(0.9, CROWD_RADIUS / crowds[person.place] ** 0.5))
        seen[person.place] += 1
        xs.append(at[person.place][0] + dx)
        ys.append(at[person.place][1] + dy)
    return Markers(
        list(people),
        xs,
        ys,
        labels=[person.name for person in people.values()],
        shades={need: [getattr(person, need) for person in people.values()] for need in NEEDS},
        radius=min(0.32, 2.5 / math.sqrt(len(people) + 1)),
    )


def _spiral(n: int, spacing: float) -> tuple[float, float]:
    x, y = _seed_of_sunflower(n)
    return spacing * x, spacing * y


@functools.cache
def _seed_of_sunflower(n: int) -> tuple[float, float]:
    return math.sqrt(n) * maths.cos(n * GOLDEN_ANGLE), math.sqrt(n) * maths.sin(n * GOLDEN_ANGLE)


@functools.cache
def _meadow() -> Floats:
    """Patches of longer and shorter grass, only for the eye."""

    def lushness(x: int, y: int) -> float:
        waves = maths.sin(x / 3 + 2 * maths.sin(y / 4)) + maths.sin(y / 2.5 + maths.sin(x / 5))
        return 0.3 + 0.04 * waves + 0.05 * (x * y * GOLDEN_ANGLE % 1)

    return np.array([[lushness(x, y) for x in range(int(WIDTH))] for y in range(int(HEIGHT))])
