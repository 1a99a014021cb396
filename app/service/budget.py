"""Holding a served trace under a size, by compacting its oldest ticks between the live ones."""

import itertools
import logging
import re
import time
from collections.abc import Generator

from ...traces.errors import TickworkError, UsageError
from ...traces.reader import Trace
from ..compaction import BATCH_BYTES, thinning
from ..live import Run
from ..recompute import within_reach
from .driver import Driver

log = logging.getLogger("tickwork")

BEGIN_SHARE, END_SHARE = 0.9, 0.8  # of the budget: it starts early, since the colony runs on
LOOK_SECONDS = 0.25
SLICE_SECONDS = 0.05
SLICE_TICKS = 2  # at least, to gain on a colony that runs flat out
WARN_SECONDS = 3600

_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(size: int | str) -> int:
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size).lower())
    count = found and int(float(found[1]) * (1024 if found[3] else 1000) ** _POWERS[found[2] or ""])
    if not count:
        raise UsageError(f"--max-size takes a size above 0, as in 500MB or 20GiB, not {size!r}")
    return count


class Budget:
    """A watcher of the driver. It has half the time while it works, in short slices."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._run: Run | None = None
        self._work: Generator[int, None, None] | None = None
        self._wanted = False
        self._rested = self._look_due = self._warning_due = time.monotonic()

    def look(self, driver: Driver) -> None:
        run, now = driver.run, time.monotonic()
        if run is not self._run:  # it was rewound or reopened
            self.close()
            self._run = run
        try:
            if now >= self._look_due:
                self._look_due = now + LOOK_SECONDS
                self._measure(run)
            if self._work and self._wanted:
                self._work_until(now + min(now - self._rested, SLICE_SECONDS))
        except TickworkError as error:
            log.error("The trace could not be compacted", extra={"error": str(error)})
            self.close()
            self._look_due = now + WARN_SECONDS
        self._rested = time.monotonic()

    def close(self) -> None:
        if self._work:
            self._work.close()
        self._work = None

    def _measure(self, run: Run) -> None:
        share = END_SHARE if self._wanted else BEGIN_SHARE
        self._wanted = run.writer.size() > share * self._limit
        if self._wanted and self._work is None:
            self._work = self._thinning(run)

    def _work_until(self, deadline: float) -> None:
        for count in itertools.count(1):
            if self._work is None or next(self._work, None) is None:
                self._work = None
                return
            if count >= SLICE_TICKS and time.monotonic() >= deadline:
                return

    def _thinning(self, run: Run) -> Generator[int, None, None]:
        """One round. It stops short of the last snapshot, which a later round may then drop."""
        with Trace(run.path) as trace:
            began, until = run.writer.head.compacted, trace.snapshot_tick(trace.head.tick) - 1
            epochs = {e.number: e for e in (*within_reach(trace, run.loader), trace.epochs[-1])}
            batch = min(BATCH_BYTES, self._limit // 50)  # space comes back a batch at a time
            for epoch in epochs.values():
                yield from thinning(trace, run.writer, run.loader, epoch, until, batch)
        size, idle = run.writer.size(), run.writer.head.compacted == began
        if idle and size > self._limit and (now := time.monotonic()) >= self._warning_due:
            self._warning_due = now + WARN_SECONDS
            log.warning(
                "The trace is over --max-size, and what is left cannot be recomputed",
                extra={"bytes": size, "max_size": self._limit},
            )
