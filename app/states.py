"""Agents' state at the ticks of a trace, as rows of tables."""

import logging
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..runtime import collector
from ..runtime.codecs import ArrayOf, LogOf, Scalar
from ..runtime.cohorts import columns_of
from ..runtime.colony import Colony
from ..runtime.errors import nearest
from ..runtime.loader import Loader
from ..runtime.schema import column, encoder, fields_of
from ..traces.arrow import Cells, Spool
from ..traces.encoding import SHORT, unpack
from ..traces.errors import UsageError
from ..traces.export import by_column, repeated
from ..traces.reader import Trace
from .recompute import start_of, within_reach
from .timeline.seeker import Seeker, packed_live

log = logging.getLogger("tickwork")

_COLUMNS = {"tick": pa.int64(), "agent": pa.int64(), "lineage": pa.string()}

_Ends = dict[int, tuple[int, Any]]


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
        # By field and agent, each log's length and last item: at this tick, and at the one before.
        self._logged: dict[str, _Ends] = {}
        self._earlier: dict[str, _Ends] = {}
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
        self._add_colony(tick, self._seeker.colony(tick))

    @collector.paused()
    def _add_colony(self, tick: int, colony: Colony) -> None:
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
            values = self._news(name, ids, values)
        return self._stored(values)

    def _rows(self, arrays: list[Any]) -> Cells:
        return np.array(arrays) if len({a.shape for a in arrays}) == 1 else self._stored(arrays)

    def _stored(self, values: list[Any]) -> Cells:
        """A copy, since later ticks change the values."""
        packed = packed_live(values)
        self._spool.weigh(8 * len(packed))
        return unpack(packed)

    def _news(self, name: str, ids: list[int], logs: list[Any]) -> list[list[Any]]:
        """What each log gained since the agent's last row, so that each item is written once."""
        earlier, ends, news = self._earlier.get(name, {}), self._logged.setdefault(name, {}), []
        for id, items in zip(ids, column(logs, "items"), strict=True):
            length, last = earlier.get(id, (0, None))
            grown = 0 < length <= len(items) and _same(items[length - 1], last)  # or else replaced
            news.append(items[length if grown else 0 :])
            if items:
                ends[id] = len(items), items[-1]
        return news


def _same(item: object, other: object) -> bool:
    return item is other or encoder.encode(item) == encoder.encode(other)


def _leaves(value: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield above or "description", value
        return
    for key, item in value.items():
        yield from _leaves(item, f"{above}_{key}" if above else str(key))
