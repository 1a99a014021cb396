"""`reproduce`: running a receipt's design again, and finding where the two part."""

import contextlib
import tempfile
from pathlib import Path

import msgspec

from ...runtime.loader import Loader
from ...runtime.scenario import Scenario
from ...traces.errors import TickworkError, UsageError
from ...traces.reader import Trace
from .. import cluster as clusters
from ..calls import Progress, deferred_interrupt
from ..config import Overrides, PathLike, parse_overrides
from . import receipts
from .dispatch import Dispatch
from .gates import Finding, Verdict
from .job import CHECKPOINTS, FINISHED, checkpoint, spaced
from .journal import TRACES, Journal
from .plan import MAX_RUNS, Design, Plan, changed_code, describe_code
from .receipts import Receipt, Stub
from .sweeps import Venue, receipt_of


class Parting(msgspec.Struct, omit_defaults=True):
    """A run that is not as its receipt says."""

    seed: int
    cell: str
    how: str
    same_to: int | None = None  # the last tick known to agree, or -1
    diverged_at: int | None = None  # the first tick known to differ


class Reproduction(msgspec.Struct):
    name: str
    holds: bool
    stated: Verdict
    verdict: Verdict
    findings: list[Finding]
    runs: int  # how many were compared: all that had finished
    partings: list[Parting]
    changed: list[str]  # code and data that differ from the receipt's
    commit: str | None  # the receipt's
    dirty: bool


def reproduce(
    receipt: PathLike,
    *,
    entry: int | None = None,
    set: Overrides = (),
    out: PathLike | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    wait: float = clusters.WAIT_SECONDS,
    code: PathLike | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Run every run of a receipt afresh, and compare its digests, metrics and verdict.

    A receipt may be a stranger's, so it loads only what a trace may. `set` names the oracles.
    """
    venue, path = Venue(workers, cluster, wait), Path(receipt)
    stated, home = receipts.read(path, entry), path if path.is_dir() else path.parent
    plan = _plan(stated, home, parse_overrides(set), code)
    with contextlib.ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory(prefix="tickwork-")))
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise UsageError(f"{folder} is not empty, and every run must be made afresh")
        journal = stack.enter_context(Journal(folder, plan))
        with venue.open(plan, True) as pool, deferred_interrupt() as interrupt:
            dispatch = Dispatch(plan, journal, True)
            dispatch.run(pool, interrupt, progress or (lambda done, total: None))
        if interrupt.is_set():
            raise KeyboardInterrupt
        found, partings = receipt_of(plan, journal), []
        for slot, then, now in zip(plan.slots, stated.runs, found.runs, strict=True):
            if then.status in FINISHED and then != now:
                trace = journal.trace(slot.name)
                parting = Parting(slot.seed, plan.design.cells[slot.cell].label, "")
                _explain(parting, then, now, journal.results[slot.name].note)
                if then.digest != now.digest and now.tick is not None:
                    _locate(parting, then, trace, home / TRACES / trace.name)
                partings.append(parting)
    was = stated.design.code
    data = [name for name, h in stated.data_files.items() if found.data_files.get(name) != h]
    return Reproduction(
        name=stated.design.name,
        holds=not partings and (found.verdict, found.findings) == (stated.verdict, stated.findings),
        stated=stated.verdict,
        verdict=found.verdict,
        findings=found.findings,
        runs=sum(run.status in FINISHED for run in stated.runs),
        partings=partings,
        changed=changed_code(was, plan.design.code) + data,
        commit=was.commit,
        dirty=was.dirty,
    )


def _plan(receipt: Receipt, home: Path, settings: dict[str, object], code: PathLike | None) -> Plan:
    design, fence = receipt.design, Path(code or Path.cwd()).resolve()
    if not fence.is_dir():
        raise UsageError(f"--code {code}: no such folder")
    _check_whole(receipt)
    folders = [folder.resolve() for folder in (fence / design.code.model_folder, fence, home)]
    loader = Loader(
        max(
            (folder for folder in folders if folder.is_relative_to(fence) and folder.is_dir()),
            key=lambda folder: sum((folder / name).is_file() for name in design.code.model_files),
        ),
        fence,
    )
    scenarios = [Scenario(cell.config, loader) for cell in design.cells]
    for scenario in scenarios:
        for key, value in settings.items():
            scenario.endpoints.set(key, value)
    here: Design = msgspec.structs.replace(design, code=describe_code(scenarios))
    return Plan(here, loader, [scenario.endpoints.named() for scenario in scenarios], [])


def _check_whole(receipt: Receipt) -> None:
    """Anyone can hash a receipt from which the awkward runs were left out."""
    design = receipt.design
    points = {(cell.arm, repr(cell.settings)) for cell in design.cells}
    arms = {gate.arm for gate in design.gates} | {g.against for g in design.gates if g.against}
    whole = (
        design.gates
        and design.cells
        and len(design.seeds) == len(set(design.seeds)) > 1
        and len(receipt.runs) == len(design.seeds) * len(design.cells) <= MAX_RUNS
        and [(run.seed, run.cell) for run in receipt.runs]
        == [(seed, cell) for seed in design.seeds for cell in range(len(design.cells))]
        and len(points) == len(design.cells)
        and all((arm, point) in points for arm in arms for _, point in points)
    )
    if not whole:
        raise receipts.Altered("the receipt's runs are not those that its gates and seeds call for")


def _explain(parting: Parting, then: Stub, now: Stub, note: str) -> None:
    if now.status not in FINISHED:
        parting.how = f"it is now {now.status}: {note}"
    elif then.digest != now.digest:
        parting.how = "its digest differs"
    elif names := [
        n for n in then.metrics | now.metrics if then.metrics.get(n) != now.metrics.get(n)
    ]:
        name = names[0]
        parting.how = f"{name} was {then.metrics.get(name)}, and is {now.metrics.get(name)}"
    else:
        parting.how = "its status, last tick or checkpoints differ"


def _locate(parting: Parting, then: Stub, path: Path, original: Path) -> None:
    """Between two of the receipt's checkpoints or, if the first trace is at hand, to the tick."""
    with Trace(path) as trace:
        last, low = trace.head.tick, -1
        for high, digest in zip(
            spaced(then.tick or 0, CHECKPOINTS), then.checkpoints, strict=False
        ):
            if high > last or checkpoint(trace, high) != digest:
                break
            low = high
        else:
            high = low + 1
        with contextlib.suppress(TickworkError), Trace(original) as first:
            while first.head.digest.hex() == then.digest and high - low > 1:
                middle = (low + high) // 2
                same = middle <= last and trace.digests(middle) == first.digests(middle)
                low, high = (middle, high) if same else (low, middle)
    parting.same_to, parting.diverged_at = low, high
