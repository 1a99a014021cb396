"""A span of ticks as an animation."""

import io
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ...runtime.errors import nearest
from ...runtime.scenario import MAX_TICKS, whole_number
from ...traces.errors import NeedsCode, UsageError
from ..config import PathLike
from ..extras import need
from ..recompute import check_tick, damage_located, within_reach
from ..timeline.travel import Timeline
from .frames import Frame, Map, frame_of
from .inks import THEMES

log = logging.getLogger("tickwork")

USUAL_FRAMES = 200
MAX_PIXELS = 400_000_000  # of all frames, which the encoders hold in memory
FORMATS: dict[str, dict[str, Any]] = {
    ".gif": {"format": "GIF"},
    ".png": {"format": "PNG"},
    ".webp": {"format": "WEBP", "quality": 85, "method": 1},
}


class Film(msgspec.Struct):
    path: str
    first: int
    last: int
    every: int
    frames: int
    width: int
    height: int


def film(
    trace: PathLike,
    *,
    out: PathLike,
    first: int | None = None,
    last: int | None = None,
    every: int | None = None,
    fps: int = 10,
    width: int = 800,
    theme: str = "dark",
    shade: str | None = None,
    code: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Film:
    """Write the map from tick `first` to `last` as a GIF, an animated PNG or a WebP.

    With neither, it is the whole trace or, after an upgrade, the ticks that this code made.
    By default `every` is the least that gives at most 200 frames.
    """
    need("PIL", "film", "a film")
    from .painter import Painter, size_for

    path = Path(out)
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"{path} must end in one of {', '.join(FORMATS)}")
    if path.exists():
        raise UsageError(f"{path} exists; remove it, or choose another name")
    if theme not in THEMES:
        raise UsageError(f"the theme is light or dark, not {theme!r}")
    whole_number("fps", fps, 1, 50)
    whole_number("the width", width, 200, 4000)
    with Timeline(trace, code=code) as timeline:
        ticks = _span(timeline, first, last, every)
        _, opening = _mapped(timeline, ticks[0])
        if shade is not None and shade not in opening.dots.shades:
            raise UsageError(f"there is no shade {shade!r}; {nearest(shade, opening.dots.shades)}")
        size = size_for(opening, width)
        if len(ticks) > (most := MAX_PIXELS // (size[0] * size[1])):
            raise UsageError(
                f"{len(ticks):,} frames are past the limit of {most:,} at this width; "
                "raise --every, or lower --width"
            )
        painter = Painter(size, THEMES[theme], shade)

        def pictures() -> Iterator[Any]:
            for done, tick in enumerate(ticks, 1):
                yield painter.paint(*_mapped(timeline, tick))
                if progress:
                    progress(done, len(ticks))

        cover, *rest = pictures()
    encoded, options = io.BytesIO(), FORMATS[path.suffix.lower()]
    cover.save(encoded, save_all=True, append_images=rest, duration=1000 // fps, loop=0, **options)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(encoded.getbuffer())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return Film(str(path), ticks[0], ticks[-1], ticks.step, len(ticks), *size)


def _span(timeline: Timeline, first: int | None, last: int | None, every: int | None) -> range:
    end = timeline.trace.head.tick
    if first is None and last is None:
        first, last = _own_ticks(timeline)
        if (first, last) != (0, end):
            log.warning("Filming ticks %d to %d, since other code made the rest", first, last)
    first, last = first or 0, end if last is None else last
    for tick in (first, last):
        check_tick(timeline.trace, whole_number("the tick", tick, 0, MAX_TICKS))
    if last < first:
        raise UsageError(f"a film from tick {first} cannot end at tick {last}, which is earlier")
    if every is None:
        every = (last - first) // USUAL_FRAMES + 1
    return range(first, last + 1, whole_number("every", every, 1, MAX_TICKS))


def _own_ticks(timeline: Timeline) -> tuple[int, int]:
    """The first and the last of the latest unbroken span that this code made, or else of all."""
    trace = timeline.trace
    ours = within_reach(trace, timeline.seeker.loader)
    spans = [(epoch.after + 1, trace.last_tick_of(epoch)) for epoch in ours]
    *earlier, (first, last) = [s for s in spans if s[0] <= s[1]] or [(0, trace.head.tick)]
    while earlier and earlier[-1][1] == first - 1:
        first = earlier.pop()[0]
    return first, last


def _mapped(timeline: Timeline, tick: int) -> tuple[Frame, Map]:
    try:
        with damage_located(timeline.trace):
            frame = frame_of(timeline.seeker.colony(tick))
    except NeedsCode as error:
        raise NeedsCode(f"the world's own code draws its map, and {error}") from None
    if frame.error:
        raise UsageError(f"at tick {tick}, {frame.error}")
    if frame.map is None:
        raise UsageError("this world has no map: give it a Grid, a Plane or a sketch method")
    return frame, frame.map
