"""Agents' state at the ticks of a trace, as rows of tables."""

import logging
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..runtime.codecs import ArrayOf, LogOf, Scalar
from ..runtime.cohorts import columns_of
from ..runtime.colony import Colony
from ..runtime.errors import nearest
from ..runtime.loader import Loader
from ..runtime.schema import column, encoder, fields_of
from ..traces.arrow import Cells, Spool
from ..traces.encoding import SHORT
from ..traces.errors import UsageError
from ..traces.export import by_column, repeated
from ..traces.reader import Trace
from .recompute import start_of, within_reach
from .timeline.seeker import Seeker, to_plain

log = logging.getLogger("tickwork")

_COLUMNS = {"tick": pa.int64(), "agent": pa.int64(), "lineage": pa.string()}


class States:
    def __init__(
        self,
        trace: Trace,
        loader: Loader,
        spool: Spool,
        parts: Container[str],
        fields: list[str] | None,
    ) -> None:
        self._seeker, self._spool = Seeker(trace, loader), spool
        self._parts, self._fields = parts, fields
        self._seen: dict[str, None] = {}  # the fields of every kind so far
        self._logged: dict[tuple[int, str], tuple[int, int]] = {}
        epochs = within_reach(trace, loader)
        self._epochs = {epoch.number for epoch in epochs}
        if len(epochs) < len(trace.epochs):
            log.warning("Agents' state is left out for the epochs that other code made")
        world = start_of(trace, loader, epochs[0]).world
        if "descriptions" in parts and not hasattr(world, "describe"):
            raise UsageError(f"{type(world).__name__} has no describe(), and so no descriptions")

    def reaches(self, tick: int) -> bool:
        return self._seeker.trace.epoch_of(tick).number in self._epochs

    def add(self, tick: int) -> None:
        colony = self._seeker.colony(tick)
        self._earlier, self._logged = self._logged, {}
        if "agents" in self._parts:
            for number, ids, columns in self._groups(colony):
                group = colony.census.groups[number]
                self._add("agents", group.kind.__name__, tick, ids, group.lineage, columns)
        if "descriptions" in self._parts:
            for number, group in enumerate(colony.census.groups):
                if ids := colony.census.ids_of([number]).tolist():
                    rows = [dict(_leaves(self._seeker.description(id, tick))) for id in ids]
                    self._add("descriptions", "", tick, ids, group.lineage, by_column(rows))

    def check_fields(self) -> None:
        for name in self._fields or ():
            if name not in self._seen:
                raise UsageError(f"no agent has a field {name!r}; {nearest(name, self._seen)}")

    def _add(
        self, part: str, name: str, tick: int, ids: Cells, lineage: str, columns: dict[str, Cells]
    ) -> None:
        self._spool.table(part, name).declare(_COLUMNS)
        ours = {"tick": repeated(tick, len(ids)), "agent": ids, "lineage": [lineage] * len(ids)}
        self._spool.add(part, name, ours, columns)

    def _groups(self, colony: Colony) -> Iterator[tuple[int, Cells, dict[str, Cells]]]:
        """A cohort's shared fields are no one member's state, so they are left out."""
        census = colony.census
        for number, members in census.cohorts.items():
            if len(ids := members.ids):
                names = self._chosen(members.columns)
                columns = {name: getattr(members.state, name).copy() for name in names}
                yield number, ids.copy() if len(ids) > SHORT else ids.tolist(), columns
        slots: dict[int, list[Any]] = {}
        for slot in census.actors.slots.values():
            slots.setdefault(slot.group, []).append(slot)
        for number, some in sorted(slots.items()):
            group, numbers = census.groups[number], column(some, "id")
            if group.solo:
                states, names = [slot.agent.member for slot in some], list(columns_of(group.kind))
                columns = {
                    n: self._rows([a[0] for a in column(states, n)]) for n in self._chosen(names)
                }
            else:
                states, codecs = column(some, "agent"), fields_of(group.kind).fields
                columns = {
                    name: self._cells(name, codecs[name], numbers, column(states, name))
                    for name in self._chosen(codecs)
                }
            yield number, numbers, columns

    def _chosen(self, names: Any) -> list[str]:
        self._seen.update(dict.fromkeys(names))
        return [name for name in names if self._fields is None or name in self._fields]

    def _cells(self, name: str, codec: object, ids: list[int], values: list[Any]) -> Cells:
        if isinstance(codec, Scalar):
            if isinstance(values[0], str | bytes):
                self._spool.weigh(sum(map(len, values)))
            return values
        if isinstance(codec, ArrayOf):
            return self._rows(values)
        if isinstance(codec, LogOf):
            values = [self._news(id, name, log) for id, log in zip(ids, values, strict=True)]
        return self._plain(values)

    def _rows(self, arrays: list[Any]) -> Cells:
        return np.array(arrays) if len({a.shape for a in arrays}) == 1 else self._plain(arrays)

    def _plain(self, values: list[Any]) -> Cells:
        cells = to_plain(values)
        self._spool.weigh(8 * len(encoder.encode(cells)))
        return cells

    def _news(self, id: int, name: str, log: Any) -> list[Any]:
        """What a log gained since the agent's last row, so that each item is written once."""
        length, last = self._earlier.get((id, name), (0, 0))
        if length and (length > len(log) or _mark(log, length) != last):  # it was replaced
            length = 0
        self._logged[id, name] = len(log), _mark(log, len(log))
        return log[length:]  # type: ignore[no-any-return]


def _mark(log: Any, length: int) -> int:
    return hash(encoder.encode(log[max(length - 1, 0) : length]))


def _leaves(value: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield above or "description", value
        return
    for key, item in value.items():
        yield from _leaves(item, f"{above}_{key}" if above else str(key))
