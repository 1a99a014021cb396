"""What can go wrong in a tick, and how it is put to the user."""

import traceback
from collections.abc import Iterable
from pathlib import Path

from ..traces.errors import TickworkError, UsageError
from .advice import advice, did_you_mean

_ENGINE = str(Path(__file__).parent)


class ModelError(UsageError):
    """A class is declared in a way that cannot run."""


class RunFailed(TickworkError):
    """A tick was abandoned. The trace ends one tick earlier."""


class Diverged(TickworkError):
    """Recomputing a tick gave something other than the record."""

    def __init__(self, message: str, tick: int) -> None:
        super().__init__(message)
        self.tick = tick

    def details(self) -> dict[str, object]:
        return {"diverged_at": self.tick}


class Breach(Exception):
    """Model code broke a rule that replay depends on. No failure policy lets the run go on."""


class AskFailed(Exception):
    """Raised by `await ctx.ask(...)` when the callee is gone, cannot answer, or failed."""


class EffectFailed(Exception):
    """Raised by awaiting an effect that failed. Its text is recorded, and replays the same."""


class Unreadable(EffectFailed):
    """Raised by `ctx.read`."""


class Pause(Exception):
    """Raise it in an effect, before sending anything, to stop the run ready to resume."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    known = list(known)
    choices = f"the choices are {', '.join(known)}" if known else "there are none"
    return did_you_mean(word, known) or choices


def blame(tick: int, who: str, error: BaseException) -> RunFailed:
    """The error that stops a run because model code raised."""
    what = RAW_AWAIT if _wanted_a_loop(error) else explained(error)
    failure = RunFailed(f"tick {tick}, {who}: {what}{source_line(error)}")
    failure.__cause__ = error
    return failure


def explained(error: BaseException) -> str:
    if isinstance(error, Breach | TickworkError):
        return str(error)
    return f"{type(error).__name__}: {str(error).rstrip().removesuffix('.')}{advice(error)}"


def is_breach(error: BaseException) -> bool:
    """Whether it must stop the run whatever the agent's failure policy."""
    return isinstance(error, Breach | TickworkError | MemoryError) or _wanted_a_loop(error)


def _wanted_a_loop(error: BaseException) -> bool:
    """With no loop to find, async libraries fail in many ways, but each from its own code."""
    passed = {
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_tb(error.__traceback__)
    }
    return not passed.isdisjoint(("asyncio", "anyio", "trio", "sniffio")) or (
        isinstance(error, RuntimeError) and "event loop" in str(error)
    )


def source_line(error: BaseException) -> str:
    """Where in the model's own code `error` passed last."""
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_ENGINE)
    ]
    own = [f for f in frames if Path(f.filename).parent == Path(frames[0].filename).parent]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


RAW_AWAIT = (
    "it awaited raw I/O, which a replay could not repeat. Put the I/O in a function marked "
    "@effect and await that; use tickwork.gather for several at once, and ctx.sleep to wait"
)
