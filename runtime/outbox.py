"""The messages of the tick in progress, from actors, cohorts and the world."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..traces.records import WORLD
from .arrays import Ints, Words, all_below, ordinals
from .codecs import SCALARS, Unfit, show
from .errors import Breach, RunFailed
from .hashing import ranks
from .post import Letters, bundle
from .rows import Rows, UnfitRow, by_kind, select
from .schema import fields_of
from .values import Message

if TYPE_CHECKING:
    from .moment import Moment


class Outbox:
    def __init__(self) -> None:
        self.from_actors: list[tuple[int, int, Any]] = []  # (sender, to, message)
        self._from_world: dict[tuple[str, type], list[tuple[int, int, int, Any]]] = {}
        self._parts: list[Letters] = []
        self._topics: dict[str, int] = {}
        self._world_sent = 0

    def topic(self, name: str) -> int:
        """The address that stands for a topic."""
        if name not in self._topics:
            self._topics[text("a topic", name)] = -1 - len(self._topics)
        return self._topics[name]

    def add_from_world(self, source: str, cause: int, to: int, message: object) -> None:
        if not isinstance(message, Message):
            raise not_a(Message, message)
        try:
            message = fields_of(type(message)).fix(message, [])
        except Unfit as error:
            raise Breach(f"in {type(message).__name__}, field {error}") from None
        self._from_world.setdefault((source, type(message)), []).append(
            (self._world_sent, to, cause, message)
        )
        self._world_sent += 1

    def add_many_from_world(self, source: str, causes: Ints, to: Ints, rows: Rows) -> None:
        self._add_world(source, self._world_sent + np.arange(len(to)), to, causes, rows)
        self._world_sent += len(to)

    def add_from_agents(
        self, now: "Moment", senders: Ints, keys: Words, numbers: Ints, to: Ints, rows: Rows
    ) -> None:
        if len(senders):
            places = ranks(now.colony.seed, now.tick, keys)
            self._parts.append(
                Letters(rows, senders, numbers, to, np.full(len(to), WORLD), places, [])
            )

    def collect_actors(self, now: "Moment") -> None:
        """Turn what actors sent into columns, once they have all stepped."""
        sent = sorted(self.from_actors, key=operator.itemgetter(0))
        senders = np.fromiter([letter[0] for letter in sent], np.int64, len(sent))
        to = np.fromiter([letter[1] for letter in sent], np.int64, len(sent))
        messages, numbers = [letter[2] for letter in sent], ordinals(senders)
        keys = now.colony.census.actors.keys_of(senders)
        for kind, places in by_kind(messages).items():
            at: Any = slice(None) if len(places) == len(sent) else np.array(places)
            rows = typed_rows(now, Message, kind, senders[at], select(messages, places))
            self.add_from_agents(now, senders[at], keys[at], numbers[at], to[at], rows)

    def seal(self) -> list[Letters]:
        for (source, kind), sent in self._from_world.items():
            numbers, to, causes = (
                np.array([letter[i] for letter in sent], np.int64) for i in range(3)
            )
            self._add_world(
                source, numbers, to, causes, Rows.of_objects(kind, [letter[3] for letter in sent])
            )
        return bundle(self._parts, list(self._topics)) if self._parts else []

    def _add_world(self, source: str, numbers: Ints, to: Ints, causes: Ints, rows: Rows) -> None:
        if len(to):
            first = np.zeros(len(to), np.uint64)
            self._parts.append(
                Letters(rows, np.full(len(to), WORLD), numbers, to, causes, first, [], source)
            )


def typed_rows(now: "Moment", base: type, kind: type, agents: Any, values: list[Any]) -> Rows:
    """The values that these agents emitted, checked, or an error that names the agent at fault."""
    if not issubclass(kind, base):
        raise RunFailed(f"tick {now.tick}, agent {agents[0]}: {not_a(base, values[0])}")
    try:
        return Rows.of_objects(kind, values)
    except UnfitRow as error:
        raise RunFailed(
            f"tick {now.tick}, agent {agents[error.row]}: in {kind.__name__}, {error}"
        ) from None


def not_a(base: type, value: object) -> Breach:
    if isinstance(value, type) and issubclass(value, base):
        return Breach(f"{value.__name__} is a class; make one, as in {value.__name__}(...)")
    return Breach(f"{show(value)} is not an instance of a subclass of {base.__name__}")


def text(what: str, value: object) -> str:
    try:
        return str(SCALARS[str].fix(value, []))
    except Unfit as error:
        raise Breach(f"{what} {error}") from None


def addresses(to: Any, next_id: int) -> Ints:
    """Ids as an array, if each was ever given out."""
    array = np.array(to, copy=None, ndmin=1)
    if not array.size or (array.ndim == 1 and array.dtype.kind in "iu"):
        ids = array.astype(np.int64)
        if all_below(ids, next_id):
            return ids
    raise no_such_agent(to if array.size == 1 else "among those given")


def no_such_agent(id: object) -> Exception:
    return LookupError(f"there has never been an agent {id}")
