"""A model with one of everything that an export has to carry."""

import numpy as np

import tickwork as tw

TEXTS = ['=HYPERLINK("x")', "+1", " -2", "@SUM(A1)", "\tx", 'a "b",\nc', "é 🐐", "", "1-2"]


class Buy(tw.Intent, frozen=True):
    tick: int
    price: float


class Cry(tw.Message, frozen=True):
    text: str
    where: tuple[int, int]


class Fair(tw.World):
    @tw.system(tw.Phase.WORLD)
    def count(self, ctx):
        ctx.metric("level", ctx.tick if ctx.tick < 4 else ctx.tick + 0.5)
        if ctx.tick > 2:
            ctx.metric("=late", 1)
        ctx.row("../sales", tick=-ctx.tick, item=ctx.tick if ctx.tick < 3 else "cloth")
        if ctx.tick == 5:
            ctx.row("../sales", extra=(1, 2.5))
            ctx.remove(0, "went home")

    @tw.handles(Buy)
    def sell(self, ctx, actor, intent):
        return ctx.claim("stall") or 2 * intent.price


class Hawker(tw.Agent):
    cries: int = 0
    stock: dict[str, int] = {}
    diary: tw.Log[str] = tw.field(default_factory=tw.Log)
    weights: tw.Floats = tw.field(default_factory=lambda: np.zeros((2, 2)))

    async def step(self, ctx):
        self.cries += 1
        self.stock[f"day {ctx.tick}"] = ctx.id
        self.diary.append(f"day {ctx.tick}")
        self.weights[0, 1] += 0.5
        ctx.intend(Buy(7, 1.5))
        ctx.broadcast("square", Cry(TEXTS[ctx.tick - 1], (ctx.id, 1)))
        ctx.send(1, Cry("psst", (0, 0)))
        await ctx.ask(1, Cry("how much", (0, 0)))

    async def answer(self, ctx, asker, question):
        return asker + 10
