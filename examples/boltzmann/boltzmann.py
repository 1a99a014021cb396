"""Boltzmann wealth: people wander a grid, and each gives a coin to someone that they meet."""

import numpy as np

from tickwork import (
    Agent,
    Batch,
    Bools,
    Context,
    Grid,
    Intent,
    Ints,
    Phase,
    SystemContext,
    World,
    field,
    handles,
    kernel,
    system,
)


class Move(Intent):
    cell: int


class Give(Intent):
    to: int


class Person(Agent):
    async def step(self, ctx: Context) -> None:
        town = ctx.view.town
        cell = ctx.rng.choice(town.around(town.where(ctx.id)))
        ctx.intend(Move(cell))
        if others := town.at(cell):
            ctx.intend(Give(ctx.rng.choice(others)))


@kernel
def pay(wealth: Ints, givers: Ints, takers: Ints, broke: Bools) -> None:
    """One gift after another, so that a coin can be passed on in the tick that it arrives."""
    for i in range(len(givers)):
        broke[i] = wealth[givers[i]] == 0
        wealth[givers[i]] -= not broke[i]
        wealth[takers[i]] += not broke[i]


class Economy(World):
    town: Grid
    wealth: Ints = field(default_factory=lambda: np.zeros(0, int))  # by id
    setup_only = ("wealth",)

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        self.town.place(ids, ctx.streams(ids, "home").below(self.town.size))
        self.wealth = np.append(self.wealth, np.ones(len(ids), int))

    @handles(Move, batch=True)
    def move(self, ctx: SystemContext, batch: Batch[Move]) -> None:
        self.town.place(batch.actors, batch.cell)

    @handles(Give, batch=True)
    def give(self, ctx: SystemContext, batch: Batch[Give]) -> None:
        broke = np.empty(len(batch), bool)
        pay(self.wealth, batch.actors, batch.to, broke)
        batch.reject(broke, "no coin to give")

    @system(Phase.DEVELOP)
    def measure(self, ctx: SystemContext) -> None:
        shares = np.sort(self.wealth).cumsum()
        ctx.metric("gini", 1 + (1 - 2 * shares.sum() / shares[-1]) / len(shares))
