"""Maths that gives the same bits on every machine.

Platform libraries differ in the last place, and a colony amplifies that. These functions use only
the operations that IEEE 754 rounds exactly (`+ - * /` and `sqrt`), in a fixed order, and stay
within 1e-12 of the true value, relatively. Each is written once, and takes floats in Python,
arrays in Python, and floats in a kernel. Outside its domain a function gives NaN.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, cast, overload

import numpy as np

from .arrays import Array, Floats
from .bits import from_bits, to_bits
from .jit import BODIES, Kernel, portable

PI = math.pi
INF = math.inf
NAN = math.nan


class _Unary(Protocol):
    @overload
    def __call__(self, x: Array, /) -> Floats: ...
    @overload
    def __call__(self, x: float, /) -> float: ...


class _Binary(Protocol):
    @overload
    def __call__(self, a: Array, b: Array | float, /) -> Floats: ...
    @overload
    def __call__(self, a: float, b: Array, /) -> Floats: ...
    @overload
    def __call__(self, a: float, b: float, /) -> float: ...


def _elementwise(body: Callable[..., float], loop: Callable[..., None]) -> Any:
    portable(body)
    loop.__qualname__ = f"{body.__name__}_loop"  # names its file in the kernel cache
    over_arrays = Kernel(loop)

    @functools.wraps(body)
    def face(*args: Any) -> Any:
        for arg in args:
            if isinstance(arg, np.ndarray):
                break
        else:
            return body(*map(float, args))
        arrays = np.broadcast_arrays(*args) if len(args) > 1 else args
        out = np.empty(arrays[0].shape)
        over_arrays(out.reshape(-1), *[np.array(a, np.float64, order="C").ravel() for a in arrays])
        return out

    BODIES[face] = body
    return face


def _unary(body: Callable[[float], float]) -> _Unary:
    def loop(out: Floats, x: Floats) -> None:
        for i in range(len(out)):
            out[i] = body(float(x[i]))

    return cast(_Unary, _elementwise(body, loop))


def _binary(body: Callable[[float, float], float]) -> _Binary:
    def loop(out: Floats, a: Floats, b: Floats) -> None:
        for i in range(len(out)):
            out[i] = body(float(a[i]), float(b[i]))

    return cast(_Binary, _elementwise(body, loop))


@portable
def _horner(x: float, coefficients: tuple[float, ...]) -> float:
    """A polynomial, highest power first."""
    value = 0.0
    for k in range(len(coefficients)):
        value = value * x + coefficients[k]
    return value


@portable
def _two_to(power: int) -> float:
    return from_bits((power + 1023) << 52)


@portable
def _negative(x: float) -> bool:
    """The sign bit, which tells -0.0 from 0.0."""
    return to_bits(x) < 0


@_unary
def sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else NAN


# ln 2 in two parts. The first has 32 bits, so that its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_LOG2_E = 1.4426950408889634
_ROUNDER = float(3 << 51)  # adding it leaves the nearest integer in the low bits
_EXPM1 = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH = tuple(1 / n for n in range(21, 1, -2))
_SMALLEST_NORMAL = 2.2250738585072014e-308
_SQRT_HALF_BITS = to_bits(math.sqrt(0.5))


# `exp` and `log` select their special cases instead of returning early, so that loops vectorise.
@_unary
def exp(x: float) -> float:
    bounded = -746.0 if x < -746.0 else 710.0 if x > 710.0 else x if x == x else 0.0
    shifted = bounded * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = (bounded - k * _LN2_HIGH) - k * _LN2_LOW
    power = to_bits(shifted) - to_bits(_ROUNDER)
    half = power >> 1
    value = (1.0 + r * _horner(r, _EXPM1)) * _two_to(half) * _two_to(power - half)
    return value if x == x else NAN


@_unary
def log(x: float) -> float:
    tiny = x < _SMALLEST_NORMAL
    bits = to_bits(abs(x) * (_two_to(54) if tiny else 1.0))
    power = (bits - _SQRT_HALF_BITS) >> 52
    m = from_bits(bits - (power << 52))  # x = m * 2^power, with m between 0.71 and 1.41
    k = (from_bits(to_bits(_ROUNDER) + power) - _ROUNDER) - (54.0 if tiny else 0.0)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    value = k * _LN2_HIGH + (2.0 * s + (2.0 * s * z * _horner(z, _ATANH) + k * _LN2_LOW))
    return value if 0.0 < x < INF else -INF if x == 0.0 else INF if x == INF else NAN


@_binary
def pow(x: float, y: float) -> float:
    if y == 0.0 or x == 1.0:
        return 1.0
    whole = abs(y) == INF or y % 1.0 == 0.0
    if x < 0.0 and not whole and x != -INF:
        return NAN
    sign = -1.0 if whole and abs(y) < INF and y % 2.0 == 1.0 and _negative(float(x)) else 1.0
    if abs(x) == 1.0 and whole:
        return sign
    if whole and abs(y) <= 64.0:  # by squaring, so that pow(3, 4) is exactly 81
        value, square, n = 1.0, abs(float(x)), int(abs(y))
        while n:
            if n & 1:
                value *= square
            square *= square
            n >>= 1
        if _SMALLEST_NORMAL <= value < INF:
            return sign * (value if y > 0.0 else 1.0 / value)
    return sign * exp(y * log(abs(x)))


@_unary
def tanh(x: float) -> float:
    t = -2.0 * abs(float(x))
    expm1 = t * _horner(t, _EXPM1) if t > -0.34 else exp(t) - 1.0
    return math.copysign(expm1 / (expm1 + 2.0), x)


# pi/2 in pieces of 33 bits, whose products with a quadrant count below 2^20 are exact.
_HALF_PI = tuple(
    float.fromhex(piece)
    for piece in ("0x1.921fb544p0", "0x1.0b4611a6p-34", "0x1.3198a2ep-69", "0x1.b839a252049c1p-104")
)
_TWO_OVER_PI_HEX = (
    "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea09"
    "d1921cfe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b1ff8"
    "97ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f78a5292"
    "ea6bfb5fb11f8d5d0856033046fc7b"
)
_DIGIT = 1 << 24
_PADDING = 5
_TWO_OVER_PI = (0,) * _PADDING + tuple(
    int(_TWO_OVER_PI_HEX[i : i + 6], 16) for i in range(0, 300, 6)
)
_SIN = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(17, 1, -2))
_COS = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(16, -1, -2))


@portable
def _reduce_large(x: float) -> tuple[int, float]:
    """Payne and Hanek's reduction: multiply by just the digits of 2/pi that matter here."""
    bits = to_bits(x)
    mantissa = (bits & ((1 << 52) - 1)) | (1 << 52)
    place, shift = divmod((bits >> 52) - 1075, 24)  # x = (mantissa << shift) * _DIGIT^place
    high = mantissa >> (24 - shift)
    digits = (
        ((mantissa % _DIGIT) << shift) % _DIGIT,
        high % _DIGIT,
        (high >> 24) % _DIGIT,
        high >> 48,
    )
    carry, above, below = 0, 0.0, 1.0  # the distances from the integer below, and to the one above
    for depth in range(7, -1, -1):
        for j in range(4):
            carry += digits[j] * _TWO_OVER_PI[_PADDING + place + j + depth - 1]
        if depth:
            carry, digit = divmod(carry, _DIGIT)
            above = (above + digit) / _DIGIT
            below = (below + (_DIGIT - 1 - digit)) / _DIGIT
    return (carry, above * (PI / 2)) if above < 0.5 else (carry + 1, -below * (PI / 2))


