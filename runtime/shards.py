"""A worker's share of a cohort, and the messages by which the colony drives it."""

import time
from typing import Any

import msgspec
import numpy as np

from ..traces.encoding import array_from_map, is_array, unpack
from ..traces.errors import TickworkError
from ..traces.records import Events, IntentBlock, MessageBlock
from .arrays import locate
from .catalogue import Catalogue
from .census import Group, Nursery
from .codecs import Source
from .cohorts import Members, member_digests
from .colony import Colony
from .decide import Turn
from .errors import Breach, RunFailed
from .loader import Loader
from .model import Cohort, World
from .moment import Moment
from .recorded import RecordedDoor
from .schema import PLAIN, encoder, fields_of, pack_with_blobs
from .snapshots import load_pending
from .verdicts import Verdicts
from .view import freeze


class Packed(msgspec.Struct, array_like=True):
    """A record of a class in the catalogue."""

    kind: str
    data: bytes
    blobs: dict[bytes, bytes]

    @classmethod
    def of(cls, record: object, catalogue: Catalogue) -> "Packed":
        catalogue.add(type(record))
        return cls(type(record).__name__, *pack_with_blobs(record))

    def load(self, catalogue: Catalogue) -> Any:
        return fields_of(catalogue.find(self.kind)).load(unpack(self.data), Source(self.blobs))


class Joining(msgspec.Struct, array_like=True):
    ids: list[int]
    keys: list[int]
    state: Packed


class Step(msgspec.Struct, array_like=True):
    tick: int
    seed: int
    next_id: int
    view: Packed | None
    observations: Any
    topics: dict[str, Any]
    events: bytes  # of the tick before
    mail_ranks: list[Any]


class Order(msgspec.Struct, array_like=True):
    """Changes of membership since the last order, and then a step or a fetch."""

    lineage: str
    types: dict[str, tuple[str, str]]  # those that the worker has not been told of
    joining: list[Joining]
    leaving: list[int]
    afresh: bool = False  # drop the earlier members first
    step: Step | None = None
    fetch: list[int] = []


class Report(msgspec.Struct, array_like=True):
    error: str | None = None
    fetched: Packed | None = None
    types: dict[str, tuple[str, str]] = {}
    digests: bytes = b""
    intents: list[IntentBlock] = []
    letters: list[MessageBlock] = []
    orders: list[tuple[int, str, Any]] = []
    broods: list[tuple[list[int], dict[str, Any]]] = []
    seconds: float = 0.0


class Host:
    """A worker's side. Each cohort's share stands alone in a colony of its own."""

    def __init__(self, loader: Loader) -> None:
        self._catalogue = Catalogue(loader)
        self._shares: dict[str, _Share] = {}
        self._told: set[str] = set()

    def obey(self, packed: bytes) -> bytes:
        began, order = time.thread_time(), msgspec.msgpack.decode(packed, type=Order)
        try:
            report = self._obey(order)
        except (TickworkError, Breach) as error:
            report = Report(str(error))
        report.seconds = time.thread_time() - began
        return encoder.encode(report)

    def _obey(self, order: Order) -> Report:
        catalogue = self._catalogue
        catalogue.restore(order.types)
        self._told |= order.types.keys()
        if order.afresh:
            self._shares.pop(order.lineage, None)
        for joining in order.joining:
            state = joining.state.load(catalogue)
            if order.lineage not in self._shares:
                self._shares[order.lineage] = _Share(order.lineage, state, catalogue)
            self._shares[order.lineage].members.add(
                np.array(joining.ids, np.int64), np.array(joining.keys, np.uint64), state
            )
        share = self._shares[order.lineage]
        members = share.members
        members.remove(np.array(order.leaving, np.int64))
        if order.step is None:
            rows = locate(members.ids, np.array(order.fetch, np.int64))[1]
            return Report(fetched=Packed.of(members.some(rows), catalogue))
        report = share.run(order.step)
        used = {block.kind for block in report.intents} | {block.kind for block in report.letters}
        report.types = catalogue.describe(sorted(used - self._told))
        return report


class _NoWorld(World):
    pass


class _Share(Colony):
    def __init__(self, lineage: str, first: Cohort, catalogue: Catalogue) -> None:
        super().__init__(_NoWorld(), 0, catalogue)
        self.members = self.census.cohorts[0] = Members(lineage, msgspec.structs.replace(first))
        self.census.groups.append(Group(lineage, type(first), True, {}))
        self._view: object = None

    def view(self, path: str) -> Any:
        return freeze(self._view, path)

    def run(self, step: Step) -> Report:
        members, catalogue = self.members, self.catalogue
        self.seed, self.census.nursery = step.seed, Nursery(step.next_id)
        self._view = step.view.load(catalogue) if step.view else None
        members.topics = {topic: array_from_map(on) for topic, on in step.topics.items()}
        load_pending(self, msgspec.msgpack.decode(step.events, type=Events), step.mail_ranks)
        now = Moment(self, step.tick, (), RecordedDoor([]))
        if step.observations is not None:
            now.observations.add(members.ids, _observed(step.observations, catalogue))

        shared = encoder.encode(members.shared())
        with self.guard:
            Turn(now).run()
        if encoder.encode(members.shared()) != shared:
            raise RunFailed(
                f"tick {step.tick}, {members.owner}: it spreads, so may change only its columns"
            )

        letters = now.outbox.seal()
        catalogue.add_all([*now.intents, *(bundle.rows.kind for bundle in letters)])
        return Report(
            digests=member_digests(members.state, len(members.ids)).tobytes(),
            intents=[
                Verdicts(part.actors, part.rows).block()
                for parts in now.intents.values()
                for part in parts
            ],
            letters=[bundle.block() for bundle in letters],
            orders=now.orders,
            broods=[(parents.tolist(), columns) for _, parents, columns in now.broods],
        )


def _observed(stored: Any, catalogue: Catalogue) -> Any:
    return (
        array_from_map(stored)
        if is_array(stored)
        else PLAIN.load_each(stored, Source(find=catalogue.find))
    )
