"""Values of one kind, as objects, as columns, or both: where actors and cohorts share one path."""

import collections
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..traces.encoding import SHORT, Column, column_array, column_list, to_column
from .arrays import Array, Bools, Ints, all_below, read_only
from .codecs import ArrayOf, Codec, Source, Unfit, all_are, show
from .errors import Breach, nearest
from .schema import column, fields_of

Cells = Array | list[Any]


class UnfitRow(Exception):
    def __init__(self, row: int, why: str) -> None:
        super().__init__(why)
        self.row = row


class Rows:
    """A table of values. A numeric field is a read-only array, and any other a list."""

    def __init__(self, kind: type, size: int, cells: dict[str, Cells]) -> None:
        self.kind, self.size, self._cells = kind, size, cells

    @classmethod
    def of_objects(cls, kind: type, objects: list[Any]) -> "Rows":
        record = fields_of(kind)
        cells: dict[str, Cells] = {name: column(objects, name) for name in record.fields}
        if not all(codec.all_fit(cells[name]) for name, codec in record.fields.items()):
            for row, value in enumerate(objects):
                try:
                    objects[row] = record.fix(value, [])
                except Unfit as error:
                    raise UnfitRow(row, f"field {error}") from None
            cells = {name: column(objects, name) for name in record.fields}
        rows = cls(kind, len(objects), cells)
        rows.objects = objects
        return rows

    @classmethod
    def of_columns(
        cls, kind: type, size: int, given: Mapping[str, Any], where: "Where" = None
    ) -> "Rows":
        """`given` has a column of `size` values or one value for all, and `where` picks rows."""
        record = fields_of(kind)
        if given.keys() != record.fields.keys():
            for name in given.keys() - record.fields.keys():
                raise Breach(f"{kind.__name__} has no field {name}; {nearest(name, record.fields)}")
            for name in record.required:
                if name not in given:
                    raise Breach(f"{kind.__name__} needs a value for {name}")
            filled = kind(**given)
            given = {name: getattr(filled, name) for name in record.fields}
        picked = size if where is None else len(where)
        cells = {}
        for name, codec in record.fields.items():
            try:
                cells[name] = _cells(codec, given[name], size, where, picked)
            except Unfit as error:
                raise Breach(f"in {kind.__name__}, field {error.under(name)}") from None
        return cls(kind, picked, cells)

    @classmethod
    def load(
        cls, called: str, size: int, stored: dict[str, Column], find: Callable[[str], type]
    ) -> "Rows":
        kind = find(called)
        cells: dict[str, Cells] = {}
        for name, codec in fields_of(kind).fields.items():
            if codec.dtype:
                cells[name] = read_only(column_array(stored[name], codec.dtype))
            else:
                cells[name] = codec.load_each(column_list(stored[name]), Source(find=find))
        return cls(kind, size, cells)

    @classmethod
    def empty(cls, kind: type) -> "Rows":
        return cls(kind, 0, {name: [] for name in fields_of(kind).fields})

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        first = parts[0]
        if len(parts) == 1:
            return first
        cells: dict[str, Cells] = {
            name: read_only(np.concatenate([part[name] for part in parts]))
            if codec.dtype
            else [cell for part in parts for cell in part[name]]
            for name, codec in fields_of(first.kind).fields.items()
        }
        return cls(first.kind, sum(part.size for part in parts), cells)

    def __len__(self) -> int:
        return self.size

    def __contains__(self, field: str) -> bool:
        return field in self._cells

    def __getitem__(self, field: str) -> Any:
        cells = self._cells[field]
        if isinstance(cells, list) and (dtype := fields_of(self.kind).fields[field].dtype):
            cells = self._cells[field] = read_only(np.fromiter(cells, dtype, self.size))
        return cells

    @functools.cached_property
    def objects(self) -> list[Any]:
        lists = [c.tolist() if isinstance(c, np.ndarray) else c for c in self._cells.values()]
        if not lists:
            return [self.kind()] * self.size
        if len(getattr(self.kind, "__match_args__", ())) == len(lists):
            return list(map(self.kind, *lists))
        return [
            self.kind(**dict(zip(self._cells, row, strict=True)))
            for row in zip(*lists, strict=True)
        ]

    def take(self, index: Ints) -> "Rows":
        return Rows(self.kind, len(index), {name: pick(self[name], index) for name in self._cells})

    def stored(self) -> dict[str, Column]:
        if self.size <= SHORT:
            return {name: to_column(cells) for name, cells in self._cells.items()}
        return {name: to_column(self[name]) for name in self._cells}


class Columns:
    """A table as a model sees it: each field is an attribute, whatever its name."""

    __slots__ = ("_rows",)

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getattr__(self, field: str) -> Any:
        rows = self._rows
        if field in rows:
            return rows[field]
        if field == "objects":
            return rows.objects
        raise AttributeError(f"{rows.kind.__name__} has no field {field}")


Where = Ints | None


def rows_where(where: Bools | Ints | Sequence[int] | None, size: int) -> Where:
    """A mask or a list of rows, as rows."""
    if where is None:
        return None
    array = np.asarray(where)
    if array.dtype == np.bool_ and array.shape == (size,):
        return array.nonzero()[0]
    if array.ndim == 1 and (array.dtype.kind in "iu" or not array.size):
        rows = array.astype(np.int64)
        if all_below(rows, size):
            return rows
    raise Breach(f"`where` must be a mask of {size} rows, or a list of rows below {size}")


def pick(cells: Cells, index: Ints) -> Any:
    if isinstance(cells, np.ndarray):
        taken = cells[index]
        taken.setflags(write=False)
        return taken
    return [cells[i] for i in index.tolist()]


def by_kind(values: list[Any]) -> dict[type, Sequence[int]]:
    """The places of each class's instances in `values`."""
    if values and all_are(type(values[0]), values):
        return {type(values[0]): range(len(values))}
    places: dict[type, Any] = collections.defaultdict(list)
    for place, value in enumerate(values):
        places[type(value)].append(place)
    return places


def select(values: list[Any], places: Sequence[int]) -> list[Any]:
    return values if len(places) == len(values) else [values[place] for place in places]


@functools.cache
def _numeric(dtype: type) -> ArrayOf:
    return ArrayOf(np.dtype(dtype), False)


def _cells(codec: Codec, value: Any, size: int, where: Where, picked: int) -> Cells:
    if not isinstance(value, (np.ndarray, list)):
        one = codec.fix(value, [])
        return (
            read_only(np.full(picked, one, codec.dtype))
            if codec.dtype
            else list(itertools.repeat(one, picked))
        )
    if codec.dtype and (array := np.asarray(value)).shape == (size,):
        array = _numeric(codec.dtype).cast(array.copy() if where is None else array[where])
        array.setflags(write=False)
        return array
    if codec.dtype or len(value) != size:
        already_picked = getattr(value, "shape", ()) == (picked,)
        hint = "; `where` picks from the whole column" if already_picked else ""
        raise Unfit(f"must be one value or a column of {size}, not {show(value)}{hint}")
    if isinstance(value, np.ndarray):
        value = list(value) if isinstance(codec, ArrayOf) else value.tolist()
    cells: list[Any] = list(value) if where is None else pick(value, where)
    codec.fix_each(cells, [])
    return cells
