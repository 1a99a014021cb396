"""The map of strata: its regions side by side, their fields and ground, and the bodies."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ...runtime.arrays import Array, Ints
from ...runtime.sketch import Area, Layer, Markers, Sketch
from . import physics
from .bodies import AGE, CELL, FACING, VITALS
from .land import CAVITY, HEAT, NUTRIENT, SHELTER, SIDES, STRAIN, TOXIN, WATER

if TYPE_CHECKING:
    from .world import Strata

ASPECT = 1.25  # of the space that the regions are fitted to
OLD = 1000  # the age with the last shade


def sketch(world: "Strata", tick: int) -> Sketch:
    """Regions wrap like the words of a page, since a row of many would be a thread."""
    land, bodies, w, h = world.land, world.bodies, world.w, world.h
    count, gap = len(land.seeds), max(1, h // 8)
    across = min(range(1, count + 1), key=lambda n: max(n * w / ASPECT, math.ceil(count / n) * h))
    down = math.ceil(count / across)

    def laid_out(cells: Array) -> Array:
        sheet = np.zeros((down * across, h + gap, w + gap), np.float32)
        sheet[:count, :h, :w] = cells.reshape(count, h, w)
        rows = sheet.reshape(down, across, h + gap, w + gap).swapaxes(1, 2)
        return rows.reshape(down * (h + gap), -1)[:-gap, :-gap]

    def corner(region: Ints) -> tuple[Ints, Ints]:
        return region % across * (w + gap), region // across * (h + gap)

    region, cell = np.divmod(bodies.marks[:, CELL], w * h)
    left, top = corner(region)
    ids = bodies.ids
    shades = {name: bodies.vitals[:, column] for column, name in enumerate(VITALS)}
    corners = np.transpose(corner(np.arange(count))).tolist()
    return Sketch(
        across * (w + gap) - gap,
        down * (h + gap) - gap,
        Markers(
            ids,
            # Each body has its own spot in a cell, so that one does not hide another.
            left + cell % w + 0.35 + 0.3 * (ids * 0.618 % 1),
            top + cell // w + 0.35 + 0.3 * (ids * 0.755 % 1),
            90 * bodies.marks[:, FACING],
            shades=shades | {"age": bodies.marks[:, AGE] / OLD},
            radius=0.35,
        ),
        [
            Layer("heat", laid_out(land.fields[HEAT]), "#f0703c", shown=False),
            Layer("water", laid_out(land.fields[WATER]), "#2f8fe8", high=1.1),
            Layer("nutrient", laid_out(land.fields[NUTRIENT]), "#35b56a", high=0.7),
            Layer("toxin", laid_out(land.fields[TOXIN]), "#b455f0", high=0.7),
            Layer("cavity", laid_out(land.ground[:, CAVITY]), "#8a6a4a", high=100, shown=False),
            Layer("strain", laid_out(land.ground[:, STRAIN]), "#e5484d", high=100, shown=False),
            Layer("shelter", laid_out(land.ground[:, SHELTER]), "#c9a45c", high=100, shown=False),
        ],
        [Area(x, y, w, h, _name(world, n)) for n, (x, y) in enumerate(corners)],
        caption="Warm season" if physics.season(tick) >= 0 else "Cold season",
    )


def _name(world: "Strata", region: int) -> str:
    """An opened region says where it joins, which its place on the page does not."""
    if region < world.regions:
        return f"Region {region}"
    side, parent = min(
        ((side, to) for side, to in enumerate(world.land.links[region].tolist()) if to >= 0),
        key=lambda link: link[1],
    )
    return f"Region {region}, {SIDES[(side + 2) % 4]} of {parent}"
