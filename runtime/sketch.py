"""What a world's `sketch(tick)` returns, to get a map in the viewer and in films.

It is no state: it is made on demand from a read-only view of the world, and reaches no digest.
x runs east from 0 to the sketch's width, and y south. Colours are written "#rrggbb".
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec
from numpy.typing import ArrayLike

Shape = Literal["box", "round", "house"]


class Layer(msgspec.Struct):
    """Rows of numbers stretched over the whole sketch: clear at `low`, and `colour` at `high`."""

    name: str
    values: ArrayLike
    colour: str = "#3fb56b"
    low: float = 0.0
    high: float = 1.0
    shown: bool = True  # at first


class Tiles(msgspec.Struct):
    """Rows of places in `colours`, which has at most 255. A negative one is clear."""

    name: str
    values: ArrayLike
    colours: Sequence[str]
    shown: bool = True


class Area(msgspec.Struct):
    """A shape from its north-west corner. Without a colour, it is ground under the layers."""

    x: float
    y: float
    width: float
    height: float
    label: str = ""
    colour: str = ""
    shape: Shape = "box"


class Line(msgspec.Struct):
    points: Sequence[tuple[float, float]]
    colour: str
    width: float = 0.2


class Markers(msgspec.Struct):
    """Where the agents are, in columns of one length."""

    ids: ArrayLike = ()
    x: ArrayLike = ()
    y: ArrayLike = ()
    #: In degrees, clockwise from north.
    headings: ArrayLike | None = None
    labels: Sequence[str] = ()
    #: Named numbers from 0 to 1, by which a person may colour the agents.
    shades: Mapping[str, ArrayLike] = {}
    radius: float = 0.4


class Sketch(msgspec.Struct):
    """Drawn in this order: ground, layers, lines, coloured areas, markers."""

    width: float
    height: float
    markers: Markers = msgspec.field(default_factory=Markers)
    layers: Sequence[Layer | Tiles] = ()
    areas: Sequence[Area] = ()
    lines: Sequence[Line] = ()
    caption: str = ""
