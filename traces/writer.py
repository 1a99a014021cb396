"""Writing a trace. Each transaction leaves a whole trace, so a crash loses only recent ticks."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec

from . import store
from .encoding import pack
from .errors import UsageError, WriteFailed
from .reader import Links, Trace
from .records import BEFORE_TICK_0, Effect, Head, Provenance, Snapshot, TickRecord, Unfinished
from .store import Row, Stream, record_id

# Pure ticks can be recomputed, so they are committed in groups, bounded to keep seeking quick.
GROUP_TICKS = 1024
GROUP_BYTES = 1 << 21
GROUP_SECONDS = 0.5


class Writer:
    """The only writer of one trace. Use `create` or `reopen`."""

    def __init__(self, path: Path, lock: "_Lock") -> None:
        self.path, self._lock = path, lock
        with Trace(path) as trace:
            self.head = trace.head  # as stored
        self._db = store.connect(path, "rw")
        self._mutex = threading.RLock()  # effects are journalled from the thread that runs them
        self._ticks: list[TickRecord] = []
        self._bytes = 0
        self._due = time.monotonic() + GROUP_SECONDS
        self._rows: list[Row] = []
        self._blobs: list[Row] = []
        self._settled: list[int] = []
        self._metrics = self.head.metrics
        with self._writing():
            self._db.execute("PRAGMA journal_mode = WAL")
            self._known_blobs = {id for (id,) in self._db.execute("SELECT id FROM blobs")}

    @classmethod
    def create(cls, path: Path, provenance: Provenance, target: int | None) -> Self:
        exists = UsageError(
            f"{path} exists, and a trace is never overwritten: name another, or resume it"
        )
        if os.path.lexists(path):
            raise exists
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from error
        with _Lock(path) as lock:
            if os.path.lexists(path):
                raise exists
            draft = _beside(path, "-new")
            # SQLite would apply a log left by a deleted trace of the same name to this one.
            for stale in (draft, *(_beside(path, end) for end in ("-wal", "-shm", "-journal"))):
                stale.unlink(missing_ok=True)
            first = Row.seal(record_id(0, Stream.PROVENANCE), 0, pack(provenance))
            head = Head(-1, BEFORE_TICK_0, target, tally=first.share)
            try:
                with contextlib.closing(sqlite3.connect(draft)) as db:
                    db.executescript("PRAGMA journal_mode = MEMORY; BEGIN;" + store.SCHEMA)
                    _put(db, "records", [first])
                    _put(db, "head", [Row.seal(0, head.tick, pack(head))])
                    db.commit()
            except sqlite3.Error as error:
                draft.unlink(missing_ok=True)
                raise WriteFailed(f"cannot write {path}: {_explain(error)}") from error
            draft.rename(path)
            return cls(path, lock)

    @classmethod
    def reopen(cls, path: Path) -> Self:
        store.connect(path, "ro").close()
        with _Lock(path) as lock:
            return cls(path, lock)

    def append(self, record: TickRecord, metrics: dict[str, int | float]) -> None:
        """Add the next tick. `metrics` is the latest value of each."""
        self._ticks.append(record)
        self._metrics = metrics
        self._bytes += len(record.packed_events) + len(record.packed_measures)
        if len(record.packed_inputs) > 1:  # it cannot be recomputed
            inputs = record.inputs()
            effects = [*inputs.effects, *inputs.admitted]
            self._settled += [_journal_id(record.tick, None)]
            self._settled += [_journal_id(e.tick, e) for e in effects if isinstance(e, Effect)]
            self._bytes = GROUP_BYTES

    def add_snapshot(self, snapshot: Snapshot) -> int:
        """Add a snapshot of the latest tick, and return the bytes that it takes."""
        fresh = {store.hashed_id(name): blob for name, blob in snapshot.blobs.items()}
        blobs = [Row.seal(id, 0, blob) for id, blob in fresh.items() if id not in self._known_blobs]
        self._known_blobs.update(fresh)
        self._blobs += blobs
        bare = msgspec.structs.replace(snapshot, blobs=dict.fromkeys(snapshot.blobs, b""))
        row = Row.seal(record_id(snapshot.tick, Stream.SNAPSHOT), snapshot.tick, pack(bare))
        self._rows.append(row)
        self._bytes += len(row.data)
        return len(row.data)

    def flush_if_due(self) -> None:
        if (
            self._bytes >= GROUP_BYTES
            or len(self._ticks) >= GROUP_TICKS
            or time.monotonic() > self._due
        ):
            self.flush()

    def flush(self, **changes: Any) -> None:
        """Commit what was added, and these changes to the head."""
        ticks, rows = self._ticks, self._rows + self._span()
        head = msgspec.structs.replace(self.head, metrics=dict(self._metrics), **changes)
        if ticks:
            head.tick, head.digest = ticks[-1].tick, ticks[-1].digests.chain
        for row in rows:
            head.tally ^= row.share
        with self._transaction(durable=any(len(tick.packed_inputs) > 1 for tick in ticks)) as db:
            if db.execute("SELECT last FROM head").fetchall() != [(self.head.tick,)]:
                raise WriteFailed(f"{self.path} was changed by another writer")
            _put(db, "blobs", self._blobs)
            _put(db, "records", sorted(rows), "INSERT")
            _put(db, "head", [Row.seal(0, head.tick, pack(head))])
            db.executemany("DELETE FROM journal WHERE id = ?", [(id,) for id in self._settled])
        self.head, self._bytes, self._due = head, 0, time.monotonic() + GROUP_SECONDS
        self._ticks, self._rows, self._blobs, self._settled = [], [], [], []

    def journal(self, entries: Iterable[Unfinished]) -> None:
        """Store entries durably. Each is dropped when the tick that it enters is committed."""
        rows = [Row.seal(_journal_id(e.tick, e.effect), e.tick, pack(e)) for e in entries]
        with self._transaction(durable=True) as db:
            _put(db, "journal", rows)

    def unjournal(self, effect: Effect) -> None:
        """Withdraw the mark on an effect that was not sent after all."""
        with self._transaction(durable=True) as db:
            db.execute("DELETE FROM journal WHERE id = ?", (_journal_id(effect.tick, effect),))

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
    def _transaction(self, durable: bool) -> Iterator[sqlite3.Connection]:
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
                f"cannot write {self.path}: {_explain(error)}. "
                f"It is whole up to tick {self.head.tick}; once that is mended, resume it"
            ) from error


def _put(db: sqlite3.Connection, table: str, rows: list[Row], verb: str = "REPLACE") -> None:
    db.executemany(f"{verb} INTO {table} VALUES (?, ?, ?, ?)", rows)


def _journal_id(tick: int, effect: Effect | None) -> int:
    return store.hashed_id(pack((tick, effect.key, effect.ordinal) if effect else tick))


def _explain(error: sqlite3.Error) -> str:
    return f"{error} (is the disk full?)" if "I/O" in str(error) else str(error)


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


class _Lock:
    """Keeps out a second writer. It is a database of its own: SQLite's locks work on every system
    and die with their process, and a plain lock on the trace would cancel SQLite's."""

    def __init__(self, trace: Path) -> None:
        self._path = _beside(trace.resolve(), "-lock")
        try:
            self._db = sqlite3.connect(
                self._path, timeout=0, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise UsageError(f"cannot write in the folder of {trace}: {error}") from error
        try:
            self._db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            self._db.close()
            raise UsageError(f"{trace} is being written by another run") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if error is not None:
            self.release()

    def release(self) -> None:
        with contextlib.suppress(OSError):  # Windows does not delete an open file
            self._path.unlink()
        self._db.close()
