"""Withdrawing a player's mail that makes the next tick fail.

The tick that admitted it is acknowledged, and peers and effects may have built on it. So the past
stays as it is, and the colony goes on in a new epoch whose start lacks that mail.
"""

import contextlib
from collections.abc import Callable, Collection

import msgspec
import numpy as np

from ...runtime import snapshots, succession
from ...runtime.colony import Colony
from ...runtime.errors import Diverged, RunFailed
from ...runtime.post import Letters
from ...runtime.schema import encoder
from ...traces.reader import Trace
from ...traces.records import Inputs, digest
from ...traces.writer import Writer
from ..live import Run
from ..recompute import colony_at, redo
from ..upgrading import next_epoch

REASON = "its mail made the next tick fail, and was withdrawn"


def withdraw(failed: Run) -> list[int]:
    """Call it on a closed run. Returns the places in the last tick of the inputs at fault."""
    with Trace(failed.path) as trace:
        tick, loader = trace.head.tick, failed.loader
        colony = colony_at(trace, loader, tick, onward=True)
        causes = (letters.causes.tolist() for letters in colony.letters if _from_input(letters))
        if not (suspects := sorted(set().union(*causes))):
            return []
        before = snapshots.take(colony)
        answered = [entry.effect for entry in trace.journal() if entry.effect and entry.answered]

        def fails_without(numbers: Collection[int]) -> bool:
            """A trial touches nothing outside, so it passes once it needs a new reply."""
            trial = snapshots.restore(before, loader)
            _take_out(trial, numbers)
            try:
                redo(trial, Inputs(failed.admitted, answered))
            except (Diverged, RunFailed) as error:
                return not (isinstance(error, Diverged) or isinstance(error.__cause__, Diverged))
            return False

        if fails_without(suspects) or not (guilty := _needed(suspects, [], fails_without)):
            return []
        epoch = next_epoch(trace, tick, trace.provenance, [], [], guilty)
    _take_out(colony, guilty)
    with contextlib.closing(Writer.reopen(failed.path)) as writer:
        writer.begin_epoch(epoch, succession.starting_point(colony), ())
    return guilty


def _needed(
    suspects: list[int], others: list[int], fails_without: Callable[[list[int]], bool]
) -> list[int]:
    """Those of `suspects` that must go as well as `others`. By halves, since most are innocent."""
    if not fails_without(others):
        return []
    if len(suspects) == 1:
        return suspects
    earlier, later = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    found = _needed(earlier, others + later, fails_without)
    return found + _needed(later, others + found, fails_without)


def _from_input(letters: Letters) -> bool:
    """A player's own message, or one that the handler of a player's input sent."""
    return letters.source.startswith("input ")


def _take_out(colony: Colony, numbers: Collection[int]) -> None:
    left = []
    for letters in colony.letters:
        if not _from_input(letters):
            left.append(letters)
        elif len(kept := np.flatnonzero(~np.isin(letters.causes, list(numbers)))):
            names = "senders", "ordinals", "to", "causes", "ranks"
            columns = {name: getattr(letters, name)[kept] for name in names}
            left.append(letters._replace(rows=letters.rows.take(kept), **columns))
    record, replace = colony.record, msgspec.structs.replace
    events = encoder.encode(replace(record.events(), messages=[each.block() for each in left]))
    digests = replace(record.digests, events=digest(events))
    colony.letters, colony.record = left, replace(record, digests=digests, packed_events=events)
