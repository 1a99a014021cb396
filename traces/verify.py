"""Checking a whole trace: every checksum, every digest, and the chain from tick 0."""

from collections.abc import Iterator

import numpy as np

from .errors import Damaged
from .reader import PARTS_BYTES, Links, Trace
from .records import BEFORE_TICK_0, Epoch, Head, Snapshot, digest, is_outline
from .store import Row, Stream, epoch_id

_SPAN = (Stream.DIGESTS, Stream.INPUTS, Stream.EVENTS, Stream.MEASURES)


def verify(trace: Trace) -> Head:
    """Return the trace's head, or raise `Damaged` with the last tick that is sound."""
    walk = Walk(trace)
    try:
        with trace.held_still():
            for _ in walk.rows():
                pass
            head = walk.finish()
        trace.check_pages()  # SQLite checks the file's length only as a transaction begins
    except Damaged as error:
        raise walk.report(error) from error
    return head


class Walk:
    """Reads the records in order and needs nothing that lies ahead, not even the head."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.sound_to = -1
        self.last = -1
        self._heads = [BEFORE_TICK_0]  # of the chain, in the latest span
        self._snapshot = -1  # the latest one's tick
        self._blobs: set[bytes] = set()
        self._tally = 0
        self._epochs = 0

    def rows(self, until: int | None = None) -> Iterator[tuple[str, Row]]:
        """Each table's name and row once it has proved sound, for records that begin by `until`."""
        trace, span = self.trace, list[Row]()
        trace.forget_pages()
        trace.origin  # noqa: B018
        for row in trace.rows_after(-1):
            if until is not None and row.first > until <= self.last:
                return
            self._tally ^= row.share
            if row.stream == Stream.SNAPSHOT and not span:
                yield from self._check_snapshot(row)
            elif row.stream == Stream.START and not span:
                yield from self._check_epoch(row)
            elif not row.id:
                yield "records", row
            else:
                if (row.first, row.stream) != (self.last + 1, _SPAN[len(span)]):
                    raise trace.damage(f"a record for tick {self.last + 1} is missing")
                span.append(row)
                if len(span) == len(_SPAN):
                    self._check_span(*span)
                    yield from (("records", part) for part in span)
                    span = []
        if span:
            raise trace.damage(f"a record for tick {self.last + 1} is missing")

    def finish(self) -> Head:
        trace, head = self.trace, self.trace.head
        if (head.tick, head.digest) != (self.last, self._heads[-1]):
            raise trace.damage(f"it should reach tick {head.tick}, and stops at {self.last}")
        if len(trace.epochs) != self._epochs + 1:
            self.sound_to = min(self.sound_to, trace.epochs[self._epochs + 1].after - 1)
            raise trace.damage(f"the start of epoch {self._epochs + 1} is missing")
        if head.tally != self._tally:
            raise trace.damage("a snapshot is missing")
        trace.journal()
        for _ in trace.spares():
            pass
        return head

    def report(self, error: Damaged) -> Damaged:
        if self.sound_to < 0:
            return Damaged(f"{error}. No tick is sound.", -1)
        return Damaged(
            f"{error}. It is sound up to tick {self.sound_to}, "
            f"and `tickwork fork` with --at {self.sound_to} rescues that part.",
            self.sound_to,
        )

    def _check_epoch(self, start: Row) -> Iterator[tuple[str, Row]]:
        trace, what = self.trace, f"the upgrade after tick {start.first}"
        self._epochs += 1
        self.sound_to = min(self.sound_to, start.first - 1)
        rows = list(trace.rows("records", "id = ?", (epoch_id(start.first),)))
        if not rows or self._snapshot != start.first:
            raise trace.damage(f"a record of {what} is missing")
        epoch = trace.decode(rows[0], Epoch, what)
        if (epoch.number, epoch.after) != (self._epochs, start.first):
            raise trace.damage(f"a record of an upgrade before tick {start.first} is missing")
        self._tally ^= rows[0].share
        yield from self._check_snapshot(start)
        yield "epochs", rows[0]

    def _check_snapshot(self, row: Row) -> Iterator[tuple[str, Row]]:
        trace, what = self.trace, f"the snapshot of tick {row.first}"
        sound_to = self.sound_to
        # Seeking to any later tick could start from this snapshot.
        self.sound_to = max(self._snapshot, min(sound_to, row.first - 1))
        snapshot = trace.decode(row, Snapshot, what)
        back = self.last - snapshot.tick
        if (
            snapshot.tick != row.first
            or not 0 <= back < len(self._heads)
            or snapshot.record.digests.chain != self._heads[-1 - back]
        ):
            raise trace.damage(f"{what} belongs to another run")
        blobs = [row for _, row, _ in trace.blobs(snapshot.blobs, what, self._blobs)]
        self._snapshot, self.sound_to = row.first, self.last
        yield from (("blobs", blob) for blob in blobs)
        yield "records", row

    def _check_span(self, first: Row, *sections: Row) -> None:
        trace = self.trace
        if first.first and self._snapshot < 0:
            raise trace.damage("the snapshot of tick 0 is missing")
        links = trace.decode(first, Links, f"the digests record from tick {first.first}")
        inputs, events, measures = map(trace.open_span, sections)
        heads = links.heads(first.first)
        sizes = {len(inputs), len(events), len(measures), len(links.parts) / PARTS_BYTES}
        if (links.before, [links.after]) != (self._heads[-1], heads[-1:]) or sizes != {
            first.last - first.first + 1
        }:
            raise trace.damage(f"the chain breaks at tick {first.first}")
        stored = np.frombuffer(links.parts, np.uint8).reshape(len(heads), 3, -1)
        kept = [n for n, packed in enumerate(events) if not is_outline(packed)]
        for section, digests in (
            (inputs, stored[:, 0]),
            ([events[n] for n in kept], stored[kept, 1]),
        ):
            if _digests(section) != digests.tobytes():
                raise trace.damage(
                    f"ticks {first.first} to {first.last} do not match their digests"
                )
        self._heads, self.last = heads, first.last
        # Ticks are of use only with a snapshot to start from, and tick 0's comes after its span.
        self.sound_to = self.last if first.first else -1


def _digests(section: list[bytes]) -> bytes:
    """Quiet ticks repeat one another, and are hashed once."""
    known = {packed: digest(packed) for packed in set(section)}
    return b"".join(map(known.__getitem__, section))
