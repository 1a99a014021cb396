"""The DECIDE phase: every agent that is awake takes one step, and asks are served in rounds."""

import collections
import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..traces.encoding import column_list
from ..traces.records import Failure
from . import asks, post, tasks
from .actors import AWAKE, Roster, Slot
from .ahead import Ahead, Crowd
from .arrays import locate
from .cohort_context import CohortContext
from .cohorts import Members
from .context import Context
from .errors import Breach, blame, is_breach
from .hashing import derive_all, split
from .outbox import typed_rows
from .tasks import Task
from .values import Intent, Mail, Message, Outcome
from .verdicts import Intents
from .view import as_breach

if TYPE_CHECKING:
    from .moment import Moment

log = logging.getLogger("tickwork")


def decide(now: "Moment") -> None:
    Turn(now).run()


def _refuse_returned(returned: object) -> None:
    first = returned[0] if isinstance(returned, (list, tuple)) and returned else returned
    if isinstance(first, (Intent, Message)):
        raise Breach(
            f"its step returned {type(first).__name__}, which nothing reads; "
            f"use {'ctx.intend' if isinstance(first, Intent) else 'ctx.send'}"
        )


class Turn:
    def __init__(self, now: "Moment") -> None:
        colony = now.colony
        self.now, self.tick, self.actors = now, now.tick, colony.census.actors
        self.next_id, self.view = colony.census.next_id, colony.view("ctx.view")
        self.seed = split(colony.seed, "step", now.tick)
        #: By kind, each actor's id and then its intent, with no tuple to make or take apart.
        self.intents: dict[type, list[Any]] = collections.defaultdict(list)
        self.sent = now.outbox.from_actors
        self.mail: dict[int, list[Mail]] = {}
        self._held_children: dict[int, list[int]] = {}
        self._held: dict[int, list[Outcome]] = {}
        self.failed: dict[int, None] = {}

    def run(self) -> None:
        census = self.now.colony.census
        if self.actors.slots:
            self._deliver()
            self._step_actors()
        for group, members in self._in_order(list(census.cohorts.items())):
            if len(members.ids):
                members.step(self, group)

    def step_cohort(self, group: int, members: Members) -> None:
        try:
            ctx = CohortContext(self, group, members.ids, members.keys, members.subscribed)
            _refuse_returned(members.state.step(ctx))  # type: ignore[func-returns-value]
        except Exception as error:
            who = f"{members.owner} (agents {members.ids[0]} to {members.ids[-1]})"
            raise blame(self.tick, who, as_breach(error, self.view)) from error
        members.check(self.tick, self.now.colony.census.owners)

    def _in_order(self, items: list[Any]) -> Iterable[Any]:
        return reversed(items) if self.now.colony.backwards else items

    def _deliver(self) -> None:
        """Hand out last tick's mail, wake who is due, and hold for sleepers what must wait."""
        colony, actors = self.now.colony, self.actors
        if colony.letters:
            self.mail = post.to_actors(colony.letters, actors.slots, actors.subscribers)
        actors.wake_due(self.tick, self.mail)
        self.roster = actors.awake
        for id, slot in actors.holding.items():
            extra = slot.extras()
            self._held[id], self._held_children[id] = extra.outcomes, extra.children
            extra.outcomes, extra.children = [], []
        actors.holding.clear()
        if len(self.roster.ids) < len(actors.slots):
            self._hold_for_sleepers()

    def _hold_for_sleepers(self) -> None:
        actors = self.actors
        for slot, child in self._births():
            if slot.wake != AWAKE:
                slot.extras().children.append(child)
                actors.touch(slot)
        for verdicts in self.now.colony.verdicts.values():
            slots: list[Any] = list(map(actors.slots.get, verdicts.actors.tolist()))
            rows = [row for row, slot in enumerate(slots) if slot and slot.wake != AWAKE]
            for row, outcome in zip(rows, verdicts.outcomes(np.array(rows, np.int64)), strict=True):
                slots[row].extras().outcomes.append(outcome)
                actors.touch(slots[row])

    def _births(self) -> Iterator[tuple[Slot, int]]:
        """Last tick's children whose parents are actors, each after its parent."""
        for births in self.now.colony.births:
            for child, parent in enumerate(column_list(births.parents), births.first):
                if slot := self.actors.slots.get(parent):
                    yield slot, child

    @functools.cached_property
    def children(self) -> dict[int, list[int]]:
        """By parent. Made only if someone reads them."""
        children = self._held_children
        for slot, child in self._births():
            if slot.wake == AWAKE:
                children.setdefault(slot.id, []).append(child)
        return children

    @functools.cached_property
    def outcomes(self) -> list[Sequence[Outcome]]:
        """For each row of the roster. Made only if someone reads them."""
        roster = self.roster
        each: list[Any] = [tuple(self._held.get(id, ())) for id in roster.ids] if self._held else []
        for verdicts in self.now.colony.verdicts.values():
            found, rows = locate(roster.id_array, verdicts.actors)
            outcomes = verdicts.outcomes(None if len(found) == len(verdicts.actors) else found)
            if not each and found is rows:  # the common case: one intent from everyone
                each = list(zip(outcomes))
                continue
            each = each or [()] * len(roster.ids)
            for row, outcome in zip(rows.tolist(), outcomes, strict=True):
                each[row] += (outcome,)
        return each or [()] * len(roster.ids)

    def _step_actors(self) -> None:
        roster = self.roster
        waiting = self.start(self._steps, Context, self.seed, roster, roster.agents)
        callees: dict[int, Slot] = {}
        rounds = 0
        while waiting := tasks.run_effects(self.now, waiting):
            callees |= asks.serve(self, waiting, rounds)
            if self.failed:
                waiting = [task for task in waiting if task[1]._identity()[0] not in self.failed]
            waiting, rounds = tasks.resume(waiting), rounds + 1
        if self.failed:
            self._apply_policies()
        rosters = [self.actors.awake]
        if sleepers := [callees[id] for id in sorted(callees) if id not in self.failed]:
            rosters.append(Roster(sleepers))
        self.now.colony.census.check_actors(self.tick, rosters)
        self._collect()

    def start(
        self, run: Any, context: type[Context], seed: int, roster: Roster, work: list[Any]
    ) -> list[Task]:
        """One coroutine takes actor after actor. When one waits, a new one takes the rest."""
        queue: Iterator[Any] = zip(roster.ids, range(len(work)), work, strict=True)
        if self.now.colony.backwards:
            queue = reversed(list(queue))
        crowd, waiting = Crowd(derive_all(seed, roster.keys)), []
        while True:
            ctx = context(self, Ahead(crowd))
            coroutine = run(ctx, queue)
            try:
                waiting.append((coroutine, ctx, tasks.advance(coroutine)))
            except StopIteration:
                return waiting  # type: ignore[return-value]

    async def _steps(self, ctx: Any, queue: Iterator[tuple[int, int, Any]]) -> None:
        rng = ctx.rng
        for ctx.id, rng.row, agent in queue:
            rng.drawn = 0
            try:
                if (returned := await agent.step(ctx)) is not None:
                    _refuse_returned(returned)
            except Exception as error:  # noqa: BLE001
                self.fail(ctx.id, error)

    def fail(self, id: int, error: Exception) -> None:
        agent, error = self.actors.slots[id].agent, as_breach(error, self.view)
        failure = blame(self.tick, f"agent {id} ({type(agent).__name__})", error)
        if agent.on_failure == "stop" or is_breach(error):
            raise failure
        log.warning("%s", failure)
        self.failed[id] = None

    def _apply_policies(self) -> None:
        """Drop what the failed steps emitted, and restart or retire their agents."""
        failed, now = self.failed, self.now
        for pairs in self.intents.values():
            pairs[:] = [item for at, item in enumerate(pairs) if pairs[at & ~1] not in failed]
        self.sent[:] = [letter for letter in self.sent if letter[0] not in failed]
        now.orders[:] = [order for order in now.orders if order[0] not in failed]
        for id in sorted(failed):
            now.events.failures.append(
                Failure(id, now.colony.census.recover(self.actors.slots[id]))
            )

    def _collect(self) -> None:
        now = self.now
        for kind, pairs in self.intents.items():
            if not (ids := pairs[::2]):
                continue
            rows = typed_rows(now, Intent, kind, ids, pairs[1::2])
            if ids == self.roster.ids:
                intents = Intents(self.roster.id_array, self.roster.keys, rows, in_order=True)
            else:
                actors = np.fromiter(ids, np.int64, len(ids))
                intents = Intents(actors, self.actors.keys_of(actors), rows)
            now.intents.setdefault(kind, []).append(intents)
        if self.sent:
            now.outbox.collect_actors(now)
