"""Running recorded ticks again. It is the live tick, with the record for a door."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from ..runtime import snapshots
from ..runtime.colony import Colony
from ..runtime.errors import Diverged, RunFailed
from ..runtime.loader import Loader
from ..runtime.recorded import RecordedDoor
from ..traces.diff import record_difference, state_difference
from ..traces.errors import Damaged, NeedsCode, TickworkError, UsageError
from ..traces.reader import Trace
from ..traces.records import Digests, Epoch, Inputs, TickRecord, is_outline
from ..traces.verify import verify
from .config import PathLike
from .provenance import changed_code, check_behaviours, loader_for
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
def opened(path: PathLike, code: PathLike | None = None) -> Iterator[Trace]:
    """A trace that recomputes what compaction has dropped, loading code only if it must."""
    with Trace(path) as trace, damage_located(trace):
        trace.recompute = Refill(trace, functools.cache(lambda: loader_for(trace, code)))
        yield trace


class Refill:
    """Gives a tick's events by running it again. It keeps its colony for the ticks that follow."""

    def __init__(self, trace: Trace, loader: Callable[[], Loader]) -> None:
        self._trace, self._loader = trace, loader
        self._colony: Colony | None = None

    def __call__(self, tick: int) -> bytes:
        trace, colony, self._colony = self._trace, self._colony, None
        try:
            if colony is None or not trace.snapshot_tick(tick - 1) < colony.tick < tick:
                colony = restore(trace, self._loader(), tick - 1, onward=True)
            while colony.tick < tick:
                advance(colony, trace)
        except (UsageError, Diverged) as error:
            raise NeedsCode(
                f"{trace.path} is compacted, so tick {tick} must be recomputed, but "
                + str(error).partition("\n")[0]
            ) from error
        self._colony = colony
        return colony.record.packed_events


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


def colony_at(
    trace: Trace, loader: Loader, tick: int, whole: bool = False, onward: bool = False
) -> Colony:
    """The colony after `tick`, from the last snapshot or, if `whole`, from its epoch's start.

    With `onward` it is ready for the next tick, and so past any upgrade that came between.
    """
    if whole:
        colony = start_of(trace, loader, trace.epoch_of(tick + onward))
    else:
        colony = restore(trace, loader, tick, onward)
    while colony.tick < tick:
        advance(colony, trace)
    return colony


def ready_to_go_on(trace: Trace, loader: Loader, proven: bool) -> Colony:
    """Changed code must give its epoch's whole past too, or the trace would not replay."""
    changed = not proven and bool(changed_code(trace.provenance, loader))
    try:
        return colony_at(trace, loader, trace.head.tick, whole=changed, onward=True)
    except (UsageError, Diverged) as error:
        if changed or isinstance(error, UsageError):
            first, gap, rest = str(error).partition("\n")
            hint = "To go on under changed code, in a new epoch, add --upgrade."
            error.args = (f"{first.removesuffix('.')}. {hint}{gap}{rest}",)
        raise


def within_reach(trace: Trace, loader: Loader) -> list[Epoch]:
    """The epochs that this code made or, failing any, the last, which it must then prove."""
    ours = [epoch for epoch in trace.epochs if not changed_code(epoch.provenance, loader)]
    return ours or trace.epochs[-1:]


def colony_in_reach(trace: Trace, loader: Loader) -> Colony:
    """At the start of the latest epoch that this code can take up."""
    check_tick(trace, 0)
    return start_of(trace, loader, within_reach(trace, loader)[-1])


def start_of(trace: Trace, loader: Loader, epoch: Epoch) -> Colony:
    return restore(trace, loader, max(epoch.after, 0), onward=epoch.number > 0)


def restore(trace: Trace, loader: Loader, tick: int, onward: bool = False) -> Colony:
    """The colony in `trace.snapshot(tick, onward)`."""
    snapshot = trace.snapshot(tick, onward)
    with epochs_explained(trace, loader, tick + onward):
        check_behaviours(trace.path, trace.epoch_of(tick + onward).provenance, loader)
        return snapshots.restore(snapshot, loader)


@contextlib.contextmanager
def epochs_explained(trace: Trace, loader: Loader, tick: int) -> Iterator[None]:
    try:
        yield
    except (UsageError, Diverged, RunFailed):
        _check_epoch(trace, loader, tick)
        raise


def _check_epoch(trace: Trace, loader: Loader, tick: int) -> None:
    """After a failure to recompute `tick`: say so if this is simply another epoch's code."""
    epoch = trace.epoch_of(tick)
    made, changed = epoch.provenance, changed_code(epoch.provenance, loader)
    if changed and (
        epoch is not trace.epochs[-1]
        or any(not changed_code(other.provenance, loader) for other in trace.epochs)
    ):
        commit = f", commit {made.commit[:12]}" if made.commit else ""
        raise NeedsCode(
            f"ticks {epoch.after + 1} to {trace.last_tick_of(epoch)} of {trace.path} are epoch "
            f"{epoch.number}, and need that epoch's code (Tickwork {made.versions['tickwork']}"
            f"{commit}). Here this differs: {', '.join(changed)}. Name its folder with --code"
        ) from None


def advance(colony: Colony, trace: Trace) -> None:
    """Recompute the next tick, and raise Diverged unless it has the recorded digests."""
    recorded = trace.stored(colony.tick + 1)
    try:
        digests = redo(colony, recorded.inputs())
    except (Diverged, RunFailed) as error:
        _check_epoch(trace, colony.catalogue.loader, recorded.tick)
        raise _mismatch(trace, colony, _comparison(recorded.tick), str(error)) from error
    if digests != recorded.digests:
        _check_epoch(trace, colony.catalogue.loader, recorded.tick)
        report = _compare(trace, colony, recorded)
        raise _mismatch(trace, colony, report, disagreement(digests, recorded.digests))
    if is_outline(recorded.packed_events):
        trace.remember(recorded.tick, colony.record.packed_events)


def redo(colony: Colony, inputs: Inputs) -> Digests:
    """Run the next tick on recorded inputs."""
    return colony.step(inputs.admitted, RecordedDoor(inputs.effects)).digests


def disagreement(ours: Digests, theirs: Digests) -> str:
    """In words, the first digest of a tick that differs. It is empty if none does."""
    parts = (p for p in Digests.__struct_fields__ if getattr(ours, p) != getattr(theirs, p))
    return next((f"the digest of its {part} differs" for part in parts), "")


def _comparison(tick: int) -> Comparison:
    return Comparison(left="recorded", right="replayed", diverged_at=tick)


def _compare(trace: Trace, colony: Colony, recorded: TickRecord) -> Comparison:
    """Run on to the next snapshot, which is the first state that the record has in full."""
    tick, last = recorded.tick, trace.last_tick_of(trace.epoch_of(recorded.tick))
    report = _comparison(tick)
    if not is_outline(recorded.packed_events):
        with contextlib.suppress(NeedsCode):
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
            redo(colony, trace.stored(colony.tick + 1).inputs())
    report.metrics = parted(samples)
    return report


def _mismatch(trace: Trace, colony: Colony, report: Comparison, how: str) -> Mismatch:
    tick = report.diverged_at or 0
    report.changed_code = changed_code(trace.epoch_of(tick).provenance, colony.catalogue.loader)
    cause = (
        source_changed(report.changed_code)
        if report.changed_code
        else "The code is unchanged, so the model is not deterministic."
    )
    return Mismatch(f"{trace.path} does not replay at tick {tick}: {how}. {cause}", tick, report)
