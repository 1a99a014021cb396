"""Reading a trace. Every record is checked as it is read, and no model code runs."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from . import store
from .errors import Damaged, NeedsCode
from .records import (
    Digests,
    Epoch,
    Head,
    Measures,
    Provenance,
    Snapshot,
    TickRecord,
    Unfinished,
    digest,
    is_outline,
    link,
)
from .store import STREAM_BITS, BadRow, Row, Stream, record_id

T = TypeVar("T")

_OF_STREAM = f"id & {(1 << STREAM_BITS) - 1} = ?"
PARTS_BYTES = 96
RECOMPUTED_BYTES = 64 << 20  # of dropped events that stay in memory once they are recomputed
_ENTRY_BYTES = 256


class Links(msgspec.Struct):
    """The digests of a span of ticks. The chain's heads between the two ends follow from them."""

    before: bytes
    parts: bytes
    after: bytes

    def heads(self, first: int) -> list[bytes]:
        """The chain's head after each tick, the first of which is `first`."""
        chain, parts = self.before, self.parts
        return [
            chain := link(chain, tick, parts[at : at + PARTS_BYTES])
            for tick, at in enumerate(range(0, len(parts), PARTS_BYTES), first)
        ]


class Trace:
    """A trace opened for reading. It may still be growing; `refresh` catches up."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.db = store.connect(self.path, "ro")
        self._spans: dict[Stream, tuple[int, list[Any]]] = {}
        #: Gives a tick's dropped events. Whoever can run the model's code sets it.
        self.recompute: Callable[[int], bytes] | None = None
        self._recomputed: collections.OrderedDict[int, bytes] = collections.OrderedDict()
        self._recomputed_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def refresh(self) -> None:
        vars(self).pop("head", None)
        vars(self).pop("epochs", None)

    @contextlib.contextmanager
    def held_still(self) -> Iterator[None]:
        """One consistent picture, even of a trace that is being written."""
        with self._transaction():
            self.refresh()
            yield

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        """Many small queries take the file's lock once."""
        if self.db.in_transaction:
            yield
            return
        self.db.execute("BEGIN")
        try:
            yield
        finally:
            self.db.rollback()

    @functools.cached_property
    def head(self) -> Head:
        return self.decode(self._one("head", "id = 0", (), "the head"), Head, "the head")

    @property
    def provenance(self) -> Provenance:
        """Of the last epoch."""
        return self.epochs[-1].provenance

    @functools.cached_property
    def epochs(self) -> list[Epoch]:
        rows = self.rows("records", "id < 0 ORDER BY id DESC")
        return [Epoch(0, -1, self.origin), *(self.decode(r, Epoch, "an epoch") for r in rows)]

    def epoch_of(self, tick: int) -> Epoch:
        """The epoch that made a tick, or that is going to."""
        return next(epoch for epoch in reversed(self.epochs) if epoch.after < max(tick, 0))

    def last_tick_of(self, epoch: Epoch) -> int:
        later = self.epochs[epoch.number + 1 :]
        return later[0].after if later else self.head.tick

    @functools.cached_property
    def origin(self) -> Provenance:
        """Of the first epoch."""
        row = self._one("records", "id = ?", (record_id(0, Stream.PROVENANCE),), "the provenance")
        return self.decode(row, Provenance, "the provenance")

    def digests(self, tick: int) -> Digests:
        found: Digests = self._at(Stream.DIGESTS, tick)
        return found

    def section(self, stream: Stream, tick: int) -> bytes:
        """A tick's inputs, events or measures, packed."""
        found: bytes = self._at(stream, tick)
        return found

    def record(self, tick: int) -> TickRecord:
        """A whole tick. Events that compaction has dropped are recomputed."""
        record = self.stored(tick)
        if not is_outline(record.packed_events):
            return record
        events = self._recomputed.get(tick) or (self.recompute and self.recompute(tick))
        if not events:
            raise NeedsCode(
                f"{self.path} is compacted, so the events of tick {tick} must be recomputed; "
                "read them through `tickwork.Timeline(path).trace`"
            )
        return msgspec.structs.replace(record, packed_events=events)

    def remember(self, tick: int, events: bytes) -> None:
        """Keep a tick's dropped events for a while. They have been checked against its digest."""
        if tick not in self._recomputed:
            self._recomputed[tick] = events
            self._recomputed_bytes += len(events) + _ENTRY_BYTES
            while self._recomputed_bytes > RECOMPUTED_BYTES:
                self._recomputed_bytes -= len(self._recomputed.popitem(False)[1]) + _ENTRY_BYTES

    def stored(self, tick: int) -> TickRecord:
        """A tick as it is on disk, where its events may be only an outline."""
        digests = self.digests(tick)
        inputs, events = self.section(Stream.INPUTS, tick), self.section(Stream.EVENTS, tick)
        if digest(inputs) != digests.inputs or (
            not is_outline(events) and digest(events) != digests.events
        ):
            raise self.damage(f"tick {tick} does not match its digests")
        return TickRecord(tick, digests, inputs, events, self.section(Stream.MEASURES, tick))

    def records(self, first: int = 0, last: int | None = None) -> Iterator[TickRecord]:
        return map(self.record, range(first, (self.head.tick if last is None else last) + 1))

    def snapshot(self, tick: int, onward: bool = False, logs: bool = True) -> Snapshot:
        """The latest snapshot at or before `tick`, in the form that the tick's epoch gave it.

        With `onward` it is the next tick's epoch, which differs if there was an upgrade between.
        Without `logs` its blobs, which may be most of it, are not read.
        """
        row, epoch = self._latest(Stream.SNAPSHOT, tick), self.epoch_of(tick + onward)
        if row.first <= epoch.after:
            id = record_id(epoch.after, Stream.START)
            row = self._one("records", "id = ?", (id,), f"the start of epoch {epoch.number}")
        return self._open_snapshot(row, logs)

    def snapshot_tick(self, tick: int) -> int:
        return self._latest_id(Stream.SNAPSHOT, tick) >> STREAM_BITS

    def snapshot_ticks(self, first: int, last: int) -> list[int]:
        query = f"SELECT id FROM records WHERE id BETWEEN ? AND ? AND {_OF_STREAM}"
        ids = record_id(first, Stream.SNAPSHOT), record_id(last, Stream.SNAPSHOT)
        return [
            id >> STREAM_BITS for (id,) in self._query("records", query, (*ids, Stream.SNAPSHOT))
        ]

    def span_row(self, stream: Stream, tick: int) -> Row:
        """The record of a stream that holds `tick`."""
        # Reading forward, it starts at this very tick, and so takes one query and no transaction.
        starting = list(self.rows("records", "id = ?", (record_id(tick, stream),)))
        row = starting[0] if starting else self._latest(stream, tick)
        if row.last < tick:
            raise self.damage(f"{_record_for(stream, tick)} is missing")
        return row

    def next_snapshot_tick(self, tick: int) -> int | None:
        """The first tick from `tick` on that has a snapshot."""
        row = next(self.rows_after(record_id(tick, Stream.MEASURES), Stream.SNAPSHOT), None)
        return row.first if row else None

    def metrics(self, tick: int) -> dict[str, int | float]:
        """The latest value of each metric, as of `tick`."""
        found: dict[str, int | float] = {}
        for earlier in range(tick, self.snapshot_tick(tick), -1):
            found = self.measures(earlier).metrics | found
            if len(found) == len(self.head.metrics):
                return found
        row = self._latest(Stream.SNAPSHOT, tick)
        return self.decode(row, Snapshot, f"the snapshot of tick {row.first}").metrics | found

    def measures(self, tick: int) -> Measures:
        return msgspec.msgpack.decode(self.section(Stream.MEASURES, tick), type=Measures)

    def _open_snapshot(self, row: Row, logs: bool) -> Snapshot:
        what = f"the snapshot of tick {row.first}"
        snapshot = self.decode(row, Snapshot, what)
        own, recorded = snapshot.record.digests, self.digests(row.first)
        # A migration changes the state and the mail in flight, and leaves the chain as it was.
        fits = own.chain == recorded.chain if row.stream == Stream.START else own == recorded
        if snapshot.tick != row.first or not fits:
            raise self.damage(f"{what} belongs to another run")
        with self._transaction():
            found = self.blobs(snapshot.blobs if logs else (), what, set())
            snapshot.blobs = {name: blob for name, _, blob in found}
        return snapshot

    def journal(self) -> list[Unfinished]:
        return [self.decode(row, Unfinished, "a journal entry") for row in self.rows("journal")]

    def spares(self) -> Iterator[Unfinished]:
        """Replies that were taken over from another trace, and have not been asked for yet."""
        try:
            present = store.has_spares(self.db)
        except store.UNREADABLE as error:
            raise self.damage(f"its tables cannot be listed ({error})") from error
        for row in self.rows("spares", "1 ORDER BY id") if present else ():
            yield self.decode(row, Unfinished, "a spare reply")

    def rows(self, table: str, where: str = "1", values: tuple[int, ...] = ()) -> Iterator[Row]:
        query = f"SELECT id, last, checksum, data FROM {table} WHERE {where}"
        for cells in self._query(table, query, values):
            if tuple(map(type, cells)) != (int, int, bytes, bytes):
                raise self.damage(f"a row of its {table} is malformed")
            yield Row._make(cells)

    def rows_after(self, id: int, stream: Stream | None = None) -> Iterator[Row]:
        """Records in order, a query for each: a cursor reads ahead, and so fails a row early."""
        where = f"id > ? AND {_OF_STREAM if stream else '?'} ORDER BY id LIMIT 1"
        while found := list(self.rows("records", where, (id, stream or 1))):
            if found[0].id <= id:
                raise self.damage("its records are out of order")
            id = found[0].id
            yield found[0]

    def forget_pages(self) -> None:
        """SQLite checks a page only as it loads it, so a bad one that failed once may now pass."""
        self.db.execute("PRAGMA shrink_memory")

    def check_pages(self) -> None:
        """Damage to SQLite's own structure can hide a row from a search and not from a scan."""
        self.db.execute("PRAGMA writable_schema = RESET")  # as strict as a writer, for once
        try:
            verdict = list(self._query("pages", "PRAGMA quick_check(1)"))
        finally:
            self.db.execute("PRAGMA writable_schema = ON")
        if verdict != [(b"ok",)]:
            raise self.damage("the file's pages do not fit together")
        tables = self._query("tables", "SELECT sql FROM sqlite_schema WHERE type = 'table'")
        if not {(sql.encode(),) for sql in store.TABLES} <= set(tables):
            raise self.damage("the layout of its tables is altered")

    def _query(self, what: str, query: str, values: tuple[int, ...] = ()) -> Iterator[Any]:
        try:
            yield from self.db.execute(query, values)
        except store.UNREADABLE as error:
            raise self.damage(f"its {what} cannot be read ({error})") from error

    def decode(self, row: Row, kind: type[T], what: str) -> T:
        try:
            return msgspec.msgpack.decode(self._open(row, what), type=kind)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
            raise self.damage(f"{what} is malformed ({error})") from error

    def damage(self, what: str) -> Damaged:
        return Damaged(f"{self.path} is damaged: {what}")

    def _open(self, row: Row, what: str) -> bytes:
        try:
            return row.open()
        except BadRow as error:
            raise self.damage(f"{what} {error}") from error

    def blobs(
        self, newest: Iterable[bytes], owner: str, known: set[bytes]
    ) -> Iterator[tuple[bytes, Row, bytes]]:
        """The name, row and bytes of each blob that these lead back to. Each becomes `known`."""
        what = f"a part of {owner}"
        name: bytes | None
        for name in newest:
            while name is not None and name not in known:
                row = self._one("blobs", "id = ?", (store.hashed_id(name),), what)
                blob = self._open(row, what)
                if digest(blob) != name:
                    raise self.damage(f"{what} does not match its digest")
                known.add(name)
                yield name, row, blob
                name = store.earlier_blob(blob)

    def _one(self, table: str, where: str, values: tuple[int, ...], what: str) -> Row:
        rows = list(self.rows(table, f"{where} LIMIT 1", values))
        if not rows:
            raise self.damage(f"{what} is missing")
        return rows[0]

    def _latest(self, stream: Stream, tick: int) -> Row:
        with self._transaction():  # or compaction could take the row between the two queries
            id = self._latest_id(stream, tick)
            return self._one("records", "id = ?", (id,), _record_for(stream, tick))

    def _latest_id(self, stream: Stream, tick: int) -> int:
        """It reads no data, since a seek asks at every tick, and a snapshot may be large."""
        query = f"SELECT id FROM records WHERE id <= ? AND {_OF_STREAM} ORDER BY id DESC LIMIT 1"
        last = record_id(tick, stream)
        found = [id for (id,) in self._query("records", query, (last, stream))]
        if not found:
            raise self.damage(f"{_record_for(stream, tick)} is missing")
        if found[0] > last:
            raise self.damage(f"{_record_for(stream, tick)} is out of place")
        return int(found[0])

    def _at(self, stream: Stream, tick: int) -> Any:
        first, span = self._spans.get(stream, (0, []))
        if not first <= tick < first + len(span):
            row = self.span_row(stream, tick)
            first, span = self._spans[stream] = row.first, self.open_span(row)
        return span[tick - first]

    def open_span(self, row: Row) -> list[Any]:
        """One entry for each tick that the row covers."""
        what = f"the {Stream(row.stream).name.lower()} record from tick {row.first}"
        span: list[Any]
        if row.stream == Stream.DIGESTS:
            links = self.decode(row, Links, what)
            parts, heads = links.parts, links.heads(row.first)
            span = [
                Digests(
                    parts[at : at + 32], parts[at + 32 : at + 64], parts[at + 64 : at + 96], head
                )
                for at, head in zip(range(0, len(parts), PARTS_BYTES), heads, strict=True)
            ]
            if heads[-1:] != [links.after]:
                raise self.damage(f"the chain breaks in {what}")
        else:
            span = self.decode(row, list[bytes], what)
        if len(span) != row.last - row.first + 1:
            raise self.damage(f"{what} has the wrong length")
        return span


def _record_for(stream: Stream, tick: int) -> str:
    return f"the {stream.name.lower()} record for tick {tick}"
