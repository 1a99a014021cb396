"""Laying a config's table over a field's default, so that one key can be set and the rest kept."""

from typing import Any

import msgspec

from ..traces.encoding import unpack
from .schema import encoder, fields_of, is_record


class Changes(dict[str, Any]):
    """A table that nobody wrote out: it is only implied by an override, as `b` is by `b.c=1`."""


def default_of(kind: type, name: str) -> object:
    (field,) = [field for field in msgspec.structs.fields(kind) if field.name == name]
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def over(default: object, raw: Any) -> Any:
    """A record keeps the keys that a table leaves out. A dict does so only under `Changes`."""
    if isinstance(default, dict) and isinstance(raw, Changes):
        stored = unpack(encoder.encode(default))
        parts = {str(key): item for key, item in default.items()}
    elif isinstance(raw, dict) and is_record(type(default)):
        record = fields_of(type(default))
        if record.tag and raw.get(record.tag[0], record.tag[1]) != record.tag[1]:
            return raw  # another member of a union
        stored = unpack(encoder.encode(record.fix(default, [])))
        parts = {name: getattr(default, name) for name in record.fields}
        if isinstance(stored, list):  # a NamedTuple
            stored = dict(zip(parts, stored, strict=True))
    else:
        return raw
    return stored | {key: over(parts.get(key), item) for key, item in raw.items()}
