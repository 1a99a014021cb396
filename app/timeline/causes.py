"""What `why` gives: a tree of causes, in plain data."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from ...traces.plain import printable
from . import phrases

_CUTS = {
    "depth": " ...",
    "limit": " ...",
    "repeat": " (its causes are shown elsewhere)",
    "epoch": " (its causes need the code of an earlier epoch)",
}


class Cause(msgspec.Struct):
    """One event, and under it what led to it. `print` draws the tree."""

    #: agent, intent, outcome, rival, sent, mail, ask, answer, effect, input, system, birth,
    #: child, death, failure, observation, explanation or more
    kind: str
    tick: int
    agent: int | None  # to whom it happened
    text: str
    data: Any = None
    causes: list["Cause"] = []
    cut: Literal["depth", "limit", "repeat", "epoch"] | None = None  # why its causes are not here

    def walk(self) -> Iterator["Cause"]:
        """This and all under it, from the top down."""
        yield self
        for cause in self.causes:
            yield from cause.walk()

    def __str__(self) -> str:
        lines = [printable(self.text), *self._branches("")]
        cuts = {cause.cut for cause in self.walk()}
        if raised := [f"--{name}" for name in ("depth", "limit") if name in cuts]:
            lines.append(f"(... marks where more causes may lie; raise {' or '.join(raised)})")
        return "\n".join(lines)

    def _branches(self, indent: str) -> Iterator[str]:
        for cause in self.causes:
            last = cause is self.causes[-1]
            who = "" if cause.agent is None else f"agent {cause.agent} "
            line = cause.text if cause.kind == "more" else f"tick {cause.tick}: {who}{cause.text}"
            line = printable(line) + _CUTS.get(cause.cut or "", "")
            yield f"{indent}{'`-' if last else '|-'} {line}"
            under = indent + ("   " if last else "|  ")
            if cause.kind == "explanation" and len(more := phrases.explained(cause.data)) > 1:
                yield from (f"{under}  {printable(line)}" for line in more[:100])
            yield from cause._branches(under)
