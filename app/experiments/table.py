"""A sweep's results as rows, and as CSV."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from ...traces.spreadsheet import as_text, distinct
from . import intervals
from .gates import Finding, Verdict
from .job import FINISHED
from .plan import Design, spell


class Row(msgspec.Struct, kw_only=True):
    seed: int
    digest: str | None
    metrics: dict[str, int | float]  # the last value of each
    cell: int
    arm: str
    settings: dict[str, Any]  # its point of the grid
    status: str
    tick: int | None
    note: str
    usage: dict[str, int]
    trace: Path | None
    command: str  # runs it alone


class Mean(msgspec.Struct):
    """A metric over a cell's finished runs, with its 95% interval."""

    cell: int
    arm: str
    settings: dict[str, Any]
    metric: str
    runs: int
    mean: float
    low: float | None
    high: float | None


class Sweep(msgspec.Struct, kw_only=True):
    name: str
    out: Path
    finished: int  # how many of the runs
    usage: dict[str, int]
    verdict: Verdict | None = None
    findings: list[Finding] = []
    receipt: Path | None = None
    means: list[Mean]
    runs: list[Row]

    def __repr__(self) -> str:
        verdict = f", {self.verdict}" if self.verdict else ""
        return f"<Sweep {self.out}: {self.finished} of {len(self.runs)} runs finished{verdict}>"

    def rows(self) -> list[dict[str, Any]]:
        """The table, as `pandas.DataFrame` and `polars.DataFrame` take it.

        A run that did not finish has no metrics here, so that no average takes it in by mistake.
        """
        metrics = list(dict.fromkeys(name for run in self.runs for name in run.metrics))
        usage = sorted({name for run in self.runs for name in run.usage})
        front, back = ("seed", "status", "tick"), ("digest", "note", "trace", "command")
        varied = list(_varied(self.runs[0]))
        names = distinct([*front, *back, *varied, *usage, *metrics])[len(front) + len(back) :]
        header = [*names[: len(varied)], *front, *names[len(varied) :], *back]
        rows = (
            [
                *_varied(run).values(),
                *(run.seed, run.status, run.tick),
                *(run.usage.get(name, 0) for name in usage),
                *(run.metrics.get(name) if run.status in FINISHED else None for name in metrics),
                *(run.digest, run.note, run.trace and str(run.trace), run.command),
            ]
            for run in self.runs
        )
        return [dict(zip(header, row, strict=True)) for row in rows]


def means_of(design: Design, runs: list[Row]) -> list[Mean]:
    values: list[dict[str, list[float]]] = [{} for _ in design.cells]
    for run in runs:
        for name, value in run.metrics.items() if run.status in FINISHED else ():
            values[run.cell].setdefault(name, []).append(value)
    return [
        Mean(number, cell.arm, cell.settings, name, len(sample), *intervals.mean(sample))
        for number, cell in enumerate(design.cells)
        for name, sample in values[number].items()
    ]


def mean_rows(means: list[Mean]) -> list[dict[str, Any]]:
    names = ("metric", "runs", "mean", "low", "high")
    return [_varied(mean) | {name: getattr(mean, name) for name in names} for mean in means]


def to_csv(rows: list[dict[str, Any]]) -> str:
    def cells(values: Iterable[Any]) -> list[Any]:
        spelt = (spell(v) if isinstance(v, bool | list | dict) else v for v in values)
        return [as_text(value) if isinstance(value, str) else value for value in spelt]

    text = io.StringIO()
    csv.writer(text).writerows(map(cells, [*rows[:1], *(row.values() for row in rows)]))
    return text.getvalue()


def _varied(item: Row | Mean) -> dict[str, Any]:
    return ({"arm": item.arm} if item.arm else {}) | item.settings
