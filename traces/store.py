"""The SQLite file: its tables, and the compression and checksum on every record."""

import enum
import sqlite3
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import zstandard
from blake3 import blake3

from .encoding import pack
from .errors import NotATrace, WriteFailed
from .records import FORMAT, Effect, Epoch, Snapshot, Unfinished

APPLICATION_ID = 0x5469_636B  # "Tick"
MAX_RECORD_BYTES = 1 << 31  # unpacked
STREAM_BITS = 4

#: What SQLite raises on a damaged file. It quotes broken text, and believes broken lengths.
UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)

#: Lets a trace give pages back while it is being written, with no need of room for a copy.
SHRINKABLE = "PRAGMA auto_vacuum = INCREMENTAL"

TABLES = [
    f"CREATE TABLE {name:<7} (id INTEGER PRIMARY KEY, last INTEGER, checksum BLOB, data BLOB)"
    for name in ("head", "records", "blobs", "journal")
]
SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {';'.join(TABLES)};"
)


class Stream(enum.IntEnum):
    """A record's id is its first tick and then its stream, so the file runs in order of time."""

    PROVENANCE = 0
    DIGESTS = 1
    INPUTS = 2
    EVENTS = 3
    MEASURES = 4
    SNAPSHOT = 5
    START = 6  # the same tick's snapshot after an upgrade, from which the next epoch runs


def record_id(first_tick: int, stream: Stream) -> int:
    return first_tick << STREAM_BITS | stream


def epoch_id(after: int) -> int:
    """Below all other records, so that one short search finds every epoch."""
    return -1 - after


def hashed_id(name: bytes) -> int:
    """The id of a blob or a journal entry."""
    return int.from_bytes(blake3(name).digest(8), "little", signed=True)


class _Zstd(threading.local):
    """Making a context costs several times what a small row does, and threads cannot share one."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


class BadRow(Exception):
    pass


class Row(NamedTuple):
    id: int
    last: int  # the last tick that it covers
    checksum: bytes
    data: bytes

    @classmethod
    def seal(cls, id: int, last: int, packed: bytes) -> "Row":
        if len(packed) > MAX_RECORD_BYTES:
            raise WriteFailed(f"tick {last} needs a record of over 2 GiB, which is the limit")
        data = _zstd.compress(packed)
        return cls(id, last, _checksum(id, last, data), data)

    @property
    def first(self) -> int:
        return self.id >> STREAM_BITS

    @property
    def stream(self) -> int:
        return self.id & ((1 << STREAM_BITS) - 1)

    @property
    def share(self) -> int:
        """Its part in the head's tally."""
        return int.from_bytes(self.checksum[:8], "little")

    def check(self) -> None:
        if self.checksum != _checksum(self.id, self.last, self.data):
            raise BadRow("fails its checksum")

    def open(self) -> bytes:
        self.check()
        try:
            if not 0 <= zstandard.frame_content_size(self.data) <= MAX_RECORD_BYTES:
                raise BadRow("claims an impossible size")
            return _zstd.decompress(self.data)
        except zstandard.ZstdError as error:
            raise BadRow("does not decompress") from error


def _checksum(id: int, last: int, data: bytes) -> bytes:
    place = id.to_bytes(8, "little", signed=True) + last.to_bytes(8, "little", signed=True)
    return blake3(place).update(data).digest(16)


def journal_id(tick: int, effect: Effect | None) -> int:
    return hashed_id(pack((tick, effect.key, effect.ordinal) if effect else tick))


def put_in_journal(db: sqlite3.Connection, entries: Iterable[Unfinished]) -> None:
    rows = (Row.seal(journal_id((e.effect or e).tick, e.effect), e.tick, pack(e)) for e in entries)
    put(db, "journal", rows)


def epoch_row(epoch: Epoch) -> Row:
    return Row.seal(epoch_id(epoch.after), epoch.after, pack(epoch))


