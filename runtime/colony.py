"""A colony and its tick: a pure function of the state before it, the seed and the tick's inputs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

from blake3 import blake3

from ..traces.records import BEFORE_TICK_0, WORLD, Admitted, Births, Inputs, TickRecord
from . import collector, inputs, lifecycle, tasks
from .catalogue import Catalogue
from .census import Census, Group
from .decide import decide
from .deferred import Deferred, place
from .effects import Door
from .errors import blame
from .guard import Guard
from .hashing import stable_hash
from .model import Phase, World
from .moment import Moment
from .observations import Observations
from .post import Letters
from .resolver import resolve
from .scenario import Scenario
from .schedule import Schedule
from .schema import encoder
from .system_context import SystemContext
from .verdicts import Verdicts
from .view import freeze

#: The engine's own part of a phase. It runs after systems of negative priority and before the rest.
ENGINE: dict[Phase, Callable[[Moment], None]] = {
    Phase.INPUT: inputs.admit,
    Phase.DECIDE: decide,
    Phase.RESOLVE: resolve,
    Phase.DEVELOP: lifecycle.carry_out_orders,
}
_THE_WORLD = ["the world"]


class Colony:
    record: TickRecord  # of the latest tick

    def __init__(self, world: World, seed: int, catalogue: Catalogue) -> None:
        self.world, self.seed, self.catalogue = world, seed, catalogue
        self.schedule = Schedule(type(world))
        self.census = Census(catalogue)
        self.deferred = Deferred()
        self.disabled: list[str] = []
        self.ended: str | None = None
        self.oracles: dict[str, dict[str, Any]] = {}  # each one's model and parameters
        self.tick = -1
        # What the latest tick left for the next one to deliver.
        self.verdicts: dict[type, Verdicts] = {}
        self.letters: list[Letters] = []
        self.births: list[Births] = []
        # Not state: these reach no outcome.
        self.metrics: dict[str, int | float] = {}
        self.observations = Observations()
        self.backwards = False  # step agents in the opposite order
        self.remote_seconds = 0.0  # the CPU time that workers have spent on it
        self._buffer = bytearray()
        self._plan = [(phase, steps) for phase in Phase if (steps := self._steps_of(phase))]
        catalogue.add_all([type(world), *self.schedule.handlers])

    @classmethod
    def found(cls, scenario: Scenario, door: Door) -> Self:
        """Run set-up, which is tick 0."""
        colony = cls(scenario.make_world(), scenario.seed, Catalogue(scenario.loader))
        colony.disabled = sorted(name for name, on in scenario.systems.items() if not on)
        colony.oracles = scenario.oracles
        for entry in scenario.entries:
            group = colony.census.add_group(
                Group(entry.lineage, entry.kind, entry.cohort, entry.fields)
            )
            key, count = stable_hash("founder", entry.lineage), entry.count
            colony.census.expect(0, [group] * count, [WORLD] * count, [key] * count)
        now = Moment(colony, 0, (), door)
        with colony.guard, now:
            _run(now, SystemContext(now, "system setup", ("setup",)), type(colony.world).setup)
            lifecycle.settle(now)
        colony._commit(now, BEFORE_TICK_0)
        return colony

    def step(self, admitted: Sequence[Admitted], door: Door) -> TickRecord:
        """Run one tick. If it raises, the colony is half-changed and must be dropped."""
        now = Moment(self, self.tick + 1, admitted, door)
        with collector.paused():
            with self.guard, now:
                self._run_phases(now)
            return self._commit(now, self.record.digests.chain)

    @functools.cached_property
    def guard(self) -> Guard:
        kinds = type(self.world), *(group.kind for group in self.census.groups)
        return Guard(kind.__module__ for kind in kinds)

    def _run_phases(self, now: Moment) -> None:
        census = self.census
        for phase, steps in self._plan:
            for microstep in range(self.world.micro_per_decision if phase is Phase.WORLD else 1):
                for name, method in steps:
                    if name is None:
                        method(now)
                    elif name not in self.disabled:
                        path = ("system", name, phase, now.tick, microstep)
                        _run(now, SystemContext(now, f"system {name}", path, microstep), method)
            if census.nursery.keys or census.leaving:
                lifecycle.settle(now)

    def view(self, path: str) -> Any:
        try:
            return freeze(type(self.world).view(self.world), path)
        except Exception as error:
            raise blame(self.tick + 1, "the world's view", error) from error

    def header(self) -> dict[str, Any]:
        """The colony's own state, apart from the world's and the agents'."""
        return {
            "seed": self.seed,
            "next_id": self.census.next_id,
            "disabled": self.disabled,
            "ended": self.ended,
            "deferred": self.deferred.stored(),
        } | ({"oracles": self.oracles} if self.oracles else {})

    def state_digest(self) -> bytes:
        census = self.census
        cohorts = [(m.roll, m.topics, m.hashed()) for m in census.cohorts.values()]
        parts = self.header(), census.groups_digest, census.actors.digest(), self.world, cohorts
        encoder.encode_into(parts, self._buffer)
        return blake3(self._buffer).digest()

    def check_world(self, tick: int) -> None:
        self.census.owners.release(_THE_WORLD)
        self.census.owners.check(tick, _THE_WORLD, [self.world])

    def _commit(self, now: Moment, chain: bytes) -> TickRecord:
        self.check_world(now.tick)
        self.verdicts, self.letters, self.births = (
            now.verdicts,
            now.outbox.seal(),
            now.events.births,
        )
        for letters in self.letters:
            self.catalogue.add(letters.rows.kind)
        events = now.events
        events.intents = [verdicts.block() for verdicts in self.verdicts.values()]
        events.messages = [letters.block() for letters in self.letters]
        entered = Inputs(list(now.admitted), sorted(now.effects, key=place))
        sections = map(encoder.encode, (entered, events, now.measures))
        self.record = TickRecord.seal(chain, now.tick, *sections, self.state_digest())  # type: ignore[call-arg]
        self.tick, self.observations = now.tick, now.observations
        if now.measures.metrics:
            self.metrics = self.metrics | now.measures.metrics
        return self.record

    def _steps_of(self, phase: Phase) -> list[tuple[str | None, Callable[..., Any]]]:
        systems = [system for system in self.schedule.systems if system.phase is phase]
        steps: list[tuple[str | None, Callable[..., Any]]] = [(s.name, s.method) for s in systems]
        if phase in ENGINE:
            steps.insert(sum(system.priority < 0 for system in systems), (None, ENGINE[phase]))
        return steps


def _run(now: Moment, ctx: SystemContext, method: Callable[..., Any]) -> None:
    try:
        returned = method(now.colony.world, ctx)
    except Exception as error:
        raise blame(now.tick, ctx._source, error) from error
    if returned is not None and inspect.iscoroutine(returned):
        tasks.run_effects(now, tasks.resume([(_blamed(now, ctx, returned), ctx, ())]))


async def _blamed(now: Moment, ctx: SystemContext, system: Any) -> None:
    try:
        await system
    except Exception as error:
        raise blame(now.tick, ctx._source, error) from error
