"""What is drawn of one tick: a sketch, checked, cut to a bounded size and packed as bytes."""

import functools
import itertools
import math
import re
from collections.abc import Iterable
from typing import Any, get_args

import msgspec
import numpy as np

from ...runtime.arrays import Array
from ...runtime.colony import Colony
from ...runtime.sketch import Area, Layer, Line, Markers, Shape, Sketch, Tiles
from ...traces.errors import NeedsCode
from ...traces.records import TickRecord
from ..timeline.seeker import Seeker
from .inks import LAYER_OPACITY, LINEAGE_COLOURS, SHADE_COLOURS
from .relic import Relic
from .sketches import sketch_of

MAX_MARKERS = 50_000
MAX_LABELS = 200
MAX_LAYERS = MAX_SHADES = 8
MAX_LAYER_CELLS = 1 << 17
MAX_AREAS = 4096
MAX_POINTS = 8192
MAX_LINEAGES = 32
MAX_METRICS = 48
MAX_TEXT = 120
SPAN = 0xFFFF  # a marker's x or y at the far edge


class Raster(msgspec.Struct):
    name: str
    width: int
    height: int
    cells: bytes  # a place in `palette` for each
    palette: bytes  # 256 of red, green, blue and alpha
    colour: str
    shown: bool


class Dots(msgspec.Struct):
    """Little-endian columns, in order of id."""

    total: int  # before any were left out
    radius: float
    ids: bytes  # float64, which is what the page counts in
    xy: bytes  # uint16 pairs
    lineages: bytes
    headings: bytes | None  # 256 to the turn
    shades: dict[str, bytes]  # places in SHADE_COLOURS
    labels: list[str]


class Map(msgspec.Struct):
    width: float
    height: float
    caption: str
    grounds: list[Area]
    layers: list[Raster]
    lines: list[Line]
    areas: list[Area]
    dots: Dots


class Lineage(msgspec.Struct):
    name: str
    count: int
    colour: str


class Frame(msgspec.Struct):
    tick: int
    digest: str
    agents: int
    metrics: dict[str, int | float]
    lineages: list[Lineage]
    map: Map | None = None
    error: str = ""  # why there is no map, if there should be one
    note: str = ""  # what is missing, if it was made without its epoch's code


def frame_at(seeker: Seeker, tick: int) -> Frame:
    try:
        return frame_of(seeker.colony(tick))
    except NeedsCode as error:
        relic = Relic(seeker.trace, tick)
        counts, metrics = relic.population().items(), seeker.trace.metrics(tick)
        frame = _unmapped(relic.record, len(relic.alive), metrics, counts)
        frame.note = relic.note(error)
        return frame


def frame_of(colony: Colony) -> Frame:
    census = colony.census
    members = [census.ids_of([n]) for n in range(min(len(census.groups), MAX_LINEAGES))]
    counts = [(group.lineage, len(ids)) for group, ids in zip(census.groups, members, strict=False)]
    frame = _unmapped(colony.record, len(census), colony.metrics, counts)
    try:
        if sketch := sketch_of(colony.world, colony.tick):
            with np.errstate(all="ignore"):
                frame.map = _packed(sketch, members)
    except Exception as error:  # noqa: BLE001 - a faulty picture must not stop a live colony
        fault = f"{type(colony.world).__name__}.sketch() failed: {type(error).__name__}: {error}"
        frame.error = _text(fault, 500)
    return frame


def _unmapped(
    record: TickRecord, agents: int, metrics: dict[str, Any], counts: Iterable[tuple[str, int]]
) -> Frame:
    lineages = [
        Lineage(name[:MAX_TEXT], count, LINEAGE_COLOURS[n % len(LINEAGE_COLOURS)])
        for n, (name, count) in enumerate(itertools.islice(counts, MAX_LINEAGES))
    ]
    metrics = dict(itertools.islice(metrics.items(), MAX_METRICS))
    return Frame(record.tick, record.digests.chain.hex(), agents, metrics, lineages)


def _packed(sketch: Sketch, members: list[Any]) -> Map:
    width, height = _numbers(sketch.width, sketch.height)
    if min(width, height) <= 0:
        raise ValueError("width and height must be above 0")
    areas = [_area(area) for area in sketch.areas[:MAX_AREAS]]
    lines, room = [], MAX_POINTS
    for line in sketch.lines:
        if (room := room - max(len(line.points), 1)) < 0:
            break
        points = [(x, y) for x, y in (_numbers(*point) for point in line.points)]
        lines.append(Line(points, _colour(line.colour), *_numbers(line.width)))
    return Map(
        width,
        height,
        _text(sketch.caption),
        [area for area in areas if not area.colour] or [Area(0, 0, width, height)],
        [_raster(layer) for layer in sketch.layers[:MAX_LAYERS]],
        lines,
        [area for area in areas if area.colour],
        _dots(sketch.markers, width, height, members),
    )


