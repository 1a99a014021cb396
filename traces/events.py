"""A tick's blocks of columns, read as rows of plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .encoding import Column, array_from_map, from_gaps, is_array
from .plain import TAG, plain
from .records import WORLD, AskBlock, Births, Deaths, IntentBlock, MessageBlock

Plain = dict[str, Any]
Picked = NDArray[np.intp] | None  # some rows of a block, or all


def intents(block: IntentBlock, rows: Picked = None) -> list[Plain]:
    actors = _cells(from_gaps(block.actors), rows)
    size = len(actors)
    return [
        {
            "actor": actor,
            "intent": intent,
            "applied": not code,
            "reason": block.reasons[code - 1] if code else None,
            "winner": None if winner == WORLD else winner,
            "result": None if code else result,
        }
        for actor, intent, code, winner, result in zip(
            actors,
            _values(block.kind, block.fields, rows, size),
            _cells_or(block.verdicts, rows, [0] * size),
            _cells_or(block.winners, rows, [WORLD] * size),
            _cells_or(block.results, rows, [None] * size),
            strict=True,
        )
    ]


def messages(block: MessageBlock, rows: Picked = None) -> list[Plain]:
    senders = _cells(from_gaps(block.senders), rows)
    size = len(senders)
    return [
        {
            "sender": sender,
            "ordinal": ordinal,
            "to": to if to >= 0 else None,
            "topic": block.topics[-1 - to] if to < 0 else None,
            "message": message,
            "source": block.source,
            "cause": None if cause == WORLD else cause,
        }
        for sender, ordinal, to, message, cause in zip(
            senders,
            _cells(block.ordinals, rows),
            _cells(block.to, rows),
            _values(block.kind, block.fields, rows, size),
            _cells_or(block.causes, rows, [WORLD] * size),
            strict=True,
        )
    ]


def asks(block: AskBlock, rows: Picked = None) -> list[Plain]:
    places = range(len(block.replies)) if rows is None else rows.tolist()
    return [
        {
            "asker": asker,
            "callee": callee,
            "round": block.round,
            "question": question,
            "reply": reply,
            "error": block.errors.get(place),
        }
        for place, asker, callee, question, reply in zip(
            places,
            _cells(block.askers, rows),
            _cells(block.callees, rows),
            _values(block.kind, block.fields, rows, len(places)),
            _cells(block.replies, rows),
            strict=True,
        )
    ]


def births(block: Births, rows: Picked = None) -> list[Plain]:
    parents = _cells(block.parents, rows)
    return [
        {
            "agent": block.first + place,
            "lineage": block.lineages[group],
            "parent": None if parent == WORLD else parent,
            "key": key,
        }
        for place, group, parent, key in zip(
            range(len(parents)) if rows is None else rows.tolist(),
            _cells(block.groups, rows),
            parents,
            _cells(block.keys, rows),
            strict=True,
        )
    ]


def deaths(block: Deaths, rows: Picked = None) -> list[Plain]:
    ids = _cells(block.ids, rows)
    causes = _cells_or(block.causes, rows, [WORLD] * len(ids))
    return [
        {
            "agent": id,
            "reason": block.reason,
            "source": block.source,
            "cause": None if cause == WORLD else cause,
        }
        for id, cause in zip(ids, causes, strict=True)
    ]


def rows_of(column: Column, value: int) -> NDArray[np.intp]:
    """The rows in which a column of ids holds `value`."""
    cells = array_from_map(column) if is_array(column) else np.asarray(column)
    return np.flatnonzero(cells == value)


def _cells(column: Any, rows: Picked) -> list[Any]:
    cells = array_from_map(column) if is_array(column) else column
    if rows is not None:
        cells = cells[rows] if isinstance(cells, np.ndarray) else [cells[r] for r in rows.tolist()]
    listed: list[Any] = plain(cells)
    return listed


def _cells_or(column: Column, rows: Picked, absent: list[Any]) -> list[Any]:
    return absent if column is None else _cells(column, rows)


def _values(kind: str, fields: dict[str, Column], rows: Picked, size: int) -> Iterator[Plain]:
    columns = [[kind] * size, *(_cells(column, rows) for column in fields.values())]
    return (dict(zip((TAG, *fields), row, strict=True)) for row in zip(*columns, strict=True))
