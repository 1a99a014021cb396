"""A cohort's kind run as single actors (`cohort = false`): each is a cohort of one."""

from typing import Any

import msgspec
import numpy as np

from .cohort_context import CohortContext
from .context import Context
from .model import Agent


class Solo(Agent):
    member: Any

    async def step(self, ctx: Context) -> None:
        slot = ctx._turn.actors.slots[ctx.id]
        topics = slot.extra.topics if slot.extra else []
        ids, keys = np.array([slot.id], np.int64), np.array([slot.key], np.uint64)
        self.member.step(
            CohortContext(ctx._turn, slot.group, ids, keys, lambda t: np.array([t in topics]))
        )


def solo_class(kind: type) -> type[Solo]:
    return msgspec.defstruct(kind.__name__, [("member", kind)], bases=(Solo,))  # type: ignore[return-value]
