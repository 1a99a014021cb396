"""Mail. It is sent in one tick and delivered in the next: the world's first, then by the senders'
places in the queue of the tick in which they sent it, and from one sender in the order sent."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..traces.encoding import column_array, from_gaps, to_column, to_gaps
from ..traces.records import WORLD, MessageBlock
from .arrays import Bools, Ints, Words, in_order, joined, locate
from .rows import Columns, Rows
from .values import Mail


class Letters(NamedTuple):
    """Messages of one kind from one source. A negative `to` is topic number `-1 - to`."""

    rows: Rows
    senders: Ints
    ordinals: Ints
    to: Ints
    causes: Ints
    ranks: Words
    topics: list[str]
    source: str = ""

    def block(self) -> MessageBlock:
        columns = to_gaps(self.senders), to_column(self.ordinals), to_column(self.to)
        causes = to_column(self.causes) if self.source and self.causes.max() > WORLD else None
        return MessageBlock(
            self.rows.kind.__name__, *columns, self.rows.stored(), self.topics, self.source, causes
        )

    @classmethod
    def load(cls, block: MessageBlock, ranks: Words, find: Callable[[str], type]) -> "Letters":
        senders = from_gaps(block.senders)
        rows = Rows.load(block.kind, len(senders), block.fields, find)
        causes = (
            np.full(len(senders), WORLD) if block.causes is None else column_array(block.causes)
        )
        return cls(
            rows,
            senders,
            column_array(block.ordinals),
            column_array(block.to),
            causes,
            ranks,
            block.topics,
            block.source,
        )


def bundle(parts: list[Letters], topics: list[str]) -> list[Letters]:
    """One table for each source and kind, in an order that does not depend on who stepped first."""
    groups: dict[tuple[str, str], list[Letters]] = {}
    for part in parts:
        groups.setdefault((part.source, part.rows.kind.__name__), []).append(part)
    bundles = []
    for (source, _), group in sorted(groups.items()):
        rows = Rows.join([part.rows for part in group])
        columns: list[Any] = [joined([part[i] for part in group]) for i in range(1, 6)]
        senders, ordinals = columns[:2]
        if len(group) > 1 or not in_order(senders):
            order = np.lexsort((ordinals, senders))
            rows, columns = rows.take(order), [column[order] for column in columns]
        to, used = columns[2], []
        if topics and (broadcast := to < 0).any():
            names = [topics[-1 - number] for number in to[broadcast].tolist()]
            used = sorted(set(names))
            numbers = {name: -1 - n for n, name in enumerate(used)}
            to[broadcast] = [numbers[name] for name in names]
        bundles.append(Letters(rows, *columns, used, source))  # type: ignore[call-arg]
    return bundles


def _delivery_order(bundles: list[Letters]) -> Ints:
    ordinals, ranks = joined([b.ordinals for b in bundles]), joined([b.ranks for b in bundles])
    if np.count_nonzero(ordinals):
        return np.lexsort((ordinals, ranks))
    return ranks.argsort()  # one message from each sender, so no ties and any sort will do


def to_actors(
    bundles: list[Letters], actors: Mapping[int, object], subscribers: Mapping[str, Iterable[int]]
) -> dict[int, list[Mail]]:
    """Each actor's mail, in order. Mail for an agent that is gone is dropped."""
    mail: list[Mail] = []
    recipients: list[int] = []
    for letters in bundles:
        to = letters.to.tolist()
        columns = [letters.senders.tolist(), letters.rows.objects]
        if letters.topics:
            columns.append([letters.topics[-1 - t] if t < 0 else None for t in to])
        mail += map(Mail, *columns)
        recipients += to
    boxes: dict[int, list[Mail]] = {}
    for i in _delivery_order(bundles).tolist():
        item, recipient = mail[i], recipients[i]
        if item.topic is not None:
            for recipient in subscribers.get(item.topic, ()):
                if recipient != item.sender:
                    boxes.setdefault(recipient, []).append(item)
        elif recipient in boxes:
            boxes[recipient].append(item)
        elif recipient in actors:
            boxes[recipient] = [item]
    return boxes


class Inbox:
    """A cohort's mail of one kind, in order of delivery. `rows` are the members that got each."""

    def __init__(
        self, kind: type, bundles: list[Letters], members: Ints, subscribed: Callable[[str], Bools]
    ) -> None:
        bundles = [letters for letters in bundles if letters.rows.kind is kind]
        self._kind, self._bundles = kind, bundles
        self.rows = self.senders = self._at = members[:0]
        if not bundles:
            return
        senders = np.concatenate([letters.senders for letters in bundles])
        places, rows, start = [], [], 0
        for letters in bundles:
            direct, reached = locate(members, letters.to)
            places.append(start + direct)
            rows.append(reached)
            for n, topic in enumerate(letters.topics):
                sent, listening = (
                    (letters.to == -1 - n).nonzero()[0],
                    subscribed(topic).nonzero()[0],
                )
                sent, listening = sent.repeat(len(listening)), np.tile(listening, len(sent))
                others = letters.senders[sent] != members[listening]
                places.append(start + sent[others])
                rows.append(listening[others])
            start += len(letters.to)
        at = np.concatenate(places)
        order = _delivery_order(bundles).argsort()[at].argsort(kind="stable")
        self._at, self.rows = at[order], np.concatenate(rows)[order]
        self.senders = senders[self._at]

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def messages(self) -> Any:
        """Their fields, as columns: `inbox.messages.amount`."""
        if not self._bundles:
            return Columns(Rows.empty(self._kind))
        return Columns(Rows.join([letters.rows for letters in self._bundles]).take(self._at))
