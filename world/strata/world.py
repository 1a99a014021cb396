"""The world itself: its settings, and what it does in each phase of a tick."""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ...runtime.arrays import Array, Ints, read_only
from ...runtime.channels import Act, Ports, takes_legend
from ...runtime.hashing import derive_all
from ...runtime.model import Phase, World, handles, system
from ...runtime.resolver import Batch
from ...runtime.rng import Rng
from ...runtime.sketch import Sketch
from ...runtime.streams import Streams
from ...runtime.system_context import SystemContext
from . import actions, genome, physics, senses
from . import bodies as body
from .bodies import AGE, CELL, ENERGY, FACING, HYDRATION, Bodies
from .land import CLOSED, MATERIALS, RIPENING, SIDES, Land
from .senses import Wiring
from .sketch import sketch

LIMITS = {
    "regions": (1, 4096),
    "w": (2, 2048),
    "h": (2, 2048),
    "micro_per_decision": (1, 1000),
    "dev_interval": (1, 1_000_000),
}
MAX_CELLS = 1 << 23
MAX_OPENED = 4  # regions beyond the first ones, so that memory is bounded
CELLS_PER_FOUNDER = 8
PORTS = Ports(len(senses.CHANNELS), len(actions.ACTIONS))


class Tally(msgspec.Struct):
    births: int = 0
    deaths: int = 0
    ticks_lived: int = 0  # by the dead


