"""What a body perceives. Angles are in degrees, clockwise, and distances in blocks."""

import math
from typing import Any, ClassVar, Literal

import msgspec

from ...runtime.model import Agent
from ...runtime.values import Value
from .actions import Action, Cell

Point = tuple[float, float, float]


def cell_of(point: Point) -> Cell:
    """The cell that holds a position, as `GoTo`, `Dig` and `Place` take it."""
    return math.floor(point[0]), math.floor(point[1]), math.floor(point[2])


class Block(Value, frozen=True):
    name: str
    at: Cell
    solid: bool
    distance: float
    #: From -180 to 180. `Turn(bearing)` faces it.
    bearing: float


class Entity(Value, frozen=True):
    name: str
    #: The server's number for it, which `Attack` takes.
    entity: int
    position: Point
    distance: float
    bearing: float
    #: Its id in the colony, if it is kin.
    agent: int | None = None


class Item(Value, frozen=True):
    name: str
    count: int
    #: The points of food that one gives.
    nourishment: float
    placeable: bool


class Chat(Value, frozen=True):
    name: str
    agent: int | None
    text: str


class Ground(Value, frozen=True):
    """The surroundings from above: rows from north to south, each from west to east."""

    #: The lowest cell of the north-west column.
    corner: Cell
    #: The names of the blocks that `rows` calls a, b, c and so on to z, and then A to Z.
    legend: tuple[str, ...]
    #: The top block of each column, or a full stop where it sees none.
    rows: tuple[str, ...]
    #: A digit for each: how far that block is above the corner.
    heights: tuple[str, ...]


class Result(Value, frozen=True):
    """How an action ended."""

    action: Action
    done: bool
    reason: str | None = None


class Senses(Value, frozen=True):
    """One body's tick. Unless it is alive, the fields from `health` on are blank."""

    name: str
    status: Literal["alive", "dead", "away"] = "away"
    #: The actions under way, and those that ended since the last tick.
    doing: tuple[Action, ...] = ()
    results: tuple[Result, ...] = ()
    #: What others said, and the health that it lost, since the last tick.
    chat: tuple[Chat, ...] = ()
    hurt: float = 0.0

    health: float = 0.0  # of 20
    food: float = 0.0  # of 20
    position: Point = (0.0, 0.0, 0.0)
    heading: float = 0.0  # 0 is north, towards -z, and 90 is east, towards +x
    pitch: float = 0.0
    inventory: tuple[Item, ...] = ()
    holding: str | None = None
    #: The block that it looks at, and the one that it would walk into.
    in_view: Block | None = None
    ahead: Block | None = None
    #: The nearest block of each kind. This and the lists of entities are nearest first.
    blocks: tuple[Block, ...] = ()
    ground: Ground | None = None
    kin: tuple[Entity, ...] = ()
    strangers: tuple[Entity, ...] = ()
    hostiles: tuple[Entity, ...] = ()
    #: Animals, dropped items and the like.
    others: tuple[Entity, ...] = ()
    light: int = 0  # of 15
    time: int = 0  # of 24,000: 0 is dawn and 6,000 noon

    def carries(self, name: str) -> int:
        """How many of an item it has."""
        return next((item.count for item in self.inventory if item.name == name), 0)

    def plain(self) -> dict[str, Any]:
        """The same in dicts, lists, text and numbers, for a prompt or for JSON."""
        plain: dict[str, Any] = _untagged(msgspec.to_builtins(self))
        return plain


def _untagged(value: Any) -> Any:
    """Only an action keeps the name of its class, which alone says what it is."""
    if isinstance(value, list | tuple):
        return list(map(_untagged, value))
    if not isinstance(value, dict):
        return value
    name = value.pop(Senses.__struct_config__.tag_field)
    fields = {key: _untagged(item) for key, item in value.items()}
    return {"action": name, **fields} if "deadline" in fields else fields


class Player(Agent):
    """An agent whose `ctx.observation` is its `Senses`. Other kinds get numbered channels."""

    takes_senses: ClassVar[bool] = True
