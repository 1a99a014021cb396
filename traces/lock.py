"""One writer to a trace."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Self

from .errors import UsageError
from .store import beside


class Lock:
    """Keeps out a second writer. It is a database of its own: SQLite's locks work on every system
    and die with their process, and a plain lock on the trace would cancel SQLite's."""

    def __init__(self, trace: Path) -> None:
        self._path = beside(trace.resolve(), "-lock")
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
