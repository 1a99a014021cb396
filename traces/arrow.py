"""Tables whose types are known only at their end, gathered on disk so that memory stays flat.

A model may record an integer at one tick and a float at the next, or add a column late. So each
batch is spooled with the types that it has, and cast to the whole table's as it is read back.
"""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .plain import plain
from .spreadsheet import FORMULA, as_text, distinct

HELD_BYTES = 8 << 20  # by all tables together, before they are spooled
_OBJECT_BYTES = 40  # what a cell costs while it is a Python object

_SCALARS = {bool: pa.bool_(), float: pa.float64(), str: pa.string(), bytes: pa.binary()}
_WIDE = pa.decimal128(20, 0)  # holds both signed and unsigned 64-bit integers

#: A list of stored values, or an array with a row for each.
Cells = Any


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder, self._held = folder, 0
        self.tables: dict[tuple[str, str], Table] = {}

    def table(self, part: str, name: str = "") -> "Table":
        if (part, name) not in self.tables:
            self.tables[part, name] = Table(self._folder / str(len(self.tables)))
        return self.tables[part, name]

    def add(
        self, part: str, name: str, ours: Mapping[str, Cells], theirs: Mapping[str, Cells]
    ) -> None:
        """Rows, as our own columns and then the model's, whose names may be the same."""
        self._held += self.table(part, name).add(ours, theirs)
        if self._held > HELD_BYTES:
            self.flush()

    def weigh(self, size: int) -> None:
        """Count text and nested values, whose size a column's length does not show."""
        self._held += size

    def flush(self) -> None:
        for table in self.tables.values():
            table.flush()
        self._held = 0

    def named(self) -> dict[str, "Table"]:
        """By names that are safe as a file's or an SQL table's."""
        self.flush()
        names = ("_".join(filter(None, key)) for key in self.tables)
        safe = ("".join(c if c.isalnum() else "_" for c in name)[:60] for name in names)
        return dict(zip(distinct(safe), self.tables.values(), strict=True))


class Table:
    def __init__(self, path: Path) -> None:
        self._path, self.rows = path, 0
        self._types: dict[tuple[bool, str], Any] = {}
        self._chunks: dict[tuple[bool, str], list[Cells]] = {}
        self._pending = 0
        self._sizes: list[int] = []

    def declare(self, types: Mapping[str, Any]) -> None:
        """Our own columns, which have their types even if they are empty throughout."""
        for name, kind in types.items():
            self._types.setdefault((False, name), kind)

    def add(self, ours: Mapping[str, Cells], theirs: Mapping[str, Cells]) -> int:
        """Returns about how many bytes that holds."""
        count, weight, chunks = len(ours["tick"]), 0, self._chunks
        for own, columns in ((False, ours), (True, theirs)):
            for name, cells in columns.items():
                if (held := chunks.get((own, name))) is None:
                    held = chunks[own, name] = [[None] * self._pending] if self._pending else []
                if type(cells) is not list:
                    held.append(cells)
                    weight += cells.nbytes + 4 * _OBJECT_BYTES
                    continue
                if not held or type(held[-1]) is not list:
                    held.append([])
                held[-1] += cells
                weight += count * _OBJECT_BYTES
        if len(chunks) > len(ours) + len(theirs):
            for (own, name), held in chunks.items():
                if name not in (theirs if own else ours):
                    if type(held[-1]) is not list:
                        held.append([])
                    held[-1] += [None] * count
                    weight += 8 * count
        self._pending += count
        return weight

    def flush(self) -> None:
        if not self._pending:
            return
        arrays = {key: _joined(chunks) for key, chunks in self._chunks.items()}
        for key, array in arrays.items():
            self._types[key] = _wider(self._types.get(key, pa.null()), array.type)
        places = {key: str(place) for place, key in enumerate(self._types)}
        batch = pa.record_batch({places[key]: array for key, array in arrays.items()})
        with self._path.open("ab") as file:
            start = file.tell()
            options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            with pa.ipc.new_stream(file, batch.schema, options=options) as stream:
                stream.write_batch(batch)
            self._sizes.append(file.tell() - start)
        self.rows, self._pending, self._chunks = self.rows + self._pending, 0, {}

    @property
    def schema(self) -> Any:
        names = distinct(name or "_" for _, name in self._types)
        return pa.schema(zip(names, self._types.values(), strict=True))

    def batches(self) -> Iterator[Any]:
        schema = self.schema
        if not self._sizes:
            return
        with self._path.open("rb") as file:
            for size in self._sizes:
                batch = pa.ipc.open_stream(file.read(size)).read_next_batch()
                stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                arrays = [
                    _cast(stored.get(str(place), pa.nulls(len(batch))), kind)
                    for place, kind in enumerate(schema.types)
                ]
                yield pa.record_batch(arrays, schema=schema)

    def read(self) -> Any:
        return pa.Table.from_batches(self.batches(), self.schema)

    def write_parquet(self, path: Path) -> None:
        with pa.parquet.ParquetWriter(path, self.schema, compression="zstd") as writer:
            for batch in self.batches():
                writer.write_batch(batch)

    def write_csv(self, path: Path) -> None:
        names = [as_text(name) for name in self.schema.names]
        types = [_for_csv(pa.nulls(0, kind)).type for kind in self.schema.types]
        with pa.csv.CSVWriter(path, pa.schema(zip(names, types, strict=True))) as writer:
            for batch in self.batches():
                writer.write_batch(pa.record_batch(list(map(_for_csv, batch.columns)), names))


