"""A child's hooks: they note each unsafe call of the model, and change what it gives.

A call that changes no outcome, such as `id` for a private table or a sum over a set of integers,
is then no false alarm, and one that happens to agree on this machine is still found.
"""

import collections
import datetime
import functools
import itertools
import os
import random
import secrets
import sys
import uuid
from collections.abc import Callable
from types import BuiltinMethodType, FrameType, MethodType
from typing import Any

import numpy as np

from ...runtime import guard
from ...runtime.guard import CLOCK, ENTROPY, UNSEEDED, Rule
from . import nudge, rewrite
from .findings import Cause

MATHS = Rule("platform maths", "use tickwork.maths, and x * x for a square")
SUM = Rule("platform maths", "use tickwork.maths.total")
SET_ORDER = Rule("set order", "walk sorted(...) of it, or use a dict with None for values")
TIES = Rule("an unstable sort with ties", 'pass kind="stable"')
HASH = Rule("Python's hash", "use tickwork.stable_hash")
ADDRESS = Rule("an address in memory", "use ctx.id, or a counter in a field")
PROCESS = Rule("the process's own identity", "pass it in as a setting, or read it in an @effect")

#: Years, days, hours, minutes and seconds, so that a clock of any coarseness moves.
CLOCK_SHIFT = datetime.timedelta(days=400, seconds=13 * 3600 + 17 * 60 + 31)
#: Past this many in a tick the results are true again, so that an iteration can converge.
MAX_NUDGES = 20_000

_GENERATORS = (
    *(random.Random, np.random.default_rng, np.random.RandomState, np.random.SeedSequence),
    *(np.random.MT19937, np.random.PCG64, np.random.Philox, np.random.SFC64),
)
_ENTROPY = (uuid.uuid1, uuid.uuid4, secrets.token_bytes, secrets.token_hex, secrets.token_urlsafe)
_WALKERS = (
    *(list, tuple, dict, iter, enumerate, zip, map, filter, min, max, sorted, functools.reduce),
    *(collections.deque, collections.Counter, np.fromiter),
    *(tool for name, tool in vars(itertools).items() if not name.startswith("_")),
)
_SUMS = (np.sum, np.mean, np.average, np.std, np.var, np.prod, np.nansum, np.nanmean)

Handler = Callable[..., Any]


