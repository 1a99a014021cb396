"""A new trace, built beside its place and moved there whole, so that none is ever half-made."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import msgspec

from . import store
from .encoding import pack
from .errors import UsageError, WriteFailed
from .lock import Lock
from .records import Epoch, Head, Provenance, Snapshot, Unfinished
from .store import Row, Stream, beside, record_id

DRAFT = ".tickwork-draft"


class Draft:
    """Use it in a `with` block. After `publish` the caller holds `lock`, and must release it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._refuse_to_overwrite()
        self.file = beside(path, DRAFT)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from error
        self._tally = 0
        self._epoch: Epoch | None = None  # the latest, unless that is the first

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.lock = stack.enter_context(Lock(self.path))
            self._refuse_to_overwrite()
            # SQLite would apply a log left by a deleted trace of the same name to this one.
            for ending in (DRAFT, "-wal", "-shm", "-journal"):
                beside(self.path, ending).unlink(missing_ok=True)
            stack.push(self._explain)
            stack.callback(self.file.unlink, missing_ok=True)
            self._db = stack.enter_context(contextlib.closing(sqlite3.connect(self.file)))
            self._db.executescript(
                f"{store.SHRINKABLE}; PRAGMA journal_mode = MEMORY; BEGIN; {store.SCHEMA}"
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def add_record(self, row: Row) -> None:
        store.put(self._db, "records", [row], "INSERT")
        self._tally ^= row.share

    def add_epoch(self, epoch: Epoch, start: Snapshot | None = None) -> None:
        """Without `start`, the caller copies that record."""
        self._epoch, rows = epoch, [store.epoch_row(epoch)]
        if start:
            store.put_blobs(self._db, start.blobs)
            rows.append(store.snapshot_row(start, Stream.START))
        self._tally ^= store.swap(self._db, (), rows)

    def add_blob(self, row: Row) -> None:
        store.put(self._db, "blobs", [row])

    def add_snapshot(self, snapshot: Snapshot) -> None:
        store.put_blobs(self._db, snapshot.blobs)
        self.add_record(store.snapshot_row(snapshot))

    def transaction(self, durable: bool) -> contextlib.nullcontext[sqlite3.Connection]:
        """As a writer's. All that is added to a draft belongs to its next `commit`."""
        return contextlib.nullcontext(self._db)

    def commit(
        self, provenance: Provenance, head: Head, journal: Iterable[Unfinished] = ()
    ) -> None:
        """Make `file` a whole trace. `provenance` is its last epoch's. It can be done again."""
        row = (
            store.epoch_row(msgspec.structs.replace(self._epoch, provenance=provenance))
            if self._epoch
            else Row.seal(record_id(0, Stream.PROVENANCE), 0, pack(provenance))
        )
        self._tally ^= store.swap(self._db, (), [row])
        head = msgspec.structs.replace(head, tally=self._tally)
        store.put(self._db, "head", [Row.seal(0, head.tick, pack(head))])
        store.put_in_journal(self._db, journal)
        self._db.commit()

    def publish(self) -> None:
        self._db.close()
        self.file.rename(self.path)

    def _refuse_to_overwrite(self) -> None:
        if os.path.lexists(self.path):
            raise UsageError(
                f"{self.path} exists, and a trace is never overwritten: name another, or resume it"
            )

    def _explain(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, sqlite3.Error):
            raise WriteFailed(f"cannot write {self.path}: {store.explain(error)}") from error