def _joined(chunks: list[Cells]) -> Any:
    if (
        len({(type(c), getattr(c, "shape", ())[1:], getattr(c, "dtype", None)) for c in chunks})
        == 1
    ):
        return _array(chunks[0] if len(chunks) == 1 else np.concatenate(chunks))
    arrays, kind = list(map(_array, chunks)), pa.null()
    for array in arrays:
        kind = _wider(kind, array.type)
    return pa.concat_arrays([_cast(array, kind) for array in arrays])


def _array(cells: Cells) -> Any:
    if isinstance(cells, np.ndarray):
        return _from_numbers(cells)
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds:
        return pa.nulls(len(cells))
    if kinds == {int}:
        try:
            return pa.array(cells, pa.int64())
        except OverflowError:
            return pa.array(cells, _WIDE)
    if kinds == {int, float}:
        return pa.array([cell if cell is None else float(cell) for cell in cells], pa.float64())
    if len(kinds) == 1 and (kind := _SCALARS.get(next(iter(kinds)))):
        return pa.array(cells, kind)
    if dict in kinds or not kinds <= {list, tuple}:  # a stored array is a map too
        cells = plain(cells)
        kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {list, tuple}:
        offsets = [0, *itertools.accumulate(len(cell or ()) for cell in cells)]
        items = _array([item for cell in cells if cell for item in cell])
        absent = pa.array([cell is None for cell in cells])
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=absent)
    return _as_strings(cells)


def _from_numbers(cells: Any) -> Any:
    flat = cells.ravel()
    if flat.dtype == np.uint64:
        array = pa.array(flat)
    elif flat.dtype.kind in "iu":  # a trace narrows integers by their values, batch by batch
        array = pa.array(flat.astype(np.int64, copy=False))
    else:
        array = pa.array(flat.astype(np.float32) if flat.dtype == np.float16 else flat)
    for depth in range(cells.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(cells.shape[:depth]) + 1, dtype=np.int32) * cells.shape[depth]
        array = pa.ListArray.from_arrays(offsets, array)
    return array


def _wider(a: Any, b: Any) -> Any:
    """The narrowest type that holds both: at worst, text."""
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if pa.types.is_list(a) and pa.types.is_list(b):
        return pa.list_(_wider(a.value_type, b.value_type))
    whole = [pa.types.is_integer(kind) or kind == _WIDE for kind in (a, b)]
    if all(whole):
        return _WIDE
    if all(w or pa.types.is_floating(kind) for w, kind in zip(whole, (a, b), strict=True)):
        return pa.float64()
    return pa.string()


def _cast(array: Any, kind: Any) -> Any:
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if kind == pa.string():
        return _as_strings(array.to_pylist())
    if pa.types.is_list(kind):
        items = _cast(array.values, kind.value_type)
        return pa.ListArray.from_arrays(array.offsets, items, mask=array.is_null())
    return array.cast(kind, safe=False)


_json = msgspec.json.Encoder(decimal_format="number").encode


def _as_strings(cells: list[Any]) -> Any:
    """Text stays as it is, and any other value becomes JSON."""
    return pa.array(
        [cell if cell is None or type(cell) is str else _spell(cell) for cell in cells], pa.string()
    )


def _spell(cell: Any) -> str:
    text = _json(cell).decode()
    if "null" in text:  # which may stand for an infinity
        return json.dumps(msgspec.to_builtins(cell), ensure_ascii=False, separators=(",", ":"))
    return text


def _for_csv(array: Any) -> Any:
    if pa.types.is_list(array.type) or pa.types.is_binary(array.type):
        array = _as_strings(array.to_pylist())
    if array.type == pa.string():
        return pc.replace_substring_regex(array, FORMULA, r"'\1", max_replacements=1)
    return array
