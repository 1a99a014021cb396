"""The speed of strata with the trace on, and how long a run takes to start."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import print_table

import tickwork

HOMEOSTATIC = {"agents.0.kind": "homeostatic", "world.w": 25, "world.h": 25}
#: Bodies, regions, ticks and other settings. 125 regions give each founder eight cells, and 64 are
#: as crowded as a colony becomes.
CASES = [
    (10_000, 64, 250, {}),
    (10_000, 125, 250, {}),
    (10_000, 64, 250, {"world.scramble": True}),
    (10_000, 64, 600, {}),
    (300, 4, 1000, {}),
    (300, 4, 30, {"agents.0.cohort": False}),
]


def speed(bodies: int, regions: int, ticks: int, more: dict[str, object]) -> tuple[object, ...]:
    """Every tick, and closing the trace. Only the living are counted."""
    overrides = HOMEOSTATIC | {"agents.0.count": bodies, "world.regions": regions} | more
    with (
        tempfile.TemporaryDirectory() as folder,
        tickwork.start("colony", set=overrides, out=Path(folder, "run.trace")) as run,
    ):
        steps, began = 0, time.process_time()
        for _ in range(ticks):
            steps += run.metrics["alive"]
            run.step(1)
        run.close()
        seconds = time.process_time() - began
    settings = ", ".join(f"`{key}={str(value).lower()}`" for key, value in more.items())
    return f"{bodies:,}", regions, ticks, settings, f"{steps / seconds / 1e6:.3f}"


def starts() -> list[tuple[str, str]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, args in {
            "`tickwork run`, cold kernel cache": [],
            "`tickwork run`": [],
            "`tickwork run --ticks 1`": ["--ticks", "1"],
        }.items():
            command = [sys.executable, "-m", "tickwork", "run", *args]
            env, began = os.environ | {"NUMBA_CACHE_DIR": folder}, time.perf_counter()
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
            rows.append((name, f"{time.perf_counter() - began:.1f}"))
    return rows


if __name__ == "__main__":
    speed(300, 4, 300, {"world.scramble": True})  # compile
    header = ["founders", "regions", "ticks", "settings", "million agent-steps a second"]
    print_table(header, (speed(*case) for case in CASES))
    print()
    print_table(["command", "seconds"], starts())
