"""Wolves eat sheep and sheep eat grass. Both spend energy to move, and halve it to breed.

A round is two ticks: the sheep's, and then the wolves'. If both moved at once, the sheep that a
wolf saw would always have left.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tickwork import (
    Agent,
    Batch,
    Bools,
    Context,
    Floats,
    Grid,
    Intent,
    Ints,
    Ledger,
    Phase,
    SystemContext,
    World,
    field,
    handles,
    kernel,
    system,
)


class Forage(Intent):
    cell: int
    otherwise: int  # where to go if another has just eaten what was there
    breed: bool


class Graze(Forage):
    pass


class Hunt(Forage):
    pass


def choose(ctx: Context, here: int, cells: Sequence[int], food: Callable) -> tuple[int, int]:
    """A first and a second choice among the cells, from those with food if there are any."""
    best = list(filter(food, cells))
    first = ctx.rng.choice(best or cells or [here])
    rest = [cell for cell in (best if len(best) > 1 else cells) if cell != first]
    return first, ctx.rng.choice(rest or [first])


class Sheep(Agent):
    fertility: float = 0.04

    async def step(self, ctx: Context) -> None:
        if ctx.tick % 2 == 1:
            land = ctx.view
            here = land.sheep.where(ctx.id)
            safe = [cell for cell in land.sheep.around(here) if not land.wolves.at(cell)]
            first, second = choose(ctx, here, safe, land.grass.item)
            ctx.intend(Graze(first, second, ctx.rng.chance(self.fertility)))


class Wolf(Agent):
    fertility: float = 0.05

    async def step(self, ctx: Context) -> None:
        if ctx.tick % 2 == 0:
            land = ctx.view
            here = land.wolves.where(ctx.id)
            first, second = choose(ctx, here, land.wolves.around(here), land.sheep.at)
            ctx.intend(Hunt(first, second, ctx.rng.chance(self.fertility)))


@kernel
def serve(food: Ints, first: Ints, second: Ints) -> tuple[Ints, Bools]:
    """First come, first served. Gives where each animal ends up, and whether it eats there."""
    cells, fed = first.copy(), np.zeros(len(first), np.bool_)
    for i in range(len(cells)):
        if not food[first[i]]:
            cells[i] = second[i]
        fed[i] = food[cells[i]] > 0
        food[cells[i]] -= fed[i]
    return cells, fed


class Land(World):
    width: int = 20
    height: int = 20
    regrowth: int = 30  # rounds
    sheep_gain: float = 4.0
    wolf_gain: float = 20.0
    sheep: Grid | None = None
    wolves: Grid | None = None
    energy: Ledger = field(default_factory=Ledger)
    grass: Bools | None = None
    grown_at: Ints | None = None
    setup_only = ("width", "height", "grass", "grown_at")

    def setup(self, ctx: SystemContext) -> None:
        self.sheep = Grid(self.width, self.height, torus=True, diagonal=False)
        self.wolves = Grid(self.width, self.height, torus=True, diagonal=False)
        waits = [ctx.rng.below(2) * ctx.rng.below(self.regrowth) for _ in range(self.sheep.size)]
        self.grown_at = 2 * np.array(waits)
        self.grass = self.grown_at == 0
        for kind, grid, gain in [
            ("Sheep", self.sheep, self.sheep_gain),
            ("Wolf", self.wolves, self.wolf_gain),
        ]:
            ids = ctx.agents(kind)
            rng = ctx.streams(ids, "start")
            grid.place(ids, rng.below(grid.size))
            self.energy.put(ids, rng.uniform(0, 2 * gain))

    @handles(Hunt, batch=True)
    def hunt(self, ctx: SystemContext, batch: Batch[Hunt]) -> None:
        cells, fed = serve(self.sheep.counts(), batch.cell, batch.otherwise)
        ctx.remove(self.sheep.take(cells[fed], batch.rng[fed]), "eaten")
        self.live(ctx, batch, self.wolves, cells, fed * self.wolf_gain)

    @handles(Graze, batch=True)
    def graze(self, ctx: SystemContext, batch: Batch[Graze]) -> None:
        cells, fed = serve(self.grass.astype(int), batch.cell, batch.otherwise)
        self.grass[cells[fed]] = False
        self.grown_at[cells[fed]] = ctx.tick + 2 * self.regrowth
        self.live(ctx, batch, self.sheep, cells, fed * self.sheep_gain)

    def live(self, ctx: SystemContext, batch: Batch, grid: Grid, cells: Ints, meal: Floats) -> None:
        energy = self.energy.get(batch.actors) - 1 + meal
        breeds = batch.breed & (energy >= 0)
        energy[breeds] /= 2
        ctx.remove(batch.actors[energy < 0], "starved")
        young = ctx.breed(batch.actors[breeds])
        grid.place(batch.actors, cells)
        grid.place(young, cells[breeds])
        self.energy.put(batch.actors, energy)
        self.energy.put(young, energy[breeds])

    def died(self, ctx: SystemContext, ids: Ints) -> None:
        for table in (self.sheep, self.wolves, self.energy):
            table.remove(ids)

    @system(Phase.DEVELOP)
    def end_round(self, ctx: SystemContext) -> None:
        if ctx.tick % 2 == 0:
            ctx.metric("sheep", len(self.sheep))
            ctx.metric("wolves", len(self.wolves))
            ctx.metric("grass", np.count_nonzero(self.grass))
            self.grass = self.grown_at <= ctx.tick
