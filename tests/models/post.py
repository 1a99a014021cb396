"""A model with most kinds of state in flight at any tick: mail, timers, outcomes, births."""

from tickwork import Agent, Intent, Message, Phase, World, handles, system


class Letter(Message):
    words: tuple[str, ...]


class Stamp(Intent):
    counter: int


class Office(World):
    stamped: dict[int, int] = {}

    @system(Phase.DEVELOP)
    def count(self, ctx):
        ctx.metric("stamped", sum(self.stamped.values()))

    @handles(Stamp)
    def stamp(self, ctx, actor, intent):
        if lost := ctx.claim("counter", intent.counter):
            return lost
        self.stamped[intent.counter] = self.stamped.get(intent.counter, 0) + 1
        return ctx.rng.random()


class Clerk(Agent):
    mood: float = 0.0
    last: str = ""

    async def step(self, ctx):
        ctx.subscribe("notices")
        for mail in ctx.mail:
            self.last = mail.message.words[0]
        for outcome in ctx.outcomes:
            self.mood += outcome.result or ctx.rng.normal()
        ctx.intend(Stamp(ctx.rng.below(4)))
        ctx.send(ctx.rng.below(ctx.id + 1), Letter((f"from {ctx.id}", "é")))
        if ctx.rng.chance(0.02):
            ctx.broadcast("notices", Letter(("leaving",)))
            ctx.spawn(Clerk(mood=self.mood))
            ctx.stop()
        ctx.sleep(1 + ctx.rng.below(3))