@portable
def _wave(x: float, quarter_turns: int) -> float:
    """sin(x + quarter_turns * pi/2), for x >= 0."""
    if not x < INF:
        return NAN
    if x < 1e6:
        quadrant = int(x * (2 / PI) + 0.5)
        r = x
        for k in range(len(_HALF_PI)):
            r -= quadrant * _HALF_PI[k]
    else:
        quadrant, r = _reduce_large(x)
    quadrant += quarter_turns
    z = r * r
    value = _horner(z, _COS) if quadrant & 1 else r + r * z * _horner(z, _SIN)
    return -value if quadrant & 2 else value


@_unary
def sin(x: float) -> float:
    value = _wave(abs(float(x)), 0)
    return -value if _negative(float(x)) else value


@_unary
def cos(x: float) -> float:
    return _wave(abs(float(x)), 1)


_ATAN = tuple((-1) ** (n // 2) / n for n in range(23, 0, -2))


@_binary
def atan2(y: float, x: float) -> float:
    if x != x or y != y:
        return NAN
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y))
    t = 0.0 if small == 0.0 else 1.0 if small == large else small / large
    scale = 1.0
    while t > 0.2:  # halve the angle, at most twice
        t /= 1.0 + math.sqrt(1.0 + t * t)
        scale *= 2.0
    angle = scale * t * _horner(t * t, _ATAN)
    if abs(y) > abs(x):
        angle = PI / 2 - angle
    return math.copysign(PI - angle if _negative(float(x)) else angle, y)


