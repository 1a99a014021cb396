"""Numbered channels: how a mind meets a world of which it is told nothing.

The world's `view()` is a `Ports`. In `born` it shows each newborn an `Endowment`, and in SENSE a
row of `channels` floats in [0, 1]. The mind answers with one `Act` a tick.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array
from .jit import portable
from .values import Intent, Value


class Act(Intent, frozen=True):
    """Do the action with this number, from 0 to `ctx.view.actions - 1`."""

    action: int


class Ports(Value, frozen=True):
    """All that every mind knows of the world: how many channels and actions there are."""

    channels: int
    actions: int


class Legend(Value, frozen=True):
    """What the numbers mean. A world hands it only to kinds that set `takes_legend = True`."""

    channels: tuple[str, ...]
    actions: tuple[str, ...]
    #: Each channel's disguise, which `reveal(shown, warp, flipped)` undoes.
    warps: tuple[float, ...]
    flipped: tuple[bool, ...]


class Endowment(Value, frozen=True):
    """What a genome gives a mind at birth. A cohort's `setup` gets a list, one for each member."""

    #: The channels that are its own body's signals. All in one world have equally many.
    signals: tuple[int, ...]
    #: The value that it would have each signal show, disguise and all, and how much that matters.
    preferred: tuple[float, ...]
    weights: tuple[float, ...]
    #: Factors near 1 on the mind's own settings: how far it trusts its senses, how sharply it
    #: chooses, how much one experience counts, and how fast old ones fade.
    sense_precision: float = 1.0
    action_precision: float = 1.0
    learning_rate: float = 1.0
    forgetting_rate: float = 1.0
    legend: Legend | None = None


def takes_legend(kind: type) -> bool:
    """Whether a kind of mind declares `takes_legend: ClassVar[bool] = True`."""
    return getattr(kind, "takes_legend", False) is True


def endowed(endowments: Sequence[Endowment], field: str) -> Array:
    """One field of the newborn's endowments as a column, as in `endowed(ctx.observations, ...)`."""
    return np.array([getattr(endowment, field) for endowment in endowments])


@portable
def disguise(value: Any, warp: float, flipped: bool) -> Any:
    """Bend [0, 1] onto itself, and perhaps turn it over. A warp of 1 bends nothing."""
    bent = value if warp == 1.0 else value / (value + warp * (1.0 - value))
    return 1.0 - bent if flipped else bent


@portable
def reveal(shown: Any, warp: float, flipped: bool) -> Any:
    """The value behind a disguise, to within rounding."""
    bent = 1.0 - shown if flipped else shown
    return bent if warp == 1.0 else warp * bent / (warp * bent + (1.0 - bent))
