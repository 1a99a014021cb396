"""`check`: this process records a run, and children that differ on purpose repeat each tick.

They keep in step with it, so at the first difference both sides still hold their state, and no
effect is spent on the ticks after it.
"""

import contextlib
import tempfile
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from ...runtime import guard
from ...runtime.errors import RunFailed
from ...runtime.scenario import whole_number
from ..calls import Progress
from ..config import Config, Loaded, Overrides, PathLike, load, parse_overrides
from ..live import Run
from . import children, diagnose, wire
from .children import Process
from .findings import Cause, Checked, CheckedRun
from .variations import MAX_PROCESSES, Variation
from .watch import MATHS

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

MAX_SEEDS = 1_000_000


def check(
    config: Config = "colony",
    *,
    seeds: int | None = None,
    ticks: int | None = None,
    processes: int = len(Variation),
    set: Overrides = (),
    code: PathLike | None = None,
    progress: Progress | None = None,
    portal: "BlockingPortal | None" = None,
) -> Checked:
    """Look for whatever would keep a model from replaying, and raise Leak at the first.

    It runs seeds 0 to `seeds` - 1, or else the config's own seed.
    """
    whole_number("processes", processes, 1, MAX_PROCESSES)
    overrides = parse_overrides(set)
    scenario = load(config, None, ticks, overrides, code).scenario
    each = [scenario.seed] if seeds is None else range(whole_number("seeds", seeds, 1, MAX_SEEDS))
    runs: list[CheckedRun] = []
    cautions: dict[object, Cause] = {}

    def report(tick: int, target: int) -> None:
        if progress:
            progress(len(runs) * target + tick, len(each) * target)

    with children.started(scenario, processes) as team:
        for seed in each:
            loaded = load(config, seed, ticks, overrides, code)
            runs.append(check_run(loaded, team, report, portal))
            team[0].tell(wire.Explain(with_state=False))
            uses = [use for use in team[0].hear().uses if use.kind == MATHS.cause]
            cautions |= {(use.file, use.line): use for use in uses}
    return Checked(runs, [child.name for child in team], list(cautions.values()))


def check_run(
    loaded: Loaded, team: list[Process], progress: Progress, portal: "BlockingPortal | None"
) -> CheckedRun:
    seed, target, tick = loaded.scenario.seed, loaded.scenario.ticks, 0
    breaches: list[Cause] = []

    def note(rule: guard.Rule, call: str, frame: FrameType) -> None:
        if not breaches:
            breaches.append(Cause.in_frame(rule, call, frame, tick))

    with contextlib.ExitStack() as stack:
        out = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "check.trace"
        stack.enter_context(guard.noting(note))
        try:
            run = stack.enter_context(Run.begin(loaded, out, portal))
            while True:
                config = None if tick else children.config_of(loaded.scenario)
                for child in team:
                    child.tell(wire.Compute(tick, run.record.packed_inputs, config))
                answers = {child: child.hear() for child in team}
                if breaches or any(
                    a.breaches or not diagnose.agrees(run.record, a) for a in answers.values()
                ):
                    raise diagnose.leak(seed, run.colony, answers, breaches)
                progress(tick, target)
                if tick == target or run.stopped:
                    return CheckedRun(seed, tick, run.digest)
                tick += 1
                run.step()
                if run.tick < tick:
                    raise RunFailed(f"tick {tick}: an effect paused the run: {run.close().note}")
        except RunFailed as error:
            if leak := diagnose.refusal(seed, tick, error, breaches):
                raise leak from error
            raise
