"""Stops a tick that reads the clock, a global or unseeded generator, or the system's entropy.

Replacing `time.time` would leave the replacement in every module imported meanwhile, and a profile
hook would halve the speed. So while a tick runs, each watched module takes on a subclass that hands
a trap to the model's code and the real thing to everyone else. Names that the model's files bound
beforehand are swapped for as long. `tickwork check` looks further, at more cost.
"""

import contextlib
import datetime
import functools
import os
import random
import site
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy.random

from .errors import Breach


class Rule(NamedTuple):
    cause: str
    remedy: str
    #: Libraries time themselves harmlessly, but what they draw is meant to be used.
    through_libraries: bool = True


CLOCK = Rule("the clock", "use ctx.tick, or read the clock in a function marked @effect", False)
GENERATOR = Rule("a global generator", "draw from ctx.rng")
UNSEEDED = Rule("an unseeded generator", "draw from ctx.rng", False)
ENTROPY = Rule("the system's entropy", "draw from ctx.rng, or use ctx.id for a name")

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
#: These read the clock unless they are given a time, as the argument in this place.
CALENDAR = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
#: Calls that are harmless if they are given the argument in this place, or by name.
_UNLESS_GIVEN = {f"time.{name}": at for name, at in CALENDAR.items()} | {
    "numpy.random.default_rng": 0
}
_NOW = ("now", "utcnow", "today")


def _draws(module: ModuleType, generator: object) -> list[str]:
    return [n for n, v in vars(module).items() if getattr(v, "__self__", None) is generator]


_WATCHED: list[tuple[Any, Rule, list[str]]] = [
    (time, CLOCK, [*_TIMERS, *(f"{name}_ns" for name in _TIMERS), *CALENDAR]),
    (datetime, CLOCK, ["datetime"]),
    (random, GENERATOR, _draws(random, random._inst)),
    (random._inst, GENERATOR, ["random", "getrandbits"]),  # under `choice`, whoever bound it
    (numpy.random, GENERATOR, [*_draws(numpy.random, numpy.random.mtrand._rand), "seed", "sample"]),
    (numpy.random, UNSEEDED, ["default_rng"]),
    (os, ENTROPY, ["urandom"]),
]

