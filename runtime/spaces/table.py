"""A value for each of some agents: what every space is made of.

The state is two arrays in order of id, so that equal contents hash alike however they came about.
An insertion there takes linear time, so single changes gather in a dict until a column is next
read or the tick ends. Every index is a function of the contents alone.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np

from ..arrays import Array, Ints, any_of, read_only, to_rows
from ..codecs import INT_MAX, Unfit
from ..jit import kernel
from ..view import query
from .demand import Demand

#: One agent, or many.
Who: TypeAlias = int | Sequence[int] | Ints


def nothing() -> Ints:
    return np.empty(0, np.int64)


def whole_numbers(what: str, given: Any) -> Ints:
    """A column in the one form that the kernels are compiled for."""
    array = np.asarray(given)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{what} must be a column of integers, not of {array.dtype} with shape {array.shape}"
        )
    return array.astype(np.int64)


def is_one(who: object) -> bool:
    return issubclass(type(who), (int, np.integer))


class Table(msgspec.Struct, dict=True, kw_only=True):
    _ids: Ints = msgspec.field(default_factory=nothing)
    _values: np.ndarray = msgspec.field(default_factory=nothing)

    def __post_init__(self) -> None:
        self._made_with = self._settings()
        self._pending: dict[int, Any] = {}  # None for a removal
        self._of_columns: dict[object, Any] = {}  # indexes that any change drops
        self._popular: dict[float, Demand] = {}  # by radius, the last that was met in bulk
        if not len(self._ids):
            self._values = self._no_values()

    # What each kind of table says for itself

    def _no_values(self) -> Array:
        return nothing()

    def _fit(self, id: int, value: Any) -> Any:
        """One value as it is kept, or an error."""
        raise NotImplementedError

    def _fit_all(self, ids: Ints, values: Array) -> Array:
        return values

    def _changed(self, id: int, old: Any, new: Any) -> None:
        """One agent's value went from `old` to `new`. Either may be None."""

    def _near_one(self, id: int, radius: Any) -> list[Any]:
        raise NotImplementedError

    def _near_all(self, radius: Any) -> tuple[Ints, list[Any]] | None:
        """`_near_one` for every row, as sorted rows beside items, unless that is no quicker."""
        return None

    # Reading

    @property
    @query
    def ids(self) -> Ints:
        """The agents in it, in order."""
        self._settle()
        return read_only(self._ids)

    @query
    def __len__(self) -> int:
        return len(self._by_id if self._pending else self._ids)

    @query
    def __contains__(self, id: int) -> bool:
        return id in self._by_id

    @query
    def _get(self, who: Who) -> Any:
        """A value for an id, a list for a list of ids, and an array for an array."""
        try:
            if type(who) is int:
                return self._by_id[who]
            if type(who) is list and len(who) > 1:
                return list(operator.itemgetter(*who)(self._by_id))
            if isinstance(who, np.ndarray):
                rows = self._rows(who)
                return self._values.take(rows, axis=0)
            if isinstance(who, (np.number, float)):
                return self._by_id[who]  # type: ignore[index]
            return list(map(self._by_id.__getitem__, who))  # type: ignore[arg-type]
        except KeyError as error:
            raise self._absent(error.args[0]) from None

    def _near(self, id: int, radius: Any) -> list[Any]:
        if (demand := self._of_columns.get(radius)) is None:
            demand = self._of_columns[radius] = Demand(self._popular.pop(radius, None))
        demand.asked += 1
        if not demand.slices and demand.is_high(len(self)) and (bulk := self._near_all(radius)):
            demand.meet(self.ids, *bulk)
            self._popular[radius] = demand
        if places := demand.slices.get(id):
            return demand.items[places]
        found = self._near_one(id, radius)
        demand.found += len(found)
        return found

    @functools.cached_property
    def _by_id(self) -> dict[int, Any]:
        cells = self._values
        values = cells.tolist() if cells.ndim == 1 else zip(*cells.T.tolist(), strict=True)
        return dict(zip(self._ids.tolist(), values, strict=True))

    def _rows(self, ids: Any) -> Ints:
        self._settle()
        rows = whole_numbers("ids", ids)
        if to_rows(self._ids, rows):
            raise self._absent(np.asarray(ids)[rows.argmin()])
        return rows

    def _rows_or_absent(self, ids: Ints) -> Ints:
        rows = ids.copy()
        to_rows(self._ids, rows)
        return rows

    def _absent(self, id: object) -> LookupError:
        return LookupError(f"agent {id} is not in the {type(self).__name__}")

    # Changing. Each method first sets an attribute, which is what a read-only view refuses.

    def _put(self, who: Who, value: Any) -> None:
        """Set one agent's value, or those of many. If any is refused, nothing changes."""
        self._of_columns = {}
        if is_one(who):
            id = operator.index(who)  # type: ignore[arg-type]
            if not 0 <= id <= INT_MAX:
                raise ValueError(f"{id} is not an agent's id")
            value, known = self._fit(id, value), self._by_id
            self._changed(id, known.get(id), value)
            known[id] = self._pending[id] = value
        elif len(ids := whole_numbers("ids", who)):
            self._settle()
            self._write(ids, self._fit_all(ids, self._column(value, len(ids))))
            self._forget()

    def remove(self, who: Who) -> None:
        """Take out one agent or many. Any that is not here is passed over."""
        self._of_columns = {}
        if is_one(who):
            id = operator.index(who)  # type: ignore[arg-type]
            if (old := self._by_id.pop(id, None)) is not None:
                self._pending[id] = None
                self._changed(id, old, None)
        else:
            self._settle()
            self._drop(whole_numbers("ids", who))
            self._forget()

    def _column(self, given: Any, size: int) -> Array:
        """`given` as a value for each of `size` agents. One value may stand for all."""
        array, kept = np.asarray(given), self._values
        shape = (size, *kept.shape[1:])
        if array.shape == shape and array.dtype is kept.dtype:
            return array.copy()
        if array.shape not in (shape, shape[1:]):
            raise ValueError(f"{size} agents need values of shape {shape}, not {array.shape}")
        column = np.empty(shape, kept.dtype)
        np.copyto(column, array)  # refuses floats for integers
        return column

    def _forget(self) -> None:
        self._of_columns = {}
        vars(self).pop("_by_id", None)

    def _write(self, ids: Ints, values: Array) -> None:
        rows = ids.copy()
        if not to_rows(self._ids, rows):
            self._values[rows] = values
            return
        ids, values = np.concatenate([self._ids, ids]), np.concatenate([self._values, values])
        if any_of(ids[1:] <= ids[:-1]):
            order = ids.argsort(kind="stable")
            order = order[np.append(np.diff(ids[order]) > 0, True)]  # the last word on each
            ids, values = ids[order], values[order]
        if ids[0] < 0:
            raise ValueError(f"{ids[0]} is not an agent's id")
        self._ids, self._values = ids, values

    def _drop(self, ids: Ints) -> None:
        if to_rows(self._ids, ids) < len(ids):
            keep = np.ones(len(self._ids) + 1, np.bool_)  # the spare place takes the absent
            keep[ids] = False
            rows = keep[:-1].nonzero()[0]
            self._ids, self._values = self._ids[rows], self._values.take(rows, axis=0)

    def _settle(self) -> None:
        if pending := self._pending:
            self._pending = {}
            kept = {id: value for id, value in pending.items() if value is not None}
            if len(kept) < len(pending):
                self._drop(np.array([id for id in pending if id not in kept], np.int64))
            if kept:
                values = np.array(list(kept.values()), self._values.dtype)
                self._write(np.array(list(kept), np.int64), values)

    # Storing

    def _settings(self) -> list[object]:
        return [getattr(self, name) for name in self.__struct_fields__ if name[0] != "_"]

    def __flush__(self) -> None:
        if self._settings() != self._made_with:
            raise Unfit(f"had a setting changed, which a {type(self).__name__} does not allow")
        self._settle()

    def __reduce__(self) -> Any:
        self._settle()
        return super().__reduce__()

    def __copy__(self) -> Any:
        raise TypeError(f"a shallow copy of a {type(self).__name__} is unsafe; use copy.deepcopy")


def group(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """A counting sort: the places of key k are `order[starts[k] : starts[k + 1]]`, ascending."""
    starts, order = np.zeros(size + 1, np.int64), np.empty(len(keys), np.int64)
    _group(keys, starts, order)  # to return an array costs a kernel more than a small sort
    return starts, order


@kernel
def _group(keys: Ints, starts: Ints, order: Ints) -> None:
    for key in keys:
        starts[key] += 1
    for key in range(len(starts) - 1):
        starts[key + 1] += starts[key]
    for place in range(len(keys) - 1, -1, -1):
        starts[keys[place]] -= 1
        order[starts[keys[place]]] = place
