"""The village's calendar, its places and its people."""

import math
from typing import Literal, NamedTuple

import msgspec

from ...runtime import maths
from .deeds import Good

SQUARE, SMITHY, FIELD, RIVER, FOREST = "square", "smithy", "field", "river", "forest"
SEASONS = ("spring", "summer", "autumn", "winter")

Job = Literal["farmer", "fisher", "woodcutter", "smith"]
JOBS: tuple[Job, ...] = ("farmer", "fisher", "farmer", "woodcutter", "farmer", "smith", "fisher")

_STARTS = ("Al", "Ber", "Cor", "Dag", "El", "Fen", "Gun", "Hal", "Is", "Jor", "Kel", "Lis", "Mar")
_ENDS = ("da", "win", "ric", "a", "mund", "ny", "bert")


class Source(NamedTuple):
    """A place that yields something, and whose trade it is."""

    good: Good
    job: Job
    growth: float  # for each founder in a tick, at midsummer
    winter_share: float  # of that growth, at midwinter
    capacity: float  # for each founder


SOURCES = {
    FIELD: Source("food", "farmer", 0.20, -0.7, 3.0),
    RIVER: Source("food", "fisher", 0.075, 0.45, 1.0),
    FOREST: Source("wood", "woodcutter", 0.09, 0.9, 3.0),
}


class Sky(NamedTuple):
    day: int
    season: str
    warmth: float  # from -1 at midwinter to 1 at midsummer
    light: float  # night is below 0

    @property
    def chill(self) -> float:
        """From 0 to about 1."""
        return max(0.0, -self.warmth - 0.2 * min(self.light, 0.0) - 0.2)


def sky_at(tick: int, day_ticks: int, year_days: int) -> Sky:
    year_ticks = day_ticks * year_days
    into_year = tick % year_ticks
    warmth = maths.sin(math.tau * (into_year / year_ticks - 0.125))
    light = maths.sin(math.tau * (tick % day_ticks) / day_ticks) + 0.5 + 0.3 * warmth
    return Sky(tick // day_ticks + 1, SEASONS[4 * into_year // year_ticks], warmth, light)


class Place(msgspec.Struct):
    x: float
    y: float
    stock: float = 0.0  # what there is to gather


def commons() -> dict[str, Place]:
    return {
        SQUARE: Place(0.0, 0.0),
        SMITHY: Place(2.0, 1.0),
        FIELD: Place(10.0, -2.0),
        RIVER: Place(-3.0, -10.0),
        FOREST: Place(-8.0, 7.0),
    }


def house(number: int) -> Place:
    """Houses wind out from the square, as a sunflower's seeds do, and never overlap."""
    angle, radius = number * 2.399963, 7.5 - 4.0 / maths.sqrt(1.0 + number / 4)
    return Place(radius * maths.cos(angle), radius * maths.sin(angle))


class Person(msgspec.Struct):
    """A villager's body and belongings. Its needs run from 0, which is content, to 1."""

    name: str
    job: Job
    home: str
    hardiness: float
    goods: dict[Good, int]
    place: str = SQUARE
    health: float = 1.0
    hunger: float = 0.0
    fatigue: float = 0.0
    cold: float = 0.0
    loneliness: float = 0.0


def name_of(id: int) -> str:
    """Each id has its own, since facts know people by name."""
    lap = id // (len(_STARTS) * len(_ENDS))
    return _STARTS[id % len(_STARTS)] + _ENDS[id % len(_ENDS)] + (f" {lap + 1}" if lap else "")
