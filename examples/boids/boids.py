"""Reynolds's boids: each steers towards its neighbours, off the nearest, and along with all."""

import numpy as np

from tickwork import (
    Agent,
    Batch,
    Context,
    Intent,
    Ints,
    Ledger,
    Plane,
    SystemContext,
    World,
    field,
    handles,
    maths,
)

COHERE, SEPARATE, MATCH = 0.03, 0.015, 0.05


class Fly(Intent):
    x: float
    y: float


class Boid(Agent):
    vision: float = 10.0
    separation: float = 2.0

    async def step(self, ctx: Context) -> None:
        x, y = ctx.view.heading.get(ctx.id)
        if near := ctx.view.sky.near(ctx.id, self.vision):
            turn_x = turn_y = 0.0
            along = ctx.view.heading.get([seen[0] for seen in near])
            for (_, dx, dy, distance), (along_x, along_y) in zip(near, along, strict=True):
                pull = COHERE - SEPARATE if distance < self.separation else COHERE
                turn_x += pull * dx + MATCH * along_x
                turn_y += pull * dy + MATCH * along_y
            x, y = x + turn_x / len(near), y + turn_y / len(near)
            length = maths.sqrt(x * x + y * y)
            x, y = x / length, y / length
        ctx.intend(Fly(x, y))


class Air(World):
    sky: Plane
    speed: float = 1.0
    heading: Ledger = field(default_factory=lambda: Ledger("pair"))

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        rng, sky = ctx.streams(ids, "start"), self.sky
        sky.place(ids, np.column_stack([rng.uniform(0, sky.width), rng.uniform(0, sky.height)]))
        self.heading.put(ids, np.column_stack([rng.uniform(-1, 1), rng.uniform(-1, 1)]))

    @handles(Fly, batch=True)
    def fly(self, ctx: SystemContext, batch: Batch[Fly]) -> None:
        heading = np.column_stack([batch.x, batch.y])
        self.heading.put(batch.actors, heading)
        self.sky.place(batch.actors, self.sky.where(batch.actors) + self.speed * heading)
        x, y = maths.total(batch.x), maths.total(batch.y)
        ctx.metric("alignment", maths.sqrt(x * x + y * y) / len(batch))
