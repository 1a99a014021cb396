"""An append-only field, whose cost to hash and to snapshot follows what was added."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from ..traces.encoding import pack
from ..traces.plain import LOG
from ..traces.records import digest
from .arrays import Array, read_only

T = TypeVar("T")

CHUNK = 32


class _Items(list[T]):
    """What a log shares with its read-only views."""

    __slots__ = ("checked", "columns")

    def __init__(self, items: Iterable[T]) -> None:
        super().__init__(items)
        self.checked = 0  # how many have been held to their declared type
        self.columns: dict[str, tuple[Array, int]] = {}  # a buffer, and its rows that are final


class Log(Sequence[T]):
    """A list of immutable items that only grows. Declare `Log[T] = field(default_factory=Log)`.

    Each full chunk is sealed once, as a blob that names the chunk before it.
    """

    __slots__ = ("__weakref__", "blobs", "items")

    def __init__(self, items: Iterable[T] = ()) -> None:
        self.items = _Items(items)
        self.blobs: dict[bytes, bytes] = {}

    @property
    def checked(self) -> int:
        return self.items.checked

    @checked.setter
    def checked(self, count: int) -> None:
        self.items.checked = count

    def column(self, field: str) -> Array:
        """A numeric field of every item, as read-only rows of floats. Only new items are read."""
        items = self.items
        if not items:
            return np.zeros(0)
        rows, done = items.columns.get(field, (np.zeros(0), 0))
        if not done:
            first = np.asarray(getattr(items[0], field))
            kind = np.float32 if first.dtype == np.float32 else np.float64
            rows = np.empty((0, *first.shape), kind)
        if len(rows) < len(items):
            grown = np.empty((len(items) * 5 // 4, *rows.shape[1:]), rows.dtype)
            grown[:done] = rows[:done]
            rows = grown
        if done < len(items):
            fresh = np.array([getattr(item, field) for item in items[done:]])
            if fresh.shape[1:] != rows.shape[1:]:
                raise ValueError(f"the items' field {field} must always have one shape")
            rows[done : len(items)] = fresh
        # An item not yet checked may still change its form, so it is read again next time.
        items.columns[field] = rows, items.checked
        return read_only(rows[: len(items)])

    def append(self, item: T) -> None:
        self.items.append(item)

    def extend(self, items: Iterable[T]) -> None:
        self.items.extend(items)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        return self.items[index]

    def __repr__(self) -> str:
        return f"<Log of {len(self)}>"

    def to_map(self) -> dict[str, Any]:
        last = next(reversed(self.blobs), None)
        while (sealed := len(self.blobs) * CHUNK) + CHUNK <= len(self.items):
            blob = pack((last, self.items[sealed : sealed + CHUNK]))
            last = digest(blob)
            self.blobs[last] = blob
        return {LOG: last, "tail": self.items[sealed:]}
