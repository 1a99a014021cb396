"""From a declared type to its codec, for records and unions as well as what `codecs.py` covers."""

import dataclasses
import enum
import functools
import inspect
import keyword
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from ..traces.encoding import array_to_map, unpack
from ..traces.plain import TAG
from . import codecs
from .codecs import SCALARS, Borrowed, Codec, Owned, Source, Unfit
from .errors import ModelError, nearest
from .log import Log
from .values import Reply, Value

_STORABLE = (
    "a field holds bool, int, float, str, bytes, None, an Enum or Literal, a NumPy array, a "
    "struct, dataclass or NamedTuple, or a list, tuple, dict, Log or union of those"
)


def to_stored(value: object) -> object:
    """MessagePack's hook for the two kinds of field that it does not know."""
    if isinstance(value, np.ndarray):
        return array_to_map(value)
    if isinstance(value, Log):
        return value.to_map()
    raise TypeError(f"cannot store {codecs.show(value)}")


encoder = msgspec.msgpack.Encoder(enc_hook=to_stored)


class Fields(Codec):
    """A struct, a dataclass or a NamedTuple."""

    def __init__(self, cls: type, frozen: bool) -> None:
        self.cls, self.name, self.types = cls, cls.__name__, (cls,)
        config = getattr(cls, "__struct_config__", None)
        if config and (
            config.array_like
            or config.omit_defaults
            or cls.__struct_encode_fields__ != cls.__struct_fields__  # type: ignore[attr-defined]
        ):
            raise ModelError(
                f"{self.name} cannot be stored: it is array_like, omits defaults or renames fields"
            )
        self.tag = (config.tag_field, config.tag) if config and config.tag is not None else None
        self.form = list if issubclass(cls, tuple) else self.tag or dict
        self.frozen, self.mutable = frozen, not frozen
        self.fields: dict[str, Codec] = {}
        self.required: list[str] = []
        # A space gathers changes outside its fields, and writes them in when this is called.
        self.flush = getattr(cls, "__flush__", None)

    @functools.cached_property
    def arrays(self) -> dict[str, codecs.ArrayOf]:
        return {name: c for name, c in self.fields.items() if isinstance(c, codecs.ArrayOf)}

    @functools.cached_property
    def holds_mutables(self) -> bool:
        return any(codec.mutable for codec in self.fields.values())

    def describe(self, seen: tuple["Fields", ...] = ()) -> str:
        """Its fields and their types, all the way down."""
        own = ", ".join(f"{name}: {codec.name}" for name, codec in self.fields.items())
        inner = [c for c in inner_records(self) if c is not self and c not in seen]
        return own + "".join(f"; {c.name}({c.describe((*seen, self, *inner))})" for c in inner)

    def fix(self, value: Any, owned: Owned) -> Any:
        if type(value) is not self.cls:
            if isinstance(value, Borrowed) and isinstance(value.__wrapped__, self.cls):  # type: ignore[attr-defined]
                return self.copy(value.__wrapped__)  # type: ignore[attr-defined]
            raise self.wrong(value)
        if self.flush:
            self.flush(value)
        changed = {}
        for name, codec in self.fields.items():
            old = getattr(value, name)
            try:
                new = codec.fix(old, owned)
            except Unfit as error:
                raise error.under(f".{name}") from None
            if new is not old:
                changed[name] = new
        if not self.frozen:
            owned.append(value)
            for name, new in changed.items():
                setattr(value, name, new)
        elif changed:
            return self.cls(**{name: getattr(value, name) for name in self.fields} | changed)
        return value

    def all_fit(self, values: Any) -> bool:
        if self.mutable or set(map(type, values)) != {self.cls}:
            return not values
        return all(c.all_fit(column(values, name)) for name, c in self.fields.items())

    def load(self, raw: Any, source: Source) -> Any:
        if isinstance(raw, self.cls):
            return self.copy(raw)
        if self.form is list and isinstance(raw, list | tuple) and len(raw) == len(self.fields):
            raw = dict(zip(self.fields, raw, strict=True))
        if not isinstance(raw, dict):
            raise self.wrong(raw)
        loaded = self.load_some(raw, source)
        for name in self.required:
            if name not in loaded:
                raise Unfit(f"is missing, and {self.name} has no default for it").under(f".{name}")
        try:
            value = self.cls(**loaded)
        except ValueError as error:  # from its `__post_init__`
            raise Unfit(f"is not a valid {self.name}: {error}") from None
        if not (source.fresh or self.frozen) and hasattr(value, "__post_init__"):
            for name, item in loaded.items():  # what was stored is already past it
                setattr(value, name, item)
        return value

    def load_some(self, raw: dict[str, Any], source: Source) -> dict[str, Any]:
        loaded = {}
        for name, item in raw.items():
            if (name, item) == self.tag if isinstance(item, str | int) else False:
                continue
            try:
                if name not in self.fields:
                    raise Unfit(f"is not a field of {self.name}; {nearest(str(name), self.fields)}")
                loaded[name] = self.fields[name].load(item, source)
            except Unfit as error:
                raise error.under(f".{name}") from None
        return loaded

    def copy(self, value: Any) -> Any:
        """A value that shares nothing with the original."""
        data, blobs = pack_with_blobs(self.fix(value, []))
        return self.load(unpack(data), Source(blobs))


