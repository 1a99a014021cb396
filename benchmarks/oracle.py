"""How long a tick takes when every agent waits 200 ms for a model, and what reuse costs."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import cpu_seconds, print_table

import tickwork
from tickwork import Agent, Context

REPLY_SECONDS = 0.2
TICKS = 8
STAND_IN = Path(__file__).parent.parent / "tests/standin.py"


class Asker(Agent):
    heard: str = ""

    async def step(self, ctx: Context) -> None:
        self.heard = await ctx.oracle.text(f"Agent {ctx.id} at tick {ctx.tick}. " * 40)


def tick_seconds(config: dict, out: Path, **options: Path) -> tuple[list[float], list[float]]:
    """Each tick's time by the clock, and its CPU time."""
    clock, cpu = [], []
    with tickwork.start(config, out=out, **options) as run:
        for _ in range(TICKS):
            began = time.perf_counter()
            cpu.append(cpu_seconds(run.step, collect=False))
            clock.append(time.perf_counter() - began)
    return clock, cpu


def measure(url: str, trace: Path, agents: int, limit: int) -> list[object]:
    oracle = {"base_url": url, "model": "stand-in", "limit": limit, "key_env": ""}
    config = {"agents": [{"kind": Asker, "count": agents}], "oracle": oracle}
    clock, cpu = tick_seconds(config, trace)
    _, reused = tick_seconds(config, trace.with_suffix(".reused"), reuse=trace)
    replayed = cpu_seconds(lambda: tickwork.replay(trace)) / TICKS
    least = -(-agents // limit) * REPLY_SECONDS
    seconds = least, clock[0], *(statistics.median(t[1:]) for t in (clock, cpu, reused)), replayed
    return [agents, limit, *(f"{1000 * s:,.0f} ms" for s in seconds)]


def main(url: str, folder: Path) -> None:
    header = "agents, limit, least possible, first tick, tick, its CPU, CPU reused, CPU replayed"
    cases = [(1, 8), (100, 100), (100, 25)]
    rows = (measure(url, folder / f"{n}.trace", *case) for n, case in enumerate(cases))
    print_table(header.split(", "), rows)


if __name__ == "__main__":
    command = [sys.executable, STAND_IN, str(REPLY_SECONDS)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        tempfile.TemporaryDirectory() as scratch,
    ):
        main(server.stdout.readline().decode().strip(), Path(scratch))
