"""Stored values as plain data, and plain data as one short line for a person."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .encoding import array_from_map, is_array, unpack

TAG = "$"  # the key under which a value names its class
LOG = "$log"

_LISTED = 12  # items of a list or table that a line shows
_SIMPLE = frozenset({type(None), bool, int, float, str, bytes})
_KEYS = frozenset({str, int})


def is_log(raw: object) -> bool:
    return isinstance(raw, dict) and LOG in raw and raw.keys() == {LOG, "tail"}


def log_items(raw: dict[str, Any], blobs: Mapping[bytes, bytes]) -> list[Any]:
    """The stored items of a log, oldest first."""
    chunks, name = [raw["tail"]], raw[LOG]
    while name is not None:
        name, items = unpack(blobs[name])
        chunks.append(items)
    return [item for chunk in reversed(chunks) for item in chunk]


def plain(raw: Any, blobs: Mapping[bytes, bytes] = {}) -> Any:
    """Arrays and logs become lists, and keys that JSON cannot hold become text."""
    if isinstance(raw, (list, tuple)):
        return [item if type(item) in _SIMPLE else plain(item, blobs) for item in raw]
    if not isinstance(raw, dict):
        return raw.tolist() if isinstance(raw, (np.ndarray, np.generic)) else raw
    if is_array(raw):
        return array_from_map(raw).tolist()
    if is_log(raw):
        return plain(log_items(raw, blobs), blobs)
    return {
        key if type(key) in _KEYS else repr(key): v if type(v) in _SIMPLE else plain(v, blobs)
        for key, v in raw.items()
    }


def brief(value: Any, width: int = 160) -> str:
    """One line of at most `width` characters. Text is quoted, with its control codes escaped."""
    line = _spell(value, width)
    return line if len(line) <= width else line[: width - 3] + "..."


def printable(text: str) -> str:
    """A name or a reason, unable to break the line that it stands in."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _spell(value: Any, room: int) -> str:
    if room <= 0:
        return "..."
    if isinstance(value, str | bytes):
        return repr(value[:room])
    if isinstance(value, dict):
        if isinstance(name := value.get(TAG), str):
            fields = [(f"{key}=", item) for key, item in value.items() if key != TAG]
            return f"{printable(name)}({_several(fields, room)})"
        return f"{{{_several([(f'{key!r}: ', item) for key, item in value.items()], room)}}}"
    if isinstance(value, list):
        return _numbers(value) or f"[{_several([('', item) for item in value], room)}]"
    return repr(value)


def _several(items: list[tuple[str, Any]], room: int) -> str:
    spelt = []
    for label, item in items[:_LISTED]:
        spelt.append(printable(label) + _spell(item, room - 1))
        room -= len(spelt[-1])
    return ", ".join(spelt + [f"and {len(items) - _LISTED:,} more"] * (len(items) > _LISTED))


def _numbers(value: list[Any]) -> str | None:
    """The summary of an array that is too large to list."""
    first: Any = value
    while isinstance(first, list) and first:
        first = first[0]
    if not isinstance(first, int | float):
        return None
    try:
        array = np.array(value)
    except ValueError:  # ragged
        return None
    if array.size <= _LISTED or array.dtype.kind not in "biuf":
        return None
    shape = " x ".join(map(str, array.shape))
    if array.dtype.kind == "b":
        return f"<{shape} flags, {np.count_nonzero(array):,} set>"
    with np.errstate(all="ignore"):
        mean = array.mean()
    return f"<{shape} numbers from {array.min():.6g} to {array.max():.6g}, mean {mean:.6g}>"
