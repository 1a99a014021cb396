"""What villagers intend, and what a player can do."""

from typing import Literal

from ...runtime.values import Input, Intent

Good = Literal["food", "wood", "tools"]


class Eat(Intent, frozen=True):
    pass


class Rest(Intent, frozen=True):
    """Go home and sleep, by a fire if it is cold and there is wood."""


class Gather(Intent, frozen=True):
    """Go to the field, the river or the forest, and work there."""

    place: str


class Forge(Intent, frozen=True):
    """Make a tool for the common store."""


class Draw(Intent, frozen=True):
    """Take a ration, firewood or a tool from the common store, on the square."""

    good: Good


class Share(Intent, frozen=True):
    receiver: int


class Steal(Intent, frozen=True):
    victim: int


class Talk(Intent, frozen=True):
    listener: int


class Stroll(Intent, frozen=True):
    """Go to the square, for company."""


class Give(Input, frozen=True):
    """To a villager, or else to the common store."""

    good: Good = "food"
    amount: int = 1
    villager: int | None = None


class Take(Input, frozen=True):
    """From a villager, or else from the common store."""

    good: Good = "food"
    amount: int = 1
    villager: int | None = None


class Speak(Input, frozen=True):
    """To a villager, or else to everyone."""

    text: str
    villager: int | None = None