# Near digamma's root the usual series cancels, so a Taylor series about the root takes over.
_ROOT_HIGH, _ROOT_LOW = 1.4616321449683622, 9.549995429965697e-17
_ABOUT_ROOT = (
    *(-0.01542476590494896, 0.022597648232218104, -0.03316112647484736, 0.04880428816414311),
    *(-0.07219956125645471, 0.10782405069126237, -0.16394270544240652, 0.258499760955651),
    *(-0.4427631689835921, 0.9676722454476212),
)
_BERNOULLI = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


@_unary
def digamma(x: float) -> float:
    """The derivative of ln gamma, for x > 0."""
    if not x > 0.0:
        return NAN
    d = (x - _ROOT_HIGH) - _ROOT_LOW
    if abs(d) < 0.03:
        return d * _horner(d, _ABOUT_ROOT)
    passed, at = 0.0, float(x)
    while at < 10.0:
        passed += 1.0 / at
        at += 1.0
    z = 1.0 / (at * at)
    return log(at) - 0.5 / at - z * _horner(z, _BERNOULLI) - passed


def _reduction(body: Callable[..., Any]) -> Any:
    """Run `body` compiled when it is given arrays, and as it stands when given lists."""
    over_arrays = Kernel(body)

    @functools.wraps(body)
    def face(*args: Any) -> Any:
        if any(isinstance(arg, np.ndarray) for arg in args):
            if body is not _total and any(np.ndim(arg) != 1 for arg in args):
                raise ValueError(f"{body.__name__[1:]} takes vectors, not arrays of other shapes")
            return over_arrays(*[np.array(a, np.float64, order="C").ravel() for a in args])
        return body(*[[float(x) for x in arg] for arg in args])

    BODIES[face] = body
    return face


@portable
def _add(so_far: float, lost: float, x: float) -> tuple[float, float]:
    """One step of Neumaier's sum, which keeps what rounding drops."""
    new = so_far + x
    if abs(new) < INF:
        lost += (so_far - new) + x if abs(so_far) >= abs(x) else (x - new) + so_far
    return new, lost


def _total(values: Sequence[float]) -> float:
    """The compensated sum, first to last. An array is read in row-major order."""
    so_far, lost = 0.0, 0.0
    for i in range(len(values)):
        so_far, lost = _add(so_far, lost, float(values[i]))
    return so_far + lost


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    """The compensated sum of the products of two vectors."""
    if len(a) != len(b):
        raise ValueError("dot needs two vectors of one length")
    so_far, lost = 0.0, 0.0
    for i in range(len(a)):
        so_far, lost = _add(so_far, lost, float(a[i]) * float(b[i]))
    return so_far + lost


def _softmax(logits: Sequence[float]) -> Floats:
    """Probabilities in proportion to exp(logits), for one vector."""
    top = max(logits)
    weights = [1.0 if logit == top else exp(logit - top) for logit in logits]
    shares: Floats = np.array(weights) / total(weights)
    return shares


_Vector = Iterable[float] | Array
total: Callable[[_Vector], float] = _reduction(_total)
dot: Callable[[_Vector, _Vector], float] = _reduction(_dot)
softmax: Callable[[_Vector], Floats] = _reduction(_softmax)
