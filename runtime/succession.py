"""A whole colony carried over to new code, and learned state handed on to a new colony."""

import itertools
from typing import Any

import msgspec
import numpy as np

from ..traces.encoding import array_from_map, unpack
from ..traces.errors import UsageError
from ..traces.records import BEFORE_TICK_0, Snapshot, TickRecord, digest
from . import snapshots
from .actors import Roster
from .census import Group
from .codecs import Source
from .colony import Colony
from .errors import nearest
from .kinds import check_kind
from .migrations import Migration
from .model import Agent, Cohort
from .schema import encoder, fields_of, pack_with_blobs


def carry_over(
    snapshot: Snapshot, migration: Migration, world: type, founders: list[Group]
) -> Colony:
    """The snapshot's colony in today's classes. `founders` replace its first groups."""
    state, catalogue = unpack(snapshot.state), migration.catalogue
    was = [group["kind"] for group in state["groups"]]
    catalogue.add_all([world, *(group.kind for group in founders)])
    groups = founders + [_later_group(migration, g) for g in state["groups"][len(founders) :]]
    state["world"] = migration.state(world, state["world_kind"], state["world"])
    state["world_kind"], state["groups"] = world.__name__, [group.stored() for group in groups]
    for number, cohort in state["cohorts"].items():
        size = len(array_from_map(cohort["ids"]))
        cohort["state"] = migration.state(groups[number].kind, was[number], cohort["state"], size)

    def agent(number: int, raw: Any) -> Any:
        group = groups[number]
        if group.solo and raw.keys() != {"member"}:
            raise UsageError(f"{was[number]} was an Agent, and cannot become a Cohort in mid-run")
        if group.solo:
            return {"member": migration.state(group.kind, was[number], raw["member"])}
        return migration.state(group.kind, was[number], raw)

    for slot in state["actors"]:
        slot[3] = agent(slot[2], slot[3])
        extra = slot[5] if len(slot) > 5 and slot[5] else {}
        for outcome in extra.get("outcomes", ()):
            outcome |= {name: _stored(migration.value(held))[0] for name, held in outcome.items()}
        if extra.get("origin"):
            migration.add_blobs(extra["origin"][1])
            born = agent(slot[2], extra["origin"][0])
            extra["origin"] = _stored(
                fields_of(groups[slot[2]].actor_class).load(born, migration.source)
            )

    events = encoder.encode(migration.events(snapshot.record.events()))
    digests = msgspec.structs.replace(snapshot.record.digests, events=digest(events))
    record = msgspec.structs.replace(snapshot.record, digests=digests, packed_events=events)
    colony = snapshots.rebuild(msgspec.structs.replace(snapshot, record=record), state, catalogue)
    systems = {system.name for system in colony.schedule.systems}
    colony.disabled = [name for name in colony.disabled if name in systems]
    for slot in colony.census.actors.slots.values():
        if slot.agent.on_failure == "restart" and not (slot.extra and slot.extra.origin):
            colony.census.remember_origin(slot)  # its kind did not restart before
    return colony


def starting_point(colony: Colony) -> Snapshot:
    """The snapshot that an epoch runs from: the last tick's chain, with the state as it is now."""
    digests = msgspec.structs.replace(colony.record.digests, state=colony.state_digest())
    colony.record = msgspec.structs.replace(colony.record, digests=digests)
    snapshot = snapshots.take(colony)
    snapshots.restore(snapshot, colony.catalogue.loader)
    return snapshot


def _later_group(migration: Migration, stored: dict[str, Any]) -> Group:
    """One that came into being when an agent of a new kind was spawned."""
    kind = migration.find(stored["kind"])
    if not issubclass(kind, Cohort if stored["cohort"] else (Agent, Cohort)):
        raise UsageError(f"{stored['kind']} is no longer the kind of class that it was")
    check_kind(kind)
    fields = {name: v for name, v in stored["fields"].items() if name in fields_of(kind).fields}
    return Group(stored["lineage"], kind, stored["cohort"], fields)


