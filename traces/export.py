"""What a trace recorded, as tables. No model code runs."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np
import pyarrow as pa

from .arrow import Cells, Spool
from .encoding import SHORT, Column, array_from_map, column_list, from_gaps, is_array
from .records import WORLD, Events, Measures, TickRecord

_ID, _TEXT = pa.int64(), pa.string()

#: Our own columns, which stand before the model's.
COLUMNS = {
    "metrics": {"tick": _ID},
    "tables": {"tick": _ID},
    "intents": {
        "tick": _ID,
        "actor": _ID,
        "applied": pa.bool_(),
        "reason": _TEXT,
        "winner": _ID,
        "result": pa.null(),
    },
    "messages": {"tick": _ID, "sender": _ID, "to": _ID, "topic": _TEXT, "source": _TEXT},
    "asks": {
        "tick": _ID,
        "round": _ID,
        "asker": _ID,
        "callee": _ID,
        "reply": pa.null(),
        "error": _TEXT,
    },
    "births": {"tick": _ID, "agent": _ID, "lineage": _TEXT, "parent": _ID},
    "deaths": {"tick": _ID, "agent": _ID, "reason": _TEXT},
}
_PACKED_WEIGHT = 4  # decoded values take about this many times their packed size


def add_record(spool: Spool, record: TickRecord, parts: Container[str]) -> None:
    def add(
        part: str, name: str, size: int, ours: dict[str, Cells], theirs: dict[str, Cells]
    ) -> None:
        if (part, name) not in spool.tables:
            spool.table(part, name).declare(COLUMNS[part])
        spool.add(part, name, {"tick": repeated(record.tick, size), **ours}, theirs)

    if "metrics" in parts or "tables" in parts:
        spool.weigh(_PACKED_WEIGHT * len(record.packed_measures))
        _add_measures(add, record.measures(), parts)
    if any(part in parts for part in _EVENTS):
        spool.weigh(_PACKED_WEIGHT * len(record.packed_events))
        events = record.events()
        for part, add_events in _EVENTS.items():
            if part in parts:
                add_events(add, events)


def repeated(value: int, size: int) -> Cells:
    return [value] * size if size <= SHORT else np.full(size, value)


def by_column(rows: list[dict[str, Any]]) -> dict[str, Cells]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): [row.get(name) for row in rows] for name in names}


_Add = Callable[[str, str, int, dict[str, Cells], dict[str, Cells]], None]


def _add_measures(add: _Add, measures: Measures, parts: Container[str]) -> None:
    if measures.metrics and "metrics" in parts:
        add("metrics", "", 1, {}, {name: [value] for name, value in measures.metrics.items()})
    for name, rows in measures.tables.items() if "tables" in parts else ():
        add("tables", name, len(rows), {}, by_column(rows))


def _add_intents(add: _Add, events: Events) -> None:
    for block in events.intents:
        actors = _ids(block.actors)
        ours: dict[str, Cells] = {"actor": actors, "applied": [True] * len(actors)}
        if block.verdicts is not None:
            codes, reasons = column_list(block.verdicts), [None, *block.reasons]
            ours["applied"] = [not code for code in codes]
            ours["reason"] = [reasons[code] for code in codes]
        if block.winners is not None:
            ours["winner"] = _agents(block.winners)
        if block.results is not None:
            results = zip(column_list(block.results), ours["applied"], strict=True)
            ours["result"] = [result if applied else None for result, applied in results]
        add("intents", block.kind, len(actors), ours, _fields(block.fields))


def _add_messages(add: _Add, events: Events) -> None:
    for block in events.messages:
        senders = _ids(block.senders)
        ours: dict[str, Cells] = {"sender": senders, "to": _cells(block.to)}
        if block.topics:
            ours["to"] = _agents(block.to)
            ours["topic"] = [
                block.topics[-1 - to] if to < 0 else None for to in column_list(block.to)
            ]
        if block.source:
            ours["source"] = [block.source] * len(senders)
        add("messages", block.kind, len(senders), ours, _fields(block.fields))


def _add_asks(add: _Add, events: Events) -> None:
    for block in events.asks:
        size = len(column_list(block.askers))
        ours = {
            "round": repeated(block.round, size),
            "asker": _cells(block.askers),
            "callee": _cells(block.callees),
            "reply": _cells(block.replies),
            "error": [block.errors.get(row) for row in range(size)],
        }
        add("asks", block.kind, size, ours, _fields(block.fields))


def _add_births(add: _Add, events: Events) -> None:
    for block in events.births:
        parents = _agents(block.parents)
        ours = {
            "agent": list(range(block.first, block.first + len(parents))),
            "lineage": [block.lineages[group] for group in column_list(block.groups)],
            "parent": parents,
        }
        add("births", "", len(parents), ours, {})


def _add_deaths(add: _Add, events: Events) -> None:
    for block in events.deaths:
        ids = column_list(block.ids)
        add("deaths", "", len(ids), {"agent": ids, "reason": [block.reason] * len(ids)}, {})


_EVENTS = {
    "intents": _add_intents,
    "messages": _add_messages,
    "asks": _add_asks,
    "births": _add_births,
    "deaths": _add_deaths,
}


def _cells(column: Column) -> Cells:
    return array_from_map(column) if is_array(column) else column


def _fields(fields: dict[str, Column]) -> dict[str, Cells]:
    return {name: _cells(column) for name, column in fields.items()}


def _ids(gaps: Column) -> Cells:
    ids = from_gaps(gaps)
    return ids if len(ids) > SHORT else ids.tolist()


def _agents(column: Column) -> list[int | None]:
    return [id if id > WORLD else None for id in column_list(column)]
