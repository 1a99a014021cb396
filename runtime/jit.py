"""Marks for code that Numba compiles. Numba itself loads only when a kernel is first called."""

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_PLAIN = frozenset({np.ndarray, int, float, bool, tuple})

#: What a kernel compiles when it calls each portable function.
BODIES: dict[Callable[..., Any], Callable[..., Any]] = {}


def portable(function: F) -> F:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    BODIES[function] = function
    return function


class Lent:
    """A Python object that lends its memory to a kernel for one call."""

    __slots__ = ()

    def lend(self) -> Any:
        raise NotImplementedError

    def reclaim(self, lent: Any) -> None:
        """Take back what the kernel wrote."""

    def memory(self) -> tuple[object, Any]:
        """What holds its state, and its rows there or None for all."""
        return self, None

    def overlaps(self, other: "Lent") -> bool:
        (home, rows), (others_home, others_rows) = self.memory(), other.memory()
        return home is others_home and (
            rows is None or others_rows is None or bool(np.isin(rows, others_rows).any())
        )


class Kernel(Generic[P, R]):
    """A function compiled on first use, with strict IEEE arithmetic, and cached on disk."""

    #: Whether one has been compiled in this process, so that Numba's start-up is paid already.
    in_use = False

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        functools.update_wrapper(self, function)

    @functools.cached_property
    def compiled(self) -> Any:
        from . import compiler

        compiled = compiler.dispatcher(self.function)
        Kernel.in_use = compiled is not self.function
        return compiled

    @functools.cached_property
    def interpreted(self) -> bool:
        """Whether NUMBA_DISABLE_JIT has turned the compiler off."""
        return self.compiled is self.function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not kwargs and _PLAIN.issuperset(map(type, args)):
            return self.compiled(*args)  # type: ignore[no-any-return]
        if self.interpreted:
            return self.function(*args, **kwargs)
        if kwargs:
            raise TypeError(f"kernel {self.function.__name__} takes its arguments by position")
        passed = list(args)
        loans: list[tuple[Lent, Any]] = []
        for at, arg in enumerate(args):
            if type(arg) not in _PLAIN and isinstance(arg, Lent):
                if loans and any(arg.overlaps(earlier) for earlier, _ in loans):
                    raise ValueError(f"kernel {self.function.__name__} was given a generator twice")
                passed[at] = arg.lend()
                loans.append((arg, passed[at]))
        result: R = self.compiled(*passed)
        for owner, lent in loans:
            owner.reclaim(lent)
        return result


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile `function` with Numba. It may call kernels, portable maths and generators."""
    return Kernel(function)
