"""The report of how two runs differ, which `diff` and a diverging `replay` share."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from ...runtime.arrays import Ints, Words
from ...runtime.errors import Diverged
from ...runtime.hashing import ranks
from ...traces.diff import Difference, Ranks
from ...traces.encoding import array_from_map, column_list, unpack
from ...traces.plain import brief, printable
from ...traces.reader import Trace
from ...traces.records import Setting

Metrics = Mapping[str, int | float]

_SAMPLES = 5


class Sample(msgspec.Struct):
    tick: int
    left: int | float | None
    right: int | float | None


class Comparison(msgspec.Struct, kw_only=True):
    """How two runs differ. `print` gives the report."""

    left: str
    right: str
    same: bool = False
    diverged_at: int | None = None  # the first tick that differs, or that only one has
    difference: Difference | None = None
    note: str = ""
    changed_code: list[str] = []
    config: dict[str, tuple[Any, Any]] = {}  # the keys that differ
    #: For each metric that parts, its latest values at a few ticks from `diverged_at` on.
    metrics: dict[str, list[Sample]] = {}

    def findings(self) -> list[str]:
        left, right = printable(self.left), printable(self.right)
        lines = self.difference.lines(left, right) if self.difference else []
        lines += [self.note] * bool(self.note)
        if self.config:
            lines.append("The configs differ:")
            lines += _table(
                [(printable(k), brief(a, 40), brief(b, 40)) for k, (a, b) in self.config.items()]
            )
        if self.metrics:
            lines.append("The metrics part:")
            rows = [
                (
                    printable(name) * (sample is samples[0]),
                    str(sample.tick),
                    *map(_number, (sample.left, sample.right)),
                )
                for name, samples in self.metrics.items()
                for sample in samples
            ]
            lines += _table([("metric", "tick", left, right), *rows])
        return lines

    def __str__(self) -> str:
        title = (
            "The runs are the same."
            if self.same
            else f"The runs differ from tick {self.diverged_at}."
        )
        changed = [source_changed(self.changed_code)] if self.changed_code else []
        return "\n".join([title, *self.findings(), *changed])


class Mismatch(Diverged):
    """A recomputed tick is not the recorded one. `comparison` says how."""

    def __init__(self, headline: str, tick: int, comparison: Comparison) -> None:
        super().__init__("\n".join([headline, *comparison.findings()]), tick)
        self.comparison = comparison

    def details(self) -> dict[str, object]:
        return msgspec.structs.asdict(self.comparison)


def source_changed(files: list[str]) -> str:
    return f"The source hash changed: {printable(', '.join(files))}."


def state_note(tick: int, compared_at: int, found: bool) -> str:
    """What a reader must know when states were compared later than they first differed."""
    if not found:
        return f"The state differs at tick {tick}, and agrees again by tick {compared_at}."
    if compared_at == tick:
        return ""
    return (
        f"These values are from the snapshot of tick {compared_at}, since tick {tick} has none; "
        "another field may have differed first."
    )


def sample_ticks(first: int, last: int) -> list[int]:
    """A few ticks from `first` to `last`, at gaps that grow in proportion."""
    if last <= first:
        return [first]
    gaps = {round((last - first) ** (n / (_SAMPLES - 1))) for n in range(_SAMPLES)}
    return [first + gap for gap in sorted({0, *gaps})]


def parted(samples: Mapping[int, tuple[Metrics, Metrics]]) -> dict[str, list[Sample]]:
    names = sorted({name for pair in samples.values() for side in pair for name in side})
    series = {
        name: [Sample(tick, a.get(name), b.get(name)) for tick, (a, b) in samples.items()]
        for name in names
    }
    return {name: s for name, s in series.items() if any(x.left != x.right for x in s)}


def queue_of(trace: Trace, tick: int) -> Ranks:
    """A tick's resolution order, from the seed and the lineage keys that the records give."""

    def places(ids: Ints) -> Words:
        # A snapshot of this very tick would lack those that died in it.
        snapshot = trace.snapshot(max(tick - 1, 0), onward=tick > 0, logs=False)
        state = unpack(snapshot.state)
        seed, keys = state["seed"], {slot[0]: slot[1] for slot in state["actors"]}
        for cohort in state["cohorts"].values():
            keys |= zip(*(array_from_map(cohort[n]).tolist() for n in ("ids", "keys")), strict=True)
        for record in map(trace.stored, range(snapshot.tick + 1, tick + 1)):
            for births in record.events().births:
                keys |= enumerate(column_list(births.keys), births.first)
            for item in record.inputs().admitted:
                seed = item.value if isinstance(item, Setting) and item.key == "seed" else seed
        return ranks(seed, tick, np.array([keys.get(id, 0) for id in ids.tolist()], np.uint64))

    return places


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _table(rows: list[Any]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
