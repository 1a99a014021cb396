"""What a check returns, and what it raises."""

import linecache
from pathlib import Path
from types import FrameType
from typing import Self

import msgspec

from ...runtime.errors import Diverged
from ...runtime.guard import Rule, outwards
from ...runtime.system_context import SystemContext
from ...traces.diff import Difference
from ...traces.records import WORLD


class Cause(msgspec.Struct, frozen=True):
    kind: str  # "the clock"
    remedy: str
    detail: str = ""  # the call, or the name of the variable
    file: str | None = None
    line: int | None = None
    code: str = ""
    tick: int | None = None  # the latest in which it happened; None for while importing
    agent: int | None = None

    @classmethod
    def at(cls, rule: Rule, detail: str, file: str, line: int | None, **more: int | None) -> Self:
        linecache.checkcache(file)  # a notebook or a test checks again after an edit
        path, code = Path(file), linecache.getline(file, line or 0).strip()
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return cls(rule.cause, rule.remedy, detail, str(shown), line, code, **more)

    @classmethod
    def in_frame(cls, rule: Rule, call: str, frame: FrameType, tick: int | None) -> Self:
        file = frame.f_code.co_filename
        return cls.at(rule, call, file, frame.f_lineno, tick=tick, agent=_agent_behind(frame))

    def lines(self, label: str) -> list[str]:
        lines = [f"{label}: {self.kind}" + (f" ({self.detail})" if self.detail else "")]
        if self.file:
            lines.append(
                f"  {self.file}" + (f", line {self.line}: {self.code}" if self.line else "")
            )
        return [*lines, f"  Instead, {self.remedy}."]


def _agent_behind(innermost: FrameType) -> int | None:
    """The engine and, by custom, the model call their context `ctx`."""
    for frame in outwards(innermost):
        ctx = frame.f_locals.get("ctx")
        if isinstance(ctx, SystemContext):
            return None if ctx._cause() == WORLD else ctx._cause()
        if isinstance(id := getattr(ctx, "id", None), int):
            return id
    return None


class Leak(Diverged):
    """The model is not deterministic. The message is the whole report."""

    def __init__(
        self,
        seed: int,
        tick: int,
        agent: int | None,
        causes: list[Cause],
        difference: Difference | None = None,
        process: str | None = None,
        failure: str | None = None,
    ) -> None:
        self.seed, self.agent, self.causes = seed, agent, causes
        self.difference, self.process, self.failure = difference, process, failure
        who = "" if agent is None else f", agent {agent}"
        lines = [f"the model is not deterministic: seed {seed}, tick {tick}{who}"]
        if difference:
            lines += difference.lines("recorded", "repeated")
        if failure:
            lines.append(failure)
        if process:
            lines.append(f"It was repeated in another process, with {process}.")
        for cause in causes:
            lines += cause.lines("Cause" if len(causes) == 1 else "Possible cause")
        super().__init__("\n".join(lines), tick)

    def details(self) -> dict[str, object]:
        names = "seed", "agent", "difference", "process", "failure", "causes"
        return super().details() | {name: getattr(self, name) for name in names}


class CheckedRun(msgspec.Struct):
    seed: int
    tick: int
    digest: str


class Checked(msgspec.Struct):
    """Every child computed every tick as it was recorded."""

    runs: list[CheckedRun]
    processes: list[str]  # how each child differed
    cautions: list[Cause]  # platform maths that ran, and changed nothing in these ticks
