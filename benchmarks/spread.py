"""One colony of deep planners, here and spread over two workers, in wall time.

Starting the workers and compiling are left out: the clock runs from tick 5 to the last tick.
"""

import tempfile
import time
from pathlib import Path

from timing import print_table

import tickwork

WARM_TICKS = 5
DEEP = {"agents.0.policy_len": 4, "agents.0.beam": 32}
DEEPER = {"agents.0.policy_len": 6, "agents.0.beam": 64}


def seconds_a_tick(settings, ticks, workers):
    stamps = {}
    with tempfile.TemporaryDirectory() as folder:
        summary = tickwork.run(
            "colony",
            ticks=ticks,
            set=settings,
            out=Path(folder) / "run.trace",
            workers=workers,
            progress=lambda tick, target: stamps.update({tick: time.perf_counter()}),
        )
    return (stamps[ticks] - stamps[WARM_TICKS]) / (ticks - WARM_TICKS), summary.digest


def row(name, settings, ticks):
    (here, digest), (spread, same) = (seconds_a_tick(settings, ticks, n) for n in (None, 2))
    assert digest == same
    return name, f"{here * 1e3:.1f}", f"{spread * 1e3:.1f}", f"{here / spread:.2f}"


if __name__ == "__main__":
    cases = [
        ("`colony`, depth 6, beam 64", DEEPER, 25),
        ("`colony`, depth 4, beam 32", DEEP, 45),
        ("`colony` as it is", {}, 200),
        ("2 agents: the barrier alone", {"agents.0.count": 2}, 60),
    ]
    print_table(
        ["colony", "ms a tick here", "on two workers", "speed-up"], (row(*c) for c in cases)
    )
