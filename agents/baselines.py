"""Minds to measure others against: one that guesses, and two scripts that are told the legend."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Array, Bools, Floats, Ints, read_only
from ..runtime.channels import Act, Legend, endowed, reveal
from ..runtime.cohort_context import CohortContext, CohortSetup
from ..runtime.jit import kernel, portable
from ..runtime.model import Cohort, column

#: What the scripts read and do, by the legend's names.
READS = (
    *("energy", "water", "temperature", "integrity", "food here", "water here", "toxin here"),
    *("blocked", "food ahead", "water ahead", "heat ahead", "toxin ahead"),
    *("food left", "food right", "growth", "age", "load", "spoil", "shelter", "strain", "border"),
)
ENERGY, WATER, TEMPERATURE, INTEGRITY, FOOD_HERE, WATER_HERE, TOXIN_HERE = range(7)
BLOCKED, FOOD_AHEAD, WATER_AHEAD, HEAT_AHEAD, TOXIN_AHEAD = range(7, 12)
FOOD_LEFT, FOOD_RIGHT, GROWTH, AGE, LOAD, SPOIL, SHELTER, STRAIN, BORDER = range(12, len(READS))
DOES = ("rest", "forward", "left", "right", "eat", "drink", "dig", "carry", "build", "open")
REST, FORWARD, LEFT, RIGHT, EAT, DRINK, DIG, CARRY, BUILD, OPEN = range(len(DOES))

ENOUGH, TAINTED = 0.26, 0.1  # readings of food or water, and of toxin
SLACK = 0.15  # how far a signal may stray before it is worth walking for
SHOCK, WARY_TICKS = 0.03, 3  # a sudden loss of integrity puts it off its food for a while
WANDER = 0.2  # the chance of a turn while it searches
ELDER, SHELTERED, CREAKING, FULL = 0.18, 0.3, 0.7, 0.999


class Random(Cohort):
    """Picks any action, with equal chances."""

    behaviour = 1

    def step(self, ctx: CohortContext) -> None:
        ctx.intend(Act, action=ctx.rng.below(ctx.view.actions))


class Homeostatic(Cohort):
    """Keeps its body's signals near their preferred values, and otherwise rests."""

    preferred: NDArray[np.float32] = column()  # energy, water and temperature, undisguised
    thirst_weight: NDArray[np.float32] = column()  # against hunger's 1
    integrity: NDArray[np.float32] = column()  # as last felt
    wary: NDArray[np.int8] = column()
    # From the legend: the numbers of READS with their disguises, and the numbers of DOES.
    reads: tuple[int, ...] = ()
    warps: tuple[float, ...] = ()
    flipped: tuple[bool, ...] = ()
    does: tuple[int, ...] = ()

    behaviour = 1
    takes_legend: ClassVar[bool] = True
    ambitious: ClassVar[bool] = False

    def setup(self, ctx: CohortSetup) -> None:
        gifts = ctx.observations
        legend = getattr(gifts[0], "legend", None) if gifts else None
        if not isinstance(legend, Legend) or {*READS, *DOES} - {*legend.channels, *legend.actions}:
            raise ValueError(f"{type(self).__name__} is a script for strata, and needs its legend")
        self.reads = tuple(map(legend.channels.index, READS))
        self.warps = tuple(legend.warps[number] for number in self.reads)
        self.flipped = tuple(legend.flipped[number] for number in self.reads)
        self.does = tuple(map(legend.actions.index, DOES))
        at = [gifts[0].signals.index(number) for number in self.reads[:INTEGRITY]]
        shown, weights = (endowed(gifts, field).T[at] for field in ("preferred", "weights"))
        wishes = list(map(reveal, shown, self.warps, self.flipped))
        self.preferred = np.stack(wishes, axis=1).astype(np.float32)
        self.thirst_weight = (weights[WATER] / weights[ENERGY]).astype(np.float32)

    def step(self, ctx: CohortContext) -> None:
        if ctx.observations is None:  # the world's senses are turned off
            return
        chosen = np.empty(len(ctx), np.int64)
        _choose(
            read_only(ctx.observations),
            np.array(self.reads), np.array(self.warps), np.array(self.flipped),
            self.preferred, self.thirst_weight, self.integrity, self.wary,
            self.ambitious, ctx.rng.random(), chosen,
        )  # fmt: skip
        ctx.intend(Act, action=np.array(self.does)[chosen])


