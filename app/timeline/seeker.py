"""A colony that moves to any tick of a trace."""

import bisect
from collections.abc import Container
from typing import Any

import msgspec
import numpy as np

from ...runtime.arrays import Ints
from ...runtime.colony import Colony
from ...runtime.loader import Loader
from ...runtime.log import Log
from ...runtime.scenario import MAX_TICKS, whole_number
from ...runtime.schema import fields_of
from ...runtime.view import View, freeze
from ...traces.encoding import array_to_map, unpack
from ...traces.errors import UsageError
from ...traces.events import Plain
from ...traces.history import Happenings, History
from ...traces.plain import plain
from ...traces.reader import Trace
from ..recompute import advance, check_tick, restore

RESTORE_SHARE = 1 / 3  # about what a restore costs, of the ticks between two snapshots
LISTENERS_BYTES = 32 << 20
_TOPIC_BYTES = 200  # beside its ids, in each tick


class Seeker:
    """It keeps its colony, and steps forward unless a snapshot is nearer."""

    def __init__(self, trace: Trace, loader: Loader) -> None:
        self.trace, self.loader, self.history = trace, loader, History(trace)
        self._colony: Colony | None = None
        self._epoch = 0  # the colony's
        self._previous_letters: list[Any] = []
        # Subscriptions are state and not in the records, so they are noted on the way.
        self._listeners: dict[int, dict[str, Ints]] = {}
        self._latest: dict[str, Ints] = {}
        self._listeners_bytes = 0

    def colony(self, tick: int, onward: bool = False) -> Colony:
        """The colony after `tick`, with that tick's observations, valid until the next seek.

        With `onward` it is as the next tick found it, and so past any upgrade between the two.
        """
        if whole_number("the tick", tick, 0, MAX_TICKS) > self.trace.head.tick:
            self.trace.refresh()
        check_tick(self.trace, tick)
        epoch = self.trace.epoch_of(tick + onward)
        if epoch.number != self._epoch:
            self._colony, self._epoch = None, epoch.number
        if self._colony is not None and self._colony.tick == tick:
            return self._colony
        # No snapshot holds observations, so the last tick is always computed.
        start = self.trace.snapshot_tick(max(tick - 1, 0, epoch.after))
        colony, self._colony = self._colony, None  # a tick that raises leaves it half-changed
        if colony is None or colony.tick > tick or self._is_far(colony.tick, start):
            colony = restore(self.trace, self.loader, start, onward=start < tick + onward)
            self._previous_letters = []
            self._note_listeners(colony)
        while colony.tick < tick:
            self._previous_letters = colony.letters
            advance(colony, self.trace)
            self._note_listeners(colony)
        self._colony = colony
        return colony

    def mail(self, agent: int, tick: int) -> list[Plain]:
        """What reached an agent at `tick`."""

        def listeners(topic: str) -> Container[int]:
            if tick - 1 not in self._listeners:
                self._note_listeners(self.colony(tick - 1, onward=True))
            return self._listeners[tick - 1][topic]

        if not tick:
            return []
        if self.trace.epoch_of(tick).after == tick - 1:  # it came as the upgrade left it
            return self.history.carried(tick - 1).mail(agent, listeners)
        return self.history[tick - 1].mail(agent, listeners)

    def mail_in_order(self, agent: int, tick: int) -> list[Plain]:
        """The same, in the order of delivery."""
        mail = self.mail(agent, tick)
        self.colony(tick)

        def place(item: Plain) -> tuple[int, int]:
            for letters in self._previous_letters:
                row = letters.senders.searchsorted(item["sender"])
                if row < len(letters.senders) and letters.senders[row] == item["sender"]:
                    return int(letters.ranks[row]), item["ordinal"]
            raise LookupError(item["sender"])

        return sorted(mail, key=place)

    def identify(self, agent: int, tick: int) -> tuple[str, str, Any]:
        """An agent's kind, lineage and state after `tick`, or just before if it died in it."""
        whole_number("the agent", agent, 0, MAX_TICKS)
        census = self.colony(tick).census
        if agent >= census.next_id:
            raise UsageError(
                f"there is no agent {agent} at tick {tick}: ids so far are below {census.next_id}"
            )
        if census.find(agent) is None:
            if self.history[tick].death(agent) is None:
                died = self._death_tick(agent, tick)
                raise UsageError(f"agent {agent} died at tick {died}, before tick {tick}")
            if born := self.history[tick].birth(agent):
                group = census.groups[census.groups_of(born["lineage"])[0]]
                return group.kind.__name__, group.lineage, None
            census = self.colony(tick - 1, onward=True).census
        group = census.groups[(census.find(agent) or (0, 0))[0]]
        state = census.state_of(agent)
        return group.kind.__name__, group.lineage, fields_of(type(state)).copy(state)

    def observation(self, agent: int, tick: int) -> Any:
        return to_plain(self.colony(tick).observations.of(agent))

    def description(self, agent: int, tick: int) -> Any:
        colony = self.colony(tick)
        if colony.census.find(agent) is None:
            return None
        return _ask(colony.world, freeze(colony.world, "the world"), "describe", agent)

    def _is_far(self, tick: int, snapshot: int) -> bool:
        """Whether it is quicker to restore the snapshot than to step on to it from `tick`."""
        if tick >= snapshot:
            return False
        return snapshot - tick > RESTORE_SHARE * (snapshot - self.trace.snapshot_tick(tick))

    def _death_tick(self, agent: int, tick: int) -> int:
        """By bisection over the snapshots, and then through the records that follow one."""

        def gone(at: int) -> bool:
            state = unpack(self.trace.snapshot(at, logs=False).state)
            ids = [plain(cohort["ids"]) for cohort in state["cohorts"].values()]
            ids.append([slot[0] for slot in state["actors"]])
            return agent < state["next_id"] and not any(agent in some for some in ids)

        stored = self.trace.snapshot_ticks(0, tick)
        earliest = stored[max(bisect.bisect(stored, False, key=gone) - 1, 0)]
        records = map(self.trace.stored, range(earliest, tick))
        return next(record.tick for record in records if Happenings(record).death(agent))

    def _note_listeners(self, colony: Colony) -> None:
        topics = {topic for letters in colony.letters for topic in letters.topics}
        if not topics or colony.tick in self._listeners:
            return
        if self._listeners_bytes > LISTENERS_BYTES:
            self._listeners, self._latest, self._listeners_bytes = {}, {}, 0
        census = colony.census
        for topic in topics:
            members = [m.ids[m.topics[topic]] for m in census.cohorts.values() if topic in m.topics]
            actors = np.fromiter(census.actors.subscribers.get(topic, ()), np.int64)
            now = np.concatenate([actors, *members])
            if topic not in self._latest or not np.array_equal(now, self._latest[topic]):
                self._latest[topic] = now
                self._listeners_bytes += now.nbytes
        self._listeners[colony.tick] = {topic: self._latest[topic] for topic in topics}
        self._listeners_bytes += _TOPIC_BYTES * len(topics)


def explanation(state: Any) -> Any:
    """What the agent's `explain` says, given a copy of its state, or None."""
    return _ask(state, state, "explain")


def _ask(owner: Any, stand_in: Any, method: str, *args: Any) -> Any:
    if not callable(getattr(type(owner), method, None)):
        return None
    try:
        return to_plain(getattr(stand_in, method)(*args))
    except Exception as error:  # noqa: BLE001 - the rest of the answer still stands
        return {"error": f"{method}() raised {type(error).__name__}: {error}"}


def to_plain(value: Any) -> Any:
    """A model's live value as plain data."""
    return plain(unpack(packed_live(value)))


def packed_live(value: Any) -> bytes:
    """Unlike a snapshot's form, it takes any value, and holds a log's items whole."""
    return msgspec.msgpack.encode(value, enc_hook=_simpler)


def _simpler(value: Any) -> Any:
    if isinstance(value, View):
        return value.__wrapped__
    if isinstance(value, np.ndarray):
        return array_to_map(value) if value.ndim and value.dtype.kind in "biuf" else value.tolist()
    if isinstance(value, np.generic):
        return value.item()
    return value.items if isinstance(value, Log) else repr(value)
