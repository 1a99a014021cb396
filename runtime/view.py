"""The read-only face of the world, and of anything else that a step is shown."""

import dataclasses
import functools
import traceback
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, NoReturn, TypeVar

import msgspec
import numpy as np

from .arrays import read_only
from .codecs import Borrowed
from .errors import Breach
from .log import Log
from .values import Value

_IMMUTABLE = {type(None), bool, int, float, str, bytes}

F = TypeVar("F", bound=Callable[..., Any])


def query(method: F) -> F:
    """Let a view call `method` on the real record, at full speed. The method vouches that it
    changes no state, and that what it returns is either the caller's own or read-only."""
    vars(method)["is_query"] = True
    return method


def freeze(value: Any, path: str) -> Any:
    """`value` in a form that refuses writes. `path` names it in the refusal."""
    kind = type(value)
    if kind in _IMMUTABLE or issubclass(kind, (Value, Borrowed)):
        return value
    if issubclass(kind, np.ndarray):
        return read_only(value)
    if kind is list:
        return _List(value if _flat(value) else [freeze(item, path) for item in value]).at(path)
    if kind is dict:
        flat = _flat(value.values())
        return _Dict(
            value if flat else {key: freeze(item, path) for key, item in value.items()}
        ).at(path)
    if issubclass(kind, tuple):
        if _flat(value):
            return value
        items = [freeze(item, path) for item in value]
        return kind._make(items) if hasattr(kind, "_make") else tuple(items)
    if kind is Log:
        return _LogView(value, path)
    if issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(value):
        return View(value, path)
    return value


def _flat(values: Any) -> bool:
    return _IMMUTABLE.issuperset(map(type, values))


def _refusal(path: str) -> Breach:
    return Breach(f"it wrote to {path}, which is read-only here; emit an intent, or work on a copy")


def _refuse(self: Any, *args: object, **kwargs: object) -> NoReturn:
    raise _refusal(self._path)


class _Copy(Borrowed):
    """Reads on a copy run at full speed, and making one costs less than hashing the original."""

    __slots__ = ()

    def at(self, path: str) -> Any:
        self._path = path  # type: ignore[misc]
        return self

    def __reduce__(self) -> Any:  # copy.copy and copy.deepcopy give ordinary, writeable copies
        plain = self.copy()  # type: ignore[attr-defined]
        return type(plain), (plain,)


class _List(_Copy, list[Any]):
    __slots__ = ("_path",)
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse


class _Dict(_Copy, dict[Any, Any]):
    __slots__ = ("_path",)
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


class _LogView(Log[Any]):
    __slots__ = ("_path",)
    append = extend = _refuse

    def __init__(self, log: Log[Any], path: str) -> None:
        self.items, self._path = log.items, path


class View(Borrowed):
    """Stands in for a record. Fields are frozen when first read, and methods run against it."""

    __wrapped__: Any
    _path: str

    def __init__(self, target: object, path: str) -> None:
        vars(self).update(__wrapped__=target, _path=path)

    def __getattr__(self, name: str) -> Any:
        read = self.__dict__
        target = read.get("__wrapped__")
        member = getattr(type(target), name, None)
        if isinstance(member, property) and member.fget:
            return member.fget(self._subject(member.fget))
        value = getattr(target, name)
        if type(member) is FunctionType and type(value) is MethodType:
            value = MethodType(member, self._subject(member))
        else:
            value = freeze(value, f"{self._path}.{name}")
        read[name] = value
        return value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, and for `super()` in the record's methods."""
        return type(self.__wrapped__)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise _refusal(self._path if name.startswith("_") else f"{self._path}.{name}")

    __delattr__ = __setattr__

    def _special(self, name: str, *args: Any) -> Any:
        method = getattr(type(self.__wrapped__), name)
        return method(self._subject(method), *args)

    def _subject(self, method: object) -> Any:
        return self.__wrapped__ if hasattr(method, "is_query") else self

    __getitem__ = functools.partialmethod(_special, "__getitem__")
    __setitem__ = functools.partialmethod(_special, "__setitem__")
    __contains__ = functools.partialmethod(_special, "__contains__")
    __iter__ = functools.partialmethod(_special, "__iter__")
    __len__ = functools.partialmethod(_special, "__len__")

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def as_breach(error: Exception, view: object) -> Exception:
    """NumPy and Numba refuse a write to a read-only array without naming it. Name it, if so."""
    text = str(error)
    if not ("read-only" in text if isinstance(error, ValueError) else "readonly array" in text):
        return error
    named = {
        name
        for frame, _ in traceback.walk_tb(error.__traceback__)
        for name in frame.f_code.co_names
    }
    paths = [path for path in _arrays_read(view) if path.rpartition(".")[2] in named]
    return _refusal(" or ".join(paths) or "an array that it was shown").with_traceback(
        error.__traceback__
    )


def _arrays_read(view: object) -> list[str]:
    if not isinstance(view, View):
        return []
    read = vars(view).items()
    own = [f"{view._path}.{name}" for name, value in read if isinstance(value, np.ndarray)]
    return own + [path for _, value in read for path in _arrays_read(value)]
