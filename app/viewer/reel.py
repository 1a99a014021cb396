"""Frames made ahead of time, as a video buffers, so that a scrub need not recompute.

Snapshots of a colony with large minds lie a second or more apart, while its frames are small.
"""

import time
import weakref
from pathlib import Path

import zstandard

from ...traces.errors import NeedsCode
from ..config import PathLike
from ..output import to_json
from ..recompute import damage_located
from ..timeline.travel import Timeline
from .frames import frame_of

MAX_BYTES = 128 << 20
MAX_FRAMES = 20_000
WIND_SECONDS = 0.05  # in one request; the page asks again while it has nothing else to ask


class Reel:
    """It has a timeline of its own, so that it never moves the one that answers questions."""

    def __init__(self, path: Path, code: PathLike | None) -> None:
        self.path = path
        self._timeline = Timeline(path, code=code)
        weakref.finalize(self, self._timeline.close)
        self._frames: dict[int, bytes] = {}
        self._next = 0
        self._bytes = 0

    def frame(self, tick: int) -> bytes | None:
        """As JSON, if it has been made."""
        return zstandard.decompress(self._frames[tick]) if tick in self._frames else None

    def wind(self) -> dict[str, int]:
        """Make some more frames. One thread may call it at a time."""
        due, trace = time.monotonic() + WIND_SECONDS, self._timeline.trace
        trace.refresh()
        with damage_located(trace):
            while more := self._has_room() and self._next <= trace.head.tick:
                if time.monotonic() > due:
                    break
                self._make_next()
        return {"frames": self._next, "more": more}

    def _make_next(self) -> None:
        trace, tick = self._timeline.trace, self._next
        try:
            frame = frame_of(self._timeline.seeker.colony(tick))
        except NeedsCode:  # that epoch is shown from its records, which need no recomputing
            self._next = trace.last_tick_of(trace.epoch_of(tick)) + 1
        else:
            self._frames[tick] = zstandard.compress(to_json(frame), 1)
            self._next, self._bytes = tick + 1, self._bytes + len(self._frames[tick])

    def _has_room(self) -> bool:
        return self._bytes < MAX_BYTES and len(self._frames) < MAX_FRAMES
