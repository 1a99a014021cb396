"""The door of a replay: effects are answered from the record, and nothing outside is touched."""

import reprlib
from collections.abc import Sequence

from ..traces.encoding import pack
from ..traces.records import Effect
from .deferred import place
from .errors import Diverged
from .outside import Job, same_request

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 200


class RecordedDoor:
    def __init__(self, effects: list[Effect]) -> None:
        self._recorded = {place(effect): effect for effect in effects}

    def perform(self, calls: Sequence[Job]) -> None:
        for effect, _ in calls:
            recorded = self._recorded.get(place(effect))
            caller = f"agent {effect.agent}" if effect.agent >= 0 else "a system"
            who = f"tick {effect.tick}, {caller}"
            if recorded is None:
                raise Diverged(
                    f"{who}: the record has no effect {effect.name}({_short.repr(effect.request)})",
                    effect.tick,
                )
            if not same_request(recorded, effect):
                raise Diverged(
                    f"{who}: effect {effect.name} differs from the record: "
                    f"{_difference(recorded, effect)}",
                    effect.tick,
                )
            effect.result, effect.error = recorded.result, recorded.error


def _difference(recorded: Effect, now: Effect) -> str:
    if recorded.name != now.name:
        return f"it was {recorded.name}"
    pairs = {
        name: (recorded.request.get(name), now.request.get(name))
        for name in recorded.request | now.request
    }
    return "; ".join(
        f"{name} was {_short.repr(a)} and is {_short.repr(b)}"
        for name, (a, b) in pairs.items()
        if pack(a) != pack(b)
    )
