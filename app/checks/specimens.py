"""A model with one leak of each kind, for `evidence` to find. It is loaded as a user's file is."""

import math
import random
import time
import uuid

from tickwork import Agent, Context, Phase, SystemContext, World, system

_QUEUE: list[int] = []
_HISTORY: list[int] = []


class Field(World):
    crops: list[int] = []
    age: int = 0


class Forgetful(Field):
    @system(Phase.WORLD)
    def remember(self, ctx: SystemContext) -> None:
        _HISTORY.append(ctx.tick)
        self.age = len(_HISTORY)


class Leaker(Agent):
    how: str = "none"
    value: str = ""

    async def step(self, ctx: Context) -> None:
        match self.how:
            case "global":
                self.value = str(random.random())
            case "unseeded":
                self.value = str(random.Random().random())
            case "clock":
                self.value = str(time.time() // 86400)
            case "uuid4":
                self.value = uuid.uuid4().hex
            case "hash":
                self.value = str(hash("wheat") % 2)
            case "id":
                self.value = str(id(self) % 8)
            case "set":
                self.value = " ".join({"wheat", "rye"})
            case "maths":
                self.value = str(math.exp(ctx.rng.random()))
            case "shared":
                _QUEUE.append(ctx.id)
                self.value = str(len(_QUEUE))
            case "view":
                ctx.view.crops.append(ctx.id)
            case _:
                self.value = str(ctx.rng.random())
