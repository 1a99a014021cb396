"""What a fork takes from its parent: the sound past, and what came from outside afterwards."""

import contextlib
from collections.abc import Iterator

import msgspec

from .draft import Draft
from .encoding import pack
from .errors import Damaged, UsageError
from .reader import PARTS_BYTES, Links, Trace
from .records import Admitted, Effect, Epoch, Inputs, Unfinished
from .store import Row, Stream, record_id
from .verify import Walk

_NO_INPUTS = pack(Inputs())


def copy_past(parent: Trace, tick: int, draft: Draft, onward: bool = True) -> bytes:
    """Copy ticks 0 to `tick`, checked, and return the chain's head. Later damage is fine.

    With `onward`, an upgrade straight after that tick is copied too.
    """
    walk, chain = Walk(parent), b""
    try:
        for table, row in walk.rows(tick):
            if table == "blobs":
                draft.add_blob(row)
                continue
            if (table == "epochs" or row.stream == Stream.START) and row.last >= tick + onward:
                continue
            if table == "epochs":
                draft.add_epoch(parent.decode(row, Epoch, "an epoch"))
                continue
            kept = _cut(parent, row, tick) if row.last > tick else row
            if row.stream == Stream.DIGESTS and row.last >= tick:
                chain = parent.decode(kept, Links, "a digests record").after
            draft.add_record(kept)
        if walk.sound_to < tick:
            walk.finish()
            raise UsageError(f"{parent.path} has ticks 0 to {walk.last}, and no tick {tick}")
    except Damaged as error:
        if walk.sound_to < tick:
            raise walk.report(error) from error
    return chain


def _cut(parent: Trace, row: Row, tick: int) -> Row:
    count = tick - row.first + 1
    if row.stream != Stream.DIGESTS:
        return Row.seal(row.id, tick, pack(parent.open_span(row)[:count]))
    links = parent.decode(row, Links, "a digests record")
    after = links.heads(row.first)[count - 1]
    return Row.seal(
        row.id, tick, pack(Links(links.before, links.parts[: count * PARTS_BYTES], after))
    )


def later_inputs(trace: Trace, tick: int) -> Iterator[tuple[int, Inputs | None]]:
    """Each tick after `tick` that had inputs, and with None the end of each span that was read."""
    last = tick
    for row in trace.rows_after(record_id(0, Stream.DIGESTS), Stream.INPUTS):
        if row.last <= tick:
            continue
        if row.first > last + 1:
            raise trace.damage(f"the inputs record for tick {last + 1} is missing")
        for at, packed in enumerate(trace.open_span(row), row.first):
            if at > tick and packed != _NO_INPUTS:
                yield at, msgspec.msgpack.decode(packed, type=Inputs)
        yield (last := row.last), None


class Future(msgspec.Struct):
    """What entered a trace after some tick, as far as that can be read. Effects stay on disk."""

    schedule: dict[int, list[Admitted]]  # actions and settings, made or planned, but not withdrawn
    last: int  # the last tick that was read
    journal: list[Unfinished]
    whole: bool  # whether `last` is the trace's own last tick


def future(parent: Trace, tick: int) -> Future:
    found = Future({}, tick, [], False)

    def note(at: int, admitted: list[Admitted]) -> None:
        if kept := [item for item in admitted if not isinstance(item, Effect)]:
            found.schedule[at] = [*kept]

    with contextlib.suppress(Damaged):
        for found.last, entered in later_inputs(parent, tick):
            note(found.last, entered.admitted if entered else [])
        found.whole = found.last == parent.head.tick
    with contextlib.suppress(Damaged):
        found.journal = parent.journal()
    begun = {entry.tick: entry.admitted for entry in found.journal if entry.admitted}
    for at, admitted in sorted((parent.provenance.schedule | begun).items()):
        if at > found.last:
            note(at, admitted)
    for epoch in parent.epochs:
        if epoch.withdrawn and (items := found.schedule.get(epoch.after)):
            found.schedule[epoch.after] = [
                i for n, i in enumerate(items) if n not in epoch.withdrawn
            ]
    return found
