"""`show` and `why`, for one question or for many."""

import contextlib
from typing import Self, overload

from ...traces.reader import Trace
from ..config import PathLike
from ..provenance import loader_for
from ..recompute import Refill, damage_located
from . import inquiry
from .causes import Cause
from .scenes import AgentScene, WorldScene, agent_scene, world_scene
from .seeker import Seeker


class Timeline:
    """An open trace that answers questions about any tick. Use it in a `with` block.

    It keeps its colony, so the same tick or a later one is cheap. The trace may still be growing.
    One thread may use it at a time.
    """

    def __init__(self, trace: PathLike, *, code: PathLike | None = None) -> None:
        with contextlib.ExitStack() as on_error:
            self.trace = on_error.enter_context(Trace(trace))
            with damage_located(self.trace):
                self.seeker = Seeker(self.trace, loader_for(self.trace, code))
            self.trace.recompute = Refill(self.trace, lambda: self.seeker.loader)
            on_error.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.trace.close()

    @overload
    def show(self, tick: int, agent: None = None) -> WorldScene: ...
    @overload
    def show(self, tick: int, agent: int) -> AgentScene: ...
    def show(self, tick: int, agent: int | None = None) -> WorldScene | AgentScene:
        with damage_located(self.trace):
            if agent is None:
                return world_scene(self.seeker, tick)
            return agent_scene(self.seeker, tick, agent)

    def why(
        self,
        tick: int,
        agent: int,
        *,
        depth: int = inquiry.DEPTH,
        limit: int = inquiry.LIMIT,
        lookback: int = inquiry.LOOKBACK,
    ) -> Cause:
        with damage_located(self.trace):
            return inquiry.why(self.seeker, tick, agent, depth, limit, lookback)


@overload
def show(
    trace: PathLike, tick: int, agent: None = None, *, code: PathLike | None = None
) -> WorldScene: ...
@overload
def show(trace: PathLike, tick: int, agent: int, *, code: PathLike | None = None) -> AgentScene: ...
def show(
    trace: PathLike, tick: int, agent: int | None = None, *, code: PathLike | None = None
) -> WorldScene | AgentScene:
    """The world after a tick, or one agent's state, observation, mail and intents in it."""
    with Timeline(trace, code=code) as timeline:
        return timeline.show(tick, agent)


def why(
    trace: PathLike,
    tick: int,
    agent: int,
    *,
    depth: int = inquiry.DEPTH,
    limit: int = inquiry.LIMIT,
    lookback: int = inquiry.LOOKBACK,
    code: PathLike | None = None,
) -> Cause:
    """What an agent did or suffered in a tick, and what led to it.

    The bounds are on the tree's levels, its events, and the ticks that one link may span.
    """
    with Timeline(trace, code=code) as timeline:
        return timeline.why(tick, agent, depth=depth, limit=limit, lookback=lookback)
