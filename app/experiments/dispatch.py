"""Handing a plan's unfinished runs to a pool, and journalling what comes back."""

import collections
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from ...runtime.oracle_config import tables
from ...traces.errors import TickworkError, UsageError
from .. import cluster
from .budget import Amounts, Budget, amounts
from .job import Job, Result, usage_of
from .journal import Journal, Loan
from .plan import Plan, Slot
from .pools import Pool

POLL_SECONDS = 0.1
STOP_SECONDS = 30.0
MAX_LOSSES = 3  # of one run with its worker


class _Sent(NamedTuple):
    slot: Slot
    job: Job
    loan: Amounts


class Dispatch:
    def __init__(
        self, plan: Plan, journal: Journal, keep_traces: bool, timeout: float | None = None
    ) -> None:
        self._plan, self._journal, self._keep, self._timeout = plan, journal, keep_traces, timeout
        self._budget = Budget(plan, journal.spent)
        self._code = cluster.fingerprint(plan.design.code.packages)
        slots, results = plan.slots, journal.results
        self.waiting = [s for s in slots if not (s.name in results and results[s.name].finished)]
        self._total, self._done = len(slots), len(slots) - len(self.waiting)
        self._under_way: dict[Future[Result], _Sent] = {}
        self._short_of: dict[Slot, list[str]] = {}  # those that go again if these budgets allow
        self._wanted: dict[Slot, list[str]] = {}
        self._losses: collections.Counter[Slot] = collections.Counter()

    def run(
        self, pool: Pool, interrupt: threading.Event, progress: Callable[[int, int], object]
    ) -> None:
        """However it ends, the runs under way stop at a tick boundary and are journalled."""
        try:
            while self.waiting and not interrupt.is_set():
                self._round(pool, interrupt, progress)
                short, left = self._short_of, self._budget.left
                self.waiting = [s for s in self.waiting if s in short and all(map(left, short[s]))]
                self._short_of = {}
        except (cluster.ClusterLost, KeyboardInterrupt):  # a second Ctrl-C does not wait
            self._under_way.clear()
            raise
        finally:
            if self._under_way:
                pool.stop()
                for future in wait(self._under_way, STOP_SECONDS).done:
                    with contextlib.suppress(TickworkError):
                        self._collect(pool, future)

    def _round(
        self, pool: Pool, interrupt: threading.Event, progress: Callable[[int, int], object]
    ) -> None:
        queue = collections.deque(self._budget.deal(self.waiting).items())
        while (queue or self._under_way) and not interrupt.is_set():
            room = pool.room()
            while queue and len(self._under_way) < room:
                self._send(pool, *queue.popleft())
            for future in wait(self._under_way, POLL_SECONDS, FIRST_COMPLETED).done:
                queue.extendleft(self._collect(pool, future))
            progress(self._done, self._total)

    def _send(self, pool: Pool, slot: Slot, share: Amounts) -> None:
        plan, trace = self._plan, self._journal.trace(slot.name).resolve()
        cell, loan = plan.design.cells[slot.cell], self._budget.lend(share)
        endpoints = dict(plan.endpoints[slot.cell])
        if any(tables(cell.config)):
            before = usage_of(trace)
            self._journal.lend(Loan(slot.name, loan, before, pool.remote))
            endpoints |= {key: amounts(before)[key] + amount for key, amount in loan.items()}
        job = Job(
            config={"seed": slot.seed, **cell.config},
            schedule=cell.schedule,
            endpoints=endpoints,
            trace=str(trace),
            folder=str(plan.loader.folder),
            fence=str(plan.loader.fence) if plan.loader.fence else None,
            model_files=plan.design.code.model_files,
            code=self._code,
            timeout=self._timeout,
        )
        self._under_way[pool.submit(job)] = _Sent(slot, job, loan)

    def _collect(self, pool: Any, future: Future[Result]) -> list[tuple[Slot, Amounts]]:
        """Journal a result. Returns the run with its share, if it must be sent again at once."""
        slot, job, loan = self._under_way.pop(future)
        self._budget.take_back(loan)
        result = future.result()
        if result.refusal:
            result.usage = usage_of(self._journal.trace(slot.name))
        elif result.wanted and (outside := pool.provide(result.wanted)):
            note = (
                f"it reads {outside[0]}, which is outside the current folder; name it with --ship"
            )
            result = Result("failed", note, usage=result.usage)
        elif result.wanted and result.wanted == self._wanted.get(slot):
            result = Result("failed", f"{result.wanted[0]} cannot be shipped", usage=result.usage)
        elif result.wanted:
            self._wanted[slot] = result.wanted
            result = Result("pending", usage=result.usage, wanted=result.wanted)
        elif result.lost and result.status == "interrupted":
            self._losses[slot] += 1
            if self._losses[slot] < MAX_LOSSES:
                self._short_of[slot] = []
            else:
                result.status = "crashed"
        elif result.status == "paused":
            self._explain_pause(slot, job, loan, result)
        self._journal.record(slot.name, result)
        if result.refusal:
            raise UsageError(f"a worker refused the sweep: {result.refusal}")
        self._done += result.status not in ("pending", "paused", "interrupted")
        if result.finished and not self._keep:
            self._journal.trace(slot.name).unlink(missing_ok=True)
        return [(slot, loan)] if result.wanted else []

    def _explain_pause(self, slot: Slot, job: Job, loan: Amounts, result: Result) -> None:
        used = amounts(result.usage)
        if short := [key for key in loan if key in result.note and used[key] >= job.endpoints[key]]:
            self._short_of[slot] = short
            key = short[0]
            result.note = (
                f"the sweep's budget of {self._budget.limits[key]:,} {key.rpartition('_')[2]} is "
                f"spent; raise it with --set {key}=N"
            )
