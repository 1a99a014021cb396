"""Branching a run at a tick: from a trace, or by rewinding a live run."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ...runtime import inputs as admission
from ...runtime import snapshots
from ...runtime.colony import Colony
from ...runtime.deferred import Place, place
from ...runtime.loader import Loader
from ...runtime.oracle_config import SERVER, Endpoints, is_endpoint_key, models
from ...runtime.scenario import MAX_TICKS, Scenario, whole_number
from ...runtime.schema import encoder
from ...traces import branch, spares
from ...traces.draft import Draft
from ...traces.encoding import unpack
from ...traces.errors import Damaged, TickworkError, UsageError
from ...traces.reader import Trace
from ...traces.records import (
    WORLD,
    Admitted,
    Effect,
    Head,
    Parent,
    Provenance,
    Setting,
    Snapshot,
    Unfinished,
)
from .. import provenance as provenances
from .. import upgrading
from ..calls import Progress, deferred_interrupt, drive
from ..config import Overrides, PathLike, parse_overrides
from ..live import Publisher, Run
from ..paths import fresh_path
from ..recompute import advance, colony_at, epochs_explained, opened
from ..summary import Summary

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

log = logging.getLogger("tickwork")

#: Each is what `Run.submit` takes: an input for the world, or a pair (message, agent).
Injected = Iterable[Any]


def fork(
    trace: PathLike,
    *,
    at: int,
    out: PathLike | None = None,
    ticks: int | None = None,
    set: Overrides = (),
    inputs: Injected = (),
    code: PathLike | None = None,
    upgrade: bool = False,
    publishers: Iterable[Publisher] = (),
    progress: Progress | None = None,
    portal: "BlockingPortal | None" = None,
) -> Summary:
    """Keep a trace's ticks up to `at` in a new trace, and run on from there.

    `set` and `inputs` enter at tick `at + 1`. The parent's later actions and settings carry over,
    and so do the results of the effects that are asked for again. An oracle is called only once
    `set` names its endpoint. With `upgrade`, the fork goes on under today's code in a new epoch.
    """
    with deferred_interrupt() as interrupt:
        with opened(trace) as parent:
            find = provenances.find_code if upgrade else provenances.loader_for
            loader = find(parent, code)
            plan = _Fork(parent, loader, at, set, inputs, upgrade=upgrade)
            path = plan.write(out, ticks)
        live = Run.reopen(path, None, portal, loader, plan.endpoints)
        return drive(live, interrupt, publishers, progress)


def rewind(
    run: Run,
    to: int,
    *,
    out: PathLike | None = None,
    set: Overrides = (),
    inputs: Injected = (),
    carry: bool = True,
    portal: "BlockingPortal | None" = None,
) -> Run:
    """Close a live run, and return a fork of it that stands at tick `to`.

    Without `carry`, the actions and settings that came after `to` are not repeated.
    """
    if not run.stopped:
        run.flush()
    elif run.colony.ended is not None:
        run.close()
    with opened(run.path) as parent:
        # The run's oracles stay named. A real server does not, since it cannot go back.
        named = {k: v for k, v in run.site.endpoints.named().items() if not k.startswith(SERVER)}
        plan = _Fork(parent, run.loader, to, named | parse_overrides(set), inputs, carry)
        path = plan.write(out, None, run.recent)
    run.close()
    return Run.reopen(path, None, portal, run.loader, plan.endpoints)


class _Fork:
    def __init__(
        self,
        parent: Trace,
        loader: Loader,
        at: int,
        overrides: Overrides,
        injected: Injected,
        carry: bool = True,
        upgrade: bool = False,
    ) -> None:
        self.parent, self.loader, self.carry = parent, loader, carry
        self.at = whole_number("the tick to fork at", at, 0, MAX_TICKS)
        self.settings, self.injected = parse_overrides(overrides), list(injected)
        #: The settings that reach no outcome, and so are no inputs.
        self.endpoints = {k: self.settings.pop(k) for k in [*self.settings] if is_endpoint_key(k)}
        self.upgrade = upgrade
        before, after = (parent.epoch_of(tick) for tick in (self.at, self.at + 1))
        old, new = (provenances.changed_code(e.provenance, loader) for e in (before, after))
        # An upgrade straight after the tick is kept, unless this is the code from before it. A
        # fork that upgrades does so afresh, which is how a faulty migration is done again.
        self.onward = not (upgrade and after.changed) and (bool(old) or not new)
        self.epoch, self.changed = (after, new) if self.onward else (before, old)
        self.made = self.epoch.provenance

    def write(self, out: PathLike | None, ticks: int | None, ring: Iterable[Snapshot] = ()) -> Path:
        parent, at = self.parent, self.at
        if ticks is not None and whole_number("ticks", ticks, 0, MAX_TICKS) < at:
            raise UsageError(f"a fork at tick {at} cannot stop at tick {ticks}, which is earlier")
        path = Path(out) if out is not None else fresh_path("fork")
        with Draft(path) as draft:
            with parent.held_still():
                chain = branch.copy_past(parent, at, draft, self.onward)
                future = branch.future(parent, at)
            target = self._target(future) if ticks is None else ticks
            head = Head(at, chain, target)
            with contextlib.suppress(Damaged):
                thinned = parent.head.compacted.items()
                head.compacted = {n: min(t, at) for n, t in thinned if n <= self.epoch.number}
            schedule = self._schedule(future)
            draft.commit(msgspec.structs.replace(self.made, schedule=schedule), head)
            if self.upgrade and self._begin_epoch(draft):
                draft.commit(self.made, head)
                schedule = self.made.schedule
            colony = self._colony(draft, ring)
            head.metrics = colony.metrics
            server = self._server(colony)
            journal = self._hand_over(future, colony, draft)
            if added := self._changes(colony, schedule.get(at + 1, [])):
                schedule.setdefault(at + 1, []).extend(added)
            draft.commit(self._provenance(chain, schedule, server), head, journal)
            draft.publish()
        draft.lock.release()
        if not future.whole:
            log.warning(
                "%s is damaged: its inputs carry over up to tick %d", parent.path, future.last
            )
        if added and target == at:
            log.warning("the changes enter at tick %d: resume the fork with --ticks", at + 1)
        return path

    def _target(self, future: branch.Future) -> int:
        try:
            return max(self.parent.head.target or 0, self.parent.head.tick)
        except Damaged:
            return max(self.parent.provenance.config.get("ticks") or 0, future.last)

    def _schedule(self, future: branch.Future) -> dict[int, list[Admitted]]:
        """What came after the parent's next upgrade was meant for other code, or other settings."""
        epochs = self.parent.epochs[self.epoch.number + 1 :]
        later = [epoch for epoch in epochs if epoch.changed]
        schedule = future.schedule if self.carry else {}
        for epoch in epochs:
            if epoch.withdrawn and epoch.after in schedule:
                log.warning("what was withdrawn at tick %d does not carry over", epoch.after)
        kept = {t: items for t, items in schedule.items() if not later or t <= later[0].after}
        if len(kept) < len(schedule):
            log.warning("inputs after the upgrade at tick %d do not carry over", later[0].after)
        return kept

    def _begin_epoch(self, draft: Draft) -> bool:
        """The new settings are then a part of the epoch's config, and not inputs."""
        named, self.settings = self.settings, {}
        scenario = upgrading.amended(self.made.config, self.loader, None, named)
        with Trace(draft.file) as past:
            past.path = self.parent.path  # for messages
            plan = upgrading.prepare(past, self.at, scenario, named, insist=True)
        if plan:
            if plan.last:
                draft.add_snapshot(plan.last)
            draft.add_epoch(plan.epoch, plan.start)
            self.made, self.changed = plan.epoch.provenance, []
        return plan is not None

    def _colony(self, draft: Draft, ring: Iterable[Snapshot]) -> Colony:
        """From the copy, since a search in a damaged parent can fail where a walk does not."""
        with Trace(draft.file) as past:
            past.path = self.parent.path  # for messages
            stored = past.snapshot_tick(self.at)
            recent = [snapshot for snapshot in ring if stored <= snapshot.tick <= self.at]
            if recent and not self.changed:
                colony = snapshots.restore(recent[-1], self.loader)
                while colony.tick < self.at:
                    advance(colony, past)
            else:
                # Changed code must give its epoch's whole past too, or the fork would not replay.
                with epochs_explained(self.parent, self.loader, self.at + self.onward):
                    colony = colony_at(past, self.loader, self.at, bool(self.changed), onward=True)
        if stored < self.at:
            draft.add_snapshot(snapshots.take(colony))
        return colony

    def _server(self, colony: Colony) -> dict[str, Any]:
        """The fork's `[server]` table. It inherits nothing of where the parent's bodies were."""
        named = Endpoints({}, trusted=True)
        for key, value in self.endpoints.items():
            named.set(key, value)
        colony.world.check_server(named.server)
        if colony.world.real:
            limit = f"the real world cannot be rewound: only the minds go back to tick {self.at}"
            if "host" not in named.server:
                raise UsageError(f"{limit}; name a server to go on, with --set {SERVER}host=HOST")
            log.warning("%s", limit)
        return named.server

    def _hand_over(self, future: branch.Future, colony: Colony, draft: Draft) -> list[Unfinished]:
        """Give the fork its parent's later replies, and return a journal of the calls with none."""
        waiting: dict[Place, Unfinished] = {}
        for effect in self._never_answered(future, colony):
            waiting[place(effect)] = Unfinished(effect.tick, effect=effect, unsent=True)
        waiting |= {place(e.effect): e for e in future.journal if e.effect and not e.answered}

        def replies() -> Iterator[Unfinished]:
            with contextlib.suppress(Damaged):
                for entry in spares.replies(self.parent, self.at):
                    assert entry.effect
                    call = waiting.get(where := place(entry.effect))
                    if call and call.effect and spares.same_request(call.effect, entry.effect):
                        del waiting[where]
                    yield entry

        def inherited(entry: Unfinished) -> bool:
            """What a real world met later belongs to another future."""
            return not (colony.world.real and entry.effect and entry.effect.agent == WORLD)

        spares.add(draft, filter(inherited, replies()))
        for entry in waiting.values():
            entry.due = max(entry.due, future.last + 1)
        pending = colony.deferred.pending
        later = [e for where, e in waiting.items() if e.tick > self.at or where in pending]
        return list(filter(inherited, later))

    def _never_answered(self, future: branch.Future, colony: Colony) -> list[Effect]:
        """Effects that may have been under way when the parent ended. Only its state lists them."""
        effects = colony.deferred.stored()
        if future.last > self.at:
            with contextlib.suppress(TickworkError):  # damaged there, or the code has changed
                if self.parent.snapshot_tick(future.last) == future.last:
                    last = self.parent.snapshot(future.last, logs=False)
                    effects += snapshots.deferred_effects(last)
                else:
                    effects += colony_at(self.parent, self.loader, future.last).deferred.stored()
        return effects

    def _changes(self, colony: Colony, carried: list[Admitted]) -> list[Admitted]:
        """The new inputs, tried out on `colony`, which is of no use afterwards."""
        if colony.ended is not None and (self.settings or self.injected):
            raise UsageError(f"the world ended at tick {self.at}; fork earlier to change it")
        settings = [Setting(key, value) for key, value in self.settings.items()]
        for item in (*carried, *settings):
            if isinstance(item, Setting):
                admission.change_setting(colony, item, apply=True)
        pairs = [item if isinstance(item, tuple) else (item, None) for item in self.injected]
        return [
            *(Setting(item.key, unpack(encoder.encode(item.value))) for item in settings),
            *(admission.to_action(colony, value, to) for value, to in pairs),
        ]

    def _provenance(
        self, chain: bytes, schedule: dict[int, list[Admitted]], server: dict[str, Any]
    ) -> Provenance:
        made, loader = self.made, self.loader
        if self.changed:
            made = provenances.describe(Scenario(made.config, loader))
            made.inherited = self.made.inherited
        if loader.fence not in (None, loader.folder):  # it may have been found beside the parent
            folder = loader.folder.relative_to(provenances.code_root(loader)).as_posix()
            made = msgspec.structs.replace(made, model_folder=folder)
        if server:
            made = msgspec.structs.replace(made, config=made.config | {"server": server})
        parent = Parent(self.parent.path.name, self.at, chain.hex())
        endpoints = Endpoints(made.config, trusted=False)
        for key, value in self.endpoints.items():
            endpoints.set(key, value)
        oracles = endpoints.stored(models(made.config))
        config = made.config | {key: oracles[key] for key in oracles if key != "server"}
        return msgspec.structs.replace(made, config=config, schedule=schedule, parent=parent)
