"""What a fork takes from its parent: the sound past, and what came from outside afterwards."""

import contextlib

import msgspec

from .draft import Draft
from .encoding import pack
from .errors import Damaged, UsageError
from .reader import PARTS_BYTES, Links, Trace
from .records import Inputs, Unfinished
from .store import Row, Stream, record_id
from .verify import Walk

_NO_INPUTS = pack(Inputs())


def copy_past(parent: Trace, tick: int, draft: Draft) -> bytes:
    """Copy ticks 0 to `tick`, checked, and return the chain's head. Later damage is fine."""
    walk, chain = Walk(parent), b""
    try:
        for table, row in walk.rows(tick):
            if table == "blobs":
                draft.add_blob(row)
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


class Future(msgspec.Struct):
    """What entered a trace after some tick, as far as that can be read."""

    inputs: dict[int, Inputs]  # of the ticks that had any
    last: int  # the last tick that was read
    journal: list[Unfinished]
    whole: bool  # whether `last` is the trace's own last tick


def future(parent: Trace, tick: int) -> Future:
    found = Future({}, tick, [], False)
    with contextlib.suppress(Damaged):
        for row in parent.rows_after(record_id(0, Stream.DIGESTS), Stream.INPUTS):
            if row.last <= tick:
                continue
            if row.first > found.last + 1:
                break
            for at, packed in enumerate(parent.open_span(row), row.first):
                if at > tick and packed != _NO_INPUTS:
                    found.inputs[at] = msgspec.msgpack.decode(packed, type=Inputs)
            found.last = row.last
        found.whole = found.last == parent.head.tick
    with contextlib.suppress(Damaged):
        found.journal = parent.journal()
    return found
