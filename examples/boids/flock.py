"""The boids of boids.py as one cohort, steered by a kernel."""

import numpy as np
from boids import COHERE, MATCH, SEPARATE, Fly

from tickwork import Cohort, CohortContext, Floats, kernel, maths


@kernel
def steer(own: Floats, near, along: Floats, separation: float) -> None:
    turn, seen = np.zeros(own.shape), np.zeros(len(own))
    for i, row in enumerate(near.rows):
        pull = COHERE - SEPARATE if near.distance[i] < separation else COHERE
        turn[row, 0] += pull * near.dx[i] + MATCH * along[i, 0]
        turn[row, 1] += pull * near.dy[i] + MATCH * along[i, 1]
        seen[row] += 1
    for row in range(len(own)):
        if seen[row]:
            x, y = own[row, 0] + turn[row, 0] / seen[row], own[row, 1] + turn[row, 1] / seen[row]
            length = maths.sqrt(x * x + y * y)
            own[row, 0], own[row, 1] = x / length, y / length


class Flock(Cohort):
    vision: float = 10.0
    separation: float = 2.0

    def step(self, ctx: CohortContext) -> None:
        near, heading = ctx.view.sky.pairs(ctx.ids, self.vision), ctx.view.heading.get(ctx.ids)
        steer(heading, near, ctx.view.heading.get(near.others), self.separation)
        ctx.intend(Fly, x=heading[:, 0], y=heading[:, 1])
