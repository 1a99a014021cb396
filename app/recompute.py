"""Running recorded ticks again. It is the live tick, with the record for a door."""

import contextlib
from collections.abc import Iterator

from ..runtime import snapshots
from ..runtime.colony import Colony
from ..runtime.errors import Diverged, RunFailed
from ..runtime.loader import Loader
from ..runtime.recorded import RecordedDoor
from ..traces.diff import record_difference, state_difference
from ..traces.errors import Damaged, TickworkError, UsageError
from ..traces.reader import Trace
from ..traces.records import TickRecord
from ..traces.verify import verify
from .config import PathLike
from .provenance import changed_code
from .timeline.comparison import (
    Comparison,
    Mismatch,
    parted,
    queue_of,
    sample_ticks,
    source_changed,
    state_note,
)

FOLLOWED_TICKS = 8  # at least, after a replay diverges, to show how the metrics part


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Trace]:
    with Trace(path) as trace, damage_located(trace):
        yield trace


@contextlib.contextmanager
def damage_located(trace: Trace) -> Iterator[None]:
    """If damage shows, the error says how far the trace is sound."""
    try:
        yield
    except Damaged as error:
        if error.sound_to is None:
            verify(trace)
        raise


def check_tick(trace: Trace, tick: int) -> int:
    last = trace.head.tick
    if last < 0:
        raise UsageError(f"{trace.path} was cut off before its set-up was stored; resume it")
    if not 0 <= tick <= last:
        raise UsageError(f"{trace.path} has ticks 0 to {last}, and no tick {tick}")
    return tick


def colony_at(trace: Trace, loader: Loader, tick: int, start: int | None = None) -> Colony:
    """The colony after `tick`, from the last snapshot up to `start`, or else up to `tick`."""
    colony = snapshots.restore(trace.snapshot(tick if start is None else start), loader)
    while colony.tick < tick:
        advance(colony, trace)
    return colony


def advance(colony: Colony, trace: Trace) -> None:
    """Recompute the next tick, and raise Diverged unless it has the recorded digests."""
    recorded = trace.record(colony.tick + 1)
    try:
        digests = _step(colony, recorded).digests
    except (Diverged, RunFailed) as error:
        raise _mismatch(trace, colony, _comparison(recorded.tick), str(error)) from error
    if digests != recorded.digests:
        part = next(
            p
            for p in ("inputs", "events", "state", "chain")
            if getattr(digests, p) != getattr(recorded.digests, p)
        )
        report = _compare(trace, colony, recorded)
        raise _mismatch(trace, colony, report, f"the digest of its {part} differs")


def _step(colony: Colony, recorded: TickRecord) -> TickRecord:
    inputs = recorded.inputs()
    return colony.step(inputs.admitted, RecordedDoor(inputs.effects))


def _comparison(tick: int) -> Comparison:
    return Comparison(left="recorded", right="replayed", diverged_at=tick)


def _compare(trace: Trace, colony: Colony, recorded: TickRecord) -> Comparison:
    """Run on to the next snapshot, which is the first state that the record has in full."""
    tick, last = recorded.tick, trace.head.tick
    report = _comparison(tick)
    report.difference = record_difference(recorded, colony.record, queue_of(trace, tick))
    stored = trace.next_snapshot_tick(tick)
    if report.difference is None:
        report.note = "The state differs, and the replay reached no snapshot to compare it with."
    end = max(stored or 0, min(tick + FOLLOWED_TICKS, last))
    wanted, samples = sample_ticks(tick, end), {}
    # The changed run may soon fail, or ask for an effect or a reply that the record lacks.
    with contextlib.suppress(TickworkError):
        while True:
            if colony.tick in wanted:
                samples[colony.tick] = trace.metrics(colony.tick), colony.metrics
            if colony.tick == stored and report.difference is None:
                report.difference = state_difference(trace.snapshot(stored), snapshots.take(colony))
                report.note = state_note(tick, stored, report.difference is not None)
            if colony.tick == end or colony.ended is not None:
                break
            _step(colony, trace.record(colony.tick + 1))
    report.metrics = parted(samples)
    return report


def _mismatch(trace: Trace, colony: Colony, report: Comparison, how: str) -> Mismatch:
    tick = report.diverged_at or 0
    report.changed_code = changed_code(trace.provenance, colony.catalogue.loader)
    cause = (
        source_changed(report.changed_code)
        if report.changed_code
        else "The code is unchanged, so the model is not deterministic."
    )
    return Mismatch(f"{trace.path} does not replay at tick {tick}: {how}. {cause}", tick, report)
