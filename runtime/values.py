"""The immutable values that pass between agents, the world and the outside."""

from typing import Any

import msgspec

from ..traces.plain import TAG
from ..traces.records import WORLD


class Value(
    msgspec.Struct, frozen=True, gc=False, tag_field=TAG, tag=lambda path: path.rpartition(".")[2]
):
    """An immutable record with typed fields, stored under the name of its class."""


class Intent(Value, frozen=True):
    """What an agent wants done to the world. A handler applies or rejects it."""


class Message(Value, frozen=True):
    """What one agent sends to another, or asks it."""


class Input(Value, frozen=True):
    """What the outside, such as a player, does to the world."""


class Rejected(msgspec.Struct, frozen=True, gc=False):
    """A handler's refusal. `winner` is the agent that got there first, if that is why."""

    reason: str
    winner: int = WORLD


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """What became of an intent."""

    intent: Any
    applied: bool
    reason: str | None = None
    winner: int | None = None
    result: Any = None


class Mail(msgspec.Struct, frozen=True, gc=False):
    """A delivered message. Its sender is -1 if the world sent it."""

    sender: int
    message: Any
    topic: str | None = None


class Reply(Message, frozen=True):
    """The end of an effect that was begun with `ctx.start`, which returned this ticket."""

    ticket: tuple[int, int]
    result: Any = None
    error: str | None = None
