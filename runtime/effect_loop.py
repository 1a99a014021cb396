"""The event loop on which effects run. Each is journalled before it is sent and when it is back."""

import contextlib
import logging
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import anyio
import msgspec
from anyio.abc import TaskStatus
from anyio.from_thread import BlockingPortal, start_blocking_portal
from anyio.lowlevel import checkpoint

from ..traces.errors import TickworkError
from ..traces.records import Effect, Unfinished
from ..traces.writer import Writer
from .effects import EffectFunction
from .errors import Breach, EffectFailed, Pause, RunFailed
from .outside import SITE, Job, Site

log = logging.getLogger("tickwork")

#: How long a run that is closing waits for the calls under way, which are already paid for.
GRACE_SECONDS = 10.0


class EffectLoop:
    """It uses the caller's loop if given a portal to it, and otherwise a thread of its own."""

    def __init__(self, site: Site, writer: Writer, portal: BlockingPortal | None) -> None:
        self._site, self._writer = site, writer
        self._thread = contextlib.ExitStack()
        self._portal = portal or self._thread.enter_context(start_blocking_portal())
        self._limits: dict[object, anyio.Semaphore] = {}
        self._resources: dict[object, Any] = {}
        self._opening: dict[object, anyio.Lock] = {}
        self._entries: list[Unfinished] = []
        self._halt: Exception | None = None  # once set, nothing more is sent
        self._served, _ = self._portal.start_task(self._serve)
        self._under_way: set[Future[None]] = set()
        site._open, site.save_ledger = self._resource, self._journal

    def submit(self, jobs: list[Job]) -> Future[None]:
        """Start a wave of effects. The future is done when all are back."""
        done: Future[None] = Future()
        self._under_way.add(done)
        done.add_done_callback(self._under_way.discard)

        def start() -> None:  # `start_soon` gives a handle, which the portal would await
            self._waves.start_soon(self._wave, jobs, done)

        self._portal.call(start)
        return done

    def close(self, patient: bool) -> None:
        self._halt = self._halt or Pause("the run is closing")
        with self._thread:
            try:
                wait(self._under_way.copy(), GRACE_SECONDS if patient else 0)
            finally:
                self._portal.call(self._waves.cancel_scope.cancel)
                self._served.result()

    async def _serve(self, task_status: TaskStatus[None]) -> None:
        self._closing = anyio.Event()
        async with anyio.create_task_group() as self._keepers:
            async with anyio.create_task_group() as self._waves:
                task_status.started()
                await anyio.sleep_forever()
            self._closing.set()

    async def _resource(self, opener: Callable[[Site], Any]) -> Any:
        async def keep(task_status: TaskStatus[Any]) -> None:
            """One task must both enter and exit it."""
            async with opener(self._site) as resource:
                task_status.started(resource)
                await self._closing.wait()

        if opener not in self._resources:
            async with self._opening.setdefault(opener, anyio.Lock()):
                if opener not in self._resources:
                    self._resources[opener] = await self._keepers.start(keep)
        return self._resources[opener]

    async def _wave(self, jobs: list[Job], done: Future[None]) -> None:
        SITE.set(self._site)
        unsettled = len(jobs)

        async def run(job: Job) -> None:
            nonlocal unsettled
            try:
                await self._perform(*job)
                unsettled -= 1
            except (Pause, TickworkError) as error:  # those under way still finish, and are kept
                self._halt = self._halt or error

        try:
            async with anyio.create_task_group() as group:
                for job in jobs:
                    group.start_soon(run, job)
        finally:  # whatever happened, the tick must not wait for ever
            if unsettled:
                done.set_exception(self._halt or RunFailed("an effect was cancelled"))
            else:
                done.set_result(None)

    async def _perform(self, effect: Effect, function: EffectFunction[..., Any]) -> None:
        lane = function.lane(self._site, effect.request)
        if lane not in self._limits:
            self._limits[lane] = anyio.Semaphore(lane[1])
        async with self._limits[lane]:
            if self._halt:
                raise self._halt
            if not function.retry:  # one that may be sent twice needs no mark
                await self._journal(Unfinished(effect.tick, effect=msgspec.structs.replace(effect)))
            try:
                effect.result = await function.perform(effect.request)
            except EffectFailed as failure:
                effect.error = str(failure).encode(errors="replace").decode()
            except Pause:
                if not function.retry:
                    self._writer.unjournal(effect)
                raise
            except TickworkError:
                raise
            except Breach as error:
                raise RunFailed(f"tick {effect.tick}, agent {effect.agent}: {error}") from error
            except (Exception, SystemExit) as error:  # noqa: BLE001
                # Only the type is recorded: the text may hold a path, an address or a secret.
                log.warning("tick %d: effect %s raised %r", effect.tick, effect.name, error)
                effect.error = type(error).__name__
            with anyio.CancelScope(shield=True):
                await self._journal(Unfinished(effect.tick, effect=effect, answered=True))

    async def _journal(self, *entries: Unfinished) -> None:
        """Entries made in one turn of the loop share one write to disk."""
        batch = self._entries
        batch += entries
        await checkpoint()
        if batch is self._entries:
            self._writer.journal(batch, dict(self._site.ledger.counts))
            self._entries = []
