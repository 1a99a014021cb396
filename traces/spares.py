"""Replies taken over from another trace, which wait on disk until the same request comes again.

They are indexed by request, so neither memory nor the time of a look-up follows their number.
One that is claimed moves into the journal, as if this run had bought it before a crash.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from .encoding import pack
from .errors import Damaged
from .reader import Trace
from .records import Effect, Unfinished
from .store import BadRow, Row, Stream, hashed_id, put_in_journal
from .writer import Writer

# Made on first use, since most traces have none. `id` gives their order, and `last` their tick.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS spares (id INTEGER PRIMARY KEY, last INTEGER, checksum BLOB, "
    "data BLOB, exact INTEGER, own INTEGER, anyone INTEGER)",
    *(f"CREATE INDEX IF NOT EXISTS by_{c} ON spares ({c})" for c in ("exact", "own", "anyone")),
)


def _names(effect: Effect) -> dict[str, int]:
    """From the best match to the worst: the same call, the same caller, the same request."""
    request = hashed_id(pack((effect.name, effect.request)))
    return {
        "exact": hashed_id(pack((request, effect.key, effect.tick, effect.ordinal))),
        "own": hashed_id(pack((request, effect.key))),
        "anyone": request,
    }


def same_request(a: Effect, b: Effect) -> bool:
    return a.name == b.name and pack(a.request) == pack(b.request)


def has_spares(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'spares'").fetchall())


def unclaimed(trace: Trace) -> Iterator[Unfinished]:
    if has_spares(trace.db):
        for row in trace.rows("spares", "1 ORDER BY id"):
            yield trace.decode(row, Unfinished, "a spare reply")


def replies(trace: Trace, first: int = 0) -> Iterator[Unfinished]:
    """Every reply that a trace holds from tick `first` on, each due at the tick that it entered."""
    for tick in range(first, trace.head.tick + 1):
        if len(trace.section(Stream.INPUTS, tick)) > 1:
            inputs = trace.record(tick).inputs()
            for effect in [*inputs.admitted, *inputs.effects]:
                if isinstance(effect, Effect):
                    yield Unfinished(effect.tick, effect=effect, answered=True, due=tick)
    yield from sorted((entry for entry in trace.journal() if entry.answered), key=lambda e: e.tick)
    yield from unclaimed(trace)


def add(writer: Writer, entries: Iterable[Unfinished]) -> None:
    with writer.transaction(durable=True) as db:
        number = None
        for entry in entries:
            assert entry.effect
            if number is None:
                for statement in _SCHEMA:
                    db.execute(statement)
                number = db.execute("SELECT max(id) FROM spares").fetchone()[0] or 0
            number += 1
            exact, own, anyone = _names(entry.effect).values()
            # A failure keeps the history as it was, but is no answer to a call that has moved.
            moved = (own, anyone) if entry.effect.error is None else (None, None)
            row = Row.seal(number, entry.tick, pack(entry))
            db.execute("INSERT INTO spares VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, exact, *moved))


def claim(writer: Writer, effects: Sequence[Effect]) -> list[Unfinished]:
    """Journal entries for those of `effects` that a spare answers. Each spare serves once."""
    waiting = [(e, _names(e)) for e in sorted(effects, key=lambda e: (e.tick, e.key, e.ordinal))]
    claimed = []
    with writer.transaction(durable=False) as db:
        for match in ("exact", "own", "anyone"):
            query = f"SELECT id, last, checksum, data FROM spares WHERE {match} = ? ORDER BY id"
            waiting, trying = [], waiting
            for effect, names in trying:
                found = db.execute(f"{query} LIMIT 1", (names[match],)).fetchall()
                spare = _open(writer, Row(*found[0])) if found else None
                if spare and spare.effect and same_request(spare.effect, effect):
                    db.execute("DELETE FROM spares WHERE id = ?", found[0][:1])
                    answered = msgspec.structs.replace(
                        effect, result=spare.effect.result, error=spare.effect.error
                    )
                    due = effect.tick + spare.due - spare.tick  # a late reply is as late again
                    claimed.append(Unfinished(effect.tick, [], answered, answered=True, due=due))
                else:
                    waiting.append((effect, names))
        put_in_journal(db, claimed)
    return claimed


def _open(writer: Writer, row: Row) -> Unfinished:
    try:
        return msgspec.msgpack.decode(row.open(), type=Unfinished)
    except (BadRow, msgspec.DecodeError) as error:
        raise Damaged(f"{writer.path} is damaged: a spare reply {error}") from error
