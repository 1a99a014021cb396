"""A scripted player who picks berries, eats when hungry, and answers a greeting."""

from tickwork import Context
from tickwork.world.minecraft import Action, Dig, Eat, GoTo, Player, Say, Senses, Turn, Walk


class Forager(Player):
    hoard: int = 6
    meals: int = 0

    async def step(self, ctx: Context) -> None:
        senses: Senses = ctx.observation
        self.meals += sum(r.done and isinstance(r.action, Eat) for r in senses.results)
        for line in senses.chat:
            if line.agent is None and "hello" in line.text.lower():
                ctx.intend(Say(f"Hello, {line.name}. I have had {self.meals} meals."))
        if senses.status == "alive" and not senses.doing:
            ctx.intend(self.choose(ctx, senses))

    def choose(self, ctx: Context, senses: Senses) -> Action:
        berries = senses.carries("sweet_berries")
        if berries and senses.food < 20:
            return Eat("sweet_berries")
        bush = next((block for block in senses.blocks if block.name == "sweet_berry_bush"), None)
        if bush and berries < self.hoard:
            return Dig(bush.at) if bush.distance < 3 else GoTo(bush.at, within=2, deadline=10)
        if ctx.rng.below(3) == 0 or (senses.ahead and senses.ahead.solid):
            return Turn(45 + ctx.rng.below(180))
        return Walk(4)
