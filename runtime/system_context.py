"""What the world's systems, handlers and hooks can see and do."""

import functools
import math
import operator
from collections.abc import Hashable, Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

import numpy as np

from ..traces.records import WORLD
from .arrays import Array, Ints, any_of, locate, read_only
from .codecs import Unfit, show
from .cohorts import newborn_columns
from .errors import Breach, Unreadable
from .files import read_file
from .hashing import derive_all, split, stable_hash
from .model import Agent, Cohort
from .oracle import Oracle
from .outbox import addresses, no_such_agent, not_a, text
from .rng import Rng
from .rows import Rows
from .scenario import MAX_AGENTS
from .schema import PLAIN, column
from .streams import Streams
from .values import Message, Rejected
from .view import freeze

if TYPE_CHECKING:
    from .moment import Moment

_name_key = functools.lru_cache(maxsize=1024)(stable_hash)


class SystemContext:
    def __init__(
        self, now: "Moment", source: str, path: tuple[str | int, ...], microstep: int = 0
    ) -> None:
        self._now, self._census, self._source, self._path = now, now.colony.census, source, path
        self.tick: int = now.tick
        self.microstep = microstep

    # Randomness

    @functools.cached_property
    def _own_rng(self) -> Rng:
        return self.stream(*self._path)

    @property
    def rng(self) -> Rng:
        """A generator for this system and tick alone or, in a handler, for this intent alone."""
        return self._own_rng

    def stream(self, *names: str | int) -> Rng:
        """The generator with this name under the run's seed. It is the same at every tick."""
        return Rng(split(self._now.colony.seed, *names))

    def streams(self, ids: Ints | Sequence[int], purpose: str) -> Streams:
        """A generator for each of these agents in this tick, which no other agent can move."""
        seed = split(self._now.colony.seed, "for", purpose, self.tick, self.microstep)
        return Streams(derive_all(seed, self._find(ids)[1]))

    # Agents

    def agents(self, kind: type | str | None = None) -> Ints:
        """The ids of the living, in order: all, or those of one class or lineage."""
        return self._census.ids_of(self._census.groups_of(kind))

    def alive(self, id: int) -> bool:
        return id not in self._census.leaving and self._census.find(id) is not None

    def kinds(self, ids: Ints | Sequence[int]) -> list[type]:
        """The class of each of these agents."""
        groups = self._census.groups
        return [groups[group].kind for group in self._find(ids)[0].tolist()]

    def lineages(self, ids: Ints | Sequence[int]) -> list[str]:
        groups = self._census.groups
        return [groups[group].lineage for group in self._find(ids)[0].tolist()]

    def agent(self, id: int) -> Any:
        """An agent's state, read-only. A member of a cohort comes as a cohort of one."""
        return freeze(self._census.state_of(id), f"agent {id}")

    def column(self, kind: type | str, field: str) -> Array:
        """One field of all the agents of a class or lineage, in the order of `agents(kind)`."""
        census = self._census
        ids = self.agents(kind)
        ids = ids[ids < census.nursery.first]
        groups = census.groups_of(kind)
        if len(groups) == 1 and (members := census.cohorts.get(groups[0])):
            return read_only(getattr(members.state, field)[locate(members.ids, ids)[1]])
        states = list(map(census.state_of, ids.tolist()))
        cells = column(states, field)
        return np.array(
            [c[0] if isinstance(s, Cohort) else c for s, c in zip(states, cells, strict=True)]
        )

    def spawn(self, agent: Agent, parent: int | None = None) -> int:
        """Add a copy of `agent` when this phase ends, and return its id."""
        if not issubclass(type(agent), Agent):
            raise not_a(Agent, agent)
        census, child = self._census, self._census.adopt(agent)
        if parent is None:
            id = self._expect(census.group_for(type(agent)), 1)
        else:
            (beside,), (key,) = (part.tolist() for part in self._find([parent]))
            id = census.expect(
                self.tick, [census.group_for(type(agent), beside)], [int(parent)], [key]
            )
        census.nursery.agents[id] = child
        return id

    def spawn_many(self, kind: type | str, count: int, /, **columns: Any) -> Ints:
        """Add agents that start from their config entry. A cohort's may be given columns too."""
        census = self._census
        group = census.groups_of(kind)[0] if isinstance(kind, str) else census.group_for(kind)
        if columns and not issubclass(census.groups[group].kind, Cohort):
            raise Breach(
                "only a cohort takes columns; give actors their fields with ctx.spawn(Kind(...))"
            )
        fixed = newborn_columns(census.groups[group].kind, columns, count) if columns else {}
        ids = self._expect(group, count) + np.arange(count)
        if fixed:
            census.nursery.columns.append((group, ids, fixed))
        return ids

    def breed(self, parents: Ints | Sequence[int]) -> Ints:
        """Give each parent a child of its own kind, which starts from their config entry."""
        groups, keys = self._find(parents)
        first = self._census.expect(
            self.tick, groups.tolist(), np.asarray(parents).tolist(), keys.tolist()
        )
        return first + np.arange(len(keys))

    def remove(self, ids: int | Ints | Sequence[int], reason: str = "removed") -> None:
        """Take agents out when this phase ends. Their intents not yet resolved are rejected."""
        census, way = self._census, (text("a reason", reason), self._source)
        if isinstance(ids, int):
            present = [ids] if census.find(self._address(ids)) else []
        else:
            wanted = addresses(ids, census.next_id)
            present = wanted[census.find_all(wanted)[0] >= 0].tolist()
        if census.leaving:
            present = list(filterfalse(census.leaving.__contains__, present))
        census.leaving.update(dict.fromkeys(present, way))
        if (cause := self._cause()) != WORLD:
            census.causes.update(dict.fromkeys(present, cause))

    def observe(self, ids: Ints | Sequence[int], values: Array | Sequence[Any]) -> None:
        """Show each agent its own value or row. An array is copied unless it is read-only."""
        self._now.observations.add(np.array(ids, np.int64), values)

    # Mail

    def send(self, to: int, message: Message) -> None:
        self._now.outbox.add_from_world(self._source, self._cause(), self._address(to), message)

    def broadcast(self, topic: str, message: Message) -> None:
        outbox = self._now.outbox
        outbox.add_from_world(self._source, self._cause(), outbox.topic(topic), message)

    def send_many(
        self, kind: type[Message], /, to: Ints, because_of: Ints | None = None, **columns: Any
    ) -> None:
        """Mail many agents. In a batch handler, `because_of` gives the actor behind each."""
        ids = addresses(to, self._census.next_id)
        if not issubclass(kind, Message):
            raise not_a(Message, kind)
        causes = np.full(len(ids), self._cause() if because_of is None else because_of, np.int64)
        self._now.outbox.add_many_from_world(
            self._source, causes, ids, Rows.of_columns(kind, len(ids), columns)
        )

    def claim(self, name: str, key: Hashable = None) -> Rejected | None:
        """Take a thing for this intent alone. Gives a rejection to return if another has it."""
        raise Breach(
            "only the handler of a single intent can call ctx.claim; a batch has batch.claim"
        )

    # The outside, and the record

    @property
    def inputs(self) -> Sequence[Any]:
        """The inputs that were admitted for the world this tick, and not rejected."""
        return tuple(self._now.inputs)

    @property
    def oracle(self) -> Oracle:
        """The config's language model. It is false if there is none."""
        return Oracle(self._now.colony)

    def read(self, path: str) -> bytes:
        """A file under the model's folder. It is recorded, so a replay does not need it."""
        call = read_file(path)
        self._now.perform([(self._now.number(call, self), call)])
        if call.error:
            raise Unreadable(str(call.error))
        return call.result

    def metric(self, name: str, value: float) -> None:
        """Record a number. The last one recorded under a name in a tick stands."""
        number = value.item() if isinstance(value, np.generic) else value
        if not isinstance(number, (int, float)) or not abs(number) < (
            math.inf if isinstance(number, float) else 1 << 63
        ):
            raise Breach(f"metric {name} must be a finite number, not {show(value)}")
        self._now.measures.metrics[text("a metric's name", name)] = number + 0

    def row(self, table: str, /, **values: Any) -> None:
        """Append a row to a table of the trace."""
        for name, value in values.items():
            try:
                values[name] = PLAIN.fix(value, [])
            except Unfit as error:
                raise Breach(f"in table {table}, {error.under(name)}") from None
        self._now.measures.tables.setdefault(text("a table's name", table), []).append(values)

    def end(self, reason: str) -> None:
        """Make this tick the last."""
        self._now.colony.ended = text("a reason", reason)

    def _cause(self) -> int:
        return WORLD

    def _identity(self) -> tuple[int, int]:
        return WORLD, _name_key(self._source)

    def _address(self, id: int) -> int:
        if not 0 <= operator.index(id) < self._census.next_id:
            raise no_such_agent(id)
        return int(id)

    def _find(self, ids: Ints | Sequence[int]) -> tuple[Ints, Any]:
        wanted = np.asarray(ids, np.int64)
        groups, keys = self._census.find_all(wanted)
        if any_of(groups < 0):
            raise LookupError(f"agent {wanted[groups.argmin()]} is not in the colony")
        return groups, keys

    def _expect(self, group: int, count: int) -> int:
        """Agents without a parent take their keys from this system and their lineage."""
        if not 0 <= count <= MAX_AGENTS:
            raise Breach(f"cannot spawn {count:,} agents: the limit is {MAX_AGENTS:,}")
        key = _name_key(self._source, self._census.groups[group].lineage)
        return self._census.expect(self.tick, [group] * count, [WORLD] * count, [key] * count)
