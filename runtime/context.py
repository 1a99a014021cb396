"""What an actor can see and do."""

import operator
from collections.abc import Awaitable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from .actors import UNTIL_MAIL
from .ahead import Ahead
from .effects import Call
from .errors import Breach
from .model import Agent
from .oracle import Oracle
from .outbox import no_such_agent, not_a, text
from .rng import Rng
from .tasks import Ask
from .values import Intent, Mail, Message, Outcome

if TYPE_CHECKING:
    from .decide import Turn


class Setup(msgspec.Struct):
    """What an agent knows at birth."""

    id: int
    tick: int
    rng: Rng  # its own, by lineage: the same whoever else is born
    view: Any
    observation: Any  # from the world's `born`, or None
    parent: int | None
    parent_state: Any  # read-only, if the parent is an actor


class Context:
    """An actor's handle on the colony, valid during one step."""

    __slots__ = ("_intents", "_turn", "id", "rng", "tick", "view")

    def __init__(self, turn: "Turn", rng: Ahead) -> None:
        self._turn, self._intents = turn, turn.intents
        self.id = -1
        self.tick: int = turn.tick
        #: This agent's own generator for this tick.
        self.rng: Rng = rng
        #: The world, read-only.
        self.view: Any = turn.view

    @property
    def outcomes(self) -> Sequence[Outcome]:
        """What became of the intents of its last step, in the order of their kinds' resolution."""
        return self._turn.outcomes[self.rng.row]  # type: ignore[attr-defined]

    @property
    def mail(self) -> Sequence[Mail]:
        """What was sent to it last tick."""
        return self._turn.mail.get(self.id, ())

    @property
    def children(self) -> Sequence[int]:
        """The ids of the children born to it since its last step."""
        return self._turn.children.get(self.id, ())

    @property
    def observation(self) -> Any:
        """What the world showed to it alone this tick, or None."""
        return self._turn.now.observations.of(self.id)

    @property
    def oracle(self) -> Oracle:
        """The config's language model. It is false if there is none."""
        return Oracle(self._turn.now.colony)

    def intend(self, intent: Intent) -> None:
        pairs = self._intents[type(intent)]
        pairs.append(self.id)
        pairs.append(intent)

    def send(self, to: int, message: Message) -> None:
        """Mail an agent. It arrives next tick, or never if the agent is gone."""
        turn = self._turn
        if not 0 <= operator.index(to) < turn.next_id:
            raise no_such_agent(to)
        turn.sent.append((self.id, to, message))

    def broadcast(self, topic: str, message: Message) -> None:
        """Mail every other agent that subscribes to the topic at the end of this tick."""
        self._turn.sent.append((self.id, self._turn.now.outbox.topic(topic), message))

    def subscribe(self, topic: str) -> None:
        self._order("subscribe", text("a topic", topic))

    def unsubscribe(self, topic: str) -> None:
        self._order("unsubscribe", text("a topic", topic))

    def ask(self, to: int, question: Message) -> Awaitable[Any]:
        """Await another actor's `answer`, within this tick. Raises AskFailed if there is none."""
        ask = Ask(self.id, to if type(to) is int else operator.index(to), question)
        self._turn.now.requests.append(ask)
        return ask

    def start(self, call: Call[Any]) -> tuple[int, int]:
        """Begin an effect without holding up the tick. A `Reply` with this ticket comes as mail."""
        if not isinstance(call, Call):
            raise Breach("ctx.start takes a call of an effect, as in ctx.start(fetch(url))")
        call.defer()
        effect = self._turn.now.number(call, self)
        self._order("start", (effect, call.function))
        return effect.tick, effect.ordinal

    def spawn(self, child: Agent) -> None:
        """Give birth at the end of this tick, to a copy of `child`."""
        if not issubclass(type(child), Agent):
            raise not_a(Agent, child)
        self._order("spawn", self._turn.now.colony.census.adopt(child))

    def stop(self) -> None:
        """Leave the colony at the end of this tick. This step's intents and mail still count."""
        self._order("stop", None)

    def sleep(self, ticks: int | None = None) -> None:
        """After this step, take none until mail comes or `ticks` have passed. Do not await it."""
        if ticks is not None and not 1 <= operator.index(ticks) < 1 << 62:
            raise ValueError("sleep needs 1 tick or more")
        wake = UNTIL_MAIL if ticks is None else self.tick + int(ticks)
        self._turn.now.orders.append((self.id, "sleep", wake))

    def _order(self, verb: str, argument: object) -> None:
        self._turn.now.orders.append((self.id, verb, argument))

    def _identity(self) -> tuple[int, int]:
        return self.id, self._turn.actors.slots[self.id].key


class AnswerContext(Context):
    """The same in an answer, which has no outcomes to read and may not ask."""

    __slots__ = ()

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return ()

    def ask(self, to: int, question: Message) -> Awaitable[Any]:
        raise Breach("an answer may not ask; reply, or send mail")
