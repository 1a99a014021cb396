"""A sweep on one and two workers, here and on a Dask cluster, by the wall clock.

The whole call is timed: starting the worker processes, each run's trace, the table and the report.
Only starting the cluster is left out. Name `scaling` or `overhead` to run only that part.
"""

import contextlib
import sys
import tempfile
import time

from timing import EXAMPLES, print_table, traced

import tickwork
from tickwork.app.local_cluster import LocalCluster

SEEDS = 32
TINY, TINY_SEEDS = EXAMPLES / "commons/commons.toml", 500


def sweep(config, seeds, ticks, workers, on_cluster):
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryDirectory())
        where = {"workers": workers}
        if on_cluster:
            where = {"cluster": stack.enter_context(LocalCluster(workers)).address}
        began, cpu = time.perf_counter(), time.process_time()
        done = tickwork.sweep(config, seeds=seeds, ticks=ticks, out=out, **where)
        assert done.finished == seeds
        digests = [run.digest for run in done.runs]
        return time.perf_counter() - began, time.process_time() - cpu, digests


def scaling():
    traced("colony", 300)  # compiles the kernels, if this is the first time
    rows = []
    for name, on_cluster in (("`--workers`", False), ("`--cluster`", True)):
        (one, _, first), (two, _, second) = (
            sweep("colony", SEEDS, None, workers, on_cluster) for workers in (1, 2)
        )
        assert first == second
        rows.append((name, f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}"))
    print_table((f"`colony`, {SEEDS} seeds", "1 worker", "2 workers", "speed-up"), rows)


def overhead():
    rows = []
    for name, on_cluster in (("`--workers 1`", False), ("`--cluster`, 1 worker", True)):
        few, many = (sweep(TINY, seeds, 1, 1, on_cluster) for seeds in (1, 1 + TINY_SEEDS))
        wall, cpu = (1000 * (many[n] - few[n]) / TINY_SEEDS for n in (0, 1))
        rows.append((name, f"{few[0]:.2f} s", f"{wall:.1f} ms", f"{cpu:.1f} ms"))
    print_table(("runs of 1 tick", "the first", "each more", "of which the sweep's own CPU"), rows)


if __name__ == "__main__":
    for part in (scaling, overhead):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
