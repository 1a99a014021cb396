"""What a check and its children say to each other, over a pair of pipes."""

from typing import IO, Any

import msgspec

from ...traces.records import Snapshot, TickRecord
from .findings import Cause
from .variations import Variation


class Prepare(msgspec.Struct, tag=True):
    """Load the model."""

    variations: list[Variation]
    config: dict[str, Any]
    folder: str
    fence: str | None
    path: list[str]
    modules: list[str]  # those that define its kinds


class Compute(msgspec.Struct, tag=True):
    """Compute the next tick from these recorded inputs."""

    tick: int
    inputs: bytes
    config: dict[str, Any] | None = None  # at tick 0, which begins a new colony


class Explain(msgspec.Struct, tag=True):
    """Tell all that may bear on the latest tick."""

    with_state: bool


Order = Prepare | Compute | Explain


class Answer(msgspec.Struct, omit_defaults=True):
    record: TickRecord | None = None
    failure: str | None = None
    breaches: list[Cause] = []  # leaks in themselves, whatever came of them
    uses: list[Cause] = []  # of unsafe calls, which are leaks only if they reach an outcome
    strays: list[Cause] = []  # what has changed outside the declared fields
    snapshot: Snapshot | None = None


def send(pipe: IO[bytes], message: Order | Answer) -> None:
    data = msgspec.msgpack.encode(message)
    pipe.write(len(data).to_bytes(8, "little") + data)
    pipe.flush()


def receive(pipe: IO[bytes], kind: Any) -> Any:
    """The next message, or None once the other end has gone."""
    size = int.from_bytes(pipe.read(8), "little")
    data = pipe.read(size)
    return msgspec.msgpack.decode(data, type=kind) if size and len(data) == size else None
