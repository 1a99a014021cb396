"""The commons again, with the goats as one cohort and their intents handled as one batch."""

import numpy as np
from commons import Graze, Pasture

from tickwork import (
    Batch,
    Bools,
    Cohort,
    CohortContext,
    Ints,
    SystemContext,
    column,
    handles,
    kernel,
)


class Goats(Cohort):
    appetite: Ints = column(3)
    eaten: Ints = column(0)

    def step(self, ctx: CohortContext) -> None:
        grazed = ctx.outcomes(Graze)
        self.eaten[grazed.rows] += grazed.intents.amount * grazed.applied
        if ctx.view.grass > 0:
            ctx.intend(Graze, amount=1 + ctx.rng.below(self.appetite))


@kernel
def share(grass: int, amounts: Ints, refused: Bools) -> int:
    for i in range(len(amounts)):
        refused[i] = amounts[i] > grass
        grass -= 0 if refused[i] else amounts[i]
    return grass


class Range(Pasture):
    @handles(Graze, batch=True)
    def graze(self, ctx: SystemContext, batch: Batch[Graze]) -> None:
        refused = np.empty(len(batch), bool)
        self.grass = share(self.grass, batch.amount, refused)
        batch.reject(refused, "too little grass")