def snapshot_row(snapshot: Snapshot, stream: Stream = Stream.SNAPSHOT) -> Row:
    """It names only the newest blob of each log, so its size does not follow their length."""
    bare = msgspec.structs.replace(snapshot, blobs=dict.fromkeys(_newest(snapshot.blobs), b""))
    return Row.seal(record_id(snapshot.tick, stream), snapshot.tick, pack(bare))


def put_blobs(db: sqlite3.Connection, blobs: dict[bytes, bytes]) -> None:
    """Those that are new. A stored blob has all the earlier ones of its log stored too."""
    name: bytes | None
    for name in _newest(blobs):
        while name:
            id = hashed_id(name)
            if db.execute("SELECT 1 FROM blobs WHERE id = ?", (id,)).fetchall():
                break
            put(db, "blobs", [Row.seal(id, 0, blobs[name])])
            name = earlier_blob(blobs[name])


def earlier_blob(blob: bytes) -> bytes | None:
    """A blob is `[name or nil, items]`. Reading the name in place leaves the items undecoded."""
    return blob[3:35] if blob.startswith(b"\x92\xc4\x20") else None


def _newest(blobs: dict[bytes, bytes]) -> list[bytes]:
    return sorted(blobs.keys() - map(earlier_blob, blobs.values()))


def put(db: sqlite3.Connection, table: str, rows: Iterable[Row], verb: str = "REPLACE") -> None:
    db.executemany(f"{verb} INTO {table} VALUES (?, ?, ?, ?)", rows)


def swap(db: sqlite3.Connection, gone: Iterable[int], rows: list[Row]) -> int:
    """Delete some records and put others, in place of any with their ids.

    Returns the change to the tally. Deleting first lets SQLite join the pages that empty.
    """
    change = 0
    for id in sorted({*gone, *(row.id for row in rows)}):
        for (checksum,) in db.execute("SELECT checksum FROM records WHERE id = ?", (id,)):
            change ^= Row(id, 0, checksum, b"").share
        db.execute("DELETE FROM records WHERE id = ?", (id,))
    put(db, "records", sorted(rows), "INSERT")
    for row in rows:
        change ^= row.share
    return change


def size(db: sqlite3.Connection) -> int:
    """The bytes in use. Recent pages are still in the log, so the file itself grows in jumps."""
    pages, free, each = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * each)


def explain(error: sqlite3.Error) -> str:
    return f"{error} (is the disk full?)" if "I/O" in str(error) else str(error)


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def has_spares(db: sqlite3.Connection) -> bool:
    """Whether the trace has taken over another's replies. See `spares.py`."""
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'spares'").fetchall())


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """Open an existing trace, with `mode` "ro" or "rw"."""
    if not path.is_file():
        raise NotATrace(
            f"{path}: {'is a folder, not a trace' if path.is_dir() else 'no such file'}"
        )
    try:
        db = sqlite3.connect(
            f"{path.resolve().as_uri()}?mode={mode}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
    except sqlite3.Error as error:
        raise NotATrace(f"{path}: cannot be opened ({error})") from error
    try:
        db.text_factory = bytes
        db.execute("PRAGMA trusted_schema = OFF")
        if mode == "ro":
            db.execute("PRAGMA writable_schema = ON")  # else SQLite reads nothing of a cut file
            db.execute("PRAGMA cell_size_check = ON")
        _check_header(db, path)
    except BaseException:
        db.close()
        raise
    return db


def _check_header(db: sqlite3.Connection, path: Path) -> None:
    def pragma(name: str) -> Any:
        return db.execute(f"PRAGMA {name}").fetchone()[0]

    try:
        application, version = pragma("application_id"), pragma("user_version")
    except UNREADABLE as error:
        raise NotATrace(f"{path}: not a Tickwork trace ({error})") from error
    if application != APPLICATION_ID or version < 1:
        raise NotATrace(f"{path}: not a Tickwork trace")
    if version > FORMAT:
        raise NotATrace(
            f"{path}: written in trace format {version}, and this Tickwork reads up to {FORMAT}; "
            "upgrade Tickwork to open it"
        )
