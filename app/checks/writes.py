"""Noticing a step that changed the world by getting round the read-only view.

Such a write may give the same result in any order, so no comparison of ticks would show it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ...runtime import colony
from ...runtime.decide import Turn
from ...runtime.guard import Rule
from ...runtime.model import Phase
from ...runtime.moment import Moment
from ...runtime.schema import encoder
from ...traces.encoding import pack, unpack
from ...traces.plain import brief, plain
from .findings import Cause

WRITE = Rule("a write through the view", "emit an intent, or work on a copy")
#: A world is compared after each step, to name the agent, only if that reads less than this.
MAX_BYTES_PER_TICK = 1 << 20


def install(report: Callable[[Cause], None]) -> None:
    """It applies to every colony made from now on."""
    colony.ENGINE[Phase.DECIDE] = lambda now: _WatchedTurn(now, report).run()


class _WatchedTurn(Turn):
    def __init__(self, now: Moment, report: Callable[[Cause], None]) -> None:
        super().__init__(now)
        self._report, self._world = report, encoder.encode(now.colony.world)

    def run(self) -> None:
        super().run()
        self._compare(None)

    async def _steps(self, ctx: Any, queue: Iterator[Any]) -> None:
        affordable = len(self._world) * len(self.roster.ids) < MAX_BYTES_PER_TICK
        await super()._steps(ctx, self._one_by_one(queue) if affordable else queue)

    def _one_by_one(self, queue: Iterator[Any]) -> Iterator[Any]:
        for item in queue:
            yield item
            self._compare(item[0])

    def _compare(self, agent: int | None) -> None:
        world = encoder.encode(self.now.colony.world)
        if world != self._world:
            old, new = unpack(self._world), unpack(world)
            name = next(name for name in old if pack(old[name]) != pack(new[name]))
            was, now = (brief(plain(side[name]), 60) for side in (old, new))
            detail = f"the world's {name} went from {was} to {now}"
            self._report(Cause(WRITE.cause, WRITE.remedy, detail, tick=self.tick, agent=agent))
            self._world = world
