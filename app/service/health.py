"""Watching a served colony from outside its thread: stalls, the disk, and Prometheus."""

import collections
import contextlib
import logging
import shutil
import sys
import time
import traceback
from pathlib import Path

import prometheus_client as prometheus

from ...runtime.cohorts import Members
from ...runtime.context import Context
from ...runtime.moment import Moment
from ...runtime.system_context import SystemContext
from ...traces import store
from .driver import Driver

log = logging.getLogger("tickwork")

DAY_SECONDS = 86_400
WARN_DAYS = 14
SAMPLE_SECONDS = 10
REPORT_SECONDS = 3600


class Health:
    def __init__(self, driver: Driver, stall_seconds: float) -> None:
        self._driver, self._stall_seconds = driver, stall_seconds
        self._reported: tuple[float | None, float] = None, 0.0  # a tick's start, and its age then
        self._samples: collections.deque[tuple[float, int]] = collections.deque(
            maxlen=REPORT_SECONDS // SAMPLE_SECONDS
        )
        self._sampled: Path | None = None
        self._report_due = time.monotonic() + 3 * SAMPLE_SECONDS
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        # The colony's own metrics are not here, since this page needs no token.
        for name, meaning, read in [
            ("tick", "The last committed tick", lambda: driver.status().tick),
            ("agents", "Agents alive", lambda: driver.status().agents),
            ("running", "1 unless paused or ended", lambda: driver.status().state == "running"),
            ("tick_in_progress_seconds", "How long the current tick has taken", self.tick_seconds),
            ("trace_bytes", "The size of the trace", self.trace_bytes),
            ("trace_growth_bytes_per_day", "Over the last hour", lambda: self.growth() or 0),
            ("disk_free_bytes", "On the trace's disk", self.free_bytes),
        ]:
            prometheus.Gauge(f"tickwork_{name}", meaning, registry=self.registry).set_function(read)

    def tick_seconds(self) -> float:
        began = self._driver.tick_began
        return 0.0 if began is None else time.monotonic() - began

    def stalled(self) -> bool:
        return self.tick_seconds() > self._stall_seconds

    def trace_bytes(self) -> int:
        return self._driver.run.path.stat().st_size

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._driver.run.path.parent).free

    def growth(self) -> int | None:
        """In bytes a day."""
        if len(self._samples) < 2:
            return None
        (then, was), (now, size) = self._samples[0], self._samples[-1]
        return max(0, round((size - was) / (now - then) * DAY_SECONDS))

    def look(self) -> None:
        """Call it often."""
        driver, now = self._driver, time.monotonic()
        began, age = driver.tick_began, self.tick_seconds()
        # Again whenever its age has doubled, since a slow tick may hang later and elsewhere.
        if self.stalled() and (began != self._reported[0] or age > 2 * self._reported[1]):
            self._reported = began, age
            log.error(
                "The tick has stalled",
                extra={"tick": driver.status().tick + 1, "stuck": stuck(driver.thread)},
            )
        if self._sampled != (path := driver.run.path):
            self._sampled = path
            self._samples.clear()
        if not self._samples or now > self._samples[-1][0] + SAMPLE_SECONDS:
            self._samples.append((now, _stored_bytes(path)))
        if now > self._report_due and (growth := self.growth()) is not None:
            self._report_due = now + REPORT_SECONDS
            self._report(growth)

    def _report(self, growth: int) -> None:
        facts = {"tick": self._driver.status().tick, "megabytes_a_day": round(growth / 1e6, 1)}
        if growth and (days := self.free_bytes() / growth) < WARN_DAYS:
            log.warning(
                "The disk will fill; see `tickwork compact` and --max-size",
                extra=facts | {"days_left": round(days, 1)},
            )
        else:
            log.info("The trace is growing", extra=facts)


def _stored_bytes(path: Path) -> int:
    with contextlib.closing(store.connect(path, "ro")) as db:
        return store.size(db)


def stuck(thread: int) -> str:
    """Who holds up the tick, read from the stack of the thread that runs it."""
    frame = sys._current_frames().get(thread)
    innermost: dict[Path, str] = {}  # by folder, so as to name the model's line and no library's
    for caller, line in traceback.walk_stack(frame) if frame else ():
        names = caller.f_locals
        if caller.f_code is Moment.perform.__code__:
            waiting = [e for e, _ in names["wave"] if e.result is None and e.error is None]
            callers = [
                f"{f'agent {e.agent}' if e.agent >= 0 else 'a system'} awaits {e.name}"
                for e in waiting
            ]
            return ", ".join(callers[:10]) + f", and {len(callers) - 10} more" * (len(callers) > 10)
        file = Path(caller.f_code.co_filename)
        place = innermost.setdefault(file.parent, f"{file.name}, line {line}")
        ctx, members = names.get("ctx"), names.get("members")
        if isinstance(ctx, Context):
            return f"agent {ctx.id} ({place})"
        if isinstance(ctx, SystemContext):
            return f"{ctx._source} ({place})"
        if isinstance(members, Members):
            return f"{members.owner} ({place})"
    return next(iter(innermost.values()), "")