def pack_with_blobs(value: object) -> tuple[bytes, dict[bytes, bytes]]:
    blobs: dict[bytes, bytes] = {}

    def hook(item: object) -> object:
        stored = to_stored(item)
        if isinstance(item, Log):
            blobs.update(item.blobs)
        return stored

    return msgspec.msgpack.encode(value, enc_hook=hook), blobs


def column(records: Sequence[Any], field: str) -> list[Any]:
    return _reader(field)(records)


@functools.cache
def _reader(field: str) -> Callable[[Sequence[Any]], list[Any]]:
    """The interpreter specialises a plain attribute read, to twice the speed of `attrgetter`."""
    if not field.isidentifier() or keyword.iskeyword(field):
        raise AttributeError(f"{field!r} is not the name of a field")
    return eval(f"lambda records: [record.{field} for record in records]")  # type: ignore[no-any-return]


class OneOf(Codec):
    """A union whose members can be told apart once stored."""

    def __init__(self, items: list[Codec]) -> None:
        self.items, self.name = items, " | ".join(item.name for item in items)
        self.types = tuple(kind for item in items for kind in item.types)
        self.form, self.mutable = None, any(item.mutable for item in items)
        self._by_type = {kind: item for item in items for kind in item.types}
        self._by_form = {item.form: item for item in items}
        if len(self._by_form) < len(items):
            raise TypeError(
                f"the members of {self.name} would be stored alike; derive them from Value"
            )

    def fix(self, value: Any, owned: Owned) -> Any:
        if codec := self._by_type.get(type(value)):
            return codec.fix(value, owned)
        return self._first(value, lambda codec: codec.fix(value, owned))

    def load(self, raw: Any, source: Source) -> Any:
        forms = [
            f
            for f in self._by_form
            if isinstance(f, tuple) and isinstance(raw, dict) and raw.get(f[0]) == f[1]
        ]
        if codec := self._by_form.get(forms[0] if forms else type(raw)):
            return codec.load(raw, source)
        return self._first(raw, lambda codec: codec.load(raw, source))

    def all_fit(self, values: Any) -> bool:
        return all(
            kind in self._by_type
            and self._by_type[kind].all_fit([v for v in values if type(v) is kind])
            for kind in set(map(type, values))
        )

    def _first(self, value: Any, convert: Callable[[Codec], Any]) -> Any:
        for codec in sorted(self.items, key=lambda codec: codec.form is float):
            try:
                return convert(codec)
            except Unfit:
                continue
        raise self.wrong(value)


class Plain(Codec):
    """A value with no declared type, such as a handler's result. Its classes go to `owned`."""

    name, types, form = "None, a number, text, bytes, a Value or a tuple of those", (), None

    def fix(self, value: Any, owned: Owned) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in SCALARS:
            return SCALARS[type(value)].fix(value, owned)
        if type(value) is tuple:
            return tuple(self.fix(item, owned) for item in value)
        if isinstance(value, Value):
            owned.append(type(value))
            return fields_of(type(value)).fix(value, owned)
        raise self.wrong(value)

    def all_fit(self, values: Any) -> bool:
        return _ANY_SCALAR.all_fit(values)

    def load(self, raw: Any, source: Source) -> Any:
        if isinstance(raw, list):
            return tuple(self.load(item, source) for item in raw)
        if isinstance(raw, dict) and TAG in raw and source.find:
            return fields_of(source.find(raw[TAG])).load(raw, source)
        return self.fix(raw, [])


_ANY_SCALAR = OneOf(list(SCALARS.values()))
PLAIN = Plain()


def fields_of(cls: type) -> Fields:
    """The codec of an agent, a world or a value. It is kept on the class, and freed with it."""
    found: Fields | None = cls.__dict__.get("__codec__")
    if found is None:
        found = _record(cls, False, {})
        cls.__codec__ = found  # type: ignore[attr-defined]
    return found


