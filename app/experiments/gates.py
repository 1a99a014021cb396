"""Judging a design's gates by its runs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol, get_args

import msgspec

from ...runtime.errors import nearest
from . import intervals
from .experiment import Gate
from .job import FINISHED
from .plan import Design, spell_point

#: From the best to the worst. An experiment has the worst verdict among its findings.
Verdict = Literal["PASS", "PARTIAL", "FAIL", "WITHHELD"]


class Run(Protocol):
    seed: int
    cell: int
    status: str
    metrics: dict[str, int | float]


class Finding(msgspec.Struct, omit_defaults=True):
    """One gate at one point of the grid."""

    gate: Gate
    verdict: Verdict
    settings: dict[str, Any] = {}
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    lacking: str = ""  # why it is withheld

    @property
    def subject(self) -> str:
        return self.gate.quantity + f" at {spell_point(self.settings)}" * bool(self.settings)

    def __str__(self) -> str:
        if self.estimate is None:
            return f"{self.subject}: {self.lacking}"
        ends = "unbounded" if self.low is None else f"{self.low:.4g} to {self.high:.4g}"
        return (
            f"{self.subject} is {self.estimate:.4g} ({100 * self.gate.confidence:g}% interval "
            f"{ends}); the gate is {self.gate.threshold}"
        )


def judge(design: Design, runs: Iterable[Run]) -> tuple[Verdict, list[Finding]]:
    by_cell: list[dict[int, Run]] = [{} for _ in design.cells]
    for run in runs:
        by_cell[run.cell][run.seed] = run
    places = {(cell.arm, spell_point(cell.settings)): n for n, cell in enumerate(design.cells)}
    findings = []
    for gate in design.gates:
        arms = [gate.arm, gate.against] if gate.against else [gate.arm]
        for cell in design.cells:
            if cell.arm == gate.arm:
                groups = [by_cell[places[arm, spell_point(cell.settings)]] for arm in arms]
                sides = [[group.get(seed) for seed in design.seeds] for group in groups]
                findings.append(_finding(gate, cell.settings, sides))
    return max((finding.verdict for finding in findings), key=get_args(Verdict).index), findings


def _finding(gate: Gate, settings: dict[str, Any], sides: list[list[Run | None]]) -> Finding:
    def withheld(why: str) -> Finding:
        return Finding(gate, "WITHHELD", settings, lacking=why)

    expected = sum(map(len, sides))
    sound = [[run for run in side if run and run.status in FINISHED] for side in sides]
    if missing := expected - sum(map(len, sound)):
        return withheld(f"{missing} of {expected} runs failed or are missing")
    if silent := [run for side in sound for run in side if gate.metric not in run.metrics]:
        hint = nearest(gate.metric, silent[0].metrics)
        return withheld(f"{len(silent)} of {expected} runs recorded no such metric; {hint}")
    estimate = _estimate(gate, [[run.metrics[gate.metric] for run in side] for side in sound])
    if estimate is None or not math.isfinite(estimate.value):
        return withheld("there is no finite estimate; a ratio needs a positive mean below it")

    def clears(value: float | None) -> bool:
        return (
            value is not None
            and (gate.at_least is None or value >= gate.at_least)
            and (gate.at_most is None or value <= gate.at_most)
        )

    verdict: Verdict = "PARTIAL" if clears(estimate.value) else "FAIL"
    return Finding(gate, "PASS" if all(map(clears, estimate)) else verdict, settings, *estimate)


def _estimate(gate: Gate, sides: Sequence[Sequence[float]]) -> intervals.Estimate | None:
    if not gate.against:
        return intervals.mean(sides[0], gate.confidence)
    compare = intervals.ratio if gate.compare == "ratio" else intervals.difference
    return compare(sides[0], sides[1], gate.confidence)
