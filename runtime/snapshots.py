"""A whole colony as stored data, and back."""

from typing import Any

import msgspec

from ..traces.encoding import array_from_map, unpack
from ..traces.errors import UsageError
from ..traces.records import Effect, Events, Snapshot
from . import collector
from .actors import Extra, Roster, Slot
from .catalogue import Catalogue
from .census import Group, Nursery
from .codecs import Source, Unfit
from .colony import Colony
from .errors import Diverged
from .loader import Loader
from .post import Letters
from .schema import PLAIN, fields_of, pack_with_blobs
from .values import Outcome
from .verdicts import Verdicts


@collector.paused()
def take(colony: Colony) -> Snapshot:
    census = colony.census
    state = colony.header() | {
        "deferred_functions": colony.deferred.references(colony.catalogue.loader),
        "mail_ranks": [letters.ranks for letters in colony.letters],
        "world_kind": type(colony.world).__name__,
        "world": colony.world,
        "groups": [group.stored() for group in census.groups],
        "actors": list(census.actors.slots.values()),
        "cohorts": {
            group: {
                "ids": members.ids,
                "keys": members.keys,
                "topics": members.topics,
                "state": members.state,
            }
            for group, members in census.cohorts.items()
        },
    }
    data, blobs = pack_with_blobs(state)
    return Snapshot(
        colony.record,
        colony.catalogue.describe(colony.catalogue.names),
        colony.metrics,
        msgspec.Raw(data),
        blobs,
    )


@collector.paused()
def restore(snapshot: Snapshot, loader: Loader) -> Colony:
    """Rebuild the colony, and prove by its digest that it is the same one."""
    catalogue = Catalogue(loader)
    catalogue.restore(snapshot.types)
    try:
        colony = rebuild(snapshot, unpack(snapshot.state), catalogue)
    except Unfit as error:
        raise UsageError(
            f"the snapshot of tick {snapshot.tick} does not fit today's classes: {error}"
        ) from None
    if colony.state_digest() != snapshot.record.digests.state:
        raise Diverged(
            f"the state restored at tick {snapshot.tick} is not the one recorded", snapshot.tick
        )
    return colony


def rebuild(snapshot: Snapshot, state: dict[str, Any], catalogue: Catalogue) -> Colony:
    """`state` stands in for the snapshot's own, and nothing is checked against a digest."""
    find = catalogue.find
    source = Source(snapshot.blobs, find)
    colony = Colony(
        fields_of(find(state["world_kind"])).load(state["world"], source), state["seed"], catalogue
    )
    colony.tick, colony.record, colony.metrics = (
        snapshot.tick,
        snapshot.record,
        dict(snapshot.metrics),
    )
    colony.disabled, colony.ended = state["disabled"], state["ended"]
    colony.oracles = state.get("oracles", {})
    colony.deferred.restore(state["deferred"], state["deferred_functions"], catalogue.loader)
    colony.check_world(colony.tick)

    census = colony.census
    census.nursery = Nursery(state["next_id"])
    for group in state["groups"]:
        census.add_group(
            Group(group["lineage"], find(group["kind"]), group["cohort"], group["fields"])
        )
    for number, stored in state["cohorts"].items():
        members = census.cohorts[number]
        members.state = fields_of(type(members.state)).load(stored["state"], source)
        members.enrol(array_from_map(stored["ids"]), array_from_map(stored["keys"]))
        members.topics = {
            topic: array_from_map(on).copy() for topic, on in stored["topics"].items()
        }
        members.check(colony.tick, census.owners)
    slots = [_slot(census.groups, source, *stored) for stored in state["actors"]]
    census.actors.add(slots)
    census.check_actors(colony.tick, [Roster(slots)])

    load_pending(colony, snapshot.record.events(), state["mail_ranks"])
    return colony


class _Deferring(msgspec.Struct):
    deferred: list[Effect]


def deferred_effects(snapshot: Snapshot) -> list[Effect]:
    """Those under way, read without rebuilding the colony."""
    return msgspec.msgpack.decode(snapshot.state, type=_Deferring).deferred


def load_pending(colony: Colony, events: Events, mail_ranks: list[Any]) -> None:
    """Give a colony what its latest tick left to deliver."""
    find = colony.catalogue.find
    colony.births = events.births
    colony.verdicts = {find(block.kind): Verdicts.load(block, find) for block in events.intents}
    colony.letters = [
        Letters.load(block, array_from_map(ranks), find)
        for block, ranks in zip(events.messages, mail_ranks, strict=True)
    ]


def _slot(
    groups: list[Group],
    source: Source,
    id: int,
    key: int,
    group: int,
    agent: Any,
    wake: int = 0,
    extra: Any = None,
) -> Slot:
    slot = Slot(id, key, group, fields_of(groups[group].actor_class).load(agent, source), wake)
    if extra is not None:
        held = [
            Outcome(**{n: PLAIN.load(v, source) for n, v in raw.items()})
            for raw in extra.pop("outcomes", [])
        ]
        slot.extra = Extra(**extra, outcomes=held)
    return slot
