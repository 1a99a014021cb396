"""Holding values to their declared types, so that a restored colony is the same colony.

`fix` gives a live value the one form that storing and loading it would give, or refuses it.
`load` builds that form from stored data or from a config. `schema.py` picks a type's codec.
"""

import enum
import operator
import reprlib
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..traces.encoding import array_from_map, is_array
from ..traces.plain import LOG, log_items
from .arrays import Array, read_only
from .log import Log

Owned = list[Any]  # the mutable objects met on the way, which no other owner may hold

INT_MIN, INT_MAX = -(1 << 63), (1 << 63) - 1


class Unfit(Exception):
    """A value does not fit its type. The path to it is filled in as the error unwinds."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        self.why, self.path = why, ""

    def under(self, step: str) -> "Unfit":
        self.path = step + self.path
        return self

    def __str__(self) -> str:
        return f"{self.path.lstrip('.')} {self.why}".lstrip()


class Source(NamedTuple):
    """What loading may need beside the data."""

    blobs: dict[bytes, bytes] = {}
    find: Callable[[str], type] | None = None
    fresh: bool = False  # it comes from a config, and has not been state yet


class Alias(NamedTuple):
    """In `Owned`: a field held a writeable slice of this array."""

    base: object


def show(value: object) -> str:
    return f"{type(value).__name__} {reprlib.repr(value)}" if value is not None else "None"


class Codec:
    name: str  # the type, as messages and snapshots spell it
    types: tuple[type, ...]  # what its values are
    form: object  # what it is stored as, which tells the members of a union apart
    mutable = False
    dtype: type | None = None  # if it makes a numeric column

    def fix(self, value: Any, owned: Owned) -> Any:
        raise NotImplementedError

    def load(self, raw: Any, source: Source) -> Any:
        return self.fix(raw, [])

    def all_fit(self, values: Iterable[Any]) -> bool:
        """True if `fix` would change none of `values`. It may say False when unsure."""
        return False

    def all_flat(self, values: list[Any]) -> bool:
        """As `all_fit`, for mutable values that hold nothing mutable themselves."""
        return False

    def wrong(self, value: object) -> Unfit:
        return Unfit(f"must be {self.name}, not {show(value)}")

    def fix_each(self, values: list[Any], owned: Owned, start: int = 0) -> None:
        if not self.all_fit(values[start:] if start else values):
            for i in range(start, len(values)):
                try:
                    values[i] = self.fix(values[i], owned)
                except Unfit as error:
                    raise error.under(f"[{i}]") from None

    def load_each(self, raws: Sequence[Any], source: Source) -> list[Any]:
        values = list(raws)
        if not self.all_fit(values):
            for i, raw in enumerate(raws):
                try:
                    values[i] = self.load(raw, source)
                except Unfit as error:
                    raise error.under(f"[{i}]") from None
        return values


class Scalar(Codec):
    def __init__(self, kind: type, *like: type, dtype: type | None = None) -> None:
        self.name = "None" if kind is type(None) else kind.__name__
        self.types, self.form, self.dtype = (kind,), kind, dtype
        self._kind, self._like = kind, (kind, *like)

    def fix(self, value: Any, owned: Owned) -> Any:
        kind = self._kind
        if type(value) is not kind:
            if not isinstance(value, self._like) or isinstance(value, bool | enum.Enum):
                raise self.wrong(value)
            try:
                value = kind(value)
            except OverflowError:
                raise Unfit("is too large for a float") from None
        if kind is int:
            if not INT_MIN <= value <= INT_MAX:
                raise Unfit("does not fit in a signed 64-bit integer")
        elif kind is float:
            if value != value:
                raise Unfit("is NaN, whose bits differ between machines")
        elif kind is str and not _encodes(value):
            raise Unfit("holds a lone surrogate, which is not text")
        return value

    def all_fit(self, values: Any) -> bool:
        kind = self._kind
        if not all_are(kind, values):
            return False
        if kind is int:
            return _in_range(values)
        if kind is float:
            whole = sum(values)
            return bool(whole == whole)
        return kind is not str or _encodes("".join(values))


def all_are(kind: type, values: Any) -> bool:
    return operator.countOf(map(type, values), kind) == len(values)


def _fit_together(codec: Codec, containers: Iterable[Iterable[Any]]) -> bool:
    return not codec.mutable and codec.all_fit(list(chain.from_iterable(containers)))


def _in_range(numbers: Any) -> bool:
    try:
        struct.pack(f"{len(numbers)}q", *numbers)  # a third of the cost of min and max
    except struct.error:
        return False
    return True


def _encodes(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


SCALARS: dict[object, Scalar] = {
    type(None): Scalar(type(None)),
    bool: Scalar(bool, np.bool_, dtype=np.bool_),
    int: Scalar(int, np.integer, dtype=np.int64),
    float: Scalar(float, int, np.integer, np.floating, dtype=np.float64),
    str: Scalar(str),
    bytes: Scalar(bytes),
}


class Choice(Codec):
    """A `Literal` or an `Enum`: each stored value stands for one live one."""

    def __init__(self, choices: dict[Any, Any]) -> None:
        self._by_stored = {(type(stored), stored): live for stored, live in choices.items()}
        self.name = " or ".join(map(repr, choices))
        self.types = tuple(dict.fromkeys(map(type, choices.values())))
        form = type(next(iter(choices)))
        self.form = list if form is tuple else form

    def load(self, raw: Any, source: Source) -> Any:
        return self.fix(_tupled(raw), [])

    def fix(self, value: Any, owned: Owned) -> Any:
        stored = (
            value.value if isinstance(value, enum.Enum) and type(value) in self.types else value
        )
        if isinstance(stored, np.generic):
            stored = stored.item()
        try:
            return self._by_stored[type(stored), stored]
        except (KeyError, TypeError):
            raise self.wrong(value) from None


def _tupled(raw: Any) -> Any:
    return tuple(map(_tupled, raw)) if isinstance(raw, list) else raw


class Borrowed:
    """Marks the read-only copies that a view hands out. Stored in a field, they are copied."""

    __slots__ = ()


class ListOf(Codec):
    types, form, mutable = (list,), list, True

    def __init__(self, item: Codec) -> None:
        self.item, self.name = item, f"list[{item.name}]"

    def fix(self, value: Any, owned: Owned) -> Any:
        if type(value) is not list:
            if not isinstance(value, tuple | list):
                raise self.wrong(value)
            value = list(value)
        owned.append(value)
        self.item.fix_each(value, owned)
        return value

    def all_flat(self, values: list[Any]) -> bool:
        return all_are(list, values) and _fit_together(self.item, values)

    def load(self, raw: Any, source: Source) -> Any:
        if not isinstance(raw, list | tuple):
            raise self.wrong(raw)
        return self.item.load_each(raw, source)


class TupleOf(Codec):
    """A tuple of any length with one type, or of fixed length with a type for each place."""

    types, form = (tuple,), list

    def __init__(self, items: list[Codec], fixed: bool) -> None:
        self.items, self.fixed = items, fixed
        self.name = f"tuple[{', '.join(item.name for item in items)}{'' if fixed else ', ...'}]"
        self.mutable = any(item.mutable for item in items)

    def fix(self, value: Any, owned: Owned) -> Any:
        items = self._items(value)
        if not self.fixed:
            self.items[0].fix_each(items, owned)
        else:
            items = self._each(items, lambda codec, item: codec.fix(item, owned))
        same = type(value) is tuple and all(a is b for a, b in zip(items, value, strict=True))
        return value if same else tuple(items)

    def load(self, raw: Any, source: Source) -> Any:
        items = self._items(raw)
        if not self.fixed:
            return tuple(self.items[0].load_each(items, source))
        return tuple(self._each(items, lambda codec, item: codec.load(item, source)))

    def all_fit(self, values: Any) -> bool:
        if set(map(type, values)) != {tuple}:
            return not values
        if not self.fixed:
            return self.items[0].all_fit([item for value in values for item in value])
        return set(map(len, values)) == {len(self.items)} and all(
            codec.all_fit([value[i] for value in values]) for i, codec in enumerate(self.items)
        )

    def _items(self, value: Any) -> list[Any]:
        if not isinstance(value, tuple | list) or (self.fixed and len(value) != len(self.items)):
            raise self.wrong(value)
        return list(value)

    def _each(self, items: list[Any], convert: Callable[[Codec, Any], Any]) -> list[Any]:
        for i, codec in enumerate(self.items):
            try:
                items[i] = convert(codec, items[i])
            except Unfit as error:
                raise error.under(f"[{i}]") from None
        return items


class DictOf(Codec):
    types, form, mutable = (dict,), dict, True

    def __init__(self, key: Codec, value: Codec) -> None:
        self.key, self.value, self.name = key, value, f"dict[{key.name}, {value.name}]"

    def fix(self, value: Any, owned: Owned) -> Any:
        if type(value) is not dict:
            if not isinstance(value, dict) or not isinstance(value, Borrowed):
                raise self.wrong(value)  # a Counter or a defaultdict would come back as a dict
            value = dict(value)
        owned.append(value)
        if not self.key.all_fit(value.keys()):
            items = [(self._key(key), item) for key, item in value.items()]
            value.clear()
            value.update(items)
        if not self.value.all_fit(value.values()):
            for key, item in value.items():
                try:
                    value[key] = self.value.fix(item, owned)
                except Unfit as error:
                    raise error.under(f"[{key!r}]") from None
        return value

    def all_flat(self, values: list[Any]) -> bool:
        return (
            all_are(dict, values)
            and _fit_together(self.key, values)
            and _fit_together(self.value, map(dict.values, values))
        )

    def load(self, raw: Any, source: Source) -> Any:
        if not isinstance(raw, dict):
            raise self.wrong(raw)
        loaded = {}
        for key, item in raw.items():
            numeral = (
                self.key.form is int and isinstance(key, str) and key.removeprefix("-").isdecimal()
            )
            try:  # TOML's keys are all text
                loaded[self._key(int(key) if numeral else key)] = self.value.load(item, source)
            except Unfit as error:
                raise error.under(f"[{key!r}]") from None
        return loaded

    def _key(self, key: Any) -> Any:
        try:
            return self.key.fix(key, [])
        except Unfit as error:
            raise Unfit(f"has a key that {error}") from None


class ArrayOf(Codec):
    """A NumPy array: writeable and its owner's alone or, in an immutable value, read-only."""

    types, form = (np.ndarray,), dict

    def __init__(self, dtype: np.dtype[Any] | None, mutable: bool) -> None:
        self.element, self.mutable = dtype, mutable
        self.name = f"an array of {'numbers' if dtype is None else dtype}"

    def fix(self, value: Any, owned: Owned) -> Any:
        if type(value) is not np.ndarray:
            raise self.wrong(value)
        whole = value.dtype is self.element and self.element.kind != "f"
        array = value if whole else self.cast(value)
        flags = array.flags
        if not (flags.owndata and flags.c_contiguous and flags.writeable == self.mutable):
            if self.mutable and flags.writeable and array.base is not None:
                owned.append(Alias(array.base))
            array = array.copy()
            array.flags.writeable = self.mutable
        if self.mutable:
            owned.append(array)
        return array

    def cast(self, array: Array) -> Array:
        """`array` in the declared dtype, if that loses nothing but a float's precision."""
        have, want = array.dtype, array.dtype if self.element is None else self.element
        if have.kind not in "biuf" or have.itemsize > 8:
            raise Unfit(f"must be {self.name}, not of {have}")
        if have != want:
            cast = (
                array.astype(want)
                if want.kind == "f" or have.kind != "f" or not array.size
                else None
            )
            if cast is None or (want.kind != "f" and not np.array_equal(cast, array)):
                raise Unfit(f"must be {self.name}, not of {have}")
            array = cast
        if want.kind == "f" and array.size and (least := array.min()) != least:
            where = np.argwhere(np.isnan(array))[0].tolist()
            raise Unfit("is NaN, whose bits differ between machines").under(str(where or ""))
        return array

    def load(self, raw: Any, source: Source) -> Any:
        try:
            array = array_from_map(raw) if is_array(raw) else np.array(raw)
        except (ValueError, OverflowError):
            raise self.wrong(raw) from None
        if array.dtype.kind not in "biuf":
            raise self.wrong(raw)
        return self.fix(read_only(array), [])


class LogOf(Codec):
    types, form, mutable = (Log,), dict, True

    def __init__(self, item: Codec) -> None:
        self.item, self.name = item, f"Log[{item.name}]"

    def fix(self, value: Any, owned: Owned) -> Any:
        if type(value) is not Log:
            raise self.wrong(value)
        owned.append(value)
        self.item.fix_each(value.items, owned, value.checked)
        value.checked = len(value)
        return value

    def all_flat(self, values: list[Any]) -> bool:
        if not all_are(Log, values):
            return False
        grown = [log.items for log in values if log.items.checked < len(log.items)]
        if not _fit_together(self.item, [items[items.checked :] for items in grown]):
            return False
        for items in grown:
            items.checked = len(items)
        return True

    def load(self, raw: Any, source: Source) -> Any:
        items = log_items(raw, source.blobs) if isinstance(raw, dict) and LOG in raw else raw
        log: Log[Any] = Log(ListOf(self.item).load(items, source))
        log.checked = len(log)
        return log
