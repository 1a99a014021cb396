"""Dropping what can be recomputed. Nothing goes until it has been, and has matched its digests."""

import contextlib
import logging
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from ..runtime.loader import Loader
from ..runtime.scenario import MAX_TICKS, whole_number
from ..traces.encoding import pack
from ..traces.errors import WriteFailed
from ..traces.reader import Trace
from ..traces.records import Epoch, outline
from ..traces.store import Row, Stream, record_id
from ..traces.writer import Writer
from .config import PathLike
from .provenance import loader_for
from .recompute import advance, check_tick, opened, restore, within_reach
from .summary import Summary

log = logging.getLogger("tickwork")

KEEP_TICKS = 1000  # by default, and at most a tenth of the run
SNAPSHOT_STRIDE = 8  # one in so many stays, so a seek among old ticks takes that much longer
# Of one transaction, which is all the room that compaction needs and the longest that it blocks.
BATCH_ROWS = 64
BATCH_BYTES = 1 << 20


class Compacted(Summary, kw_only=True):
    bytes_before: int
    bytes: int
    compacted: dict[int, int]  # by epoch, the last tick that compaction has dealt with
    skipped: list[int]  # the epochs that need other code


def compact(
    trace: PathLike,
    *,
    keep: int | None = None,
    code: PathLike | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Compacted:
    """Drop the detail and most snapshots of all but the last `keep` ticks, and shrink the file."""
    path = Path(trace)
    if keep is not None:
        whole_number("keep", keep, 0, MAX_TICKS)
    with contextlib.closing(Writer.reopen(path)) as writer:
        before = writer.size()
        with opened(path) as reading:
            last = check_tick(reading, reading.head.tick)
            until = last - (min(KEEP_TICKS, last // 10) if keep is None else keep)
            loader = loader_for(reading, code)
            epochs = within_reach(reading, loader)
            skipped = [epoch.number for epoch in reading.epochs if epoch not in epochs]
            for epoch in epochs:
                for tick in thinning(reading, writer, loader, epoch, until):
                    if progress:
                        progress(tick, until)
        try:
            writer.repack()
        except WriteFailed:
            log.warning("There was no room to repack %s; compact it again once there is", path)
        size, head = writer.size(), writer.head
    return Compacted.of(
        path, head, bytes_before=before, bytes=size, compacted=head.compacted, skipped=skipped
    )


def thinning(
    trace: Trace,
    writer: Writer,
    loader: Loader,
    epoch: Epoch,
    until: int,
    batch_bytes: int = BATCH_BYTES,
) -> Generator[int, None, None]:
    """Compact an epoch's ticks up to `until`, going on from where that last stopped.

    It yields each tick that it has recomputed, and can be given up at any of them.
    """
    done = writer.head.compacted.get(epoch.number, max(epoch.after, 0))
    until = min(until, trace.last_tick_of(epoch))
    if done >= until:
        return
    # An upgrade, and a restart, need the epoch's last snapshot.
    final = trace.snapshot_tick(trace.last_tick_of(epoch))
    colony = restore(trace, loader, done, onward=True)
    passed = writer.head.thinned
    gone: list[int] = []
    rows: list[Row] = []
    weight = 0
    for row in _spans(trace, done + 1):
        events = trace.open_span(row)
        end = min(row.last, until)
        stored = set(trace.snapshot_ticks(max(row.first, done + 1), end))
        while colony.tick < end:
            advance(colony, trace)
            tick = colony.tick
            if tick > done:
                events[tick - row.first] = outline(colony.record.packed_events)
            if tick in stored and tick != final:
                passed = (passed + 1) % SNAPSHOT_STRIDE
                if passed:
                    gone.append(record_id(tick, Stream.SNAPSHOT))
                else:  # later ticks will be recomputed from it, so they are proven from it
                    colony = restore(trace, loader, tick)
            yield tick
        rows.append(Row.seal(row.id, row.last, pack(events)))
        weight += len(row.data)
        if end == until or len(rows) + len(gone) >= BATCH_ROWS or weight >= batch_bytes:
            writer.thin(gone, rows, {epoch.number: end}, passed)
            gone, rows, weight = [], [], 0
        if end == until:
            return


def _spans(trace: Trace, tick: int) -> Iterator[Row]:
    """The records of events from the one that holds `tick` on."""
    while True:
        yield (row := trace.span_row(Stream.EVENTS, tick))
        tick = row.last + 1
