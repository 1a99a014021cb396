"""Golden traces: runs that were recorded once, and that every platform must compute again.

`python -m tickwork.app.checks.golden FOLDER` does so for each trace in the folder.
"""

import platform
import sys
from pathlib import Path

from ...runtime import snapshots
from ...runtime.colony import Colony
from ...runtime.errors import Diverged
from ...runtime.recorded import RecordedDoor
from ...runtime.scenario import Scenario
from ...traces.diff import record_difference
from ...traces.errors import TickworkError
from ...traces.records import TickRecord
from ...traces.verify import verify
from ..provenance import loader_for
from ..recompute import opened
from .diagnose import measure_difference


def recompute(path: Path) -> TickRecord:
    """Raise Diverged unless all comes out as recorded, and return the last tick.

    It asks more than a replay, which starts from the stored tick 0 and ignores metrics.
    """
    with opened(path) as trace:
        verify(trace)
        loader = loader_for(trace, path.parent)
        for recorded in trace.records():
            inputs = recorded.inputs()
            door = RecordedDoor(inputs.effects)
            if recorded.tick == 0:
                colony = Colony.found(Scenario(trace.provenance.config, loader), door)
            else:
                colony.step(inputs.admitted, door)
            if (now := colony.record) != recorded:
                found = record_difference(recorded, now) or measure_difference(recorded, now)
                how = "\n".join(found.lines("golden", "here")) if found else "its state"
                raise Diverged(f"{path.name} differs at tick {now.tick}, in {how}", now.tick)
        snapshots.restore(trace.snapshot(trace.head.tick), loader)
    return colony.record


def main(folder: str) -> int:
    paths, failed = sorted(Path(folder).glob("*.trace")), False
    print(f"Python {platform.python_version()} on {platform.machine()}")
    for path in paths:
        try:
            last = recompute(path)
            print(f"{path.name} matches to tick {last.tick}: {last.digests.chain.hex()}")
        except TickworkError as error:
            print(error)
            failed = True
    if not paths:
        print(f"there are no traces in {folder}")
    return int(failed or not paths)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
