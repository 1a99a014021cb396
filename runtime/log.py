"""An append-only field, whose cost to hash and to snapshot follows what was added."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

from ..traces.encoding import pack
from ..traces.plain import LOG
from ..traces.records import digest

T = TypeVar("T")

CHUNK = 32


class Log(Sequence[T]):
    """A list of immutable items that only grows. Declare `Log[T] = field(default_factory=Log)`.

    Each full chunk is sealed once, as a blob that names the chunk before it.
    """

    __slots__ = ("__weakref__", "blobs", "checked", "items")

    def __init__(self, items: Iterable[T] = ()) -> None:
        self.items = list(items)
        self.checked = 0  # how many have been held to their declared type
        self.blobs: dict[bytes, bytes] = {}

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