class _Stand:
    """Stands in for a function, and calls a handler with it."""

    def __init__(self, handler: Handler, real: Any) -> None:
        self._handler, self.__wrapped__ = handler, real

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._handler(self.__wrapped__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


class Watch:
    def __init__(self, owns: Callable[[dict[str, Any]], bool], perturb: bool) -> None:
        """Without `perturb`, it changes only the order of sets, to the opposite of that with it."""
        self._owns, self._perturb = owns, perturb
        self.uses: dict[object, Cause] = {}
        self.breaches: list[Cause] = []
        self.begin(None)
        tables: list[tuple[Handler, Any]] = [(self._walker, _WALKERS)]
        self._methods: dict[str, Handler] = dict.fromkeys(
            ("join", "extend", "fromkeys", "from_iterable"), self._walker
        ) | {"pop": self._pop}
        if perturb:
            tables += [
                (self._maths, nudge.PLATFORM),
                (self._sum, [sum]),
                (self._array_sum, _SUMS),
                (self._argsort, [np.argsort]),
                (self._identity, [hash, id, os.getpid]),
                (self._generator, _GENERATORS),
                (self._entropy, _ENTROPY),
                (self._clock, [real for real, trap in guard.TRAPS.values() if _is_clock(trap)]),
                (self._clock, [np.datetime64]),
            ]
            self._methods |= {total.__name__: self._array_sum for total in _SUMS}
            self._methods |= {"dot": self._maths, "argsort": self._argsort}
            self._methods |= dict.fromkeys(("now", "utcnow", "today"), self._clock)
            self._callbacks = nudge.reach_kernels(self._nudge)
        self._stands = {id(f): _Stand(handler, f) for handler, table in tables for f in table}
        rewrite.install(owns, self._called, self._passed, self._walked)

    def begin(self, tick: int | None) -> None:
        self._tick, self._nudges = tick, 0

    # The hooks

    def _called(self, callee: Any) -> Any:
        kind = type(callee)
        if self._tick is not None and kind is not type and id(callee) in guard.TRAPS:
            return guard.TRAPS[id(callee)][1]  # kept where the guard does not look
        if stand := self._stands.get(id(callee)):
            return stand
        if kind is BuiltinMethodType:
            handler = self._methods.get(callee.__name__)
            return _Stand(handler, callee) if handler else callee
        if self._perturb:
            if kind is np.ufunc and not hasattr(np, callee.__name__):  # SciPy's, for instance
                return _Stand(self._maths, callee)
            if kind is MethodType and isinstance(callee.__self__, random.SystemRandom):
                return _Stand(self._entropy, callee)
        return rewrite.for_compiler(callee)

    def _passed(self, value: Any) -> Any:
        """As in `key=id` or `map(math.exp, xs)`."""
        stand = self._stands.get(id(value))
        return value if stand is None or isinstance(value, type) else stand

    def _walked(self, value: Any) -> Any:
        if type(value) not in (set, frozenset) or len(value) < 2:
            return value
        self._note(SET_ORDER, "")
        return sorted(value, key=repr, reverse=self._perturb)

    # The handlers

    def _walker(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        picks = real is min or real is max
        if (picks and len(args) > 1) or ((picks or real is sorted) and "key" not in kwargs):
            return real(*args, **kwargs)
        return real(*map(self._walked, args), **kwargs)

    def _pop(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(real.__self__) is not set or not real.__self__:
            return real(*args, **kwargs)
        first = next(iter(self._walked(real.__self__)))
        real.__self__.remove(first)
        return first

    def _maths(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        if real in nudge.POWERS and len(args) > 1 and nudge.is_plain_power(*args):
            return result
        return self._nudge(nudge.PLATFORM.get(real, real.__name__), result)

    def _nudge(self, call: str, result: Any) -> Any:
        if self._nudges < MAX_NUDGES and nudge.is_float(result):
            where = nudge.rounded(result)
            if where.any() and self._note(MATHS, call):
                self._nudges += 1
                return nudge.nudged(result, where)
        return result

    def _sum(self, real: Any, terms: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Python 3.12 began to add floats with compensation."""
        terms = list(terms)
        result = real(terms, *args, **kwargs)
        if type(result) is float and len(terms) > 2 and nudge.rounded(np.array(terms, float)).any():
            self._note(SUM, "sum of floats")
            return nudge.nudged(result, True)
        return result

    def _array_sum(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Its order follows the layout in memory, which a restore changes. So it is only noted."""
        terms = getattr(real, "__self__", args[0] if args else None)
        if nudge.is_float(terms) and nudge.rounded(terms).any():
            self._note(SUM, f"numpy's {real.__name__} of floats")
        return real(*args, **kwargs)

    def _argsort(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        order = real(*args, **kwargs)
        options = [*args, *kwargs.values()]
        if kwargs.get("stable") or any(
            isinstance(option, str) and option in ("stable", "mergesort") for option in options
        ):
            return order
        keys = np.asarray(getattr(real, "__self__", None) if real is not np.argsort else options[0])
        if keys.ndim != 1 or len(np.unique(keys)) == len(keys):
            return order
        self._note(TIES, "argsort")
        return order[::-1][keys[order[::-1]].argsort(kind="stable")]

    def _identity(self, real: Any, /, *args: Any) -> int:
        """The complement keeps equal things equal, and turns round every order and every bit."""
        result: int = real(*args)
        frame = self._model_frame()
        if frame is None or frame.f_code.co_name == "__hash__":
            return result
        self._note({hash: HASH, id: ADDRESS}.get(real, PROCESS), f"{real.__name__}()")
        return ~result

    def _generator(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        if all(seed is None for seed in (*args, *kwargs.values())):
            self._note(UNSEEDED, f"{real.__name__}()")  # no breach: its method may yet seed it
        return real(*args, **kwargs)

    def _entropy(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._note(ENTROPY, real.__qualname__, breach=True)
        return real(*args, **kwargs)

    def _clock(self, real: Any, /, *args: Any, **kwargs: Any) -> Any:
        result, name = real(*args, **kwargs), real.__name__
        if real is np.datetime64:
            if not (args and isinstance(args[0], str) and args[0] in ("now", "today")):
                return result
        elif len(args) > guard.CALENDAR.get(name, len(args)):
            return result
        self._note(CLOCK, real.__qualname__, breach=True)
        if isinstance(result, datetime.date):
            return result + CLOCK_SHIFT
        if isinstance(result, int | float):
            return result + int(CLOCK_SHIFT.total_seconds()) * (10**9 if "_ns" in name else 1)
        return result

    def _note(self, rule: Rule, call: str, breach: bool = False) -> bool:
        """Whether the model is behind the call."""
        frame = self._model_frame()
        if frame is None:
            return False
        site = frame.f_code.co_filename, frame.f_lineno, rule, call
        if site not in self.uses or self.uses[site].tick != self._tick:
            self.uses[site] = Cause.in_frame(rule, call, frame, self._tick)
            if breach and self._tick is not None and not _under_a_bystander(frame):
                self.breaches.append(self.uses[site])
        return True

    def _model_frame(self) -> FrameType | None:
        frames = guard.outwards(sys._getframe(1))
        return next((frame for frame in frames if self._owns(frame.f_globals)), None)


def _is_clock(trap: Any) -> bool:
    return getattr(trap, "rule", None) is CLOCK


def _under_a_bystander(frame: FrameType) -> bool:
    names = (str(outer.f_globals.get("__name__")) for outer in guard.outwards(frame))
    return any(name.partition(".")[0] in guard.BYSTANDERS for name in names)
