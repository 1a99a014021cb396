"""Who is in the colony: the groups, their actors and cohorts, and those about to join or leave."""

import copy
import functools
from typing import Any, Literal

import numpy as np

from ..traces.encoding import pack, unpack
from ..traces.records import digest
from .actors import AWAKE, UNTIL_MAIL, Actors, Roster, Slot
from .arrays import Ints, Words, locate
from .catalogue import Catalogue
from .codecs import Source, Unfit
from .cohorts import Members, make_members
from .errors import Breach, nearest
from .hashing import derive, derive_all
from .kinds import check_kind
from .model import Agent, Cohort
from .owners import Owners
from .scenario import MAX_AGENTS
from .schema import fields_of, pack_with_blobs


class Group:
    """The agents of one config entry and their descendants, and their starting fields."""

    def __init__(self, lineage: str, kind: Any, cohort: bool, fields: dict[str, Any]) -> None:
        self.lineage, self.kind, self.cohort, self.fields = lineage, kind, cohort, fields

    @property
    def solo(self) -> bool:
        return issubclass(self.kind, Cohort) and not self.cohort

    @functools.cached_property
    def actor_class(self) -> Any:
        from .solo import solo_class

        return solo_class(self.kind) if self.solo else self.kind

    def fresh_actors(self, count: int) -> list[Any]:
        record = fields_of(self.kind)
        if record.holds_mutables:
            return [record.load(self.fields, Source(fresh=True)) for _ in range(count)]
        if not count:
            return []
        return list(map(self.kind.__copy__, [record.load(self.fields, Source(fresh=True))] * count))

    def stored(self) -> dict[str, Any]:
        return {
            "lineage": self.lineage,
            "kind": self.kind.__name__,
            "cohort": self.cohort,
            "fields": self.fields,
        }


class Nursery:
    """Agents that have an id, and join when the phase ends. Their ids run on from `first`."""

    def __init__(self, first: int) -> None:
        self.first = first
        self.groups: list[int] = []
        self.parents: list[int] = []
        self.keys: list[int] = []
        self.agents: dict[int, Agent] = {}  # for those that do not start from their group's fields
        self.columns: list[tuple[int, Ints, dict[str, Any]]] = []  # the same for members of cohorts

    def after(self, count: int) -> "Nursery":
        """All but the first `count`."""
        rest = Nursery(self.first + count)
        rest.groups, rest.parents, rest.keys = (
            self.groups[count:],
            self.parents[count:],
            self.keys[count:],
        )
        if rest.keys:
            rest.agents, rest.columns = self.agents, self.columns
        return rest


