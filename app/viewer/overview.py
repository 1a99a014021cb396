"""A whole trace in a bounded number of buckets: its metrics, and the marks on its timeline."""

import time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...runtime.arrays import Array, Ints
from ...traces.encoding import array_from_map, is_array
from ...traces.reader import Trace
from ...traces.records import Action, Effect, Setting
from ...traces.store import Stream
from .frames import MAX_METRICS

BUCKETS = 1024
MARKS = ("births", "deaths", "failures", "actions")
BATCH_TICKS = 512
BATCH_BYTES = 4 << 20
READ_SECONDS = 0.1  # in one request; the page asks again while there is more


# Records cut down to the fields that are counted, so that the decoder skips all the others.
class _Births(msgspec.Struct):
    parents: Any


class _Deaths(msgspec.Struct):
    ids: Any


class _Events(msgspec.Struct, gc=False):
    births: tuple[_Births, ...] = ()
    deaths: tuple[_Deaths, ...] = ()
    failures: tuple[msgspec.Raw, ...] = ()


class _Inputs(msgspec.Struct, gc=False):
    admitted: tuple[Setting | Action | Effect, ...] = ()


class _Measures(msgspec.Struct, gc=False):
    metrics: dict[str, float] = {}


_events = msgspec.msgpack.Decoder(_Events).decode
_inputs = msgspec.msgpack.Decoder(_Inputs).decode
_measures = msgspec.msgpack.Decoder(_Measures).decode


class _Series:
    """The least, the greatest, the sum and the count of some numbers, in each bucket."""

    _FOLDS = ((np.fmin, np.nan), (np.fmax, np.nan), (np.add, 0.0), (np.add, 0.0))

    def __init__(self) -> None:
        self.rows = np.array([np.full(BUCKETS, empty) for _, empty in self._FOLDS])

    def add(self, buckets: Ints, values: Array, weights: Array | None = None) -> None:
        known = np.isfinite(values)
        parts = values, values, values if weights is None else weights, np.ones(len(values))
        for row, (fold, _), part in zip(self.rows, self._FOLDS, parts, strict=True):
            fold.at(row, buckets[known], part[known])

    def halve(self) -> None:
        for row, (fold, empty) in zip(self.rows, self._FOLDS, strict=True):
            row[: BUCKETS // 2], row[BUCKETS // 2 :] = fold(row[::2], row[1::2]), empty


class Overview:
    """It reads each tick once. When the buckets are full, they join in pairs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read = 0  # ticks
        self._width = 1
        self._metrics: dict[str, _Series] = {}
        self._marks = {name: _Series() for name in MARKS}

    def summary(self, seconds: float = READ_SECONDS) -> dict[str, Any]:
        """Read on for about this long, and give what is known."""
        due = time.monotonic() + seconds
        with Trace(self.path) as trace, np.errstate(all="ignore"):
            last = trace.head.tick
            while self._read <= last:
                self._read_batch(trace, last)
                if time.monotonic() > due:
                    break
            used = -(-self._read // self._width)
            metrics = {}
            for name, series in self._metrics.items():
                low, high, total, count = series.rows[:, :used]
                metrics[name] = {"mean": total / count}
                metrics[name] |= {"low": low, "high": high} if self._width > 1 else {}
        marks = {}
        for name, series in self._marks.items():
            first, latest, total, _ = series.rows[:, series.rows[3] > 0]
            marks[name] = np.stack([first, latest, total], axis=1).astype(np.int64)
        where = {"tick": last, "read_to": self._read - 1, "bucket_ticks": self._width}
        return where | {"metrics": metrics, "marks": marks}

    def _read_batch(self, trace: Trace, last: int) -> None:
        measured, marked, size = [], [], 0
        for tick in range(self._read, min(self._read + BATCH_TICKS, last + 1)):
            measured.append(_measures(trace.section(Stream.MEASURES, tick)).metrics)
            packed = trace.section(Stream.EVENTS, tick)
            events, actions = _events(packed), 0
            if len(inputs := trace.section(Stream.INPUTS, tick)) > 1:
                actions = sum(not isinstance(item, Effect) for item in _inputs(inputs).admitted)
            if tick and (events.births or events.deaths or events.failures or actions):
                births = sum(_length(block.parents) for block in events.births)
                deaths = sum(_length(block.ids) for block in events.deaths)
                marked.append((tick, births, deaths, len(events.failures), actions))
            if (size := size + len(packed) + len(inputs)) > BATCH_BYTES:
                break
        ticks = np.arange(self._read, self._read + len(measured))
        while ticks[-1] >= BUCKETS * self._width:
            self._width *= 2
            for series in (*self._metrics.values(), *self._marks.values()):
                series.halve()
        for name in {name: None for metrics in measured for name in metrics}:
            if name in self._metrics or len(self._metrics) < MAX_METRICS:
                values = np.array([metrics.get(name, np.nan) for metrics in measured])
                self._metrics.setdefault(name, _Series()).add(ticks // self._width, values)
        at, *counts = np.array(marked, np.int64).reshape(-1, 1 + len(MARKS)).T
        for series, count in zip(self._marks.values(), counts, strict=True):
            series.add(at // self._width, np.where(count > 0, at, np.nan), count)
        self._read += len(measured)


def _length(column: Any) -> int:
    return len(array_from_map(column) if is_array(column) else column)
