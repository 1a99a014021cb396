"""Plots as inline SVG. Their colours are classes, which the page sets for light and dark."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from .intervals import Estimate

WIDTH, HEIGHT = 520, 270
COLOURS = 8
MAX_DOTS = 200  # in a row
_LETTER = 6.4  # the width of an average letter of a label
_MAX_LABEL = 34
_GOLDEN = 0.618034  # spreads the dots of a row evenly, with no generator


class Curve(NamedTuple):
    colour: int
    points: list[tuple[float, Estimate]]


class Strip(NamedTuple):
    """A row of dots, with their mean and its interval."""

    label: str
    colour: int
    estimate: Estimate
    values: Sequence[float] = ()


def number(value: float, spread: float = 0.0) -> str:
    """To four digits, or to as many as show a change of `spread`."""
    digits = 4
    if 0 < spread < abs(value) < math.inf:
        digits = min(max(digits, 2 + int(math.log10(abs(value)) - math.log10(spread))), 15)
    if 1000 <= abs(value) < 1e9:
        return f"{value:,.{max(digits - 1 - int(math.log10(abs(value))), 0)}f}"
    return f"{value:.{digits}g}"


class _Axis:
    """Round marks that cover some values, and the way from a value to a pixel."""

    def __init__(self, values: Sequence[float], start: float, end: float, tight: bool = False):
        drawn = [min(max(value, -1e300), 1e300) for value in values if not math.isnan(value)]
        low, high = min(drawn, default=0), max(drawn, default=0)
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
            low, high = low - max(abs(low) / 10, 1), high + max(abs(high) / 10, 1)
        power = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(m * power for m in (1, 2, 5, 10, 20) if (high - low) / (m * power) <= 6)
        marks = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
        self.low, self.high = (low, high) if tight else (marks[0], marks[-1])
        self.start, self.end = start, end
        decimals = max(0, -math.floor(math.log10(step)))
        plain = decimals <= 4 and max(abs(low), abs(high)) < 1e7
        digits = 1 + math.ceil(math.log10(max(abs(marks[0]), abs(marks[-1])) / step))
        self.marks = [
            (mark, f"{mark:,.{decimals}f}" if plain else f"{mark:.{digits}g}")
            for mark in marks
            if self.low - step / 1e6 <= mark <= self.high + step / 1e6
        ]

    def thinned(self) -> list[tuple[float, str]]:
        """As many marks as fit side by side."""
        needed = sum(_LETTER * len(text) + 16 for _, text in self.marks)
        return self.marks[:: max(math.ceil(needed / (self.end - self.start)), 1)]

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + share * (self.end - self.start), 1)


def curves(title: str, x_label: str, lines: list[Curve], dotted: bool = False) -> str:
    """Means along an axis, each with a band for its interval."""
    height, points = HEIGHT, [point for line in lines for point in line.points]
    y = _Axis([v for _, estimate in points for v in estimate if v is not None], height - 44, 10)
    left = 14 + _LETTER * max(len(text) for _, text in y.marks)
    x = _Axis([at for at, _ in points], left + 8 * dotted, WIDTH - 22, tight=True)
    parts = [_text((left + x.end) / 2, height - 6, x_label, "middle")]
    for mark, text in y.marks:
        parts += [_line(left, y(mark), x.end, y(mark)), _text(left - 8, y(mark) + 4, text, "end")]
    parts += [_text(x(mark), y.start + 18, text, "middle") for mark, text in x.thinned()]
    for colour, line in lines:
        upper = [f"{x(at)},{y(e.high)}" for at, e in line if e.high is not None]
        lower = [f"{x(at)},{y(e.low)}" for at, e in reversed(line) if e.low is not None]
        middle = " ".join(f"{x(at)},{y(e.value)}" for at, e in line)
        dots = [_dot(x(at), y(e.value), 3.5) for at, e in line if dotted or len(line) == 1]
        parts.append(
            f'<g class="c{colour % COLOURS}">'
            f'<polygon class="band" points="{" ".join(upper + lower)}"/>'
            f'<polyline points="{middle}"/>{"".join(dots)}</g>'
        )
    return _svg(title, height, parts)


def strips(
    title: str,
    rows: list[Strip],
    passing: tuple[float | None, float | None] | None = None,
    height: float = 0,
) -> str:
    """`passing` is a range to shade, open at an end that is None. The rows spread to `height`."""
    labels = [_short(row.label) for row in rows]
    pitch = int(min(max((height - 54) / len(rows), 30 if len(rows) <= 8 else 22), 90))
    height, left = 40 + pitch * len(rows), 22 + _LETTER * max(map(len, labels))
    values = [v for row in rows for v in (*row.values, *row.estimate) if v is not None]
    values += [bound for bound in passing or () if bound is not None]
    margin = (max(values) - min(values)) / 20
    x = _Axis([min(values) - margin, max(values) + margin], left, WIDTH - 22, tight=True)
    bottom, parts = height - 30, []
    if passing:
        start, end = (
            x(edge if b is None else b) for b, edge in zip(passing, (x.low, x.high), strict=True)
        )
        parts.append(
            f'<rect class="zone" x="{start}" y="4" width="{end - start:.1f}" '
            f'height="{bottom - 4}"/>'
        )
        parts += [_line(x(b), 4, x(b), bottom, "threshold") for b in passing if b is not None]
    for mark, text in x.thinned():
        parts += [_line(x(mark), 4, x(mark), bottom), _text(x(mark), bottom + 18, text, "middle")]
    for place, (row, label) in enumerate(zip(rows, labels, strict=True)):
        y, (value, low, high) = 7 + pitch * (place + 0.5), row.estimate
        marks = [
            _dot(x(v), y + min(pitch * 0.6, 34) * (n * _GOLDEN % 1 - 0.5), 2.4, "run")
            for n, v in enumerate(row.values[:MAX_DOTS])
        ]
        if low is not None and high is not None:
            marks.append(_line(x(low), y, x(high), y, "interval"))
        parts.append(
            f'<g class="c{row.colour % COLOURS}">'
            f"<title>{escape(row.label)}: {number(value)}</title>"
            f"{''.join(marks)}{_dot(x(value), y, 4.5)}{_text(left - 12, y + 4, label, 'end')}</g>"
        )
    return _svg(title, height, parts)


def _short(label: str) -> str:
    return label if len(label) <= _MAX_LABEL else f"{label[:14]}…{label[15 - _MAX_LABEL :]}"


def _svg(title: str, height: float, parts: list[str]) -> str:
    return (
        f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg>"
    )


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str = "rule") -> str:
    return f'<line class="{kind}" x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"/>'


def _dot(x: float, y: float, radius: float, kind: str = "mean") -> str:
    return f'<circle class="{kind}" cx="{x:.1f}" cy="{y:.1f}" r="{radius}"/>'
