"""Finding state where a snapshot does not reach: in modules, classes and functions."""

import collections
import contextlib
import itertools
import linecache
import random
import re
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from blake3 import blake3

from .findings import Cause
from .variations import MEANING, Variation

#: A summary of the value of each variable, by its file and its name.
Census = dict[tuple[str, str], object]

_DEPTH = 3
_ITEMS = 50  # from each end of a container. A change further in is missed, and costs only a hint.


def survey(modules: list[ModuleType]) -> Census:
    return {
        (str(module.__file__), name): _summary(value, _DEPTH)
        for module in modules
        for name, value in _variables(vars(module), module.__name__, "")
    }


def changes(before: Census, after: Census) -> list[Cause]:
    return [
        Cause.at(MEANING[Variation.RESTORED], name, file, _line_of(file, name))
        for (file, name), value in after.items()
        if before.get((file, name), ...) != value
    ]


def _variables(namespace: Any, module: str, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in list(namespace.items()):
        if name.startswith("__") or isinstance(value, ModuleType):
            continue
        path = prefix + name
        if isinstance(value, type):
            if value.__module__ == module and value.__qualname__ == path:
                yield from _variables(vars(value), module, f"{path}.")
        elif isinstance(value, FunctionType):
            if value.__module__ == module:
                cells = []
                with contextlib.suppress(ValueError):  # a cell that is still empty
                    cells = [cell.cell_contents for cell in value.__closure__ or ()]
                yield path, [value.__defaults__, value.__kwdefaults__, vars(value), cells]
        else:
            yield path, value


def _summary(value: Any, depth: int) -> object:
    if value is None or isinstance(value, int | float | str | bytes | itertools.count):
        return repr(value)
    if isinstance(value, np.ndarray):
        return blake3(value.flat[:10_000].tobytes()).digest()
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if depth and isinstance(value, dict | list | tuple | set | collections.deque):
        items = list(value.values() if isinstance(value, dict) else value)
        return len(items), [_summary(item, depth - 1) for item in items[:_ITEMS] + items[-_ITEMS:]]
    # The engine and libraries keep caches of their own on their objects, such as kernels.
    if (
        depth
        and not callable(value)
        and not type(value).__module__.startswith(("tickwork", "logging"))
    ):
        return _summary(getattr(value, "__dict__", None), depth)
    return None


def _line_of(file: str, path: str) -> int | None:
    name = re.escape(path.rpartition(".")[2])
    binds = re.compile(rf"\bdef {name}\b|\b{name}(, \w+)*\s*(:[^=]+)?[-+*]?=(?!=)")
    lines = enumerate(linecache.getlines(file), 1)
    return next((number for number, text in lines if binds.search(text)), None)
