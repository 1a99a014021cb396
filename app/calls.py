"""The commands that make, continue and check a trace, as Python calls."""

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..runtime.scenario import MAX_TICKS, Scenario, whole_number
from ..traces import verify as verification
from ..traces.errors import UsageError
from . import inheriting, upgrading
from .config import Config, Overrides, PathLike, load
from .live import Publisher, Run
from .players import Actions
from .provenance import changed_code, loader_for
from .recompute import advance, check_tick, opened, start_of
from .summary import Info, Interrupted, Replayed, Summary

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

#: Called after each tick with the tick and the target. It may raise to stop at that boundary.
Progress = Callable[[int, int], object]


def start(
    config: Config = "colony",
    *,
    seed: int | None = None,
    ticks: int | None = None,
    set: Overrides = (),
    out: PathLike | None = None,
    code: PathLike | None = None,
    actions: Actions | None = None,
    reuse: PathLike | None = None,
    inherit: PathLike | None = None,
    portal: "BlockingPortal | None" = None,
) -> Run:
    """Set a colony up, and return it at tick 0 to be stepped by hand."""
    loaded = load(config, seed, ticks, set, code, actions)
    return Run.begin(loaded, out, portal, reuse, inheriting.legacy(config, inherit))


def reopen(trace: PathLike, *, set: Overrides = (), code: PathLike | None = None) -> Run:
    """Return a recorded run at its last tick, to be stepped by hand."""
    return Run.reopen(trace, code, settings=set)


def run(
    config: Config = "colony",
    *,
    seed: int | None = None,
    ticks: int | None = None,
    set: Overrides = (),
    out: PathLike | None = None,
    code: PathLike | None = None,
    actions: Actions | None = None,
    reuse: PathLike | None = None,
    inherit: PathLike | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    publishers: Sequence[Publisher] = (),
    progress: Progress | None = None,
    portal: "BlockingPortal | None" = None,
) -> Summary:
    """Run a config to its last tick, and record it. A trace as `config` is repeated.

    `actions` are the players', by tick. A request that the trace `reuse` answers is not sent.
    The agents start with what those in the trace `inherit` have learned.
    Cohorts that spread go to `workers` processes on this machine, or to the Dask `cluster`.
    """
    loaded = load(config, seed, ticks, set, code, actions)
    with (
        deferred_interrupt() as interrupt,
        _placed(lambda: loaded.scenario, workers, cluster) as place,
    ):
        live = Run.begin(loaded, out, portal, reuse, inheriting.legacy(config, inherit))
        return place(live, lambda live: drive(live, interrupt, publishers, progress))


def resume(
    trace: PathLike,
    *,
    ticks: int | None = None,
    set: Overrides = (),
    code: PathLike | None = None,
    upgrade: bool = False,
    config: Config | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    publishers: Sequence[Publisher] = (),
    progress: Progress | None = None,
    portal: "BlockingPortal | None" = None,
) -> Summary:
    """Continue a run until its last tick is `ticks`, or else the one that it was aimed at.

    `set` names the oracles' endpoints, and changes their limits and budgets. With `upgrade`, the
    run goes on in a new epoch under today's code, and `set` or a `config` may change its settings.
    """
    if config is not None and not upgrade:
        raise UsageError("a run goes on under another config only with --upgrade")
    if ticks is not None:
        whole_number("ticks", ticks, 0, MAX_TICKS)
    loader = None
    if upgrade:
        scenario = upgrading.upgrade(Path(trace), config, None, set, code, insist=True)
        loader, set = scenario.loader, scenario.endpoints.named()
    with opened(trace) as reading:
        head = reading.head
    target = head.target if ticks is None else ticks
    if head.status == "ended" or (head.status != "open" and head.tick >= (target or 0)):
        return Summary.of(Path(trace), head)
    with (
        deferred_interrupt() as interrupt,
        Run.reopen(trace, code, portal, loader, set) as live,
        _placed(lambda: load(trace, code=code).scenario, workers, cluster) as place,
    ):
        if target is not None and target > live.tick:
            live.aim_at(target)
        return place(live, lambda live: drive(live, interrupt, publishers, progress, target))


@contextlib.contextmanager
def _placed(
    scenario: Callable[[], Scenario], workers: int | None, address: str | None
) -> Iterator[Callable[[Run, Callable[[Run], Summary]], Summary]]:
    """How to drive a run: here, or with its heavy cohorts on workers."""
    if workers is None and address is None:
        yield lambda live, drive: drive(live)
    else:
        from . import spreading

        with spreading.workers_for(scenario(), workers, address) as cluster:
            yield functools.partial(spreading.drive_spread, cluster)


def drive(
    live: Run,
    interrupt: threading.Event,
    publishers: Iterable[Publisher] = (),
    progress: Progress | None = None,
    until: int | None = None,
) -> Summary:
    """Step a run to its target, and close it."""
    with live:
        live.add_publishers(publishers)
        target = (live.target or 0) if until is None else until
        while live.tick < target and not live.stopped and not interrupt.is_set():
            live.step()
            if progress:
                progress(live.tick, target)
    if interrupt.is_set():
        raise Interrupted(live.close())
    return live.close()


@contextlib.contextmanager
def deferred_interrupt(event: threading.Event | None = None) -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the tick can finish. A second abandons it."""
    interrupt = event or threading.Event()

    def handle(*details: object) -> None:
        if interrupt.is_set():
            raise KeyboardInterrupt
        interrupt.set()

    ours = []
    if threading.current_thread() is threading.main_thread():
        ours = [
            s
            for s in (signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(s) is signal.default_int_handler
        ]
    for number in ours:
        signal.signal(number, handle)
    try:
        yield interrupt
    finally:
        for number in ours:
            signal.signal(number, signal.default_int_handler)


def replay(
    trace: PathLike,
    *,
    to: int | None = None,
    code: PathLike | None = None,
    progress: Progress | None = None,
) -> Replayed:
    """Recompute a run from tick 0, and raise Diverged at the first tick that differs.

    After an upgrade it begins with the last tick's epoch, or an earlier one that has this code.
    """
    with opened(trace, code) as reading:
        head = reading.head
        last = check_tick(reading, head.tick if to is None else to)
        loader = loader_for(reading, code)
        epochs = [reading.epoch_of(last + (to is None))]
        for earlier in reversed(reading.epochs[: epochs[0].number]):
            if changed_code(earlier.provenance, loader):
                break
            epochs.insert(0, earlier)
        for epoch in epochs:
            colony, end = start_of(reading, loader, epoch), min(last, reading.last_tick_of(epoch))
            while colony.tick < end:
                advance(colony, reading)
                if progress:
                    progress(colony.tick, last)
    summary = Replayed.of(reading.path, head, replayed_from=max(epochs[0].after, 0))
    summary.tick, summary.digest, summary.metrics = (
        last,
        colony.record.digests.chain.hex(),
        colony.metrics,
    )
    return summary


def verify(trace: PathLike) -> Summary:
    """Check every record and the chain, running no model code. Raises Damaged."""
    with opened(trace) as reading:
        return Summary.of(reading.path, verification.verify(reading))


def info(trace: PathLike) -> Info:
    with opened(trace) as reading:
        head, path = reading.head, reading.path
        size = sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists())
        return Info.of(
            path,
            head,
            target=head.target,
            bytes=size,
            provenance=reading.provenance,
            epochs=reading.epochs,
            compacted=head.compacted,
        )
