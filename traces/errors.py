"""The errors that Tickwork raises on purpose. Each is one message for a person to act on."""


class TickworkError(Exception):
    """The base of them all."""

    exit_status = 1

    def details(self) -> dict[str, object]:
        """What `--json` reports beside the message."""
        return {}


class UsageError(TickworkError):
    """A bad argument, config or file: nothing was run."""

    exit_status = 2


class NotATrace(UsageError):
    """The file is missing, is something else, or has a format that this version cannot read."""


class NeedsCode(UsageError):
    """What was asked for must be recomputed, and the code that can do so is not at hand."""


class Damaged(TickworkError):
    """A record is missing or altered. `sound_to` is the last good tick, or -1 if there is none."""

    def __init__(self, message: str, sound_to: int | None = None) -> None:
        super().__init__(message)
        self.sound_to = sound_to

    def details(self) -> dict[str, object]:
        return {"sound_to": self.sound_to}


class WriteFailed(TickworkError):
    """The trace could not be written. What it held before is intact."""
