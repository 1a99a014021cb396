"""A sweep on one and two workers, here and on a Dask cluster, by the wall clock.

The whole call is timed: starting the worker processes, each run's trace, the table and the report.
Only starting the cluster is left out. Name `scaling` or `overhead` to run only that part.
"""

import contextlib
import os
import sys
import tempfile
import time
from typing import NamedTuple

from timing import EXAMPLES, print_table, traced

import tickwork
from tickwork.app.local_cluster import LocalCluster

SEEDS, TICKS = 24, 600
MIND = {"agents.0.kind": "homeostatic"}
VENUES = ("`--workers`", False), ("`--cluster`", True)
TINY, TINY_SEEDS = EXAMPLES / "commons/commons.toml", 200


class Cost(NamedTuple):
    wall: float
    own_cpu: float  # of the sweep's own process, which no number of workers can share
    all_cpu: float
    digests: list[str]


def sweep(config, seeds, ticks, workers, on_cluster, settings=()):
    all_cpu = sum(os.times()[:4])
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        where = {"workers": workers}
        if on_cluster:
            where = {"cluster": stack.enter_context(LocalCluster(workers)).address}
        wall, cpu = time.perf_counter(), time.process_time()
        done = tickwork.sweep(config, seeds=seeds, ticks=ticks, set=settings, out=out, **where)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert done.finished == seeds
    return Cost(wall, cpu, sum(os.times()[:4]) - all_cpu, [run.digest for run in done.runs])


def scaling():
    traced("colony", TICKS, **MIND)  # compiles the kernels, if this is the first time
    rows = []
    for name, on_cluster in VENUES:
        one, two = (sweep("colony", SEEDS, TICKS, n, on_cluster, MIND) for n in (1, 2))
        assert one.digests == two.digests
        rows.append((name, f"{one.wall:.1f} s", f"{two.wall:.1f} s", f"{one.wall / two.wall:.2f}"))
    print_table((f"`colony`, {SEEDS} seeds of {TICKS} ticks", "1 worker", "2", "speed-up"), rows)


def overhead():
    rows = []
    for name, on_cluster in VENUES:
        sweep(TINY, 1, 1, 1, on_cluster)  # the imports
        few, many = (sweep(TINY, seeds, 1, 1, on_cluster) for seeds in (1, 1 + TINY_SEEDS))
        each = (1000 * (b - a) / TINY_SEEDS for a, b in zip(few[:3], many[:3], strict=True))
        rows.append((name, *(f"{ms:.1f} ms" for ms in each)))
    print_table(("each run of 1 tick", "wall", "CPU of the sweep", "CPU of all processes"), rows)


if __name__ == "__main__":
    for part in (scaling, overhead):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
