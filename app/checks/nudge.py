"""Platform maths: which functions those are, and how a child makes their results differ.

Two machines differ in the last bit, which flips a comparison once in a very long run. A nudge of a
few percent shows within a short one whether a result reaches an outcome at all.
"""

import ctypes
import ctypes.util
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_LIBM = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc", "lgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_LIBM_OF_TWO = ("pow", "atan2", "hypot")
_NUMPY = (
    *("float_power", "logaddexp", "logaddexp2", "logspace", "geomspace", "sinc", "angle"),
    *("dot", "vdot", "inner", "matmul", "vecdot", "matvec", "vecmat", "tensordot", "einsum"),
    *("convolve", "correlate", "cov", "corrcoef", "polyfit"),
)
_LINALG = ("norm", "det", "inv", "pinv", "solve", "cholesky", "eigvalsh", "matrix_power")

POWERS = (pow, operator.pow, operator.ipow, np.power)
#: Each function whose last bits depend on the machine, and what to call it in a report.
PLATFORM: dict[Any, str] = {
    getattr(module, name): f"{module.__name__}.{name}"
    for module, names in (
        (math, (*_LIBM, *_LIBM_OF_TWO, "gamma", "dist", "sumprod")),
        (np, (*_LIBM, *_LIBM_OF_TWO, *_NUMPY)),
        (np.linalg, _LINALG),
    )
    for name in names
    if hasattr(module, name)
} | {
    pow: "pow",
    operator.pow: "**",
    operator.ipow: "**",
    operator.matmul: "@",
    operator.imatmul: "@",
}

#: NumPy turns these powers of an array into operations that are exact.
_PLAIN_POWERS = (-1, 0, 0.5, 1, 2)
_NUDGE = 1 / 32


def is_plain_power(base: object, exponent: object, *more: object) -> bool:
    scalar = isinstance(exponent, int | float)
    return isinstance(base, np.ndarray) and scalar and exponent in _PLAIN_POWERS


def rounded(value: Any) -> Any:
    """Where floats use their last bits. The rest, such as `2.0 ** 10`, are the same everywhere."""
    array = np.asarray(value)
    with np.errstate(all="ignore"):
        return np.ldexp(np.frexp(array)[0], np.finfo(array.dtype).nmant * 2 // 3) % 1 > 0


def is_float(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return bool(value.dtype.kind == "f")
    return isinstance(value, float)


def nudged(value: Any, where: Any) -> Any:
    """Shrunk, to stay in the next function's domain, and unevenly, to survive normalising."""
    with np.errstate(all="ignore"):
        factor = np.where(where, 1 - _NUDGE * (1 + np.frexp(value)[0] * 1000 % 1), 1)
    if isinstance(value, np.ndarray):
        return np.multiply(value, factor, out=value, casting="same_kind")  # it may be an `out=`
    return type(value)(value * factor)


def reach_kernels(adjust: Callable[[str, float], float]) -> list[object]:
    """Pass the results of the C library's maths through `adjust`, in kernels loaded from now on.

    It acts when machine code is linked, so cached kernels need no compiling. Keep what it returns.
    """
    from llvmlite import binding

    libm, callbacks = ctypes.CDLL(ctypes.util.find_library("m")), {}
    for suffix, number in (("", ctypes.c_double), ("f", ctypes.c_float)):
        real = {}
        for name in (*_LIBM, *_LIBM_OF_TWO, "tgamma"):
            signature = ctypes.CFUNCTYPE(number, *[number] * (1 + (name in _LIBM_OF_TWO)))
            real[name] = signature((name + suffix, libm))
            callbacks[name + suffix] = signature(_adjusted(name, real[name], adjust, suffix))
        # The compiler joins a sine and a cosine of one angle into a single call.
        both = ctypes.CFUNCTYPE(None, number, ctypes.POINTER(number), ctypes.POINTER(number))
        callbacks[f"sincos{suffix}"] = both(
            _together(callbacks[f"sin{suffix}"], callbacks[f"cos{suffix}"])
        )
    add = binding.add_symbol
    for name, callback in callbacks.items():
        add(name, ctypes.cast(callback, ctypes.c_void_p).value)
    # Numba, when it loads, would point these names back at the real functions.
    binding.add_symbol = lambda name, address: name in callbacks or add(name, address)
    return list(callbacks.values())


def _adjusted(name: str, real: Any, adjust: Callable[[str, Any], float], single: str) -> Any:
    kind = np.float32 if single else float
    return lambda *args: float(adjust(f"{name} in a kernel", kind(real(*args))))


def _together(sin: Any, cos: Any) -> Any:
    def sincos(angle: float, sine: Any, cosine: Any) -> None:
        sine[0], cosine[0] = sin(angle), cos(angle)

    return sincos
