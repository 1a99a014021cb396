"""What a cohort can see and do: the same as an actor, a column at a time."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from .arrays import Bools, Ints, Words, ordinals
from .cohorts import newborn_columns
from .errors import Breach
from .hashing import derive_all
from .outbox import addresses, text
from .post import Inbox
from .rows import Rows, rows_where
from .streams import Streams
from .values import Intent, Message
from .verdicts import Intents, Outcomes, Verdicts

if TYPE_CHECKING:
    from .decide import Turn

Where = Bools | Ints | None


class CohortSetup(msgspec.Struct):
    """What a cohort's newborn know at birth."""

    ids: Ints
    tick: int
    rng: Streams
    view: Any
    observations: Any  # from the world's `born`
    parents: Ints  # -1 for none
    #: Which of the newborn have a parent in this cohort, and a read-only cohort of those parents.
    heirs: Ints
    parent_state: Any

    def __len__(self) -> int:
        return len(self.ids)


class CohortContext:
    """In each call, `where` picks members by mask or by row, and a column has a value for every
    member, picked or not. One value may stand for a whole column."""

    def __init__(
        self, turn: "Turn", group: int, ids: Ints, keys: Words, subscribed: Callable[[str], Bools]
    ) -> None:
        self._turn, self._now, self._group, self._keys = turn, turn.now, group, keys
        self._subscribed = subscribed
        self.ids = ids
        self.tick: int = turn.tick
        self.view: Any = turn.view

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def rng(self) -> Streams:
        """Each member's own generator for this tick."""
        return Streams(derive_all(self._turn.seed, self._keys))

    @functools.cached_property
    def observations(self) -> Any:
        """What the world showed each member this tick, a row for each."""
        return self._now.observations.of_all(self.ids)

    def outcomes(self, kind: type[Intent]) -> Outcomes:
        """What became of last tick's intents of one kind."""
        verdicts = self._now.colony.verdicts.get(kind) or Verdicts(self.ids[:0], Rows.empty(kind))
        return Outcomes(verdicts, self.ids)

    def mail(self, kind: type[Message]) -> Inbox:
        return Inbox(kind, self._now.colony.letters, self.ids, self._subscribed)

    def intend(self, kind: type[Intent], /, where: Where = None, **columns: Any) -> None:
        rows, ids, keys = self._pick(where)
        intents = self._table(Intent, kind, columns, rows)
        if len(ids):
            masked = where is None or getattr(where, "dtype", None) == np.bool_
            self._now.intents.setdefault(kind, []).append(Intents(ids, keys, intents, masked))

    def send(
        self, kind: type[Message], /, to: int | Ints, where: Where = None, **columns: Any
    ) -> None:
        rows = rows_where(where, len(self))
        everyone = np.broadcast_to(to, len(self))
        self._post(
            kind,
            rows,
            addresses(everyone if rows is None else everyone[rows], self._turn.next_id),
            columns,
        )

    def broadcast(
        self, kind: type[Message], /, topic: str, where: Where = None, **columns: Any
    ) -> None:
        rows = rows_where(where, len(self))
        to = np.full(len(self if rows is None else rows), self._now.outbox.topic(topic))
        self._post(kind, rows, to, columns)

    def subscribe(self, topic: str, where: Where = None) -> None:
        self._order("subscribe", text("a topic", topic), where)

    def unsubscribe(self, topic: str, where: Where = None) -> None:
        self._order("unsubscribe", text("a topic", topic), where)

    def spawn(self, where: Where = None, **columns: Any) -> None:
        """Each picked member has a child at the end of this tick, with these starting values."""
        rows, ids, _ = self._pick(where)
        kind = self._now.colony.census.groups[self._group].kind
        self._now.broods.append((self._group, ids, newborn_columns(kind, columns, len(self), rows)))

    def stop(self, where: Where = None) -> None:
        self._order("stop", None, where)

    @functools.cached_property
    def _sent(self) -> Ints:
        return np.zeros(len(self), np.int64)

    def _pick(self, where: Where) -> tuple[Ints | None, Ints, Words]:
        rows = rows_where(where, len(self))
        return (
            (None, self.ids, self._keys)
            if rows is None
            else (rows, self.ids[rows], self._keys[rows])
        )

    def _table(self, base: type, kind: type, columns: dict[str, Any], rows: Ints | None) -> Rows:
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise Breach(
                f"a cohort passes a subclass of {base.__name__}, and then its fields as columns"
            )
        return Rows.of_columns(kind, len(self), columns, rows)

    def _post(self, kind: type, rows: Ints | None, to: Ints, columns: dict[str, Any]) -> None:
        messages = self._table(Message, kind, columns, rows)
        rows = np.arange(len(self)) if rows is None else rows
        order = rows.argsort(kind="stable")
        rows, to, messages = rows[order], to[order], messages.take(order)
        numbers = self._sent[rows] + ordinals(rows)
        np.add.at(self._sent, rows, 1)
        self._now.outbox.add_from_agents(
            self._now, self.ids[rows], self._keys[rows], numbers, to, messages
        )

    def _order(self, verb: str, argument: object, where: Where) -> None:
        self._now.orders += [(id, verb, argument) for id in self._pick(where)[1].tolist()]
