"""The map of Minecraft, from above: only what the bodies sensed in this tick."""

import string
from typing import TYPE_CHECKING

import numpy as np

from ...runtime.sketch import Area, Layer, Markers, Sketch, Tiles
from .senses import Senses

if TYPE_CHECKING:
    from .world import Minecraft

SNAP = 8  # blocks by which the edges move, so that the map does not shake with every step
MAX_SIDE = 512  # in cells; bodies far apart get several blocks to a cell
FULL = 20  # of health and of food

#: A block takes the colour of the first of these words that is in its name.
COLOURS = {
    "water": "#3f7fd9",
    "lava": "#f0682a",
    "leaves": "#14602a",
    "melon": "#c5d94a",
    "pumpkin": "#e08a2b",
    "grass": "#6aad52",
    "log": "#75552f",
    "planks": "#b58f57",
    "sand": "#dccf98",
    "dirt": "#8f6a45",
    "snow": "#eef3f7",
    "ice": "#a9cdf5",
    "ore": "#b9a38a",
    "bedrock": "#44464b",
    "stone": "#8b8e94",
    "gravel": "#9a9490",
    "": "#b8b08a",
}
ENTITIES = {"hostiles": "#e5484d", "strangers": "#22b8cf", "others": "#f1e9d8"}


def sketch(world: "Minecraft") -> Sketch:
    everyone = {id: world.senses(id) for id in world.roll}
    bodies = {id: senses for id, senses in everyone.items() if senses.status == "alive"}
    if not bodies:
        return Sketch(32, 20, caption="No body is in the game")
    x, z, height, kind = np.array([column for s in bodies.values() for column in _columns(s)]).T
    west, north = int(x.min()) // SNAP * SNAP, int(z.min()) // SNAP * SNAP
    width, depth = ((int(far) // SNAP + 1) * SNAP for far in (x.max() - west, z.max() - north))
    step = -(-max(width, depth) // MAX_SIDE)
    shape, seen = (-(-depth // step), -(-width // step)), kind >= 0
    cells = (z[seen] - north) // step, (x[seen] - west) // step
    tiles, relief = np.full(shape, -1), np.zeros(shape)
    tiles[cells], relief[cells] = kind[seen], height[seen] - height[seen].min(initial=height.max())
    others = {
        entity.entity: Area(
            entity.position[0] - west - 0.4,
            entity.position[2] - north - 0.4,
            0.8,
            0.8,
            entity.name,
            colour,
            "round",
        )
        for senses in bodies.values()
        for group, colour in ENTITIES.items()
        for entity in getattr(senses, group)
    }
    alive = list(bodies.values())
    return Sketch(
        shape[1] * step,
        shape[0] * step,
        Markers(
            list(bodies),
            [senses.position[0] - west for senses in alive],
            [senses.position[2] - north for senses in alive],
            [senses.heading for senses in alive],
            [senses.name for senses in alive],
            {need: [getattr(s, need) / FULL for s in alive] for need in ("health", "food")},
            radius=max(0.55, max(width, depth) / 120),
        ),
        [Tiles("blocks", tiles, list(COLOURS.values())), Layer("height", relief, "#ffffff", 0, 16)],
        [area for area in others.values() if 0 <= area.x < width and 0 <= area.y < depth],
        caption=f"x from {west} to {west + width}, z from {north} to {north + depth}",
    )


def _columns(senses: Senses) -> list[tuple[int, int, int, int]]:
    """x, z, height and place in COLOURS of each column seen, after the body's own with -1."""
    x, y, z = (int(value // 1) for value in senses.position)
    columns = [(x, z, y, -1)]
    if ground := senses.ground:
        places = [next(n for n, word in enumerate(COLOURS) if word in b) for b in ground.legend]
        kinds = dict(zip(string.ascii_letters, places, strict=False))
        west, floor, north = ground.corner
        for down, (row, heights) in enumerate(zip(ground.rows, ground.heights, strict=True)):
            columns += [
                (west + across, north + down, floor + int(digit), kinds[letter])
                for across, (letter, digit) in enumerate(zip(row, heights, strict=True))
                if letter in kinds
            ]
    return columns
