"""`diff`: where two traces part, and how."""

import bisect
from collections.abc import Iterator
from typing import Any

from ...runtime import snapshots
from ...traces.diff import Difference, record_difference, state_difference
from ...traces.errors import Damaged, NeedsCode, TickworkError
from ...traces.plain import plain
from ...traces.reader import Trace
from ...traces.records import Provenance, Snapshot
from ..config import PathLike
from ..provenance import loader_for
from ..recompute import check_tick, colony_at, opened
from .comparison import Comparison, parted, queue_of, sample_ticks, state_note


def diff(
    left: PathLike, right: PathLike, *, code: PathLike | None = None, recompute: bool = True
) -> Comparison:
    """Find the first tick at which two traces differ, and the first thing in it that does.

    Model code runs only if that is a state which no snapshot holds, and `recompute` allows it.
    """
    with opened(left, code) as a, opened(right, code) as b:
        if not recompute:
            a.recompute = b.recompute = None
        ends = [check_tick(trace, trace.head.tick) for trace in (a, b)]
        shared = min(ends)
        report = Comparison(left=str(left), right=str(right))
        report.changed_code = _changed_files(a.provenance, b.provenance)
        report.config = _changed_keys(a.provenance, b.provenance)
        # Each digest covers all the ticks before it, so once two differ all later ones do.
        tick = bisect.bisect(
            range(shared + 1), False, key=lambda t: a.digests(t).chain != b.digests(t).chain
        )
        if tick > shared:
            report.same, report.diverged_at = (True, None) if ends[0] == ends[1] else (False, tick)
            report.note = f"Their digests agree up to tick {shared}" + (
                "." if report.same else f", where one ends; the other goes on to {max(ends)}."
            )
            return report
        report.diverged_at = tick
        made = a.epoch_of(tick).provenance, b.epoch_of(tick).provenance
        report.changed_code, report.config = _changed_files(*made), _changed_keys(*made)
        try:
            report.difference = _record_difference(a, b, tick)
        except NeedsCode as error:
            why = str(error).removesuffix(".") if recompute else "recomputing was turned off"
            report.note = f"The events of tick {tick} differ, but were not compared: {why}."
        if report.difference is None and not report.note:
            _compare_states(report, [_States(t, tick, code, recompute) for t in (a, b)], tick)
        report.metrics = parted(
            {t: (a.metrics(t), b.metrics(t)) for t in sample_ticks(tick, shared)}
        )
        return report


def _record_difference(a: Trace, b: Trace, tick: int) -> Difference | None:
    left, right = a.stored(tick), b.stored(tick)
    if left.digests.inputs != right.digests.inputs:
        return record_difference(left, right)
    if left.digests.events == right.digests.events:
        return None
    return record_difference(a.record(tick), b.record(tick), queue_of(a, tick))


class _States:
    """The states that one trace can give from a tick on."""

    def __init__(self, trace: Trace, tick: int, code: PathLike | None, recompute: bool) -> None:
        self.trace, self._code = trace, code
        self.nearest = trace.next_snapshot_tick(tick) or trace.snapshot_tick(tick)
        self.obstacle = "" if recompute else "recomputing was turned off"

    def at(self, tick: int) -> Snapshot | None:
        if self.trace.snapshot_tick(tick) == tick:
            return self.trace.snapshot(tick)
        if not self.obstacle and tick <= self.trace.head.tick:
            try:
                return snapshots.take(
                    colony_at(self.trace, loader_for(self.trace, self._code), tick)
                )
            except Damaged:
                raise
            except TickworkError as error:
                self.obstacle = str(error).partition("\n")[0].removesuffix(".")
        return None


def _compare_states(report: Comparison, sides: list[_States], tick: int) -> None:
    a, b = sides
    shared_end = min(side.trace.head.tick for side in sides)
    for at in sorted(t for t in {tick, a.nearest, b.nearest, shared_end} if t >= tick):
        if (left := a.at(at)) and (right := b.at(at)):
            report.difference = state_difference(left, right)
            report.note = state_note(tick, at, report.difference is not None)
            break
    else:
        left, right = (side.trace.snapshot(side.nearest) for side in sides)
        report.difference = state_difference(left, right)
        report.note = (
            f"The state differs at tick {tick}. These values are from the nearest snapshots, of "
            f"ticks {left.tick} and {right.tick}, so they may differ by time alone."
        )
    if report.note and (obstacle := a.obstacle or b.obstacle):
        report.note += f"\nTick {tick} was not recomputed: {obstacle}."


def _changed_files(a: Provenance, b: Provenance) -> list[str]:
    files = sorted({file for file, _ in a.model_files.items() ^ b.model_files.items()})
    return files + ["Tickwork itself"] * (a.source_hash != b.source_hash)


def _changed_keys(a: Provenance, b: Provenance) -> dict[str, tuple[Any, Any]]:
    x, y = (dict(_keys(plain(made.config), "")) for made in (a, b))
    return {key: (x.get(key), y.get(key)) for key in x | y if x.get(key) != y.get(key)}


def _keys(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """A config as the keys of `--set`."""
    if isinstance(value, dict) or key == "agents":
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _keys(inner, f"{key}.{name}" if key else str(name))
    else:
        yield key, value
