"""Births and deaths. They take effect between phases, so no table changes under a loop."""

import collections
import itertools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..traces.encoding import to_column, whole_column
from ..traces.records import WORLD, Births, Deaths
from .actors import Roster, Slot
from .arrays import Ints, Words, locate, read_only
from .census import Nursery
from .cohort_context import CohortSetup
from .cohorts import check_rows, make_members
from .context import Setup
from .errors import RunFailed, blame
from .hashing import derive_all, split
from .model import Agent
from .observations import Observations
from .rng import Rng
from .streams import Streams
from .system_context import SystemContext
from .view import as_breach, freeze

if TYPE_CHECKING:
    from .moment import Moment

MAX_GENERATIONS = 1000  # of births and deaths that cause more, between two phases

_FIRST = operator.itemgetter(0)


def carry_out_orders(now: "Moment") -> None:
    """Do what steps asked for themselves, in order of agent, whoever stepped first."""
    if not now.orders and not now.broods:
        return
    colony = now.colony
    census, actors = colony.census, colony.census.actors
    spawned: list[tuple[int, int, Any, int]] = []  # (parent, group, the child or its brood, row)
    for id, verb, argument in sorted(now.orders, key=_FIRST):
        slot = actors.slots.get(id)
        if verb == "stop":
            if id not in now.left:
                census.leaving.setdefault(id, ("stopped", ""))
        elif slot is None:  # a cohort's member, or an actor that a handler has removed
            if verb.endswith("subscribe") and (found := census.find(id)):
                members = census.cohorts[found[0]]
                members.subscribe(members.ids.searchsorted(id), argument, verb == "subscribe")
        elif verb == "sleep":
            actors.set_wake(slot, argument)
        elif verb == "spawn":
            spawned.append((id, census.group_for(type(argument), slot.group), argument, 0))
        elif verb == "start":
            colony.deferred.add(*argument)
        else:
            actors.subscribe(slot, argument, verb == "subscribe")
    for brood, (group, parents, _) in enumerate(now.broods):
        alive = (census.find_all(parents)[0] >= 0).tolist()
        spawned += [
            (id, group, brood, row) for row, id in enumerate(parents.tolist()) if alive[row]
        ]
    if spawned:
        _conceive(now, sorted(spawned, key=_FIRST))


def _conceive(now: "Moment", spawned: list[tuple[int, int, Any, int]]) -> None:
    census = now.colony.census
    parents, groups = [birth[0] for birth in spawned], [birth[1] for birth in spawned]
    first = census.expect(now.tick, groups, parents, census.find_all(np.array(parents))[1].tolist())
    broods: dict[int, list[tuple[int, int]]] = {}
    for id, (_, _, child, row) in enumerate(spawned, first):
        if isinstance(child, Agent):
            census.nursery.agents[id] = child
        else:
            broods.setdefault(child, []).append((id, row))
    for brood, children in broods.items():
        group, _, columns = now.broods[brood]
        ids, rows = np.array(children).T
        census.nursery.columns.append(
            (group, ids, {n: c[rows] if c.ndim else c for n, c in columns.items()})
        )


def settle(now: "Moment") -> None:
    """Let in the newborn, and then let out the leaving, until the world's hooks add no more."""
    census = now.colony.census
    for _ in range(MAX_GENERATIONS):
        if census.nursery.keys:
            _welcome(now)
        elif census.leaving:
            _dismiss(now)
        else:
            return
    raise RunFailed(
        f"tick {now.tick}: the world's `born` and `died` keep causing births and deaths"
    )


def _hook(now: "Moment", name: str, *ids: Ints) -> None:
    wave = len(now.events.births) + len(now.events.deaths)
    try:
        getattr(now.colony.world, name)(
            SystemContext(now, f"system {name}", (name, now.tick, wave)), *ids
        )
    except Exception as error:
        raise blame(now.tick, f"the world's {name}", error) from error


def _welcome(now: "Moment") -> None:
    colony, census = now.colony, now.colony.census
    nursery, count = census.nursery, len(census.nursery.keys)
    ids = read_only(np.arange(nursery.first, nursery.first + count))
    parents = read_only(np.fromiter(nursery.parents, np.int64, count))
    keys = np.fromiter(nursery.keys, np.uint64, count)

    sensed, now.observations = now.observations, Observations()
    _hook(now, "born", ids, parents)
    endowed, now.observations = now.observations, sensed
    census.nursery = nursery.after(count)

    used = sorted(set(nursery.groups))
    mixed = len(used) > 1
    numbers = np.searchsorted(used, nursery.groups) if mixed else np.zeros(count, np.int64)
    lineages = [census.groups[group].lineage for group in used]
    now.events.births.append(
        Births(nursery.first, lineages, to_column(numbers), to_column(parents), to_column(keys))
    )
    birth = _Birth(now, nursery, endowed, colony.view("ctx.view"))
    slots = []
    for number, group in enumerate(used):
        at = (numbers == number).nonzero()[0]
        if census.groups[group].cohort:
            birth.of_members(group, ids[at], keys[at], parents[at])
        else:
            slots += birth.of_actors(group, ids[at], keys[at], parents[at])
    if slots:
        roster = Roster(sorted(slots, key=operator.attrgetter("id")) if mixed else slots)
        census.actors.add(roster.slots)
        census.check_actors(now.tick, [roster])
        for each, agents in roster.by_group:
            for id in each if agents[0].on_failure == "restart" else ():
                census.remember_origin(census.actors.slots[id])


