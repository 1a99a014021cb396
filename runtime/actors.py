"""The table of single actors: who is awake, who sleeps until when, and the digest of them all."""

import bisect
import functools
import operator
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from .arrays import Ints, Words, locate
from .pages import PAGE_BITS, PageTree
from .schema import column, encoder
from .values import Outcome

AWAKE, UNTIL_MAIL = 0, -1

_id_of = operator.attrgetter("id")


class Extra(msgspec.Struct, omit_defaults=True):
    """State that most actors never have."""

    topics: list[str] = []
    outcomes: list[Outcome] = []  # these two wait here while the actor sleeps
    children: list[int] = []
    restarts: int = 0
    origin: Any = None  # the state at birth, in stored form, if its kind restarts


class Slot(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    id: int
    key: int
    group: int
    agent: Any
    wake: int = AWAKE  # or the tick of its next step
    extra: Extra | None = None

    def extras(self) -> Extra:
        if self.extra is None:
            self.extra = Extra()
        return self.extra


class Roster:
    """Some actors in order of id, as the columns that a tick needs."""

    def __init__(self, slots: list[Slot]) -> None:
        self.slots = slots
        self.ids: list[int] = column(slots, "id")
        self.agents = column(slots, "agent")
        self.id_array: Ints = np.fromiter(self.ids, np.int64, len(slots))
        self.keys: Words = np.fromiter(column(slots, "key"), np.uint64, len(slots))

    @functools.cached_property
    def groups(self) -> Ints:
        return np.fromiter(column(self.slots, "group"), np.int64, len(self.slots))

    @functools.cached_property
    def pages(self) -> set[int]:
        pages = self.id_array >> PAGE_BITS
        return {*pages[:1].tolist(), *pages[1:][pages[1:] != pages[:-1]].tolist()}

    @functools.cached_property
    def by_group(self) -> list[tuple[list[int], list[Any]]]:
        """The ids and the agents of each group, which are all of one class."""
        used = np.bincount(self.groups).nonzero()[0]
        if len(used) == 1:
            return [(self.ids, self.agents)]
        agents = np.fromiter(self.agents, object, len(self.agents))
        masks = (self.groups == group for group in used)
        return [(self.id_array[mask].tolist(), agents[mask].tolist()) for mask in masks]


class Actors:
    def __init__(self) -> None:
        self.slots: dict[int, Slot] = {}  # in order of id
        self.subscribers: dict[str, dict[int, None]] = {}
        self.holding: dict[
            int, Slot
        ] = {}  # those that woke with outcomes or children held for them
        self._awake: dict[int, Slot] = {}
        self._timers: dict[int, dict[int, None]] = {}
        self._pages: dict[int, list[Slot]] = {}
        self._dirty: set[int] = set()
        self._tree = PageTree()
        self._roster: Roster | None = None
        self._everyone: Roster | None = None

    @property
    def awake(self) -> Roster:
        if self._roster is None:
            awake = self._awake
            if len(awake) == len(self.slots):
                self._roster = Roster(list(self.slots.values()))
            else:
                self._roster = Roster(list(map(awake.__getitem__, sorted(awake))))
        return self._roster

    @property
    def everyone(self) -> Roster:
        if self._everyone is None:
            asleep = len(self._awake) < len(self.slots)
            self._everyone = Roster(list(self.slots.values())) if asleep else self.awake
        return self._everyone

    def add(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            self.slots[slot.id] = slot
            self._pages.setdefault(slot.id >> PAGE_BITS, []).append(slot)
            wake, slot.wake = slot.wake, UNTIL_MAIL
            self.set_wake(slot, wake)
            for topic in slot.extra.topics if slot.extra else ():
                self.subscribers.setdefault(topic, {})[slot.id] = None
        self._everyone = None

    def remove(self, ids: Iterable[int]) -> None:
        for id in ids:
            slot = self.slots.pop(id)
            self.set_wake(slot, UNTIL_MAIL)
            page = self._pages[id >> PAGE_BITS]
            del page[bisect.bisect_left(page, id, key=_id_of)]
            if slot.extra:
                self.holding.pop(id, None)
                for topic in list(slot.extra.topics):
                    self.subscribe(slot, topic, False)
            self._everyone = None

    def replace(self, slot: Slot, agent: object) -> None:
        slot.agent = agent
        self.touch(slot)
        self._roster = self._everyone = None

    def set_wake(self, slot: Slot, wake: int) -> None:
        """File an actor as awake, as due at a tick, or as waiting for mail."""
        id, was = slot.id, slot.wake
        if was == AWAKE:
            del self._awake[id]
        elif was != UNTIL_MAIL:
            del self._timers[was][id]
            if not self._timers[was]:
                del self._timers[was]
        if wake == AWAKE:
            self._awake[id] = slot
        elif wake != UNTIL_MAIL:
            self._timers.setdefault(wake, {})[id] = None
        slot.wake = wake
        self._dirty.add(id >> PAGE_BITS)
        self._roster = None

    def wake_due(self, tick: int, mailed: Iterable[int]) -> None:
        if len(self._awake) < len(self.slots):
            for id in [*self._timers.get(tick, ()), *mailed]:
                slot = self.slots[id]
                if slot.wake == AWAKE:
                    continue
                self.set_wake(slot, AWAKE)
                if slot.extra and (slot.extra.outcomes or slot.extra.children):
                    self.holding[id] = slot

    def subscribe(self, slot: Slot, topic: str, on: bool) -> None:
        topics = slot.extras().topics
        if on and topic not in topics:
            topics.append(topic)
            self.subscribers.setdefault(topic, {})[slot.id] = None
        elif not on and topic in topics:
            topics.remove(topic)
            del self.subscribers[topic][slot.id]
            if not self.subscribers[topic]:
                del self.subscribers[topic]
        self.touch(slot)

    def keys_of(self, ids: Ints) -> Words:
        if self._roster is not None and len(ids) > 8:
            found, rows = locate(self.awake.id_array, ids)
            if len(found) == len(ids):
                return self.awake.keys[rows]
        return np.array([self.slots[id].key for id in ids.tolist()], np.uint64)

    def touch(self, slot: Slot) -> None:
        self._dirty.add(slot.id >> PAGE_BITS)

    def touch_all(self, roster: Roster) -> None:
        self._dirty.update(roster.pages)

    def digest(self) -> bytes:
        """Rehash the pages that were touched, so that sleepers cost nothing."""
        for number in self._dirty:
            if page := self._pages[number]:
                self._tree.set(number, encoder.encode(page))
            else:
                del self._pages[number]
                self._tree.set(number, None)
        self._dirty.clear()
        return self._tree.root()
