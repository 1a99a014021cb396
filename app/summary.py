"""What a call returns about a trace."""

from pathlib import Path
from typing import Any, Self

import msgspec

from ..traces.records import Epoch, Head, Provenance, Status


class Summary(msgspec.Struct, kw_only=True):
    trace: Path
    tick: int
    digest: str
    status: Status
    note: str  # why it ended or failed
    metrics: dict[str, int | float]  # the latest value of each
    usage: dict[str, int] = {}  # each oracle's calls and tokens, and the replies reused
    code: Path | None = None  # what a replay needs as `--code`, if the model lies elsewhere

    def __fspath__(self) -> str:
        """So that it can stand for its trace, as in `replay(run(...))`."""
        return str(self.trace)

    @classmethod
    def of(cls, path: Path, head: Head, **more: Any) -> Self:
        return cls(
            trace=path,
            tick=head.tick,
            digest=head.digest.hex(),
            status=head.status,
            note=head.note,
            metrics=head.metrics,
            usage=head.usage,
            **more,
        )


class Replayed(Summary, kw_only=True):
    replayed_from: int  # 0, or the tick after which its first epoch began


class Info(Summary, kw_only=True):
    target: int | None
    bytes: int
    provenance: Provenance  # of the last epoch
    epochs: list[Epoch]
    compacted: dict[int, int]  # by epoch, the last tick that compaction has dealt with


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised once the run has stopped at a tick boundary and closed its trace."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(f"stopped at tick {summary.tick}; resume {summary.trace} to go on")
        self.summary = summary
