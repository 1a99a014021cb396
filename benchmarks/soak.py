"""The service over a long life: memory, kills with players acting, and many viewers.

Name some of `memory`, `kills` and `viewers` to run only those.
"""

import asyncio
import concurrent.futures
import contextlib
import itertools
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
from timing import EXAMPLES, print_table

import tickwork

MODELS = EXAMPLES.parent / "tests/models"


@contextlib.contextmanager
def service(config, *options):
    command = [
        sys.executable,
        "-m",
        "tickwork",
        "serve",
        config,
        "--out",
        "soak.trace",
        "--port",
        "0",
    ]
    process = subprocess.Popen(
        [*command, *map(str, options)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        url, _, token = process.stdout.readline().split()[-1].partition("/#token=")
        yield (
            process,
            {
                "base_url": url,
                "headers": {"authorization": f"Bearer {token}"},
                "trust_env": False,
                "timeout": 60,
            },
        )
    finally:
        process.terminate()
        process.communicate()


def memory(ticks=1_000_000):
    with service("bank.toml", "--rate", 0) as (process, reach), httpx.Client(**reach) as http:
        levels, tick = [], 0
        while tick < ticks:
            time.sleep(1)
            if (tick := http.get("/api/status").json()["tick"]) >= ticks // 10:
                levels.append(psutil.Process(process.pid).memory_info().rss / 1e6)
    peak = f"at most {max(levels):.1f} MB after ({max(levels) / levels[0] - 1:+.1%})"
    return f"memory over {ticks:,} ticks", f"{levels[0]:.1f} MB at a tenth of the way, and {peak}"


def kills(count=100, players=3):
    moments, keys, acknowledged = random.Random(0), itertools.count(), set()

    def play(reach, key):
        with httpx.Client(**reach) as http, contextlib.suppress(httpx.TransportError):
            action = {"$": "Deposit", "amount": 1}
            while http.post("/api/actions", json={"action": action, "key": str(key)}).is_success:
                acknowledged.add(key)
                key = next(keys)
        return key  # to be tried again

    unsure = [next(keys) for _ in range(players)]
    for life in range(count + 1):
        with (
            concurrent.futures.ThreadPoolExecutor(players) as pool,
            service("bank.toml", "--rate", 200) as (process, reach),
        ):
            playing = [pool.submit(play, reach, key) for key in unsure]
            time.sleep(moments.uniform(0, 0.4))
            if life < count:
                process.kill()
            while life == count and not acknowledged >= set(unsure):
                time.sleep(0.01)
        unsure = [player.result() for player in playing]
    with tickwork.Trace("soak.trace") as trace:
        applied = [int(a.key) for record in trace.records() for a in record.inputs().admitted]
    lost, twice = len(acknowledged - set(applied)), len(applied) - len(set(applied))
    replayed = tickwork.replay("soak.trace").tick
    return (
        f"{count} kills with {players} players acting",
        f"{len(acknowledged):,} actions acknowledged, {lost} lost, {twice} applied twice; "
        f"all {replayed:,} ticks replay",
    )


def viewers(count=50, seconds=4, rounds=3):
    async def rate(reach, watching):
        async def watch(http):
            async with http.stream("GET", "/api/stream") as stream:
                async for _ in stream.aiter_raw():
                    pass

        async with httpx.AsyncClient(**reach) as http:
            tasks = [asyncio.create_task(watch(http)) for _ in range(watching)]
            await asyncio.sleep(0.5)
            began, first = time.monotonic(), (await http.get("/api/status")).json()["tick"]
            await asyncio.sleep(seconds)
            last = (await http.get("/api/status")).json()["tick"]
            ticks_a_second = (last - first) / (time.monotonic() - began)
            for task in tasks:
                task.cancel()
        return ticks_a_second

    with service("commons.toml", "--rate", 0, "--set", "agents.0.count=300") as (_, reach):
        rates = [[asyncio.run(rate(reach, n)) for n in (0, count)] for _ in range(rounds)]
    alone, watched = (sum(column) / rounds for column in zip(*rates, strict=True))
    return (
        f"{count} viewers of 300 goats, flat out",
        f"{alone:,.0f} ticks a second alone, {watched:,.0f} watched ({watched / alone - 1:+.1%})",
    )


def apart(measure):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for source in MODELS, EXAMPLES / "commons":
            shutil.copytree(source, Path(), dirs_exist_ok=True)
        return measure()


if __name__ == "__main__":
    chosen = [m for m in (memory, kills, viewers) if m.__name__ in sys.argv or not sys.argv[1:]]
    print_table(["soak", "measured"], map(apart, chosen))
