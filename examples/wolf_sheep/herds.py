"""The animals of wolf_sheep.py as two cohorts."""

import numpy as np
from wolf_sheep import Graze, Hunt

from tickwork import Cohort, CohortContext, Grid, Ints


def forage(ctx: CohortContext, kind: type, grid: Grid, appeal: Ints, fertility: float) -> None:
    here = grid.where(ctx.ids)
    first = grid.choose_around(here, ctx.rng, prefer=appeal)
    second = grid.choose_around(here, ctx.rng, prefer=appeal, but=first)
    second = np.where(second == here, first, second)  # there was no other
    ctx.intend(kind, cell=first, otherwise=second, breed=ctx.rng.chance(fertility))


class Flock(Cohort):
    fertility: float = 0.04

    def step(self, ctx: CohortContext) -> None:
        if ctx.tick % 2 == 1:
            appeal = np.where(ctx.view.wolves.counts(), -1, ctx.view.grass)
            forage(ctx, Graze, ctx.view.sheep, appeal, self.fertility)


class Pack(Cohort):
    fertility: float = 0.05

    def step(self, ctx: CohortContext) -> None:
        if ctx.tick % 2 == 0:
            forage(ctx, Hunt, ctx.view.wolves, ctx.view.sheep.counts() > 0, self.fertility)
