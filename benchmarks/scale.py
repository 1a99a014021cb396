"""Idle actors, a million sleepers, a cohort of a million, and memory over a long run.

Each row is measured in a fresh process. Memory is the resident set, as Linux reports it.
"""

import concurrent.futures
import multiprocessing
import resource
import statistics
import tempfile
from pathlib import Path

from actor_models import Sleeper, Worker
from timing import EXAMPLES, cpu_seconds, print_table, traced

import tickwork

HERD = EXAMPLES / "commons/herd.toml"


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def sleepers(out, count):
    traced({"agents": [{"kind": Sleeper}]}, 1)
    before = resident_bytes()
    config = {"agents": [{"kind": Sleeper, "count": count}, {"kind": Worker, "count": 100}]}
    with tickwork.start(config, out=out) as run:
        run.step(3)
        tick = statistics.median(cpu_seconds(lambda: run.step(100), False) for _ in range(30)) / 100
        each = f", {(resident_bytes() - before) / count:.0f} bytes each" if count else ""
    return f"100 working actors beside {count:,} sleepers", f"{tick * 1e6:.0f} µs a tick{each}"


def cohort(out, count):
    traced(HERD, 60, **{"agents.0.count": 1000})  # enough to load the kernels
    before, ticks = resident_bytes(), 30_000_000 // count
    sizes = {"agents.0.count": count, "world.regrowth": count * 3 // 2}
    with tickwork.start(HERD, set=sizes, out=out) as run:
        tick = cpu_seconds(lambda: run.step(ticks)) / ticks
    peak = peak_bytes()
    memory = f"{peak / 1e6:.0f} MB at the peak ({(peak - before) / count:.0f} bytes an agent)"
    return (
        f"a cohort of {count:,} goats",
        f"{1 / tick:.1f} ticks a second, {tick / count * 1e9:.0f} ns an agent, {memory}",
    )


def long_run(out, ticks):
    with tickwork.start(EXAMPLES / "commons/commons.toml", out=out) as run:
        run.step(ticks // 10)
        early = resident_bytes()
        run.step(ticks - run.tick)
        late = resident_bytes()
    return (
        f"20 goats, at ticks {ticks // 10:,} and {ticks:,}",
        f"{early / 1e6:.1f} MB and {late / 1e6:.1f} MB",
    )


def apart(measure, size):
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ProcessPoolExecutor(1, spawn) as pool,
    ):
        return pool.submit(measure, Path(folder) / "run.trace", size).result()


if __name__ == "__main__":
    cases = [
        (sleepers, 0),
        (sleepers, 1_000_000),
        (cohort, 10_000),
        (cohort, 1_000_000),
        (long_run, 100_000),
    ]
    print_table(["colony", "measured"], (apart(*case) for case in cases))
