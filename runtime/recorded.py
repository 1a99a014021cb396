"""The door of a replay: effects are answered from the record, and nothing outside is touched."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..traces.diff import from_where_they_part
from ..traces.encoding import pack
from ..traces.plain import brief
from ..traces.records import Effect
from ..traces.spares import same_request
from .deferred import place
from .errors import Diverged
from .outside import Job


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
                    f"{who}: the record has no effect {effect.name}({brief(effect.request, 400)})",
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
    found = itertools.islice(_differences("", recorded.request, now.request), 3)
    return "; ".join(found) or "its arguments stand in another order"


def _differences(path: str, was: Any, now: Any) -> Iterator[str]:
    """Where two requests part, however deep in a long prompt that is."""
    if pack(was) == pack(now):
        return
    if isinstance(was, dict) and isinstance(now, dict):
        for name in was | now:
            yield from _differences(f"{path}.{name}", was.get(name), now.get(name))
    elif isinstance(was, list) and isinstance(now, list):
        for i, pair in enumerate(itertools.zip_longest(was, now)):
            yield from _differences(f"{path}[{i}]", *pair)
    else:
        was, now = map(brief, from_where_they_part(was, now))
        yield f"{path.lstrip('.')} was {was} and is {now}"
