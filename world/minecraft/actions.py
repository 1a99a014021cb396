"""What a body can be told to do. Each action is an intent, and may take many ticks."""

from typing import Literal

from ...runtime.values import Intent

Cell = tuple[int, int, int]

WORLD_BORDER = 30_000_000
MAX_SECONDS = 3600
MAX_NAME = 100


class _Action(Intent, frozen=True, kw_only=True):
    #: Seconds of real time, after which the action is stopped and fails.
    deadline: float = 30.0


class Wait(_Action, frozen=True):
    """Stand still."""

    seconds: float = 0.0


class Walk(_Action, frozen=True):
    """Go straight, without turning and without a way round obstacles."""

    blocks: float = 1.0
    direction: Literal["forward", "back", "left", "right"] = "forward"
    sprint: bool = False


class Turn(_Action, frozen=True):
    """Turn clockwise by `degrees`, and set the pitch: -90 is down, 0 level and 90 up."""

    degrees: float = 0.0
    pitch: float | None = None


class Jump(_Action, frozen=True):
    """Jump on the spot, or forward."""

    forward: bool = False


class GoTo(_Action, frozen=True):
    """Find a path to within some blocks of a cell, neither digging nor building."""

    at: Cell
    within: float = 1.0


class Dig(_Action, frozen=True):
    """Break the block in a cell within reach, or else the one ahead."""

    at: Cell | None = None


class Place(_Action, frozen=True):
    """Set down a carried block, by default the first, in a cell within reach or else ahead."""

    item: str | None = None
    at: Cell | None = None


class Attack(_Action, frozen=True):
    """Strike once at an entity within reach, or else at the nearest creature that is no player."""

    entity: int | None = None


class Eat(_Action, frozen=True):
    """Eat a carried item, by default the first wholesome one."""

    item: str | None = None


class Craft(_Action, frozen=True):
    """Make at least `count` of an item, at a crafting table if one is within reach."""

    item: str
    count: int = 1


class Say(_Action, frozen=True):
    """Speak in the public chat. It interrupts nothing, and nothing interrupts it."""

    text: str


Action = Wait | Walk | Turn | Jump | GoTo | Dig | Place | Attack | Eat | Craft | Say

_RANGES: dict[str, tuple[float, float]] = {
    "deadline": (0.01, MAX_SECONDS),
    "seconds": (0, MAX_SECONDS),
    "blocks": (0, 10_000),
    "degrees": (-3600, 3600),
    "pitch": (-90, 90),
    "within": (0, 1000),
    "count": (1, 2304),  # a full inventory
    "entity": (-(1 << 31), 1 << 31),
}


def flaw(action: Action) -> str | None:
    """Why no body could carry it out, if its fields alone show that."""
    for name in action.__struct_fields__:
        value = getattr(action, name)
        if value is None:
            continue
        if name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
            return f"{name} must be from {_RANGES[name][0]} to {_RANGES[name][1]}"
        if name == "at" and max(map(abs, value)) > WORLD_BORDER:
            return "at is outside the world"
        if name == "item" and len(value) > MAX_NAME:
            return "there is no such item"
    return None
