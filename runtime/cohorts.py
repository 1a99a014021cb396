"""The table behind one cohort: its members' ids, keys and subscriptions, beside its columns."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ..traces.encoding import array_to_map, pack
from ..traces.records import digest
from .arrays import Array, Bools, Ints, Words, locate, read_only
from .codecs import ArrayOf, Source, Unfit
from .errors import Breach, RunFailed, nearest
from .model import Cohort
from .owners import Owners
from .schema import fields_of

if TYPE_CHECKING:
    from .decide import Turn


def columns_of(kind: type) -> dict[str, ArrayOf]:
    return fields_of(kind).arrays


def make_members(kind: Any, fields: dict[str, Any], size: int) -> Any:
    """A cohort of `size` members, each of whom starts with the given or the default values."""
    state = fields_of(kind).load(fields, Source(fresh=True))
    for name, codec in columns_of(kind).items():
        row = codec.load(getattr(state, name), Source())
        setattr(state, name, np.repeat(row[np.newaxis], size, axis=0))
    return state


def newborn_columns(
    kind: type, given: dict[str, Any], size: int, where: Ints | None = None
) -> dict[str, Array]:
    """Starting values for some columns: a whole column of `size`, or one value for all."""
    columns, fixed = columns_of(kind), {}
    for name, value in given.items():
        if name not in columns:
            raise Breach(f"{kind.__name__} has no column {name}; {nearest(name, columns)}")
        try:
            array = columns[name].cast(np.array(value))
        except Unfit as error:
            raise Breach(f"field {error.under(name)}") from None
        if array.ndim and len(array) != size:
            raise Breach(f"{name} must be one value or a column of {size}, not of {len(array)}")
        fixed[name] = array[where] if array.ndim and where is not None else array
    return fixed


class Members:
    def __init__(self, lineage: str, state: Cohort) -> None:
        self.lineage, self.state = lineage, state
        self.ids: Ints = np.empty(0, np.int64)
        self.keys: Words = np.empty(0, np.uint64)
        self.topics: dict[str, Bools] = {}
        self.kind = type(state)
        self.columns = list(columns_of(self.kind))

    @property
    def owner(self) -> str:
        return f"cohort {self.lineage}"

    def enrol(self, ids: Ints, keys: Words) -> None:
        self.ids, self.keys = read_only(ids), read_only(keys)
        vars(self).pop("roll", None)

    @functools.cached_property
    def roll(self) -> bytes:
        """The digest of the ids and keys, which change only at births and deaths."""
        return digest(pack((self.ids, self.keys)))

    def shared(self) -> dict[str, Any]:
        """The fields that are not columns."""
        return shared_fields(self.state)

    def hashed(self) -> object:
        """What stands for the state in the digest. It must not depend on where members are kept."""
        return (
            (self.shared(), member_digests(self.state, len(self.ids)))
            if self.kind.spreads
            else self.state
        )

    def step(self, turn: "Turn", group: int) -> None:
        turn.step_cohort(group, self)

    def check(self, tick: int, owners: Owners) -> None:
        check_members(tick, self.owner, self.state, self.ids, owners)

    def rewritten(self) -> None:
        """Called after `state` was changed from outside a step."""

    def add(self, ids: Ints, keys: Words, newborn: Cohort) -> None:
        self._append(newborn)
        self.topics = {
            t: np.concatenate([on, np.zeros(len(ids), np.bool_)]) for t, on in self.topics.items()
        }
        self.enrol(np.concatenate([self.ids, ids]), np.concatenate([self.keys, keys]))

    def _append(self, newborn: Cohort) -> None:
        for name in newborn.__struct_fields__:
            value = getattr(newborn, name)
            if name in self.columns and len(self.ids):
                old = getattr(self.state, name)
                if old.shape[1:] != value.shape[1:]:
                    raise Breach(
                        f"column {name} has rows of shape {old.shape[1:]}, not {value.shape[1:]}"
                    )
                value = np.concatenate([old, value])
            setattr(self.state, name, value)

    def remove(self, ids: Ints) -> None:
        rows = locate(self.ids, ids)[1]
        if len(rows):
            keep = np.ones(len(self.ids), np.bool_)
            keep[rows] = False
            self._keep(keep)
            self.topics = {topic: on[keep] for topic, on in self.topics.items()}
            self.enrol(self.ids[keep], self.keys[keep])

    def _keep(self, keep: Bools) -> None:
        for name in self.columns:
            setattr(self.state, name, getattr(self.state, name)[keep])

    def subscribed(self, topic: str) -> Bools:
        return self.topics[topic] if topic in self.topics else np.zeros(len(self.ids), np.bool_)

    def subscribe(self, rows: Any, topic: str, on: bool) -> None:
        self.topics.setdefault(topic, self.subscribed(topic))[rows] = on

    def some(self, rows: Ints) -> Cohort:
        """A copy with only these members. It shares the other fields."""
        return take_rows(self.state, rows)


def shared_fields(state: Cohort) -> dict[str, Any]:
    columns = columns_of(type(state))
    return {name: getattr(state, name) for name in state.__struct_fields__ if name not in columns}


def take_rows(state: Cohort, rows: Any) -> Cohort:
    columns = {name: getattr(state, name)[rows] for name in columns_of(type(state))}
    return type(state)(**shared_fields(state), **columns)


def member_digests(state: Cohort, size: int) -> Array:
    """A row of 32 bytes for each member: the digest of its row in every column."""
    parts = [
        np.frombuffer(array_to_map(getattr(state, n))["data"], np.uint8)
        for n in columns_of(type(state))
        if size
    ]
    rows = np.concatenate(
        [np.empty((size, 0), np.uint8), *(p.reshape(size, -1) for p in parts)], axis=1
    )
    return np.frombuffer(b"".join([digest(row.data) for row in rows]), np.uint8).reshape(size, 32)


def check_members(tick: int, owner: str, state: Cohort, ids: Ints, owners: Owners) -> None:
    check_rows(tick, owner, state, ids)
    owners.release([owner])
    try:
        owners.check(tick, [owner], [state])
    except RunFailed as error:
        raise RunFailed(f"{error}{_member_with_nan(state, ids)}") from None


def check_rows(tick: int, who: str, state: Cohort, ids: Ints) -> None:
    """Each column must have a row for each member. A NaN is put down to its member."""
    for name in columns_of(type(state)):
        cells = getattr(state, name)
        if not isinstance(cells, np.ndarray) or cells.shape[:1] != ids.shape:
            raise RunFailed(
                f"tick {tick}, {who}: field {name} must be an array with a row for each of the "
                f"{len(ids)} members, not {type(cells).__name__} of shape {np.shape(cells)}"
            )


def _member_with_nan(state: Cohort, ids: Ints) -> str:
    for name in columns_of(type(state)):
        cells = getattr(state, name)
        if cells.dtype.kind == "f" and len(places := np.argwhere(np.isnan(cells))):
            return f" (row {places[0][0]} is agent {ids[places[0][0]]})"
    return ""
