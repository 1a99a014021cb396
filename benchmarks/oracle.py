"""How long a tick takes when every agent waits 200 ms for a model, and what reuse costs."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tickwork
from tickwork import Agent, Context

REPLY_SECONDS = 0.2
TICKS = 8
STAND_IN = Path(__file__).parent.parent / "tests/standin.py"


class Asker(Agent):
    heard: str = ""

    async def step(self, ctx: Context) -> None:
        self.heard = await ctx.oracle.text(f"Agent {ctx.id} at tick {ctx.tick}. " * 40)


def tick_seconds(config: dict, out: Path, **options: Path) -> list[float]:
    seconds = []
    with tickwork.start(config, out=out, **options) as run:
        for _ in range(TICKS):
            began = time.perf_counter()
            run.step()
            seconds.append(time.perf_counter() - began)
    return seconds


def main(url: str, folder: Path) -> None:
    print("| agents | limit | least possible | first tick | median tick | reused | replayed |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for agents, limit in [(1, 8), (100, 100), (100, 25), (500, 500)]:
        oracle = {"base_url": url, "model": "stand-in", "limit": limit, "key_env": ""}
        config = {"agents": [{"kind": Asker, "count": agents}], "oracle": oracle}
        trace = folder / f"{agents}-{limit}.trace"
        first, *later = tick_seconds(config, trace)
        reused = tick_seconds(config, trace.with_suffix(".reused"), reuse=trace)
        began = time.perf_counter()
        tickwork.replay(trace)
        replayed = (time.perf_counter() - began) / TICKS
        least = -(-agents // limit) * REPLY_SECONDS
        seconds = least, first, statistics.median(later), statistics.median(reused), replayed
        print(f"| {agents} | {limit} | {' | '.join(f'{1000 * s:,.0f} ms' for s in seconds)} |")


if __name__ == "__main__":
    command = [sys.executable, STAND_IN, str(REPLY_SECONDS)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
        tempfile.TemporaryDirectory() as scratch,
    ):
        main(server.stdout.readline().decode().strip(), Path(scratch))
