"""Running recorded ticks again. It is the live tick, with the record for a door."""

import contextlib
from collections.abc import Iterator

from ..runtime import snapshots
from ..runtime.colony import Colony
from ..runtime.errors import Diverged, RunFailed
from ..runtime.loader import Loader
from ..runtime.recorded import RecordedDoor
from ..traces.errors import Damaged, UsageError
from ..traces.reader import Trace
from ..traces.verify import verify
from .config import PathLike
from .provenance import changed_code


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Trace]:
    """A trace for reading. If damage shows, the error says how far the trace is sound."""
    with Trace(path) as trace:
        try:
            yield trace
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
    inputs, tick = recorded.inputs(), recorded.tick
    try:
        digests = colony.step(inputs.admitted, RecordedDoor(inputs.effects)).digests
    except (Diverged, RunFailed) as error:
        raise _diverged(trace, colony, tick, str(error)) from error
    if digests != recorded.digests:
        part = next(
            p
            for p in ("inputs", "events", "state", "chain")
            if getattr(digests, p) != getattr(recorded.digests, p)
        )
        raise _diverged(trace, colony, tick, f"the digest of its {part} differs")


def _diverged(trace: Trace, colony: Colony, tick: int, how: str) -> Diverged:
    changed = changed_code(trace.provenance, colony.catalogue.loader)
    cause = (
        f"The source hash changed: {', '.join(changed)}."
        if changed
        else "The code is unchanged, so the model is not deterministic."
    )
    return Diverged(f"{trace.path} does not replay at tick {tick}: {how}. {cause}", tick)