class Census:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.groups: list[Group] = []
        self.actors = Actors()
        self.cohorts: dict[int, Members] = {}  # by group
        self.owners = Owners()
        self.nursery = Nursery(0)
        self.leaving: dict[int, tuple[str, str]] = {}  # each one's reason, and who gave it
        self.causes: dict[int, int] = {}  # for those of them whom an agent's intent removed
        self._born_to: dict[int, int] = {}  # in this tick, by the parent's key
        self._born_in = -1

    @property
    def next_id(self) -> int:
        return self.nursery.first + len(self.nursery.keys)

    def __len__(self) -> int:
        return len(self.actors.slots) + sum(len(members.ids) for members in self.cohorts.values())

    def add_group(self, group: Group) -> int:
        self.catalogue.add(group.kind)
        if group.cohort:
            self.cohorts[len(self.groups)] = Members(
                group.lineage, make_members(group.kind, group.fields, 0)
            )
        self.groups.append(group)
        self.groups_changed()
        return len(self.groups) - 1

    def groups_changed(self) -> None:
        vars(self).pop("groups_digest", None)

    @functools.cached_property
    def groups_digest(self) -> bytes:
        return digest(pack([group.stored() for group in self.groups]))

    def groups_of(self, kind: type | str | None) -> list[int]:
        """The groups of a class and its subclasses, or of a lineage, or all."""
        if isinstance(kind, str):
            lineages = [group.lineage for group in self.groups]
            if kind not in lineages:
                raise LookupError(f"no lineage is named {kind!r}; {nearest(kind, lineages)}")
            return [lineages.index(kind)]
        return [
            n for n, group in enumerate(self.groups) if kind is None or issubclass(group.kind, kind)
        ]

    def group_for(self, kind: type, beside: int | None = None) -> int:
        """The group that a new agent of this class joins: its parent's or else the first."""
        if beside is not None and self.groups[beside].kind is kind:
            return beside
        for number, group in enumerate(self.groups):
            if group.kind is kind:
                return number
        check_kind(kind)
        taken = any(group.lineage == kind.__name__ for group in self.groups)
        lineage = f"{kind.__name__}-{len(self.groups)}" if taken else kind.__name__
        return self.add_group(Group(lineage, kind, issubclass(kind, Cohort), {}))

    def adopt(self, agent: Agent) -> Agent:
        """A copy of an agent about to be spawned, which shares nothing with its maker."""
        record = fields_of(type(agent))
        try:
            if record.holds_mutables:
                return record.copy(agent)  # type: ignore[no-any-return]
        except Unfit as error:
            raise Breach(f"in the new {record.name}, field {error}") from None
        return copy.copy(agent)

    def expect(
        self, tick: int, groups: list[int], parents: list[int], parent_keys: list[int]
    ) -> int:
        """Give ids and lineage keys to agents about to be born. Returns the first id."""
        if len(self.nursery.keys) + len(groups) + len(self) > MAX_AGENTS:
            raise Breach(f"the colony would pass its limit of {MAX_AGENTS:,} agents")
        if tick != self._born_in:
            self._born_in, self._born_to = tick, {}
        ordinals = self._number_births(parent_keys)
        if len(ordinals) == 1:
            keys = [derive(derive(parent_keys[0], tick), ordinals[0])]
        else:
            broods = derive_all(np.fromiter(parent_keys, np.uint64, len(parent_keys)), tick)
            places = np.array(ordinals, np.uint64) if any(ordinals) else 0
            keys = derive_all(broods, places).tolist()
        first, nursery = self.next_id, self.nursery
        nursery.groups += groups
        nursery.parents += parents
        nursery.keys += keys
        return first

    def _number_births(self, parent_keys: list[int]) -> list[int]:
        """Each birth's place among its parent's in this tick."""
        born_to, firsts = self._born_to, dict.fromkeys(parent_keys, 1)
        if len(firsts) == len(parent_keys) and born_to.keys().isdisjoint(firsts):
            born_to |= firsts
            return [0] * len(parent_keys)
        ordinals = []
        for key in parent_keys:
            ordinals.append(born_to.get(key, 0))
            born_to[key] = ordinals[-1] + 1
        return ordinals

    def find(self, id: int) -> tuple[int, int] | None:
        """An agent's group and lineage key, if it is here or about to be."""
        if slot := self.actors.slots.get(id):
            return slot.group, slot.key
        nursery = self.nursery
        if nursery.first <= id < self.next_id:
            return nursery.groups[id - nursery.first], nursery.keys[id - nursery.first]
        for group, members in self.cohorts.items():
            row = members.ids.searchsorted(id)
            if row < len(members.ids) and members.ids[row] == id:
                return group, int(members.keys[row])
        return None

    def find_all(self, ids: Ints) -> tuple[Ints, Words]:
        """The same for many. The group is -1 for an agent that is not here."""
        groups, keys = np.full(len(ids), -1), np.zeros(len(ids), np.uint64)
        for group, members in self.cohorts.items():
            found, rows = locate(members.ids, ids)
            groups[found], keys[found] = group, members.keys[rows]
        if self.actors.slots or self.nursery.keys:
            rest = (groups < 0).nonzero()[0]
            found_rest = [self.find(id) or (-1, 0) for id in ids[rest].tolist()]
            groups[rest] = [group for group, _ in found_rest]
            keys[rest] = np.array([key for _, key in found_rest], np.uint64)
        return groups, keys

    def ids_of(self, groups: list[int]) -> Ints:
        """The living agents of some groups, in order."""
        parts = [self.cohorts[group].ids for group in groups if group in self.cohorts]
        if len(parts) < len(groups):
            everyone = self.actors.everyone
            parts.append(everyone.id_array[np.isin(everyone.groups, groups)])
        if self.nursery.keys:
            parts.append(self.nursery.first + np.isin(self.nursery.groups, groups).nonzero()[0])
        ids = np.sort(np.concatenate(parts)) if parts else np.empty(0, np.int64)
        return ids[~np.isin(ids, list(self.leaving))] if self.leaving else ids

    def state_of(self, id: int) -> Any:
        """An actor, or for a member of a cohort a cohort of that one."""
        if slot := self.actors.slots.get(id):
            return slot.agent.member if self.groups[slot.group].solo else slot.agent
        found = self.find(id)
        if found is None or id >= self.nursery.first:
            raise LookupError(f"agent {id} is not in the colony{' yet' if found else ''}")
        members = self.cohorts[found[0]]
        return members.some(members.ids.searchsorted([id]))

    def check_actors(self, tick: int, rosters: list[Roster]) -> None:
        for roster in rosters:
            for ids, agents in roster.by_group:
                if fields_of(type(agents[0])).holds_mutables:
                    self.owners.release(ids)
        for roster in rosters:
            self.actors.touch_all(roster)
            for ids, agents in roster.by_group:
                self.owners.check(tick, ids, agents)

    def remember_origin(self, slot: Slot) -> None:
        data, blobs = pack_with_blobs(slot.agent)
        slot.extras().origin = [unpack(data), blobs]

    def recover(self, slot: Slot) -> Literal["restarted", "retired"]:
        """Apply the policy of an actor whose step raised. Its half-changed state is dropped."""
        extra = slot.extras()
        if slot.agent.on_failure == "restart" and extra.restarts < slot.agent.max_restarts:
            extra.restarts += 1
            raw, blobs = extra.origin
            self.actors.replace(slot, fields_of(type(slot.agent)).load(raw, Source(blobs)))
            for topic in list(extra.topics):
                self.actors.subscribe(slot, topic, False)
            self.actors.set_wake(slot, AWAKE)
            return "restarted"
        self.actors.set_wake(slot, UNTIL_MAIL)
        self.leaving[slot.id] = "failed", ""
        return "retired"
