"""The functions that inference spends its time in, cut down to the arguments that it has.

Like `maths`, they use only exactly rounded operations. Unlike it they handle no special values,
and pair off their terms instead of nesting them, which makes a loop of them 2 to 3 times as fast.
"""

import math

from ...runtime.bits import from_bits, to_bits
from ...runtime.jit import portable

_LN2 = 0.6931471805599453
_ROUNDER = float(3 << 51)  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = to_bits(_ROUNDER)
_CENTRE = to_bits(1.0) - to_bits(math.sqrt(0.5))
SHIFT = 7.0


@portable
def ln(x: float) -> float:
    """For x positive, normal and finite. Within 1e-13."""
    bits = to_bits(x)
    biased = ((bits + _CENTRE) >> 52) & 0xFFF
    m = from_bits(bits - ((biased - 1023) << 52))  # between 0.71 and 1.41
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    zz = z * z
    low = (2.0 + z * (2 / 3)) + zz * (2 / 5 + z * (2 / 7))
    high = (2 / 9 + z * (2 / 11)) + zz * (2 / 13 + z * (2 / 15))
    return (from_bits(_ROUNDER_BITS + biased) - (_ROUNDER + 1023.0)) * _LN2 + s * (
        low + zz * zz * high
    )


@portable
def decay(x: float) -> float:
    """exp(x) for x <= 0, within 1e-13 of it relatively. Below -300 it is 0, so that no product of
    two beliefs is subnormal and slow."""
    bounded = x if x > -300.0 else -300.0
    shifted = bounded * (1 / _LN2) + _ROUNDER
    r = bounded - (shifted - _ROUNDER) * _LN2
    r2 = r * r
    r4 = r2 * r2
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    scale = from_bits((to_bits(shifted) - _ROUNDER_BITS + 1023) << 52)
    return (low + r4 * (middle + r4 * high)) * scale if x > -300.0 else 0.0


@portable
def digamma_gap(x: float) -> float:
    """ln(x + SHIFT) - digamma(x + 1), for x from 0 to 1e50. Within 1e-11."""
    y, t = x + SHIFT, x * (x + SHIFT)
    # 1/(x + 1) + ... + 1/(x + 6) over one denominator, since dividing is the slow part.
    passed = (x + y) * ((3.0 * t + 56.0) * t + 252.0)
    under = (t + 6.0) * (t + 10.0) * (t + 12.0)
    r = 1.0 / y
    z = r * r
    series = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z * (1 / 132)))))
    return 0.5 * r + series + passed / under
