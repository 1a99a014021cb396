"""A run in progress: a colony, its trace, and its door to the outside."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..runtime import inputs
from ..runtime.colony import Colony
from ..runtime.errors import Pause, RunFailed, Unreadable, blame
from ..runtime.loader import Loader
from ..runtime.oracle_config import SERVER, Endpoints, is_endpoint_key
from ..runtime.outside import READ, LiveDoor, Site
from ..runtime.scenario import Scenario
from ..runtime.schema import encoder
from ..runtime.values import Input, Message
from ..runtime.view import freeze
from ..traces import spares
from ..traces.encoding import unpack
from ..traces.errors import UsageError, WriteFailed
from ..traces.records import Action, Admitted, Provenance, Setting, Status, TickRecord, Unfinished
from ..traces.writer import Writer
from . import provenance as provenances
from .config import Loaded, Overrides, PathLike, parse_overrides
from .inheriting import Legacy
from .paths import fresh_path, without_paths
from .recompute import opened, ready_to_go_on
from .snapshotting import Snapshotter
from .summary import Summary

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal


class Publisher(NamedTuple):
    """Called with the run after each committed tick, in (priority, name) order. It only reads."""

    name: str
    publish: Callable[["Run"], object]
    priority: int = 0


class Run:
    """Get one from `tickwork.start` or `tickwork.reopen`, and use it in a `with` block."""

    colony: Colony

    def __init__(
        self,
        writer: Writer,
        provenance: Provenance,
        loader: Loader,
        journal: list[Unfinished],
        portal: "BlockingPortal | None",
        endpoints: Endpoints,
    ) -> None:
        self.path, self.provenance, self.loader = writer.path, provenance, loader
        self.target = writer.head.target
        self._writer, self._portal = writer, portal
        self.site = Site(provenance.config, loader.folder, self.path, loader.trusted)
        self.site.endpoints = endpoints
        self._door = LiveDoor(self.site, writer, journal, portal)
        self._readmit = {entry.tick: entry.admitted for entry in journal if not entry.effect}
        self._inbox: collections.deque[Admitted] = collections.deque()
        self.admitted: list[Admitted] = []  # into the latest tick that was begun
        self._publishers: list[Publisher] = []
        self._snapshotter = Snapshotter(writer)
        self.recent, self._snapshot_due = self._snapshotter.recent, self._snapshotter.first_due
        self._abandoned: tuple[Status, str] | None = None
        self._summary: Summary | None = None

    @classmethod
    def begin(
        cls,
        loaded: Loaded,
        out: PathLike | None = None,
        portal: "BlockingPortal | None" = None,
        reuse: PathLike | None = None,
        legacy: Legacy | None = None,
    ) -> Self:
        scenario = loaded.scenario
        provenance = provenances.describe(scenario)
        provenance.schedule = scenario.planned
        provenance.inherited = legacy.source if legacy else None
        path = Path(out) if out is not None else fresh_path(loaded.name)
        writer = Writer.create(path, provenance, scenario.ticks)
        if reuse is not None:
            _take_replies(writer, reuse)
        run = cls(writer, provenance, scenario.loader, [], portal, scenario.endpoints)
        try:
            run._found(scenario, legacy)
        except (RunFailed, UsageError) as error:
            if not run._door.has_sent:  # nothing is lost, and the name is free for the next try
                path.unlink()
            if isinstance(error.__cause__, Unreadable):
                raise UsageError(str(error)) from error.__cause__
            raise
        return run

    @classmethod
    def reopen(
        cls,
        path: PathLike,
        code: PathLike | None = None,
        portal: "BlockingPortal | None" = None,
        loader: Loader | None = None,
        settings: Overrides = (),
        proven: bool = False,
    ) -> Self:
        """`settings` name the oracles' endpoints, and change their limits and budgets.

        `proven` says that `loader` holds the very classes that have been running this trace.
        """
        with opened(path) as trace, contextlib.ExitStack() as on_error:
            trace.head  # noqa: B018
            endpoints = Endpoints(trace.provenance.config, trusted=False)
            for key, value in parse_overrides(settings).items():
                endpoints.set(key, value)
            writer = Writer.reopen(Path(path))
            on_error.callback(writer.close)
            trace.refresh()
            provenance, last = trace.provenance, trace.head.tick
            loader = loader or provenances.find_code(trace, code)
            run = cls(writer, provenance, loader, trace.journal(), portal, endpoints)
            if last >= 0:
                run.colony = ready_to_go_on(trace, loader, proven)
                run._snapshotter.tick = trace.snapshot_tick(last)
                run.colony.world.check_server(endpoints.server)
            elif provenance.inherited:
                raise UsageError(f"{path} was cut off before it had inherited; run it afresh")
            else:
                provenances.check_behaviours(trace.path, provenance, loader)
                scenario = Scenario(provenance.config, loader)
            on_error.pop_all()
        if last < 0:
            run._found(scenario)
        writer.flush(status="open", note="")
        return run

    def again(self) -> "Run":
        """This run, once closed, reopened with the same classes and endpoints."""
        run = Run.reopen(self.path, None, self._portal, self.loader, proven=True)
        run.site.endpoints = self.site.endpoints
        return run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def tick(self) -> int:
        return self.colony.tick

    @property
    def digest(self) -> str:
        return self.colony.record.digests.chain.hex()

    @property
    def record(self) -> TickRecord:
        return self.colony.record

    @property
    def metrics(self) -> dict[str, int | float]:
        return dict(self.colony.metrics)

    @property
    def world(self) -> Any:
        """The world, read-only."""
        return freeze(self.colony.world, "run.world")

    def agent(self, id: int) -> Any:
        """An agent's state, read-only."""
        return freeze(self.colony.census.state_of(id), f"agent {id}")

    def agents(self, kind: type | str | None = None) -> list[int]:
        """The ids of the living, in order: all, or those of one class or lineage."""
        census = self.colony.census
        ids: list[int] = census.ids_of(census.groups_of(kind)).tolist()
        return ids

    @property
    def stopped(self) -> bool:
        """Whether the world has ended the run, or a tick was abandoned."""
        return (
            self._abandoned is not None
            or self._summary is not None
            or self.colony.ended is not None
        )

    def submit(self, value: Input | Message | dict[str, Any], to: int | None = None) -> None:
        """Queue an input for the world, or a message for agent `to`. The next tick admits it."""
        self._inbox.append(inputs.to_action(self.colony, value, to))

    def enqueue(self, actions: Iterable[Action]) -> None:
        """As `submit`, for actions that are checked already."""
        self._inbox += actions

    @property
    def has_unfinished_inputs(self) -> bool:
        """Whether the next tick repeats one that a crash cut off, and so admits nothing new."""
        return self.tick + 1 in self._readmit

    def drop_actions(self) -> bool:
        """Have a failed tick run again without the actions submitted, and say if there were any."""
        tick = self.tick + 1
        fixed = len(self.provenance.schedule.get(tick, ()))
        kept = [a for n, a in enumerate(self.admitted) if n < fixed or not isinstance(a, Action)]
        if dropped := len(kept) < len(self.admitted):
            self._writer.catch_up()
            self._writer.journal([Unfinished(tick, kept)])
        return dropped

    def set(self, key: str, value: object) -> None:
        """Change a config key from the next tick on."""
        # An oracle's endpoint reaches no outcome, so it is no input.
        if is_endpoint_key(key) and not key.startswith(SERVER):
            self.site.endpoints.set(key, value)
            return
        inputs.change_setting(self.colony, Setting(key, value), apply=False)
        self._inbox.append(Setting(key, unpack(encoder.encode(value))))

    def add_publishers(self, publishers: Iterable[Publisher]) -> None:
        for publisher in publishers:
            if _place(publisher) in map(_place, self._publishers):
                raise UsageError(
                    f"two publishers are named {publisher.name} at one priority; rename one"
                )
            self._publishers.append(publisher)
        self._publishers.sort(key=_place)

    def aim_at(self, target: int | None) -> None:
        """Record where the run is meant to stop, for a later `resume`."""
        self.target = target
        self._writer.flush(target=target)

    def step(self, ticks: int = 1) -> None:
        """Run that many ticks, or fewer if the world ends the run or an effect pauses it."""
        if self._summary is not None or self._abandoned is not None:
            raise UsageError(f"this run is over; reopen {self.path} to go on")
        for _ in range(ticks):
            if self.stopped:
                return
            try:
                self._tick()
            except Pause as pause:
                self._abandoned = "paused", str(pause)
                return
            except BaseException as error:
                self._abandon(error)
                raise
            for publisher in self._publishers:
                try:
                    publisher.publish(self)
                except Exception as error:
                    raise blame(self.tick, f"publisher {publisher.name}", error) from error

    @property
    def writer(self) -> Writer:
        """For compaction, between ticks."""
        return self._writer

    def flush(self) -> None:
        """Commit the ticks so far, so that a reader of the trace sees them."""
        self._writer.flush()

    def close(self) -> Summary:
        if self._summary is None:
            try:
                self._door.close(patient=self._abandoned != ("interrupted", ""))
                self._finish()
            finally:
                self._writer.close()
                root = provenances.code_root(self.loader)
                elsewhere = self.provenance.model_files and root != Path.cwd().resolve()
                self._summary = Summary.of(
                    self.path, self._writer.head, code=root if elsewhere else None
                )
        return self._summary

    def _found(self, scenario: Scenario, legacy: Legacy | None = None) -> None:
        try:
            self.colony = Colony.found(scenario, self._door)
            if legacy:
                legacy.bestow(self.colony)
            self._writer.append(self.colony.record, self.colony.metrics)
            self._snapshot()
            self._writer.flush()
        except BaseException as error:
            self._abandon(error)
            self.close()
            if isinstance(error, Pause):
                raise RunFailed(
                    f"set-up was paused: {error}; resume {self.path} to go on"
                ) from error
            raise

    def _tick(self) -> None:
        colony, tick = self.colony, self.colony.tick + 1
        admitted = self._readmit.pop(tick) if tick in self._readmit else self._admit(tick)
        self._door.admit(tick, admitted)
        self.admitted = admitted
        self._writer.append(colony.step(admitted, self._door), colony.metrics)
        if time.thread_time() + colony.remote_seconds > self._snapshot_due:
            self._snapshot()
        self._writer.flush_if_due()
        if colony.deferred.pending and tick != self.target and colony.ended is None:
            self._door.launch(colony.deferred)

    def _admit(self, tick: int) -> list[Admitted]:
        admitted: list[Admitted] = [*self.provenance.schedule.get(tick, ())]
        deferred = self.colony.deferred
        arrived = self._door.arrivals(deferred) if deferred.pending else []
        return admitted + [self._inbox.popleft() for _ in range(len(self._inbox))] + arrived

    def _snapshot(self) -> None:
        self._snapshot_due = self._snapshotter.take(self.colony)

    def _abandon(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self._abandoned = "failed", without_paths(str(error), self.loader.folder)
        else:
            self._abandoned = "interrupted", ""

    def _finish(self) -> None:
        usage = dict(sorted(self.site.ledger.counts.items()))
        if self._abandoned:
            with contextlib.suppress(WriteFailed):  # the first error is the one to report
                self._writer.flush(status=self._abandoned[0], note=self._abandoned[1], usage=usage)
            if self._abandoned[0] != "interrupted":
                self._snapshotter.salvage(self.loader)
            return
        if self._snapshotter.tick < self.tick:
            self._snapshot()
        if self.colony.ended is not None:
            self._writer.flush(status="ended", note=self.colony.ended, usage=usage)
        else:
            short = self.target is None or self.tick < self.target
            self._writer.flush(status="interrupted" if short else "complete", usage=usage)


def _place(publisher: Publisher) -> tuple[int, str]:
    return publisher.priority, publisher.name


def _take_replies(writer: Writer, source: PathLike) -> None:
    try:
        with opened(source) as trace:
            # Files are read again, since an edit to one is as likely as an edit to the code.
            replies = spares.replies(trace)
            spares.add(writer, (r for r in replies if r.effect and r.effect.name != READ))
    except BaseException:
        writer.close()
        writer.path.unlink()
        raise