def codec_for(hint: Any, immutable: bool = False, making: dict[Any, Fields] | None = None) -> Codec:
    """Raises TypeError if values of the type cannot be stored faithfully."""
    making = {} if making is None else making
    origin, args = typing.get_origin(hint), typing.get_args(hint)

    def inner(hint: Any, immutable: bool = immutable) -> Codec:
        return codec_for(hint, immutable, making)

    if hint is None or hint in SCALARS:
        return SCALARS[type(None) if hint is None else hint]
    if hint is np.ndarray or origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        scalar = (typing.get_args(args[-1]) or args[-1:])[0] if args else Any
        return codecs.ArrayOf(None if scalar is Any else np.dtype(scalar), not immutable)
    if (
        alias := getattr(hint, "__value__", None) or getattr(hint, "__supertype__", None)
    ) is not None:
        return inner(alias)
    if origin in (typing.Union, types.UnionType):
        return OneOf([inner(arg) for arg in args])
    if origin is typing.Literal:
        return codecs.Choice({getattr(arg, "value", arg): arg for arg in args})
    if origin is tuple:
        fixed = args[-1:] != (...,)
        return codecs.TupleOf([inner(arg) for arg in (args if fixed else args[:1])], fixed)
    if origin in (list, dict, Log) and immutable:
        raise TypeError("it belongs to an immutable value, so use a tuple")
    if origin is list:
        return codecs.ListOf(inner(args[0]))
    if origin is Log:
        return codecs.LogOf(inner(args[0], True))
    if origin is dict:
        key = inner(args[0], True)
        if isinstance(key, codecs.ArrayOf) or _records_in(key):
            raise TypeError("a dict's keys are numbers, text, enums or tuples of those")
        return codecs.DictOf(key, inner(args[1]))
    if (origin or hint) in (set, frozenset):
        raise TypeError("a set has no fixed order; use a list, or a dict with None for values")
    if hint in (list, dict, tuple, Log):
        raise TypeError(
            f"say what it holds, as in {hint.__name__}[{'str, int' if hint is dict else 'int'}]"
        )
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return codecs.Choice({member.value: member for member in hint})
    if isinstance(hint, type) and is_record(hint):
        return _record(hint, immutable, making)
    raise TypeError(f"{getattr(hint, '__name__', hint)} cannot be stored: {_STORABLE}")


def is_record(cls: type) -> bool:
    return (
        issubclass(cls, msgspec.Struct) or dataclasses.is_dataclass(cls) or hasattr(cls, "_fields")
    )


def _record(cls: Any, immutable: bool, making: dict[Any, Fields]) -> Fields:
    immutable = immutable or issubclass(cls, Value)
    if (cls, immutable) in making:  # a type that contains itself
        return making[cls, immutable]
    try:
        hints = typing.get_type_hints(cls)
    except NameError as error:
        raise ModelError(f"the types of {cls.__name__}'s fields cannot be read: {error}") from error
    if issubclass(cls, msgspec.Struct):
        frozen = cls.__struct_config__.frozen
        required = {field.name: field.required for field in msgspec.structs.fields(cls)}
    elif dataclasses.is_dataclass(cls):
        frozen, name = cls.__dataclass_params__.frozen, cls.__name__  # type: ignore[union-attr]
        if late := [f.name for f in dataclasses.fields(cls) if not f.init]:
            raise ModelError(f"field {late[0]} of {name} has init=False, so could not be restored")
        required = {f.name: f.default is f.default_factory for f in dataclasses.fields(cls)}
    else:
        frozen, required = True, {name: name not in cls._field_defaults for name in cls._fields}
    if immutable and not frozen:
        raise TypeError(f"it belongs to an immutable value, so {cls.__name__} must be frozen")
    record = making[cls, immutable] = Fields(cls, frozen)
    for name in required:
        if issubclass(cls, msgspec.Struct) and not inspect.ismemberdescriptor(getattr(cls, name)):
            raise ModelError(
                f"{cls.__name__}.{name} hides an inherited field; declare it with its type"
            )
        try:
            untyped = cls is Reply and name == "result"
            record.fields[name] = (
                PLAIN if untyped else codec_for(hints.get(name, Any), immutable, making)
            )
        except TypeError as error:
            raise ModelError(f"field {name} of {cls.__name__}: {error}") from None
    record.required = [name for name, needed in required.items() if needed]
    record.mutable = not frozen or record.holds_mutables
    return record


def inner_records(record: Fields) -> list[Fields]:
    return list(dict.fromkeys(r for codec in record.fields.values() for r in _records_in(codec)))


def _records_in(codec: Codec) -> list[Fields]:
    if isinstance(codec, Fields):
        return [codec]
    parts = [getattr(codec, name, None) for name in ("item", "value")] + getattr(codec, "items", [])
    return [record for part in parts if part for record in _records_in(part)]