class MorphologySeeking(Homeostatic):
    """Eats for a surplus until it has every organ. Then it builds shelters and opens borders."""

    ambitious = True


@kernel
def _choose(
    shown: Floats,
    reads: Ints,
    warps: Floats,
    flipped: Bools,
    preferred: Array,
    thirst_weight: Array,
    integrity: Array,
    wary: Array,
    ambitious: bool,
    luck: Floats,
    chosen: Ints,
) -> None:
    felt = np.empty(len(reads))
    for i in range(len(chosen)):
        for k in range(len(reads) if ambitious else GROWTH):
            felt[k] = reveal(shown[i, reads[k]], warps[k], flipped[k])
        shocked = felt[INTEGRITY] < np.float64(integrity[i]) - SHOCK
        wary[i] = WARY_TICKS if shocked else max(int(wary[i]) - 1, 0)
        integrity[i] = felt[INTEGRITY]

        hunger = np.float64(preferred[i, ENERGY]) - felt[ENERGY]
        if ambitious and felt[GROWTH] < FULL:
            hunger += SLACK / 2
        thirst = (np.float64(preferred[i, WATER]) - felt[WATER]) * np.float64(thirst_weight[i])
        action = _tend(
            felt, hunger, thirst, np.float64(preferred[i, TEMPERATURE]), wary[i], luck[i]
        )
        if action == REST and ambitious and felt[GROWTH] >= FULL:
            action = _work(felt, luck[i])
        chosen[i] = action


@portable
def _tend(felt: Floats, hunger: float, thirst: float, ideal: float, wary: int, luck: float) -> int:
    """Take what is here if it is wanted, or go and look for what is wanted most."""
    unsafe = wary > 0 or felt[TOXIN_HERE] > TAINTED
    if thirst > 0.0 and felt[WATER_HERE] >= ENOUGH:
        return DRINK
    if hunger > 0.0 and felt[FOOD_HERE] >= ENOUGH and not unsafe:
        return EAT
    if unsafe:
        return _turn(luck) if felt[BLOCKED] > 0.5 else FORWARD
    if thirst > max(hunger, SLACK):
        return FORWARD if felt[WATER_AHEAD] >= ENOUGH else _wander(felt, luck)
    if hunger > SLACK:
        if felt[FOOD_AHEAD] >= ENOUGH and felt[TOXIN_AHEAD] <= TAINTED:
            return FORWARD
        if max(felt[FOOD_LEFT], felt[FOOD_RIGHT]) >= ENOUGH and luck > WANDER:
            return LEFT if felt[FOOD_LEFT] > felt[FOOD_RIGHT] else RIGHT
        return _wander(felt, luck)
    discomfort = abs(felt[TEMPERATURE] - ideal)
    if discomfort > SLACK:
        milder = abs(felt[HEAT_AHEAD] - ideal) < discomfort and felt[BLOCKED] < 0.5
        return FORWARD if milder else _wander(felt, luck)
    return REST


@portable
def _work(felt: Floats, luck: float) -> int:
    """What a full-grown body does when it wants for nothing."""
    if felt[BORDER] >= FULL and felt[AGE] >= ELDER:
        return OPEN if felt[BLOCKED] > 0.5 else FORWARD
    if felt[LOAD] > 0.5:
        return BUILD
    if felt[STRAIN] > CREAKING:
        return _wander(felt, luck)
    if felt[SHELTER] < SHELTERED and (felt[SPOIL] > 0.5 or luck < WANDER / 2):
        return CARRY if felt[SPOIL] > 0.5 else DIG
    return RIGHT if luck > 0.5 else REST  # looking round for a border that is ready


@portable
def _wander(felt: Floats, luck: float) -> int:
    if felt[BLOCKED] > 0.5 or felt[TOXIN_AHEAD] > TAINTED:
        return _turn(luck)
    return _turn(luck / WANDER) if luck < WANDER else FORWARD


@portable
def _turn(luck: float) -> int:
    return LEFT if luck < 0.5 else RIGHT
