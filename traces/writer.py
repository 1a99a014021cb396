"""Writing a trace. Each transaction leaves a whole trace, so a crash loses only recent ticks."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec

from . import store
from .draft import Draft
from .encoding import pack
from .errors import WriteFailed
from .lock import Lock
from .reader import Links, Trace
from .records import (
    BEFORE_TICK_0,
    Effect,
    Epoch,
    Head,
    Provenance,
    Snapshot,
    TickRecord,
    Unfinished,
)
from .store import Row, Stream, explain, journal_id, put, put_in_journal, record_id

# Pure ticks can be recomputed, so they are committed in groups, bounded to keep seeking quick.
# Damage costs a whole group, so a young run's groups are a quarter of its age.
GROUP_TICKS = 1024
FIRST_GROUP_TICKS = 32
GROUP_BYTES = 1 << 21
GROUP_SECONDS = 0.5


class Writer:
    """The only writer of one trace. Use `create` or `reopen`."""

    def __init__(self, path: Path, lock: Lock) -> None:
        self.path, self._lock = path, lock
        with Trace(path) as trace:
            self.head = trace.head  # as stored
        self._db = store.connect(path, "rw")
        self._mutex = threading.RLock()  # effects are journalled from the thread that runs them
        self._ticks: list[TickRecord] = []
        self._bytes = 0
        self._group_ticks = FIRST_GROUP_TICKS
        self._due = time.monotonic() + GROUP_SECONDS
        self._rows: list[Row] = []
        self._blobs: list[dict[bytes, bytes]] = []  # of each snapshot in `_rows`
        self._settled: list[int] = []
        self._metrics = self.head.metrics
        with self._writing():
            self._db.execute("PRAGMA journal_mode = WAL")

    @classmethod
    def create(cls, path: Path, provenance: Provenance, target: int | None) -> Self:
        with Draft(path) as draft:
            draft.commit(provenance, Head(-1, BEFORE_TICK_0, target))
            draft.publish()
            return cls(path, draft.lock)

    @classmethod
    def reopen(cls, path: Path) -> Self:
        store.connect(path, "ro").close()
        with Lock(path) as lock:
            with Trace(path) as trace:
                trace.check_pages()  # writing to a damaged file could destroy its sound part
            return cls(path, lock)

    def append(self, record: TickRecord, metrics: dict[str, int | float]) -> None:
        """Add the next tick. `metrics` is the latest value of each."""
        self._ticks.append(record)
        self._metrics = metrics
        self._bytes += len(record.packed_events) + len(record.packed_measures)
        if len(record.packed_inputs) > 1:  # it cannot be recomputed
            inputs = record.inputs()
            effects = [*inputs.effects, *inputs.admitted]
            self._settled += [journal_id(record.tick, None)]
            self._settled += [journal_id(e.tick, e) for e in effects if isinstance(e, Effect)]
            self._bytes = GROUP_BYTES

    def add_snapshot(self, snapshot: Snapshot) -> int:
        """Add a snapshot of the latest tick, and return the bytes that it takes.

        Its blobs are sealed at the commit. They cost the same however often snapshots are taken,
        and so must not count as a reason to take fewer.
        """
        row = store.snapshot_row(snapshot)
        self._blobs.append(snapshot.blobs)
        self._rows.append(row)
        self._bytes += len(row.data)
        return len(row.data)

    def flush_if_due(self) -> None:
        if (
            self._bytes >= GROUP_BYTES
            or len(self._ticks) >= self._group_ticks
            or time.monotonic() > self._due
        ):
            self.flush()

    def flush(self, **changes: Any) -> None:
        """Commit what was added, and these changes to the head."""
        with self._mutex:
            self._flush(changes)

    def catch_up(self) -> None:
        """Commit the ticks that are waiting for their group, if there are any."""
        if self._ticks:
            self.flush()

    def _flush(self, changes: dict[str, Any]) -> None:
        ticks, rows = self._ticks, self._rows + self._span()
        head = msgspec.structs.replace(self.head, metrics=dict(self._metrics), **changes)
        if ticks:
            head.tick, head.digest = ticks[-1].tick, ticks[-1].digests.chain
        for row in rows:
            head.tally ^= row.share
        with self.transaction(durable=any(len(tick.packed_inputs) > 1 for tick in ticks)) as db:
            if db.execute("SELECT last FROM head").fetchall() != [(self.head.tick,)]:
                raise WriteFailed(f"{self.path} was changed by another writer")
            for blobs in self._blobs:
                store.put_blobs(db, blobs)
            put(db, "records", sorted(rows), "INSERT")
            put(db, "head", [Row.seal(0, head.tick, pack(head))])
            db.executemany("DELETE FROM journal WHERE id = ?", [(id,) for id in self._settled])
        self.head, self._bytes, self._due = head, 0, time.monotonic() + GROUP_SECONDS
        self._ticks, self._rows, self._blobs, self._settled = [], [], [], []
        self._group_ticks = min(GROUP_TICKS, max(FIRST_GROUP_TICKS, head.tick // 4))

    def begin_epoch(self, epoch: Epoch, start: Snapshot, journal: Iterable[Unfinished]) -> None:
        """All at once. It takes the place of an epoch that began at this tick and had no ticks."""
        self.flush()
        rows = [store.epoch_row(epoch), store.snapshot_row(start, Stream.START)]
        with self._revising((), rows) as db:
            store.put_blobs(db, start.blobs)
            put_in_journal(db, journal)

    def thin(
        self, gone: list[int], rows: list[Row], compacted: dict[int, int], thinned: int
    ) -> None:
        """Delete and replace old records, all at once, and give the pages back."""
        with self._revising(gone, rows, compacted=self.head.compacted | compacted, thinned=thinned):
            pass
        with self._mutex, self._writing():
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def repack(self) -> None:
        """Close the gaps inside pages too. It is one transaction, and needs room for a copy."""
        with self._mutex, self._writing():
            self._db.executescript(f"{store.SHRINKABLE}; VACUUM")

    def size(self) -> int:
        """In bytes, once the log is folded in."""
        with self._mutex, self._writing():
            return store.size(self._db)

    @contextlib.contextmanager
    def _revising(
        self, gone: Iterable[int], rows: list[Row], **changes: Any
    ) -> Iterator[sqlite3.Connection]:
        with self._mutex:
            with self.transaction(durable=True) as db:
                tally = self.head.tally ^ store.swap(db, gone, rows)
                head = msgspec.structs.replace(self.head, tally=tally, **changes)
                put(db, "head", [Row.seal(0, head.tick, pack(head))])
                yield db
            self.head = head

    def journal(self, entries: Iterable[Unfinished], usage: dict[str, int] | None = None) -> None:
        """Store entries durably. Each is dropped when the tick that it enters is committed."""
        with self.transaction(durable=True) as db:
            put_in_journal(db, entries)
            if usage is not None and usage != self.head.usage:
                self.head = msgspec.structs.replace(self.head, usage=usage)
                put(db, "head", [Row.seal(0, self.head.tick, pack(self.head))])

    def unjournal(self, effect: Effect, instead: Iterable[Unfinished] = ()) -> None:
        """Withdraw the entry of an effect that was not sent after all, or that has moved."""
        with self.transaction(durable=True) as db:
            db.execute("DELETE FROM journal WHERE id = ?", (journal_id(effect.tick, effect),))
            put_in_journal(db, instead)

    def close(self) -> None:
        """Leave a single file. Whatever was not flushed is dropped."""
        # With a reader attached or a full disk the log stays, and is still a part of the trace.
        with self._mutex, contextlib.suppress(sqlite3.Error):
            self._db.execute("PRAGMA busy_timeout = 200")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.close()
        self._lock.release()

    def _span(self) -> list[Row]:
        ticks = self._ticks
        if not ticks:
            return []
        parts = b"".join([t.digests.inputs + t.digests.events + t.digests.state for t in ticks])
        streams = {
            Stream.DIGESTS: Links(self.head.digest, parts, ticks[-1].digests.chain),
            Stream.INPUTS: [tick.packed_inputs for tick in ticks],
            Stream.EVENTS: [tick.packed_events for tick in ticks],
            Stream.MEASURES: [tick.packed_measures for tick in ticks],
        }
        first, last = ticks[0].tick, ticks[-1].tick
        return [
            Row.seal(record_id(first, s), last, pack(content)) for s, content in streams.items()
        ]

    @contextlib.contextmanager
    def transaction(self, durable: bool) -> Iterator[sqlite3.Connection]:
        with self._mutex, self._writing():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise WriteFailed(
                f"cannot write {self.path}: {explain(error)}. "
                f"It is whole up to tick {self.head.tick}; once that is mended, resume it"
            ) from error
