"""`sweep`, as a Python call."""

import contextlib
import logging
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...runtime.scenario import whole_number
from ...traces.errors import UsageError
from .. import cluster as clusters
from ..calls import Progress, deferred_interrupt
from ..config import Config, Overrides, PathLike
from ..paths import fresh_path
from . import journal as files
from . import plan as plans
from . import receipts, report, table
from .dispatch import Dispatch
from .gates import judge
from .job import Result
from .journal import Journal
from .plan import Plan
from .pools import Pool, Processes, ThisProcess
from .table import Row, Sweep

logger = logging.getLogger("tickwork")

MAX_WORKERS = 1024
MAX_TIMEOUT_SECONDS = 1_000_000


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C, raised once the runs have stopped and the table is written."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(f"stopped with {sweep.finished} runs finished; repeat it to go on")
        self.sweep = sweep


class Venue:
    """Where runs take place: in so many processes here, or on a cluster."""

    def __init__(
        self, workers: int | None, cluster: str | None, wait: float, timeout: float | None = None
    ) -> None:
        if workers is not None and cluster is not None:
            raise UsageError("--workers is for this machine, and a cluster has its own; drop one")
        if timeout is not None and not 0 < timeout <= MAX_TIMEOUT_SECONDS:
            raise UsageError(
                f"the timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS:,} s, not {timeout}"
            )
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.workers = whole_number(
            "workers", cores if workers is None else workers, 1, MAX_WORKERS
        )
        self.cluster, self.wait, self.timeout = cluster, wait, timeout

    @contextlib.contextmanager
    def open(self, plan: Plan, keep_traces: bool) -> Iterator[Pool]:
        configs = [cell.config for cell in plan.design.cells]
        kinds = [entry["kind"] for c in configs for entry in (c["world"], *c["agents"])]
        homeless = [kind for kind in kinds if kind.startswith("__main__:") or "<locals>" in kind]
        with contextlib.ExitStack() as stack:
            pool: Pool
            if self.cluster is not None:
                if homeless:
                    raise UsageError(f"{homeless[0]} is in no file, so it cannot go to a cluster")
                packages = plan.design.code.packages
                joined = stack.enter_context(clusters.connect(self.cluster, packages, self.wait))
                from .remote import Remote

                pool = Remote(joined, plan, keep_traces)
            elif homeless:
                if self.timeout is not None:
                    raise UsageError(
                        f"{homeless[0]} is in no file, so its runs share this process, and a "
                        "timeout could not end one; move it into a file"
                    )
                logger.info("%s is in no file, so the runs take turns in this process", homeless[0])
                pool = ThisProcess()
            else:
                pool = Processes(self.workers)
            yield stack.enter_context(contextlib.closing(pool))


def sweep(
    config: Config = "colony",
    *,
    seeds: int | Iterable[int] | None = None,
    ticks: int | None = None,
    set: Overrides = (),
    grid: Overrides = (),
    out: PathLike | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    ship: Iterable[str] = (),
    wait: float = clusters.WAIT_SECONDS,
    timeout: float | None = None,
    traces: bool = True,
    log: PathLike = receipts.LOG,
    code: PathLike | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Run a config or an experiment with each seed and setting, and write the results to `out`.

    A run that fails, or takes more than `timeout` seconds, is a marked row and raises nothing. The
    same call goes on with all that is unfinished. If the experiment has gates, their receipt is
    appended to `log`.
    """
    venue = Venue(workers, cluster, wait, timeout)
    plan = plans.plan(
        config, seeds, ticks, set, grid, [ship] if isinstance(ship, str) else ship, code
    )
    folder = Path(out) if out is not None else fresh_path(plan.design.name).with_suffix("")
    if plan.design.gates:  # before the runs are paid for
        if not Path(log).parent.is_dir():
            raise UsageError(f"cannot write {log}: no such folder")
        if Path(log).exists():
            receipts.gate_log(log)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(venue.open(plan, traces))
        journal = stack.enter_context(Journal(folder, plan))
        dispatch = Dispatch(plan, journal, traces, timeout)
        try:
            with deferred_interrupt() as interrupt:
                dispatch.run(pool, interrupt, progress or (lambda done, total: None))
        finally:
            result = _conclude(plan, journal, Path(log))
    if interrupt.is_set():
        raise SweepInterrupted(result)
    return result


def _conclude(plan: Plan, journal: Journal, log: Path) -> Sweep:
    design, folder = plan.design, journal.folder
    results = [journal.results.get(slot.name, Result("pending")) for slot in plan.slots]
    rows = [_row(plan, journal, *pair) for pair in zip(plan.slots, results, strict=True)]
    done = Sweep(
        name=design.name,
        out=folder,
        finished=sum(result.finished for result in results),
        usage=dict(sorted(journal.usage.items())),
        means=table.means_of(design, rows),
        runs=rows,
    )
    files.write_whole(folder / files.TABLE, table.to_csv(done.rows()))
    files.write_whole(folder / files.MEANS, table.to_csv(table.mean_rows(done.means)))
    receipt = None
    if design.gates:
        done.receipt = folder / files.RECEIPT
        receipt = receipts.issue(receipt_of(plan, journal), done.receipt, log)
        done.verdict, done.findings = receipt.verdict, receipt.findings
    files.write_whole(folder / files.REPORT, report.page(design, done, results, receipt))
    return done


def receipt_of(plan: Plan, journal: Journal) -> receipts.Receipt:
    stubs, data_files = [], {}
    for seed, cell, name in plan.slots:
        r = journal.results.get(name, Result("pending"))
        stubs.append(
            receipts.Stub(seed, cell, r.status, r.tick, r.digest, r.metrics, r.checkpoints)
        )
        data_files.update(r.data_files)
    verdict, findings = judge(plan.design, stubs)
    return receipts.Receipt(
        verdict=verdict, findings=findings, design=plan.design, data_files=data_files, runs=stubs
    )


def _row(plan: Plan, journal: Journal, slot: plans.Slot, result: Result) -> Row:
    cell, path = plan.design.cells[slot.cell], journal.trace(slot.name)
    trace = path if path.exists() else None
    command = plan.commands[slot.cell]
    if command:
        command += f" --seed {slot.seed}"
    elif trace:
        command = shlex.join(["tickwork", "run", str(trace)])
    return Row(
        seed=slot.seed,
        digest=result.digest,
        metrics=result.metrics,
        cell=slot.cell,
        arm=cell.arm,
        settings=cell.settings,
        status="interrupted" if result.status == "open" else result.status,
        tick=result.tick,
        note=result.note,
        usage=result.usage,
        trace=trace,
        command=command,
    )
