"""The live door: effects go outside, unless a run that was cut off sent them already."""

import contextvars
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ..traces.encoding import pack
from ..traces.records import Admitted, Effect, Unfinished
from ..traces.writer import Writer
from .deferred import Deferred, Place, place
from .effects import UNCERTAIN, EffectFunction

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from .effect_loop import EffectLoop

T = TypeVar("T")
Job = tuple[Effect, EffectFunction[..., Any]]

SITE: contextvars.ContextVar["Site"] = contextvars.ContextVar("site")


class Site:
    """Where a run takes place: what an effect may know that a step may not."""

    def __init__(self, config: dict[str, Any], folder: Path, trace: Path, trusted: bool) -> None:
        self.config, self.folder, self.trace = config, folder, trace
        #: False if the config was read from a trace, which may be someone else's.
        self.trusted = trusted
        self._open: Callable[[Any], Any]

    async def resource(self, opener: Callable[["Site"], AbstractAsyncContextManager[T]]) -> T:
        """A client or a process that is opened on first use, and closed when the run ends."""
        return await self._open(opener)  # type: ignore[no-any-return]


def site() -> Site:
    """Call it inside an effect."""
    return SITE.get()


class LiveDoor:
    def __init__(
        self,
        site: Site,
        writer: Writer,
        journal: list[Unfinished],
        portal: "BlockingPortal | None" = None,
    ) -> None:
        self._site, self._writer = site, writer
        self._earlier = {place(entry.effect): entry for entry in journal if entry.effect}
        self._given_portal = portal
        self._loop: EffectLoop | None = None
        self._unjournalled: Unfinished | None = None
        self._launched: dict[Place, Any] = {}
        self._tick = writer.head.tick  # the latest that was admitted
        #: Whether any effect has gone out, other than the reading of a file.
        self.has_sent = False

    def admit(self, tick: int, admitted: Sequence[Admitted]) -> None:
        """Name the tick's inputs, which must be durable before any effect is sent."""
        self._tick = tick
        self._unjournalled = Unfinished(tick, list(admitted)) if admitted else None

    def perform(self, calls: Sequence[Job]) -> None:
        jobs = [job for job in calls if not self._recall(*job)]
        if jobs:
            if self._unjournalled:
                self._writer.journal([self._unjournalled])
                self._unjournalled = None
            self.has_sent |= any(effect.name != "read" for effect, _ in jobs)
            self._running().submit(jobs).result()

    def arrivals(self, deferred: Deferred) -> list[Effect]:
        """Send the deferred effects not yet sent, and return those that have come back."""
        arrived = []
        for where, (request, function) in deferred.pending.items():
            if self._held_back(request):
                continue
            if where not in self._launched:
                effect = msgspec.structs.replace(request)
                sent = (
                    None
                    if self._recall(effect, function)
                    else self._running().submit([(effect, function)])
                )
                self._launched[where] = effect, sent
            effect, sent = self._launched[where]
            if sent is None or sent.done():
                if sent is not None:
                    sent.result()
                arrived.append(effect)
        self._launched = {
            where: job for where, job in self._launched.items() if where in deferred.pending
        }
        return arrived

    def close(self) -> None:
        if self._loop:
            self._loop.close()

    def _held_back(self, request: Effect) -> bool:
        """Whether a fork's parent was still waiting for this very effect at the coming tick."""
        entry = self._earlier.get(place(request))
        if entry is None or entry.effect is None or entry.due <= self._tick + 1:
            return False
        return same_request(entry.effect, request)

    def _recall(self, effect: Effect, function: EffectFunction[..., Any]) -> bool:
        """Settle an effect from the journal of a run that was cut off, if it was sent then."""
        entry = self._earlier.pop(place(effect), None)
        if (
            entry is None
            or entry.unsent
            or not entry.effect
            or not same_request(entry.effect, effect)
        ):
            return False
        if entry.answered:
            effect.result, effect.error = entry.effect.result, entry.effect.error
        elif not function.retry:
            effect.error = UNCERTAIN
        return entry.answered or not function.retry

    def _running(self) -> "EffectLoop":
        if self._loop is None:
            from .effect_loop import EffectLoop  # a run without effects never loads anyio

            self._loop = EffectLoop(self._site, self._writer, self._given_portal)
        return self._loop


def same_request(a: Effect, b: Effect) -> bool:
    return a.name == b.name and pack(a.request) == pack(b.request)
