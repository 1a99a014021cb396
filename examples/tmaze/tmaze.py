"""Rats in a T-maze. One arm has food, the other a shock, and a cue at the foot tells which.

Each rat is an ordinary async agent whose state is a generative model and its beliefs.
"""

import numpy as np

import tickwork
from tickwork.agents.inference import Beliefs, Model

CENTRE, LEFT, RIGHT, CUE = range(4)
NOTHING, FOOD, SHOCK = range(3)
MOVES = 2  # in a trial


def senses(place, side):
    """Where it is, what it gets there, and what the cue shows (0 when it is out of sight)."""
    got = NOTHING if place in (CENTRE, CUE) else FOOD if place == LEFT + side else SHOCK
    return place, got, 1 + side if place == CUE else 0


def moved(place, to):
    return place if place in (LEFT, RIGHT) else to  # there is no way back from an arm


def maze_model():
    """The factors are the rat's place and the side with the food."""
    a = [np.zeros((outcomes, 4, 2)) for outcomes in (4, 3, 3)]
    for place, side in np.ndindex(4, 2):
        for modality, outcome in enumerate(senses(place, side)):
            a[modality][outcome, place, side] = 1
    walk = np.zeros((4, 4, 4))
    for place, to in np.ndindex(4, 4):
        walk[moved(place, to), place, to] = 1
    return Model(
        A=a,
        B=[walk, np.eye(2)[..., np.newaxis]],
        C=[np.zeros(4), [0, 3, -6], np.zeros(3)],
        D=[np.eye(4)[CENTRE], [0.5, 0.5]],
        policy_len=MOVES,
        gamma=32,
    )


class Go(tickwork.Intent):
    to: int


class Rat(tickwork.Agent):
    model: Model = tickwork.field(default_factory=maze_model)
    beliefs: Beliefs | None = None

    def setup(self, ctx):
        self.beliefs = self.model.beliefs()

    async def step(self, ctx):
        if ctx.observation[0] == CENTRE:  # a new trial
            self.model.reset(self.beliefs)
        to, _ = self.model.step(self.beliefs, ctx.observation, ctx.rng)
        ctx.intend(Go(int(to)))

    def explain(self):
        return self.model.explain(self.beliefs)


class Maze(tickwork.World):
    places: dict[int, int] = {}
    sides: dict[int, int] = {}
    fed: int = 0
    shocked: int = 0

    @tickwork.system(tickwork.Phase.SENSE)
    def sense(self, ctx):
        if ctx.tick % MOVES == 1:
            self.places = dict.fromkeys(self.places, CENTRE)
            self.sides = {rat: ctx.rng.below(2) for rat in self.places}
        rats = list(self.places)
        ctx.observe(rats, [senses(self.places[rat], self.sides[rat]) for rat in rats])

    @tickwork.handles(Go)
    def go(self, ctx, rat, intent):
        self.places[rat] = moved(self.places[rat], intent.to)

    @tickwork.system(tickwork.Phase.DEVELOP)
    def score(self, ctx):
        if ctx.tick % MOVES == 0:
            got = [senses(place, self.sides[rat])[1] for rat, place in self.places.items()]
            self.fed += got.count(FOOD)
            self.shocked += got.count(SHOCK)
        ctx.metric("fed", self.fed)
        ctx.metric("shocked", self.shocked)

    def born(self, ctx, ids, parents):
        self.places |= dict.fromkeys(ids.tolist(), CENTRE)
