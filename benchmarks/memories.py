"""What long memories cost: 25 agents, each adding one embedded memory a tick to many."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from timing import cpu_seconds

import tickwork
from tickwork import Agent, Context, Log, Setup, Value, field, similarity, top_k

AGENTS, WIDTH, TICKS = 25, 384, 32
#: In place of a model's embeddings, which would only add the model's own time.
VECTORS = np.random.default_rng(0).normal(size=(2, 4096, WIDTH)).astype(np.float32)


class Memory(Value):
    text: str
    vector: NDArray[np.float32]


def memory(ctx: Context | Setup) -> Memory:
    a, b = ctx.rng.below(4096), ctx.rng.below(4096)
    return Memory(
        f"Agent {ctx.id} noticed thing {a} near place {b}.", VECTORS[0, a] + VECTORS[1, b]
    )


class InLog(Agent):
    initial: int = 0
    recalls: bool = False
    memories: Log[Memory] = field(default_factory=Log)
    recalled: list[int] = []

    def setup(self, ctx: Setup) -> None:
        self.memories.extend(memory(ctx) for _ in range(self.initial))

    async def step(self, ctx: Context) -> None:
        self.memories.append(latest := memory(ctx))
        if self.recalls:
            self.recalled = top_k(similarity(self.memories.column("vector"), latest.vector), 10)


class InList(InLog):
    memories: list[Memory] = []


def milliseconds(work: Callable[[], object], times: int) -> float:
    return 1000 * statistics.median(cpu_seconds(work, collect=False) for _ in range(times))


def measure(kind: type, initial: int, out: Path) -> str:
    config = {"agents": [{"kind": kind, "count": AGENTS, "initial": initial}]}
    with tickwork.start(config, out=out) as run:
        tick = milliseconds(run.step, TICKS if kind is InLog else 1)
        recall = "-"
        if kind is InLog:
            run.set("agents.0.recalls", True)
            recall = f"{milliseconds(run.step, 7):,.1f} ms"
            run.set("agents.0.recalls", False)
        run.step()
        run.flush()
        snapshot = milliseconds(lambda: (run._snapshot(), run.flush()), 1)
    with tickwork.Trace(out) as trace:
        row = trace._latest(tickwork.traces.store.Stream.SNAPSHOT, run.tick)
    return f"{tick:,.1f} ms | {recall} | {snapshot:,.0f} ms | {len(row.data) / 1e6:,.2f} MB"


if __name__ == "__main__":
    print("| field | memories each | tick | tick with a top 10 for all | snapshot | its record |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind, name, initial in [(InLog, "Log", 50), (InLog, "Log", 5000), (InList, "list", 5000)]:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| `{name}` | {initial:,} | {measure(kind, initial, Path(scratch) / 'a')} |")