class Strata(World):
    """Regions of layered ground, and a body for each agent. docs/strata.md gives the rules."""

    regions: int = 4
    w: int = 25
    h: int = 25
    dev_interval: int = 5
    scramble: bool = False

    # State. Set-up replaces these stand-ins.
    land: Land = msgspec.field(default_factory=Land.nowhere)
    bodies: Bodies = msgspec.field(default_factory=lambda: Bodies.blank(np.arange(0)))
    wiring: Wiring = msgspec.field(default_factory=lambda: Wiring.draw(Rng(0), False))
    tally: Tally = msgspec.field(default_factory=Tally)

    behaviour = 1
    setup_only = ("regions", "w", "h", "scramble", "land", "bodies", "wiring", "tally")
    max_founders = 1_000_000

    def validate(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise ValueError(f"{name} must be from {low:,} to {high:,}, not {value:,}")
        if (cells := self.regions * self.w * self.h) > MAX_CELLS:
            raise ValueError(f"regions * w * h is {cells:,} cells, past the limit of {MAX_CELLS:,}")

    def setup(self, ctx: SystemContext) -> None:
        seeds = [ctx.stream("strata", "region", region).seed for region in range(self.regions)]
        self.land = Land.in_a_row(seeds, self.w, self.h)
        self.bodies, self.tally = Bodies.blank(np.arange(0)), Tally()
        self.wiring = Wiring.draw(ctx.stream("strata", "wiring"), self.scramble)
        self.measure(ctx)

    def view(self) -> Ports:
        return PORTS

    # A tick

    @system(Phase.WORLD)
    def flow(self, ctx: SystemContext) -> None:
        land = self.land
        dt, summer = np.float32(1 / self.micro_per_decision), np.float32(physics.season(ctx.tick))
        physics.flow(land.fields, land.sources, land.constants, self.w, dt, summer)

    @system(Phase.WORLD, priority=1)
    def settle(self, ctx: SystemContext) -> None:
        if ctx.microstep or ctx.tick % physics.SETTLE_TICKS:
            return
        land, fallen = self.land, np.zeros(len(self.land.ground), np.bool_)
        rngs = Streams(derive_all(land.seeds, ctx.tick))
        physics.settle(land.fields, land.ground, land.materials, land.constants, rngs, fallen)
        self.bodies.hurt(fallen[self.bodies.marks[:, CELL]], body.COLLAPSE_HARM, body.COLLAPSE)
        if self._has_room():
            ripened = physics.SETTLE_TICKS * land.constants[:, [RIPENING]] * (land.links == CLOSED)
            land.readiness = np.minimum(land.readiness + ripened, 1.0)

    @system(Phase.SENSE)
    def sense(self, ctx: SystemContext) -> None:
        land, bodies, wiring = self.land, self.bodies, self.wiring
        shown = np.empty((len(bodies.ids), PORTS.channels))
        cells = land.fields, land.ground, land.materials, self._beside
        numbers = tuple(wiring.channels.argsort().tolist())
        senses.sense(bodies.vitals, bodies.marks, *cells, land.readiness, numbers, shown)
        if self.scramble:
            senses.scramble(shown, wiring.warps, wiring.flipped)
        ctx.observe(bodies.ids, read_only(shown))

    @handles(Act, batch=True)
    def act(self, ctx: SystemContext, batch: Batch[Act]) -> None:
        land, bodies = self.land, self.bodies
        cells = land.fields, land.ground, land.materials, self._beside
        rows, judged = bodies.rows(batch.actors), np.empty((3, len(batch)), np.int64)
        numbers, meanings = np.array(batch.action), self.wiring.actions
        actions.judge(rows, numbers, meanings, bodies.marks, *cells, land.readiness, judged)
        tried, refusals, keys = judged
        for refusal in np.bincount(refusals)[1:].nonzero()[0] + 1:
            batch.reject(refusals == refusal, actions.REASONS[refusal])
        won = batch.claim("strata", keys, keys != actions.NO_CLAIM)
        actions.perform(rows, tried, batch.applied, bodies.vitals, bodies.marks, *cells)
        for row in rows[won & (keys == actions.FRONTIER)].tolist():
            self._open(*bodies.marks[row, [CELL, FACING]].tolist())

    @system(Phase.DEVELOP)
    def metabolise(self, ctx: SystemContext) -> None:
        land, bodies = self.land, self.bodies
        fates = np.empty(len(bodies.ids), np.int64)
        body.metabolise(
            bodies.vitals, bodies.marks, bodies.genomes, land.fields, land.ground, fates
        )
        dying = fates.nonzero()[0]
        for id, cause in zip(bodies.ids[dying].tolist(), fates[dying].tolist(), strict=True):
            ctx.remove(id, body.CAUSES[cause])

    @system(Phase.DEVELOP, priority=1)
    def breed(self, ctx: SystemContext) -> None:
        if ctx.tick % self.dev_interval == 0:
            ready = self.bodies.ids[self.bodies.ready_to_breed(self.w * self.h)].tolist()
            if parents := [id for id in ready if ctx.alive(id)]:
                ctx.breed(parents)

    @system(Phase.DEVELOP, priority=2)
    def grow(self, ctx: SystemContext) -> None:
        if ctx.tick % self.dev_interval == 0:
            body.grow(self.bodies.vitals, self.bodies.marks, self.bodies.genomes)

    @system(Phase.DEVELOP, priority=3)
    def measure(self, ctx: SystemContext) -> None:
        """Births and deaths come after the phase's systems, so their hooks measure again."""
        tally, alive = self.tally, len(self.bodies.ids)
        lived = tally.ticks_lived + int(self.bodies.marks[:, AGE].sum(dtype=np.int64))
        ctx.metric("alive", alive)
        ctx.metric("mean_lifetime", lived / max(alive + tally.deaths, 1))
        ctx.metric("births", tally.births)
        ctx.metric("deaths", tally.deaths)
        ctx.metric("regions", len(self.land.seeds))

    # Births and deaths

    def born(self, ctx: SystemContext, ids: Ints, parents: Ints) -> None:
        newborn, rngs = Bodies.blank(ids), ctx.streams(ids, "strata birth")
        newborn.marks[:, FACING] = (len(SIDES) * rngs.random()).astype(np.int32)
        if len(at := (parents < 0).nonzero()[0]):
            newborn.genomes[at] = genome.founders(rngs[at])
            newborn.marks[at, CELL] = self._homes(ctx.lineages(ids[at]), rngs[at])
        if len(at := (parents >= 0).nonzero()[0]):
            self._bear(newborn, at, self.bodies.rows(parents[at]), rngs[at])
        self.bodies.add(newborn)
        told = list(map(takes_legend, ctx.kinds(ids)))
        ctx.observe(ids, self.wiring.endowments(newborn.genomes, told))
        self.measure(ctx)

    def died(self, ctx: SystemContext, ids: Ints) -> None:
        rows = self.bodies.rows(ids)
        self.tally.deaths += len(rows)
        self.tally.ticks_lived += int(self.bodies.marks[rows, AGE].sum(dtype=np.int64))
        self.bodies.remove(rows)
        self.measure(ctx)

    def sketch(self, tick: int) -> Sketch:
        return sketch(self, tick)

    def describe(self, id: int) -> dict[str, Any]:
        """One living body, in plain named values."""
        bodies = self.bodies
        row = int(bodies.ids.searchsorted(id))
        if row == len(bodies.ids) or bodies.ids[row] != id:
            raise LookupError(f"agent {id} has no living body")
        marks, genes = bodies.marks[row].tolist(), bodies.genomes[row]
        region, cell = divmod(marks[CELL], self.w * self.h)
        y, x = divmod(cell, self.w)
        plan = genome.plan(genes)
        return {
            "place": {"region": region, "x": x, "y": y, "facing": SIDES[marks[FACING]]},
            "age": marks[AGE],
            "vitals": dict(zip(body.VITALS, bodies.vitals[row].tolist(), strict=False)),
            "organs": [name for name in plan if marks[body.ORGAN_SET] & genome.BITS[name]],
            "load": (None, *MATERIALS)[marks[body.LOAD]],
            "genome": {
                "plan": plan,
                **dict(zip(genome.GENES, genome.express(genes).tolist(), strict=True)),
            },
        }

    @functools.cached_property
    def _beside(self) -> Array:
        """It follows from the links, so it is no state and costs no hashing."""
        return self.land.neighbours(self.w, self.h)

    def _homes(self, lineages: list[str], rngs: Streams) -> Ints:
        """Each lineage fills the regions in order, so one more region moves nobody who had room."""
        size = self.w * self.h
        seen: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
        index = np.array([next(seen[lineage]) for lineage in lineages])
        regions = index // max(size // CELLS_PER_FOUNDER, 1) % self.regions
        cells: Ints = regions * size + (size * rngs.random()).astype(np.int64)
        return cells

    def _bear(self, newborn: Bodies, at: Ints, mothers: Ints, rngs: Streams) -> None:
        """A child starts beside its mother, with energy and water that she gives up."""
        bodies = self.bodies
        fathers = bodies.mates(mothers, rngs.random(), self.w * self.h)
        newborn.genomes[at] = genome.offspring(
            bodies.genomes[mothers], bodies.genomes[fathers], rngs
        )
        newborn.marks[at, CELL] = bodies.marks[mothers, CELL]
        litter = np.bincount(mothers)[mothers]  # more than 1 only if a mind spawns by itself
        for vital in (ENERGY, HYDRATION):
            given = np.minimum(bodies.vitals[mothers, vital], body.DOWRY)
            newborn.vitals[at, vital] = given / litter
            bodies.vitals[mothers, vital] -= given
        bodies.marks[mothers, body.NEXT_BROOD] = bodies.marks[mothers, AGE] + body.BROOD_TICKS
        self.tally.births += len(at)

    def _has_room(self) -> bool:
        return len(self.land.seeds) < self.regions + MAX_OPENED

    def _open(self, cell: int, side: int) -> None:
        self.land = self.land.opened(cell // (self.w * self.h), side, self.w, self.h)
        del self._beside
        if not self._has_room():
            self.land.readiness[:] = 0.0
