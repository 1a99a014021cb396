"""Strata with some bodies steered from outside, by one recorded input a tick."""

import msgspec
import numpy as np

from ...runtime.arrays import locate
from ...runtime.channels import Act, Ports
from ...runtime.cohort_context import CohortContext
from ...runtime.model import Cohort, Phase, handles, system
from ...runtime.system_context import SystemContext
from ...runtime.values import Input
from .world import PORTS, Strata


class Steer(Input, frozen=True):
    """What these agents do in the tick that admits it. The ids are in order."""

    ids: tuple[int, ...]
    actions: tuple[int, ...]


class Orders(Ports, frozen=True):
    steer: Steer


class Steered(Cohort):
    """Does as it is told, and nothing otherwise."""

    behaviour = 1

    def step(self, ctx: CohortContext) -> None:
        steer = ctx.view.steer
        found, rows = locate(ctx.ids, np.array(steer.ids, np.int64))
        chosen = np.zeros(len(ctx), np.int64)
        chosen[rows] = np.array(steer.actions, np.int64)[found]
        ctx.intend(Act, where=rows, action=chosen)


class SteeredStrata(Strata):
    """Mail would arrive a tick late, so the actions reach their agents through the view."""

    children_left: int = 0  # that the steered may yet have
    steer: Steer = msgspec.field(default_factory=lambda: Steer((), ()))

    def view(self) -> Orders:
        return Orders(PORTS.channels, PORTS.actions, self.steer)

    @handles(Steer)
    def take(self, ctx: SystemContext, steer: Steer) -> None:
        self.steer = steer

    @system(Phase.RESOLVE)
    def forget(self, ctx: SystemContext) -> None:
        self.steer = Steer((), ())

    def breed(self, ctx: SystemContext) -> None:
        """A trainer must be told beforehand how many agents there can be."""
        if ctx.tick % self.dev_interval:
            return
        ready = self.bodies.ids[self.bodies.ready_to_breed(self.w * self.h)]
        steered = np.intersect1d(ready, ctx.agents(Steered))
        allowed, barren = steered[: self.children_left], steered[self.children_left :]
        self.children_left -= len(allowed)
        if len(parents := np.setdiff1d(np.intersect1d(ready, ctx.agents()), barren)):
            ctx.breed(parents)
