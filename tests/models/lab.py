"""A model for sweeps. Its world can be told to fail, to kill its process, or to wait."""

import os
import signal
import time
from pathlib import Path

import tickwork as tw


@tw.effect(retry=True)
async def linger(mark: str) -> None:
    """Leave this process's id in the file `mark`, and wait until that is removed."""
    import anyio

    Path(f"{mark}.new").write_text(str(os.getpid()))
    Path(f"{mark}.new").rename(mark)
    while Path(mark).exists():
        await anyio.sleep(0.01)


class Lab(tw.World):
    rate: float = 1.0
    noise: float = 1.0
    total: float = 0.0
    trouble: str = ""
    data: str = ""
    mark: str = ""
    label: str = ""

    def setup(self, ctx):
        if self.data:
            self.rate = float(ctx.read(self.data))

    @tw.system(tw.Phase.WORLD)
    async def grow(self, ctx):
        self.total += self.rate + self.noise * ctx.rng.normal()
        if ctx.tick == 3:
            await self.misbehave(ctx)
        ctx.metric("total", self.total)

    async def misbehave(self, ctx):
        if self.trouble == "raise":
            raise ValueError("<b>spilt</b>")
        if self.trouble == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        while self.trouble == "hang" and Path(self.mark).exists():
            time.sleep(0.01)
        if self.trouble == "end":
            ctx.end("done")
        if self.trouble == "linger":
            await linger(self.mark)
        if self.trouble == "read":
            for name in ("nowhere.txt", "data/bonus.txt"):
                try:
                    self.total += float(ctx.read(name))
                except tw.EffectFailed:
                    self.total -= 1


class Asker(tw.Agent):
    until: int = 1000
    heard: str = ""

    async def step(self, ctx):
        if ctx.tick <= self.until:
            self.heard = await ctx.oracle.text(f"tick {ctx.tick}, draw {ctx.rng.next()}")
