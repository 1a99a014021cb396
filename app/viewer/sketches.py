"""A world's sketch: its own, or one made from a grid or a plane among its fields."""

from typing import Any

import numpy as np

from ...runtime.model import World
from ...runtime.sketch import Layer, Markers, Sketch
from ...runtime.spaces.grid import Grid
from ...runtime.spaces.plane import Plane
from ...runtime.view import freeze
from .inks import LAYER_COLOURS


def sketch_of(world: World, tick: int) -> Sketch | None:
    if callable(getattr(type(world), "sketch", None)):
        sketch = freeze(world, "the world").sketch(tick)
        if not isinstance(sketch, Sketch):
            raise TypeError(f"it must return a Sketch, not {type(sketch).__name__}")
        return sketch
    fields = {name: getattr(world, name) for name in world.__struct_fields__}
    spaces = [field for field in fields.values() if isinstance(field, Grid | Plane)]
    if not spaces:
        return None
    # Several of one size, such as one for each species, are taken to be the same place.
    first = spaces[0]
    alike = [s for s in spaces if _form(s) == _form(first)]
    ids = np.concatenate([space.ids for space in alike])
    places = np.concatenate([space.where(space.ids) for space in alike])
    if isinstance(first, Plane):
        radius = 0.2 * (first.width * first.height / max(len(ids), 200)) ** 0.5
        markers = Markers(ids, places[:, 0], places[:, 1], radius=radius)
        return Sketch(first.width, first.height, markers)
    y, x = np.divmod(places, first.width)
    markers = Markers(ids, x + 0.5, y + 0.5, radius=0.34)
    return Sketch(first.width, first.height, markers, _layers(first, fields))


def _form(space: Grid | Plane) -> tuple[bool, float, float]:
    return isinstance(space, Grid), space.width, space.height


def _layers(grid: Grid, fields: dict[str, Any]) -> list[Layer]:
    """One for every array that has a number for each cell."""
    layers: list[Layer] = []
    for name, field in fields.items():
        shape = field.shape if isinstance(field, np.ndarray) else None
        if shape in ((grid.size,), (grid.height, grid.width)) and field.dtype.kind in "biuf":
            finite = field[np.isfinite(field)]
            low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
            colour = LAYER_COLOURS[len(layers) % len(LAYER_COLOURS)]
            layers.append(Layer(name, field.reshape(grid.height, grid.width), colour, low, high))
    return layers