def _area(area: Area) -> Area:
    x, y, width, height = _numbers(area.x, area.y, area.width, area.height)
    if area.shape not in get_args(Shape) or min(width, height) < 0:
        raise ValueError("an area is a box, round or a house, and of no negative size")
    colour = area.colour and _colour(area.colour)
    return Area(x, y, width, height, _text(area.label), colour, area.shape)


def _raster(layer: Layer | Tiles) -> Raster:
    values = np.asarray(layer.values)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"layer {layer.name} must be rows of numbers, not of shape {values.shape}")
    step = math.ceil(math.sqrt(values.size / MAX_LAYER_CELLS))
    step = max(step, math.ceil(max(values.shape) / 4096))  # a canvas has a longest side
    values = values[::step, ::step]
    if isinstance(layer, Tiles):
        colours = [_colour(colour) for colour in layer.colours[:255]]
        palette = b"".join([bytes(4), *(bytes.fromhex(f"{c[1:]}ff") for c in colours)])
        cells = np.where((values >= 0) & (values < len(colours)), values + 1, 0).astype(np.uint8)
        colour = colours[0]
    else:
        colour = _colour(layer.colour)
        palette = _fade(colour)
        cells = _levels((values - float(layer.low)) / ((layer.high - layer.low) or 1.0), 255)
    height, width = cells.shape
    palette = palette.ljust(1024, b"\0")
    name = _text(layer.name)
    return Raster(name, width, height, cells.tobytes(), palette, colour, bool(layer.shown))


@functools.lru_cache(64)
def _fade(colour: str) -> bytes:
    solid = bytes.fromhex(colour[1:])
    return b"".join(solid + bytes([round(LAYER_OPACITY * level)]) for level in range(256))


def _dots(markers: Markers, width: float, height: float, members: list[Any]) -> Dots:
    ids = np.asarray(markers.ids, np.int64)
    rows = ids.argsort(kind="stable")
    if len(rows) > MAX_MARKERS:  # by a scramble of the id, so that the same ones stay in sight
        rows = rows[np.sort((ids[rows] * 0.6180339887 % 1).argpartition(MAX_MARKERS)[:MAX_MARKERS])]

    def column(name: str, values: Any) -> Array:
        array = np.asarray(values, np.float64)
        if array.shape != ids.shape:
            raise ValueError(f"{len(ids)} ids need as many of {name}, not shape {array.shape}")
        kept: Array = array[rows]
        return kept

    xy = np.stack([column("x", markers.x) / width, column("y", markers.y) / height], axis=1)
    lineages = np.zeros(len(rows), np.uint8)
    for number, some in enumerate(members[1:], 1):
        lineages[np.isin(ids[rows], some)] = number
    headings = None
    if markers.headings is not None:
        turns = np.nan_to_num(column("headings", markers.headings) / 360 % 1)
        headings = (np.rint(256 * turns) % 256).astype(np.uint8).tobytes()
    shades = {
        _text(name): _levels(column(name, values), len(SHADE_COLOURS) - 1).tobytes()
        for name, values in list(markers.shades.items())[:MAX_SHADES]
    }
    labelled = len(markers.labels) and len(ids) <= MAX_LABELS
    return Dots(
        len(ids),
        _numbers(abs(markers.radius))[0],
        ids[rows].astype("<f8").tobytes(),
        _levels(xy, SPAN).tobytes(),
        lineages.tobytes(),
        headings,
        shades,
        [_text(markers.labels[row]) for row in rows.tolist()] if labelled else [],
    )


def _levels(shares: Array, top: int) -> Array:
    """fmax and fmin also turn NaN into 0."""
    levels: Array = np.fmin(np.fmax(shares, 0), 1) * top + 0.5
    return levels.astype("u1" if top < 256 else "<u2")


def _numbers(*values: Any) -> list[float]:
    if not all(map(math.isfinite, values)):
        raise ValueError(f"sizes and places must be finite, not {values}")
    return list(map(float, values))


def _colour(colour: str) -> str:
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
        raise ValueError(f'a colour is written "#rrggbb", not {colour!r}')
    return colour


def _text(text: object, most: int = MAX_TEXT) -> str:
    return str(text)[:most].encode(errors="replace").decode()
