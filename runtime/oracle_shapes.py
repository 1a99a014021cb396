"""Typed replies: a type as the JSON Schema that a server is sent, and a reply held to that type."""

import functools
import re
from typing import Any

import msgspec

from ..traces.plain import TAG
from .errors import Breach, EffectFailed

MALFORMED = "malformed"

# The schema is part of a recorded request, so it must not move with msgspec's version:
# only these keywords pass, in this order.
_KEYWORDS = (
    *("$ref", "description", "type", "enum", "anyOf", "properties", "additionalProperties"),
    *("prefixItems", "items", "minItems", "maxItems", "minLength", "maxLength", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class Shape:
    def __init__(self, kind: Any) -> None:
        try:
            # Servers want an object at the top, so anything else is asked for as its one field.
            self._wrapped = not _is_record(msgspec.json.schema(kind))
            whole = msgspec.defstruct("Answer", [("value", kind)]) if self._wrapped else kind
            self._decode = msgspec.json.Decoder(whole).decode
            raw = msgspec.json.schema(whole)
        except TypeError as error:
            raise Breach(f"a model cannot be asked for {kind!r}: {error}") from None
        text = msgspec.json.encode(raw)
        parts = {n: _tidy(part, b'"discriminator"' in text) for n, part in raw["$defs"].items()}
        top = raw["$ref"].rpartition("/")[2]
        self.schema = parts[top]
        if text.count(f'"{raw["$ref"]}"'.encode()) == 1:  # else the type contains itself
            del parts[top]
        if parts:
            self.schema = self.schema | {"$defs": dict(sorted(parts.items()))}

    def read(self, text: str) -> Any:
        fenced = _FENCED.fullmatch(text.strip())
        try:
            value = self._decode(fenced[1] if fenced else text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise EffectFailed(MALFORMED) from error
        if not _storable(msgspec.to_builtins(value)):
            raise EffectFailed(MALFORMED)
        return value.value if self._wrapped else value


@functools.lru_cache(maxsize=256)
def shape_of(kind: Any) -> Shape:
    return Shape(kind)


def _is_record(schema: dict[str, Any]) -> bool:
    return "$ref" in schema and "properties" in schema["$defs"][schema["$ref"].rpartition("/")[2]]


def _storable(value: Any, depth: int = 0) -> bool:
    """A reply that passes here cannot stop the run when an agent keeps it."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return depth < 64 and all(_storable(item, depth + 1) for item in items)
    return not isinstance(value, int) or -(1 << 63) <= value < 1 << 63


def _tidy(schema: Any, tagged: bool) -> Any:
    """The strict form: every field is required, and no other is allowed."""
    if isinstance(schema, list):
        return [_tidy(item, tagged) for item in schema]
    if not isinstance(schema, dict):
        return schema
    tidy: dict[str, Any] = {}
    for word in filter(schema.__contains__, _KEYWORDS):
        if word == "properties":
            fields = {n: _tidy(s, tagged) for n, s in schema[word].items() if tagged or n != TAG}
            tidy |= {word: fields, "required": list(fields), "additionalProperties": False}
        elif word == "description":
            tidy[word] = " ".join(schema[word].split())
        else:
            tidy[word] = _tidy(schema[word], tagged)
    return tidy
