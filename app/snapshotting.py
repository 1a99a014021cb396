"""When a live run takes its snapshots, and which of them it keeps in memory."""

import collections
import contextlib
import gc
import time

from ..runtime import snapshots
from ..runtime.colony import Colony
from ..runtime.loader import Loader
from ..traces.errors import TickworkError
from ..traces.reader import Trace
from ..traces.records import Snapshot
from ..traces.writer import Writer
from .recompute import colony_at

# A snapshot is taken once the ticks since the last one have cost more than all of these.
SNAPSHOT_MIN_SECONDS = 0.08
SNAPSHOT_COST_RATIO = 25
SNAPSHOT_BYTES_PER_SECOND = 1 << 20

RING_SNAPSHOTS = 16
RING_BYTES = 64 << 20


class Snapshotter:
    """Times are the thread's CPU time, plus what workers have spent on the colony."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.recent: collections.deque[Snapshot] = collections.deque(maxlen=RING_SNAPSHOTS)
        self.tick = -1  # of the latest
        self.first_due = time.thread_time() + SNAPSHOT_MIN_SECONDS

    def take(self, colony: Colony) -> float:
        """Store one, and return the time at which the next is due."""
        gc.collect(0)  # what the ticks have put off is no part of a snapshot's cost
        began = time.thread_time()
        snapshot = snapshots.take(colony)
        stored = self._writer.add_snapshot(snapshot)
        self.tick = snapshot.tick
        self.recent.append(snapshot)
        while self.recent and sum(len(kept.state) for kept in self.recent) > RING_BYTES:
            self.recent.popleft()
        now = time.thread_time()
        gap = max(
            SNAPSHOT_MIN_SECONDS,
            SNAPSHOT_COST_RATIO * (now - began),
            stored / SNAPSHOT_BYTES_PER_SECOND,
        )
        return now + colony.remote_seconds + gap

    def salvage(self, loader: Loader) -> None:
        """An abandoned tick has spoilt the colony, and an upgrade may come with this code gone."""
        writer, last = self._writer, self._writer.head.tick
        if last > self.tick:
            with contextlib.suppress(TickworkError), Trace(writer.path) as trace:
                if trace.snapshot_tick(last) < last:
                    writer.add_snapshot(snapshots.take(colony_at(trace, loader, last)))
                    writer.flush()
