"""A cohort whose members live on workers. The colony keeps their ids and a digest of each."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ..traces.encoding import array_from_map, from_gaps
from .arrays import Bools, Ints, Words, locate
from .codecs import Unfit
from .cohorts import Members, check_members, member_digests, shared_fields, take_rows
from .colony import Colony
from .errors import RunFailed
from .model import Cohort
from .owners import Owners
from .post import Letters
from .rows import Rows, pick
from .schema import PLAIN, encoder
from .shards import Joining, Order, Packed, Report, Step
from .verdicts import Intents

if TYPE_CHECKING:
    from .decide import Turn

#: Sends an order to some workers, by number, at once, and gives their reports.
Exchange = Callable[[dict[int, bytes]], dict[int, bytes]]


def spread(colony: Colony, workers: int, exchange: Exchange) -> int:
    """Hand the cohorts that allow it to the workers. Returns how many there are."""
    cohorts = colony.census.cohorts
    spreading = [number for number, members in cohorts.items() if members.kind.spreads]
    for number in spreading:
        cohorts[number] = Spread(cohorts[number], colony, workers, exchange)
    return len(spreading)


@dataclasses.dataclass
class _Worker:
    """What a worker has yet to be told. It rides on the next order, which saves a barrier."""

    joining: list[Joining] = dataclasses.field(default_factory=list)
    leaving: list[int] = dataclasses.field(default_factory=list)
    afresh: bool = True
    told: set[str] = dataclasses.field(default_factory=set)


class Spread(Members):
    _whole: Cohort | None

    def __init__(self, local: Members, colony: Colony, workers: int, exchange: Exchange) -> None:
        self._colony, self._exchange, self._count = colony, exchange, workers
        super().__init__(local.lineage, local.state)
        self.topics = local.topics
        self.enrol(local.ids, local.keys)
        self.rewritten()

    @property
    def state(self) -> Cohort:
        """All members, fetched. Only snapshots, settings and systems that read a column need it."""
        if self._whole is None:
            self._whole = self.some(np.arange(len(self.ids)))
        return self._whole

    @state.setter
    def state(self, state: Cohort) -> None:
        self._whole = state

    def shared(self) -> dict[str, Any]:
        return shared_fields(self._template)

    def hashed(self) -> object:
        return self.shared(), self._digests

    def rewritten(self) -> None:
        whole = self.state
        self._workers = [_Worker() for _ in range(self._count)]
        self._homes: Ints = np.empty(0, np.int64)
        self._digests = member_digests(whole, 0)
        self._deal(self.ids, self.keys, whole)

    def add(self, ids: Ints, keys: Words, newborn: Cohort) -> None:
        # The newborn are checked here, since they leave before `check` is called.
        check_members(self._colony.tick + 1, self.owner, newborn, ids, self._colony.census.owners)
        changes_shared = encoder.encode(shared_fields(newborn)) != self._shared_as_dealt
        if changes_shared:  # every worker must learn of it, so gather all and deal again
            Members._append(self, newborn)
        super().add(ids, keys, newborn)
        if changes_shared:
            self.rewritten()
        else:
            self._whole = None
            self._deal(ids, keys, newborn)

    def check(self, tick: int, owners: Owners) -> None:
        """Workers check their own members."""

    def some(self, rows: Ints) -> Cohort:
        if self._whole is not None:
            return take_rows(self._whole, rows)
        wanted, which = np.unique(rows, return_inverse=True)
        shares = self._shares(wanted)
        reports = self._send(
            {worker: {"fetch": self.ids[at].tolist()} for worker, at in shares.items()}
        )
        parts = [
            report.fetched.load(self._colony.catalogue)
            for report in reports.values()
            if report.fetched
        ]
        if not parts:
            return take_rows(self._template, wanted)
        order = np.concatenate(list(shares.values())).argsort()[which]
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])[order]
            for name in self.columns
        }
        return self.kind(**self.shared(), **columns)

    def step(self, turn: "Turn", group: int) -> None:
        colony, now = self._colony, turn.now
        view, observed = self._view(turn.tick), self._observed(turn)
        shares = self._shares(np.arange(len(self.ids)))
        common = turn.tick, colony.seed, turn.next_id, view
        pending = colony.record.packed_events, [letters.ranks for letters in colony.letters]
        steps = {
            worker: {
                "step": Step(
                    *common,
                    None if observed is None else pick(observed, rows),
                    {topic: on[rows] for topic, on in self.topics.items()},
                    *pending,
                )
            }
            for worker, rows in shares.items()
        }
        self._whole = None
        for worker, report in self._send(steps).items():
            self._digests[shares[worker]] = np.frombuffer(report.digests, np.uint8).reshape(-1, 32)
            self._take(turn, report)
            now.orders += report.orders
            for parents, columns in report.broods:
                arrays = {name: array_from_map(cells) for name, cells in columns.items()}
                now.broods.append((group, np.array(parents, np.int64), arrays))

    def _take(self, turn: "Turn", report: Report) -> None:
        """Put a worker's intents and mail where a local step would have."""
        now, find = turn.now, self._colony.catalogue.find
        for block in report.intents:
            actors = from_gaps(block.actors)
            rows = Rows.load(block.kind, len(actors), block.fields, find)
            now.intents.setdefault(rows.kind, []).append(
                Intents(actors, self._keys_of(actors), rows)
            )
        for mail in report.letters:
            keys = self._keys_of(from_gaps(mail.senders))
            letters = Letters.load(mail, keys, find)
            addresses = np.array([now.outbox.topic(topic) for topic in letters.topics], np.int64)
            to, broadcast = letters.to, letters.to < 0
            to[broadcast] = addresses[-1 - to[broadcast]]
            now.outbox.add_from_agents(
                now, letters.senders, keys, letters.ordinals, to, letters.rows
            )

    def _keys_of(self, ids: Ints) -> Words:
        return self.keys[locate(self.ids, ids)[1]]

    def _view(self, tick: int) -> Packed | None:
        world = self._colony.world
        view = world.view()
        if view is world:
            self._colony.check_world(tick)
        if view is not None and not isinstance(view, msgspec.Struct):
            raise RunFailed(
                f"tick {tick}: to reach workers, the world's view must be a struct or None"
            )
        return None if view is None else Packed.of(view, self._colony.catalogue)

    def _observed(self, turn: "Turn") -> Any:
        observed = turn.now.observations.of_all(self.ids)
        if isinstance(observed, list):
            classes: list[type] = []
            try:
                PLAIN.fix_each(observed, classes)
            except Unfit as error:
                raise RunFailed(
                    f"tick {turn.tick}: to reach a worker, an observation {error.why}"
                ) from None
            self._colony.catalogue.add_all(classes)
        return observed

    def _append(self, newborn: Cohort) -> None:
        """`add` deals the newborn out."""

    def _keep(self, keep: Bools) -> None:
        for id, home in zip(self.ids[~keep].tolist(), self._homes[~keep].tolist(), strict=True):
            self._workers[home].leaving.append(id)
        self._homes, self._digests, self._whole = self._homes[keep], self._digests[keep], None

    def _deal(self, ids: Ints, keys: Words, state: Cohort) -> None:
        """Give each new member to the worker that has the fewest."""
        loads, homes = np.bincount(self._homes, minlength=self._count), np.empty(len(ids), np.int64)
        for row in range(len(ids)):
            homes[row] = loads.argmin()
            loads[homes[row]] += 1
        for home in np.unique(homes).tolist():
            mine = homes == home
            packed = Packed.of(take_rows(state, mine), self._colony.catalogue)
            self._workers[home].joining.append(
                Joining(ids[mine].tolist(), keys[mine].tolist(), packed)
            )
        self._homes = np.concatenate([self._homes, homes])
        self._digests = np.concatenate([self._digests, member_digests(state, len(ids))])
        self._template = take_rows(state, ids[:0])
        self._shared_as_dealt = encoder.encode(self.shared())

    def _shares(self, rows: Ints) -> dict[int, Ints]:
        homes = self._homes[rows]
        return {home: rows[homes == home] for home in np.unique(homes).tolist()}

    def _send(self, wanted: dict[int, dict[str, Any]]) -> dict[int, Report]:
        catalogue, orders = self._colony.catalogue, {}
        for number, what in wanted.items():
            worker = self._workers[number]
            types = catalogue.describe(
                [name for name in catalogue.names if name not in worker.told]
            )
            orders[number] = encoder.encode(
                Order(self.lineage, types, worker.joining, worker.leaving, worker.afresh, **what)
            )
            self._workers[number] = _Worker(afresh=False, told=worker.told | types.keys())
        answers = self._exchange(orders) if orders else {}
        reports = {
            number: msgspec.msgpack.decode(answers[number], type=Report) for number in orders
        }
        for report in reports.values():
            if report.error is not None:
                raise RunFailed(report.error)
            catalogue.restore(report.types)
            self._colony.remote_seconds += report.seconds
        return reports
