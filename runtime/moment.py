"""One tick in progress: all that it gathers before it is committed."""

import collections
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..traces.records import Admitted, Effect, Events, Measures
from .claims import Claims
from .effects import Call, Door, Request, ticking
from .errors import RunFailed
from .observations import Observations
from .outbox import Outbox
from .tasks import Caller
from .verdicts import Intents, Verdicts

if TYPE_CHECKING:
    from .colony import Colony

MAX_EFFECTS = 100_000  # of one agent or system in one tick


class Moment:
    def __init__(
        self, colony: "Colony", tick: int, admitted: Sequence[Admitted], door: Door
    ) -> None:
        self.colony, self.tick, self.admitted, self.door = colony, tick, admitted, door
        self.events, self.measures = Events(), Measures()
        self.effects: list[Effect] = []
        self.requests: list[Request[Any]] = []  # the asks and calls that model code has made
        self.inputs: list[Any] = []  # the values that systems read as `ctx.inputs`
        self.observations = Observations()
        self.intents: dict[type, list[Intents]] = {}
        self.verdicts: dict[type, Verdicts] = {}
        self.outbox = Outbox()
        self.left: set[int] = set()  # in earlier phases
        #: What steps asked for themselves, to be done in DEVELOP: (agent, verb, argument).
        self.orders: list[tuple[int, str, Any]] = []
        #: Children that cohorts spawned: (group, parents, columns).
        self.broods: list[tuple[int, Any, dict[str, Any]]] = []

    def __enter__(self) -> None:
        self._outer, ticking.requests = ticking.requests, self.requests

    def __exit__(self, error: object, *details: object) -> None:
        ticking.requests = self._outer
        dropped = [str(request) for request in self.requests if not request.taken]
        if not dropped or error is not None or self.events.failures:
            return
        # A request that failed may have cut short the code that was to await another.
        if not any(getattr(request, "error", None) for request in self.requests):
            raise RunFailed(
                f"tick {self.tick}: {min(dropped)} was never awaited, so it did nothing; "
                "put `await` before it"
            )

    @functools.cached_property
    def claims(self) -> Claims:
        return Claims()

    @functools.cached_property
    def _calls(self) -> collections.Counter[int]:
        return collections.Counter()

    def number(self, call: Call[Any], caller: Caller) -> Effect:
        """The record of a call, with its place among its caller's calls in this tick."""
        (agent, key), call.taken = caller._identity(), True
        ordinal = self._calls[key]
        if ordinal >= MAX_EFFECTS:
            raise RunFailed(
                f"tick {self.tick}, agent {agent}: over {MAX_EFFECTS:,} effects in one tick"
            )
        self._calls[key] += 1
        return Effect(self.tick, key, ordinal, agent, call.function.name, call.request)

    def perform(self, wave: list[tuple[Effect, Call[Any]]]) -> None:
        self.door.perform([(effect, call.function) for effect, call in wave])
        for effect, call in wave:
            self.effects.append(effect)
            call.settle(effect)