def _stored(value: Any) -> list[Any]:
    data, blobs = pack_with_blobs(value)
    return [unpack(data), blobs]


def inherit(colony: Colony, snapshot: Snapshot, migration: Migration) -> None:
    """Give tick 0's agents the heritable fields of the snapshot's, who take turns by id."""
    state, census = unpack(snapshot.state), colony.census
    heirs = [n for n, g in enumerate(census.groups) if g.kind.heritable and len(census.ids_of([n]))]
    if not heirs:
        kinds = ", ".join(dict.fromkeys(group.kind.__name__ for group in census.groups))
        raise UsageError(
            f"no kind here ({kinds}) says what it learns; name those fields in its class, "
            'as in heritable = ("memories",)'
        )
    for number in heirs:
        _bestow(colony, number, _donors(state, census.groups[number], migration))
    was = colony.record
    sections = was.packed_inputs, was.packed_events, was.packed_measures
    colony.record = TickRecord.seal(BEFORE_TICK_0, 0, *sections, colony.state_digest())


def _donors(state: dict[str, Any], heirs: Group, migration: Migration) -> list[tuple[Any, int]]:
    """Each donor's fields and its row in them: from the same lineage, or else the same kind."""
    kind, names = heirs.kind, list(heirs.kind.heritable)
    for name in names:
        if name not in (fields := fields_of(kind).fields):
            raise UsageError(f"{kind.__name__}.heritable names {name!r}; {nearest(name, fields)}")
    groups = list(enumerate(state["groups"]))
    alike = [n for n, group in groups if migration.is_now(group["kind"], kind)]
    donors = []
    for number in [n for n, group in groups if group["lineage"] == heirs.lineage] or alike:
        was = state["groups"][number]["kind"]
        if cohort := state["cohorts"].get(number):
            size = len(array_from_map(cohort["ids"]))
            learned = migration.some(kind, was, cohort["state"], names, size)
            donors += [(learned, row) for row in range(size)]
        for slot in state["actors"]:
            if slot[2] == number:
                raw = slot[3].get("member", slot[3]) if issubclass(kind, Cohort) else slot[3]
                donors.append((migration.some(kind, was, raw, names, 1), 0))
    if not donors:
        raise UsageError(f"it has no living {kind.__name__} for lineage {heirs.lineage}")
    return donors


def _bestow(colony: Colony, number: int, donors: list[tuple[Any, int]]) -> None:
    census, turns = colony.census, itertools.cycle(donors)
    group, record = census.groups[number], fields_of(census.groups[number].kind)
    columns = record.arrays if issubclass(group.kind, Cohort) else {}

    def endow(state: Any, size: int) -> None:
        chosen = list(itertools.islice(turns, size))
        others = _stored({n: v for n, v in chosen[0][0].items() if n not in columns})
        for name, value in record.load_some(others[0], Source(others[1])).items():  # its own copy
            setattr(state, name, value)
        for name in filter(columns.__contains__, group.kind.heritable):
            cells = np.stack([learned[name][row] for learned, row in chosen])
            if cells.shape[1:] != (shape := getattr(state, name).shape[1:]):
                raise UsageError(
                    f"column {name} of {record.name} has rows of shape {cells.shape[1:]} there, "
                    f"and of {shape} here"
                )
            setattr(state, name, cells)
        getattr(state, "__dict__", {}).clear()  # its cached properties

    if group.cohort:
        members = census.cohorts[number]
        endow(members.state, len(members.ids))
        members.check(0, census.owners)
        return
    slots = [slot for slot in census.actors.slots.values() if slot.group == number]
    for slot in slots:
        endow(census.state_of(slot.id), 1)
    census.check_actors(0, [Roster(slots)])
    for slot in slots:
        if slot.agent.on_failure == "restart":
            census.remember_origin(slot)
