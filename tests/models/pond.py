"""A world with a map of its own, in which one of everything happens that a timeline marks."""

from typing import Literal

import numpy as np

import tickwork as tw


class Shout(tw.Input):
    """Call across the water."""

    words: str
    mood: Literal["calm", "cross"] = "calm"
    times: int = 1
    at: int | None = None


class Pond(tw.World):
    rain: int = 1
    level: int = 0
    smudged: bool = False
    echo: str = ""
    frogs: list[int] = tw.field(default_factory=list)

    def born(self, ctx, ids, parents):
        self.frogs += ids.tolist()

    def died(self, ctx, ids):
        self.frogs = [id for id in self.frogs if id not in ids]

    @tw.system(tw.Phase.WORLD)
    def fill(self, ctx):
        self.level += self.rain
        ctx.metric("level", self.level)

    @tw.handles(Shout)
    def shout(self, ctx, shout):
        if shout.times < 1:
            return tw.Rejected("too quiet")
        self.echo = f"{shout.words} {shout.mood} {shout.times} {shout.at}"
        return None

    def describe(self, id):
        return {"heard": self.echo}

    def sketch(self, tick):
        if self.smudged:
            self.level = -1
        ids = np.array(self.frogs)
        frogs = tw.Markers(ids, np.full(len(ids), tick % 10 + 0.5), ids % 4 + 0.5, radius=0.3)
        depth = tw.Layer("depth", np.ones((6, 10)), "#2f8fe8")
        return tw.Sketch(10, 6, frogs, [depth], caption=self.echo or f"Level {self.level}")


class Frog(tw.Agent):
    on_failure = "restart"

    async def step(self, ctx):
        match ctx.id, ctx.tick:
            case 0, 8:
                ctx.spawn(Frog())
            case 1, 12:
                ctx.stop()
            case 2, 15:
                raise RuntimeError("a cramp")
