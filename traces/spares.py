"""Replies taken over from another trace, which wait on disk until the same request comes again.

They are indexed by request, so neither memory nor the time of a look-up follows their number.
One that is claimed moves into the journal, as if this run had bought it before a crash.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from .branch import later_inputs
from .draft import Draft
from .encoding import pack
from .errors import Damaged
from .reader import Trace
from .records import Effect, Unfinished
from .store import BadRow, Row, hashed_id, put_in_journal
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


def replies(trace: Trace, after: int = -1) -> Iterator[Unfinished]:
    """Every reply that a trace holds past a tick, each due at the tick that it entered."""
    last = after
    for last, inputs in later_inputs(trace, after):
        for effect in [*inputs.admitted, *inputs.effects] if inputs else ():
            if isinstance(effect, Effect):
                yield Unfinished(effect.tick, effect=effect, answered=True, due=last)
    for entry in sorted(trace.journal(), key=lambda entry: entry.tick):
        if entry.answered:
            yield msgspec.structs.replace(entry, due=max(entry.due, last + 1))
    yield from trace.spares()


def add(writer: Writer | Draft, entries: Iterable[Unfinished]) -> None:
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
