"""The people of boltzmann.py as one cohort."""

from boltzmann import Give, Move

from tickwork import Cohort, CohortContext


class People(Cohort):
    def step(self, ctx: CohortContext) -> None:
        town = ctx.view.town
        cells = town.choose_around(town.where(ctx.ids), ctx.rng)
        others = town.choose_at(cells, ctx.rng)
        ctx.intend(Move, cell=cells)
        ctx.intend(Give, where=others >= 0, to=others)
