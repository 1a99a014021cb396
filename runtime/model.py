"""What a model is made of: agents or cohorts, and a world with systems and handlers."""

import enum
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec

from ..traces.errors import UsageError
from .arrays import Ints
from .errors import AskFailed, ModelError
from .values import Input, Intent

if TYPE_CHECKING:
    from .cohort_context import CohortContext, CohortSetup
    from .context import Context, Setup
    from .system_context import SystemContext

F = TypeVar("F", bound=Callable[..., Any])


class Phase(enum.IntEnum):
    INPUT = 0
    WORLD = 1
    SENSE = 2
    DECIDE = 3
    RESOLVE = 4
    DEVELOP = 5


class Kind(msgspec.Struct):
    """What agents, cohorts and worlds have in common."""

    #: Fields that only set-up reads, which a fork must therefore not change.
    setup_only: ClassVar[tuple[str, ...]] = ()
    #: Raise it when the rules change, and older traces will say which version they need.
    behaviour: ClassVar[int | None] = None
    #: The fields that hold what an agent has learned, which `--inherit` takes from another trace.
    heritable: ClassVar[tuple[str, ...]] = ()

    def validate(self) -> None:
        """Raise ValueError, starting with the field's name, if a setting is out of range."""


class Agent(Kind):
    """An actor. Its typed fields are all of its state."""

    #: If a step raises: stop the run, restart the agent from its state at birth, or retire it.
    on_failure: ClassVar[Literal["stop", "restart", "retire"]] = "stop"
    max_restarts: ClassVar[int] = 3

    def setup(self, ctx: "Setup") -> None:
        """Called once, at birth."""

    async def step(self, ctx: "Context") -> None:
        """Called every tick, unless the agent sleeps."""

    async def answer(self, ctx: "Context", asker: int, question: Any) -> Any:
        """Serve one `ctx.ask`."""
        raise AskFailed(f"agent {ctx.id} does not answer asks")


class Cohort(Kind, dict=True):
    """Many agents of one kind. Array fields are columns, a row for each; the rest are shared."""

    #: Promises that a step treats each member apart from the rest and changes no shared field, so
    #: that workers can share the members out. Each member is then hashed alone, at about 1 µs.
    spreads: ClassVar[bool] = False

    def setup(self, ctx: "CohortSetup") -> None:
        """Called on a cohort of just the newborn, before they join the others."""

    def step(self, ctx: "CohortContext") -> None:
        """Called every tick."""


def column(default: float = 0) -> Any:
    """The value that each new member of a cohort starts with, as in `age: Ints = column(0)`."""
    return default


class World(Kind, dict=True, kw_only=True):
    """What the agents share. Only its systems and handlers change it."""

    #: How many times the WORLD phase runs in a tick.
    micro_per_decision: int = 1

    #: How many rounds of asks a tick may take.
    ask_rounds: ClassVar[int] = 64
    #: The most agents that a config may ask for, if this world holds fewer than the engine can.
    max_founders: ClassVar[int | None] = None
    #: Whether it stands for something outside that cannot be rewound, such as a game's server.
    real: ClassVar[bool] = False

    @classmethod
    def check_server(cls, table: Mapping[str, Any]) -> None:
        """Raise UsageError unless this is a sound `[server]` table, which is never state."""
        if table:
            raise UsageError(f"server.{next(iter(table))} is set, but {cls.__name__} has no server")

    def setup(self, ctx: "SystemContext") -> Any:
        """Make tick 0. It may be async, to await effects."""

    def born(self, ctx: "SystemContext", ids: Ints, parents: Ints) -> None:
        """Agents are about to join. What it passes to `ctx.observe` reaches their `setup`."""

    def died(self, ctx: "SystemContext", ids: Ints) -> None:
        """Agents are about to leave."""

    def view(self) -> Any:
        """What agents see as `ctx.view`, read-only."""
        return self


class SystemMark(NamedTuple):
    phase: Phase
    priority: int
    name: str


class HandlerMark(NamedTuple):
    kind: type
    priority: int
    batch: bool


def system(phase: Phase, *, priority: int = 0, name: str | None = None) -> Callable[[F], F]:
    """Run a method of the world every tick, in (phase, priority, name) order. It may be async."""
    if not isinstance(phase, Phase):
        raise ModelError("@system needs a phase, as in @system(Phase.WORLD)")
    return lambda method: _mark(method, SystemMark(phase, priority, name or method.__name__))


def handles(kind: type, *, priority: int = 0, batch: bool = False) -> Callable[[F], F]:
    """Let a method of the world apply or reject one kind of intent, or of input.

    It takes `(ctx, actor, intent)`, or `(ctx, batch)` with `batch=True`, or `(ctx, input)`.
    """
    if not (isinstance(kind, type) and issubclass(kind, Intent | Input)):
        raise ModelError("@handles needs a subclass of Intent or of Input, as in @handles(Graze)")
    return lambda method: _mark(method, HandlerMark(kind, priority, batch))


def _mark(method: F, mark: SystemMark | HandlerMark) -> F:
    vars(method).setdefault("marks", []).append(mark)
    return method
