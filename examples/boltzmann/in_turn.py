"""Boltzmann wealth one person at a time, as in Mesa: a gift goes to whoever is there on arrival."""

from boltzmann import Economy, Move

from tickwork import Agent, Context, SystemContext, handles


class Person(Agent):
    async def step(self, ctx: Context) -> None:
        town = ctx.view.town
        ctx.intend(Move(ctx.rng.choice(town.around(town.where(ctx.id)))))


class InTurn(Economy):
    @handles(Move)
    def move(self, ctx: SystemContext, actor: int, intent: Move) -> None:
        if (others := self.town.at(intent.cell)) and self.wealth[actor]:
            self.wealth[actor] -= 1
            self.wealth[ctx.rng.choice(others)] += 1
        self.town.place(actor, intent.cell)
