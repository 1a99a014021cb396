"""A cohort that spreads, and uses all that a cohort can: outcomes, mail, topics, births, stops."""

import numpy as np

from tickwork import Cohort, Floats, Intent, Ints, Message, Phase, World, column, handles, system


class Peck(Intent):
    seed: int


class Chirp(Message):
    pitch: float


class Yard(World):
    seeds: int = 6
    weighed: int = 0

    @system(Phase.SENSE)
    def sense(self, ctx):
        ids = ctx.agents()
        ctx.observe(ids, ctx.streams(ids, "light").random())

    @handles(Peck, batch=True)
    def peck(self, ctx, batch):
        return batch.claim("seed", batch.seed) * 0.5

    @system(Phase.DEVELOP)
    def weigh(self, ctx):
        first = int(ctx.agents()[0])
        if ctx.tick % 4 == 0:
            self.weighed += int(ctx.agent(first).fed[0]) + int(ctx.column(Hens, "fed").max())
        if ctx.tick % 3 == 0:
            ctx.breed([first])
            ctx.remove(first)


class Hens(Cohort):
    spreads = True
    fed: Ints = column(0)
    memory: Floats = column(0)
    boldness: float = 0.7

    def setup(self, ctx):
        self.memory = np.zeros((len(ctx), 3))
        if len(ctx.heirs):
            self.memory[ctx.heirs] = ctx.parent_state.memory

    def step(self, ctx):
        pecked, heard = ctx.outcomes(Peck), ctx.mail(Chirp)
        self.fed[pecked.rows] += pecked.applied
        self.memory[:, 0] += ctx.observations
        np.add.at(self.memory[:, 1], heard.rows, heard.messages.pitch)
        ctx.intend(Peck, where=ctx.rng.chance(self.boldness), seed=ctx.rng.below(ctx.view.seeds))
        ctx.subscribe("yard", where=self.fed > 1)
        ctx.broadcast(Chirp, "yard", where=ctx.rng.chance(0.1), pitch=ctx.rng.normal())
        ctx.send(Chirp, to=ctx.ids - (ctx.ids > 0), pitch=self.memory[:, 0])
        ctx.spawn(where=ctx.rng.chance(0.5 / (10 + ctx.tick)), fed=self.fed)
        ctx.stop(where=ctx.rng.chance(0.2 / (10 + ctx.tick)))
