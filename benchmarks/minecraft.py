"""32 active-inference bodies at 5 ticks a second for ten minutes, and the replay of that run.

Given a path, it records there, or only replays the trace that is there already.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from timing import print_table

import tickwork

BODIES, TICKS_PER_SECOND, SECONDS, STRETCHES = 32, 5, 600, 5


def record(path: Path) -> None:
    settings = {"agents.0.count": BODIES, "server.ticks_per_second": TICKS_PER_SECOND}
    with tickwork.start("minecraft", set=settings, out=path) as run:
        run.step(2)  # the logins, and compiling
        colony = psutil.Process()
        scripts = {Path(child.cmdline()[1]).stem: child for child in colony.children()}
        parts = {"Python": colony, "sidecar": scripts["sidecar"], "server": scripts["server"]}

        def cpu() -> list[float]:
            return [sum(part.cpu_times()[:2]) for part in parts.values()]

        def stretch() -> list[object]:
            first, began, used, memory, alive = run.tick, time.monotonic(), cpu(), [], []
            while time.monotonic() < began + SECONDS / STRETCHES:
                run.step()
                memory.append([part.memory_info().rss / 1e6 for part in parts.values()])
                alive.append(run.metrics["alive"])
            wall = time.monotonic() - began
            return [
                run.tick,
                f"{wall:.0f}",
                f"{(run.tick - first) / wall:.2f}",
                f"{statistics.mean(alive):.1f}",
                *(f"{now - before:.1f}" for now, before in zip(cpu(), used, strict=True)),
                *(f"{statistics.median(sizes):.0f}" for sizes in zip(*memory, strict=True)),
            ]

        header = ["to tick", "wall s", "ticks/s", "alive"]
        header += [f"{name} {unit}" for unit in ("CPU s", "MB") for name in parts]
        print_table(header, (stretch() for _ in range(STRETCHES)))
        print(f"\nDeaths: {run.metrics['deaths']}. Load average: {psutil.getloadavg()[1]:.1f}.\n")


def replay(path: Path) -> None:
    tickwork.replay(path, to=2)  # load the kernels
    began, used = time.monotonic(), time.process_time()
    ticks = tickwork.replay(path).tick
    wall, cpu = time.monotonic() - began, time.process_time() - used
    speed, size = ticks / TICKS_PER_SECOND / wall, path.stat().st_size / 1e6
    print_table(
        ["replayed ticks", "wall s", "CPU s", "times real time", "trace MB"],
        [[ticks, f"{wall:.2f}", f"{cpu:.2f}", f"{speed:.0f}", f"{size:.1f}"]],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(sys.argv[1] if len(sys.argv) > 1 else Path(folder) / "run.trace")
        if not trace.exists():
            record(trace)
        replay(trace)
