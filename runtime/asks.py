"""One round of asks: each callee answers its askers, in the order of this tick's queue."""

import functools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..traces.encoding import to_column
from ..traces.records import AskBlock
from .actors import AWAKE, Roster, Slot
from .codecs import Unfit
from .context import AnswerContext
from .errors import AskFailed, RunFailed
from .hashing import ranks, split
from .outbox import typed_rows
from .rows import Rows, by_kind, select
from .schema import PLAIN, column
from .tasks import Ask, Task, run_effects
from .values import Message

if TYPE_CHECKING:
    from .decide import Turn


def serve(turn: "Turn", waiting: list[Task], round: int) -> dict[int, Slot]:
    """Answer all that the tasks have asked, and return the callees that are asleep."""
    now, slots = turn.now, turn.actors.slots
    asks = [request for task in waiting for request in task[2] if type(request) is Ask]
    asks.sort(key=operator.attrgetter("asker"))
    if round >= now.colony.world.ask_rounds:
        raise RunFailed(
            f"tick {now.tick}, agent {asks[0].asker}: still asking after {round} rounds; "
            "spread the talk over ticks, or raise the world's ask_rounds"
        )
    tables = _questions(turn, asks)
    queues = _queues(turn, asks)
    ids = sorted(queues)
    callees = turn.roster if ids == turn.roster.ids else Roster([slots[id] for id in ids])
    seed, work = split(turn.seed, "answer", round), [queues[id] for id in callees.ids]
    run_effects(
        now, turn.start(functools.partial(_answers, turn), AnswerContext, seed, callees, work)
    )
    now.events.asks += [_block(now.tick, round, some, rows) for some, rows in tables]
    return {slot.id: slot for slot in callees.slots if slot.wake != AWAKE}


def _queues(turn: "Turn", asks: list[Ask]) -> dict[int, list[Ask]]:
    callees = column(asks, "callee")
    if len(set(callees)) < len(asks):  # else no callee has two to choose between
        keys = turn.actors.keys_of(np.array(column(asks, "asker"), np.int64))
        order = ranks(turn.now.colony.seed, turn.tick, keys).argsort(kind="stable")
        asks = [asks[i] for i in order.tolist()]
    slots = turn.actors.slots
    queues: dict[int, list[Ask]] = {}
    for ask in asks:
        if ask.callee in queues:
            queues[ask.callee].append(ask)
        elif ask.callee in slots:
            queues[ask.callee] = [ask]
        else:
            ask.error = AskFailed(f"agent {ask.callee} is gone, or is not an actor")
    return queues


async def _answers(turn: "Turn", ctx: Any, queue: Iterator[tuple[int, int, list[Ask]]]) -> None:
    rng, slots, failed = ctx.rng, turn.actors.slots, turn.failed
    for ctx.id, rng.row, asks in queue:
        rng.drawn = 0
        for ask in asks:
            try:
                if ctx.id not in failed:
                    ask.result = await slots[ctx.id].agent.answer(ctx, ask.asker, ask.question)
                    continue
            except AskFailed as refusal:
                ask.error = AskFailed(str(refusal))
                continue
            except Exception as error:  # noqa: BLE001
                turn.fail(ctx.id, error)
            ask.error = AskFailed(f"agent {ctx.id} failed")


def _questions(turn: "Turn", asks: list[Ask]) -> list[tuple[list[Ask], Rows]]:
    questions, tables = column(asks, "question"), []
    for kind, places in by_kind(questions).items():
        some = select(asks, places)
        rows = typed_rows(turn.now, Message, kind, column(some, "asker"), select(questions, places))
        for at, question in enumerate(rows.objects):
            some[at].question = question
        tables.append((some, rows))
    return tables


def _block(tick: int, round: int, asks: list[Ask], questions: Rows) -> AskBlock:
    replies = [None if ask.error else ask.result for ask in asks]
    if not PLAIN.all_fit(replies):
        for row, ask in enumerate(asks):
            try:
                replies[row] = ask.result = PLAIN.fix(replies[row], [])
            except Unfit as error:
                raise RunFailed(f"tick {tick}, agent {ask.callee}: its answer {error}") from None
    errors = {row: str(ask.error) for row, ask in enumerate(asks) if ask.error}
    askers, callees = (
        to_column(np.array(column(asks, name), np.int64)) for name in ("asker", "callee")
    )
    return AskBlock(
        questions.kind.__name__, round, askers, callees, questions.stored(), replies, errors
    )
