"""Described options: how a mind that reads words, or weighs needs, meets a world it does not know.

Each tick the world shows an agent a `Situation`, and the mind emits the intent of one `Option`.
"""

from .values import Intent, Message, Value


class Option(Value, frozen=True):
    """One legal thing to do."""

    name: str  # one word, which no other option in the situation has
    description: str
    intent: Intent
    relief: tuple[tuple[str, float], ...]  # how much it eases each need; below 0 is a cost
    favours: str = ""  # whom it helps, for a mind that has an opinion of them
    tells: bool = False  # whether it is a chance to pass news to the listener


class Situation(Value, frozen=True):
    """All its text is the world's own. What others have said comes only as `News`."""

    name: str
    role: str  # who the agent is, as in "a farmer in a small village"
    description: str
    needs: tuple[tuple[str, float], ...]  # how pressing each is, from 0
    options: tuple[Option, ...]
    listener: int | None = None  # an agent near enough to speak to


class Fact(Value, frozen=True):
    """Something that one witness perceived. It stays the same however often it is passed on."""

    text: str
    tick: int
    witness: str
    subject: str = ""
    credit: float = 0.0  # how well it speaks of its subject, from -1 to 1


class News(Message, frozen=True):
    """From the world, what an agent perceives. From another agent, what that one tells it."""

    fact: Fact | None
    confidence: float = 1.0
    teller: str = ""
    words: str = ""


class FellBack(Intent, frozen=True):
    """A mind's report that it could not use its model's reply. The world counts these."""

    reason: str
