"""The live stream. One event is encoded for all viewers, and each gets only the newest."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from ...runtime.colony import Colony
from ..output import to_json
from .desk import Conflict
from .driver import Driver

MAX_VIEWERS = 200
EVENTS_PER_SECOND = 20  # to one viewer
SENDS_PER_SECOND = 150  # to all of them, since each send takes the interpreter from the colony
FRAME_SHARE = 0.02  # of the colony's time, for making frames
REPEAT_SECONDS = 5  # an unchanged event is sent again, which finds viewers that have gone


class Stream:
    def __init__(self, frame_of: Callable[[Colony], object]) -> None:
        self._frame_of = frame_of
        self.viewers = 0
        self.closing = False
        self._event = b""
        self._shown: object = None
        self._due = 0.0

    @property
    def _gap_seconds(self) -> float:
        return max(1 / EVENTS_PER_SECOND, self.viewers / SENDS_PER_SECOND)

    def publish(self, driver: Driver) -> None:
        """A watcher of the driver."""
        if not self.viewers:
            self._event, self._shown = b"", None
        elif (began := time.monotonic()) >= self._due and (
            status := driver.status()
        ) != self._shown:
            cpu = time.thread_time()
            event = {"status": status, "frame": self._frame_of(driver.run.colony)}
            self._event, self._shown = b"data: " + to_json(event) + b"\n\n", status
            self._due = began + max(self._gap_seconds, (time.thread_time() - cpu) / FRAME_SHARE)

    def open(self) -> AsyncIterator[bytes]:
        if self.viewers >= MAX_VIEWERS:
            raise Conflict(f"{MAX_VIEWERS} viewers are watching already")
        return self._events()

    async def _events(self) -> AsyncIterator[bytes]:
        self.viewers += 1
        try:
            sent, sent_at = b"", time.monotonic()
            while not self.closing:
                event = self._event
                if event is not sent or time.monotonic() > sent_at + REPEAT_SECONDS:
                    sent, sent_at = event, time.monotonic()
                    yield event or b": waiting\n\n"  # it returns only when the viewer has room
                # All viewers wake together, which takes the interpreter from the colony once.
                await asyncio.sleep(self._gap_seconds - time.monotonic() % self._gap_seconds)
        finally:
            self.viewers -= 1
