"""A small model with one of everything that the timeline must explain."""

import contextlib
import os
from pathlib import Path

import anyio
import numpy as np

import tickwork as tw


class Grab(tw.Intent):
    spot: int


class Stab(tw.Intent):
    victim: int


class Rumour(tw.Message):
    text: str
    hops: int = 0


class Chat(tw.Message):
    mood: int


class Prize(tw.Message):
    spot: int


class Gift(tw.Input):
    gold: int


@tw.effect
async def consult(question: int, delay: float = 0.0) -> int:
    """Its answer cannot be recomputed, and each call leaves a line."""
    with Path("calls.log").open("a") as calls:
        calls.write(f"{question}\n")
    await anyio.sleep(delay)
    return int.from_bytes(os.urandom(4))


class Hamlet(tw.World):
    setup_only = ("size",)

    size: int = 4
    gold: int = 0
    wage: int = 1
    spots: int = 3
    wolf_at: int = -1
    field: tw.Floats = tw.field(default_factory=lambda: np.zeros((0, 0)))

    def setup(self, ctx):
        self.field = np.zeros((self.size, self.size))

    def describe(self, id):
        return {"house": id % 2}

    @tw.system(tw.Phase.SENSE)
    def look(self, ctx):
        self.gold += self.wage
        ctx.metric("gold", self.gold)
        if ctx.tick == self.wolf_at:
            ctx.observe([0], ["a wolf"])

    @tw.handles(Grab)
    def grab(self, ctx, actor, intent):
        if lost := ctx.claim("spot", intent.spot):
            return lost
        ctx.send(actor, Prize(intent.spot))
        return intent.spot

    @tw.handles(Stab)
    def stab(self, ctx, actor, intent):
        ctx.remove(intent.victim, "stabbed")

    @tw.handles(Gift)
    def gift(self, ctx, gift):
        self.gold += gift.gold
        ctx.broadcast("news", Rumour("a gift"))


class Gossip(tw.Agent):
    """Passes a rumour to the next agent after a pause, amid small talk."""

    pause: int = 7
    last: int = 4
    chatty: bool = False
    heard: str = ""
    hops: int = 0
    tell_at: int = -1

    async def step(self, ctx):
        news = [m.message for m in ctx.mail if isinstance(m.message, Rumour)]
        news += [Rumour(ctx.observation)] if ctx.observation else []
        if news and not self.heard:
            self.heard, self.hops, self.tell_at = news[0].text, news[0].hops, ctx.tick + self.pause
        if ctx.tick == self.tell_at and ctx.id < self.last:
            ctx.send(ctx.id + 1, Rumour(self.heard, self.hops + 1))
        if self.chatty:
            ctx.send(ctx.rng.below(self.last + 1), Chat(ctx.rng.below(3)))

    def explain(self):
        self.hops += 100  # must reach no outcome
        return {"believes": self.heard}


class Peasant(tw.Agent):
    """Does a little of everything, at random."""

    births: float = 0.0
    murders: float = 0.0
    naps: float = 0.0
    talk: float = 0.0
    consults: float = 0.0
    delay: float = -1.0  # of effects that outlast their tick, if it is not negative
    wealth: int = 0
    diary: tw.Log[int] = tw.field(default_factory=tw.Log)

    async def step(self, ctx):
        rng = ctx.rng
        self.wealth += sum(o.applied for o in ctx.outcomes)
        self.diary.append(len(ctx.mail))
        for mail in ctx.mail:
            if isinstance(mail.message, tw.Reply):
                self.wealth += mail.message.result or 0
        (ctx.subscribe if ctx.tick % 10 < 7 else ctx.unsubscribe)("news")
        ctx.intend(Grab(rng.below(ctx.view.spots)))
        if rng.random() < self.talk:
            ctx.broadcast("news", Chat(self.wealth % 5))
            try:
                self.wealth += await ctx.ask(rng.below(ctx.id + 1), Chat(0))
            except tw.AskFailed:
                self.wealth -= 1
        if rng.random() < self.consults:
            if self.delay < 0:
                with contextlib.suppress(tw.EffectFailed):  # a crash leaves a call uncertain
                    self.wealth += await consult(ctx.view.wage)
            else:
                ctx.start(consult(ctx.view.wage, self.delay))
        if rng.random() < self.births:
            ctx.spawn(Peasant(self.births / 2, self.murders, self.naps, self.talk))
        if rng.random() < self.murders:
            ctx.intend(Stab(rng.below(ctx.id + 1)))
        if rng.random() < self.naps:
            ctx.sleep(1 + rng.below(5))

    async def answer(self, ctx, asker, question):
        return self.wealth % 3


class Geese(tw.Cohort):
    fed: tw.Ints = tw.column(0)
    honks: tw.Ints = tw.column(0)

    def step(self, ctx):
        np.add.at(self.fed, ctx.mail(Prize).rows, 1)
        np.add.at(self.honks, ctx.mail(Chat).rows, 1)
        ctx.subscribe("news", ctx.ids % 2 == 0)
        ctx.intend(Grab, spot=(ctx.ids + ctx.tick) % ctx.view.spots)

    def explain(self):
        return {"fed": self.fed}
