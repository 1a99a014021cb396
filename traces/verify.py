"""Checking a whole trace: every checksum, every digest, and the chain from tick 0."""

from .errors import Damaged
from .reader import Links, Trace
from .records import BEFORE_TICK_0, Head, digest
from .store import BadRow, Row, Stream

_SPAN = (Stream.DIGESTS, Stream.INPUTS, Stream.EVENTS, Stream.MEASURES)


def verify(trace: Trace) -> Head:
    """Return the trace's head, or raise `Damaged` with the last tick that is sound."""
    walk = _Walk(trace)
    trace.db.execute("BEGIN")  # one consistent picture, even of a trace that is being written
    try:
        trace.refresh()
        return walk.run()
    except Damaged as error:
        sound = (
            f"It is sound up to tick {walk.sound_to}."
            if walk.sound_to >= 0
            else "No tick is sound."
        )
        raise Damaged(f"{error}. {sound}", walk.sound_to) from error
    finally:
        trace.db.rollback()


class _Walk:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.sound_to = -1
        self.last = -1
        self.chain = BEFORE_TICK_0
        self.tally = 0
        self.span: list[Row] = []

    def run(self) -> Head:
        trace = self.trace
        trace.provenance  # noqa: B018
        previous = -1
        for row in trace.rows("records", "1 ORDER BY id"):
            if row.id <= previous:
                raise trace.damage(f"the records after tick {self.sound_to} are out of order")
            previous = row.id
            self.take(row)
        head = trace.head
        if self.span or (head.tick, head.digest) != (self.last, self.chain):
            raise trace.damage(f"it should reach tick {head.tick}, and stops at {self.last}")
        if head.tally != self.tally:
            raise trace.damage("a snapshot is missing")
        trace.journal()
        return head

    def take(self, row: Row) -> None:
        trace = self.trace
        if row.stream == Stream.SNAPSHOT:
            self.sound_to = min(self.last, row.first - 1)
            trace.open_snapshot(row)
            self.sound_to = self.last
        elif row.stream != Stream.PROVENANCE:
            if (row.first, row.stream) != (self.last + 1, _SPAN[len(self.span)]):
                raise trace.damage(f"a record for tick {self.last + 1} is missing")
            self.span.append(row)
            if len(self.span) == len(_SPAN):
                self.close_span()
        try:
            row.check()
        except BadRow as error:
            raise trace.damage(f"a record from tick {row.first} {error}") from error
        self.tally ^= row.share

    def close_span(self) -> None:
        trace, first = self.trace, self.span[0]
        links = trace.decode(first, Links, f"the digests record from tick {first.first}")
        digests, inputs, events, measures = map(trace.open_span, self.span)
        if links.before != self.chain or not len(digests) == len(inputs) == len(events) == len(
            measures
        ):
            raise trace.damage(f"the chain breaks at tick {first.first}")
        quiet = {packed: digest(packed) for packed in set(inputs)}  # most ticks have the same: none
        for tick, (stored, entered, happened) in enumerate(
            zip(digests, inputs, events, strict=True), first.first
        ):
            if quiet[entered] != stored.inputs or digest(happened) != stored.events:
                raise trace.damage(f"tick {tick} does not match its digests")
        self.span, self.chain, self.last = [], links.after, first.last
        # Ticks are of use only with a snapshot to start from, and tick 0's comes after its span.
        self.sound_to = self.last if first.first else -1
