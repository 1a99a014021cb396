"""Receipts, and the gate log, in which each receipt names the hash of the one before it."""

import contextlib
import datetime
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from blake3 import blake3

from ...traces.errors import TickworkError, UsageError, WriteFailed
from ...traces.lock import Lock
from ..config import PathLike
from .gates import Finding, Verdict
from .journal import RECEIPT, write_whole
from .plan import Design

FORMAT = 1
LOG = "gates.jsonl"
MAX_BYTES = 1 << 30
LOCK_SECONDS = 30.0
_FIRST = "0" * 64


class Altered(TickworkError):
    """A receipt or a gate log is not as it was written."""

    def __init__(self, message: str, sound_to: int = 0) -> None:
        super().__init__(message)
        self.sound_to = sound_to

    def details(self) -> dict[str, object]:
        return {"sound_to": self.sound_to}


class Stub(msgspec.Struct):
    """What a receipt keeps of a run."""

    seed: int
    cell: int
    status: str
    tick: int | None
    digest: str | None
    metrics: dict[str, int | float]
    checkpoints: list[str]


class Receipt(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    findings: list[Finding]
    design: Design
    data_files: dict[str, str]
    runs: list[Stub]
    issued: str = ""
    previous: str = ""
    hash: str = ""


class Entry(msgspec.Struct):
    """A line of the gate log, in brief."""

    name: str
    verdict: Verdict
    issued: str
    commit: str | None
    dirty: bool
    hash: str


class GateLog(msgspec.Struct):
    log: Path
    head: str
    entries: list[Entry]


def gate_log(log: PathLike = LOG) -> GateLog:
    """Check a gate log's chain, and list its receipts. Raises Altered."""
    entries = [
        Entry(r.design.name, r.verdict, r.issued, r.design.code.commit, r.design.code.dirty, r.hash)
        for r in _logged(Path(log))
    ]
    return GateLog(Path(log), entries[-1].hash if entries else _FIRST, entries)


def issue(receipt: Receipt, path: Path, log: Path) -> Receipt:
    """Append it to the log and write it to `path`, unless that very receipt is in both."""
    with _locked(log):
        logged = {r.hash: None for r in _logged(log)} if log.exists() else {}
        if path.exists() and (earlier := read(path)).hash in logged:
            bare = msgspec.structs.replace(earlier, issued="", previous="", hash="")
            if _plain(bare) == _plain(receipt):
                return earlier
        receipt.issued = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
        receipt.previous = next(reversed(logged), _FIRST)
        receipt.hash = _hash(_plain(receipt))
        try:
            with log.open("ab+") as file:
                file.seek(max(file.tell() - 1, 0))
                unended = file.read(1) not in (b"", b"\n")  # as some editors leave it
                file.write(b"\n" * unended + json.dumps(_plain(receipt)).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise WriteFailed(f"cannot write {log}: {error.strerror}") from error
    write_whole(path, json.dumps(_plain(receipt), indent=1) + "\n")
    return receipt


def read(path: Path, entry: int | None = None) -> Receipt:
    """A receipt: from its own file or a sweep's folder, or from a log by its number or the last."""
    if path.suffix != ".jsonl" and entry is None:
        file = path / RECEIPT if path.is_dir() else path
        return _parse(_bytes(file), str(file))
    receipts = list(_logged(path))
    number = len(receipts) if entry is None else entry
    if not 1 <= number <= len(receipts):
        raise UsageError(f"{path} has {len(receipts)} receipts, and no number {number}")
    return receipts[number - 1]


def _logged(log: Path) -> Iterator[Receipt]:
    previous = _FIRST
    for number, line in enumerate(filter(bytes.strip, _bytes(log).splitlines()), 1):
        where = f"{log}, entry {number}"
        try:
            receipt = _parse(line, where)
        except TickworkError as error:
            if number == 1 and isinstance(error, UsageError):
                raise
            raise Altered(str(error), number - 1) from None
        if receipt.previous != previous:
            raise Altered(
                f"{where} does not follow the one before it: an entry was removed, moved or "
                "rewritten",
                number - 1,
            )
        previous = receipt.hash
        yield receipt


def _bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def _parse(data: bytes, where: str) -> Receipt:
    try:
        plain = json.loads(data)
        if isinstance(plain, dict) and plain.get("format", FORMAT) != FORMAT:
            raise ValueError(f"it has format {plain['format']!r}, and this version reads {FORMAT}")
        receipt = msgspec.convert(plain, Receipt, str_keys=True)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where} is not a receipt: {error}") from None
    if _hash(plain) != receipt.hash:
        raise Altered(f"{where} was altered: it does not match its hash")
    return receipt


def _plain(receipt: Receipt) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps(msgspec.to_builtins(receipt, str_keys=True)))
    return plain


def _hash(plain: dict[str, Any]) -> str:
    """Keys keep their order, since that of a config's table is state."""
    hashed = {key: value for key, value in plain.items() if key != "hash"}
    return blake3(json.dumps(hashed, separators=(",", ":")).encode()).hexdigest()


@contextlib.contextmanager
def _locked(log: Path) -> Iterator[None]:
    """Two sweeps may end at once, and one must chain to the other."""
    deadline, lock = time.monotonic() + LOCK_SECONDS, None
    while lock is None:
        try:
            lock = Lock(log)
        except UsageError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.release()
