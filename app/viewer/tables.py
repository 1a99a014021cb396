"""A tick as short lines of text: the tables that any world gets, and one agent's events."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from ...runtime.arrays import Ints
from ...runtime.cohorts import columns_of
from ...runtime.log import Log
from ...runtime.model import Cohort
from ...runtime.spaces.table import Table
from ...traces.encoding import column_array
from ...traces.errors import NeedsCode
from ...traces.history import Happenings
from ...traces.plain import brief
from ...traces.records import IntentBlock, TickRecord
from ..timeline import phrases
from ..timeline.seeker import Seeker, to_plain
from ..timeline.travel import Timeline
from .relic import Relic

PAGE_ROWS = 50
MAX_COLUMNS = 16
MAX_ROWS = 200
MAX_ITEMS = 200  # of one list or table in an agent's state
SPELT_ITEMS = 24


def tables_at(seeker: Seeker, tick: int, page: int) -> dict[str, Any]:
    try:
        colony = seeker.colony(tick)
    except NeedsCode:
        relic = Relic(seeker.trace, tick)
        world = relic.world().items()
        return _tables(relic.record, world, relic.alive, relic.agent, page, relic.as_of)

    def agent(id: int) -> tuple[str, dict[str, Any]]:
        kind, _, state = seeker.identify(id, tick)
        columns = columns_of(type(state)) if isinstance(state, Cohort) else ()
        return kind, {name: v[0] if name in columns else v for name, v in _fields(state)}

    ids = np.sort(colony.census.ids_of(list(range(len(colony.census.groups)))))
    return _tables(colony.record, _leaves(colony.world), ids, agent, page)


def _tables(
    record: TickRecord,
    world: Iterable[tuple[str, Any]],
    ids: list[int] | Ints,
    agent: Callable[[int], tuple[str, dict[str, Any]]],
    page: int,
    when: str = "",
) -> dict[str, Any]:
    page, happened = min(page, max(len(ids) - 1, 0) // PAGE_ROWS), Happenings(record)
    agents = []
    for id in map(int, ids[page * PAGE_ROWS : (page + 1) * PAGE_ROWS]):
        kind, fields = agent(id)
        agents.append({n: _cell(v) for n, v in fields.items()} | {"agent": id, "kind": kind})
    tables = [
        _table(f"World{when}", [{"field": n, "value": _cell(v)} for n, v in world]),
        _table("Intents", [row for block in happened.events.intents for row in _outcomes(block)]),
        _table("Inputs", [{"input": phrases.admitted(row)} for row in happened.admitted()]),
    ]
    for name, rows in itertools.islice(record.measures().tables.items(), MAX_COLUMNS):
        tables.append(_table(name, [{n: _cell(v) for n, v in r.items()} for r in rows[:MAX_ROWS]]))
    return {
        "agents": _table(f"Agents{when}", agents, "agent", "kind"),
        "page": page,
        "pages": -(-len(ids) // PAGE_ROWS),
        "tables": [table for table in tables if table["rows"]],
    }


def _outcomes(block: IntentBlock) -> Iterator[dict[str, Any]]:
    size = len(column_array(block.actors))
    codes = np.zeros(size) if block.verdicts is None else column_array(block.verdicts)
    for code, outcome in enumerate(["applied", *(f"rejected: {r}" for r in block.reasons)]):
        yield {"intent": block.kind, "outcome": outcome, "count": int((codes == code).sum())}


def dossier(timeline: Timeline, tick: int, agent: int) -> dict[str, Any]:
    """What `show` gives, with its events in words, each with the other agent in it."""
    try:
        scene, when = timeline.show(tick, agent), ""
    except NeedsCode:
        relic = Relic(timeline.trace, tick)
        scene, when = relic.scene(agent), relic.as_of
    events = {
        "Intents": [(phrases.intent(r), r["winner"], not r["applied"]) for r in scene.intents],
        "Mail": [(phrases.got(r), r["sender"], False) for r in scene.mail],
        "Sent": [(phrases.sent(r), r["to"], False) for r in scene.sent],
        "Asks": [(phrases.asked(r), r["callee"], bool(r["error"])) for r in scene.asked]
        + [(phrases.answered(r), r["asker"], bool(r["error"])) for r in scene.answered],
        "Effects": [(phrases.effect(r), None, bool(r["error"])) for r in scene.effects],
    }
    fate = [phrases.birth(scene.birth)] if scene.birth else []
    fate += [phrases.failure(scene.failure)] if scene.failure else []
    fate += [phrases.death(scene.death)] if scene.death else []
    values = {
        "In the world": scene.description,
        "Mind": scene.explanation,
        f"State{when}": scene.state,
        "Observation": scene.observation,
    }
    return {
        "kind": scene.kind,
        "lineage": scene.lineage,
        "fate": fate,
        "events": {title: lines[:MAX_ITEMS] for title, lines in events.items() if lines},
        "values": {title: _cut(v) for title, v in values.items() if v not in (None, {})},
    }


def _cut(value: Any) -> Any:
    if isinstance(value, int) and abs(value) > 1 << 53:  # which the page would round
        return str(value)
    if not isinstance(value, list | dict):
        return value
    more = f"and {len(value) - MAX_ITEMS:,} more" * (len(value) > MAX_ITEMS)
    if isinstance(value, list):
        return [*map(_cut, value[:MAX_ITEMS]), *[more] * bool(more)]
    kept = {name: _cut(item) for name, item in itertools.islice(value.items(), MAX_ITEMS)}
    return kept | ({"...": more} if more else {})


def _table(title: str, rows: list[dict[str, Any]], *first: str) -> dict[str, Any]:
    rows = rows[:MAX_ROWS]
    columns = list(dict.fromkeys(itertools.chain(first, *rows)))[:MAX_COLUMNS]
    return {"title": title, "columns": columns, "rows": [[r.get(c) for c in columns] for r in rows]}


def _fields(record: Any) -> list[tuple[str, Any]]:
    return [(name, getattr(record, name)) for name in record.__struct_fields__]


def _leaves(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in _fields(record):
        if isinstance(value, msgspec.Struct) and not isinstance(value, Table):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _cell(value: Any) -> Any:
    """Large values are only sized up, since spelling one out would take longer than the tick."""
    if isinstance(value, Table):
        return f"{type(value).__name__} of {len(value):,}"
    if isinstance(value, np.ndarray) and value.size > SPELT_ITEMS:
        return f"{' x '.join(map(str, value.shape))} of {value.dtype}"
    if isinstance(value, list | tuple | dict | bytes | Log) and len(value) > SPELT_ITEMS:
        return f"{len(value):,} {'bytes' if isinstance(value, bytes) else 'items'}"
    value = to_plain(value)
    return _cut(value) if isinstance(value, int | float) else brief(value, 100)
