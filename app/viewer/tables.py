"""A tick as short lines of text: the tables that any world gets, and one agent's events."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ...runtime.cohorts import columns_of
from ...runtime.log import Log
from ...runtime.model import Cohort
from ...runtime.spaces.table import Table
from ...traces.plain import brief
from ..timeline import phrases
from ..timeline.scenes import AgentScene
from ..timeline.seeker import Seeker, to_plain

PAGE_ROWS = 50
MAX_COLUMNS = 16
MAX_ROWS = 200
MAX_ITEMS = 200  # of one list or table in an agent's state
SPELT_ITEMS = 24


def tables_at(seeker: Seeker, tick: int, page: int) -> dict[str, Any]:
    colony = seeker.colony(tick)
    census = colony.census
    ids = np.sort(census.ids_of(list(range(len(census.groups)))))
    page = min(page, max(len(ids) - 1, 0) // PAGE_ROWS)
    agents = []
    for id in ids[page * PAGE_ROWS :][:PAGE_ROWS].tolist():
        kind, _, state = seeker.identify(id, tick)
        columns = columns_of(type(state)) if isinstance(state, Cohort) else ()
        fields = {n: v[0] if n in columns else v for n, v in _fields(state)}
        agents.append({n: _cell(v) for n, v in fields.items()} | {"agent": id, "kind": kind})
    intents = [
        {"intent": kind.__name__, "outcome": outcome, "count": int((verdicts.codes == n).sum())}
        for kind, verdicts in colony.verdicts.items()
        for n, outcome in enumerate(["applied", *(f"rejected: {r}" for r in verdicts.reasons)])
    ]
    inputs = [{"input": phrases.admitted(row)} for row in seeker.history[tick].admitted()]
    tables = [
        _table("World", [{"field": n, "value": _cell(v)} for n, v in _leaves(colony.world)]),
        _table("Intents", intents),
        _table("Inputs", inputs),
    ]
    for name, rows in itertools.islice(colony.record.measures().tables.items(), MAX_COLUMNS):
        tables.append(_table(name, [{n: _cell(v) for n, v in r.items()} for r in rows[:MAX_ROWS]]))
    return {
        "agents": _table("Agents", agents, "agent", "kind"),
        "page": page,
        "pages": -(-len(ids) // PAGE_ROWS),
        "tables": [table for table in tables if table["rows"]],
    }


def dossier(scene: AgentScene) -> dict[str, Any]:
    """The scene, with its events in the words of `show`, each with the other agent in it."""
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
        "State": scene.state,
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