class _Birth:
    def __init__(self, now: "Moment", nursery: Nursery, endowed: Observations, view: Any) -> None:
        self.tick, self.census = now.tick, now.colony.census
        self.nursery, self.endowed, self.view = nursery, endowed, view
        self.seed = split(now.colony.seed, "birth")

    def of_actors(self, number: int, ids: Ints, keys: Words, parents: Ints) -> list[Slot]:
        group, given = self.census.groups[number], self.nursery.agents
        each = ids.tolist()
        if group.solo:
            rows = [slice(row, row + 1) for row in range(len(ids))]
            agents = [
                group.actor_class(self._cohort(number, ids[r], keys[r], parents[r])) for r in rows
            ]
        else:
            try:
                fresh = iter(group.fresh_actors(sum(id not in given for id in each)))
            except Exception as error:
                raise blame(self.tick, f"a new {group.kind.__name__}", error) from error
            agents = [given[id] if id in given else next(fresh) for id in each]
            if group.kind.setup is not Agent.setup:
                for details in zip(
                    agents,
                    each,
                    derive_all(self.seed, keys).tolist(),
                    parents.tolist(),
                    strict=True,
                ):
                    self._set_up(*details)
        return list(map(Slot, each, keys.tolist(), itertools.repeat(number), agents))

    def _set_up(self, agent: Agent, id: int, seed: int, parent: int) -> None:
        elder = self.census.actors.slots.get(parent)
        state = freeze(elder.agent, "ctx.parent_state") if elder else None
        try:
            agent.setup(
                Setup(
                    id,
                    self.tick,
                    Rng(seed),
                    self.view,
                    self.endowed.of(id),
                    None if parent == WORLD else parent,
                    state,
                )
            )
        except Exception as error:
            raise blame(
                self.tick,
                f"the setup of agent {id} ({type(agent).__name__})",
                as_breach(error, self.view),
            ) from error

    def of_members(self, number: int, ids: Ints, keys: Words, parents: Ints) -> None:
        members = self.census.cohorts[number]
        newborn = self._cohort(number, ids, keys, parents)
        try:
            members.add(ids, keys, newborn)
        except Exception as error:
            raise blame(self.tick, members.owner, error) from error
        members.check(self.tick, self.census.owners)

    def _cohort(self, number: int, ids: Ints, keys: Words, parents: Ints) -> Any:
        """The newborn of one group as a cohort of their own, set up."""
        census = self.census
        group, members = census.groups[number], census.cohorts.get(number)
        who = f"the setup of {group.lineage} (agents {ids[0]} to {ids[-1]})"
        try:
            state = make_members(group.kind, group.fields, len(ids))
            if members is None:
                elder = census.actors.slots.get(int(parents[0]))
                heirs = np.arange(int(elder is not None and elder.group == number))
                elders = elder.agent.member if elder and len(heirs) else None
            else:
                for name, value in members.shared().items():
                    setattr(state, name, value)
                heirs, rows = locate(members.ids, parents)
                elders = members.some(rows) if len(heirs) else None
            for owner, patched, columns in self.nursery.columns:
                if owner == number:
                    _patch(state, ids, patched, columns)
            rng, observed = Streams(derive_all(self.seed, keys)), self.endowed.of_all(ids)
            state.setup(
                CohortSetup(
                    ids,
                    self.tick,
                    rng,
                    self.view,
                    observed,
                    parents,
                    heirs,
                    freeze(elders, "ctx.parent_state"),
                )
            )
        except Exception as error:
            raise blame(self.tick, who, as_breach(error, self.view)) from error
        check_rows(self.tick, who, state, ids)
        return state


def _patch(state: Any, ids: Ints, patched: Ints, columns: dict[str, Any]) -> None:
    found, rows = locate(ids, patched)
    for name, given in columns.items():
        cells = getattr(state, name)
        if cells.ndim < given.ndim:  # one default number stands for a whole row
            cells = np.multiply.outer(cells, np.ones(given.shape[1:], cells.dtype))
            setattr(state, name, cells)
        cells[rows] = given[found] if given.ndim else given


def _dismiss(now: "Moment") -> None:
    census = now.colony.census
    ids = np.fromiter(census.leaving, np.int64, len(census.leaving))
    ids.sort()
    ids, each = read_only(ids), ids.tolist()
    _hook(now, "died", ids)
    now.left.update(each)
    if census.actors.slots:
        actors = list(filter(census.actors.slots.__contains__, each))
        census.actors.remove(actors)
        census.owners.release(actors)
    for members in census.cohorts.values():
        members.remove(ids)
    ways: dict[tuple[str, str], list[int]] = collections.defaultdict(list)
    for id in each:
        ways[census.leaving.pop(id)].append(id)
    for way, alike in ways.items():
        causes = [census.causes.pop(id, WORLD) for id in alike] if census.causes else [WORLD]
        blamed = whole_column(causes) if max(causes) > WORLD else None
        now.events.deaths.append(Deaths(whole_column(alike), *way, blamed))
