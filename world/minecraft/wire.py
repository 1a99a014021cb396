"""What passes between the world and the sidecar in one tick.

The world records and keeps all of it packed as MessagePack. As plain fields, the thousands of
values in a tick would each be checked by the engine, which was most of the cost of a replay.
"""

import msgspec

from .actions import Action
from .senses import Senses


class Order(msgspec.Struct, frozen=True, gc=False):
    id: int
    ticket: int
    action: Action


class Report(msgspec.Struct, frozen=True, gc=False):
    """One body's answer. Its senses lack `doing` and `results`, which the tickets stand for."""

    id: int
    senses: Senses
    running: tuple[int, ...] = ()
    #: Each ticket that ended, and the reason if it failed.
    ended: tuple[tuple[int, str | None], ...] = ()
    #: What befell it, and a detail: joined, refused, kicked, disconnected, died or respawned.
    events: tuple[tuple[str, str], ...] = ()


class Answer(msgspec.Struct, frozen=True):
    #: A packed list of `Report`, just as the sidecar sent it.
    reports: bytes
    #: What befell the sidecar or the embedded server.
    events: tuple[str, ...] = ()


class Ledger(msgspec.Struct):
    """The orders that were given and have not ended, and those that ended in the latest tick."""

    under_way: list[Order] = []
    ended: list[tuple[Order, str | None]] = []


pack = msgspec.msgpack.Encoder().encode
unpack_order = msgspec.msgpack.Decoder(Order).decode
unpack_ledger = msgspec.msgpack.Decoder(Ledger).decode
_unpack_reports = msgspec.msgpack.Decoder(list[Report]).decode


def unpack_reports(packed: bytes) -> dict[int, Report]:
    return {report.id: report for report in _unpack_reports(packed)} if packed else {}
