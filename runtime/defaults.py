"""Laying a config's table over a field's default, so that one key can be set and the rest kept."""

from typing import Any

import msgspec

from ..traces.encoding import unpack
from .codecs import Unfit
from .schema import encoder, fields_of, is_record


class Changes(dict[str, Any]):
    """A table that nobody wrote out: it is only implied by an override, as `b` is by `b.c=1`."""


def default_of(kind: type, name: str) -> object:
    (field,) = [field for field in msgspec.structs.fields(kind) if field.name == name]
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def over(default: object, raw: Any) -> Any:
    """A record keeps the keys that a table leaves out. A dict or list does so under `Changes`."""
    if not isinstance(raw, dict):
        return raw
    if is_record(type(default)):
        record = fields_of(type(default))
        if record.tag and raw.get(record.tag[0], record.tag[1]) != record.tag[1]:
            return dict(raw)  # another member of a union
        stored = unpack(encoder.encode(record.fix(default, [])))
        parts = {name: getattr(default, name) for name in record.fields}
        if isinstance(stored, list):  # a NamedTuple
            stored = dict(zip(parts, stored, strict=True))
    elif isinstance(raw, Changes) and isinstance(default, dict):
        stored = unpack(encoder.encode(default))
        parts = dict(zip(map(str, stored), default.values(), strict=True))
    elif isinstance(raw, Changes) and isinstance(default, list | tuple):
        stored = unpack(encoder.encode(default))
        for key, item in raw.items():
            if not key.isdecimal() or int(key) >= len(stored):
                raise Unfit(f"has {len(stored)} entries, numbered from 0, and no entry {key}")
            stored[int(key)] = over(default[int(key)], item)
        return stored
    else:
        return dict(raw)
    return stored | {key: over(parts.get(key), item) for key, item in raw.items()}
