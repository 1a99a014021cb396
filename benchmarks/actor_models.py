"""The models that benchmarks/actors.py and benchmarks/scale.py run."""

from tickwork import Agent, Context, Message


class Number(Message):
    n: int


class Asker(Agent):
    """Each tick it asks its neighbour, and answers the other."""

    ring: int = 0
    total: int = 0

    async def step(self, ctx: Context) -> None:
        self.total += await ctx.ask((ctx.id + 1) % self.ring, Number(ctx.tick))

    async def answer(self, ctx: Context, asker: int, question: Number) -> int:
        return question.n + 1


class Relay(Agent):
    """It passes each token on, and sleeps until the next. Every `spacing`-th starts with one."""

    ring: int = 0
    spacing: int = 1

    async def step(self, ctx: Context) -> None:
        if ctx.tick == 1 and ctx.id % self.spacing == 0:
            ctx.send((ctx.id + 1) % self.ring, Number(0))
        for mail in ctx.mail:
            ctx.send((ctx.id + 1) % self.ring, Number(mail.message.n + 1))
        ctx.sleep()


class Sleeper(Agent):
    energy: int = 0

    async def step(self, ctx: Context) -> None:
        ctx.sleep()


class Worker(Agent):
    done: int = 0

    async def step(self, ctx: Context) -> None:
        self.done += 1
