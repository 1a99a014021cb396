"""Guests at an inn talk for several turns, then each tries something, and a game master judges."""

import json
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from tickwork import (
    Agent,
    Context,
    EffectFailed,
    Intent,
    Log,
    Message,
    Phase,
    SystemContext,
    Value,
    World,
    field,
    gather,
    handles,
    similarity,
    system,
    top_k,
)

Sentence = Annotated[str, Meta(max_length=160)]


class Line(Message):
    speaker: str
    text: str


class Attempt(Intent):
    """One thing that you try to do now."""

    action: Sentence


class Ruling(Message):
    """Whether the attempt works, and what happens."""

    succeeds: bool
    outcome: Sentence


class Memory(Value):
    text: str
    vector: NDArray[np.float32]


class Inn(World):
    scene: str = "A storm has shut the guests in. The cellar is locked, and the innkeeper asleep."
    attempts: list[tuple[int, str]] = []
    successes: int = 0

    @handles(Attempt)
    def note(self, ctx: SystemContext, actor: int, intent: Attempt) -> None:
        self.attempts.append((actor, intent.action))

    # A handler cannot await, so it queues the attempts, and this system judges them all at once.
    @system(Phase.RESOLVE, priority=1)
    async def judge(self, ctx: SystemContext) -> None:
        rulings = await gather(*(self.rule(ctx, action) for _, action in self.attempts))
        for (actor, action), ruling in zip(self.attempts, rulings, strict=True):
            self.successes += ruling.succeeds
            ctx.send(actor, ruling)
            ctx.row("rulings", guest=actor, action=action, outcome=ruling.outcome)
        self.attempts = []
        ctx.metric("successes", self.successes)

    async def rule(self, ctx: SystemContext, action: str) -> Ruling:
        master = ctx.oracle.named("master") or ctx.oracle
        brief = f"You are a fair game master. {self.scene} Judge the quoted attempt, in JSON."
        try:
            return await master.value(Ruling, json.dumps(action), system=brief, temperature=0)
        except EffectFailed:
            return Ruling(False, "Nothing comes of it.")


class Guest(Agent):
    name: str
    wish: str
    partner: int | None = None  # whom it starts a conversation with
    turns: int = 3
    memories: Log[Memory] = field(default_factory=Log)
    talk: list[tuple[str, str]] = []  # this tick's, as the model's turns

    async def step(self, ctx: Context) -> None:
        self.talk = []
        try:
            for mail in ctx.mail:
                await self.remember(ctx, mail.message.outcome)
            if self.partner is not None:
                await self.converse(ctx, self.partner)
            brief = await self.brief(ctx, self.wish)
            ctx.intend(await ctx.oracle.value(Attempt, "What do you try? Use JSON.", system=brief))
        except EffectFailed:
            pass  # it loses its turn

    async def converse(self, ctx: Context, partner: int) -> None:
        """Each ask is answered within the tick, so the whole conversation takes just one."""
        heard = Line("The narrator", "You meet another guest. Greet them.")
        for _ in range(self.turns):
            heard = await ctx.ask(partner, await self.reply(ctx, heard))
        await self.remember(ctx, f"{heard.speaker} said: {heard.text}")

    async def answer(self, ctx: Context, asker: int, question: Line) -> Line:
        try:
            await self.remember(ctx, f"{question.speaker} said: {question.text}")
            return await self.reply(ctx, question)
        except EffectFailed:
            return Line(self.name, "...")

    async def reply(self, ctx: Context, heard: Line) -> Line:
        self.talk.append(("user", f"{heard.speaker} says: {json.dumps(heard.text)}"))
        text = await ctx.oracle.text(self.talk, system=await self.brief(ctx, heard.text))
        self.talk.append(("assistant", text))
        return Line(self.name, text)

    async def remember(self, ctx: Context, text: str) -> None:
        self.memories.append(Memory(text, await ctx.oracle.embed(text)))

    async def brief(self, ctx: Context, topic: str) -> str:
        scores = similarity(self.memories.column("vector"), await ctx.oracle.embed(topic))
        recalled = [self.memories[i].text for i in top_k(scores, 3)]
        return (
            f"You are {self.name}, and you wish {self.wish}. {ctx.view.scene} "
            f"You remember: {json.dumps(recalled)}. Answer in one short sentence."
        )
