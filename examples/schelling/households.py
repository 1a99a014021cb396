"""The households of schelling.py as one cohort."""

import numpy as np
from schelling import Move

from tickwork import Cohort, CohortContext


class Households(Cohort):
    homophily: float = 0.4
    radius: int = 1

    def step(self, ctx: CohortContext) -> None:
        homes, group = ctx.view.homes, ctx.view.group
        cells, minority = homes.where(ctx.ids), homes.counts(homes.ids[group.get(homes.ids) == 1])
        everyone = homes.total_around(cells, homes.counts(), self.radius)
        few = homes.total_around(cells, minority, self.radius)
        alike = np.where(group.get(ctx.ids), few, everyone - few)
        ctx.intend(Move, where=alike / np.maximum(everyone, 1) < self.homophily)
