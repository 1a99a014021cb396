"""The live door: effects go outside, unless a run that was cut off sent them already."""

import contextvars
import functools
import itertools
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ..traces import spares, store
from ..traces.encoding import pack
from ..traces.records import Admitted, Effect, Unfinished
from ..traces.writer import Writer
from .deferred import Deferred, Place, place
from .effects import UNCERTAIN, EffectFunction
from .ledger import Ledger
from .oracle_config import Endpoints

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from .effect_loop import EffectLoop

T = TypeVar("T")
Job = tuple[Effect, EffectFunction[..., Any]]

#: The effect behind `ctx.read`.
READ = "ctx.read"

SITE: contextvars.ContextVar["Site"] = contextvars.ContextVar("site")


class Site:
    """Where a run takes place: what an effect may know that a step may not."""

    def __init__(self, config: dict[str, Any], folder: Path, trace: Path, trusted: bool) -> None:
        self.config, self.folder, self.trace = config, folder, trace
        #: False if the config was read from a trace, which may be someone else's.
        self.trusted = trusted
        self.endpoints = Endpoints(config, trusted)
        self.ledger = Ledger()
        self.save_ledger: Callable[[], Awaitable[None]]
        self._open: Callable[[Any], Any]

    async def resource(self, opener: Callable[["Site"], AbstractAsyncContextManager[T]]) -> T:
        """A client or a process that is opened on first use, and closed when the run ends."""
        return await self._open(opener)  # type: ignore[no-any-return]


def site() -> Site:
    """Call it inside an effect."""
    return SITE.get()


def _call(effect: Effect) -> bytes:
    return pack((effect.key, effect.name, effect.request))


class LiveDoor:
    def __init__(
        self,
        site: Site,
        writer: Writer,
        journal: list[Unfinished],
        portal: "BlockingPortal | None" = None,
    ) -> None:
        self._site, self._writer = site, writer
        site.ledger = Ledger(writer.head.usage)
        self._earlier = {place(entry.effect): entry for entry in journal if entry.effect}
        self._given_portal = portal
        self._loop: EffectLoop | None = None
        self._unjournalled: Unfinished | None = None
        self._tick = writer.head.tick  # the latest that was admitted
        #: For each deferred effect: its record, and its future unless the journal had it.
        self._launched: dict[Place, tuple[Effect, Future[None] | None]] = {}
        #: Whether any effect has gone out, other than the reading of a file.
        self.has_sent = False

    def admit(self, tick: int, admitted: Sequence[Admitted]) -> None:
        """Name the tick's inputs, which must be durable before any effect is sent."""
        self._tick, self._unjournalled = tick, Unfinished(tick, list(admitted))

    def perform(self, calls: Sequence[Job]) -> None:
        if self._earlier:
            self._follow_moved([effect for effect, _ in calls])
        self._claim_spares(calls)
        if jobs := [job for job in calls if not self._recall(*job)]:
            self._writer.catch_up()
            if self._unjournalled:
                # Even if there are none: a tick that is run again must not admit any more, or
                # its calls would change, and one already made could be made again.
                self._writer.journal([self._unjournalled])
                self._unjournalled = None
            self._send(jobs).result()

    def launch(self, deferred: Deferred) -> None:
        """Send the deferred effects that are not yet under way."""
        fresh = [job for where, job in deferred.pending.items() if where not in self._launched]
        self._claim_spares(fresh)
        for request, function in fresh:
            entry = self._journalled(request)
            if entry and entry.due > self._tick + 1:  # another trace was still waiting by then
                continue
            job, sent = (msgspec.structs.replace(request), function), None
            if not self._recall(*job):
                self._writer.catch_up()
                sent = self._send([job])
            self._launched[place(request)] = job[0], sent

    def arrivals(self, deferred: Deferred) -> list[Effect]:
        """The deferred effects that have come back, for the next tick to admit."""
        self.launch(deferred)
        arrived = []
        for where in [where for where in deferred.pending if where in self._launched]:
            effect, sent = self._launched[where]
            if sent is None or sent.done():
                if sent is not None:
                    sent.result()
                arrived.append(effect)
                del self._launched[where]
        return arrived

    def close(self, patient: bool = True) -> None:
        """Send nothing more. If `patient`, give the calls under way a while to come back."""
        if self._loop:
            self._loop.close(patient)

    @functools.cached_property
    def _has_spares(self) -> bool:
        with self._writer.transaction(durable=False) as db:
            return store.has_spares(db)

    def _claim_spares(self, calls: Sequence[Job]) -> None:
        if calls and self._has_spares:
            wanted = [e for e, function in calls if function.reuse and not self._journalled(e)]
            for entry in spares.claim(self._writer, wanted):
                assert entry.effect
                self._earlier[place(entry.effect)] = entry
                self._site.ledger.add("reused")

    def _follow_moved(self, effects: list[Effect]) -> None:
        """A tick that is run again without some input may make a call at another place in its
        caller's series. The journal's entry is moved to meet it, so that it is not made twice."""
        earlier, wave = self._earlier, set(map(place, effects))
        strangers = [effect for effect in effects if not self._journalled(effect)]
        for where in map(place, strangers):
            if where in earlier and earlier[where].due <= self._tick:  # its own call may yet come
                aside = itertools.count(-1 - where[2], -1)
                self._move(where, next(n for n in aside if (*where[:2], n) not in earlier))
        loose: dict[bytes, list[Place]] = {}
        for where in sorted(earlier if strangers else (), key=lambda at: max(at[2], -1 - at[2])):
            entry = earlier[where]
            if entry.effect and entry.due <= entry.tick == self._tick and where not in wave:
                loose.setdefault(_call(entry.effect), []).append(where)
        for effect in strangers if loose else ():
            if places := loose.get(_call(effect)):
                self._move(places.pop(0), effect.ordinal)

    def _move(self, where: Place, ordinal: int) -> None:
        entry = self._earlier.pop(where)
        assert entry.effect
        effect = msgspec.structs.replace(entry.effect, ordinal=ordinal)
        self._earlier[place(effect)] = moved = msgspec.structs.replace(entry, effect=effect)
        self._writer.unjournal(entry.effect, instead=[moved])

    def _journalled(self, effect: Effect) -> Unfinished | None:
        entry = self._earlier.get(place(effect))
        return (
            entry if entry and entry.effect and spares.same_request(entry.effect, effect) else None
        )

    def _recall(self, effect: Effect, function: EffectFunction[..., Any]) -> bool:
        """Settle an effect from the journal, if it was sent before or a spare answers it."""
        entry = self._journalled(effect)
        self._earlier.pop(place(effect), None)
        if not (entry and entry.effect) or entry.unsent or (function.retry and not entry.answered):
            return False
        effect.result = entry.effect.result
        effect.error = entry.effect.error if entry.answered else UNCERTAIN
        return True

    def _send(self, jobs: list[Job]) -> Future[None]:
        if self._loop is None:
            from .effect_loop import EffectLoop  # a run without effects never loads anyio

            self._loop = EffectLoop(self._site, self._writer, self._given_portal)
        self.has_sent |= any(effect.name != READ for effect, _ in jobs)
        return self._loop.submit(jobs)
