"""What one agent did and got in a tick, read from the records alone."""

import functools
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from . import events
from .encoding import Column, from_gaps, is_array
from .events import Plain, rows_of
from .plain import plain
from .reader import Trace
from .records import Action, Admitted, Effect, Setting, TickRecord

KEPT_BYTES = 64 << 20

_OVERHEAD_BYTES = 1024  # of one decoded tick


class Happenings:
    """One tick."""

    def __init__(self, record: TickRecord) -> None:
        self.inputs, self.events = record.inputs(), record.events()
        self.bytes = len(record.packed_inputs) + len(record.packed_events) + _OVERHEAD_BYTES

    @functools.cached_property
    def _actors(self) -> list[Any]:
        return [from_gaps(block.actors) for block in self.events.intents]

    def intents(self, actor: int, kind: str | None = None) -> list[Plain]:
        return [
            intent
            for block, actors in zip(self.events.intents, self._actors, strict=True)
            if kind in (None, block.kind) and len(rows := rows_of(actors, actor))
            for intent in events.intents(block, rows)
        ]

    def sent(self, sender: int) -> list[Plain]:
        sent = [
            message
            for block in self.events.messages
            for message in events.messages(block, rows_of(from_gaps(block.senders), sender))
        ]
        return sorted(sent, key=lambda message: message["ordinal"])

    def mail(self, agent: int, listeners: Callable[[str], Container[int]]) -> list[Plain]:
        """What was sent to it in this tick, and so arrives in the next."""
        found = []
        for block in self.events.messages:
            heard = [-1 - n for n, topic in enumerate(block.topics) if agent in listeners(topic)]
            for address in (agent, *heard):
                found += _having(events.messages, block, block.to, address)
        return [item for item in found if item["topic"] is None or item["sender"] != agent]

    def asked(self, asker: int) -> list[Plain]:
        return [a for b in self.events.asks for a in _having(events.asks, b, b.askers, asker)]

    def answered(self, callee: int) -> list[Plain]:
        return [a for b in self.events.asks for a in _having(events.asks, b, b.callees, callee)]

    def effects(self, agent: int, key: int | None = None) -> list[Plain]:
        made = [e for e in self.inputs.effects if e.agent == agent and key in (None, e.key)]
        return [_plain_input(effect) for effect in made]

    def admitted(self) -> list[Plain]:
        return [
            _plain_input(item) | {"refused": self.events.refused.get(number)}
            for number, item in enumerate(self.inputs.admitted)
        ]

    def birth(self, agent: int) -> Plain | None:
        for block in self.events.births:
            count = block.keys["shape"][0] if is_array(block.keys) else len(block.keys)
            if 0 <= agent - block.first < count:
                return events.births(block, np.array([agent - block.first]))[0]
        return None

    def children(self, parent: int) -> list[Plain]:
        return [c for b in self.events.births for c in _having(events.births, b, b.parents, parent)]

    def death(self, agent: int) -> Plain | None:
        found = (d for b in self.events.deaths for d in _having(events.deaths, b, b.ids, agent))
        return next(found, None)

    def failure(self, agent: int) -> str | None:
        return next((f.outcome for f in self.events.failures if f.agent == agent), None)


def _having(read: Callable[..., list[Plain]], block: Any, column: Column, id: int) -> list[Plain]:
    if not is_array(column) and id not in column:  # the common case, and NumPy is slow to start
        return []
    rows = rows_of(column, id)
    return read(block, rows) if len(rows) else []


def _plain_input(item: Admitted) -> Plain:
    if isinstance(item, Setting):
        return {"type": "setting", "key": item.key, "value": plain(item.value)}
    if isinstance(item, Action):
        return {"type": "action", "value": plain(item.value), "to": item.to}
    assert isinstance(item, Effect)
    kept = ("tick", "agent", "name", "request", "result", "error")
    return {"type": "effect"} | {name: plain(getattr(item, name)) for name in kept}


class History:
    """A trace's ticks by number. Those read lately stay decoded."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._ticks: dict[int, Happenings] = {}
        self._bytes = 0
        self._carried: dict[int, Happenings] = {}

    def carried(self, tick: int) -> Happenings:
        """The last tick before an upgrade, with its mail and outcomes as they were migrated."""
        if tick not in self._carried:
            self._carried = {tick: Happenings(self._trace.snapshot(tick, onward=True).record)}
        return self._carried[tick]

    def __getitem__(self, tick: int) -> Happenings:
        if tick not in self._ticks:
            if self._bytes > KEPT_BYTES:
                self._ticks, self._bytes = {}, 0
            self._ticks[tick] = Happenings(self._trace.record(tick))
            self._bytes += self._ticks[tick].bytes
        return self._ticks[tick]
