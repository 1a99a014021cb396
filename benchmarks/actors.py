"""Messages a second, beside a bare task and queue per actor, and beside autogen-core.

A request and its reply count as two messages. Making the actors is timed on every side.
"""

import asyncio
import dataclasses

import autogen_core as autogen
from actor_models import Asker, Relay
from timing import print_table, race, traced


async def ask_with_queues(actors, rounds):
    queues = [asyncio.Queue() for _ in range(actors)]
    replies = asyncio.Queue()

    async def actor(queue):
        while True:
            replies.put_nowait(await queue.get() + 1)

    tasks = [asyncio.create_task(actor(queue)) for queue in queues]
    for n in range(rounds):
        for queue in queues:
            queue.put_nowait(n)
        for _ in queues:
            await replies.get()
    for task in tasks:
        task.cancel()


async def ring_with_queues(actors, tokens, hops):
    queues, finished = [asyncio.Queue() for _ in range(actors)], asyncio.Queue()

    async def actor(id):
        while True:
            n = await queues[id].get() + 1
            (queues[(id + 1) % actors] if n < hops else finished).put_nowait(n)

    tasks = [asyncio.create_task(actor(id)) for id in range(actors)]
    for queue in queues[:: actors // tokens]:
        queue.put_nowait(0)
    for _ in range(tokens):
        await finished.get()
    for task in tasks:
        task.cancel()


@dataclasses.dataclass
class Number:
    n: int


class Answerer(autogen.BaseAgent):
    def __init__(self):
        super().__init__("answers with the next number")

    async def on_message_impl(self, message, ctx):
        return Number(message.n + 1)


async def ask_with_autogen(actors, rounds):
    runtime = autogen.SingleThreadedAgentRuntime()
    await Answerer.register(runtime, "actor", Answerer)
    runtime.start()
    ids = [autogen.AgentId("actor", str(id)) for id in range(actors)]
    for n in range(rounds):
        pairs = zip(ids, ids[1:] + ids[:1], strict=True)
        await asyncio.gather(*(runtime.send_message(Number(n), to, sender=id) for id, to in pairs))
    await runtime.stop()


def ask_row(actors=10_000, rounds=50, autogen_rounds=3):
    config = {"agents": [{"kind": Asker, "count": actors, "ring": actors}]}
    seconds = race(
        {
            "ours": lambda: traced(config, rounds),
            "queues": lambda: asyncio.run(ask_with_queues(actors, rounds)),
        }
    )
    seconds |= race({"autogen": lambda: asyncio.run(ask_with_autogen(actors, autogen_rounds))}, 1)
    counts = {"ours": rounds, "queues": rounds, "autogen": autogen_rounds}
    rates = [2 * actors * counts[name] / spent for name, spent in seconds.items()]
    return f"request and reply, {actors:,} actors", *compare(*rates)


def ring_row(tokens, hops, actors=1000):
    config = {
        "agents": [{"kind": Relay, "count": actors, "ring": actors, "spacing": actors // tokens}]
    }
    seconds = race(
        {
            "ours": lambda: traced(config, hops),
            "queues": lambda: asyncio.run(ring_with_queues(actors, tokens, hops)),
        }
    )
    rates = [tokens * hops / spent for spent in seconds.values()]
    return f"ring of {actors:,}, {tokens:,} in flight", *compare(*rates), "not run"


def compare(ours, *peers):
    return f"{ours:,.0f}", *(f"{peer:,.0f} (ours is {ours / peer:.2f} times)" for peer in peers)


if __name__ == "__main__":
    header = [
        "messages a second",
        "Tickwork",
        "task and queue",
        f"autogen-core {autogen.__version__}",
    ]
    print_table(header, [ask_row(), ring_row(1000, 300), ring_row(1, 5000)])
