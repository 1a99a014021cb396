"""How every benchmark measures and reports: CPU time, rivals in turn, the best of a few rounds."""

import gc
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import tickwork

EXAMPLES = Path(__file__).parent.parent / "examples"


def cpu_seconds(work: Callable[[], object], collect: bool = True) -> float:
    if collect:
        gc.collect()
    began = time.process_time()
    work()
    return time.process_time() - began


def race(rivals: dict[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each rival's best time. They take turns, so that a noisy moment does not fall on one."""
    times = [{name: cpu_seconds(work) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: min(round[name] for round in times) for name in rivals}


def traced(config: object, ticks: int, **overrides: object) -> tickwork.Summary:
    """A whole run as a user makes it: set-up, every tick recorded, snapshots, the file closed."""
    with tempfile.TemporaryDirectory() as folder:
        return tickwork.run(config, ticks=ticks, set=overrides, out=Path(folder) / "run.trace")


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