_PACKAGE = __name__.partition(".")[0]
ENGINE = (f"{_PACKAGE}.runtime.", f"{_PACKAGE}.traces.", f"{_PACKAGE}.app.")
#: Nothing that happens beneath these reaches an outcome.
BYSTANDERS = frozenset({"importlib", "logging", "structlog", "loguru", "numba", "llvmlite", "bdb"})
_INSTALLED = (
    "<frozen",
    os.path.dirname(os.__file__) + os.sep,  # noqa: PTH120
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def refuse(rule: Rule, call: str, frame: FrameType) -> None:
    raise Breach(f"it used {rule.cause} ({call}), which a replay could not repeat; {rule.remedy}")


OnBreach = Callable[[Rule, str, FrameType], None]


class _Thread(threading.local):
    guard: "Guard | None" = None
    on_breach: OnBreach = staticmethod(refuse)


_thread = _Thread()


@contextlib.contextmanager
def noting(on_breach: OnBreach) -> Iterator[None]:
    """In this thread, report breaches and let them through, to see where they lead."""
    before, _thread.on_breach = _thread.on_breach, on_breach
    try:
        yield
    finally:
        _thread.on_breach = before


class Guard:
    """A context for one tick at a time. Other threads pass through it untouched."""

    _lock = threading.Lock()
    _ticking = 0  # in all threads
    _swapped: list[tuple[dict[str, Any], str, Any, Any]] = []

    def __init__(self, modules: Iterable[str]) -> None:
        """`modules` names those that define the model's kinds."""
        names = list(modules)
        self._packages = {name.partition(".")[0] for name in names}
        self._bound = [
            (namespace, name, *TRAPS[id(value)])
            for namespace in self._reach(names)
            for name, value in list(namespace.items())
            if id(value) in TRAPS
        ]

    def __enter__(self) -> None:
        self._outer, _thread.guard = _thread.guard, self
        with Guard._lock:
            Guard._ticking += 1
            for owner, _, watched in _CLASSES:
                owner.__class__ = watched
            for binding in self._bound:
                namespace, name, real, trap = binding
                if namespace.get(name) is real:
                    namespace[name] = trap
                    Guard._swapped.append(binding)

    def __exit__(self, *error: object) -> None:
        _thread.guard = self._outer
        with Guard._lock:
            Guard._ticking -= 1
            if not Guard._ticking:
                for owner, plain, _ in _CLASSES:
                    owner.__class__ = plain
                while Guard._swapped:
                    namespace, name, real, trap = Guard._swapped.pop()
                    if namespace.get(name) is trap:
                        namespace[name] = real

    def owns(self, namespace: dict[str, Any]) -> bool:
        """Whether a module is the model's own, and neither the engine nor a library."""
        name, file = str(namespace.get("__name__")), namespace.get("__file__")
        package = name.partition(".")[0]
        if package == _PACKAGE:
            return not name.startswith(ENGINE)
        if package in self._packages:
            return True
        return isinstance(file, str) and not file.startswith(_INSTALLED)

    def culprit(self, rule: Rule, caller: FrameType) -> FrameType | None:
        """The frame of the model that is behind a call from `caller`, if one is."""
        found = None
        for frame in outwards(caller):
            name = str(frame.f_globals.get("__name__"))
            if name.startswith(ENGINE):
                break
            if name.partition(".")[0] in BYSTANDERS:
                return None
            if found is None and self.owns(frame.f_globals):
                found = frame
        return found if found is caller or rule.through_libraries else None

    def _reach(self, names: list[str]) -> list[dict[str, Any]]:
        found = {}
        for name in names:
            namespace = getattr(sys.modules.get(name), "__dict__", {})
            # Bundled kinds are held to the same rules by the linter.
            if name not in found and name.partition(".")[0] != _PACKAGE and self.owns(namespace):
                found[name] = namespace
                for value in list(namespace.values()):
                    if issubclass(type(value), ModuleType):
                        names.append(value.__name__)
                    elif issubclass(type(value), type | FunctionType):
                        names.append(str(value.__module__))
        return list(found.values())


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


class _Trap:
    """Stands in for a function. Kept past its tick, it is as good as the real one."""

    def __init__(self, real: Any, rule: Rule, call: str) -> None:
        self.__wrapped__, self.rule, self.call = real, rule, call
        self._given_at = _UNLESS_GIVEN.get(call)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        at = self._given_at
        given = at is not None and any(arg is not None for arg in (*args, *kwargs.values())[at:])
        guard = None if given else _thread.guard
        if guard and (frame := guard.culprit(self.rule, sys._getframe(1))):
            _thread.on_breach(self.rule, self.call, frame)
        return self.__wrapped__(*args, **kwargs)


class _ClassTrap(type):
    """Stands in for `datetime`, whose own methods cannot be replaced."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.__mro__[1](*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__mro__[1])

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, cls.__mro__[1])


class _Attribute:
    def __init__(self, name: str, rule: Rule, real: Any, trap: Any) -> None:
        self.name, self.rule, self.real, self.trap = name, rule, real, trap

    def __get__(self, owner: object, cls: type) -> Any:
        value, guard = vars(owner).get(self.name, self.real), _thread.guard
        if guard is None or value is not self.real:
            return value
        caller = sys._getframe(1)
        if isinstance(value, type) and not any(n in caller.f_code.co_names for n in _NOW):
            return value
        return self.trap if guard.culprit(self.rule, caller) else value

    def __set__(self, owner: object, value: object) -> None:
        vars(owner)[self.name] = value

    def __delete__(self, owner: object) -> None:
        del vars(owner)[self.name]


def _attribute(owner: object, rule: Rule, name: str) -> _Attribute:
    real = getattr(owner, name)
    if isinstance(real, type):
        methods = {now: _Trap(getattr(real, now), rule, f"{name}.{now}") for now in _NOW}
        return _Attribute(name, rule, real, _ClassTrap(name, (real,), methods))
    call = f"{getattr(owner, '__name__', 'random')}.{name}"
    return _Attribute(name, rule, real, functools.update_wrapper(_Trap(real, rule, call), real))


#: The real thing and its trap, by the real thing's address.
TRAPS: dict[int, tuple[Any, Any]] = {}
_attributes: dict[Any, dict[str, _Attribute]] = {}
for _owner, _rule, _names in _WATCHED:
    _found = {name: _attribute(_owner, _rule, name) for name in _names if hasattr(_owner, name)}
    TRAPS |= {id(each.real): (each.real, each.trap) for each in _found.values()}
    _attributes.setdefault(_owner, {}).update(_found)
#: Each watched object, with its class outside a tick and inside one.
_CLASSES = [
    (owner, type(owner), type(type(owner).__name__, (type(owner),), {"__slots__": (), **found}))
    for owner, found in _attributes.items()
]
