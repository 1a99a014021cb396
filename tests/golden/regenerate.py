"""Record the golden traces afresh: `make golden`. Do so only for a change of rules that you meant.

To add one, add a line here, or put any trace in this folder: all of them are computed again.
"""

import tempfile
from pathlib import Path

import tickwork

#: The arguments of `tickwork.run` for each. They must be short enough to run without the compiler.
GOLDEN = {
    "episode": {"config": "episode", "ticks": 100},
    "colony": {"config": "colony", "ticks": 30, "set": {"agents.0.count": 16}},
    "village": {
        "config": "village",
        "ticks": 160,
        "set": {
            "world.day_ticks": 4,
            "world.year_days": 40,
            "world.plenty": 0.6,
            "agents.0.count": 12,
        },
    },
}

if __name__ == "__main__":
    here = Path(__file__).parent
    for name, arguments in GOLDEN.items():
        with tempfile.TemporaryDirectory(dir=here) as scratch:
            summary = tickwork.run(**arguments, out=Path(scratch) / "new.trace")
            path = summary.trace.replace(here / f"{name}.trace")
        print(f"{path.name}: tick {summary.tick}, {path.stat().st_size:,} bytes, {summary.digest}")
