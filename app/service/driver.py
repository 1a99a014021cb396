"""The loop of a served colony. It alone touches the run; other threads leave requests for it."""

import collections
import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from ...runtime.errors import RunFailed
from ...traces.errors import TickworkError, UsageError
from ..live import Run
from ..timeline.fork import rewind
from . import poison, siblings
from .desk import Desk

T = TypeVar("T")

log = logging.getLogger("tickwork")

MAX_RATE = 1_000_000
MAX_REQUESTS = 2048
FLUSH_WAIT_SECONDS = 1.0
IDLE_SECONDS = 0.1  # how soon a signal is noticed while nothing happens
CATCH_UP_SECONDS = 1.0  # a colony that has fallen further behind does not hurry to make it up


class Busy(TickworkError):
    """A queue is full, or what was asked cannot be done in this state."""


class Status(msgspec.Struct):
    trace: str
    tick: int
    digest: str
    state: Literal["running", "paused", "ended"]
    note: str
    rate: float | None  # ticks a second; None is flat out
    agents: int
    metrics: dict[str, int | float]
    rewinds: int


class Driver:
    def __init__(self, run: Run, rate: float | None, paused: bool = False) -> None:
        self.run, self.rate, self.paused = run, rate, paused
        self.desk = Desk(run)
        #: Each is called on this thread between ticks, and now and then while paused.
        self.watchers: list[Callable[[Driver], None]] = []
        self.tick_began: float | None = None  # while one is under way
        self.thread = threading.get_ident()
        self.rewinds = 0
        self._requests: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue(
            MAX_REQUESTS
        )
        self._stepping: collections.deque[tuple[int, Future[Status]]] = collections.deque()
        self._wake = threading.Event()
        self._flushed, self._stopped = run.tick, False
        self._due = time.monotonic()
        self._latest = self._glimpse()

    def status(self) -> Status:
        """As of the last committed tick. Any thread may call it."""
        path, record, agents, metrics, ended = self._latest
        state: Any = "ended" if ended is not None else "paused" if self.paused else "running"
        digest = record.digests.chain.hex()
        return Status(
            path.name,
            record.tick,
            digest,
            state,
            ended or "",
            self.rate,
            agents,
            metrics,
            self.rewinds,
        )

    def request(self, work: Callable[[], T]) -> Future[T]:
        """Have `work` done at the next tick boundary. Any thread may call it."""
        if self._stopped:
            raise Busy("the service is stopping")
        future: Future[T] = Future()
        try:
            self._requests.put_nowait((work, future))
        except queue.Full:
            raise Busy("too many requests are waiting for the tick to end") from None
        self._wake.set()
        return future

    def loop(self, interrupt: threading.Event, until: int | None = None) -> None:
        self.thread = threading.get_ident()
        while not interrupt.is_set() and (until is None or self.run.tick < until):
            if self._wake.is_set():
                self._serve_requests()
            wait = self._wait_seconds()
            if wait > 0:
                self._wake.wait(min(wait, IDLE_SECONDS))
            else:
                self._tick()
                if self.run.stopped and self.run.colony.ended is None:  # a budget has run out
                    return
            for watcher in self.watchers:
                watcher(self)

    def committed_path(self) -> Path:
        """The trace, for a reader on another thread. A stalled tick does not hold the reader up."""
        if self.run.tick > self._flushed:
            with contextlib.suppress(Busy, TimeoutError):
                self.request(self._flush).result(FLUSH_WAIT_SECONDS)
        return self.run.path

    def _flush(self) -> None:
        if not self.run.stopped:  # an ended world was flushed at its last tick, and may be closed
            self.run.flush()
        self._flushed = self.run.tick

    def stop(self) -> None:
        """Close the run, and refuse whatever still waits."""
        self._stopped = True
        self.run.close()
        waiting = [future for _, future in (*self._requests.queue, *self._stepping)]
        for future in [*waiting, *self.desk.waiting()]:
            if not future.done():
                future.set_exception(Busy("the service is stopping"))

    # These run on the loop's thread, through `request`.

    def pause(self, paused: bool) -> Status:
        while paused and self._stepping:
            if (done := self._stepping.popleft()[1]).set_running_or_notify_cancel():
                done.set_exception(Busy(f"paused at tick {self.run.tick}"))
        self.paused, self._due = paused, time.monotonic()
        self._flush()
        return self.status()

    def set_rate(self, rate: float | None) -> Status:
        self.rate, self._due = rate, time.monotonic()
        return self.status()

    def step(self, ticks: int) -> Future[Status]:
        """Pause, after this many more ticks at full speed."""
        if self.run.stopped or len(self._stepping) >= MAX_REQUESTS:
            raise Busy("the world has ended" if self.run.stopped else "too many steps are waiting")
        self.paused = True
        done: Future[Status] = Future()
        self._stepping.append(
            ((self._stepping[-1][0] if self._stepping else self.run.tick) + ticks, done)
        )
        return done

    def rewind(self, tick: int, settings: dict[str, Any]) -> Status:
        if self._stepping:
            raise Busy("steps are under way")
        past = self.run
        try:
            out = siblings.fresh(past.path, "rewind")
            self.run = rewind(past, tick, out=out, set=settings, carry=False)
        except (TickworkError, OSError) as error:
            if isinstance(error, UsageError) or (past.stopped and past.colony.ended is None):
                raise
            raise Busy(f"not rewound, and the colony goes on: {error}") from error
        self.run.site.endpoints = past.site.endpoints
        self.run.aim_at(None)
        siblings.hand_over(past.path, self.run.path)
        self.desk.forget_after(tick)
        self._flushed = tick
        self.rewinds, self._latest, self._due = self.rewinds + 1, self._glimpse(), time.monotonic()
        log.info("Rewound", extra={"tick": tick, "trace": self.run.path.name})
        return self.status()

    def _serve_requests(self) -> None:
        self._wake.clear()
        for _ in range(self._requests.qsize()):
            work, future = self._requests.get_nowait()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except (Busy, UsageError) as error:
                    future.set_exception(error)
                except BaseException as error:
                    future.set_exception(error)
                    raise

    def _wait_seconds(self) -> float:
        if self.run.stopped or (self.paused and not self._stepping):
            return IDLE_SECONDS
        return 0.0 if self.rate is None or self._stepping else self._due - time.monotonic()

    def _tick(self) -> None:
        run = self.run
        self.tick_began = began = time.monotonic()
        if self.rate is not None:
            self._due = max(self._due, began - CATCH_UP_SECONDS) + 1 / self.rate
        self.desk.hand_in(run)
        try:
            run.step()
        except RunFailed as error:
            if not self._spare_the_colony(error):
                raise
            self.run = run.again()
            return
        finally:
            self.tick_began = None
        self._latest = self._glimpse()
        self.desk.acknowledge(run)
        if self._stepping or run.colony.ended is not None:
            self._finish_steps()

    def _spare_the_colony(self, error: RunFailed) -> bool:
        """One player must not end it for everyone. Closes the run, and says if it can go on.

        The failed tick's own actions go first, since none of them has been acknowledged.
        """
        run, cause = self.run, {"error": str(error)}
        dropped = run.drop_actions()
        run.close()
        if dropped:
            log.error("A tick failed with players' actions, and goes on without them", extra=cause)
            self.desk.fail(error)
            return True
        withdrawn = poison.withdraw(run)
        for number in withdrawn:
            key = self.desk.withdraw(run.record, number)
            log.error(
                "A player's mail made the next tick fail, and is withdrawn",
                extra={"tick": run.tick, "input": number, "key": key} | cause,
            )
        return bool(withdrawn)

    def _finish_steps(self) -> None:
        run = self.run
        if run.stopped or self._stepping[0][0] <= run.tick:
            run.flush()
        while self._stepping and (run.stopped or self._stepping[0][0] <= run.tick):
            if not (done := self._stepping.popleft()[1]).cancelled():
                done.set_result(self.status())

    def _glimpse(self) -> tuple[Any, ...]:
        colony = self.run.colony
        return self.run.path, colony.record, len(colony.census), colony.metrics, colony.ended
