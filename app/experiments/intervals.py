"""Means and ratios with Student's intervals, in portable maths: the same on any machine."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ...runtime import maths

_BISECTIONS = 60


class Estimate(NamedTuple):
    """The ends are None where the data do not bound it."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(values: Sequence[float], confidence: float = 0.95) -> Estimate:
    centre = _mean(values)
    if len(values) < 2:
        return Estimate(centre)
    half = student(len(values) - 1, confidence) * maths.sqrt(_covariance(values, values))
    return _bounded(centre, centre - half, centre + half)


def difference(a: Sequence[float], b: Sequence[float], confidence: float = 0.95) -> Estimate:
    """Of paired values."""
    return mean([x - y for x, y in zip(a, b, strict=True)], confidence)


def ratio(a: Sequence[float], b: Sequence[float], confidence: float = 0.95) -> Estimate | None:
    """Of the means of paired values, with Fieller's interval. None unless b's mean is positive."""
    below = _mean(b)
    if not below > 0:
        return None
    value, t = _mean(a) / below, student(len(a) - 1, confidence)
    # Solved for the step from the estimate, which spares the quadratic its cancellation.
    rest = [x - value * y for x, y in zip(a, b, strict=True)]
    square = below * below - t * t * _covariance(b, b)
    if not square > 0:
        return Estimate(value)
    tilt, spread = t * t * _covariance(rest, b), t * t * _covariance(rest, rest)
    root = maths.sqrt(tilt * tilt + square * spread)
    return _bounded(value, value - (tilt + root) / square, value - (tilt - root) / square)


@functools.cache
def student(freedom: int, confidence: float) -> float:
    """The t within which, either side of 0, Student's distribution has this much of its mass."""
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTIONS):
        angle = (low + high) / 2
        low, high = (angle, high) if _mass(angle, freedom) < confidence else (low, angle)
    return maths.sqrt(float(freedom)) * maths.sin(high) / maths.cos(high)


def _mass(angle: float, freedom: int) -> float:
    """For whole degrees of freedom it is a finite series in the angle atan(t / sqrt(freedom))."""
    sine, cosine, odd = maths.sin(angle), maths.cos(angle), freedom % 2
    series, term = 0.0, cosine if odd else 1.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + sine * series) * 2 / math.pi if odd else sine * series


def _bounded(value: float, low: float, high: float) -> Estimate:
    return Estimate(value, low, high) if math.isfinite(high - low) else Estimate(value)


def _mean(values: Sequence[float]) -> float:
    """About the first value, so that equal values have exactly that mean and no spread."""
    return values[0] + maths.total([value - values[0] for value in values]) / len(values)


def _covariance(a: Sequence[float], b: Sequence[float]) -> float:
    """Of the two means."""
    mean_a, mean_b = _mean(a), _mean(b)
    products = [(x - mean_a) * (y - mean_b) for x, y in zip(a, b, strict=True)]
    return maths.total(products) / (len(a) * (len(a) - 1))
